package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// Definition is schema.Definition in this database. Held is the session's transaction or connection there, or nil.
func (d *Database) Definition(ctx context.Context, held db.Querier, table string) (lines []string, err error) {
	err = d.within(ctx, held, func(q db.Querier) error {
		lines, err = schema.Definition(ctx, q, d.Dialect, table)
		return err
	})
	return lines, err
}

// Fingerprint is schema.Fingerprint in this database.
func (d *Database) Fingerprint(ctx context.Context, table string) (string, error) {
	return schema.Fingerprint(ctx, d.Pool, d.Dialect, table)
}

// TableOf returns the table that an index or a trigger of this database belongs to, or "".
func (d *Database) TableOf(ctx context.Context, held db.Querier, name string) (table string, err error) {
	err = d.within(ctx, held, func(q db.Querier) error {
		table, err = schema.TableOf(ctx, q, d.Dialect, name)
		return err
	})
	return table, d.Blame(err)
}

// HasShared reports whether a PostgreSQL database has a type, trigger function, collation or extension of this name.
func (d *Database) HasShared(ctx context.Context, held db.Querier, name string) (bool, error) {
	lines, err := d.Definition(ctx, held, "")
	return slices.ContainsFunc(lines, func(line string) bool {
		_, rest, _ := strings.Cut(strings.ToLower(line), " ")
		return rest == name || strings.HasPrefix(rest, name+" ")
	}), d.Blame(err)
}
