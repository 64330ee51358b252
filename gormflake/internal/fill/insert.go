package fill

import (
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/gormflake/internal/upsert"
)

// prepare makes the statement one that inserts the IDs and leaves them alone afterwards.
func (c *Callbacks) prepare(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		st := stateOf(db.Statement)
		if st == nil || db.Error != nil {
			c.spread(db, next)
			return
		}
		if db.AddError(c.finishFilling(db, st)) != nil {
			return
		}
		if st.plan.SnowflakeKey() != nil && st.placedBy == nil {
			c.withHandover(db, st, func() { c.insertFilled(db, st, next) })
		} else {
			c.insertFilled(db, st, next)
		}
	}
}

func (c *Callbacks) insertFilled(db *gorm.DB, st *state, insert func(*gorm.DB)) {
	stmt := db.Statement
	original, selects := stmt.Schema, stmt.Selects
	if original != nil {
		stmt.Schema = insertSchema(stmt, st)
	}
	if len(selects) > 0 {
		stmt.Selects = selectFilled(selects, st)
	}
	if st.assigned() {
		handover.ReturnKey(stmt, st.plan.Key())
		defer handover.PutUnsetLast(stmt, st.plan)()
	}
	st.sending = true
	if c.spread(db, insert) {
		st.written = nil
	}
	st.sending = false
	stmt.Schema, stmt.Selects = original, selects
}

func (c *Callbacks) spread(db *gorm.DB, insert func(*gorm.DB)) (undone bool) {
	if c.Router != nil {
		return c.Router.Spread(db, insert)
	}
	insert(db)
	return false
}

// finishFilling runs after the model's hooks, which may have cleared an ID or omitted its column.
func (c *Callbacks) finishFilling(db *gorm.DB, st *state) error {
	plan := st.plan
	st.late = true
	if len(plan.Auto) > 0 && (plan.Schema.BeforeCreate || plan.Schema.BeforeSave || st.shardKey != nil) {
		if err := c.fill(db, st); err != nil {
			return err
		}
	}
	if plan.Borrowed == nil {
		return nil
	}
	rows, err := model.RowsOf(db.Statement.ReflectValue, plan.Schema)
	if plan.Borrowed.AnyUnset(rows) {
		return fmt.Errorf(`gormflake: %s.%s is zero. It is also a foreign key, so it is not filled: set it, or tag it gormflake:"auto"`, plan.Schema.Name, plan.Borrowed.Name)
	}
	return err
}

func insertSchema(stmt *gorm.Statement, st *state) *schema.Schema {
	s := st.plan.Insert
	if len(st.plan.Auto) == 0 {
		return s
	}
	if st.assigned() {
		s = st.assigner.CountedSchema(s, st.plan.Key())
	}
	// UpdateAll would replace the number that a stored row already has with the new one.
	if upsert.ConflictOf(stmt).UpdateAll {
		if numbers := st.filledOutsideKey(); len(numbers) > 0 {
			keepStoredNumbers(stmt, st, numbers)
			s = model.WithFields(s, numbers, func(f *schema.Field) { f.Updatable = false })
		}
	}
	// GORM cannot scan RETURNING into a slice of maps.
	switch stmt.Dest.(type) {
	case []map[string]any, *[]map[string]any:
		if len(s.FieldsWithDefaultDBValue) > 0 {
			s = model.WithFields(s, nil, nil)
			s.FieldsWithDefaultDBValue = nil
		}
	}
	return s
}

// keepStoredNumbers updates a field in those rows of a batch only that came with a value of their own.
func keepStoredNumbers(stmt *gorm.Statement, st *state, numbers []*model.Field) {
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	conflict := upsert.ConflictOf(stmt).OnConflict
	selected, restricted := stmt.SelectAndOmitColumns(true, true)
	for _, f := range numbers {
		var fresh []any
		for _, done := range st.fills() {
			if done.field == f {
				fresh = append(fresh, f.Snapshot(done.row))
			}
		}
		if update, named := selected[f.DBName]; len(fresh) >= rows.Len() || !update && (named || restricted) {
			continue
		}
		sent := upsert.SentValue(statement.Dialect(stmt), f.DBName)
		stored := clause.Column{Table: clause.CurrentTable, Name: f.DBName}
		conflict.DoUpdates = append(slices.Clip(conflict.DoUpdates), clause.Assignment{
			Column: clause.Column{Name: f.DBName}, Value: gorm.Expr("CASE WHEN ? IN ? THEN ? ELSE ? END", sent, fresh, stored, sent),
		})
	}
	stmt.AddClause(conflict)
}

func (st *state) filled(f *model.Field) bool {
	return slices.ContainsFunc(st.fills(), func(done fill) bool { return done.field == f })
}

func (st *state) filledOutsideKey() (fields []*model.Field) {
	for _, f := range st.plan.Auto {
		if !f.PrimaryKey && st.filled(f) {
			fields = append(fields, f)
		}
	}
	return fields
}

// selectFilled adds the filled columns to a Select, whose array other statements may share.
func selectFilled(selects []string, st *state) []string {
	selects = slices.Clone(selects)
	for _, f := range st.plan.Auto {
		if f.PrimaryKey || st.filled(f) {
			selects = append(selects, f.DBName)
		}
	}
	if st.plan.Shard != nil {
		selects = append(selects, st.plan.Shard.DBName)
	}
	return selects
}

// write wraps GORM's INSERT into one database.
func (c *Callbacks) write(insert func(*gorm.DB)) func(*gorm.DB) {
	return func(tx *gorm.DB) {
		stmt := tx.Statement
		st := stateOf(stmt)
		if tx.Error == nil && !tx.DryRun && tx.AddError(c.checkTable(stmt, st)) != nil {
			return
		}
		if st == nil || tx.Error != nil || tx.DryRun {
			insert(tx)
			return
		}
		if tx.AddError(stmt.Context.Err()) != nil {
			return
		}
		conflict, insert := upsert.ConflictOf(stmt), insert
		if st.assigned() {
			insert = st.assigner.KeepingMapKeys(st.plan, insert)
		} else if st.needsSpace(stmt) && !st.ordered && !statement.Dialect(stmt).HasOneWriter() {
			defer handover.PutHighestFirst(stmt, st.plan, st.Rows(st.plan.Key()))()
		}
		if len(st.plan.Auto) > 0 && (conflict.Tolerated() || conflict.Replaces() || st.assigner.Mode == handover.BesideCounter) {
			in := upsert.Insert{
				Tables: c.Tables, Plan: st.plan, Conflict: conflict, Assigner: st.assigner, Fills: st,
				GuardColumn: st.plan.Auto[0].DBName, IsAssociation: st.parent != nil, HasTwice: st.repeats,
			}
			if c.Assignable != nil {
				in.GuardColumn, in.OnVitess = c.Assignable(st.plan.Schema), true
			}
			in.Run(tx, insert)
		} else {
			st.Send(tx, insert)
		}
		if stmt.Schema == nil && tx.Error == nil {
			setInsertID(stmt, st.plan)
		}
	}
}

// checkTable makes sure that the table has room for the model's IDs. A model with no state may still have a foreign key that holds some.
func (c *Callbacks) checkTable(stmt *gorm.Statement, st *state) (err error) {
	var plan *model.Plan
	if st == nil {
		plan, err = c.planOf(stmt)
	} else if !st.assigned() {
		plan = st.plan
	}
	if plan == nil || !c.Tables.Asks {
		return err
	}
	return c.Tables.CheckOnce(stmt.Context, catalog.TableOf(stmt), plan)
}

// Send runs the INSERT, and notes whether its rows may now exist.
func (st *state) Send(db *gorm.DB, insert func(*gorm.DB)) {
	rows := db.Statement.ReflectValue
	insert(db)
	if db.Error == nil || upsert.ConflictOf(db.Statement).KeepsEarlierRows() || !rejected(db.Error) && !neverSent(db.Error) {
		st.markWritten(rows)
	}
}

// setInsertID corrects what GORM has put there, which is the counter's value and need not be the row's ID.
func setInsertID(stmt *gorm.Statement, plan *model.Plan) {
	key := plan.Key()
	if key == nil {
		return
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, plan.Schema)
	for _, row := range rows.All {
		delete(row.Map(), handover.InsertID)
		if id, ok := key.Get(row); ok && id != 0 {
			row.Map()[handover.InsertID] = id.Int64()
		}
	}
}
