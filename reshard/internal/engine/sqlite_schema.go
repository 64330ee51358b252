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
		if p.Kind == schema.View {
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
func (e *sqlite) Script(ctx context.Context, s *Schema, omit []schema.ForeignKey) (steps []Step, err error) {
	steps = s.marks(db.SQLite)
	objects, err := schema.SQLiteObjects(ctx, e.link.Conn)
	for _, o := range objects {
		step := Step{Name: o.Kind + " " + o.Name, Do: []string{o.Create}}
		switch {
		case o.Name == "sqlite_stat1": // the source has statistics
			step = Step{Name: "statistics", Do: []string{"ANALYZE main"}, Late: true, Varies: true}
		case s.Placement(o.Table) == nil, o.Kind == schema.Trigger && s.Table(o.Table) == nil:
			continue
		case o.Kind == "table":
			step.Do, step.Undo = []string{schema.WithoutForeignKeys(o.Name, o.Create, s.leftOut(omit))}, "DROP TABLE IF EXISTS "+liteQuote(o.Name)
		case o.Kind == schema.Trigger:
			step.Late, step.Unless = true, "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = "+standardString(o.Name)
		}
		steps = append(steps, step)
	}
	return steps, err
}

func (e *sqlite) DropForeignKeys(ctx context.Context, keys []schema.ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k schema.ForeignKey) (string, string) {
		return k.Definition, schema.WithoutForeignKeys(k.Child, k.Definition, keys)
	})
}

func (e *sqlite) RestoreForeignKeys(ctx context.Context, keys []schema.ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k schema.ForeignKey) (string, string) {
		return schema.WithoutForeignKeys(k.Child, k.Definition, keys), k.Definition
	})
}

// rewrite edits the text of the keys' tables in place, which is SQLite's documented way to change a constraint that has no
// effect on the stored rows.
func (e *sqlite) rewrite(ctx context.Context, keys []schema.ForeignKey, texts func(schema.ForeignKey) (old, next string)) error {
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
