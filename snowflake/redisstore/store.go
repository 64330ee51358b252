// Package redisstore keeps snowflake leases in Redis.
//
// All records are fields of one hash, and every call is a script on that key, so it runs on the key's master
// and is safe on Redis Cluster. Nothing expires.
//
// A server that forgets its leases repeats IDs. So no node is leased from one that has appendonly no or an allkeys
// eviction policy, or that does not show these in INFO: see docs/ids.md.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/internal/redisconfig"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/internal/recordjson"
)

// A Store is a snowflake.Store in a Redis hash.
type Store struct {
	client redis.UniversalClient
	key    string
	// unchecked is true if the user has accepted a server that may forget.
	unchecked bool
}

var _ snowflake.Store = (*Store)(nil)

// An Option configures New.
type Option func(*Store) error

// WithKey sets the hash's key, gormflake_nodes by default. Each key is a store of its own.
func WithKey(key string) Option {
	return func(s *Store) error {
		if key == "" {
			return errors.New("redisstore: the key is empty")
		}
		s.key = key
		return nil
	}
}

// WithRiskOfRepeatedIDs accepts a server that may forget its leases, or that does not show whether it may. If it does
// forget them, two processes can get the same node and issue the same IDs.
func WithRiskOfRepeatedIDs() Option {
	return func(s *Store) error {
		s.unchecked = true
		return nil
	}
}

// New returns a store. It sends no command, and never closes the client.
func New(client redis.UniversalClient, opts ...Option) (*Store, error) {
	if _, isRing := client.(*redis.Ring); client == nil || isRing {
		return nil, errors.New("redisstore: New needs a client, and not a Ring, which moves a key when its server is down")
	}
	s := &Store{client: client, key: "gormflake_nodes"}
	return s, options.Apply("redisstore", s, opts)
}

var (
	now  = redis.NewScript(`return redis.call('TIME')`)
	get  = redis.NewScript(`return redis.call('HGET', KEYS[1], ARGV[1]) or ''`)
	list = redis.NewScript(`return redis.call('HVALS', KEYS[1])`)
	swap = redis.NewScript(`
local stored = redis.call('HGET', KEYS[1], ARGV[1])
local old = stored and cjson.decode(stored) or {version = '0', holder = ''}
if old.version ~= ARGV[2] or old.holder ~= ARGV[3] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[4])
return 1`)
)

// run ends with its context. By default the client would read on past the deadline.
func (s *Store) run(ctx context.Context, script *redis.Script, args ...any) *redis.Cmd {
	reply, err := abandon.Call(ctx, func() (*redis.Cmd, error) {
		return script.Run(ctx, s.client, []string{s.key}, args...), nil
	})
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return reply
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, redis.ErrClosed) {
		err = fmt.Errorf("%w: %w", snowflake.ErrClosed, err)
	}
	if errors.Is(err, redisconfig.ErrMayForget) {
		err = fmt.Errorf("%w, or accept the risk with redisstore.WithRiskOfRepeatedIDs", err)
	}
	return fmt.Errorf("redisstore: key %s: %w", s.key, err)
}

// Now implements snowflake.Store.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	parts, err := s.run(ctx, now).Int64Slice()
	if err != nil {
		return time.Time{}, s.wrap(err)
	}
	return time.Unix(parts[0], parts[1]*1000), nil
}

// Get implements snowflake.Store.
func (s *Store) Get(ctx context.Context, node int64) (snowflake.Record, error) {
	text, err := s.run(ctx, get, node).Text()
	r := snowflake.Record{Node: node}
	if text != "" {
		r, err = recordjson.Decode([]byte(text))
	}
	return r, s.wrap(err)
}

// List implements snowflake.Store.
func (s *Store) List(ctx context.Context) ([]snowflake.Record, error) {
	texts, err := s.run(ctx, list).StringSlice()
	records := make([]snowflake.Record, len(texts))
	for i := 0; err == nil && i < len(texts); i++ {
		records[i], err = recordjson.Decode([]byte(texts[i]))
	}
	return records, s.wrap(err)
}

// Swap implements snowflake.Store. It checks the server's settings whenever a node gets a new holder.
func (s *Store) Swap(ctx context.Context, old, next snowflake.Record) (bool, error) {
	if !s.unchecked && next.Holder != "" && next.Holder != old.Holder {
		if err := redisconfig.Check(ctx, s.client, s.key); err != nil {
			return false, s.wrap(err)
		}
	}
	swapped, err := s.run(ctx, swap, next.Node, old.Version, old.Holder, recordjson.Encode(next)).Bool()
	return swapped, s.wrap(err)
}

// Warnings says if a power cut can make the server forget a lease. snowflake.Lease logs it.
func (s *Store) Warnings(ctx context.Context) []string {
	return redisconfig.Warnings(ctx, s.client, s.key)
}
