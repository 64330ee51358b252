package catalog

import (
	"database/sql"
	"math"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type note struct {
	ID   sqltype.ID
	Text string
}

func onMySQL(t *testing.T) *gorm.DB {
	dialector := mysql.New(mysql.Config{SkipInitializeWithVersion: true})
	return must.Get(gorm.Open(dialector, &gorm.Config{DryRun: true, DisableAutomaticPing: true}))(t)
}

func newCache(t *testing.T) *Cache {
	return &Cache{Plans: new(model.Registry), Source: must.Get(source.Fixed(1, nil))(t), Asks: true}
}

func TestWhichTableAStatementWrites(t *testing.T) {
	tx := onMySQL(t)
	for want, named := range map[[3]string]*gorm.DB{ // name, quoted, qualifier
		{"notes", "`notes`", "`notes`"}:             tx.Table("notes"),
		{"notes", "`old`.`notes`", "`old`.`notes`"}: tx.Table("old.notes"),
		{"notes", "notes", "n"}:                     tx.Table("notes AS n"),
		{"other", "`other`", "`other`"}:             tx.Table("notes").Clauses(clause.Insert{Table: clause.Table{Name: "other"}}),
	} {
		table := TableOf(named.Statement)
		must.Equal(t, [3]string{table.Name, table.Quoted, Qualifier(named.Statement)}, want)
	}
}

func TestWhichValuesAreTooLargeForTheirColumns(t *testing.T) {
	const big = 1 << 57
	for name, c := range map[string]struct {
		column, columnType string
		value              any
		refused            bool
	}{
		"an ID in a BIGINT":          {"user_id", "bigint", sqltype.ID(big), false},
		"an ID in an INT":            {"user_id", "int", sqltype.ID(big), true},
		"an old ID in an INT":        {"user_id", "int", sqltype.ID(math.MaxInt32), false},
		"digits in a short text":     {"code", "varchar(10)", "144115188075855872", true},
		"words in a short text":      {"code", "varchar(10)", "a text that is too long", false},
		"a measure in a float":       {"bytes", "double", int64(big), false},
		"an integer that is rounded": {"bytes", "double", uint64(big + 1), true},
		"digits that are rounded":    {"bytes", "double", "144115188075855873", true},
		"a young ID in a FLOAT":      {"bytes", "float", sql.NullInt64{Int64: 1<<40 + 1, Valid: true}, true},
		"a young ID in a DOUBLE":     {"bytes", "double", int64(1<<40 + 1), false},
		"a small integer in a FLOAT": {"bytes", "float", 1<<24 + 1, false},
		"a decimal in a FLOAT":       {"bytes", "float", "5000000001", false},
		"a float64 in a FLOAT":       {"bytes", "float", float64(1<<40 + 1), false},
		"a float with an ID's name":  {"userID", "double", int64(big), true},
		"a column of another table":  {"other.user_id", "int", sqltype.ID(big), false},
		"a column of the same table": {"n.`user_id`", "int", sqltype.ID(big), true},
	} {
		t.Run(name, func(t *testing.T) {
			stmt := onMySQL(t).Table("notes").Clauses(clause.Set{{Column: clause.Column{Name: c.column}, Value: c.value}}).Statement
			w := &write{stmt: stmt, table: TableOf(stmt), alias: "n"}
			column := &Column{schema.Column{Type: c.columnType}, db.MySQL.Capacity(c.columnType)}
			err := w.misfit(Columns{"user_id": column, "code": column, "bytes": column, "userid": column})
			if c.refused {
				must.Be(t, err, ErrUnfit, "is "+c.columnType, "make it a BIGINT")
				must.Equal(t, strings.Contains(err.Error(), "gormflake migrate widen"), !db.IsFloat(c.columnType))
			} else {
				must.OK(t, err)
			}
		})
	}
}

func TestWhenAnInsertLeavesItsKeyOut(t *testing.T) {
	rowWith := func(value any) clause.Values {
		return clause.Values{Columns: []clause.Column{{Name: "ID"}}, Values: [][]any{{7}, {value}}}
	}
	must.Equal(t, leavesOut(rowWith(8), "id", true), false)
	must.Equal(t, leavesOut(rowWith(8), "other", true), true)
	must.Equal(t, leavesOut(rowWith(nil), "id", false), true)
	must.Equal(t, leavesOut(rowWith(gorm.Expr("DEFAULT")), "id", false), true)
	must.Equal(t, leavesOut(rowWith(0), "id", true), true)
	must.Equal(t, leavesOut(rowWith(0), "id", false), false)
}

func TestWhichTriggersMaySupplyAKey(t *testing.T) {
	before := func(name, body string) schema.Program {
		return schema.Program{Name: name, On: "INSERT", Timing: "BEFORE", Body: body}
	}
	must.Equal(t, mayAssign(before("own", "SET NEW.id = 5"), "id"), true)
	must.Equal(t, mayAssign(before("unreadable", ""), "id"), true)
	must.Equal(t, mayAssign(before("own", "SET NEW.text = 'id'"), "id"), false)
	must.Equal(t, mayAssign(before("gormflake_fence_notes", "SET NEW.id = 5"), "id"), false)
}

func TestATableIsAcceptedOnceItIsCorrected(t *testing.T) {
	tx, cache := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{}), newCache(t)
	pool, plan := gormtest.Pool(t, tx), must.Get(cache.Plans.Parse(tx, &note{}))(t)
	check := func(statements ...string) error {
		testdb.Exec(t, pool, statements...)
		return cache.CheckOnce(t.Context(), TableOf(tx.Table("notes").Statement), plan)
	}
	must.Be(t, check("CREATE TABLE notes (id REAL PRIMARY KEY)"), ErrUnfit, "notes.id is real", "make it a BIGINT")
	must.Be(t, check("DROP TABLE notes", "CREATE TABLE notes (id BIGINT PRIMARY KEY)", "INSERT INTO notes VALUES (9000000000000000000)"), ErrUnfit, "ahead of the generator")
	must.OK(t, check("DELETE FROM notes"))
	must.OK(t, check("INSERT INTO notes VALUES (9000000000000000000)")) // the pass is remembered
}

func TestAWriteIsRefusedOnlyByTheColumnsAsTheyAreNow(t *testing.T) {
	tx := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
	must.OK(t, newCache(t).CheckWrites(tx))
	pool := gormtest.Pool(t, tx)
	write := func() error { return tx.Table("likes").Create(map[string]any{"note_id": sqltype.ID(1<<57 + 1)}).Error }

	testdb.Exec(t, pool, "CREATE TABLE likes (note_id REAL)")
	must.Be(t, write(), ErrUnfit, "likes.note_id")
	must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM likes"), 0)

	testdb.Exec(t, pool, "DROP TABLE likes", "CREATE TABLE likes (note_id BIGINT)")
	must.OK(t, write())
	must.Equal(t, testdb.Value[int64](t, pool, "SELECT note_id FROM likes"), 1<<57+1)
}
