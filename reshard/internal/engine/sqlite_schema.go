package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

func (e *sqlite) Describe(ctx context.Context, recorded []placement.Table) (*Schema, error) {
	s, err := e.link.describe(ctx, "main", recorded)
	if err != nil {
		return nil, err
	}
	for _, t := range s.Tables {
		if err == nil && len(t.Columns) > 0 {
			err = e.measure(ctx, t)
		}
	}
	for i, p := range s.Programs {
		if p.Kind == View {
			s.Programs[i].Bound, _ = s.Reach(db.SQLite, p)
		}
	}
	return s, err
}

func (e *sqlite) measure(ctx context.Context, t *Table) error {
	sizes := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		sizes[i] = "TOTAL(length(" + liteQuote(c.Name) + "))"
	}
	return e.link.Conn.QueryRowContext(ctx, "SELECT CAST("+strings.Join(sizes, " + ")+" AS INTEGER) FROM "+liteQuote(t.Name)).Scan(&t.Bytes)
}

// Script makes the triggers last, since nothing else can keep them from firing.
func (e *sqlite) Script(ctx context.Context, s *Schema, omit []ForeignKey) (steps []Step, err error) {
	steps = s.marks(db.SQLite)
	err = e.link.read(ctx, reading{"SELECT type, name, tbl_name, sql FROM main.sqlite_master WHERE sql IS NOT NULL ORDER BY type <> 'table', IIF(type = 'trigger', rowid, name)", func(row []string) {
		step := Step{Name: row[0] + " " + row[1], Do: []string{row[3]}}
		switch {
		case s.Placement(row[2]) == nil, row[0] == Trigger && s.Table(row[2]) == nil:
			return
		case row[0] == "table":
			step.Do, step.Undo = []string{schema.WithoutForeignKeys(row[1], row[3], s.leftOut(omit))}, "DROP TABLE IF EXISTS "+liteQuote(row[1])
		case row[0] == Trigger:
			step.Late, step.Unless = true, "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = "+standardString(row[1])
		}
		steps = append(steps, step)
	}})
	return steps, err
}

func (e *sqlite) DropForeignKeys(ctx context.Context, keys []ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k ForeignKey) (string, string) {
		return k.Definition, schema.WithoutForeignKeys(k.Child, k.Definition, keys)
	})
}

func (e *sqlite) RestoreForeignKeys(ctx context.Context, keys []ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k ForeignKey) (string, string) {
		return schema.WithoutForeignKeys(k.Child, k.Definition, keys), k.Definition
	})
}

// rewrite edits the text of the keys' tables in place, which is SQLite's documented way to change a constraint that has no
// effect on the stored rows.
func (e *sqlite) rewrite(ctx context.Context, keys []ForeignKey, texts func(ForeignKey) (old, next string)) error {
	if len(keys) == 0 {
		return nil
	}
	return admin.AsLocked(e.link.Conn.Transact(ctx, func() error {
		var version int
		if err := e.link.Conn.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version); err != nil {
			return err
		}
		statements := []string{"PRAGMA writable_schema = ON"}
		for _, k := range keys {
			old, next := texts(k)
			statements = append(statements, fmt.Sprintf("UPDATE main.sqlite_master SET sql = %s WHERE name = %s AND sql = %s", standardString(next), standardString(k.Child), standardString(old)))
		}
		err := e.link.Conn.Exec(ctx, append(statements, fmt.Sprint("PRAGMA schema_version = ", version+1))...)
		return errors.Join(err, e.link.Conn.Exec(ctx, "PRAGMA writable_schema = RESET"))
	}))
}
