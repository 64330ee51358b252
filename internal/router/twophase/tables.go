package twophase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// Ways ends the refusal of a server that cannot commit atomically.
const Ways = "Or pass WithSingleDatabaseTransactions, which refuses a transaction that reaches a second database. " +
	"Or pass WithPartialCommits, and accept that a crash can leave half of a transaction"

// RepairAdvice is for a process that lacks the tables.
const RepairAdvice = "Run gormflake verify --repair with an account that may create tables, and let this one read and write them"

// Tables returns the names of the tables that a database needs.
func Tables(d db.Dialect) []string {
	return map[db.Dialect][]string{db.MySQL: {DecisionsTable, BranchesTable}, db.Postgres: {DecisionsTable}}[d]
}

func createTable(d db.Dialect, table string) string {
	columns := "id VARCHAR(32) NOT NULL PRIMARY KEY, format INT NOT NULL, outcome VARCHAR(8) NOT NULL, branches TEXT NOT NULL"
	if table == BranchesTable {
		columns = "peer INT NOT NULL, id VARCHAR(32) NOT NULL, format INT NOT NULL, decider INT NOT NULL, PRIMARY KEY (peer, id)"
	}
	create := "CREATE TABLE IF NOT EXISTS " + table + " (" + columns + ")"
	if d == db.MySQL {
		create += " ENGINE=InnoDB DEFAULT CHARSET=ascii COLLATE=ascii_bin"
	}
	return create
}

// Missing returns those of the tables that a database lacks.
func Missing(ctx context.Context, a cluster.Access) (missing []string, err error) {
	for _, table := range Tables(a.Dialect) {
		if err := a.Probe(ctx, table); db.IsMissingTable(err) {
			missing = append(missing, table)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// MakeTables gives a database the tables that it lacks.
func MakeTables(ctx context.Context, a cluster.Access) error {
	missing, err := Missing(ctx, a)
	for _, table := range missing {
		if err := a.MakeTable(ctx, table, createTable(a.Dialect, table)); err != nil {
			return err
		}
	}
	return err
}

// Start refuses a cluster in which a transaction could be committed in some databases only, and gives the others their tables.
func Start(ctx context.Context, k cluster.Keeper) error {
	databases := k.Snapshot().Databases()
	if len(databases) == 1 {
		return nil
	}
	databases = slices.DeleteFunc(slices.Clone(databases), (*cluster.Database).IsUnchecked) // there the commit refuses
	for _, d := range databases {
		if obstacle := d.CannotPrepare(ctx); obstacle != "" {
			return Refusal(d, obstacle)
		}
	}
	err := cluster.Each(databases, func(_ int, d *cluster.Database) error {
		err := MakeTables(ctx, k.At(d))
		if !db.IsDenied(err) {
			return err
		} else if db.IsDenied(k.At(d).Exec(ctx, "UPDATE "+placement.TableName+" SET format = format WHERE name = ''")) {
			return nil // an account that may only read commits nothing
		}
		return fmt.Errorf("atomic commits need %s there: %w. %s", strings.Join(Tables(d.Dialect), " and "), err, RepairAdvice)
	})
	if err != nil {
		return fmt.Errorf("gormflake: %w", err)
	}
	return nil
}

// ErrNotAtomic is wrapped by a Refusal.
var ErrNotAtomic = errors.New("gormflake: a transaction that spans databases cannot be committed atomically")

// Refusal names a database that cannot take part, and the three ways out. The obstacle ends with the first of those.
func Refusal(d *cluster.Database, obstacle string) error {
	return fmt.Errorf("%w, because in database %s %s. %s", ErrNotAtomic, d.Name, obstacle, Ways)
}
