package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// A copy has its original's record, so two more things tell them apart: the database's own name, and its beats. SQLite has neither.
// Its files are moved and copied freely, and a write in the background would make an application's transactions fail.

// nameEntry has the name that a database had on its server when it was first used.
const nameEntry = "name"

// ErrCopy is wrapped, together with ErrMismatch, by the refusal of a database that may be a copy.
var ErrCopy = errors.New("Check the addresses. If these databases were restored or renamed, and do belong together, run gormflake accept") //nolint:staticcheck // it is a last sentence

func refuseCopy(why error) error { return fmt.Errorf("%w: %w. %w", ErrMismatch, why, ErrCopy) }

// aside runs work outside the caller's transaction, whose snapshot may be old, and does not wait for a full pool.
func aside[T any](ctx context.Context, a Access, work func(Access) (T, error)) (result T, err error) {
	if a.idle != nil {
		return work(a.On(a.idle))
	}
	conn, err := db.Spare(ctx, a.Pool)
	if err != nil {
		a.Saw(err)
		return result, err
	}
	defer conn.Close()
	return work(a.On(conn))
}

// An identity is what a database's record says it is, and what its server calls it.
type identity struct {
	own placement.Record
	// recorded is "" in a database that only an earlier release has written.
	recorded, name string
}

func (a Access) identify(ctx context.Context) (identity, error) {
	return aside(ctx, a, func(a Access) (id identity, err error) {
		found, err := a.Read(ctx)
		if err == nil {
			id.own, err = found.Record()
		}
		if err != nil || a.Dialect == db.SQLite {
			return id, err
		}
		query := "SELECT DATABASE()"
		if a.Dialect == db.Postgres {
			query = "SELECT current_database() || '.' || relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass('" + placement.TableName + "')"
		}
		rows, err := a.Glance(ctx, query)
		for _, row := range rows {
			id.recorded, id.name = found[nameEntry], row[0]
		}
		return id, err
	})
}

// isRenamed ignores case, which some servers change.
func (id identity) isRenamed() bool {
	return id.recorded != "" && !strings.EqualFold(id.recorded, id.name)
}

// isAlone reports whether the database is its whole cluster. A copy of it then leads to no other.
func (id identity) isAlone() bool { return id.own.Names == nil && id.hasEverySlot() }

func (id identity) checkName() error {
	if !id.isRenamed() {
		return nil
	}
	return refuseCopy(fmt.Errorf("it is called %q, and has the record of a database called %q", id.name, id.recorded))
}

// CheckName refuses a database that has another name than its record says, even if it is the only one of its cluster.
func (a Access) CheckName(ctx context.Context) error {
	id, err := a.identify(ctx)
	if err != nil {
		return err
	}
	return id.checkName()
}

// checkIsHome refuses a shard that has been given as the home. Until a move, only its own beats show that.
func (a Access) checkIsHome(ctx context.Context, clusterID string) error {
	own := Note{Name: beatsName(clusterID, a.Index)}
	if err := a.reread(ctx, &own); err != nil || own.Body == "" {
		return err
	}
	return fmt.Errorf("%w: the database that was given as the home is the shard %s. The home is the one that applications connect to", ErrMismatch, a.Name)
}

// An original is a database that has passed for one.
type original struct {
	Access
	identity
	beats *pair // nil if it has none, or none that this account may read
}

func findOriginal(ctx context.Context, home, shard Access) (o original, err error) {
	if o.Access = shard; shard.Dialect == db.SQLite {
		return o, nil
	}
	if o.identity, err = shard.identify(ctx); err != nil || o.isAlone() && shard.Database == home.Database {
		return o, err
	}
	if err := o.checkName(); err != nil || shard.Database == home.Database {
		return o, err
	}
	p := newPair(home, shard, o.own.ID, o.own.Database)
	switch err = p.read(ctx); {
	case errors.Is(err, errApart):
		return o, cmp.Or(home.checkIsHome(ctx, o.own.ID), refuseCopy(err))
	case db.IsDenied(err):
		return o, nil
	}
	o.beats = p
	return o, err
}

func (o original) mark(ctx context.Context) error {
	if o.recorded == "" && o.name != "" {
		_, err := aside(ctx, o.Access, func(a Access) (none struct{}, err error) { return none, a.Put(ctx, nameEntry, "", o.name) })
		if err != nil {
			return err
		}
	}
	if o.beats == nil {
		return o.noteTable(ctx)
	}
	return o.beats.beat(ctx)
}

// CheckOriginal refuses a shard that has been renamed, or whose beats are not those that the home has. Given the home twice, it
// checks the home's name, unless that is the only database. The caller has checked the cluster entry. It only reads.
func CheckOriginal(ctx context.Context, home, shard Access) error {
	_, err := findOriginal(ctx, home, shard)
	return err
}

// MarkOriginal is CheckOriginal, and then sets the database apart from its copies: it records its name if it has none, and gives it a
// beat. It does without what the account may not write.
func MarkOriginal(ctx context.Context, home, shard Access) error {
	o, err := findOriginal(ctx, home, shard)
	if err != nil {
		return err
	}
	if err := o.mark(ctx); !db.IsDenied(err) {
		return err
	}
	return nil
}

// useOriginal is MarkOriginal for a process, which may end before its first Beat, and which no slow or failed write may keep from starting.
func useOriginal(ctx context.Context, home, shard Access) error {
	o, err := findOriginal(ctx, home, shard)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, beatWait)
		defer cancel()
		_ = o.mark(ctx) // the next Beat or start makes up for it
	}
	return err
}

// useOriginals is useOriginal for the databases that have answered.
func (p *opening) useOriginals(ctx context.Context) error {
	return p.eachOriginal(ctx, useOriginal, func(d *Database) bool { return d.unchecked })
}

// eachOriginal checks the home, and then the other databases but those to skip.
func (p *opening) eachOriginal(ctx context.Context, check func(ctx context.Context, home, shard Access) error, skip func(*Database) bool) error {
	one := func(ctx context.Context, _ int, d *Database) error { return check(ctx, p.home.On(nil), d.On(nil)) }
	if err := eachInTime(ctx, []*Database{p.home}, one); err != nil {
		return err
	}
	return eachInTime(ctx, slices.DeleteFunc(slices.Clone(p.Databases), func(d *Database) bool { return d == p.home || skip(d) }), one)
}

// ForgetBeats removes the home's copy of the beats of a move's target, whose index another database may get.
func (a Access) ForgetBeats(ctx context.Context, clusterID string, index int) error {
	err := a.Exec(ctx, "DELETE FROM "+NotesTable+" WHERE name = ?", beatsName(clusterID, index))
	if db.IsMissingTable(err) || db.IsDenied(err) {
		return nil
	}
	return err
}
