package engine

import (
	"context"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// sqlite serves SQLite, which has no log: nothing may write during a move, and the checksums are compared under the lock.
type sqlite struct{ link Link }

var liteQuote = db.SQLite.Quote

func (*sqlite) MissingRights(context.Context, *Schema, bool) ([]string, error) { return nil, nil }
func (*sqlite) Storage(context.Context, *Schema) (string, error)               { return "", nil }
func (*sqlite) Load(context.Context) error                                     { return nil }

func (*sqlite) Capture(context.Context, *Schema, time.Duration) error           { return nil }
func (*sqlite) IsCapturing(context.Context, *Schema) (bool, error)              { return true, nil }
func (*sqlite) StopCapture(context.Context, time.Duration) error                { return nil }
func (*sqlite) PrepareLock(context.Context, *Schema, time.Duration) error       { return nil }
func (*sqlite) CreateTombstones(context.Context, []string, time.Duration) error { return nil }

func (e *sqlite) Lock(ctx context.Context, _ *Schema, _ time.Duration) error {
	return admin.AsLocked(e.link.Conn.Exec(ctx, "BEGIN EXCLUSIVE"))
}

func (e *sqlite) Unlock(ctx context.Context) error {
	_ = e.link.Conn.Exec(ctx, "ROLLBACK") // it fails if there is no transaction
	return nil
}

// Retire leaves the tombstones too. Each is a valid view whose number overflows, since an invalid one would stop every ALTER TABLE.
func (e *sqlite) Retire(ctx context.Context, tables []string) error {
	var statements []string
	for _, table := range tables {
		statements = append(statements, "ALTER TABLE "+liteQuote(table)+" RENAME TO "+liteQuote(retiredName(table)))
	}
	for _, table := range tables {
		statements = append(statements, "CREATE VIEW "+liteQuote(table)+" AS SELECT 1 AS "+cluster.TombstoneColumn+" WHERE abs(-9223372036854775807 - 1)")
	}
	return e.link.Conn.Exec(ctx, append(statements, "CREATE TABLE "+cluster.RetiredTable+" (seq INTEGER)", "COMMIT")...)
}

func (e *sqlite) Unretire(ctx context.Context, tables []string, wait time.Duration) (bool, error) {
	if retired, err := e.link.Retired(ctx); err != nil || len(retired) == 0 {
		return false, err
	}
	statements := []string{"DROP TABLE " + cluster.RetiredTable}
	for _, table := range tables {
		statements = append(statements, "DROP VIEW "+liteQuote(table), "ALTER TABLE "+liteQuote(retiredName(table))+" RENAME TO "+liteQuote(table))
	}
	return true, e.link.Conn.Briefly(ctx, wait, statements...)
}

func (e *sqlite) DropRetired(ctx context.Context, tables []string) error {
	for _, table := range tables {
		if err := e.link.Conn.Exec(ctx, "DROP TABLE IF EXISTS "+liteQuote(table)); err != nil {
			return err
		}
	}
	return nil
}
