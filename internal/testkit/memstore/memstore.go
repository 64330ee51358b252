// Package memstore is a lease store in memory, with faults to order, for tests.
package memstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/snowflake"
)

// A Store is a snowflake.Store. Its zero value is empty and goes by the system's clock.
type Store struct {
	Clock func() time.Time

	mu          sync.Mutex
	records     map[int64]snowflake.Record
	err         error
	loseReplies bool
}

// Fail makes every call return err, until it is called with nil. With loseReplies, only Swap fails, and
// only after it has written.
func (s *Store) Fail(err error, loseReplies bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.loseReplies = err, loseReplies
}

// Restore replaces the store's contents, as a backup would.
func (s *Store) Restore(records ...snowflake.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = map[int64]snowflake.Record{}
	for _, r := range records {
		s.records[r.Node] = r
	}
}

func (s *Store) readError() error {
	if s.loseReplies {
		return nil
	}
	return s.err
}

// Now implements snowflake.Store.
func (s *Store) Now(context.Context) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Clock != nil {
		return s.Clock(), s.readError()
	}
	return time.Now(), s.readError()
}

// Get implements snowflake.Store.
func (s *Store) Get(_ context.Context, node int64) (snowflake.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[node]
	r.Node = node
	return r, s.readError()
}

// List implements snowflake.Store.
func (s *Store) List(context.Context) ([]snowflake.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var records []snowflake.Record
	for _, node := range slices.Sorted(maps.Keys(s.records)) {
		records = append(records, s.records[node])
	}
	return records, s.readError()
}

// Swap implements snowflake.Store.
func (s *Store) Swap(_ context.Context, old, next snowflake.Record) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.records[next.Node]; s.readError() != nil || r.Version != old.Version || r.Holder != old.Holder {
		return false, s.readError()
	}
	if s.records == nil {
		s.records = map[int64]snowflake.Record{}
	}
	s.records[next.Node] = next
	return s.err == nil, s.err
}
