package snowflake

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

// A simulation runs many generators on four nodes in one goroutine, on synctest's clock. It calls their
// keepers itself, so one seed always gives one history. It is also their store.
type simulation struct {
	*rand.Rand
	layout       Layout
	noRangeCheck bool

	records   [5]Record // the header, then each node
	late      []func()  // writes that timed out, and may still arrive
	storeSkew time.Duration
	processes [10]*process
	depth     int

	seen                         map[sqltype.ID]struct{}
	steps, duplicates, lost, dry int
	history                      uint64
}

type process struct {
	*keeper
	skew        time.Duration
	drift       float64
	born        time.Time
	pausedUntil time.Time
	cutOffUntil time.Time
	inStore     bool
	last        sqltype.ID
}

var errSimulated = errors.New("simulated fault")

func (s *simulation) within(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

// jump returns a step of a clock, either way, of anything from a microsecond to a day.
func (s *simulation) jump() time.Duration {
	return (s.within(2*time.Microsecond) - time.Microsecond) << s.IntN(37)
}

// call fails, or hangs while the rest of the world goes on.
func (s *simulation) call() error {
	switch n := s.IntN(100); {
	case n < 8:
		return errSimulated
	case n < 16 && s.depth < 3:
		s.depth++
		for range s.IntN(30) {
			s.step()
		}
		s.depth--
	}
	return nil
}

func (s *simulation) Now(context.Context) (time.Time, error) {
	now := time.Now().Add(s.storeSkew)
	return now, s.call()
}

func (s *simulation) Get(_ context.Context, node int64) (Record, error) {
	r := s.records[node+1]
	r.Node = node
	return r, s.call()
}

func (s *simulation) List(context.Context) (records []Record, err error) {
	for _, r := range s.records {
		if r.Version != 0 {
			records = append(records, r)
		}
	}
	return records, s.call()
}

func (s *simulation) Swap(_ context.Context, old, next Record) (bool, error) {
	apply := func() bool {
		r := &s.records[next.Node+1]
		ok := r.Version == old.Version && r.Holder == old.Holder
		if ok {
			*r = next
		}
		return ok
	}
	if err := s.call(); err != nil {
		s.late = append(s.late, func() { apply() })
		return false, err
	}
	ok := apply()
	err := s.call() // the reply may be lost
	return ok && err == nil, err
}

func (s *simulation) step() {
	s.steps++
	i := s.IntN(len(s.processes))
	p, action := s.processes[i], s.IntN(1000)
	switch {
	case action < 50:
		time.Sleep(s.within(8 * time.Millisecond))
	case action < 70 && len(s.late) > 0:
		at := s.IntN(len(s.late))
		s.late[at]()
		s.late = append(s.late[:at], s.late[at+1:]...)
	case action == 70 && s.IntN(20) == 0:
		s.storeSkew = min(max(s.jump(), -time.Second), 3*time.Second)
	case p == nil:
		if action < 200 {
			s.start(i)
		}
	case time.Now().Before(p.pausedUntil):
	case action < 76:
		p.skew = s.jump()
	case action < 79: // the monotonic clock drifts, or stands still in a suspend
		p.g.elapsed.start = p.g.elapsed.start.Add(s.within(40*time.Millisecond) - 20*time.Millisecond)
	case action < 82:
		p.pausedUntil = time.Now().Add(s.within(300 * time.Millisecond))
	case action < 88:
		p.cutOffUntil = time.Now().Add(s.within(300 * time.Millisecond))
	case action < 91:
		s.processes[i] = nil // a crash
	case action < 220 && !p.inStore && time.Now().After(p.cutOffUntil):
		s.talk(i, p, action < 96)
	default:
		s.issue(p)
	}
}

func (s *simulation) start(i int) {
	p := &process{skew: s.jump(), drift: s.Float64()*0.2 - 0.1, born: time.Now()}
	clock := func() time.Time { return time.Now().Add(p.skew + time.Duration(p.drift*float64(time.Since(p.born)))) }
	p.keeper, _ = newKeeper(s, []Option{WithLayout(s.layout), WithClock(clock), WithLeasePeriod(40 * time.Millisecond), WithLogger(slog.New(slog.DiscardHandler))})
	p.random, p.g.salt = s.Rand, 0 // a salt would hide most overlaps
	if p.acquire(context.Background()) == nil {
		s.processes[i] = p
	}
}

func (s *simulation) talk(i int, p *process, exit bool) {
	p.inStore = true
	if exit {
		_ = p.g.Close() // it may fail like any call
		s.processes[i] = nil
	} else {
		before := p.lost.Load()
		_ = p.maintain(context.Background()) // as above
		s.lost += int(p.lost.Load() - before)
	}
	p.inStore = false
}

func (s *simulation) issue(p *process) {
	if t := p.g.term.Load(); s.noRangeCheck {
		t.until.Store(p.g.format.maxTick)
	}
	ids := make([]sqltype.ID, 1+s.IntN(3))
	var err error
	if p.g.format.shardable && s.IntN(2) == 0 {
		ids[0], err = p.g.NextIn(s.IntN(4))
		ids = ids[:1]
	} else {
		err = p.g.Fill(ids)
	}
	if err != nil {
		s.dry++
		return
	}
	for _, id := range ids {
		if _, repeated := s.seen[id]; repeated || id <= p.last {
			s.duplicates++
		}
		s.seen[id], p.last, s.history = struct{}{}, id, s.history*31+uint64(id)
	}
}

func simulate(t *testing.T, seed uint64, sequenceBits, steps int, noRangeCheck bool) (s *simulation) {
	synctest.Test(t, func(*testing.T) {
		layout := Layout{Epoch: time.Now().AddDate(-1, 0, 0), Tick: time.Millisecond, TimeBits: 41, NodeBits: 2, SequenceBits: sequenceBits}
		s = &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), layout: layout, noRangeCheck: noRangeCheck, seen: map[sqltype.ID]struct{}{}}
		for s.steps < steps {
			s.step()
		}
	})
	return s
}

func TestSimulationFindsNoDuplicate(t *testing.T) {
	for seed, sequenceBits := range []int{3, 7} {
		s := simulate(t, uint64(seed), sequenceBits, 1_000_000, false)
		t.Logf("%d IDs, %d nodes lost, %d calls refused", len(s.seen), s.lost, s.dry)
		must.Equal(t, s.duplicates, 0)
		must.True(t, len(s.seen) > 100_000 && s.lost > 100 && s.dry > 100, "too little happened to prove anything")
	}
}

func TestSimulationFindsADuplicateWithoutTheRangeCheck(t *testing.T) {
	s, again := simulate(t, 0, 3, 100_000, true), simulate(t, 0, 3, 100_000, true)
	must.True(t, s.duplicates > 0, "the simulation cannot see the fault that it is there to find")
	must.Equal(t, again.history, s.history)
}
