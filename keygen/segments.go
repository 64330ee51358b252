package keygen

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sharedtable"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	segmentTable = "gormflake_segments"
	// format is the version of the segment and ticket rows that this release writes, and the newest that it reads.
	format     = 1
	firstBlock = 1000
	maxName    = 128
)

// Segments returns a Counter on one row of the table gormflake_segments, as in Meituan's Leaf. It creates the
// table and the row, whose IDs start at 1. To start above stored IDs, raise the row's max_id.
func Segments(ctx context.Context, db *sql.DB, tag string) (*Counter, error) {
	return segments(ctx, db, segmentTable, tag, true)
}

// LeafSegments is Segments on an existing table with Leaf's columns biz_tag, max_id and step, such as
// leaf_alloc. Leaf itself can go on using it. The row must exist.
func LeafSegments(ctx context.Context, db *sql.DB, table, tag string) (*Counter, error) {
	return segments(ctx, db, table, tag, false)
}

// ErrUnknownTag is returned by LeafSegments for a tag that has no row.
var ErrUnknownTag = errors.New("no such tag")

func segments(ctx context.Context, pool *sql.DB, table, tag string, own bool) (*Counter, error) {
	if pool == nil || tag == "" || len(tag) > maxName {
		return nil, fmt.Errorf("keygen: segments need a database, and a tag of 1 to %d bytes", maxName)
	}
	var d db.Dialect
	var quoted string
	var located bool
	add := func(ctx context.Context, count int64) (first, end int64, err error) {
		if !located {
			if d, quoted, err = locateSegments(ctx, pool, table, own); err != nil {
				return 0, 0, poolError(pool, err)
			}
			located = true
		}
		take := func(tx *sql.Tx) (err error) {
			first, end, err = takeSegment(ctx, tx, d, table, quoted, tag, count)
			return err
		}
		err = db.Transact(ctx, pool, take)
		if own && (db.IsMissingTable(err) || errors.Is(err, ErrUnknownTag)) {
			err = createAndRetry(ctx, pool, take, err, createSegments(d, quoted),
				sqlparse.Bind(d, "INSERT INTO "+quoted+" (biz_tag, max_id, step, format) VALUES (?, 1, ?, ?)"), tag, firstBlock, format)
		}
		own = own && err != nil // a row that vanishes later must not start again at 1
		return first, end, poolError(pool, err)
	}
	return NewCounter(ctx, 1, Stripe{Offset: 1, Add: add})
}

func createSegments(d db.Dialect, quoted string) string {
	engine := map[db.Dialect]string{db.MySQL: " ENGINE=InnoDB"}[d]
	return "CREATE TABLE IF NOT EXISTS " + quoted + " (biz_tag VARCHAR(128) NOT NULL PRIMARY KEY, max_id BIGINT NOT NULL, step INT NOT NULL, format INT NOT NULL)" + engine
}

// locateSegments returns the database's dialect and the table's quoted name. Leaf's table is wherever its name leads.
func locateSegments(ctx context.Context, pool *sql.DB, table string, own bool) (db.Dialect, string, error) {
	d, err := db.Detect(ctx, pool)
	if err != nil || !own {
		return d, d.QuoteTable(table), err
	}
	quoted, err := sharedtable.Locate(ctx, pool, d, table, func(quoted string) string { return createSegments(d, quoted) })
	if errors.Is(err, sharedtable.ErrTwoTables) {
		err = fmt.Errorf("%w. Stop the processes that use either, give one table every tag with the higher of its two max_ids, and drop the other. "+
			"If their IDs may repeat each other's, name the table with keygen.LeafSegments, as schema.table", err)
	}
	return d, quoted, err
}

// takeSegment returns counter values, which are one below their IDs. Leaf's max_id is the first ID not yet given.
func takeSegment(ctx context.Context, tx *sql.Tx, d db.Dialect, table, quoted, tag string, count int64) (first, end int64, err error) {
	version := "1"
	if table == segmentTable {
		version = "format"
	}
	read := func() (maxID, step int64, err error) {
		var stored int64
		err = tx.QueryRowContext(ctx, sqlparse.Bind(d, "SELECT max_id, step, "+version+" FROM "+quoted+" WHERE biz_tag = ?"), tag).Scan(&maxID, &step, &stored)
		if errors.Is(err, sql.ErrNoRows) {
			err = fmt.Errorf("%w in %s: %q", ErrUnknownTag, table, tag)
		}
		return maxID, step, cmp.Or(err, checkFormat(table, stored))
	}
	// A write comes first, so that it is the lock.
	if _, err := tx.ExecContext(ctx, sqlparse.Bind(d, "UPDATE "+quoted+" SET max_id = max_id WHERE biz_tag = ?"), tag); err != nil {
		return 0, 0, err
	}
	if d == db.Postgres {
		if _, err := tx.ExecContext(ctx, db.FlushCommit); err != nil {
			return 0, 0, err
		}
	}
	// MyISAM keeps no lock, so the row is raised by compare-and-swap. A lax sql_mode clamps, so it is read back.
	for old, step, err := read(); ; {
		if err != nil {
			return 0, 0, err
		}
		raised := old + min(max(step, count), math.MaxInt64-max(old, 0))
		var result sql.Result
		if result, err = tx.ExecContext(ctx, sqlparse.Bind(d, "UPDATE "+quoted+" SET max_id = ? WHERE biz_tag = ? AND max_id = ?"), raised, tag, old); err != nil {
			return 0, 0, err
		}
		swapped, _ := result.RowsAffected() // every supported driver tells
		var now int64
		now, step, err = read()
		switch {
		case err != nil:
		case now == old || swapped > 0 && now < raised:
			err = fmt.Errorf("max_id in %s cannot go above %d: widen that column", table, now)
		case swapped > 0:
			return max(old-1, 0), raised - 1, nil
		}
		old = now
	}
}

func checkFormat(table string, stored int64) error {
	if stored > format {
		return fmt.Errorf("%s has format %d, and this release reads up to %d: upgrade gormflake", table, stored, format)
	}
	return nil
}

// createAndRetry makes a counter's table and row. Another process may be doing the same, so the retry has
// the last word.
func createAndRetry(ctx context.Context, pool *sql.DB, take func(*sql.Tx) error, cause error, create, insert string, args ...any) error {
	var createErr error
	if db.IsMissingTable(cause) {
		_, createErr = pool.ExecContext(ctx, create)
	}
	insertErr := db.Transact(ctx, pool, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, insert, args...)
		return err
	})
	if err := db.Transact(ctx, pool, take); err != nil {
		return errors.Join(err, createErr, insertErr)
	}
	return nil
}

// poolError adds the likely cause to a timeout.
func poolError(pool *sql.DB, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && db.IsFull(pool) {
		return fmt.Errorf("all %d connections of the pool are in use, perhaps by the transaction that needs the ID: give the counter a pool of its own: %w", pool.Stats().MaxOpenConnections, err)
	}
	return err
}
