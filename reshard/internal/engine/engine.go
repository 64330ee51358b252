// Package engine has the statements of a move, for each kind of database. It knows nothing of the order of the steps.
package engine

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

const (
	// LogTable has the keys of the rows that have changed since a move began.
	LogTable = "gormflake_log"
	// capturePrefix starts the names of the triggers, functions and views that a source has during a move.
	capturePrefix = "gormflake_move_"
	retiredPrefix = "gormflake_old_"
	// movedMessage is in the error of a tombstone, where the server lets it be.
	movedMessage = "gormflake: this table has moved to other databases"
)

// An Engine works on one database, through one connection. A method that takes a wait gives up after that long with admin.ErrLocked.
type Engine interface {
	// Describe reads what a move has to know of the database, and of its sharded and broadcast tables.
	Describe(ctx context.Context, recorded []placement.Table) (*Schema, error)
	// MissingRights returns the rights that the account needs, and does not have, to take these tables from here or to put them here.
	MissingRights(ctx context.Context, s *Schema, source bool) ([]string, error)
	// Foresee returns what there is to tell once the targets are known. It may scan the tables, so only the plan asks.
	Foresee(ctx context.Context, s *Schema, targets []Target) ([]Concern, error)
	// Script returns the steps that make the tables in another database, without some of their foreign keys.
	Script(ctx context.Context, s *Schema, omit []schema.ForeignKey) ([]Step, error)
	// Load prepares the connection to write rows as they are, unseen by triggers and foreign keys.
	Load(ctx context.Context) error

	// Storage returns something that changes whenever a table's rows change past its triggers, as by a TRUNCATE. It may change for less.
	Storage(ctx context.Context, s *Schema) (string, error)

	// Capture makes the log and whichever of its triggers are missing.
	Capture(ctx context.Context, s *Schema, wait time.Duration) error
	// IsCapturing reports whether all of those are there.
	IsCapturing(ctx context.Context, s *Schema) (bool, error)
	// StopCapture removes whatever Capture has made and is still there.
	StopCapture(ctx context.Context, wait time.Duration) error
	// DropForeignKeys drops those that are there, and RestoreForeignKeys adds those that are not.
	DropForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error
	RestoreForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error

	// PrepareLock does what can be done ahead of Lock, once the foreign keys to other tables are gone.
	PrepareLock(ctx context.Context, s *Schema, wait time.Duration) error
	// Lock locks the tables against every other session, until Unlock, which also follows a failure and Retire.
	Lock(ctx context.Context, s *Schema, wait time.Duration) error
	Unlock(ctx context.Context) error
	// Retire renames the held tables, and with them or after them the log to cluster.RetiredTable.
	Retire(ctx context.Context, tables []string) error
	// Unretire renames back whatever Retire has renamed, and reports whether there was anything.
	Unretire(ctx context.Context, tables []string, wait time.Duration) (bool, error)
	// CreateTombstones puts a tombstone under each name that has none yet.
	CreateTombstones(ctx context.Context, tables []string, wait time.Duration) error
	// DropRetired drops renamed tables.
	DropRetired(ctx context.Context, tables []string) error
}

// A Target is a database that is to get a source's tables. Its engine is of the source's kind.
type Target struct {
	Name   string
	Engine Engine
}

// A Step makes one thing in a target.
type Step struct {
	// Name says what, for messages.
	Name string
	Do   []string
	// Undo removes it, and does nothing if it is not there. It is "" for what goes with its table.
	Undo string
	// Revoke takes back the right that the step grants, in case the source comes to be without it.
	Revoke string
	// Unless is a query that has a row if the target can do without the step.
	Unless string
	// Optional is true if the tables may not need it, so that a failure does not count.
	Optional bool
	// Late is true if it has to wait until the rows are there. It can then be done again.
	Late bool
	// Index is true of a late step that builds an index, which the catch-up may need.
	Index bool
	// Varies is true if it may change during a move, as the rights to the tables can.
	Varies bool
	// Fit, unless it is nil, returns the step as one target needs it. It may run for several targets at once.
	Fit func(ctx context.Context, target Engine) (Step, error)
}

// Traits are what the order of the steps has to know of a kind of database.
type Traits struct {
	// Embedded is true if it runs in the mover's process. It then has no log, and its statements end with that process.
	Embedded bool
	// SilentCascades is true if a foreign key's cascade fires no trigger.
	SilentCascades bool
	// On a quiet server nearby, reading the tables' definitions takes about Reading, and the rest of a source's cut-over about
	// Stall. Those are lines through the figures in docs/benchmarks.md.
	Reading, Stall Cost
}

// A Cost is a time in milliseconds that grows with the number of tables.
type Cost struct{ Fixed, PerTable float64 }

// Of returns it for some tables.
func (c Cost) Of(tables int) time.Duration {
	return time.Duration((c.Fixed + c.PerTable*float64(tables)) * float64(time.Millisecond))
}

var traits = map[db.Dialect]Traits{
	db.MySQL:    {SilentCascades: true, Reading: Cost{8, 0.2}, Stall: Cost{30, 7.5}},
	db.Postgres: {Reading: Cost{0.6, 0.15}, Stall: Cost{45, 1.3}},
	db.SQLite:   {Embedded: true, Reading: Cost{0.2, 0.02}, Stall: Cost{10, 6}},
}

var mariaDBReading = Cost{2, 0.3}

// A Link is a database with the mover's connection to it.
type Link struct {
	// Access writes the record through the connection that holds the locks.
	cluster.Access
	Conn   *admin.Conn
	Traits Traits
}

// oldest are the versions that a move needs. MySQL has renamed locked tables since 8.0.13, and has had SHOW REPLICA STATUS since
// 8.0.22. PostgreSQL 13 is the first with the type regcollation, by which a table's columns are read.
var oldest = admin.Versions{MySQL: [3]int{8, 0, 22}, MariaDB: [3]int{10, 6, 0}, Postgres: 13}

// Open connects to a database. The caller closes the link's connection.
func Open(ctx context.Context, pool *sql.DB, name string) (link Link, e Engine, err error) {
	if link.Database, err = cluster.Connect(ctx, pool, name); err != nil {
		return link, nil, admin.AsPooled(err)
	}
	link.Traits = traits[link.Dialect]
	if limit := pool.Stats().MaxOpenConnections; !link.Traits.Embedded && limit > 0 && limit < 3 {
		return link, nil, fmt.Errorf("its pool allows %d connections, and a move needs three", limit)
	}
	if link.Conn, err = admin.Open(ctx, pool, link.Dialect, oldest); err != nil {
		return link, nil, err
	}
	if link.Conn.MariaDB {
		link.Traits.Reading = mariaDBReading
	}
	link.Access = link.On(link.Conn.Conn)
	switch link.Dialect {
	case db.MySQL:
		e, err = openMySQL(ctx, link)
	case db.Postgres:
		e = &postgres{link: link}
	default:
		e = &sqlite{link}
	}
	if err != nil {
		link.Conn.Close()
	}
	return link, e, err
}

// Backlog returns how many entries the log has.
func (l Link) Backlog(ctx context.Context) (entries int64, err error) {
	err = l.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+LogTable).Scan(&entries)
	return entries, err
}

// retiredName is short enough for the suffixes of the constraints that MySQL names after their table.
func retiredName(table string) string {
	const longest = 52
	name := retiredPrefix + table
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s_%.4x", strings.ToValidUTF8(name[:longest-9], ""), sha256.Sum256([]byte(table)))
}

// A renaming is one step of a cut-over.
type renaming struct{ from, to string }

// renamings returns the steps in their order. The last one makes the cut-over final.
func renamings(tables []string) (steps []renaming) {
	for _, table := range tables {
		steps = append(steps, renaming{table, retiredName(table)})
	}
	return append(steps, renaming{LogTable, cluster.RetiredTable})
}

// Retired lists the renamed tables.
func (l Link) Retired(ctx context.Context) ([]string, error) {
	kinds, err := schema.Kinds(ctx, l.Conn, l.Dialect)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(name string) bool {
		return !strings.HasPrefix(name, retiredPrefix) && name != cluster.RetiredTable
	}), err
}

func errOccupied(table string) error {
	return fmt.Errorf("a table %s has been created since the original was renamed, probably by AutoMigrate in a process that cannot follow a move. "+
		"Stop that process, save any rows that the new table has, drop it, and run the command again", table)
}
