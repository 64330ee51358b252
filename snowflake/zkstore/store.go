// Package zkstore keeps snowflake leases in ZooKeeper, one persistent znode for each node.
//
// They are not ephemeral: a session says nothing of the ticks that its process may still stamp.
package zkstore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/internal/recordjson"
)

// A Store is a snowflake.Store under one znode.
type Store struct {
	conn *zk.Conn
	root string
	acl  []zk.ACL
}

var _ snowflake.Store = (*Store)(nil)

// An Option configures New.
type Option func(*Store) error

// WithPath sets the znode that holds the records, /gormflake_nodes by default. Each is a store of its own.
func WithPath(root string) Option {
	return func(s *Store) error {
		if !path.IsAbs(root) || path.Clean(root) != root || root == "/" {
			return fmt.Errorf("zkstore: %q is not a path such as /app/gormflake_nodes", root)
		}
		s.root = root
		return nil
	}
}

// WithACL sets the ACL of the znodes that the store creates. By default they are open to all.
func WithACL(acl []zk.ACL) Option {
	return func(s *Store) error {
		if len(acl) == 0 {
			return errors.New("zkstore: the ACL is empty")
		}
		s.acl = acl
		return nil
	}
}

// New returns a store. It sends no request, and never closes the connection. Close its generators first.
func New(conn *zk.Conn, opts ...Option) (*Store, error) {
	if conn == nil {
		return nil, errors.New("zkstore: the connection is nil")
	}
	s := &Store{conn, "/gormflake_nodes", zk.WorldACL(zk.PermAll)}
	return s, options.Apply("zkstore", s, opts)
}

// call gives up on a request when the context ends, which the client itself cannot. The protocol allows
// for a write that happens all the same.
func call[T any](ctx context.Context, s *Store, request func() (T, error)) (result T, err error) {
	result, err = abandon.Call(ctx, request)
	if err != nil {
		err = fmt.Errorf("zkstore: %s: %w", s.root, err)
	}
	return result, err
}

func (s *Store) create(name string, data []byte) error {
	_, err := s.conn.Create(name, data, 0, s.acl)
	if errors.Is(err, zk.ErrNoNode) {
		err = s.create(path.Dir(name), nil)
		if err == nil || errors.Is(err, zk.ErrNodeExists) {
			_, err = s.conn.Create(name, data, 0, s.acl)
		}
	}
	return err
}

// Now implements snowflake.Store. ZooKeeper tells its time only in the stamp of a write.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return call(ctx, s, func() (time.Time, error) {
		stat, err := s.conn.Set(s.root, nil, -1)
		if errors.Is(err, zk.ErrNoNode) {
			err = s.create(s.root, nil)
			if err == nil || errors.Is(err, zk.ErrNodeExists) {
				stat, err = s.conn.Set(s.root, nil, -1)
			}
		}
		if err != nil {
			return time.Time{}, err
		}
		return time.UnixMilli(stat.Mtime), nil
	})
}

func (s *Store) pathOf(node int64) string { return s.root + "/" + strconv.FormatInt(node, 10) }

func (s *Store) read(node int64) (snowflake.Record, int32, error) {
	data, stat, err := s.conn.Get(s.pathOf(node))
	if errors.Is(err, zk.ErrNoNode) {
		return snowflake.Record{Node: node}, 0, nil
	}
	if err != nil {
		return snowflake.Record{}, 0, err
	}
	r, err := recordjson.Decode(data)
	return r, stat.Version, err
}

// synced makes a request after the server has caught up with its leader. A follower's stale answer would
// look like a store that has forgotten.
func synced[T any](ctx context.Context, s *Store, request func() (T, error)) (T, error) {
	return call(ctx, s, func() (result T, err error) {
		if _, err := s.conn.Sync(s.root); err != nil {
			return result, err
		}
		return request()
	})
}

// Get implements snowflake.Store.
func (s *Store) Get(ctx context.Context, node int64) (snowflake.Record, error) {
	return synced(ctx, s, func() (snowflake.Record, error) {
		r, _, err := s.read(node)
		return r, err
	})
}

// List implements snowflake.Store.
func (s *Store) List(ctx context.Context) ([]snowflake.Record, error) {
	return synced(ctx, s, func() ([]snowflake.Record, error) {
		names, _, err := s.conn.Children(s.root)
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, err
		}
		records := make([]snowflake.Record, len(names))
		var group errgroup.Group
		group.SetLimit(32)
		for i, name := range names {
			group.Go(func() error {
				node, err := strconv.ParseInt(name, 10, 64)
				if err != nil {
					return fmt.Errorf("the child %q is not a lease record", name)
				}
				records[i], _, err = s.read(node)
				return err
			})
		}
		return records, group.Wait()
	})
}

// Swap implements snowflake.Store.
func (s *Store) Swap(ctx context.Context, old, next snowflake.Record) (bool, error) {
	return synced(ctx, s, func() (bool, error) {
		stored, version, err := s.read(next.Node)
		switch {
		case err != nil || stored.Version != old.Version || stored.Holder != old.Holder:
			return false, err
		case old.Version == 0:
			err = s.create(s.pathOf(next.Node), recordjson.Encode(next))
		default:
			_, err = s.conn.Set(s.pathOf(next.Node), recordjson.Encode(next), version)
		}
		if errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNoNode) {
			return false, nil
		}
		return err == nil, err
	})
}
