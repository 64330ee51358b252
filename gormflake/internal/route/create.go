package route

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/sqltype"
)

// ShardKey returns the field by which the statement's rows are placed, for a model that has no tag to say
// so. It puts the model on record first, before the statement's transaction holds any connection.
func (r *Router) ShardKey(stmt *gorm.Statement, s *schema.Schema) (*model.Field, error) {
	if stmt.DryRun {
		return nil, nil
	}
	place, err := r.learn(stmt.Context, r.viewOf(stmt.ConnPool), s)
	if name := insertedTable(stmt); err == nil && place.sharded && r.table(name) == nil {
		_, err = r.claim(stmt.Context, s, name)
	}
	if t := r.table(insertedTable(stmt)); t != nil && err == nil {
		if f := s.FieldsByDBName[t.Key.Name]; f != nil {
			return &model.Field{Field: f}, nil
		}
	}
	return nil, err
}

// Accepts reports whether a new shard key suits the statement: any does, unless it is pinned.
func (r *Router) Accepts(stmt *gorm.Statement, key sqltype.ID) bool {
	pin := r.viewOf(stmt.ConnPool).pin
	return pin == unpinned || pin == r.DatabaseOf(key)
}

func insertedTable(stmt *gorm.Statement) string {
	if insert, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok && insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		return insert.Table.Name
	}
	return stmt.Table
}

// Spread runs an INSERT in the databases of its rows. It reports whether a failure has undone rows that
// some database had accepted.
func (r *Router) Spread(db *gorm.DB, insert func(*gorm.DB)) (undone bool) {
	stmt := db.Statement
	if db.DryRun || db.Error != nil {
		insert(db)
		return false
	}
	v, err := r.viewFor(stmt)
	if db.AddError(err) != nil {
		return false
	}
	t := r.table(insertedTable(stmt))
	if t == nil {
		runOn(db, &homeInsert{v}, insert)
		return false
	}
	rows, err := model.RowsOf(stmt.ReflectValue, stmt.Schema)
	if err == nil && rows.Len() == 0 {
		err = gorm.ErrEmptySlice
	}
	if db.AddError(err) != nil {
		return false
	}
	first, groups, err := v.group(stmt, t, rows)
	if err == nil {
		err = v.checkUpsert(stmt, t, first)
	}
	if db.AddError(err) != nil {
		return false
	}
	if groups != nil {
		return v.split(db, rows, groups, insert)
	}
	conn, err := v.conn(first, true, v.prepared)
	if db.AddError(err) == nil {
		runOn(db, &shardInsert{conn, v, first}, insert)
	}
	return false
}

// group returns the database of the first row and, if others go elsewhere, the rows of each database.
func (v *view) group(stmt *gorm.Statement, t *table, rows model.Rows) (first int, groups map[int][]int, err error) {
	if v.foreign != nil {
		return 0, nil, foreignError(t.Name)
	}
	if len(stmt.Selects)+len(stmt.Omits) > 0 {
		selected, restricted := stmt.SelectAndOmitColumns(true, false)
		if inserted, named := selected[t.Key.Name]; !inserted && (named || restricted) {
			return 0, nil, fmt.Errorf("%w for the table %s: Select or Omit leaves %s out of the INSERT", ErrNoShardKey, t.Name, t.Key.Name)
		}
	}
	var old []newRow
	for i, row := range rows.All {
		keys := newRow{key: columnIn(stmt.Schema, row, t.Key.Name), id: columnIn(stmt.Schema, row, t.ID.Name)}
		// A zero key is one that nobody set, unless it is that of a stored row.
		keys.key.known = keys.key.known && (keys.key.id != 0 || keys.id.known && keys.id.id <= t.Floor && keys.id.id != 0)
		database, err := v.place(t, keys)
		if err != nil {
			return 0, nil, err
		}
		if t.id != "" && keys.id.id <= t.Floor {
			old = append(old, keys)
		}
		if i == 0 {
			first = database
		}
		if groups == nil && database != first {
			groups = map[int][]int{}
			for earlier := range i {
				groups[first] = append(groups[first], earlier)
			}
		}
		if groups != nil {
			groups[database] = append(groups[database], i)
		}
	}
	if old != nil {
		err = v.checkOldIDs(stmt.Context, t, old)
	}
	return first, groups, err
}

func columnIn(s *schema.Schema, row model.Row, column string) operand {
	var value reflect.Value
	if s == nil {
		value = reflect.ValueOf(row.Map()[column])
	} else if f := s.FieldsByDBName[column]; f != nil && f.Creatable {
		value = (&model.Field{Field: f}).In(row)
	}
	id, known := model.AsID(value)
	return operand{id: id, known: known}
}

// split sends each database its rows. Hooks and associations stay with the whole statement, and run once.
func (v *view) split(db *gorm.DB, rows model.Rows, groups map[int][]int, insert func(*gorm.DB)) (undone bool) {
	stmt, now := db.Statement, db.NowFunc()
	databases := slices.Sorted(maps.Keys(groups))
	parts := make([]*gorm.DB, len(databases))
	for i, database := range databases {
		parts[i] = db.Session(&gorm.Session{Initialized: true, NowFunc: func() time.Time { return now }})
		part := parts[i].Statement
		part.ReflectValue = rows.Pick(groups[database])
		part.Dest, part.BuildClauses, part.Result = part.ReflectValue.Addr().Interface(), stmt.BuildClauses, nil
		if c, ok := part.Clauses["ON CONFLICT"].Expression.(clause.OnConflict); ok {
			c.DoUpdates, c.Columns = slices.Clip(c.DoUpdates), slices.Clip(c.Columns) // GORM appends to them
			part.AddClause(c)
		}
	}
	err := v.each(stmt.Context, databases, true, func(i int, conn gorm.ConnPool) error {
		part, start := parts[i], time.Now()
		part.Statement.ConnPool = &shardInsert{conn, v, databases[i]}
		insert(part)
		part.Logger.Trace(stmt.Context, start, func() (string, int64) {
			text, vars := part.Statement.SQL.String(), part.Statement.Vars
			if filter, ok := part.Logger.(gorm.ParamsFilter); ok {
				text, vars = filter.ParamsFilter(stmt.Context, text, vars...)
			}
			return part.Explain(text, vars...), part.RowsAffected
		}, part.Error)
		return part.Error
	})
	if err != nil {
		db.AddError(err)
		// With a transaction of its own the statement has committed, and only it knows how that went.
		return v.tx != nil || slices.ContainsFunc(parts, func(part *gorm.DB) bool { return part.Error != nil })
	}
	db.RowsAffected = 0
	for i, part := range parts {
		db.RowsAffected += part.RowsAffected
		copyReturned(part.Statement.ReflectValue, rows, groups[databases[i]])
	}
	if stmt.Result != nil {
		stmt.Result.RowsAffected = db.RowsAffected
	}
	return false
}

// copyReturned copies back the new structs that GORM makes for RETURNING *.
func copyReturned(part reflect.Value, rows model.Rows, indexes []int) {
	for i, index := range indexes {
		if row := rows.At(index); part.Len() == len(indexes) && !row.IsMap() && row.CanAddr() && part.Index(i).Pointer() != row.Identity() {
			row.Set(part.Index(i).Elem())
		}
	}
}

// A shardInsert is the pool of an INSERT whose rows have been placed, and of the look-ups around it.
type shardInsert struct {
	gorm.ConnPool
	view     *view
	database int
}

// Database tells the catalogue which database its answers are about.
func (s *shardInsert) Database() int { return s.database }

// InTransaction tells an upsert whether it reads from a snapshot.
func (s *shardInsert) InTransaction() bool {
	_, ok := s.ConnPool.(gorm.TxCommitter)
	return ok
}

func (s *shardInsert) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if err := s.view.refuseSubquery(text); err != nil {
		return nil, err
	}
	return s.ConnPool.ExecContext(ctx, text, args...)
}

func (s *shardInsert) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if err := s.view.refuseSubquery(text); err != nil {
		return nil, err
	}
	return s.ConnPool.QueryContext(ctx, text, args...)
}

func (v *view) refuseSubquery(text string) error {
	if v.pin != unpinned || !strings.HasPrefix(text, "INSERT") || !hasSelect(text) {
		return nil
	}
	if shape := v.router.shapes.Parse(text); shape.Nested {
		return noKey(shape.Names[slices.Index(shape.Names, "into")+1], shape.Obstacle)
	}
	return nil
}

// hasSelect spares most INSERTs, which can be long, from being parsed.
func hasSelect(text string) bool {
	for i := 0; i+6 <= len(text); i++ {
		if text[i]|0x20 == 's' && strings.EqualFold(text[i:i+6], "select") {
			return true
		}
	}
	return false
}

// A homeInsert is the pool of an INSERT into a table that is not sharded.
type homeInsert struct{ *view }

// InTransaction tells an upsert whether it reads from a snapshot.
func (h *homeInsert) InTransaction() bool { return h.tx != nil || h.foreign != nil }
