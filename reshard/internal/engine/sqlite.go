package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// sqlite serves SQLite, which has no log: nothing may write during a move, and the checksums are compared under the lock.
type sqlite struct {
	link        Link
	file        string
	foreignKeys string // the connection's setting, to put back
	locks       []string
}

var liteQuote = db.SQLite.Quote

func openSQLite(ctx context.Context, l Link) (*sqlite, error) {
	rows, err := l.Rows(ctx, "SELECT file, foreign_keys FROM pragma_database_list, pragma_foreign_keys WHERE name = 'main'")
	if err != nil {
		return nil, err
	}
	return &sqlite{link: l, file: rows[0][0], foreignKeys: rows[0][1]}, l.Exec(ctx, "PRAGMA foreign_keys = 0")
}

// Close keeps the connection, with which a database in memory would end.
func (e *sqlite) Close() {
	ctx := context.Background()
	_ = e.LetGo(ctx) // it has no error to give
	err := e.link.Exec(ctx, "PRAGMA foreign_keys = "+e.foreignKeys)
	for _, name := range e.locks {
		err = errors.Join(err, e.link.Exec(ctx, "DETACH "+name), os.Remove(e.file+"-"+name))
	}
	if err != nil {
		db.Discard(e.link.Conn)
	}
	_ = e.link.Conn.Close() // it fails only after Discard
}

// Claim locks a file beside the database, which the system frees when the process ends.
func (e *sqlite) Claim(ctx context.Context, name string) (bool, error) {
	if e.file == "" { // no other process can see it
		return true, nil
	}
	name = "gormflake_" + name
	_, err := e.link.Conn.ExecContext(ctx, "ATTACH ? AS "+name, e.file+"-"+name)
	if err == nil {
		err = e.link.Exec(ctx, "PRAGMA "+name+".journal_mode = OFF", "PRAGMA "+name+".locking_mode = EXCLUSIVE", "PRAGMA "+name+".user_version = 1")
		if err != nil {
			_ = e.link.Exec(ctx, "DETACH "+name) // err is the cause
		}
	}
	if errors.Is(liteLocked(err), ErrLocked) {
		return false, nil
	} else if err == nil {
		e.locks = append(e.locks, name)
	}
	return err == nil, err
}

// IsClaimed cannot tell without writing.
func (*sqlite) IsClaimed(context.Context, string) (bool, error) { return false, nil }

func liteLocked(err error) error {
	if err != nil && strings.Contains(err.Error(), "is locked") {
		return fmt.Errorf("%w: %w", ErrLocked, err)
	}
	return err
}

func (*sqlite) Lacks(context.Context, *Schema, bool) ([]string, error) { return nil, nil }
func (*sqlite) Storage(context.Context, *Schema) (string, error)       { return "", nil }
func (*sqlite) Load(context.Context) error                             { return nil }
func (e *sqlite) Snapshot(ctx context.Context) error                   { return e.link.Exec(ctx, "BEGIN") }

func (*sqlite) Capture(context.Context, *Schema, time.Duration) error  { return nil }
func (*sqlite) IsCapturing(context.Context, *Schema) (bool, error)     { return true, nil }
func (*sqlite) Release(context.Context, time.Duration) error           { return nil }
func (*sqlite) Approach(context.Context, *Schema, time.Duration) error { return nil }
func (*sqlite) Bury(context.Context, []string, time.Duration) error    { return nil }

func (e *sqlite) Hold(ctx context.Context, _ *Schema, _ time.Duration) error {
	return liteLocked(e.link.Exec(ctx, "BEGIN EXCLUSIVE"))
}

func (e *sqlite) LetGo(ctx context.Context) error {
	_ = e.link.Exec(ctx, "ROLLBACK") // it fails if there is no transaction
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
	return e.link.Exec(ctx, append(statements, "CREATE TABLE "+cluster.RetiredTable+" (seq INTEGER)", "COMMIT")...)
}

func (e *sqlite) Revive(ctx context.Context, tables []string, _ time.Duration) (bool, error) {
	if retired, err := e.Retired(ctx); err != nil || len(retired) == 0 {
		return false, err
	}
	statements := []string{"DROP TABLE " + cluster.RetiredTable}
	for _, table := range tables {
		statements = append(statements, "DROP VIEW "+liteQuote(table), "ALTER TABLE "+liteQuote(retiredName(table))+" RENAME TO "+liteQuote(table))
	}
	return true, liteLocked(e.link.Transact(ctx, func() error { return e.link.Exec(ctx, statements...) }))
}

func (e *sqlite) tables(ctx context.Context) ([]string, error) {
	return e.link.Column(ctx, `SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY 1`)
}

func (e *sqlite) Retired(ctx context.Context) ([]string, error) {
	tables, err := e.tables(ctx)
	return onlyRetired(tables), err
}

func (e *sqlite) DropRetired(ctx context.Context, tables []string) error {
	for _, table := range tables {
		if err := e.link.Exec(ctx, "DROP TABLE IF EXISTS "+liteQuote(table)); err != nil {
			return err
		}
	}
	return nil
}
