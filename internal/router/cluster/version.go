package cluster

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// This file keeps a process in step with the record. Ahead of a statement it looks at the record's version, unless it has lately. After
// a write it makes sure that this look is still good. publish.go has the other side, and docs/internals.md the argument.
//
// A write in a transaction that ends without a good look has the commit look again, and rolls back if its table's entry has changed. A
// write outside one looks again at once, and can only report that it is stored. So a write by the old record had a look that was still
// good: it came before the end of Publish's first wait, and the second waits for its commit. Only lengths of time are compared.

const (
	// lookAfter is the age at which a look is repeated, and lookLasts how long it is good from the moment before it was sent.
	lookAfter = time.Second
	lookLasts = 2 * time.Second
	// lookWait bounds a look in one database.
	lookWait = 2 * time.Second
)

// looks says when a process last knew that it had the newest record.
type looks struct {
	last    atomic.Pointer[time.Time]
	looking atomic.Bool
}

// age goes by both clocks, since the monotonic one can stop while a machine is suspended.
func (l *looks) age() time.Duration {
	last, now := l.last.Load(), time.Now()
	return max(now.Sub(*last), now.Round(0).Sub(last.Round(0)))
}

func (l *looks) note(sent time.Time) {
	if last := l.last.Load(); last == nil || sent.After(*last) || last.After(time.Now()) {
		l.last.Store(&sent)
	}
}

// IsLookDue reports whether a statement has to call Look first.
func (c *Cluster) IsLookDue() bool { return c.looks.age() >= lookAfter }

// Look takes up a newer record from the database that a statement is about to use. If that does not answer, it asks the home. If
// neither does, the statement goes ahead, and a write is checked afterwards.
func (k Keeper) Look(ctx context.Context, d *Database) error {
	if k.looks.age() < lookLasts { // then one statement can look for all
		if !k.looks.looking.CompareAndSwap(false, true) {
			return nil
		}
		defer k.looks.looking.Store(false)
	}
	err := k.lookAt(ctx, k.anyWay(d))
	lostRecord := db.IsMissingTable(err) && k.Snapshot().Tables.Vitess.Stage != ""
	if home := k.Snapshot().Home; errors.Is(err, errNoLook) && d != home && ctx.Err() == nil {
		d.Suspect()
		err = k.lookAt(ctx, k.anyWay(home))
	}
	if errors.Is(err, errNoLook) && lostRecord { // the last step of a handover drops it
		return ErrHandedOver
	} else if errors.Is(err, errNoLook) {
		err = nil
	}
	return cmp.Or(k.Snapshot().CheckNotHandedOver(), err)
}

// ConnectAndLook is Connect for a write that may have to wait long for the pool. It looks through the connection that it has got.
func (d *Database) ConnectAndLook(ctx context.Context) (*sql.Conn, error) {
	k := Keeper{Cluster: d.cluster}
	conn, err := d.Connect(ctx)
	if err != nil || !k.IsLookDue() {
		return conn, err
	}
	sent := time.Now()
	limited, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	switch version, err := d.On(conn).version(limited); {
	case err != nil: // the write is checked afterwards
	case version <= k.Snapshot().version:
		k.looks.note(sent)
	default:
		_ = conn.Close() // loading waits for any Change, and that may be waiting for the pool
		if err := k.load(ctx, d.On(nil)); err != nil {
			return nil, fmt.Errorf("gormflake: loading the changed placement record: %w", err)
		}
		return d.ConnectAndLook(ctx)
	}
	return conn, nil
}

// anyWay uses the caller's own connection only if there is no other, since that may have settings and locks of the application's.
func (k Keeper) anyWay(d *Database) Access {
	if db.IsFull(d.Pool) {
		return k.At(d)
	}
	return d.On(nil)
}

var errNoLook = errors.New("the version of the placement record could not be read")

// lookAt returns errNoLook if it has learnt nothing, and another error if there is a newer record that it cannot load.
func (k Keeper) lookAt(ctx context.Context, a Access) error {
	sent := time.Now()
	limited, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	version, err := a.version(limited)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoLook, a.Blame(err))
	}
	if version > k.Snapshot().version {
		if err := k.load(ctx, a); err != nil {
			return fmt.Errorf("gormflake: loading the changed placement record: %w", err)
		}
	}
	k.looks.note(sent)
	return nil
}

// version refuses a database that has been retired, since no change reaches that any more. One in which a transaction has written has not been.
func (a Access) version(ctx context.Context) (int64, error) {
	query, end := "name IN ('"+placement.ClusterEntry+"', '"+placement.VersionEntry+"')", ""
	if a.held != nil {
		query, end = "name = '"+placement.VersionEntry+"'", a.Dialect.PastSnapshot()
	}
	rows, err := a.once(ctx, db.Background+"SELECT name, body FROM "+placement.TableName+" WHERE "+query+db.NoLimit+end)
	found := placement.Entries{}
	for _, row := range rows {
		found[row[0]] = row[1]
	}
	if err != nil || a.held != nil {
		return found.Version(), err
	}
	own, err := found.Record()
	if err == nil && own.SlotsOf(a.Index).Len() == 0 && a.Database != a.cluster.Snapshot().Home {
		err = placement.ErrRetired
	}
	return found.Version(), err
}

// Reread takes up what other processes have put on the home database's record.
func (k Keeper) Reread(ctx context.Context) error { return k.load(ctx, k.Home()) }

func (k Keeper) load(ctx context.Context, a Access) error {
	found, err := a.Read(ctx)
	if err != nil {
		return a.Blame(err)
	}
	return k.takeUp(ctx, a, found)
}

// takeUp goes by a database's record from now on, if what has been found there is news.
func (k Keeper) takeUp(ctx context.Context, a Access, found placement.Entries) error {
	if s := k.Snapshot(); found.Version() <= s.version && s.Tables.IsLoaded(found) && s.Tables.HasTablesOf(found) {
		return nil
	}
	return k.Change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		// It is read again, since this process may have changed it in the meantime. Whoever has the pool's last connection may be waiting for Change.
		found, err := a.read(ctx, a.Glance)
		if err != nil || a.Database != s.Home && found.Version() <= s.version {
			return a.Blame(err)
		}
		if err := errors.Join(tables.Load(found), tables.LoadTables(found)); err != nil {
			return a.Blame(err)
		}
		s.version = max(s.version, found.Version())
		return nil
	})
}

// IsCurrent reports whether a write that went by some tables, and has just ended, is sure to have been in time for any change.
func (c *Cluster) IsCurrent(used *placement.Tables) bool {
	return c.looks.age() < lookLasts && c.Snapshot().Tables == used
}

// LookAfter is for a write that was not sure to be current. Tx is its open transaction in the database, or nil if it had none.
func (k Keeper) LookAfter(ctx context.Context, d *Database, tx db.Querier) error {
	if k.looks.age() < lookLasts {
		return nil
	} else if tx == nil {
		return k.Look(ctx, d)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if sees, err := d.Dialect.CanSeeLatest(ctx, tx); err != nil {
		return d.Blame(err)
	} else if sees {
		return k.lookAt(ctx, d.In(tx))
	}
	conn, err := db.SpareAtOnce(ctx, d.Pool)
	if err != nil {
		return d.Blame(err)
	}
	defer conn.Close()
	return k.lookAt(ctx, d.On(conn))
}
