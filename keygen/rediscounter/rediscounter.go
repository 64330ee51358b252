// Package rediscounter takes blocks of IDs from counters in Redis.
//
// A server that forgets its counter repeats IDs. So no block is taken from one that has appendonly no or an allkeys
// eviction policy, or that does not show these in INFO. New logs a warning for one without appendfsync always.
package rediscounter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/redisconfig"
	"github.com/gormflake/gormflake/keygen"
)

// A Server is one Redis server, or one cluster.
type Server struct {
	Client redis.UniversalClient
	// Offset is from 1 to the step. The server's IDs are Offset, Offset+step, and so on.
	Offset int64
	// RiskOfRepeatedIDs accepts a server that may forget its counter, or that does not show whether it may. If it does
	// forget, a new process issues all its IDs again.
	RiskOfRepeatedIDs bool
}

const (
	firstBlock = 1000

	// startTimeout is how long New waits for a server's settings. One that is down is checked when it is back.
	startTimeout = time.Second
)

func (s Server) check(ctx context.Context, key string) error {
	if s.RiskOfRepeatedIDs {
		return nil
	}
	err := redisconfig.Check(ctx, s.Client, key)
	if errors.Is(err, redisconfig.ErrMayForget) {
		return fmt.Errorf("%w, or accept the risk with the Server's RiskOfRepeatedIDs", err)
	}
	return err
}

// The hash has two fields: stripe, with the format and the server's offset and step, and taken, the count.
// The count comes back as text, since Lua has only doubles.
var add = redis.NewScript(`
if ARGV[2] == '0' then return {redis.call('HGET', KEYS[1], 'stripe') or ARGV[1], '0'} end
redis.call('HSETNX', KEYS[1], 'stripe', ARGV[1])
local stripe = redis.call('HGET', KEYS[1], 'stripe')
if stripe == ARGV[1] then redis.call('HINCRBY', KEYS[1], 'taken', ARGV[2]) end
return {stripe, redis.call('HGET', KEYS[1], 'taken') or '0'}`)

// New returns a Counter on the hash gormflake_counter:NAME of each server. It goes on while any one is up.
// Each server records its offset and the step, and refuses others from then on.
func New(ctx context.Context, name string, step int64, servers ...Server) (*keygen.Counter, error) {
	key, stripes := "gormflake_counter:"+name, make([]keygen.Stripe, len(servers))
	for i, server := range servers {
		if _, isRing := server.Client.(*redis.Ring); server.Client == nil || isRing || name == "" {
			return nil, errors.New("rediscounter: a counter needs a name, and each server a client that is not a Ring")
		}
		brief, cancel := context.WithTimeout(ctx, startTimeout)
		err := server.check(brief, key)
		warnings := redisconfig.Warnings(brief, server.Client, key)
		cancel()
		if errors.Is(err, redisconfig.ErrMayForget) {
			return nil, fmt.Errorf("rediscounter: server %d: %w", i, err)
		}
		for _, warning := range warnings {
			slog.Warn("rediscounter: the server can forget its counter, and IDs would then repeat", "server", i, "cause", warning)
		}
		stripe := fmt.Sprintf("format 1, offset %d, step %d", server.Offset, step)
		stripes[i] = keygen.Stripe{Offset: server.Offset, Add: func(ctx context.Context, count int64) (int64, int64, error) {
			if count > 0 {
				if err := server.check(ctx, key); err != nil {
					return 0, 0, err
				}
				count = max(count, firstBlock)
			}
			// By default the client reads on past a context's deadline.
			reply, err := abandon.Call(ctx, func() ([]string, error) {
				return add.Run(ctx, server.Client, []string{key}, stripe, count).StringSlice()
			})
			if err != nil {
				return 0, 0, err
			}
			if reply[0] != stripe {
				return 0, 0, fmt.Errorf("%w: the server has %s, not %s", keygen.ErrMisconfigured, reply[0], stripe)
			}
			end, err := strconv.ParseInt(reply[1], 10, 64)
			return end - count, end, err
		}}
	}
	return keygen.NewCounter(ctx, step, stripes...)
}
