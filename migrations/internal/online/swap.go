package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// swap gives each shadow its table's name, children first. A swapped child refers to its parent's shadow, which the mirror keeps equal to the
// parent, so its key holds throughout. Keys follow a rename, and are all as they were once the parents have been swapped too.
func (c *copier) swap(ctx context.Context) error {
	for i, unit := range c.group.units() {
		c.begin("swapping " + unit[0].Table.Table)
		swapped, err := ask(ctx, c, func(ctx context.Context) (bool, error) { return c.exists(ctx, retiredOf(unit[0].Table)) })
		if err == nil && !swapped && i == 0 { // the last moment at which the whole copy can be taken back
			err = c.try(ctx, func(ctx context.Context, _ time.Duration) error { return c.checkAll(ctx) })
		}
		if err == nil && !swapped {
			err = c.swapUnit(ctx, unit)
		}
		for _, m := range unit {
			if err == nil && !m.Compared {
				err = c.compareRetired(ctx, m)
			}
			if err == nil {
				err = c.raiseCounter(ctx, m.Table, retiredOf(m.Table))
			}
			if err == nil {
				err = c.restoreTriggers(ctx, c.tables[m])
			}
			if err == nil && c.Conn.MariaDB {
				err = c.detach(ctx, retiredOf(m.Table))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) swapUnit(ctx context.Context, unit []*Member) error {
	for _, m := range unit {
		t := c.tables[m]
		if err := c.loosenKeys(ctx, t, unit); err != nil {
			return err
		}
		if err := c.raiseCounter(ctx, t.shadow, t.live); err != nil {
			return err
		}
		if err := c.putTriggers(ctx, t.shadow, c.standIns(t)); err != nil {
			return err
		}
	}
	return c.patience().Try(ctx, func(wait time.Duration) (string, error) {
		var tables []schema.Name
		for _, m := range unit {
			tables = append(tables, m.Table)
		}
		// DDL that is still running shows in no definition, and the rename would wait behind it.
		if running, err := c.Conn.IsRunningDDL(ctx, tables); err != nil {
			return "", err
		} else if running {
			return "another session's DDL", nil
		}
		err := c.Conn.Cancellable(ctx, func(ctx context.Context) error { return c.checkUnchanged(ctx, unit) })
		if err == nil {
			err = c.rename(context.WithoutCancel(ctx), wait, unit)
		}
		return c.obstacle(ctx, err), err
	})
}

// compareRetired looks whether somebody's DDL has come between the last check and the rename.
func (c *copier) compareRetired(ctx context.Context, m *Member) error {
	same, err := ask(ctx, c, func(ctx context.Context) (bool, error) {
		storage, err := c.readStorage(ctx)
		if err != nil || storage(retiredOf(m.Table)) != m.Storage {
			return false, err
		}
		return c.hasOutline(ctx, m, retiredOf(m.Table))
	})
	if err != nil {
		return err
	}
	m.Compared, m.Kept = true, !same
	return c.Save(ctx, c.group)
}

// keep cuts a retired table loose from the others and from the copy, and renames it.
func (c *copier) keep(ctx context.Context, m *Member) error {
	c.begin("keeping the old " + m.Table.Table)
	retired := retiredOf(m.Table)
	if err := c.dropCaptureTriggers(ctx, m.Table); err != nil {
		return err
	}
	if err := c.detach(ctx, retired); err != nil {
		return unlessMissing(err) // an earlier run has renamed it
	}
	return c.tryUnbroken(ctx, func(ctx context.Context, _ time.Duration) error {
		return c.Conn.Exec(ctx, "RENAME TABLE "+retired.SQL()+" TO "+keptOf(m).SQL())
	})
}

// refuses reports whether a key can refuse a change of its parent.
func (k ForeignKey) refuses() bool { return !schema.Acts(k.OnDelete) || !schema.Acts(k.OnUpdate) }

// loosenKeys has a table's keys cascade where they refused, since its rows go stale once it has retired, and must not hold up a parent
// that is still in use. Until then the shadow's keys do the refusing, through the mirror.
func (c *copier) loosenKeys(ctx context.Context, t *table, unit []*Member) error {
	leadsOut := func(m *Member) bool {
		return slices.ContainsFunc(m.Keys, func(k ForeignKey) bool { return !slices.Contains(unit, c.table(k.Parent).member) })
	}
	if !slices.ContainsFunc(unit, leadsOut) {
		return nil
	}
	loosened := func(updatesToo bool) (keys []ForeignKey) {
		for _, k := range t.member.Keys {
			if !k.acts() {
				continue
			}
			if !schema.Acts(k.OnDelete) {
				k.Name, k.OnDelete = hashed(loosePrefix, t.live.Table, k.Name), "CASCADE"
			} else if !schema.Acts(k.OnUpdate) && updatesToo {
				k.Name, k.OnUpdate = hashed(loosePrefix, t.live.Table, k.Name), "CASCADE"
			}
			keys = append(keys, k)
		}
		return keys
	}
	err := c.setKeys(ctx, t, t.live, loosened(true))
	// A column of a CHECK, or one that another is generated from, cannot cascade. A parent's key is seldom changed, and would only be refused.
	if db.IsRejection(err) && !errors.Is(admin.AsLocked(err), admin.ErrLocked) {
		err = c.setKeys(ctx, t, t.live, loosened(false))
	}
	return err
}

// raiseCounter gives a table's counter the value of another's, if it has a lower one. It does so under a lock, as ALTER can also lower it.
func (c *copier) raiseCounter(ctx context.Context, table, model schema.Name) error {
	return c.tryUnbroken(ctx, func(ctx context.Context, wait time.Duration) error {
		wanted, err := model.On(c.Conn).ShowCreate(ctx)
		if err != nil {
			return err
		}
		isLower := func() (bool, error) {
			own, err := table.On(c.Conn).ShowCreate(ctx)
			return err == nil && own.HasCounter() && own.Counter() < wanted.Counter(), err
		}
		if lower, err := isLower(); !lower {
			return err
		}
		lower := false
		if err = c.Conn.LockTables(ctx, wait, table.SQL()+" WRITE"); err == nil {
			lower, err = isLower()
		}
		if lower {
			err = c.Conn.Exec(ctx, c.impatient(fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d, ALGORITHM=INPLACE", table.SQL(), wanted.Counter())))
		}
		return cmp.Or(c.Conn.UnlockTables(ctx), err)
	})
}

// tidy drops the retired tables, which frees the names of their foreign keys.
func (c *copier) tidy(ctx context.Context) error {
	err := c.try(ctx, func(ctx context.Context, _ time.Duration) error {
		return c.checkReferrers(ctx, c.group.Members, func(m *Member) schema.Name { return retiredOf(m.Table) })
	})
	if errors.Is(err, ErrChanged) {
		return fmt.Errorf("%s. It has followed the old table, so drop that key and add it again", err.Error())
	} else if err != nil {
		return err
	}
	for _, unit := range c.group.units() {
		for _, m := range unit {
			if !m.Kept {
				c.begin("dropping the old " + m.Table.Table)
			} else if err := c.keep(ctx, m); err != nil {
				return err
			}
			if err := c.ddl(ctx, "DROP TABLE IF EXISTS "+retiredOf(m.Table).SQL()+", "+markOf(m.Table).SQL()); err != nil {
				return err
			}
		}
	}
	if err := c.each(ctx, "naming the foreign keys of", c.restoreKeys); err != nil {
		return err
	}
	return c.ddl(ctx, "DROP TABLE IF EXISTS "+logTable+", "+modeTable)
}

// restoreKeys passes over a table that somebody has dropped.
func (c *copier) restoreKeys(ctx context.Context, t *table) error {
	return unlessMissing(c.setKeys(ctx, t, t.live, t.member.Keys))
}
