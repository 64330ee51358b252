package snowflake

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// storeTimeout bounds one renewal, and the handing back in Close.
	storeTimeout = 5 * time.Second

	// After a failed renewal the keeper waits minRetry, and then twice as long each time.
	minRetry = 25 * time.Millisecond
	maxRetry = time.Second
)

// errNodeLost says that the node's record is no longer this generator's.
var errNodeLost = errors.New("the node's record is no longer this generator's")

// A keeper renews a generator's lease. It runs from a timer, so no goroutine waits between renewals.
type keeper struct {
	g         *Generator
	store     Store
	freshOnly bool
	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	timer     atomic.Pointer[time.Timer]

	renewals, failures, lost atomic.Uint64
	failure                  atomic.Pointer[error]
	identity                 atomic.Pointer[string]

	mu           sync.Mutex // held for a whole renewal; guards the rest
	random       *rand.Rand
	record       Record // as the store last acknowledged it
	firstVersion int64  // of record, when the node was taken
	nodeless     bool   // record's node was lost, and no other taken yet
	grant        time.Duration
	retry        time.Duration
	stale        bool // the use of the reserve has been logged
}

func newKeeper(s Store, opts []Option) (*keeper, error) {
	if s == nil {
		return nil, errors.New("snowflake: Lease needs a store")
	}
	g, err := newGenerator(opts)
	if err != nil {
		return nil, err
	}
	g.keeper = &keeper{g: g, store: s, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
	if policy, ok := s.(interface{ FreshNodes() bool }); ok {
		g.keeper.freshOnly = policy.FreshNodes()
	}
	g.keeper.ctx, g.keeper.cancel = context.WithCancel(context.Background())
	return g.keeper, nil
}

func (k *keeper) start() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer.Store(time.AfterFunc(k.interval(), k.run))
}

// interval leaves a quarter of the grant for retries before the reserve begins.
func (k *keeper) interval() time.Duration {
	return time.Duration(k.grantTicks()) * k.g.layout.Tick / 4
}

// hurry asks for a renewal now, unless renewals are failing and so already frequent.
func (k *keeper) hurry() {
	if timer := k.timer.Load(); timer != nil && k.failure.Load() == nil && timer.Stop() {
		timer.Reset(0)
	}
}

// run renews once and sets the timer for the next time.
func (k *keeper) run() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(k.ctx, storeTimeout)
	defer cancel()
	err := k.maintain(ctx)
	if k.ctx.Err() != nil {
		return
	}
	k.report(err)
	switch {
	case err == nil:
		k.retry = 0
		k.timer.Load().Reset(k.interval())
	case !errors.Is(err, ErrClosed):
		k.retry = min(max(2*k.retry, minRetry), maxRetry, k.interval())
		k.timer.Load().Reset(k.retry)
	}
}

// maintain extends the lease, or takes another node if this one is lost.
func (k *keeper) maintain(ctx context.Context) error {
	if !k.nodeless {
		err := k.renew(ctx)
		if !errors.Is(err, errNodeLost) {
			return err
		}
		k.nodeless = true
		k.lost.Add(1)
		k.g.log().Warn("snowflake: lost the node; moving to another", "node", k.record.Node, "cause", err)
	}
	// The old term runs on for this one attempt, so that a move fails no call.
	if err := k.acquire(ctx); err != nil {
		k.g.seal()
		return err
	}
	k.nodeless = false
	return nil
}

func (k *keeper) renew(ctx context.Context) error {
	s, err := k.sampleClock(ctx)
	if err != nil {
		return err
	}
	tick := min(max(k.g.tickOf(k.calibrate(s)), k.g.usedTick()), k.g.format.maxTick)
	if k.failure.Load() == nil {
		k.grant = min(2*k.grant, k.g.period)
	}
	reserve, until := k.bounds(tick)
	err = k.write(ctx, func(r *Record) { r.Until = max(r.Until, until) })
	if err == nil {
		k.g.extendTerm(reserve, k.record.Until)
	}
	return err
}

// write changes the node's record, as long as it is still this generator's.
func (k *keeper) write(ctx context.Context, change func(*Record)) error {
	for {
		next := k.record
		next.Version++
		change(&next)
		ok, err := k.store.Swap(ctx, k.record, next)
		if err != nil {
			return err
		}
		if ok {
			k.record = next
			return nil
		}
		found, err := k.store.Get(ctx, k.record.Node)
		switch {
		case err != nil:
			return err
		case found.Version <= k.record.Version && k.mayRestore(found):
			if err := k.restore(ctx, found); err != nil {
				return err
			}
			continue
		case found.Version <= k.record.Version:
			return fmt.Errorf("%w: the store has forgotten writes that it acknowledged (version %d, now %d)", errNodeLost, k.record.Version, found.Version)
		case found.Holder != k.record.Holder:
			return fmt.Errorf("%w: it was given to process %d on %q", errNodeLost, found.Process, found.Host)
		}
		// An earlier write got through although its reply did not.
		k.record = found
	}
}

// mayRestore reports whether nobody else can have the node, of which a store that forgot shows this record:
// the grant still runs, and the record is absent, this lease's, or older than this lease.
func (k *keeper) mayRestore(found Record) bool {
	older := found.Version < k.firstVersion && !found.Since.After(k.record.Since)
	return k.g.nowTick() <= k.record.Until && (found.Version == 0 || found.Holder == k.record.Holder || older)
}

// restore leases the same node anew. Any other may belong to a holder that has not noticed the loss yet.
func (k *keeper) restore(ctx context.Context, found Record) error {
	if err := k.join(ctx, k.record.Since); errors.Is(err, ErrLayoutMismatch) {
		return fmt.Errorf("%w: %w", errNodeLost, err)
	} else if err != nil {
		return err
	}
	next := k.record
	next.Version++
	ok, err := k.store.Swap(ctx, found, next)
	if ok && err == nil {
		k.record = next
		k.lost.Add(1)
		k.g.log().Warn("snowflake: the store has forgotten writes that it acknowledged; leased the node anew", "node", next.Node)
	}
	return err
}

// report counts a renewal, and logs the start and the end of an outage.
func (k *keeper) report(err error) {
	log := k.g.log()
	if err == nil {
		k.renewals.Add(1)
		k.stale = false
		if k.failure.Swap(nil) != nil {
			log.Info("snowflake: the lease is renewed again", "node", k.record.Node)
		}
		return
	}
	k.failures.Add(1)
	first := k.failure.Swap(&err) == nil
	if errors.Is(err, ErrClosed) {
		return
	}
	if first {
		log.Warn("snowflake: cannot renew the lease; retrying", "node", k.record.Node, "error", err)
	}
	if !k.stale && k.g.Stats().InReserve {
		k.stale = true
		log.Warn("snowflake: spending the lease's reserve: new IDs carry stale timestamps until it is renewed", "node", k.record.Node, "error", err)
	}
}

func (k *keeper) storeIdentity() string {
	if identity := k.identity.Load(); identity != nil {
		return *identity
	}
	return ""
}

func (k *keeper) lastError() error {
	if err := k.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (k *keeper) expiredError() error {
	if err := k.lastError(); err != nil {
		return fmt.Errorf("%w and cannot be renewed: %w", ErrLeaseExpired, err)
	}
	k.hurry()
	return fmt.Errorf("%w: its grant is spent, and the store has not answered the renewal yet", ErrLeaseExpired)
}

// stop ends the renewals and hands back the ticks that the sealed generator did not use.
func (k *keeper) stop() error {
	k.cancel()
	k.mu.Lock()
	defer k.mu.Unlock()
	if timer := k.timer.Load(); timer != nil {
		timer.Stop()
	}
	if k.nodeless {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	used := k.g.seal()
	err := k.write(ctx, func(r *Record) { r.Holder, r.Until = "", used })
	if err == nil || errors.Is(err, errNodeLost) || errors.Is(err, ErrClosed) {
		return nil
	}
	return fmt.Errorf("snowflake: node %d stays blocked until its grant lapses: %w", k.record.Node, err)
}
