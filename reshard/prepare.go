package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// prepare puts the targets' names on record, makes the targets' tables, and starts the log.
func (g *group) prepare(ctx context.Context) error {
	records, err := g.everyRecord(ctx)
	if err != nil {
		return err
	}
	if err := g.write(ctx, records, g.record); err != nil {
		return err
	}
	for _, d := range g.targets {
		if d.stored.Record == nil {
			if err := g.forgetBeats(ctx, d); err != nil {
				return d.blame(err)
			}
		}
	}
	g.say("making the tables in %s", list(g.names(g.move.To)))
	if err := g.eachTarget(func(d *database) error { return g.createSchema(ctx, d) }); err != nil {
		return err
	}
	g.move.WithSchema = slices.Clone(g.move.To)
	if err := g.markOriginals(ctx); err != nil {
		return err
	}
	if err := share(ctx, slices.Concat(records, g.targets)); err != nil {
		return err
	}
	if err := g.writeFloors(ctx); err != nil {
		return err
	}
	if err := g.settle(ctx, g.sourceDatabases()...); err != nil {
		return err
	}
	for _, src := range g.sources {
		if err := g.onTables(ctx, src.database, func(wait time.Duration) error {
			return src.engine.DropForeignKeys(ctx, g.move.lost(src.database, atCopy), wait)
		}); err != nil {
			return err
		}
	}
	if err := g.inspect(ctx); err != nil {
		return err
	}
	for _, src := range g.sources {
		g.say("starting to log the changes in database %s", src.Name)
		if err := g.onTables(ctx, src.database, func(wait time.Duration) error { return src.engine.Capture(ctx, src.schema, wait) }); err != nil {
			return err
		}
	}
	// MariaDB makes a trigger without waiting for a prepared transaction whose writer has gone. The log would lack its changes.
	if err := g.settle(ctx, g.sourceDatabases()...); err != nil {
		return err
	}
	return g.advance(ctx, Copying)
}

// createSchema makes a target's tables, from the start. What it is about to make goes on record first, for an abort.
func (g *group) createSchema(ctx context.Context, d *database) error {
	if err := undo(ctx, d); err != nil {
		return err
	}
	if d.stored.Record == nil { // the plan may have seen another database under this name
		if taken, err := g.definitions(ctx, d, g.sources[0].schema.Copied...); err != nil || taken != hash(nil) {
			return cmp.Or(err, refuse("it has some of the sharded tables already, and a target must be empty"))
		}
	}
	record := g.record.Filling(&g.move.Move, d.Index)
	if err := d.SetRecord(ctx, record); err != nil {
		return err
	}
	d.stored.Record = &record
	steps, err := needed(ctx, d, g.sources[0].script, false)
	if err != nil {
		return err
	}
	var made []string
	for _, step := range slices.Backward(steps) {
		if step.Undo != "" {
			made = append(made, step.Undo)
		}
	}
	if err := writeEntry(ctx, d, madeEntry, made); err != nil {
		return err
	}
	return perform(ctx, d, steps)
}

// needed returns the early or the late steps that a target cannot do without.
func needed(ctx context.Context, d *database, script []engine.Step, late bool) (steps []engine.Step, err error) {
	for _, step := range script {
		var found [][]string
		if step.Late == late && step.Unless != "" {
			if found, err = db.Texts(ctx, d.Conn, step.Unless); err != nil {
				return nil, err
			}
		}
		if step.Late != late || len(found) > 0 {
			continue
		}
		if step.Fit != nil {
			if step, err = step.Fit(ctx, d.engine); err != nil {
				return nil, err
			}
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// perform runs steps in order. Optional ones can need each other in any order, so those that fail get a second turn.
func perform(ctx context.Context, d *database, steps []engine.Step) error {
	var postponed []engine.Step
	var passedOver error
	for _, step := range steps {
		if !step.Optional {
			for _, earlier := range postponed {
				if err := d.Conn.Exec(ctx, earlier.Do...); err != nil {
					passedOver = errors.Join(passedOver, fmt.Errorf("before that, the %s could not be made: %w", earlier.Name, err))
				}
			}
			postponed = nil
		}
		switch err := d.Conn.Exec(ctx, step.Do...); {
		case err != nil && step.Optional:
			postponed = append(postponed, step)
		case err != nil:
			return errors.Join(fmt.Errorf("making the %s: %w. If it needs something that the target lacks, make that there and run the step again", step.Name, err), passedOver)
		}
	}
	return nil
}

// undo removes what the mover has made in a target. What others depend on gets a second turn.
func undo(ctx context.Context, d *database) error {
	made, err := readEntry[[]string](d.stored, madeEntry)
	if err != nil {
		return err
	}
	made = slices.DeleteFunc(made, func(statement string) bool { return engine.IsUndone(d.Conn.Exec(ctx, statement)) })
	return d.Conn.Exec(ctx, made...)
}

// complete does the steps that had to wait for the rows.
func (g *group) complete(ctx context.Context) error {
	return g.eachTarget(func(d *database) error {
		kept, err := revokeLapsed(ctx, d, g.sources[0].script)
		if err != nil {
			return err
		}
		steps, err := needed(ctx, d, g.sources[0].script, true)
		if err != nil {
			return err
		}
		for _, step := range steps {
			if step.Revoke != "" {
				kept = append(kept, step.Revoke)
			}
		}
		if err := writeEntry(ctx, d, grantedEntry, slices.Compact(slices.Sorted(slices.Values(kept)))); err != nil {
			return err
		}
		return perform(ctx, d, steps)
	})
}

// revokeLapsed takes back the rights that the mover has granted in a target, and that the source no longer has. It returns how to revoke the rest.
func revokeLapsed(ctx context.Context, d *database, script []engine.Step) (kept []string, err error) {
	stored, err := d.In(d.Conn).Stored(ctx)
	if err != nil {
		return nil, err
	}
	granted, err := readEntry[[]string](stored, grantedEntry)
	for _, revoke := range granted {
		if slices.ContainsFunc(script, func(step engine.Step) bool { return step.Revoke == revoke }) {
			kept = append(kept, revoke)
		} else if err := d.Conn.Exec(ctx, revoke); !engine.IsUndone(err) && !db.IsMissingRole(err) {
			return nil, fmt.Errorf("the source has lost a right since the copy, and %s failed here: %w", revoke, err)
		}
	}
	return kept, err
}

// buildIndexes does those of them that build an index. That is quicker than keeping the index up row by row.
func (g *group) buildIndexes(ctx context.Context) error {
	steps := slices.DeleteFunc(slices.Clone(g.sources[0].script), func(step engine.Step) bool { return !step.Index })
	if len(steps) > 0 {
		g.say("building the indexes in %s", list(g.names(g.move.To)))
	}
	return g.eachTarget(func(d *database) error {
		steps, err := needed(ctx, d, steps, true)
		if err != nil {
			return err
		}
		return perform(ctx, d, steps)
	})
}
