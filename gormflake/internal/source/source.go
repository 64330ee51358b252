// Package source decides which generator a database's IDs come from, and when it is started.
package source

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	// startTimeout is the longest wait for a free node.
	startTimeout = 10 * time.Second

	// A later attempt may come from inside a transaction that holds the pool's only connection.
	retryTimeout = 2 * time.Second
	retryPause   = time.Second
)

var errClosed = fmt.Errorf("%w: gormflake.Close was called on this database", snowflake.ErrClosed)

// A Source gives one database its generator.
type Source struct {
	generator atomic.Pointer[snowflake.Generator]
	layout    snowflake.Layout
	preview   *snowflake.Generator
	lease     *lease // nil for a generator that is somebody else's
	start     starter
	cleanup   runtime.Cleanup

	mu      sync.Mutex
	store   snowflake.Store // set with a leased generator
	closed  bool
	failure error
	retryAt time.Time
}

// Of returns a source that uses a generator, and never closes it.
func Of(g *snowflake.Generator) (*Source, error) {
	preview, err := snowflake.New(g.Node(), snowflake.WithLayout(g.Layout()))
	if err != nil {
		return nil, err
	}
	s := &Source{layout: g.Layout(), preview: preview}
	s.generator.Store(g)
	return s, nil
}

// Leases reports whether the plugin looks after the node itself, and so may send SQL of its own.
func (s *Source) Leases() bool { return s.lease != nil }

// Layout returns the layout of the IDs. It needs no lease.
func (s *Source) Layout() snowflake.Layout { return s.layout }

// Highest returns the last ID of the layout, which a column has to hold.
func (s *Source) Highest() sqltype.ID {
	_, highest := s.layout.Range(s.layout.Epoch, s.layout.End())
	return highest
}

// Preview returns a generator for statements that are only shown. Its IDs are not unique.
func (s *Source) Preview() *snowflake.Generator { return s.preview }

// Generator returns the generator, leasing a node first if that has not succeeded yet.
func (s *Source) Generator(ctx context.Context) (*snowflake.Generator, error) {
	if g := s.generator.Load(); g != nil {
		return g, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	timeout := startTimeout
	switch g := s.generator.Load(); {
	case g != nil:
		return g, nil
	case s.closed:
		return nil, errClosed
	case time.Now().Before(s.retryAt):
		return nil, s.failure
	case s.failure != nil:
		timeout = retryTimeout
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	g, store, err := s.lease.take(ctx, s.start)
	if err != nil {
		// Running out of time says less than the refusal before it.
		if s.failure == nil || !errors.Is(err, context.DeadlineExceeded) {
			s.failure = fmt.Errorf("leasing a node: %w", err)
		}
		s.retryAt = time.Now().Add(retryPause)
		return nil, s.failure
	}
	s.store = store
	s.generator.Store(g)
	return g, nil
}

// Lend is Generator for the application, which may keep the generator after it has dropped the database.
func (s *Source) Lend(ctx context.Context) (*snowflake.Generator, error) {
	s.cleanup.Stop()
	return s.Generator(ctx)
}

// Ping reports why IDs cannot be issued, or soon will not be. It spends one to know.
func (s *Source) Ping(ctx context.Context) error {
	g, err := s.Generator(ctx)
	if err != nil {
		return err
	}
	if _, err := g.Next(); err != nil {
		return err
	}
	if stats := g.Stats(); stats.InReserve {
		return errors.Join(errors.New("its renewal is overdue, and IDs come from the reserve"), stats.RenewalError)
	}
	if store := s.leasedFrom(); store != nil {
		_, err = store.Now(ctx)
	}
	return err
}

func (s *Source) leasedFrom() snowflake.Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store
}

// Close ends the source. Its lease is handed back unless another handle shares it.
func (s *Source) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generator.Store(nil)
	wasOpen := !s.closed
	s.closed = true
	if !wasOpen || s.lease == nil {
		return nil
	}
	s.cleanup.Stop()
	return s.lease.leave()
}

// Now returns the generator's time, which a store may have corrected or a burst taken ahead.
func (s *Source) Now() time.Time {
	g := s.generator.Load()
	if g == nil {
		return time.Now()
	}
	stats := g.Stats()
	return time.Now().Add(stats.ClockCorrection + stats.Lead)
}

// Granted reports whether the lease store once granted an ID's tick to its node. Such an ID can lie ahead
// of a clock that has stepped back, and is never issued again.
func (s *Source) Granted(ctx context.Context, id sqltype.ID) bool {
	store := s.leasedFrom()
	if store == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	layout := s.Layout()
	record, err := store.Get(ctx, layout.Decode(id).Node)
	return err == nil && id.Int64()>>(layout.NodeBits+layout.SequenceBits) <= record.Until
}
