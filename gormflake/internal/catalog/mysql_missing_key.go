package catalog

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// ErrNoCounter says that an INSERT was not sent, because it leaves its key to a counter that the table lacks.
var ErrNoCounter = errors.New("has no AUTO_INCREMENT")

const noCounterAdvice = `, so the row would get the ID 0: make the field a sqltype.ID, or tag it gormflake:"auto"`

// missingKey returns the integer key that a MySQL INSERT leaves to the database, if the database has nothing to give.
// Outside strict mode, and under IGNORE, the server then stores 0.
func (w *write) missingKey(columns Columns) string {
	inserted, inserts := w.stmt.Clauses["VALUES"].Expression.(clause.Values)
	if !inserts || w.table.Dialect != db.MySQL {
		return ""
	}
	var key string
	if s := w.stmt.Schema; s == nil {
		key = columns.soleKey()
	} else if f := s.PrioritizedPrimaryField; f != nil && f.AutoIncrement {
		key = f.DBName
	}
	if key == "" || !leavesOut(inserted, key, w.stmt.Schema != nil) {
		return ""
	}
	column := columns.Named(key)
	if column.Counter {
		w.counted = key
	}
	if _, filled := w.cache.filled.Load(w.table.place()); filled || !column.required() || !strings.Contains(column.Type, "int") {
		return ""
	}
	return key
}

// leavesOut reports whether some row has no value for a column. For a model with a counter, 0 is none.
func leavesOut(inserted clause.Values, column string, counted bool) bool {
	at := slices.IndexFunc(inserted.Columns, func(c clause.Column) bool { return strings.EqualFold(c.Name, column) })
	return at < 0 || slices.ContainsFunc(inserted.Values, func(row []any) bool {
		expression, _ := row[at].(clause.Expr)
		id, isID := model.AsID(reflect.ValueOf(row[at]))
		return row[at] == nil || expression.SQL == "DEFAULT" || counted && isID && id == 0
	})
}

// checkKey refuses an INSERT that would store the key 0. A trigger may supply the key, and so may the sequences of
// Vitess and TiDB.
func (w *write) checkKey(ctx context.Context, columns Columns) error {
	key := w.missingKey(columns)
	if key == "" {
		return nil
	}
	session, err := db.LastRow(ctx, w.table.Conn, "SELECT VERSION() AS version, @@sql_mode AS mode, @@version_comment AS comment")
	if err != nil || session == nil {
		return err
	}
	version, mode := session[0], session[1]
	supplied := db.IsVitess(version, session[2]) || strings.Contains(version, "TiDB")
	if !supplied {
		triggers, err := w.table.Triggers(ctx)
		if err != nil {
			return err
		}
		supplied = slices.ContainsFunc(triggers, func(trigger schema.Program) bool { return mayAssign(trigger, key) })
	}
	if supplied {
		w.cache.filled.Store(w.table.place(), struct{}{})
		return nil
	}
	// A strict server judges for itself, and knows of the triggers that this account cannot see.
	insert, _ := w.stmt.Clauses["INSERT"].Expression.(clause.Insert)
	if strings.Contains(mode, "STRICT_") && !strings.Contains(strings.ToUpper(insert.Modifier), "IGNORE") {
		return nil
	}
	return fmt.Errorf("%w: %s.%s %w%s", ErrUnfit, w.table.Name, key, ErrNoCounter, noCounterAdvice+
		". If a trigger supplies the key, grant this account TRIGGER or use a strict sql_mode")
}

// mayAssign reports whether one of the application's triggers may give a new row its key. One that the account may not read may.
func mayAssign(trigger schema.Program, key string) bool {
	return trigger.On == "INSERT" && trigger.Timing == "BEFORE" && !strings.HasPrefix(trigger.Name, "gormflake_") &&
		(trigger.Body == "" || sqlparse.NamesNew(sqlparse.Tokens(db.MySQL, trigger.Body), key))
}

// checkKeyWasGiven notices a counter that has been dropped since the columns were read. The error undoes the row,
// unless there is no transaction.
func (w *write) checkKeyWasGiven() error {
	s := w.stmt.Schema
	if s == nil || !s.PrioritizedPrimaryField.Readable {
		return nil
	}
	key := &model.Field{Field: s.PrioritizedPrimaryField}
	rows, _ := model.RowsOf(w.stmt.ReflectValue, s) // rows of another type have no key to look at
	if rows.Len() == 0 || !key.Unset(rows.At(rows.Len()-1)) {
		return nil
	}
	columns, err := w.cache.Columns(w.stmt.Context, w.table)
	if err != nil || w.missingKey(columns) == "" {
		return err
	}
	if err := w.checkKey(w.stmt.Context, columns); !errors.Is(err, ErrNoCounter) {
		return err
	}
	return fmt.Errorf("%w: %s.%s has lost its AUTO_INCREMENT%s", ErrUnfit, w.table.Name, w.counted, noCounterAdvice)
}
