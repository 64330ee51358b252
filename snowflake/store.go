package snowflake

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

const (
	// recordFormat is the version of Record that this release writes, and the newest that it reads.
	recordFormat = 1

	// headerNode is the record that describes the store itself: its layout, and as Holder its identity.
	headerNode = -1
)

// A Record is what a store keeps about one node. A store does not interpret it.
type Record struct {
	// Node is the record's key. Node -1 describes the store itself.
	Node int64
	// Version rises by one with each write. It is 0 only for a record that does not exist.
	Version int64
	// Format is the version of this structure.
	Format int
	// Layout is the Layout.String of the ticks.
	Layout string
	// Until is the last tick that anybody may have stamped with this node.
	Until int64

	// Holder is a random name for one lease, or empty once the node has been handed back.
	Holder string
	// Host, Process and Since tell people who took the lease and when. Since is kept to the millisecond.
	Host    string
	Process int
	Since   time.Time
}

// A Store keeps lease records. It must be safe for concurrent use, and keep every write that it has
// acknowledged. Any call may fail, and a Swap that returns an error may or may not have happened.
// Package storetest checks an implementation.
//
// A store may also have these methods:
//
//	Warnings(context.Context) []string // risks in its set-up, for Lease to log
//	FreshNodes() bool                  // true if no node may be leased twice
type Store interface {
	// Now returns the time by the store's own clock.
	Now(ctx context.Context) (time.Time, error)

	// Get returns a node's record, or Record{Node: node} if it has none.
	Get(ctx context.Context, node int64) (Record, error)

	// List returns every record, in any order.
	List(ctx context.Context) ([]Record, error)

	// Swap writes next, atomically, if the node's record still has the Version and Holder of old, and
	// reports whether it did. An old Version of 0 asks that the node have no record.
	Swap(ctx context.Context, old, next Record) (bool, error)
}

func (r Record) checkFormat() error {
	if r.Format > recordFormat {
		return fmt.Errorf("snowflake: the lease record of node %d has format %d, and this release reads up to %d: upgrade gormflake", r.Node, r.Format, recordFormat)
	}
	return nil
}

// register records the layout in a new store, and refuses a store that has another.
// A generator that outlived the store's records gives it its old identity back.
func register(ctx context.Context, s Store, layout Layout, identity string, now time.Time) (Record, error) {
	for {
		header, err := s.Get(ctx, headerNode)
		if err != nil {
			return header, err
		}
		if header.Version != 0 {
			if err := header.checkFormat(); err != nil {
				return header, err
			}
			if header.Layout != layout.String() {
				return header, fmt.Errorf("%w: it has %s, and this generator has %v; give every service the same layout", ErrLayoutMismatch, header.Layout, layout)
			}
			return header, nil
		}
		next := Record{Node: headerNode, Version: 1, Format: recordFormat, Layout: layout.String(), Holder: cmp.Or(identity, rand.Text()), Since: now}
		if ok, err := s.Swap(ctx, header, next); ok || err != nil {
			return next, err
		}
	}
}
