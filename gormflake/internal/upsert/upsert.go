package upsert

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
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	dbschema "github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// upsert runs an INSERT that may meet stored rows, and then gives each struct the IDs of the row that it
// met, before any association is saved with an ID that no row has.
func (in *Insert) upsert(tx *gorm.DB, insert func(*gorm.DB)) {
	stmt, conflict := tx.Statement, in.Conflict
	rows, err := model.RowsOf(stmt.ReflectValue, in.Plan.Schema)
	if tx.AddError(err) != nil {
		return
	}
	table := catalog.TableOf(stmt)
	fields := slices.DeleteFunc(in.filled(), func(f *model.Field) bool { return f.PrimaryKey })
	// A row that can conflict only on its own key has that key either way.
	keyIsRight := len(fields) == 0 && table.Dialect.HasConflictTarget() && conflict.TargetsKey(in.Plan.Schema)
	if key := in.Plan.Key(); key != nil {
		fields = slices.Insert(fields, 0, key)
	}
	m := &matcher{db: tx, table: table, conflict: conflict, fields: fields, counted: in.assigned()}
	if !in.assigned() {
		m.defaults = misplacedDefaults(stmt, table, in.Plan, rows)
	}
	if keyIsRight && m.defaults == nil || len(fields) == 0 || rows.Len() == 0 {
		in.Fills.Send(tx, insert)
		return
	}

	for i, row := range rows.All {
		m.pending = append(m.pending, &sentRow{index: i, row: row, sent: fields[0].Snapshot(row)})
	}
	original := stmt.Schema
	if m.defaults != nil {
		stmt.Schema = model.WithFields(original, m.defaults, func(f *schema.Field) { f.Readable = false })
	}
	returned := askForReturning(stmt, table, conflict, rows, fields)
	metByKeyOnly := false
	if m.defaults == nil && len(fields) == 1 && in.hasOnlyItsKey(stmt, table) {
		insert = in.watchingForOtherKeys(table, insert, &metByKeyOnly)
	}
	in.Fills.Send(tx, insert)
	// GORM turns an UpdateAll that has nothing to update into DoNothing.
	stmt.Schema, m.conflict.DoNothing = original, conflict.DoNothing || ConflictOf(stmt).DoNothing
	if tx.Error != nil || metByKeyOnly || returned && m.conflict.Updates() {
		return
	}
	if err := in.match(m); err != nil {
		tx.AddError(fmt.Errorf("gormflake: finding the rows of %s that the INSERT met: %w", stmt.Table, err))
	}
}

// hasOnlyItsKey reports whether the statement is MySQL's upsert, into a table that had no unique index but the filled
// primary key when it was last read.
func (in *Insert) hasOnlyItsKey(stmt *gorm.Statement, table catalog.Table) bool {
	if table.Dialect != db.MySQL || !in.Tables.Asks || in.Plan.Key() == nil || in.Conflict.ignores() || !in.guardsRepeats(table) {
		return false
	}
	keyed, _ := in.Tables.UniqueKeys(stmt.Context, table, false) // the look-up reports a failure
	return len(keyed.Indexes) == 1 && sameSet(KeyColumns(keyed.Indexes[0]), in.Plan.Schema.PrimaryFieldDBNames)
}

// watchingForOtherKeys wraps such an upsert, whose rows need no look-up unless the table has gained an index. A guard tells of that,
// and the upsert is then sent again without it.
func (in *Insert) watchingForOtherKeys(table catalog.Table, insert func(*gorm.DB), metByKeyOnly *bool) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		key := in.Plan.Key().DBName
		remove := in.guardMySQL(stmt, gorm.Expr("NOT (? <=> ?)", clause.Column{Name: key}, SentValue(table.Dialect, key)), otherKeyMark)
		refusal := statement.Untranslated(db, insert)
		remove()
		*metByKeyOnly = refusal == nil
		if refusal == nil || !strings.Contains(refusal.Error(), otherKeyMark) {
			return
		}
		if _, err := in.Tables.UniqueKeys(stmt.Context, table, true); err != nil || !table.Transactional(stmt.Context) {
			db.Error = fmt.Errorf("gormflake: %s has gained a unique index, and the upsert was stopped at a row that conflicts on it: %w", table.Name, cmp.Or(err, db.Error))
			return
		}
		statement.Rewind(db)
		insert(db)
	}
}

// misplacedDefaults returns the fields that GORM would read from RETURNING into the wrong structs: it
// takes the returned rows in order, and a skipped row returns none.
func misplacedDefaults(stmt *gorm.Statement, table catalog.Table, plan *model.Plan, rows model.Rows) []*model.Field {
	conflict := ConflictOf(stmt)
	_, own := stmt.Clauses["RETURNING"]
	skips := conflict.ignores() || table.Dialect.HasDoNothing() && (!conflict.Updates() || len(conflict.Where.Exprs) > 0)
	if own || !skips || rows.Len() < 2 || rows.At(0).IsMap() || plan.Key() == nil || !slices.Contains(stmt.BuildClauses, "RETURNING") {
		return nil
	}
	return readableDefaults(stmt.Schema)
}

// readableDefaults returns the fields that GORM reads back after an INSERT.
func readableDefaults(s *schema.Schema) (fields []*model.Field) {
	for _, f := range s.FieldsWithDefaultDBValue {
		if f.Readable {
			fields = append(fields, &model.Field{Field: f})
		}
	}
	return fields
}

// askForReturning lets PostgreSQL name the stored rows itself, which it does for every row, in order, when
// every conflict ends in an update.
func askForReturning(stmt *gorm.Statement, table catalog.Table, conflict Conflict, rows model.Rows, fields []*model.Field) bool {
	if table.Dialect != db.Postgres || !conflict.Updates() || len(conflict.Where.Exprs) > 0 || rows.At(0).IsMap() ||
		rows.At(0).Identity() == 0 || !slices.Contains(stmt.BuildClauses, "RETURNING") ||
		slices.ContainsFunc(fields, func(f *model.Field) bool { return !f.Readable }) {
		return false
	}
	if _, own := stmt.Clauses["RETURNING"]; own {
		return false
	}
	var returning clause.Returning
	for _, f := range slices.Concat(fields, readableDefaults(stmt.Schema)) {
		returning.Columns = append(returning.Columns, clause.Column{Name: f.DBName})
	}
	stmt.AddClause(returning)
	return true
}

func (in *Insert) match(m *matcher) error {
	stmt, conflict, mysql := m.db.Statement, m.conflict, m.table.Dialect == db.MySQL
	_, returning := stmt.Clauses["RETURNING"] // GORM then miscounts skipped rows
	counted := m.db.RowsAffected == int64(len(m.pending))
	// MySQL counts an updated row twice, and an unchanged one as 0 or, under clientFoundRows, as 1.
	if counted && !returning && !conflict.Updates() && (!mysql || !conflict.hasClause) && m.defaults == nil {
		return nil
	}

	m.values, _ = stmt.Clauses["VALUES"].Expression.(clause.Values)
	keyed, err := in.Tables.UniqueKeys(stmt.Context, m.table, false)
	if err != nil && m.defaults == nil && (len(in.filled()) == 0 || counted && mysql) {
		return nil // nothing says that a row met another, and the check is only a second opinion
	}
	if err != nil {
		return err
	}
	if len(keyed.Indexes) == 0 {
		keyed.Indexes = assumedKeys(conflict, in.Plan)
	}
	m.keyed = keyed
	if err := m.find(); err != nil || len(m.pending) == 0 {
		return err
	}
	// The table may have gained an index since its keys were read.
	present, err := in.Tables.UniqueKeys(stmt.Context, m.table, true)
	if err == nil && !reflect.DeepEqual(present, keyed) {
		m.keyed = present
		err = m.find()
	}
	if err != nil || len(m.pending) == 0 {
		return err
	}
	if m.counted { // GORM has read back the keys of the new rows
		if conflict.Updates() && slices.ContainsFunc(m.pending, func(r *sentRow) bool { return r.row.Identity() != 0 && in.Plan.Key().Unset(r.row) }) {
			return unmatchedError(in.Plan)
		}
		return nil
	}
	// INSERT IGNORE may have passed over a row for a repeated ID that the transaction's snapshot does not show.
	filled := in.Fills.Rows(in.Plan.Key())
	if primary := keyed.Indexes[0]; mysql && primary.Primary && statement.InTransaction(stmt) && len(filled) > 0 {
		found, err := m.lookUp(primary, slices.DeleteFunc(slices.Clone(m.pending), func(r *sentRow) bool { return !filled[r.row.Identity()] }), true)
		if len(found) > 0 {
			in.Fills.TakeBack(identities(m.pending))
			err = in.repeatError(m.table)
		}
		if err != nil {
			return err
		}
	}
	if in.OnVitess && len(keyed.Indexes) > 1 && !conflict.Updates() {
		return in.refuseDropped(m)
	}
	return in.dropUnmatched(m.pending, conflict)
}

// refuseDropped fails for the rows that vtgate has skipped for a lookup's entry whose row is gone.
func (in *Insert) refuseDropped(m *matcher) error {
	found, err := m.lookUp(m.keyed.Indexes[0], m.pending, true) // the row with its key may be newer than the snapshot
	if m.adopt(found); err != nil || len(m.pending) == 0 {
		return err
	}
	in.Fills.TakeBack(identities(m.pending))
	return vtgate.Dropped(m.table.Quoted)
}

// assumedKeys stand in for those of a view that the database does not explain. They at least show whether a row
// was inserted.
func assumedKeys(conflict Conflict, plan *model.Plan) []dbschema.Index {
	keys := []dbschema.Index{assumedKey(plan.Schema.PrimaryFieldDBNames, true)}
	if target := conflict.Target(); len(target) > 0 && !sameSet(target, plan.Schema.PrimaryFieldDBNames) {
		keys = append(keys, assumedKey(target, false))
	}
	return keys
}

// dropUnmatched deals with rows that were not inserted and for which no stored row can be found. As with
// AUTO_INCREMENT, a skipped row is left without an ID, unless other rows are about to refer to it.
func (in *Insert) dropUnmatched(rows []*sentRow, conflict Conflict) error {
	key := in.Plan.Key()
	if key == nil {
		return nil
	}
	filled := in.Fills.Rows(key)
	for _, r := range rows {
		if filled[r.row.Identity()] && (conflict.Updates() || in.IsAssociation || in.hasChildren(r.row)) {
			return unmatchedError(in.Plan)
		}
	}
	in.Fills.TakeBack(identities(rows))
	return nil
}

func identities(rows []*sentRow) map[uintptr]bool {
	set := map[uintptr]bool{}
	for _, r := range rows {
		set[r.row.Identity()] = true
	}
	return set
}

func unmatchedError(plan *model.Plan) error {
	return fmt.Errorf("a new %s was not inserted, and no unique index on plain columns leads to a stored row: look the row up first, and save it with its ID", plan.Schema.Name)
}

func (in *Insert) hasChildren(row model.Row) bool {
	r := &in.Plan.Schema.Relationships
	return !row.IsMap() && slices.ContainsFunc(slices.Concat(r.HasOne, r.HasMany, r.Many2Many), func(relation *schema.Relationship) bool {
		_, empty := relation.Field.ValueOf(context.Background(), row.Value)
		return !empty
	})
}
