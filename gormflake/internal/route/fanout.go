package route

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/sqlshape"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/placement"
)

// each calls do for some databases in parallel, and waits for all. A write is one unit: outside a
// transaction it gets one of its own, and inside one its failure stops the commit.
func (v *view) each(ctx context.Context, databases []int, writes bool, do func(i int, conn gorm.ConnPool) error) (err error) {
	r := v.router
	if writes && v.tx == nil {
		tx := new(transaction)
		tx.init(ctx, r, nil)
		defer func() { _ = tx.rollback() }() // after a commit it does nothing
		if err := v.with(func(v *view) { v.tx = tx }).each(ctx, databases, true, do); err != nil {
			return err
		}
		return tx.commit()
	}

	// Connections, and SQLite's one write lock, are taken in order, so that two statements cannot deadlock.
	conns := make([]gorm.ConnPool, len(databases))
	for i, database := range databases {
		if conns[i], err = v.conn(database, writes, v.prepared); err != nil {
			return err
		}
		if writes && r.dialect == dialect.SQLite {
			if _, err := conns[i].ExecContext(ctx, "DELETE FROM "+placement.TableName+" WHERE 0"); err != nil {
				return r.Databases[database].Blame(err)
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(placement.Parallel)
	panics := make([]any, len(databases))
	for i, database := range databases {
		group.Go(func() (err error) {
			// The application's values run here, and its own recover must see their panics.
			defer func() {
				if panics[i] = recover(); panics[i] != nil {
					err = fmt.Errorf("panic: %v", panics[i])
				}
			}()
			return r.Databases[database].Blame(do(i, conns[i]))
		})
	}
	if err = group.Wait(); err != nil && writes {
		v.tx.fail(err)
	}
	for _, value := range panics {
		if value != nil {
			panic(value)
		}
	}
	return err
}

// ask returns all rows that some databases give for a query.
func (v *view) ask(ctx context.Context, databases set, text string, args []any) ([][]any, error) {
	answers := make([]answer, databases.len())
	unprepared := v.with(func(v *view) { v.prepared = false })
	err := unprepared.each(ctx, slices.Collect(databases.all), false, func(i int, conn gorm.ConnPool) error {
		return answers[i].read(conn.QueryContext(ctx, text, args...))
	})
	return concat(answers).rows, err
}

func (q *query) cannotMerge(why string) error {
	return fmt.Errorf("%w for the table %s: %s. Run it on each database with gormflake.EachShard", ErrCannotMerge, q.main.Name, why)
}

// forDatabase returns the statement with only those values in its IN lists that a database can hold.
func (q query) forDatabase(database int, sort string) (string, []any) {
	keep := func(c sqlshape.Column, v sqlshape.Value) bool {
		t := q.tableOf(c)
		if t == nil {
			return true
		}
		slots, _ := q.slotsOfValue(t, c.Name, v)
		return slots == everySlot || q.router.ownersOf(slots) == set{}.with(database)
	}
	return q.shape.Rewrite(sqlshape.Rewrite{Keep: keep, Sort: sort, Also: q.unmoved}, q.args)
}

// driverResult is a number of affected rows.
type driverResult int64

func (r driverResult) RowsAffected() (int64, error) { return int64(r), nil }
func (driverResult) LastInsertId() (int64, error) {
	return 0, errors.New("gormflake: several databases have no last insert ID")
}

// The receivers are values so that a query on one database stays off the heap.
func (q query) execEach(ctx context.Context) (sql.Result, error) {
	if q.shape.Unmergeable != "" {
		return nil, q.cannotMerge(q.shape.Unmergeable)
	}
	counts := make([]int64, len(q.databases))
	err := q.each(ctx, q.databases, q.writes(), func(i int, conn gorm.ConnPool) error {
		text, args := q.forDatabase(q.databases[i], "")
		result, err := conn.ExecContext(ctx, text, args...)
		if err == nil {
			counts[i], err = result.RowsAffected()
		}
		return err
	})
	var total driverResult
	for _, count := range counts {
		total += driverResult(count)
	}
	return total, err
}

// queryEach reads every database's whole answer before it gives out a row, so that a failure cannot
// look like the end of the rows.
func (q query) queryEach(ctx context.Context) (*answer, error) {
	m, err := q.merger()
	if err != nil {
		return nil, err
	}
	answers := make([]answer, len(q.databases))
	err = q.each(ctx, q.databases, q.writes(), func(i int, conn gorm.ConnPool) error {
		text, args := q.forDatabase(q.databases[i], m.sort)
		return answers[i].read(conn.QueryContext(ctx, text, args...))
	})
	if err != nil {
		return nil, err
	}
	for i, a := range answers {
		if !slices.EqualFunc(a.columns, answers[0].columns, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) {
			return nil, q.cannotMerge(fmt.Sprintf("databases %d and %d have different columns, or have them in a different order", q.databases[0], q.databases[i]))
		}
	}
	merged := concat(answers)
	if why := m.merge(merged); why != "" {
		return nil, q.cannotMerge(why)
	}
	return merged, nil
}
