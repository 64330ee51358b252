package online

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/schema"
)

// MariaDB renames one table after another, and for each takes InnoDB's locks on it, on its children and on the dictionary. If it cannot get
// one, it undoes the earlier renames, which takes such locks again. If that fails too, the table is left with no data under its name.
// So a rename there is never interrupted, may wait for the dictionary, and keeps out every writer that could hold one of the other locks.

// rename exchanges a unit's tables with their shadows. Its context must not end.
func (c *copier) rename(ctx context.Context, wait time.Duration, unit []*Member) error {
	var renames []string
	statement, below := "RENAME TABLE ", c.group.below(unit)
	needed := slices.Clone(below)
	for _, m := range unit {
		renames = append(renames, fmt.Sprintf("%s TO %s, %s TO %[1]s", m.Table.SQL(), retiredOf(m.Table).SQL(), shadowOf(m.Table).SQL()))
		needed = append(needed, m.withParents()...)
	}
	if c.Conn.MariaDB {
		statement = "SET STATEMENT innodb_lock_wait_timeout = 5 FOR " + statement
		// It waits for the writers of all the tables that it names before it renames any. So it renames these, and renames them back.
		for _, table := range below {
			renames = append(renames, fmt.Sprintf("%s TO %s, %[2]s TO %[1]s", table.SQL(), shadowOf(table).SQL()))
		}
	}
	if err := c.probe(ctx, wait, needed); err != nil {
		return err
	}
	return c.Conn.Exec(ctx, statement+strings.Join(renames, ", "))
}

// below returns the other tables from which a chain of foreign keys leads to a unit.
func (g *Group) below(unit []*Member) []schema.Name {
	children := map[schema.Name][]schema.Name{}
	for _, m := range g.Members {
		for _, k := range m.Keys {
			children[k.Parent] = append(children[k.Parent], m.Table)
		}
	}
	return slices.DeleteFunc(reach(unit[0].Table, children, map[schema.Name]bool{}), func(table schema.Name) bool {
		return slices.ContainsFunc(unit, func(m *Member) bool { return m.Table == table })
	})
}

// detach drops a retired table's foreign keys, so that no cascade locks it and no rename needs it.
func (c *copier) detach(ctx context.Context, retired schema.Name) error {
	d, err := c.showCreate(ctx, retired)
	if err != nil {
		return err
	}
	var drops []string
	for _, item := range d.Items {
		if item[0].Is("constraint") && item.At(2).Is("foreign") {
			drops = append(drops, "DROP FOREIGN KEY "+quote(item[1].Spelling(d.String())))
		}
	}
	if drops == nil {
		return nil
	}
	return c.ddl(ctx, "ALTER TABLE "+retired.SQL()+" "+strings.Join(drops, ", ")+", ALGORITHM=INPLACE")
}
