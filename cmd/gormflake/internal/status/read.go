package status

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

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
)

const (
	allSlots = shard.Slots
	// longer is how many times the wait a reader gets that goes through every table, or through every database.
	longer = 10
)

// A reader is one pass through the databases.
type reader struct {
	open   func(name string) (*sql.DB, error)
	wait   time.Duration
	home   probe
	record placement.Record // the home's, with its names
	move   *Move            // as the home alone tells it. An abandoned probe may still read it
	state  State
}

// Read asks the home database, and then the others that it names. Each gets some time to answer, and what fails is in the state.
// Open returns nil for a database that has no address, and is called from several goroutines.
func Read(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), wait time.Duration) State {
	home.SetMaxIdleConns(cluster.Parallel) // each shard is compared with it
	r := &reader{open: open, wait: wait}
	r.read(ctx, home)
	r.state.clean()
	return r.state
}

func (r *reader) read(ctx context.Context, home *sql.DB) {
	r.home = r.within(ctx, Database{Name: placement.HomeName}, func(ctx context.Context, p *probe) error { return p.readHome(ctx, home) })
	s := &r.state
	s.Databases = []Database{r.home.Database}
	if r.home.Health != OK && r.home.Health != Copy && r.home.Health != Changing && r.home.Health != ReadOnly {
		return
	}
	s.Dialect, s.Empty, s.Leases = r.home.conn.Dialect, len(r.home.tables) == 0, r.home.has("gormflake_nodes")
	if r.home.stored.Record != nil {
		r.readCluster(ctx)
	}
	// Counters in the home of a cluster are there by choice, unless a migration has been at them.
	if !s.IsSplit() || r.home.has(handover.Journal) {
		r.note("the keys", r.readKeys(ctx))
	}
	processes, err := limited(ctx, r.wait, func(ctx context.Context) ([]presence.Process, error) { return presence.List(ctx, r.home.conn.On(nil)) })
	r.note("the processes", err)
	for _, p := range processes {
		s.Processes = append(s.Processes, Process{p, p.IsRunning(), p.Age, p.Refusals})
	}
}

func (r *reader) note(what string, err error) {
	if err != nil {
		r.state.Unread = append(r.state.Unread, what+": "+err.Error())
	}
}

var errSilent = errors.New("no answer")

// limited returns in time, also if a driver does not.
func limited[T any](ctx context.Context, wait time.Duration, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	result, err := abandon.Call(ctx, func() (T, error) { return work(ctx) })
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		err = fmt.Errorf("%w within %v", errSilent, wait)
	}
	return result, err
}

func (r *reader) readKeys(ctx context.Context) error {
	found, err := limited(ctx, longer*r.wait, func(ctx context.Context) (*migrations.Status, error) {
		if r.home.conn.Dialect == db.Postgres {
			return narrowCounters(ctx, r.home)
		}
		m, err := migrations.New(r.home.conn.Pool, migrations.WithLockPatience(r.wait))
		if err != nil {
			return nil, err
		}
		return m.Status(ctx)
	})
	switch {
	case db.IsDenied(err):
		r.state.KeysHidden = strings.TrimPrefix(err.Error(), "migrations: ")
	case err != nil:
		return err
	default:
		r.state.Migration = *found
	}
	return nil
}

// narrowCounters is all that PostgreSQL needs of a migration, since its sequences pay no heed to the IDs that others insert.
func narrowCounters(ctx context.Context, home probe) (*migrations.Status, error) {
	found := new(migrations.Status)
	for _, t := range home.tables {
		if t.PartitionOf != "" || strings.HasPrefix(t.Table, "gormflake_") {
			continue
		}
		columns, err := schema.Handle{Conn: home.conn.Pool, Dialect: db.Postgres, Name: t.Table, Quoted: db.Postgres.Quote(t.Table)}.Columns(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range columns {
			if c.Counter && db.Postgres.Capacity(c.Type) <= 1<<32 {
				found.Keys = append(found.Keys, migrations.Key{Table: t.Table, Column: c.Name, Type: c.Type, State: migrations.Narrow, Next: migrations.Widen})
			}
		}
	}
	return found, nil
}

func (r *reader) readCluster(ctx context.Context) {
	s, stored := &r.state, r.home.stored
	r.record = stored.Record.Named()
	s.Generation = r.record.Generation
	for _, t := range stored.Tables {
		s.Sharded = append(s.Sharded, t.Name)
	}
	var err error
	s.Vitess, err = stored.Vitess()
	if r.note("the handover to Vitess", err); s.Vitess.Stage == placement.Finished {
		return // the shards have no records, and Vitess may have replaced them
	}
	for _, u := range stored.Unique {
		if !u.Ready {
			s.NotOn = append(s.NotOn, "the unique index on "+u.String())
		}
	}
	for _, t := range stored.Broadcast {
		if t.Unfinished {
			s.NotOn = append(s.NotOn, "the broadcast table "+t.Name)
		}
	}
	slices.Sort(s.NotOn)

	// The mover opens one database after another, and waits long for each. So it is first asked with none but the home.
	if r.home.Health != Copy && stored.Entry(cluster.MoveEntry)+stored.Entry(cluster.RetiredEntry) != "" {
		r.readMove(ctx, nil)
	}
	others := r.probeOthers(ctx)
	for _, p := range others {
		s.Databases = append(s.Databases, p.Database)
	}
	if pools := r.witnesses(others); len(pools) > 0 && s.Refusal == "" {
		r.readMove(ctx, pools)
	}
}

// witnesses returns the databases that can tell the mover more than the home does: the sources of a move, and those whose record
// is ahead of the home's. Of several that say the same, one will do.
func (r *reader) witnesses(others []probe) map[string]*sql.DB {
	pools, heard := map[string]*sql.DB{}, map[string]bool{}
	for _, p := range others {
		own := p.stored.Record
		if own == nil || p.Health == Wrong {
			continue
		}
		says := fmt.Sprint(own.Generation, own.State, p.stored.Entry(cluster.CutOverEntry))
		isSource := r.state.Move != nil && slices.Contains(r.state.Move.From, p.Name)
		if isSource && p.Health == OK || own.Generation > r.record.Generation && !heard[says] {
			pools[p.Name], heard[says] = p.conn.Pool, true
		}
	}
	return pools
}

func (r *reader) readMove(ctx context.Context, pools map[string]*sql.DB) {
	found, err := limited(ctx, longer*r.wait, func(ctx context.Context) (*reshard.Status, error) {
		m, err := reshard.New(r.home.conn.Pool, func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil })
		if err != nil {
			return nil, err
		}
		return m.Status(ctx)
	})
	switch s := &r.state; {
	case errors.Is(err, reshard.ErrRefused):
		s.Refusal = strings.Replace(err.Error(), reshard.ErrRefused.Error()+": ", "", 1)
	case err != nil:
		r.note("the move", err)
	default:
		if s.Retired, s.Move = found.Retired, nil; found.Move != nil {
			s.Move = &Move{*found.Move, found.Running}
		}
	}
}

// probeOthers asks the shards and the targets of a move, several at a time.
func (r *reader) probeOthers(ctx context.Context) []probe {
	indexes := slices.DeleteFunc(r.record.Shards(), func(index int) bool { return index == r.record.Database })
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(r.record.SlotsOf(a).Lowest(), r.record.SlotsOf(b).Lowest()) })
	var others []probe
	for _, index := range indexes {
		others = append(others, probe{Database: Database{Name: r.record.Names[index], Slots: r.record.SlotsOf(index).Len()}})
	}
	if r.move = r.state.Move; r.move != nil {
		for _, name := range r.move.To {
			if !slices.ContainsFunc(others, func(p probe) bool { return p.Name == name }) {
				others = append(others, probe{Database: Database{Name: name, Target: true}})
			}
		}
	}
	places := make(chan struct{}, cluster.Parallel)
	var running sync.WaitGroup
	for i := range others {
		places <- struct{}{}
		leave := sync.OnceFunc(func() { <-places })
		running.Go(func() {
			defer leave()
			// The databases of a silent server must not take every place. Those of a slow one keep theirs, or it would get slower.
			unanswered := time.AfterFunc(r.wait/3, leave)
			others[i] = r.within(ctx, others[i].Database, func(ctx context.Context, p *probe) error { return r.readOther(ctx, p, unanswered) })
		})
	}
	running.Wait()
	return others
}
