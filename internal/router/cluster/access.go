package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Way says which connections a caller holds, so that work on the records never waits for one of those.
type Way interface {
	// Idle returns the caller's connection to a database if that is in no transaction, or else nil.
	Idle(*Database) *sql.Conn
	// MustWait reports whether a further connection to a database would have to be waited for.
	MustWait(*Database) bool
}

// A Keeper reads and changes a cluster's records for one caller.
type Keeper struct {
	*Cluster
	// Way is nil for a caller that holds no connection.
	Way Way
}

// At returns the caller's access to one database.
func (k Keeper) At(d *Database) Access {
	if k.Way == nil {
		return d.On(nil)
	}
	return d.On(k.Way.Idle(d))
}

// Home returns the caller's access to the home database.
func (k Keeper) Home() Access { return k.At(k.Snapshot().Home) }

func (k Keeper) mustWait(d *Database) bool { return k.Way != nil && k.Way.MustWait(d) }

// An Access is a database together with the way to it.
type Access struct {
	*Database
	idle *sql.Conn
	held db.Querier
}

// On returns an access that does each piece of work in a transaction of its own, on an idle connection, or if that is nil on any of the pool's.
func (d *Database) On(idle *sql.Conn) Access { return Access{Database: d, idle: idle} }

// In returns an access that sends its statements through the caller's own transaction or connection, unless that is nil.
func (d *Database) In(held db.Querier) Access { return Access{Database: d, held: held} }

// In is the database's In, but keeps to the idle connection if held is nil.
func (a Access) In(held db.Querier) Access {
	a.held = held
	return a
}

func (a Access) beginner() db.Beginner {
	if a.idle != nil {
		return a.idle
	}
	return a.Pool
}

// Transact runs work in a transaction of its own.
func (a Access) Transact(ctx context.Context, work func(*sql.Tx) error) error {
	err := db.Transact(ctx, a.beginner(), work)
	a.Saw(err)
	return err
}

// Afresh is Transact for work whose first read has to see just what is committed by then, whatever level the server defaults to.
func (a Access) Afresh(ctx context.Context, work func(*sql.Tx) error) error {
	return db.TransactAt(ctx, a.beginner(), a.Dialect.FreshLevel(), work)
}

// Ask runs a question or a statement, and returns its result.
func Ask[T any](ctx context.Context, a Access, work func(db.Querier) (T, error)) (result T, err error) {
	if a.held != nil {
		return work(a.held)
	}
	err = a.Transact(ctx, func(tx *sql.Tx) (err error) {
		result, err = work(tx)
		return err
	})
	return result, err
}

// Exec runs a statement that has a ? for each argument.
func (a Access) Exec(ctx context.Context, query string, args ...any) error {
	_, err := Ask(ctx, a, func(q db.Querier) (sql.Result, error) {
		return q.ExecContext(ctx, sqlparse.Bind(a.Dialect, query), args...)
	})
	return err
}

// Texts returns the rows of a query as text.
func (a Access) Texts(ctx context.Context, query string, args ...any) ([][]string, error) {
	return Ask(ctx, a, func(q db.Querier) ([][]string, error) { return db.Texts(ctx, q, query, args...) })
}

// Glance is Texts for a query of the background. It is one statement where it can be, and does not wait for a full pool.
func (a Access) Glance(ctx context.Context, query string) ([][]string, error) {
	if a.held == nil && a.idle == nil && a.Dialect != db.SQLite { // where a further connection can be another database
		conn, err := db.Spare(ctx, a.Pool)
		if err != nil {
			a.Saw(err)
			return nil, err
		}
		defer conn.Close()
		a.idle = conn
	}
	return a.once(ctx, query)
}

// once is Texts with no BEGIN or COMMIT where it can do without.
func (a Access) once(ctx context.Context, query string) (rows [][]string, err error) {
	defer func() { a.Saw(err) }()
	switch settings := a.Settings(); {
	case a.held != nil || settings == nil || settings.NoAutocommit:
		return a.Texts(ctx, query)
	case a.idle != nil:
		return db.Texts(ctx, a.idle, query)
	}
	return db.Texts(ctx, a.Pool, query)
}

// MakeTable creates one of the product's tables. On PostgreSQL, whoever has a right to the placement record gets it to this one too.
func (a Access) MakeTable(ctx context.Context, table, create string) error {
	_, err := Ask(ctx, a, func(q db.Querier) (none struct{}, err error) {
		var grants []string
		if a.Dialect == db.Postgres {
			if grants, err = schema.GrantsLike(ctx, q, table, placement.TableName); err != nil {
				return none, err
			}
		}
		return none, db.ExecAll(ctx, q, append([]string{create}, grants...)...)
	})
	if err != nil && a.Probe(ctx, table) != nil { // or else another process was quicker
		return fmt.Errorf("creating %s: %w", table, err)
	}
	return nil
}

// Probe returns the error that any query of a table would get, such as that of a missing one.
func (a Access) Probe(ctx context.Context, table string) error {
	return a.Exec(ctx, "SELECT 1 FROM "+a.Dialect.QuoteTable(table)+" WHERE 1 = 0")
}

// HasRows reports whether a table has any.
func (a Access) HasRows(ctx context.Context, table string) (bool, error) {
	rows, err := a.Texts(ctx, "SELECT 1 FROM "+a.Dialect.QuoteTable(table)+" LIMIT 1")
	return len(rows) > 0, err
}

// Definition returns the lines that describe a table, or with no table the types and functions that tables share.
func (a Access) Definition(ctx context.Context, table string) ([]string, error) {
	return Ask(ctx, a, func(q db.Querier) ([]string, error) { return schema.Definition(ctx, q, a.Dialect, table) })
}

// Any reports whether a test is true in one of some databases, which it asks in parallel.
func (k Keeper) Any(databases []*Database, test func(Access) (bool, error)) (bool, error) {
	var found atomic.Bool
	err := Each(databases, func(_ int, d *Database) error {
		passed, err := test(k.At(d))
		found.CompareAndSwap(false, passed)
		return err
	})
	return found.Load(), err
}
