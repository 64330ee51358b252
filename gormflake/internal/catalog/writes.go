package catalog

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// AskTimeout bounds a question to a database other than the statement's, whose connections may all be taken.
const AskTimeout = 5 * time.Second

// CheckWrites makes GORM's INSERT and UPDATE refuse what a server can accept and store wrongly: an ID that is too
// large for its column, and a row that gets no key. It knows a table from its first write.
func (c *Cache) CheckWrites(db *gorm.DB) error {
	return statement.Wrap(db, c.checking, "gorm:create", "gorm:update")
}

func (c *Cache) checking(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		if db.Error != nil || db.DryRun || !c.Asks && !c.warm.Load() {
			next(db)
			return
		}
		w := &write{cache: c, stmt: db.Statement}
		w.ConnPool, w.Check = db.Statement.ConnPool, w.check
		statement.RunOn(db, w, next)
		if w.counted != "" && db.Error == nil && db.RowsAffected > 0 {
			db.AddError(w.checkKeyWasGiven())
		}
	}
}

// A write is the pool of one INSERT or UPDATE. It looks at the statement's values once GORM has gathered them, from
// whatever kind of struct or map, and before they are sent.
type write struct {
	statement.CheckedPool
	cache   *Cache
	stmt    *gorm.Statement
	table   Table
	alias   string // the table's, if the statement may have several
	counted string // the key, if it is left to a counter
}

func (w *write) check(ctx context.Context, _ string, _ []any) error {
	w.table = TableOf(w.stmt)
	w.table.Conn = w.ConnPool
	if !w.table.Dialect.Known() {
		return nil
	}
	if _, updates := w.stmt.Clauses["SET"]; updates && w.stmt.TableExpr != nil && w.table.Dialect == db.MySQL {
		return w.checkJoined(ctx)
	}
	return w.checkTable(ctx)
}

// checkJoined checks each table of an UPDATE on an expression, which on MySQL can write to several.
func (w *write) checkJoined(ctx context.Context) error {
	built := gorm.Statement{DB: w.stmt.DB}
	built.SQL.WriteString("SELECT 1 FROM ")
	w.stmt.TableExpr.Build(&built)
	text := built.SQL.String()
	query, _ := sqlparse.Parse(w.table.Dialect, text).Body.(*sqlparse.Query)
	if query == nil {
		return nil
	}
	for _, source := range sqlparse.Flatten(query.Selects[0].From) {
		_, name, end := sqlparse.SplitName(w.table.Dialect, text[source.Start:source.End])
		w.table.Conn, w.table.Name, w.table.Quoted = w.ConnPool, name, text[source.Start:source.Start+end]
		w.alias = source.Alias
		if err := w.checkTable(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) checkTable(ctx context.Context) error {
	columns, _ := w.cache.columns.Get(w.table.place())
	passes := columns != nil && w.misfit(columns) == nil && w.missingKey(columns) == ""
	if w.table.Quoted == "" || passes || columns == nil && !w.worthAsking() {
		return nil
	}
	// What is remembered may be out of date, so the columns are read again before a write is refused.
	if routed, ok := w.ConnPool.(interface {
		CatalogPool(quoted string) gorm.ConnPool
	}); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, AskTimeout)
		defer cancel()
		w.table.Conn = routed.CatalogPool(w.table.Quoted)
	}
	if !w.table.LockForWrite(ctx) {
		return nil
	}
	columns, err := w.cache.Columns(ctx, w.table)
	if err != nil {
		return fmt.Errorf("gormflake: checking the table %s: %w", w.table.Name, err)
	}
	if err := w.misfit(columns); err != nil {
		return err
	}
	return w.checkKey(ctx, columns)
}

// columnOf returns the column that a statement writes as name, t.name or `name`, or "" for another table's.
func (w *write) columnOf(written string) string {
	if !strings.ContainsAny(written, ".`\"") {
		return written
	}
	table, name, _ := sqlparse.SplitName(w.table.Dialect, written)
	if table != "" && w.alias != "" && !strings.EqualFold(table, w.alias) {
		return ""
	}
	return name
}

// worthAsking reports whether the columns of a table that is not known yet have to be read.
func (w *write) worthAsking() bool {
	if !w.cache.Asks {
		return false
	}
	if _, inserts := w.stmt.Clauses["VALUES"]; inserts && w.table.Dialect == db.MySQL {
		return true
	}
	for _, value := range w.values(func(string) bool { return true }) {
		if _, _, isID := w.asID(value); isID {
			return true
		}
	}
	return false
}

// values yields what the statement stores in the chosen columns.
func (w *write) values(chosen func(column string) bool) func(yield func(column string, value any) bool) {
	return func(yield func(string, any) bool) {
		inserted, _ := w.stmt.Clauses["VALUES"].Expression.(clause.Values)
		for i, column := range inserted.Columns {
			name := w.columnOf(column.Name)
			if !chosen(name) {
				continue
			}
			for _, row := range inserted.Values {
				if i < len(row) && !yield(name, row[i]) {
					return
				}
			}
		}
		set, _ := w.stmt.Clauses["SET"].Expression.(clause.Set)
		conflict, _ := w.stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
		for _, assignments := range [...]clause.Set{set, conflict.DoUpdates} {
			for _, a := range assignments {
				if name := w.columnOf(a.Column.Name); chosen(name) && !yield(name, a.Value) {
					return
				}
			}
		}
	}
}

// asID returns a value that is an ID by its type, or may be one by its size.
func (w *write) asID(value any) (id sqltype.ID, typed, isID bool) {
	switch v := value.(type) {
	case sqltype.ID, *sqltype.ID, sqltype.NullID, *sqltype.NullID:
		typed = true
	case []byte:
		return w.asID(string(v[:min(len(v), len("9223372036854775807")+1)]))
	case string:
		if len(v) < len("2147483648") || v[0] < '1' || v[0] > '9' {
			return 0, false, false // spares Parse an error for each short text
		}
	}
	id, ok := model.AsID(reflect.ValueOf(value))
	return id, typed, ok && (typed || id > math.MaxInt32)
}

var idName = regexp.MustCompile(`(?:^|_)(?i:id)$|[a-z]I[dD]$`)

// misfit returns an error for the first ID that its column would clamp, cut or round.
func (w *write) misfit(columns Columns) error {
	narrow := func(name string) bool {
		column := columns.Named(name)
		return column.Type != "" && column.Capacity < math.MaxInt64
	}
	for name, value := range w.values(narrow) {
		id, typed, isID := w.asID(value)
		column := columns.Named(name)
		if !isID || id.Int64() <= column.Capacity {
			continue
		}
		remedy := "make it a BIGINT"
		switch isFloat := db.IsFloat(column.Type); {
		case isFloat && !typed && !idName.MatchString(name):
			if !losesDigits(value, id.Int64(), column.Capacity) {
				continue
			}
			remedy += ", or pass a float64 if the value is no ID and may be rounded"
		case !isFloat && w.table.Dialect == db.MySQL:
			remedy += fmt.Sprintf(": gormflake migrate widen --dsn DSN --table %s --column %s", shell.Word(w.table.Name), shell.Word(columnWord(w.table.Name, name)))
		}
		return fmt.Errorf("%w: %s.%s is %s, which is too small for %d; %s", ErrUnfit, w.table.Name, name, column.Type, id, remedy)
	}
	return nil
}

// losesDigits reports whether a float column would round a value that is meant to be exact. Decimal types come as text, and may
// well be rounded, so text counts only beyond the integers that a double holds.
func losesDigits(value any, n, capacity int64) bool {
	if n/(n&-n) <= capacity { // the exponent takes the zero bits at its end
		return false
	}
	sent, _ := driver.DefaultParameterConverter.ConvertValue(value)
	_, isInteger := sent.(int64)
	return isInteger || n > 1<<53
}
