// Package redisconfig finds the settings under which a Redis server can forget an acknowledged write.
package redisconfig

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/abandon"
)

// ErrMayForget is wrapped by Check's refusal of a server, which says how to mend it.
var ErrMayForget = errors.New("the Redis server may forget its data, and IDs would then repeat")

// Hosted servers deny CONFIG GET, but answer INFO. As a script it runs on the master that has the key.
var readInfo = redis.NewScript(`
local info = redis.pcall('INFO')
return type(info) == 'string' and info or ''`)

// Check refuses a server that can lose a key in a restart or by eviction, or that does not say whether it can.
func Check(ctx context.Context, client redis.UniversalClient, key string) error {
	info, err := abandon.Call(ctx, func() (string, error) { return readInfo.Run(ctx, client, []string{key}).Text() })
	if err != nil {
		return err
	}
	field := func(name string) string {
		_, rest, _ := strings.Cut(info, "\n"+name+":")
		value, _, _ := strings.Cut(rest, "\n")
		return strings.TrimSpace(value)
	}
	switch appendOnly, policy := field("aof_enabled"), field("maxmemory_policy"); {
	case appendOnly == "0":
		return fmt.Errorf("%w: it has appendonly no. Set appendonly yes", ErrMayForget)
	case strings.HasPrefix(policy, "allkeys"):
		return fmt.Errorf("%w: it has maxmemory-policy %s. Set maxmemory-policy noeviction", ErrMayForget, policy)
	case appendOnly == "" || policy == "":
		return fmt.Errorf("%w: it does not show aof_enabled and maxmemory_policy. Have it allow the command INFO", ErrMayForget)
	}
	return nil
}

// Warnings says if a power cut can lose the last writes to a key. A server that hides its configuration, or is
// silent, gets none.
func Warnings(ctx context.Context, client redis.UniversalClient, key string) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	warnings, _ := abandon.Call(ctx, func() ([]string, error) { return readWarnings(ctx, client, key), nil })
	return warnings
}

func readWarnings(ctx context.Context, client redis.UniversalClient, key string) []string {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil
		}
		client = master
	}
	if sync := client.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]; sync != "" && sync != "always" {
		return []string{"Redis has appendfsync " + sync + ", so a power cut forgets recent writes"}
	}
	return nil
}
