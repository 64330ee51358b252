package fill

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// maxAncestors bounds a chain of unsaved parents, which a cycle of pointers makes endless.
const maxAncestors = 32

// fillChildren gives each row an ID in the slot of its shard key. Before the hooks, a row whose key is
// not known yet is left for later. After them it is refused, and an ID whose key has changed is replaced.
func (c *Callbacks) fillChildren(db *gorm.DB, st *state, f *model.Field, rows model.Rows) error {
	var own map[uintptr]bool
	for _, row := range rows.All {
		unset := f.Unset(row)
		if !unset && !st.late {
			continue
		}
		// One slot has only 32 IDs a millisecond, so a large batch waits here.
		if err := db.Statement.Context.Err(); err != nil {
			return err
		}
		key, err := c.shardKeyOf(db, st, st.shardKey, row, 0)
		if err != nil {
			return err
		}
		if id, _ := f.Get(row); !unset {
			if key == 0 || shard.Slot(id) == shard.Slot(key) {
				continue
			}
			if own == nil {
				own = st.Rows(f)
			}
			if !own[row.Identity()] {
				continue // the application's own ID, which the router judges
			}
		}
		if key == 0 && st.late {
			if err := st.missingKey(row); c.Router == nil || !c.Router.RehearsalAllows(db.Statement, err) {
				return err
			}
		}
		if key != 0 || st.late {
			if err := c.fillIn(db, st.add, f, row, key); err != nil {
				return err
			}
			if st.ordered { // a child's ID cannot be given to another row, so each takes a tick
				id, _ := f.Get(row)
				c.skipTick(db, id)
			}
		}
	}
	return nil
}

func (st *state) missingKey(row model.Row) error {
	if plan.OperandIn(st.shardKey.In(row)).Text && !st.shardKey.Unset(row) {
		return fmt.Errorf("%w for the table %s: %s must be a decimal ID, and a new row has other text there", plan.ErrNoShardKey, st.stmt.Table, st.shardKey.Name)
	}
	return fmt.Errorf("%w for the table %s: %s is zero, and the ID has to be in its slot. Set it, or create the row through its parent",
		plan.ErrNoShardKey, st.stmt.Table, st.shardKey.Name)
}

// fillIn gives a row an ID in the slot of key, or in any if key is 0.
func (c *Callbacks) fillIn(db *gorm.DB, note func(fill), f *model.Field, row model.Row, key sqltype.ID) error {
	if row.Identity() == 0 {
		return errByValue
	}
	g, err := c.generator(db)
	if err != nil {
		return err
	}
	var id sqltype.ID
	if key == 0 {
		id, err = g.Next()
	} else {
		id, err = g.NextIn(shard.Slot(key))
	}
	if err == nil {
		note(fill{f, row, f.Snapshot(row)})
		f.Set(row, id)
	}
	return err
}

// shardKeyOf returns what a row's shard key will be when it is inserted, or 0. Until GORM has saved a
// belongs-to parent, that is the parent's key, which may have to be filled ahead of its time.
func (c *Callbacks) shardKeyOf(db *gorm.DB, st *state, key *model.Field, row model.Row, depth int) (sqltype.ID, error) {
	parent, parentKey := parentOf(key, row)
	if st.late || parentKey == nil || depth > maxAncestors {
		id, _ := key.Get(row)
		return id, nil
	}
	plan, err := c.Plans.Of(parentKey.Schema)
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(plan.Auto, func(f *model.Field) bool { return f.Field == parentKey })
	if at >= 0 && plan.Auto[at].Unset(parent) && plan.Auto[at].Source == nil {
		if err := c.fillParent(db, st, plan, plan.Auto[at], parent, depth); err != nil {
			return 0, err
		}
	}
	id, _ := (&model.Field{Field: parentKey}).Get(parent)
	return id, nil
}

// fillParent gives a belongs-to parent its key ahead of its own statement, if the key is the plugin's to give and its slot is known.
func (c *Callbacks) fillParent(db *gorm.DB, st *state, plan *model.Plan, key *model.Field, parent model.Row, depth int) error {
	a, err := c.Assigners.ForParent(db, plan)
	if err != nil || a.Mode == handover.ByDatabase {
		return err
	}
	var slotOf sqltype.ID
	if key == plan.ChildKey() {
		if slotOf, err = c.shardKeyOf(db, st, plan.Shard, parent, depth+1); slotOf == 0 {
			return err
		}
	}
	fill := func() (sqltype.ID, error) {
		err := c.fillIn(db, st.addEarly, key, parent, slotOf)
		id, _ := key.Get(parent)
		return id, err
	}
	if a.NeedsSpace(db.Statement) {
		return c.inOwnTick(db, a, fill)
	}
	_, err = fill()
	return err
}

// parentOf returns the struct that a foreign key belongs to, if the row holds one, and its key.
func parentOf(foreignKey *model.Field, row model.Row) (model.Row, *schema.Field) {
	for _, relation := range foreignKey.Schema.Relationships.BelongsTo {
		for _, ref := range relation.References {
			if ref.ForeignKey != foreignKey.Field || row.IsMap() {
				continue
			}
			if parent := (&model.Field{Field: relation.Field}).In(row); parent.IsValid() && !parent.IsZero() {
				return model.Row{Value: reflect.Indirect(parent)}, ref.PrimaryKey
			}
		}
	}
	return model.Row{}, nil
}

func (st *state) addEarly(f fill) { st.early = append(st.early, f) }

// claimEarly takes over the IDs that a child filled for this statement's rows.
func (st *state) claimEarly(rows model.Rows) {
	for child := st.parent; child != nil; child = child.parent {
		if len(child.early) == 0 {
			continue
		}
		mine := identities(rows)
		child.early = slices.DeleteFunc(child.early, func(f fill) bool {
			claimed := mine[f.row.Identity()] && f.field.Schema == st.plan.Schema
			if claimed {
				st.add(f)
			}
			return claimed
		})
	}
}

// claimShared takes over the IDs of rows that are also in the batch of a statement which has not sent them yet, as when one new
// row belongs to another. They are new to this statement, and stored by the time of that one. It reports whether there are any.
func (st *state) claimShared(rows model.Rows) (found bool) {
	for outer := st.parent; outer != nil; outer = outer.parent {
		if outer.late || outer.plan.Schema != st.plan.Schema {
			continue
		}
		mine := identities(rows)
		outer.listed = slices.DeleteFunc(outer.fills(), func(f fill) bool {
			if mine[f.row.Identity()] {
				st.add(f)
				found = true
			}
			return mine[f.row.Identity()]
		})
	}
	return found
}

func identities(rows model.Rows) map[uintptr]bool {
	set := make(map[uintptr]bool, rows.Len())
	for _, row := range rows.All {
		set[row.Identity()] = true
	}
	return set
}
