package reshard

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// A database is one of the cluster's, with the mover's connection to it.
type database struct {
	engine.Link
	engine engine.Engine
	stored cluster.Stored // as it was when the database was opened
	// accept makes it belong with a home that is being rejoined. It is nil in any other step.
	accept func(context.Context) error
}

func (d *database) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %s: %w", d.Name, err)
}

// A session is one run of a step.
type session struct {
	mover  *Mover
	config *config
	// exclusive is true for a step that writes.
	exclusive bool
	rejoining bool

	home      *database
	record    placement.Record // the home database's, with its names
	move      *move            // nil if none is under way
	databases map[int]*database
	failures  map[int]error // of the databases that could not be opened
	conns     []*admin.Conn // to close

	// running ends with the step, and so do the goroutines that resolving counts. Those use the pools too.
	running   context.Context
	resolving sync.WaitGroup
	poolsMu   sync.Mutex
	pools     map[string]*sql.DB
}

// run opens a session, and runs a step unless the other databases show the home to be out of date.
func run[T any](ctx context.Context, m *Mover, exclusive bool, step func(context.Context, *session) (T, error)) (T, error) {
	return runUnchecked(ctx, m, exclusive, func(ctx context.Context, s *session) (result T, err error) {
		if err := s.checkHome(ctx); err != nil {
			return result, err
		}
		return step(ctx, s)
	})
}

// runUnchecked opens a session. A step that writes is the cluster's only one.
func runUnchecked[T any](ctx context.Context, m *Mover, exclusive bool, step func(context.Context, *session) (T, error)) (result T, err error) {
	running, stop := context.WithCancel(ctx)
	s := &session{mover: m, config: &m.config, exclusive: exclusive, databases: map[int]*database{}, failures: map[int]error{}, running: running, pools: map[string]*sql.DB{}}
	defer func() {
		stop()
		for _, conn := range s.conns {
			conn.Close()
		}
		s.resolving.Wait()
	}()
	err = s.openHome(ctx)
	if err == nil {
		result, err = step(ctx, s)
	}
	if err != nil && ctx.Err() != nil {
		return result, ctx.Err()
	}
	return result, admin.AdviseOnLoss(err)
}

// change is run for a step that writes, and reports whether it has.
func (m *Mover) change(ctx context.Context, step func(context.Context, *session, *Result) error) (*Result, error) {
	return run(ctx, m, true, func(ctx context.Context, s *session) (result *Result, err error) {
		result = new(Result)
		err = step(ctx, s, result)
		if diverged := errors.Is(err, ErrDiverged); s.move != nil && s.move.Diverged != diverged && (diverged || err == nil) {
			s.move.Diverged = diverged
			err = errors.Join(err, s.save(ctx))
		}
		if err != nil {
			return nil, err
		}
		result.Status, err = s.status(ctx)
		return result, err
	})
}

func (s *session) connect(ctx context.Context, pool *sql.DB, name string) (*database, error) {
	link, e, err := engine.Open(ctx, pool, name)
	if errors.As(err, new(admin.UnsupportedError)) {
		return nil, refuse("%v", err)
	} else if err != nil {
		return nil, err
	}
	s.conns = append(s.conns, link.Conn)
	return &database{Link: link, engine: e}, nil
}

func (s *session) openHome(ctx context.Context) (err error) {
	if s.home, err = s.connect(ctx, s.mover.home, placement.HomeName); err != nil {
		return fmt.Errorf("the home database: %w", err)
	}
	if err := s.beOnlyMover(ctx); err != nil {
		return err
	}
	if err := s.take(ctx, s.home); err != nil {
		return s.home.blame(err)
	}
	switch record := s.home.stored.Record; {
	case record == nil:
		return refuse("the home database has no placement record. Tag the models that are to be sharded, and start the application with WithDatabases, which writes it")
	case record.CheckIsHome() != nil:
		return refuse("%v", record.CheckIsHome())
	}
	if v, err := s.home.stored.Vitess(); err != nil {
		return s.home.blame(err)
	} else if v.Stage != "" {
		return refuse("%v", v.Refuse("run a step of a move"))
	}
	s.record = s.home.stored.Record.Named()
	s.home.Index = s.record.Database
	if s.home.Index != placement.Home {
		s.home.Name = s.record.Names[s.home.Index]
	}
	if err := s.checkOriginal(ctx, s.home); err != nil {
		return s.home.blame(err)
	}
	s.databases[s.home.Index] = s.home
	s.move, err = readEntry[*move](s.home.stored, moveEntry)
	if s.move != nil {
		s.record.Names = s.move.Names
	}
	s.keepResolving(s.home)
	return err
}

const (
	// moverLock says that a mover is alive.
	moverLock = "mover"
	// workLock is held by the connection that works. A killed mover's last statement runs on, and keeps it.
	workLock = "work"
)

func (s *session) beOnlyMover(ctx context.Context) error {
	if !s.exclusive {
		return nil
	}
	if locked, err := s.home.Conn.LockRun(ctx, moverLock); locked || err != nil {
		return s.home.blame(err)
	}
	return fmt.Errorf("%w. %s", ErrBusy, admin.BusyAdvice)
}

// take waits until no earlier mover can change a database any more, and reads its record.
func (s *session) take(ctx context.Context, d *database) (err error) {
	if s.exclusive && !d.Traits.Embedded {
		err = d.Conn.AwaitLock(ctx, workLock, s.patience(), "a statement of an earlier mover to end in database "+d.Name)
		if err == nil && d != s.home { // a mover that has lost the home may have been overtaken, and must get no further database
			err = s.home.blame(s.home.Conn.Confirm())
		}
	}
	if err == nil {
		d.stored, err = d.In(d.Conn).Stored(ctx)
	}
	return err
}

// reach returns some databases by their indexes, with or without a record. It names all that were not given at once.
func (s *session) reach(ctx context.Context, indexes []int) (found []*database, err error) {
	var missing []string
	for _, index := range indexes {
		name := s.record.NameOf(index)
		if s.databases[index] == nil && s.failures[index] == nil {
			s.failures[index] = s.add(ctx, name, index)
		}
		if err := s.failures[index]; errors.Is(err, cluster.ErrNotGiven) {
			missing = append(missing, name)
		} else if err != nil {
			return nil, fmt.Errorf("database %s: %w", name, err)
		}
		found = append(found, s.databases[index])
	}
	if missing != nil {
		return nil, fmt.Errorf("%w: %s", cluster.ErrNotGiven, strings.Join(missing, ", "))
	}
	return found, nil
}

func (s *session) pool(ctx context.Context, name string) (*sql.DB, error) {
	s.poolsMu.Lock()
	defer s.poolsMu.Unlock()
	if s.pools[name] == nil {
		pool, err := s.mover.open(ctx, name)
		if err != nil || pool == nil {
			return nil, cmp.Or(err, cluster.ErrNotGiven)
		}
		s.pools[name] = pool
	}
	return s.pools[name], nil
}

func (s *session) add(ctx context.Context, name string, index int) error {
	pool, err := s.pool(ctx, name)
	if err != nil {
		return err
	}
	d, err := s.connect(ctx, pool, name)
	if err != nil {
		return err
	}
	if d.Dialect != s.home.Dialect {
		return refuse("it is %s, and the home database is %s", d.Dialect, s.home.Dialect)
	}
	for _, other := range s.databases {
		if d.Place() == other.Place() {
			return refuse("it is the same database as %s", other.Name)
		}
	}
	if err := s.take(ctx, d); err != nil {
		return err
	}
	switch own := d.stored.Record; {
	case own == nil:
	case own.ID != s.record.ID:
		return refuse("it belongs to another cluster. If an application was started on it by mistake and it has no rows, drop its tables")
	case own.Database != index && own.Database >= usedNames(s.record) && strings.EqualFold(own.NameOf(own.Database), name):
		return fmt.Errorf("%w: %w. Its record is that of an earlier move. If the home database has lost that move, run: gormflake reshard rejoin --to %s",
			ErrRefused, errTargetOrder, lostTargets(s.record, *own))
	case own.Database != index:
		return refuse("its DSN leads to the cluster's database %s. Check the DSNs, and give a move only new databases as its targets", own.NameOf(own.Database))
	case own.Names != nil && own.Home != s.home.Index:
		return refuse("an earlier move was given database %s as the home, and every move has to be given the same", own.NameOf(own.Home))
	}
	if err := s.checkOriginal(ctx, d); err != nil {
		return err
	}
	d.Index, s.databases[index] = index, d
	s.keepResolving(d)
	return nil
}

// withoutGone leaves out the databases that the operator has given up.
func (s *session) withoutGone(indexes []int) []int {
	gone := s.indexesOf(s.config.gone)
	return slices.DeleteFunc(slices.Clone(indexes), func(index int) bool { return slices.Contains(gone, index) })
}

// checkGone refuses to give up a database that has rows, according to a record.
func (s *session) checkGone(record placement.Record) error {
	for i, index := range s.indexesOf(s.config.gone) {
		if slices.Contains(record.Shards(), index) {
			return refuse("--gone names %s, which is a shard with live rows. Leave it out, and restore that database first if it has been lost", s.config.gone[i])
		}
	}
	return nil
}

var errTargetOrder = errors.New("the targets are in the wrong order, or one is left out")

const goneAdvice = "Check its DSN. If that database has gone for good, pass --gone NAME"

// members is reach for databases that must have their record.
func (s *session) members(ctx context.Context, indexes []int) ([]*database, error) {
	found, err := s.reach(ctx, indexes)
	for _, d := range found {
		if d.stored.Record == nil {
			return nil, d.blame(refuse("it has no placement record, so it is not the database that had this name"))
		}
	}
	return found, err
}

// everyRecord returns the databases whose records follow a move: the shards, and last the home.
func (s *session) everyRecord(ctx context.Context, more ...int) ([]*database, error) {
	indexes := slices.Concat(more, s.record.Shards())
	indexes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(indexes))), func(index int) bool { return index == s.home.Index })
	return s.members(ctx, append(indexes, s.home.Index))
}

// write gives each of some databases a record, as its own.
func (s *session) write(ctx context.Context, databases []*database, record placement.Record) error {
	for _, d := range databases {
		record.Database = d.Index
		if err := d.SetRecord(ctx, record); err != nil {
			return d.blame(err)
		}
		if d == s.home {
			s.record = record.Named()
		}
	}
	return nil
}

func (s *session) names(indexes []int) []string { return namesIn(s.record, indexes) }

func namesIn(record placement.Record, indexes []int) []string {
	names := make([]string, len(indexes))
	for i, index := range indexes {
		names[i] = record.Names[index]
	}
	return names
}

func (s *session) say(format string, args ...any) {
	s.config.progress(Progress{Doing: fmt.Sprintf(format, args...)})
}

func (s *session) patience() admin.Patience {
	return admin.Patience{Limit: s.config.patience, Advice: "Look for a long transaction, and run the step again", Report: func(obstacle string, failures int) {
		if failures > 2 {
			s.config.progress(Progress{Doing: "waiting for " + obstacle, Waiting: true})
		}
	}}
}

// patiently repeats an attempt for as long as it meets a lock.
func (s *session) patiently(ctx context.Context, what string, attempt func(wait time.Duration) error) error {
	return s.patience().Try(ctx, func(wait time.Duration) (obstacle string, err error) {
		if err = attempt(wait); errors.Is(err, admin.ErrLocked) {
			obstacle = what
		}
		return obstacle, err
	})
}

// onTables is patiently for DDL in one database.
func (s *session) onTables(ctx context.Context, d *database, attempt func(wait time.Duration) error) error {
	return d.blame(s.patiently(ctx, "the transactions that hold tables in database "+d.Name, attempt))
}
