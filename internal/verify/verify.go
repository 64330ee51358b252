// Package verify checks a whole cluster while applications use it: that the records agree, that every shard has the same
// schema, that every row is in its place, that the floors let each be found, that unique values have their claims, and that the
// copies of broadcast tables are equal. It first finishes the transactions that dead writers have left.
//
// It also judges which constraints hold when rows are in several databases. AutoMigrate, gormflake.Audit and the plan of a move go by that.
package verify

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/sqltype"
)

// A Kind says what a finding is about.
type Kind string

// The kinds.
const (
	Record    Kind = "record"
	Schema    Kind = "schema"
	Misplaced Kind = "misplaced"
	Repeated  Kind = "repeated"
	Floor     Kind = "floor"
	Unique    Kind = "unique"
	Copy      Kind = "copy"
	Commit    Kind = "commit"
)

// A Finding is one thing that is wrong.
type Finding struct {
	Kind     Kind   `json:"kind"`
	Database string `json:"database"`
	Table    string `json:"table,omitempty"`
	Problem  string `json:"problem"`
	Repaired bool   `json:"repaired"`
}

func (f Finding) String() string {
	return strings.TrimSuffix("database "+f.Database+", table "+f.Table, ", table ") + ": " + f.Problem
}

// A Table is a sharded table whose rows were read.
type Table struct {
	Name string `json:"name"`
	// Rows has the number in each database.
	Rows map[string]int64 `json:"rows"`
}

// A Report is what a run has found.
type Report struct {
	// Home is the name of the database that was given as the home. A shard's record does not say whether it is that.
	Home string `json:"home"`
	// Databases are the shards' names.
	Databases []string `json:"databases"`
	Tables    []Table  `json:"tables"`
	Indexes   []Index  `json:"unique_indexes"`
	// Broadcast names the broadcast tables whose copies were compared.
	Broadcast []string `json:"broadcast_tables"`
	// Orphans are no findings, since their keys were given up by choice.
	Orphans []Orphans `json:"orphans"`
	// Finished counts the prepared transactions that the run has committed or rolled back.
	Finished int       `json:"finished_transactions"`
	Findings []Finding `json:"findings"`
}

// Open returns how many findings have not been repaired.
func (r *Report) Open() (n int) {
	for _, f := range r.Findings {
		if !f.Repaired {
			n++
		}
	}
	return n
}

// Options configure a run.
type Options struct {
	// Repair raises the floors that are too low, makes missing claims, sweeps stale ones, and makes copies equal. It also
	// creates the tables of atomic commits, and deletes their spent rows. Without it a run only finishes transactions, and reads.
	Repair bool
	// OverwriteCopies lets a repair delete the rows of a copy that the home lacks, and undo the writes that the home has lost.
	OverwriteCopies bool
	// RequireCommitTables makes it a finding if the tables of atomic commits stay missing. An application that has started
	// without them has chosen to, so its own repair must not fail for that.
	RequireCommitTables bool
	// Chunk is how many rows one statement reads. It is 10,000 if zero, which takes a server some milliseconds.
	Chunk int
}

const defaultChunk = 10_000

// A run is one pass through a cluster.
type run struct {
	Options
	cluster cluster.Keeper
	// trusted are the databases that are what their names say.
	trusted []*cluster.Database
	report  *Report
	// inDoubt is true once a transaction could not be finished. Databases may then differ with no fault, and a repair would wait for it.
	inDoubt bool
}

// Run checks the cluster of a home database. Open returns a shard's pool by its name, or nil if it has none.
func Run(ctx context.Context, home *sql.DB, open func(name string) (*sql.DB, error), opts Options) (*Report, error) {
	c, disagreements, err := cluster.Attach(ctx, home, open)
	if err != nil {
		return nil, err
	}
	snapshot := c.Snapshot()
	opts.Chunk = cmp.Or(opts.Chunk, defaultChunk)
	r := run{opts, cluster.Keeper{Cluster: c}, slices.Clone(snapshot.Databases()), &Report{Home: snapshot.Home.Name, Tables: []Table{}, Indexes: []Index{}, Broadcast: []string{}, Orphans: []Orphans{}, Findings: []Finding{}}, false}
	for _, d := range snapshot.Shards {
		r.report.Databases = append(r.report.Databases, d.Name)
	}
	for _, d := range disagreements {
		r.find(Record, d.Database, d.Table, "%s", d.What)
		if d.Foreign {
			r.trusted = slices.DeleteFunc(r.trusted, func(other *cluster.Database) bool { return other == d.Database })
		}
	}
	if err := r.settle(ctx, r.trusted...); err != nil {
		return nil, fmt.Errorf("finishing prepared transactions: %w", err)
	}
	if err := cmp.Or(r.commitTables(ctx), r.makeNotes(ctx)); err != nil {
		return nil, err
	}
	if err := r.versions(ctx); err != nil {
		return nil, err
	}
	for _, t := range slices.Concat(snapshot.Tables.Broadcast(), snapshot.Tables.All()) {
		check := r.table
		if t.Broadcast {
			check = r.broadcast
		}
		if err := check(ctx, t); err != nil {
			return nil, fmt.Errorf("verifying %s: %w", t.Name, err)
		}
	}
	if !slices.ContainsFunc(r.report.Findings, func(f Finding) bool { return f.Kind == Record || f.Kind == Schema }) {
		if err := r.orphans(ctx); err != nil {
			return nil, fmt.Errorf("counting orphans: %w", err)
		}
	}
	if r.mayRepair() {
		twophase.For(c).Clean(ctx, snapshot)
	}
	if r.mayRepair() && len(r.report.Indexes) > 0 {
		err = r.clearMarks(ctx)
	}
	return r.report, err
}

// mayRepair is false if a database is not surely the cluster's own, or if a transaction is in doubt.
func (r *run) mayRepair() bool { return r.Repair && r.trustsAll() && !r.inDoubt }

func (r *run) trustsAll() bool { return len(r.trusted) == len(r.cluster.Snapshot().Databases()) }

func (r *run) repaired(kind Kind, d *cluster.Database, table, format string, args ...any) {
	r.find(kind, d, table, format, args...)
	r.report.Findings[len(r.report.Findings)-1].Repaired = true
}

func (r *run) find(kind Kind, d *cluster.Database, table, format string, args ...any) {
	r.report.Findings = append(r.report.Findings, Finding{Kind: kind, Database: d.Name, Table: table, Problem: fmt.Sprintf(format, args...)})
}

// compareShapes returns the databases whose rows of a table can be read.
func (r *run) compareShapes(ctx context.Context, t *placement.Table) ([]*cluster.Database, error) {
	differences, readable, err := CompareShapes(ctx, r.cluster, r.trusted, t)
	for _, d := range differences {
		r.find(Schema, d.Database, t.Name, "%s", d.Problem)
	}
	return readable, err
}

func (r *run) table(ctx context.Context, t *placement.Table) error {
	before := len(r.report.Findings)
	readable, err := r.compareShapes(ctx, t)
	alike := len(r.report.Findings) == before && r.trustsAll()
	if err == nil {
		err = r.rows(ctx, t, readable)
	}
	if err != nil || !alike || r.inDoubt {
		return err
	}
	return r.indexes(ctx, t)
}

// rows reads one database at a time, since several may share a server.
func (r *run) rows(ctx context.Context, t *placement.Table, readable []*cluster.Database) error {
	counted, first := Table{t.Name, map[string]int64{}}, len(r.report.Findings)
	var highest sqltype.NullID
	for _, d := range readable {
		found, err := r.count(ctx, d, readable, t)
		if err != nil {
			return d.Blame(err)
		}
		if d.Number() != placement.Home {
			counted.Rows[d.Name] = found.rows
		}
		if found.misplaced > 0 {
			r.find(Misplaced, d, t.Name, "it has rows that belong elsewhere or have no valid key (%d), so the router does not find them. This lists them: SELECT * FROM %s WHERE %s",
				found.misplaced, d.Dialect.QuoteTable(t.Name), r.misplaced(d, t))
		}
		if found.repeated != nil {
			r.find(Repeated, d, t.Name, "another database has rows with the same %s as rows here, so a statement by that ID reaches both. The first are %v", t.ID.Name, found.repeated)
		}
		if found.stray.Valid && !t.Covers(found.stray.ID) {
			r.find(Floor, d, t.Name, "%s has IDs up to %d that are not in the slot of their %s, and the record does not allow for them, so look-ups and joins by %[1]s can miss those rows. "+
				"Run verify with --repair, and drop any foreign key to %[1]s", t.ID.Name, found.stray.ID, t.Key.Name)
			highest = sqltype.NullID{ID: max(highest.ID, found.stray.ID), Valid: true}
		}
	}
	r.report.Tables = append(r.report.Tables, counted)
	if !r.mayRepair() || !highest.Valid {
		return nil
	}
	raised := *t
	raised.Floor = max(t.Floor, highest.ID)
	if err := r.cluster.MarkStrays(ctx, raised); err != nil {
		return err
	}
	for i := first; i < len(r.report.Findings); i++ {
		if f := &r.report.Findings[i]; f.Kind == Floor {
			f.Problem, f.Repaired = fmt.Sprintf("look-ups and joins by %s could miss rows with IDs up to %d, and now find them. Drop any foreign key to %[1]s", t.ID.Name, raised.Floor), true
		}
	}
	return nil
}
