package online

import (
	"context"
	"errors"

	"github.com/gormflake/gormflake/internal/schema"
)

// ErrPastReturn says that a copy can only be finished.
var ErrPastReturn = errors.New("a table has been swapped already, so the copy cannot be taken back")

// Undo takes a copy back.
func Undo(ctx context.Context, config Config, g *Group) error {
	return withCopier(ctx, config, g, func(c *copier) error { return c.undo(ctx) })
}

func (c *copier) undo(ctx context.Context) error {
	if swapped, err := c.isPastReturn(ctx); err != nil {
		return err
	} else if swapped {
		return ErrPastReturn
	}
	if c.group.Stage != Building {
		if err := c.giveUp(ctx); err != nil {
			return err
		}
		if err := c.each(ctx, "releasing", c.release); err != nil {
			return err
		}
	}
	if err := c.dropWorkingTables(ctx); err != nil {
		return err
	}
	return c.Save(ctx, nil)
}

// giveUp is the first half of an undo, after which no write depends on a shadow.
func (c *copier) giveUp(ctx context.Context) error {
	// The shadows' keys refuse in the place of loosened ones, so the mirror stays until those are back.
	if c.group.Stage == Swapping {
		if err := c.each(ctx, "restoring the foreign keys of", c.restoreKeys); err != nil {
			return err
		}
	}
	c.group.Stage = Undoing
	if err := c.Save(ctx, c.group); err != nil {
		return err
	}
	return c.stopMirroring(ctx)
}

// release gives a table its CHECKs back, and then drops the triggers that have tested them.
func (c *copier) release(ctx context.Context, t *table) error {
	if err := unlessMissing(c.moveChecks(ctx, t, t.shadow, t.live)); err != nil {
		return err
	}
	return c.dropCaptureTriggers(ctx, t.live)
}

// dropCaptureTriggers goes by their names alone, since the table may have been renamed.
func (c *copier) dropCaptureTriggers(ctx context.Context, table schema.Name) error {
	for _, event := range events {
		if err := c.ddl(ctx, "DROP TRIGGER IF EXISTS "+schema.Name{Schema: table.Schema, Table: captureName(table, event)}.SQL()); err != nil {
			return err
		}
	}
	return nil
}
