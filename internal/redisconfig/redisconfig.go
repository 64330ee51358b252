// Package redisconfig finds the settings under which a Redis server can forget an acknowledged write.
package redisconfig

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/abandon"
)

// Warnings describes the risks to a key. A server that hides its configuration, or is silent, gets none.
func Warnings(ctx context.Context, client redis.UniversalClient, key string) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	warnings, _ := abandon.Call(ctx, func() ([]string, error) { return read(ctx, client, key), nil })
	return warnings
}

func read(ctx context.Context, client redis.UniversalClient, key string) (warnings []string) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil
		}
		client = master
	}
	setting := func(name string) string { return client.ConfigGet(ctx, name).Val()[name] }
	if setting("appendonly") == "no" {
		warnings = append(warnings, "Redis has appendonly no, so a restart forgets recent writes")
	} else if sync := setting("appendfsync"); sync != "" && sync != "always" {
		warnings = append(warnings, "Redis has appendfsync "+sync+", so a power cut forgets recent writes")
	}
	if policy := setting("maxmemory-policy"); strings.HasPrefix(policy, "allkeys") {
		warnings = append(warnings, "Redis has maxmemory-policy "+policy+", so it may evict the key "+key)
	}
	return warnings
}
