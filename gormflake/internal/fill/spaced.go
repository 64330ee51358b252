package fill

import (
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
	"github.com/gormflake/gormflake/sqltype"
)

// needsSpace reports whether the statement's keys have to stay out of a counter's reach.
func (st *state) needsSpace(stmt *gorm.Statement) bool {
	return st.plan.SnowflakeKey() != nil && st.assigner.NeedsSpace(stmt)
}

// fillSpaced is fillField for a key that needs space.
func (c *Callbacks) fillSpaced(db *gorm.DB, st *state, key *model.Field, rows model.Rows) error {
	if !key.AnyUnset(rows) && st.shardKey == nil {
		return c.fillField(db, st, key, rows)
	}
	st.ordered = st.ordered || st.assigner.KeepsRowOrder(db.Statement, upsert.ConflictOf(db.Statement).Tolerated())
	return c.inOwnTick(db, st.assigner, func() (sqltype.ID, error) {
		err := c.fillField(db, st, key, rows)
		return st.highestKey(), err
	})
}

// highestKey returns the highest key that the plugin has filled for the statement.
func (st *state) highestKey() (highest sqltype.ID) {
	for _, done := range st.fills() {
		if done.field == st.plan.Key() {
			id, _ := done.field.Get(done.row)
			highest = max(highest, id)
		}
	}
	return highest
}

func (c *Callbacks) inOwnTick(tx *gorm.DB, a handover.Assigner, fill func() (sqltype.ID, error)) error {
	g, err := c.generator(tx)
	if err != nil {
		return err
	}
	return a.InOwnTick(g, fill)
}

func (c *Callbacks) skipTick(tx *gorm.DB, last sqltype.ID) {
	if g, err := c.generator(tx); err == nil { // the next ID meets the error
		handover.SkipTick(g, last)
	}
}
