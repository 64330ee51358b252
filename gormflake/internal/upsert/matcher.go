package upsert

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	dbschema "github.com/gormflake/gormflake/internal/schema"
)

// lookupChunk is how many rows one query looks for. SQLite allows 500 parts in a UNION.
const lookupChunk = 200

// A sentRow is a row of an INSERT.
type sentRow struct {
	index int
	row   model.Row
	sent  any // what it had in the first of the matcher's fields
}

// A storedRow has a pointer to the value of each of the matcher's fields, and then of its defaults.
type storedRow []any

// A matcher finds the stored row for each row of an INSERT, and copies its IDs.
type matcher struct {
	db       *gorm.DB
	table    catalog.Table
	keyed    dbschema.Table // its unique keys, and its columns
	conflict Conflict
	values   clause.Values // as GORM has sent them
	fields   []*model.Field
	defaults []*model.Field // to be read in place of RETURNING
	pending  []*sentRow
	// counted is true if the database assigns the key. GORM then deals out IDs as if every row were new.
	counted bool
}

// find tries the keys in the order in which the database would have met them.
func (m *matcher) find() error {
	rank := func(key dbschema.Index) int {
		switch {
		case m.table.Dialect.HasConflictTarget() && sameSet(KeyColumns(key), m.conflict.Target()):
			return 0
		case key.Primary:
			return 1
		case slices.ContainsFunc(KeyColumns(key), func(name string) bool { return m.position(name) < 0 }):
			return 3
		}
		return 2
	}
	keys := slices.Clone(m.keyed.Indexes)
	slices.SortStableFunc(keys, func(a, b dbschema.Index) int { return rank(a) - rank(b) })

	// In a MySQL transaction only a locking read sees past the snapshot. One that finds nothing locks a
	// gap, and so blocks other inserts: a plain read first says which key is worth the lock.
	snapshot := m.table.Dialect == db.MySQL && statement.InTransaction(m.db.Statement)
	for _, key := range keys {
		found, err := m.lookUp(key, m.pending, false)
		if snapshot && !key.Primary && err == nil {
			seen := slices.DeleteFunc(slices.Clone(m.pending), func(r *sentRow) bool { return found[r] == nil })
			found, err = m.lookUp(key, seen, true)
		}
		m.adopt(found)
		if err != nil {
			return err
		}
	}
	for _, key := range keys {
		if snapshot && !key.Primary {
			found, err := m.lookUp(key, m.pending, true)
			m.adopt(found)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *matcher) position(column string) int {
	return slices.IndexFunc(m.values.Columns, func(c clause.Column) bool { return c.Name == column })
}

// operands returns what a row sent for the key's columns. The database supplied the rest. With only some
// known, a lone match is still the row that was met, unless the INSERT also skips rows for other faults.
func (m *matcher) operands(key dbschema.Index, r *sentRow) map[string]any {
	known := map[string]any{}
	for _, name := range KeyColumns(key) {
		if i := m.position(name); i >= 0 {
			if expression, ok := m.values.Values[r.index][i].(clause.Expr); !ok || expression.SQL != "DEFAULT" {
				known[name] = m.values.Values[r.index][i]
			}
		}
	}
	if len(known) < len(KeyColumns(key)) && (key.Primary || m.conflict.ignores()) {
		return nil
	}
	return known
}

// lookUp returns the stored row of each row that has exactly one. Every row has a SELECT of its own in a
// UNION, so that the database decides what matches, by its own collation.
func (m *matcher) lookUp(key dbschema.Index, rows []*sentRow, lock bool) (map[*sentRow]storedRow, error) {
	start, end := "SELECT ", ""
	if lock {
		start, end = "(SELECT ", " LOCK IN SHARE MODE)"
	}
	columns := m.table.Dialect.QuoteAll("", columnNames(slices.Concat(m.fields, m.defaults)))

	found := map[*sentRow]storedRow{}
	for chunk := range slices.Chunk(rows, lookupChunk) {
		query := &gorm.Statement{DB: m.db, Context: m.db.Statement.Context}
		for i, r := range chunk {
			known := m.operands(key, r)
			if len(known) == 0 {
				continue
			}
			if query.SQL.Len() > 0 {
				query.SQL.WriteString(" UNION ALL ")
			}
			fmt.Fprintf(&query.SQL, "%s%d, %s FROM %s WHERE ", start, i, columns, m.table.Quoted)
			m.writeMatch(query, key, known)
			query.SQL.WriteString(end)
		}
		if err := m.read(query, chunk, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (m *matcher) read(query *gorm.Statement, chunk []*sentRow, found map[*sentRow]storedRow) error {
	if query.SQL.Len() == 0 {
		return nil
	}
	return db.ScanRows(query.Context, m.table.Conn, func(rows *sql.Rows) error {
		var number int
		var stored storedRow
		for _, f := range m.fields {
			stored = append(stored, reflect.New(reflect.PointerTo(f.IndirectFieldType)).Interface())
		}
		for _, f := range m.defaults {
			stored = append(stored, f.NewValuePool.Get())
		}
		if err := rows.Scan(append([]any{&number}, stored...)...); err != nil {
			return err
		}
		if _, second := found[chunk[number]]; second {
			stored = nil
		}
		found[chunk[number]] = stored
		return nil
	}, query.SQL.String(), query.Vars...)
}

func (m *matcher) adopt(found map[*sentRow]storedRow) {
	m.pending = slices.DeleteFunc(m.pending, func(r *sentRow) bool {
		// The application's own RETURNING may have put another row in this one's place.
		if found[r] != nil && r.row.Identity() != 0 && (m.counted || reflect.DeepEqual(m.fields[0].Snapshot(r.row), r.sent)) {
			m.copyInto(r.row, found[r])
		}
		return found[r] != nil
	})
}

func (m *matcher) copyInto(row model.Row, stored storedRow) {
	for i, f := range m.fields {
		if value := reflect.ValueOf(stored[i]).Elem(); value.IsNil() {
			f.Clear(row)
		} else if held := reflect.Indirect(f.In(row)); !held.IsValid() || fmt.Sprint(held) != fmt.Sprint(value.Elem()) {
			f.Assign(row, value.Elem())
		}
	}
	ctx := m.db.Statement.Context
	for i, f := range m.defaults {
		if _, zero := f.ValueOf(ctx, row.Value); zero {
			m.db.AddError(f.Field.Set(ctx, row.Value, stored[len(m.fields)+i]))
		}
	}
}

func columnNames(fields []*model.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.DBName)
	}
	return names
}
