package create

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
)

// upsert runs an INSERT that may meet stored rows, and then gives each struct the IDs of the row that it
// met, before any association is saved with an ID that no row has.
func (c *Callbacks) upsert(tx *gorm.DB, st *state, conflict conflict, insert func(*gorm.DB)) {
	stmt := tx.Statement
	rows, err := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	if tx.AddError(err) != nil {
		return
	}
	table := catalog.TableOf(stmt)
	fields := st.filledOutsideKey()
	// A row that can conflict only on its own key has that key either way.
	keyIsRight := len(fields) == 0 && table.Dialect != db.MySQL && conflict.targetsKey(st.plan.Schema)
	if key := st.plan.Key(); key != nil {
		fields = slices.Insert(fields, 0, key)
	}
	m := &matcher{db: tx, table: table, conflict: conflict, fields: fields, counted: st.assigned}
	if !st.assigned {
		m.defaults = misplacedDefaults(stmt, table, st.plan, rows)
	}
	if keyIsRight && m.defaults == nil || len(fields) == 0 || rows.Len() == 0 {
		st.send(tx, conflict, insert)
		return
	}

	for i, row := range rows.All {
		m.pending = append(m.pending, &sentRow{index: i, row: row, sent: valueIn(fields[0], row)})
	}
	original := stmt.Schema
	if m.defaults != nil {
		stmt.Schema = model.WithFields(original, model.Wrap(m.defaults), func(f *schema.Field) { f.Readable = false })
	}
	returned := askForReturning(stmt, table, conflict, rows, fields)
	metByKeyOnly := false
	if m.defaults == nil && len(fields) == 1 && c.hasOnlyItsKey(stmt, table, st, conflict) {
		insert = c.watchingForOtherKeys(table, insert, &metByKeyOnly)
	}
	st.send(tx, conflict, insert)
	// GORM turns an UpdateAll that has nothing to update into DoNothing.
	stmt.Schema, m.conflict.DoNothing = original, conflict.DoNothing || conflictOf(stmt).DoNothing
	if tx.Error != nil || metByKeyOnly || returned && m.conflict.updates() {
		return
	}
	if err := c.match(m, st); err != nil {
		tx.AddError(fmt.Errorf("gormflake: finding the rows of %s that the INSERT met: %w", stmt.Table, err))
	}
}

// hasOnlyItsKey reports whether the statement is MySQL's upsert, into a table that had no unique index but the filled
// primary key when it was last read.
func (c *Callbacks) hasOnlyItsKey(stmt *gorm.Statement, table catalog.Table, st *state, conflict conflict) bool {
	if table.Dialect != db.MySQL || !c.Tables.Asks || st.plan.Key() == nil || conflict.ignores() || !c.guardsRepeats(stmt, table, conflict) {
		return false
	}
	keys, _ := c.Tables.UniqueKeys(stmt.Context, table, false) // the look-up reports a failure
	return len(keys) == 1 && sameSet(keys[0].Names(), st.plan.Schema.PrimaryFieldDBNames)
}

// watchingForOtherKeys wraps such an upsert, whose rows need no look-up unless the table has gained an index. A guard tells of that,
// and the upsert is then sent again without it.
func (c *Callbacks) watchingForOtherKeys(table catalog.Table, insert func(*gorm.DB), metByKeyOnly *bool) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		key := stateOf(stmt).plan.Key().DBName
		remove := c.guardMySQL(stmt, gorm.Expr("NOT (? <=> ?)", clause.Column{Name: key}, sentValue(table.Dialect, key)), otherKeyMark)
		refusal := untranslated(db, insert)
		remove()
		*metByKeyOnly = refusal == nil
		if refusal == nil || !strings.Contains(refusal.Error(), otherKeyMark) {
			return
		}
		if _, err := c.Tables.UniqueKeys(stmt.Context, table, true); err != nil || !table.Transactional(stmt.Context) {
			db.Error = fmt.Errorf("gormflake: %s has gained a unique index, and the upsert was stopped at a row that conflicts on it: %w", table.Name, cmp.Or(err, db.Error))
			return
		}
		Rewind(db)
		insert(db)
	}
}

// misplacedDefaults returns the fields that GORM would read from RETURNING into the wrong structs: it
// takes the returned rows in order, and a skipped row returns none.
func misplacedDefaults(stmt *gorm.Statement, table catalog.Table, plan *model.Plan, rows model.Rows) (fields []*schema.Field) {
	conflict := conflictOf(stmt)
	_, own := stmt.Clauses["RETURNING"]
	skips := conflict.ignores() || table.Dialect != db.MySQL && (!conflict.updates() || len(conflict.Where.Exprs) > 0)
	if own || !skips || rows.Len() < 2 || rows.At(0).IsMap() || plan.Key() == nil || !slices.Contains(stmt.BuildClauses, "RETURNING") {
		return nil
	}
	for _, f := range stmt.Schema.FieldsWithDefaultDBValue {
		if f.Readable {
			fields = append(fields, f)
		}
	}
	return fields
}

// askForReturning lets PostgreSQL name the stored rows itself, which it does for every row, in order, when
// every conflict ends in an update.
func askForReturning(stmt *gorm.Statement, table catalog.Table, conflict conflict, rows model.Rows, fields []*model.Field) bool {
	if table.Dialect != db.Postgres || !conflict.updates() || len(conflict.Where.Exprs) > 0 || rows.At(0).IsMap() ||
		rows.At(0).Identity() == 0 || !slices.Contains(stmt.BuildClauses, "RETURNING") ||
		slices.ContainsFunc(fields, func(f *model.Field) bool { return !f.Readable }) {
		return false
	}
	if _, own := stmt.Clauses["RETURNING"]; own {
		return false
	}
	var returning clause.Returning
	for _, f := range fields {
		returning.Columns = append(returning.Columns, clause.Column{Name: f.DBName})
	}
	for _, f := range stmt.Schema.FieldsWithDefaultDBValue {
		if f.Readable {
			returning.Columns = append(returning.Columns, clause.Column{Name: f.DBName})
		}
	}
	stmt.AddClause(returning)
	return true
}

func (c *Callbacks) match(m *matcher, st *state) error {
	stmt, conflict, mysql := m.db.Statement, m.conflict, m.table.Dialect == db.MySQL
	_, returning := stmt.Clauses["RETURNING"] // GORM then miscounts skipped rows
	counted := m.db.RowsAffected == int64(len(m.pending))
	// MySQL counts an updated row twice, and an unchanged one as 0 or, under clientFoundRows, as 1.
	if counted && !returning && !conflict.updates() && (!mysql || !conflict.hasClause) && m.defaults == nil {
		return nil
	}

	keys, err := c.Tables.UniqueKeys(stmt.Context, m.table, false)
	if err != nil && m.defaults == nil && (len(st.fills()) == 0 || counted && mysql) {
		return nil // nothing says that a row met another, and the check is only a second opinion
	}
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		keys = assumedKeys(m, st.plan)
	}
	if err := m.find(keys); err != nil || len(m.pending) == 0 {
		return err
	}
	// The table may have gained an index since its keys were read.
	present, err := c.Tables.UniqueKeys(stmt.Context, m.table, true)
	if err == nil && !reflect.DeepEqual(present, keys) {
		err = m.find(present)
	}
	if err != nil || len(m.pending) == 0 {
		return err
	}
	if m.counted { // GORM has read back the keys of the new rows
		if conflict.updates() && slices.ContainsFunc(m.pending, func(r *sentRow) bool { return r.row.Identity() != 0 && st.plan.Key().Unset(r.row) }) {
			return noTwin(st.plan)
		}
		return nil
	}
	// INSERT IGNORE may have passed over a row for a repeated ID that the transaction's snapshot does not show.
	if mysql && keys[0].Primary && inTransaction(stmt) && st.filled(st.plan.Key()) {
		filled := st.rowsFilled(st.plan.Key())
		values, _ := stmt.Clauses["VALUES"].Expression.(clause.Values)
		found, err := m.lookUp(keys[0], values, slices.DeleteFunc(slices.Clone(m.pending), func(r *sentRow) bool { return !filled[r.row.Identity()] }), true)
		if len(found) > 0 {
			st.undoWhere(func(f fill) bool {
				return slices.ContainsFunc(m.pending, func(r *sentRow) bool { return r.row.Identity() == f.row.Identity() })
			})
			err = repeatError(st, m.table)
		}
		if err != nil {
			return err
		}
	}
	return st.dropUnmatched(m.pending, conflict)
}

// assumedKeys stand in for those of a view that the database does not explain. They at least show whether a row
// was inserted.
func assumedKeys(m *matcher, plan *model.Plan) []catalog.UniqueKey {
	keys := []catalog.UniqueKey{m.table.AssumedKey(plan.Schema.PrimaryFieldDBNames, true)}
	if target := m.conflict.target(); len(target) > 0 && !sameSet(target, plan.Schema.PrimaryFieldDBNames) {
		keys = append(keys, m.table.AssumedKey(target, false))
	}
	return keys
}

// dropUnmatched deals with rows that were not inserted and whose stored twin cannot be found. As with
// AUTO_INCREMENT, a skipped row is left without an ID, unless other rows are about to refer to it.
func (st *state) dropUnmatched(rows []*sentRow, conflict conflict) error {
	unmatched := map[uintptr]bool{}
	for _, r := range rows {
		unmatched[r.row.Identity()] = true
	}
	var lost []fill
	for _, f := range st.fills() {
		if !unmatched[f.row.Identity()] || st.plan.Key() == nil {
			continue
		}
		if f.field.PrimaryKey && (conflict.updates() || st.parent != nil || st.hasChildren(f.row)) {
			return noTwin(st.plan)
		}
		lost = append(lost, f)
	}
	for _, f := range lost {
		restore(f.field, f.row, f.before)
	}
	return nil
}

func noTwin(plan *model.Plan) error {
	return fmt.Errorf("a new %s was not inserted, and no unique index on plain columns leads to a stored row: look the row up first, and save it with its ID", plan.Schema.Name)
}

func (st *state) hasChildren(row model.Row) bool {
	r := &st.plan.Schema.Relationships
	for _, relation := range slices.Concat(r.HasOne, r.HasMany, r.Many2Many) {
		if row.IsMap() {
			break
		}
		if _, empty := relation.Field.ValueOf(context.Background(), row.Value); !empty {
			return true
		}
	}
	return false
}
