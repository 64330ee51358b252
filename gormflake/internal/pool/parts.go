package pool

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A batch is a Create whose rows are sent in parts. Hooks and associations stay with the whole statement, and run once.
type batch struct {
	view      *view
	db        *gorm.DB
	rows      model.Rows
	placement session.NewRows
	insert    func(*gorm.DB)
	now       time.Time
	// whole is the statement as one database would have got it.
	whole *gorm.Statement

	// sent are the parts that a database has accepted, and done counts their rows.
	sent []part
	done int
}

// A part is a Create of the rows at some positions.
type part struct {
	db   *gorm.DB
	rows []int
}

func (b *batch) build() error {
	db := b.copy()
	db.DryRun = true
	b.insert(db)
	b.whole = db.Statement
	return db.Error
}

// split sends each database its rows.
func (b *batch) split() (undone bool, err error) {
	if err := b.build(); err != nil {
		return false, err
	}
	stmt, placed := b.db.Statement, &b.placement
	return b.end(b.view.Write(stmt.Context, placed.Snapshot, placed.Slots(), func(d *cluster.Database, slots placement.Slots, conn session.Conn) error {
		if d != placed.First() { // that one may have been retired, and have had no indexes to show
			if err := b.view.checkUpsert(stmt, placed.Table, d, nil); err != nil {
				return err
			}
		}
		return b.send(d, placed.Rows(slots), conn)
	}))
}

// send runs the INSERT of some rows, and returns the driver's own error.
func (b *batch) send(d *cluster.Database, rows []int, conn session.Conn) error {
	pool := &shardInsert{ConnPool: conn, view: b.view, database: d}
	var err error
	if len(rows) == b.rows.Len() {
		db, shared := b.db, b.db.Config
		db.Config = b.config()
		statement.RunOn(db, pool, b.insert)
		db.Config, db.Error, err = shared, nil, db.Error
	} else {
		db := b.partOf(rows)
		statement.RunOn(db, pool, b.insert)
		if err = db.Error; err == nil {
			b.sent = append(b.sent, part{db, rows})
		}
	}
	if err != nil {
		return cmp.Or(pool.suspect, err)
	}
	b.view.Saw(d, pool.suspect)
	b.done += len(rows)
	return nil
}

// config gives every part the same time, and leaves errors as the driver made them.
func (b *batch) config() *gorm.Config {
	own := *b.db.Config
	own.TranslateError, own.NowFunc = false, func() time.Time { return b.now }
	return &own
}

// partOf returns a Create like the batch's, of some of its rows.
func (b *batch) partOf(rows []int) *gorm.DB {
	db := b.copy()
	picked := b.rows.Pick(rows)
	db.Statement.ReflectValue, db.Statement.Dest = picked, picked.Addr().Interface()
	return db
}

func (b *batch) copy() *gorm.DB {
	db := b.db.Session(&gorm.Session{Initialized: true})
	stmt := db.Statement
	db.Config, stmt.ReflectValue, stmt.BuildClauses, stmt.Result = b.config(), b.db.Statement.ReflectValue, b.db.Statement.BuildClauses, nil
	if c, ok := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict); ok {
		c.DoUpdates, c.Columns = slices.Clip(c.DoUpdates), slices.Clip(c.Columns) // GORM appends to them
		stmt.AddClause(c)
	}
	return db
}

// end gives the statement the results of its parts. It reports whether an error has undone them.
func (b *batch) end(err error) (bool, error) {
	db := b.db
	b.view.Ran(nil, sqlparse.InsertFacts)
	if stmt := db.Statement; stmt.SQL.Len() == 0 { // for the logger and other plugins
		stmt.SQL.WriteString(b.whole.SQL.String())
		stmt.Vars = b.whole.Vars
	}
	if err != nil {
		// After the last part only a commit can fail, and only its error says how that went.
		return b.done < b.rows.Len(), translated(db, err)
	}
	if b.sent != nil {
		db.RowsAffected = 0
	}
	for _, p := range b.sent {
		db.RowsAffected += p.db.RowsAffected
		copyReturned(p.db.Statement.ReflectValue, b.rows, p.rows)
	}
	if db.Statement.Result != nil {
		db.Statement.Result.RowsAffected = db.RowsAffected
	}
	return false, nil
}

// copyReturned copies back the new structs that GORM makes for RETURNING *.
func copyReturned(part reflect.Value, rows model.Rows, indexes []int) {
	for i, index := range indexes {
		if row := rows.At(index); part.Len() == len(indexes) && !row.IsMap() && row.CanAddr() && part.Index(i).Pointer() != row.Identity() {
			row.Set(part.Index(i).Elem())
		}
	}
}
