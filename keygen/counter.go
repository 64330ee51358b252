package keygen

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/gormflake/gormflake/sqltype"
)

const (
	// As in Leaf, a block should last a quarter of an hour, which is the outage that a counter rides out.
	blockLife = 15 * time.Minute
	maxBlock  = 1_000_000

	// fetchTimeout is for each server. The application's own pool may have no connection to spare.
	fetchTimeout = 3 * time.Second
	retryPause   = 250 * time.Millisecond
)

// A Stripe is one shared counter. Its nth value, from 0, stands for the ID Offset + n*step.
type Stripe struct {
	// Offset is from 1 to the step.
	Offset int64
	// Add raises the counter, atomically and durably, by at least count. It returns the values that are now
	// the caller's: from first up to, but not including, end. A count of 0 asks only whether the server
	// objects with ErrMisconfigured, so it should record nothing, and any other answer is ignored.
	Add func(ctx context.Context, count int64) (first, end int64, err error)
}

// ErrMisconfigured is returned by a Stripe whose server has recorded another offset or step. A Counter does
// not pass over such a server, since the mistake may be giving its offset to another.
var ErrMisconfigured = errors.New("the counter is configured differently than before")

type block struct {
	next, left, size int64
	stripe           int
}

// A Counter is a Source that takes blocks of IDs from shared counters. It fetches the next block ahead, in a
// size that follows the load. IDs that it has not issued when the process ends are skipped for good.
type Counter struct {
	step    int64
	stripes []Stripe

	mu             sync.Mutex
	current, spare block
	fetching       chan struct{} // closed when the fetch ends
	failure        error
	fetched        time.Time // when the last fetch ended

	// Only the one running fetch uses these.
	ends []int64 // how far each counter is known to have come
	lost []error // set for good once a counter has gone back
	turn int
	size int64
	last time.Time
}

// NewCounter returns a Counter over stripes that share a step, and takes its first block. It uses the stripes
// in turn, and passes over one that fails.
func NewCounter(ctx context.Context, step int64, stripes ...Stripe) (*Counter, error) {
	if len(stripes) == 0 {
		return nil, errors.New("keygen: a counter needs at least one server")
	}
	taken := map[int64]int{}
	for i, s := range stripes {
		if s.Offset < 1 || s.Offset > step || s.Add == nil {
			return nil, fmt.Errorf("keygen: server %d has the offset %d: it needs one from 1 to the step, %d, and a way to add", i, s.Offset, step)
		}
		if other, overlaps := taken[s.Offset]; overlaps {
			return nil, fmt.Errorf("keygen: servers %d and %d both have the offset %d, so their IDs would overlap", other, i, s.Offset)
		}
		taken[s.Offset] = i
	}
	c := &Counter{step: step, stripes: slices.Clone(stripes), ends: make([]int64, len(stripes)), lost: make([]error, len(stripes)), turn: rand.IntN(len(stripes))}
	// Every server that is up has its say on the configuration before a new one records it, and all have
	// recorded it before any ID is issued.
	silent := make([]bool, len(stripes))
	for _, count := range []int64{0, 1} {
		for i := 0; len(stripes) > 1 && i < len(stripes); i++ {
			if silent[i] {
				continue
			}
			_, _, err := c.add(ctx, i, count)
			silent[i] = errors.Is(err, context.DeadlineExceeded)
			if errors.Is(err, ErrMisconfigured) {
				return nil, fmt.Errorf("keygen: server %d: %w", i, err)
			}
		}
	}
	var err error
	if c.current, err = c.take(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Step returns the distance between the IDs of one server.
func (c *Counter) Step() int64 { return c.step }

// Next returns a new ID. It waits for a server only when both of its blocks are spent.
func (c *Counter) Next(ctx context.Context) (sqltype.ID, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.current.left == 0 {
		if c.spare.left > 0 {
			c.current, c.spare = c.spare, block{}
			break
		}
		c.fetchAhead()
		if c.fetching == nil {
			return 0, c.failure
		}
		done := c.fetching
		c.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		c.mu.Lock()
		if ctx.Err() != nil {
			return 0, fmt.Errorf("keygen: waiting for a block of IDs: %w", ctx.Err())
		}
	}
	id := c.current.next
	c.current.next, c.current.left = id+c.step, c.current.left-1
	if c.spare.left == 0 && c.current.left <= c.current.size*9/10 {
		c.fetchAhead()
	}
	return sqltype.ID(id), nil
}

// fetchAhead starts a fetch, unless one is running or has just failed. The caller holds c.mu.
func (c *Counter) fetchAhead() {
	if c.fetching != nil || c.failure != nil && time.Since(c.fetched) < retryPause {
		return
	}
	c.fetching = make(chan struct{})
	go func() {
		b, err := c.take(context.Background())
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.fetching)
		if c.lost[c.current.stripe] != nil { // its server may give these IDs to another process
			c.current.left = 0
		}
		c.spare, c.failure, c.fetched, c.fetching = b, err, time.Now(), nil
	}()
}

func (c *Counter) take(ctx context.Context) (block, error) {
	size := max(c.size/2, 1)
	if age := time.Since(c.last); age < blockLife {
		size = min(2*c.size, maxBlock)
	} else if age < 2*blockLife {
		size = c.size
	}
	var errs []error
	for range c.stripes {
		c.turn = (c.turn + 1) % len(c.stripes)
		b, err := c.takeFrom(ctx, c.turn, size)
		if err == nil {
			c.size, c.last = b.size, time.Now()
			return b, nil
		}
		if len(c.stripes) > 1 {
			err = fmt.Errorf("server %d: %w", c.turn, err)
		}
		errs = append(errs, err)
		if errors.Is(err, ErrMisconfigured) {
			break
		}
	}
	return block{}, fmt.Errorf("keygen: no block of IDs: %w", errors.Join(errs...))
}

func (c *Counter) takeFrom(ctx context.Context, i int, size int64) (block, error) {
	if c.lost[i] != nil {
		return block{}, c.lost[i]
	}
	first, end, err := c.add(ctx, i, size)
	switch {
	case err != nil:
		return block{}, err
	case first < c.ends[i] || end <= first:
		// A later fetch could pass this check and still repeat the IDs of other processes.
		c.lost[i] = fmt.Errorf("the counter has gone back from %d to %d, so its server has lost writes: raise it above every ID in use, and restart", c.ends[i], first)
		slog.Error("keygen: a server is no longer used, since it would repeat IDs", "server", i, "cause", c.lost[i])
		return block{}, c.lost[i]
	case end > math.MaxInt64/c.step-1:
		return block{}, errors.New("the counter has run out of 63-bit IDs")
	}
	c.ends[i] = end
	return block{next: c.stripes[i].Offset + first*c.step, left: end - first, size: end - first, stripe: i}, nil
}

func (c *Counter) add(ctx context.Context, i int, count int64) (first, end int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	return c.stripes[i].Add(ctx, count)
}
