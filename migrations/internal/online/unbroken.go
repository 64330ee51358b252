package online

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/schema"
)

// An ALTER or a RENAME must never be interrupted. If KILL QUERY reaches one as it commits, MySQL can drop the table's foreign keys from
// its cache: they are still in the definition, and parents are deleted with no cascade. Such a statement gives up by the server's own
// timeout, after a second. To spare writers that second, a LOCK TABLES, which can be interrupted, meets any long transaction first.

// tryUnbroken is try for an attempt that is short, and that the end of the context does not interrupt.
func (c *copier) tryUnbroken(ctx context.Context, attempt func(ctx context.Context, wait time.Duration) error) error {
	return c.patience().Try(ctx, func(wait time.Duration) (string, error) {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		err := attempt(context.WithoutCancel(ctx), wait)
		return c.obstacle(ctx, err), err
	})
}

// probe locks some tables, and lets them go again.
func (c *copier) probe(ctx context.Context, wait time.Duration, tables []schema.Name) error {
	var locks []string
	for _, table := range tables {
		locks = append(locks, table.SQL()+" WRITE")
	}
	err := c.Conn.LockTables(ctx, wait, strings.Join(slices.Compact(slices.Sorted(slices.Values(locks))), ", "))
	return cmp.Or(c.Conn.UnlockTables(ctx), unlessMissing(err))
}

// withParents returns a member's table and those that it refers to.
func (m *Member) withParents() []schema.Name {
	tables := []schema.Name{m.Table}
	for _, k := range m.Keys {
		tables = append(tables, k.Parent)
	}
	return tables
}

// alter is one attempt at a change of a table or its shadow that copies no row. It is for tryUnbroken.
func (c *copier) alter(ctx context.Context, wait time.Duration, t *table, table schema.Name, clauses string) error {
	statement := "ALTER TABLE " + table.SQL() + " " + clauses
	if c.Conn.MariaDB {
		return c.briefly(ctx, wait, statement)
	}
	if table == t.live {
		if err := c.probe(ctx, wait, t.member.withParents()); err != nil {
			return err
		}
	}
	return c.Conn.Exec(ctx, statement)
}
