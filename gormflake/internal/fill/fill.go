package fill

import (
	"context"
	"errors"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

var errByValue = fmt.Errorf("%w: the row was passed by value", gorm.ErrInvalidValue)

// fill gives an ID to every field of the statement's rows that should have one and has none.
func (c *Callbacks) fill(db *gorm.DB, st *state) error {
	stmt := db.Statement
	rows, err := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	if err != nil {
		return err
	}
	// A shared row's ID would take a counter into the midst of the other batch's. It gets a later one, unless a hook has seen it.
	if st.claimShared(rows) && (st.assigned() || st.needsSpace(stmt) && !statement.HasBeforeHook(stmt)) {
		st.undoKeys()
	}
	st.claimEarly(rows)
	for i := range st.plan.Auto {
		// A child's key comes last, since its shard key may be filled too.
		if st.shardKey != nil {
			i = (i + 1) % len(st.plan.Auto)
		}
		f := st.plan.Auto[i]
		fillField := c.fillField
		if f == st.plan.Key() && st.needsSpace(stmt) {
			fillField = c.fillSpaced
		}
		err := fillField(db, st, f, rows)
		if errors.Is(err, plan.ErrNoShardKey) { // it names the table and the field already
			return err
		}
		if err != nil {
			return fmt.Errorf("gormflake: no ID for %s.%s: %w", stmt.Table, f.DBName, err)
		}
	}
	if (st.repeats || st.parent != nil && rows.Len() > 1) && upsert.ConflictOf(stmt).Tolerated() {
		dropRepeats(stmt, rows)
	}
	return nil
}

func (c *Callbacks) fillField(db *gorm.DB, st *state, f *model.Field, rows model.Rows) error {
	if st.assigned() && f == st.plan.Key() {
		return nil
	}
	if statement.Omits(db.Statement, f) {
		if f.PrimaryKey {
			return fmt.Errorf("Omit leaves the key out of the INSERT, and the database has no other to give: remove %s from Omit", f.Name) //nolint:staticcheck // Omit is a name
		}
		return nil
	}

	if st.shardKey != nil && f == st.plan.Key() {
		return c.fillChildren(db, st, f, rows)
	}

	// A statement that is only shown must not spend a counter's IDs.
	fromSource := f.Source != nil && (!db.DryRun || f.Source.Text != nil)
	if column, ok := f.BlankIn(rows); ok && !fromSource {
		return c.fillColumn(db, st, column)
	}
	var unset []model.Row
	for _, row := range rows.All {
		if f.Unset(row) {
			unset = append(unset, row)
		}
	}
	if len(unset) == 0 {
		return nil
	}
	if unset[0].Identity() == 0 { // a statement's rows are all of one kind
		return errByValue
	}
	if fromSource {
		return st.fillFromSource(db.Statement.Context, f, unset)
	}
	ids := make([]sqltype.ID, len(unset))
	if err := c.idsFor(db, st, f, ids); err != nil {
		return err
	}
	for _, row := range unset {
		if f.Unset(row) { // one struct can be in the batch twice
			st.record(f, row)
			f.Set(row, ids[0])
			ids = ids[1:]
		}
	}
	st.repeats = st.repeats || len(ids) > 0
	return nil
}

func (st *state) fillFromSource(ctx context.Context, f *model.Field, rows []model.Row) error {
	for _, row := range rows {
		if !f.Unset(row) {
			continue
		}
		st.record(f, row)
		if err := f.SetFromSource(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

// fillColumn is the short way through plain new rows.
func (c *Callbacks) fillColumn(db *gorm.DB, st *state, column model.Column) error {
	ids := make([]sqltype.ID, column.Len())
	if err := c.idsFor(db, st, column.Field, ids); err != nil {
		return err
	}
	st.repeats = column.Set(ids) || st.repeats
	st.addColumn(column)
	return nil
}

// idsFor sets ids to the new IDs of a field, in the order of the rows that are to get them.
func (c *Callbacks) idsFor(db *gorm.DB, st *state, f *model.Field, ids []sqltype.ID) error {
	isShardKey := st.placedBy != nil && st.placedBy.Field == f.Field
	err := c.newIDs(db, isShardKey, ids)
	if last := len(ids) - 1; last > 0 && f == st.plan.Key() && st.ordered {
		highest := ids[last]
		copy(ids[1:], ids)
		ids[0] = highest
	}
	return err
}

// newIDs sets ids to new IDs, in increasing order, for a field that may be the shard key.
func (c *Callbacks) newIDs(db *gorm.DB, key bool, ids []sqltype.ID) error {
	g, err := c.generator(db)
	if err != nil {
		return err
	}
	if !key || c.Router.Slots(db.Statement) == placement.EverySlot {
		return g.Fill(ids)
	}
	slots := c.Router.Slots(db.Statement) // a pinned session takes only its own
	for i := range ids {
		if err := db.Statement.Context.Err(); err != nil {
			return err
		}
		if slots.Len() == 1 {
			if ids[i], err = g.NextIn(slots.Lowest()); err != nil {
				return err
			}
			continue
		}
		for again := true; again; again = slots.And(placement.SlotOf(ids[i])) == (placement.Slots{}) {
			if ids[i], err = g.Next(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Callbacks) generator(db *gorm.DB) (*snowflake.Generator, error) {
	if db.DryRun {
		return c.Source.Preview(), nil
	}
	return c.Source.Generator(db.Statement.Context)
}

// dropRepeats leaves each struct in the batch once. Two parents that share a new row hand it to GORM
// twice, and PostgreSQL refuses an upsert that reaches one row twice.
func dropRepeats(stmt *gorm.Statement, rows model.Rows) {
	seen := make(map[uintptr]bool, rows.Len())
	var firsts []int
	for i, row := range rows.All {
		if !seen[row.Identity()] {
			seen[row.Identity()] = true
			firsts = append(firsts, i)
		}
	}
	if len(firsts) < rows.Len() && !rows.At(0).IsMap() && rows.At(0).Identity() != 0 {
		stmt.ReflectValue = rows.Pick(firsts)
	}
}
