package create

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
)

// lookupChunk is how many rows one query looks for. SQLite allows 500 parts in a UNION.
const lookupChunk = 200

// A sentRow is a row of an INSERT.
type sentRow struct {
	index int
	row   model.Row
	sent  any // what it had in the first of the matcher's fields
}

// A matcher finds the stored row for each row of an INSERT, and copies its IDs.
type matcher struct {
	db      *gorm.DB
	table   catalog.Table
	fields  []*model.Field
	target  []string // the columns that the statement expects to conflict
	pending []*sentRow
}

// find tries the primary key, then the statement's conflict target, then the other unique keys.
func (m *matcher) find(keys []catalog.UniqueKey) error {
	rank := func(key catalog.UniqueKey) int {
		switch {
		case key.Primary:
			return 0
		case sameSet(key.Names(), m.target):
			return 1
		}
		return 2
	}
	keys = slices.Clone(keys)
	slices.SortStableFunc(keys, func(a, b catalog.UniqueKey) int { return rank(a) - rank(b) })
	for _, key := range keys {
		// The stored row may be newer than the transaction's snapshot, and only a locking read sees it.
		// But a locking read of an ID that is missing would block every insert at the end of the table.
		if err := m.findBy(key, !key.Primary); err != nil {
			return err
		}
	}
	return nil
}

func (m *matcher) findBy(key catalog.UniqueKey, lock bool) error {
	values, _ := m.db.Statement.Clauses["VALUES"].Expression.(clause.Values)
	var positions []int
	for _, name := range key.Names() {
		position := slices.IndexFunc(values.Columns, func(c clause.Column) bool { return c.Name == name })
		if position < 0 {
			return nil // the database supplied this column
		}
		positions = append(positions, position)
	}

	var missing []*sentRow
	for chunk := range slices.Chunk(m.pending, lookupChunk) {
		query := &gorm.Statement{DB: m.db, Context: m.db.Statement.Context}
		for i, r := range chunk {
			m.writeSelect(query, i, lock, func() {
				key.WriteMatch(query, func(column int) any { return values.Values[r.index][positions[column]] })
			})
		}
		found, err := m.read(query, len(chunk))
		if err != nil {
			return err
		}
		for i, r := range chunk {
			if found[i] == nil {
				missing = append(missing, r)
			} else {
				m.adopt(r, found[i])
			}
		}
	}
	m.pending = missing
	return nil
}

// writeSelect adds one row's look-up to a UNION. Each row has its own, so that the database decides
// what matches, by its own collation.
func (m *matcher) writeSelect(query *gorm.Statement, number int, lock bool, writeCondition func()) {
	start, end := "SELECT ", ""
	if lock && m.table.Dialect == dialect.MySQL {
		start, end = "(SELECT ", " LOCK IN SHARE MODE)"
	}
	if number > 0 {
		query.SQL.WriteString(" UNION ALL ")
	}
	fmt.Fprint(&query.SQL, start, number)
	for _, f := range m.fields {
		query.SQL.WriteString(", " + m.table.Dialect.Quote(f.DBName))
	}
	query.SQL.WriteString(" FROM " + m.table.Quoted + " WHERE ")
	writeCondition()
	query.SQL.WriteString(end)
}

// read returns, for each look-up, a pointer to each field's stored value.
func (m *matcher) read(query *gorm.Statement, count int) ([][]reflect.Value, error) {
	found := make([][]reflect.Value, count)
	err := m.table.Query(query.Context, query.SQL.String(), query.Vars, func(rows *sql.Rows) error {
		var number int
		targets, stored := []any{&number}, make([]reflect.Value, len(m.fields))
		for i, f := range m.fields {
			target := reflect.New(reflect.PointerTo(f.IndirectFieldType))
			targets, stored[i] = append(targets, target.Interface()), target.Elem()
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		found[number] = stored
		return nil
	})
	return found, err
}

func (m *matcher) adopt(r *sentRow, stored []reflect.Value) {
	// The application's own RETURNING may have put another row in this one's place.
	if r.row.Identity() == 0 || !reflect.DeepEqual(valueIn(m.fields[0], r.row), r.sent) {
		return
	}
	for i, f := range m.fields {
		id, isID := f.Get(r.row)
		storedID, _ := model.AsID(stored[i])
		switch {
		case stored[i].IsNil():
			f.Clear(r.row)
		case !isID || id != storedID:
			f.Assign(r.row, stored[i].Elem())
		}
	}
}
