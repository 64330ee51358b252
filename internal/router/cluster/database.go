// Package cluster says where rows are: which database has each slot, and which tables are sharded.
//
// A statement works on one Snapshot, which never changes. A Cluster holds the current one, and keeps it in step with
// the placement record, which every database has a copy of. A deploy whose databases are in another order then fails
// at its start, instead of scattering rows.
package cluster

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/shard"
)

const (
	// Parallel is how many databases are asked at once.
	Parallel = 16

	// answerWait is how long a database may take over one step of the start.
	answerWait = 10 * time.Second
)

// A Database is one database of a cluster. It is the same value for as long as its pool is.
type Database struct {
	// Name is the one on record, or HomeName.
	Name string
	// Index stands for it in the records, and is never given to another. That of a home that was never a shard is Home.
	Index   int
	Pool    *sql.DB
	Dialect db.Dialect
	// Replica is 0, unless this stands for a replica of the database with the Name. Those are counted from 1, and are in no snapshot.
	Replica int
	// Renewal gets a new number whenever the database refuses a prepared statement because a table has changed. It is 0 until then.
	Renewal atomic.Int64

	schemas []string // where it looks for a table that is named without one, in lower case
	server  string   // the same for databases that see each other's schemas

	number  int
	retired atomic.Bool // its slots have moved, in a cluster that cannot follow them
	cluster *Cluster

	// unchecked is true of a stand-in for a shard that was down at the start, or has been restored since.
	unchecked bool
	restored  bool
	recovery  recovery

	checking atomic.Bool // MissesTable is at work
	hadNotes atomic.Bool // this process has seen a row of NotesTable there
	settings atomic.Pointer[db.Settings]
	health   health
	outages  outages
	programs schema.Cache[sqlparse.ProgramName, programEntry]
}

// Number is what applications call the database: its place in the list that the cluster was set up with, or the lowest slot
// of one that a move has filled. Both are id % N where the slots are dealt that way. A home that is no shard is Home.
func (d *Database) Number() int {
	if d.Index == placement.Home || d.cluster != nil && d == d.cluster.Snapshot().Home && !d.cluster.Snapshot().IsShard(d) {
		return placement.Home
	}
	return d.number
}

// Compare orders databases as locks are taken in them, which is the same in every process.
func Compare(a, b *Database) int {
	return cmp.Compare(uint(a.Index), uint(b.Index)) // Home is -1, and so comes last
}

// Before reports whether locks are taken in d before they are in other.
func (d *Database) Before(other *Database) bool { return Compare(d, other) < 0 }

// Blame adds the database to an error.
func (d *Database) Blame(err error) error {
	if err == nil {
		return nil
	}
	blamed := &shard.DatabaseError{Database: d.Number(), Err: err}
	if blamed.Database == placement.Home || d.Name == strconv.Itoa(blamed.Database) {
		return blamed
	}
	return namedError{d.Name, blamed}
}

// A namedError calls a database by its name, where that is not its number.
type namedError struct {
	name   string
	blamed *shard.DatabaseError
}

func (e namedError) Error() string { return "database " + e.name + ": " + e.blamed.Err.Error() }
func (e namedError) Unwrap() error { return e.blamed }

// Each calls do for some databases, several at a time. Its error names the first that failed.
func Each(databases []*Database, do func(i int, d *Database) error) error {
	var group errgroup.Group
	group.SetLimit(Parallel)
	for i, d := range databases {
		group.Go(func() error { return d.Blame(do(i, d)) })
	}
	return group.Wait()
}

// eachInTime is Each for the quick questions of a start, which a frozen server must not hold up for ever.
func eachInTime(ctx context.Context, databases []*Database, do func(ctx context.Context, i int, d *Database) error) error {
	return eachWithin(ctx, answerWait, databases, do)
}

func eachWithin(ctx context.Context, wait time.Duration, databases []*Database, do func(ctx context.Context, i int, d *Database) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for i, d := range databases {
		group.Go(func() error {
			limited, cancel := context.WithTimeout(running, wait)
			defer cancel()
			err := do(limited, i, d)
			if err != nil && limited.Err() != nil && running.Err() == nil {
				err = fmt.Errorf("no answer within %v: %w", wait, err)
			}
			return d.Blame(err)
		})
	}
	return group.Wait()
}

// describe asks the database what it is, and how it resolves names.
func (d *Database) describe(ctx context.Context) (err error) {
	if d.Dialect, err = db.Detect(ctx, d.Pool); err != nil {
		return err
	}
	if err := d.readSettings(ctx, d.Pool); err != nil {
		return err
	}
	query := map[db.Dialect]string{
		db.MySQL:    "SELECT DATABASE(), CONCAT_WS(' ', @@hostname, @@port, @@datadir)",
		db.Postgres: "SELECT unnest(current_schemas(false))::text, current_database() || extract(epoch FROM pg_postmaster_start_time())",
	}[d.Dialect]
	if query == "" {
		d.schemas, d.server = []string{"main"}, d.Name
		return nil
	}
	rows, err := db.Texts(ctx, d.Pool, query)
	for _, row := range rows {
		d.schemas, d.server = append(d.schemas, strings.ToLower(row[0])), row[1]
	}
	return err
}
