package create

import (
	"context"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
)

// upsert runs an INSERT that may meet stored rows, and then gives each struct the IDs of the row that it
// met, before any association is saved with an ID that no row has.
func (c *Callbacks) upsert(db *gorm.DB, st *state, conflict conflict, insert func(*gorm.DB)) {
	stmt := db.Statement
	rows, err := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	if db.AddError(err) != nil {
		return
	}
	table := catalog.TableOf(stmt)
	fields := st.filledOutsideKey()
	// A row that can conflict only on its own key has that key either way.
	keyIsRight := len(fields) == 0 && table.Dialect != dialect.MySQL && conflict.targetsKey(st.plan.Schema)
	if key := st.plan.Key(); key != nil {
		fields = slices.Insert(fields, 0, key)
	}
	if keyIsRight || len(fields) == 0 || rows.Len() == 0 || askForReturning(stmt, table, conflict, rows, fields) {
		st.send(db, conflict, insert)
		return
	}

	m := &matcher{db: db, table: table, fields: fields, target: conflict.target()}
	for i, row := range rows.All {
		m.pending = append(m.pending, &sentRow{index: i, row: row, sent: valueIn(fields[0], row)})
	}
	if st.send(db, conflict, insert); db.Error != nil {
		return
	}
	if err := c.match(m, st, conflict); err != nil {
		db.AddError(fmt.Errorf("gormflake: finding the rows of %s that the INSERT met: %w", stmt.Table, err))
	}
}

// askForReturning lets PostgreSQL name the stored rows itself, which it does for every row, in order, when
// every conflict ends in an update.
func askForReturning(stmt *gorm.Statement, table catalog.Table, conflict conflict, rows model.Rows, fields []*model.Field) bool {
	if table.Dialect != dialect.Postgres || !conflict.updates() || len(conflict.Where.Exprs) > 0 || rows.At(0).IsMap() ||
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

func (c *Callbacks) match(m *matcher, st *state, conflict conflict) error {
	stmt := m.db.Statement
	_, returning := stmt.Clauses["RETURNING"] // GORM then miscounts skipped rows
	counted := m.db.RowsAffected == int64(len(m.pending))
	// MySQL counts an updated row twice, and an unchanged one as 0 or, under clientFoundRows, as 1.
	if counted && !returning && !conflict.updates() && (m.table.Dialect != dialect.MySQL || !conflict.hasClause) {
		return nil
	}

	keys, err := c.Tables.UniqueKeys(stmt.Context, m.table, false)
	if err != nil && (len(st.fills) == 0 || counted && m.table.Dialect == dialect.MySQL) {
		return nil // nothing says that a row met another, and the check is only a second opinion
	}
	if err != nil {
		return err
	}
	onlyKey := len(m.fields) == 1 && m.fields[0].PrimaryKey
	if onlyKey && len(keys) <= 1 && !conflict.ignores() && (counted || conflict.updates() || len(st.fills) == 0) {
		return nil
	}

	if err := m.find(keys); err != nil || len(m.pending) == 0 {
		return err
	}
	// The table may have gained an index since its keys were read.
	if keys, err = c.Tables.UniqueKeys(stmt.Context, m.table, true); err != nil {
		return err
	}
	if err := m.find(keys); err != nil {
		return err
	}
	return st.dropUnmatched(m.pending, conflict)
}

// dropUnmatched deals with rows that were not inserted and whose stored twin cannot be found. As with
// AUTO_INCREMENT, a skipped row is left without an ID, unless other rows are about to refer to it.
func (st *state) dropUnmatched(rows []*sentRow, conflict conflict) error {
	unmatched := map[uintptr]bool{}
	for _, r := range rows {
		unmatched[r.row.Identity()] = true
	}
	var lost []fill
	for _, f := range st.fills {
		if !unmatched[f.row.Identity()] || st.plan.Key() == nil {
			continue
		}
		if f.field.PrimaryKey && (conflict.updates() || st.parent != nil || st.hasChildren(f.row)) {
			return fmt.Errorf("a new %s was not inserted, and no unique index on plain columns leads to a stored row: look the row up first, and save it with its ID", st.plan.Schema.Name)
		}
		lost = append(lost, f)
	}
	for _, f := range lost {
		restore(f.field, f.row, f.before)
	}
	return nil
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
