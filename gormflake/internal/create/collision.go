package create

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/sqltype"
)

// This file is about a filled key on a table that still has its counter. One snowflake moves the counter to the
// generator's next ID, so a writer that leaves its key to the database can take an ID that the plugin is about to
// send. An upsert would then overwrite that writer's row.

// errCollision marks the error of an INSERT that met such a row, wrote nothing, and can be sent again.
var errCollision = errors.New("a new ID was already taken")

const (
	// collisionMark is in the message of the error that collisionGuard raises.
	collisionMark = "gormflake: the new ID is taken"
	errOutOfRange = 1690
)

func counterAdvice(ctx context.Context, table catalog.Table, key *model.Field) string {
	if table.Dialect != dialect.MySQL {
		return "restart this process once every writer has the plugin"
	}
	owner, _ := table.Owner(ctx, key.DBName) // of a view
	return fmt.Sprintf("while nothing writes, run: gormflake migrate all --dsn DSN --table %s; "+
		"on a live database, deploy with gormflake.WithHandover() and follow: gormflake migrate plan --dsn DSN --table %[1]s", shell.Word(cmp.Or(owner, "TABLE")))
}

// mayMeetCounter reports whether the statement's table has a counter for its key, or is not known. It logs a counter
// once. PostgreSQL's sequences pay no heed to the IDs that others insert.
func (c *Callbacks) mayMeetCounter(stmt *gorm.Statement, st *state, conflict conflict) bool {
	key, d := st.plan.Key(), dialect.Dialect(stmt.Dialector.Name())
	if key == nil || c.Handover && key.Source == nil || d != dialect.MySQL && d != dialect.SQLite {
		return false
	}
	// A plain INSERT fails by itself, and all that is at stake is a handover, which a sharded table cannot have.
	if !c.Tables.InUse() && !conflict.tolerated() {
		return st.placedBy == nil && !conflict.replaces()
	}
	table := catalog.TableOf(stmt)
	columns := c.Tables.KnownColumns(table)
	if columns == nil && (c.Source.Leases() || d == dialect.MySQL && conflict.tolerated() && st.filled(key)) {
		columns, _ = c.Tables.ColumnsForWrite(stmt.Context, table) // a mock refuses, and any other failure meets the INSERT too
	}
	if len(columns) == 0 {
		return !conflict.tolerated() && !conflict.replaces()
	}
	if !columns.Named(key.DBName).Counter {
		return false
	}
	if _, again := c.warned.LoadOrStore(table.Quoted, struct{}{}); !again && d == dialect.MySQL {
		slog.Warn("gormflake: the table still has AUTO_INCREMENT, so a writer that leaves its ID to the database can collide with the plugin and lose rows",
			"table", table.Name, "advice", counterAdvice(stmt.Context, table, key))
	}
	return true
}

// besideCounter wraps an INSERT so that it fails, whole, if a key that was just generated is already stored.
func (c *Callbacks) besideCounter(st *state, conflict conflict, insert func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		mysql, overwrites := dialect.Dialect(stmt.Dialector.Name()) == dialect.MySQL, conflict.tolerated() || conflict.replaces()
		if mysql && conflict.ignores() && !conflict.hasClause && c.insertIgnoring(db, st, insert) {
			return
		}
		if overwrites && mysql {
			st.guarded.Store(true)
			defer addCollisionGuard(stmt, st)()
		} else if overwrites && c.isStored(db, st) {
			db.AddError(fmt.Errorf("%w: the INSERT was not sent", catalog.ErrUnfit))
			c.reportCollision(db, st)
			return
		}
		refusal := untranslated(db, insert)
		if refusal == nil || st.repeats && !overwrites { // one struct twice in a batch is its own duplicate
			return
		}
		if mysql && namesNewKey(refusal, stmt, st) || !mysql && dialect.IsDuplicate(refusal) && !conflict.keepsEarlierRows() && c.isStored(db, st) {
			c.reportCollision(db, st)
		}
	}
}

// untranslated runs an INSERT, and returns its error as it was before GORM's TranslateError dropped the message.
func untranslated(db *gorm.DB, insert func(*gorm.DB)) error {
	if !db.TranslateError {
		insert(db)
		return db.Error
	}
	shared, own := db.Config, *db.Config
	own.TranslateError = false
	db.Config = &own
	insert(db)
	refusal := db.Error
	db.Config, db.Error = shared, nil
	db.AddError(refusal)
	return refusal
}

// newKeys returns the keys that the plugin has filled in the statement's rows, and whether that is all of them.
func newKeys(stmt *gorm.Statement, st *state) (keys []sqltype.ID, all bool) {
	key := st.plan.Key()
	filled := st.rowsFilled(key)
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema) // checked when they were filled
	for _, row := range rows.All {
		if id, ok := key.Get(row); ok && filled[row.Identity()] {
			keys = append(keys, id)
		}
	}
	return keys, len(keys) == rows.Len()
}

// addCollisionGuard gives MySQL's ON DUPLICATE KEY UPDATE a first assignment that changes nothing, except that it
// overflows if the row was met by a new key. That error is raised in every sql_mode, and under IGNORE. A plain INSERT
// ahead of the upsert would do too, but its shared locks make concurrent upserts deadlock. It returns how to take
// the assignment out again.
func addCollisionGuard(stmt *gorm.Statement, st *state) (remove func()) {
	keys, all := newKeys(stmt, st)
	if len(keys) == 0 {
		return func() {}
	}
	key := clause.Column{Name: st.plan.Key().DBName}
	met := gorm.Expr("? = VALUES(?)", key, key)
	if !all {
		met = gorm.Expr("? AND ? IN ?", met, key, keys)
	}
	guard := clause.Assignment{Column: key, Value: gorm.Expr("IF(?, 18446744073709551615 + LENGTH(CONCAT('"+collisionMark+"', ?)), ?)", met, key, key)}
	before, guarded := stmt.Clauses["ON CONFLICT"], conflictOf(stmt).OnConflict
	guarded.DoUpdates = slices.Concat(clause.Set{guard}, guarded.DoUpdates)
	stmt.AddClause(guarded)
	return func() { restoreClause(stmt, "ON CONFLICT", before) }
}

// namesNewKey reports whether MySQL's error is the guard's, or a duplicate of a new snowflake.
func namesNewKey(refusal error, stmt *gorm.Statement, st *state) bool {
	if dialect.MySQLNumber(refusal) == errOutOfRange {
		return strings.Contains(refusal.Error(), collisionMark)
	}
	if !dialect.IsDuplicate(refusal) || st.plan.SnowflakeKey() == nil {
		return false
	}
	keys, _ := newKeys(stmt, st)
	return slices.ContainsFunc(keys, func(id sqltype.ID) bool { return strings.Contains(refusal.Error(), id.String()) })
}

// isStored reports whether a SQLite table has one of the new keys. In a transaction no other writer can come between
// this answer and the INSERT.
func (c *Callbacks) isStored(db *gorm.DB, st *state) (found bool) {
	stmt := db.Statement
	table := catalog.TableOf(stmt)
	keys, _ := newKeys(stmt, st)
	if len(keys) == 0 || !table.LockForWrite(stmt.Context) {
		return false
	}
	list := make([]string, len(keys))
	for i, id := range keys {
		list[i] = id.String()
	}
	query := fmt.Sprintf("SELECT 1 FROM %s WHERE %s IN (%s) LIMIT 1", table.Quoted, table.Dialect.Quote(st.plan.Key().DBName), strings.Join(list, ","))
	_ = table.Query(stmt.Context, query, nil, func(*sql.Rows) error { // the INSERT meets the same failure
		found = true
		return nil
	})
	return found
}

// reportCollision explains the statement's error, and marks it if the database can take over.
func (c *Callbacks) reportCollision(db *gorm.DB, st *state) {
	stmt := db.Statement
	table := catalog.TableOf(stmt)
	columns, err := c.Tables.Columns(stmt.Context, table, true)
	if err != nil || !columns.Named(st.plan.Key().DBName).Counter {
		return // then two generators share a node
	}
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	cause := errCollision
	if st.placedBy != nil || st.plan.SnowflakeKey() == nil || copiesNewKey(stmt, st) || rows.Len() > 1 && !table.Transactional(stmt.Context) {
		cause = errors.New(cause.Error())
	}
	db.Error = fmt.Errorf("gormflake: in %s %w by a writer that uses the table's counter (%s): %w", table.Name, cause, counterAdvice(stmt.Context, table, st.plan.Key()), db.Error)
}

// copiesNewKey reports whether a hook has put a new key into another column. It could not do so in a handover, where
// the key is not known until after the INSERT.
func copiesNewKey(stmt *gorm.Statement, st *state) bool {
	key := st.plan.Key()
	rows, _ := model.RowsOf(stmt.ReflectValue, st.plan.Schema)
	filled := st.rowsFilled(key)
	for _, row := range rows.All {
		if !filled[row.Identity()] {
			continue
		}
		id, _ := key.Get(row)
		for _, f := range model.Wrap(st.plan.Schema.Fields) {
			value := reflect.Indirect(f.In(row))
			if f.DBName != "" && f.DBName != key.DBName && value.IsValid() && strings.Contains(fmt.Sprint(value), id.String()) {
				return true
			}
		}
	}
	return false
}
