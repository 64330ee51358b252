package gormflake_test

import (
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// A reply refers to notes, and declares no association.
type reply struct {
	ID      sqltype.ID
	NoteID  sqltype.ID
	QuoteID sqltype.NullID
	UserID  uint
	Ref     string
	Paid    int64
}

const replies = "CREATE TABLE replies (id BIGINT PRIMARY KEY, note_id INT, quote_id DOUBLE, user_id INT UNSIGNED, ref VARCHAR(11), paid FLOAT)"

func TestValueThatDoesNotFitIsRefused(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		database := server.New(t).With("sql_mode=%27%27")
		db, pool := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &Note{}), database.Open(t)
		testdb.Exec(t, pool, replies)
		big, small := createNote(t, db), reply{NoteID: 7, Ref: "13800138000", Paid: 1 << 40}
		must.OK(t, gormflake.Check(db, &reply{}))
		must.OK(t, db.Create(&small).Error)
		must.OK(t, db.Table("notes, replies").Where("1 = 1").Update("text", big.String()).Error)

		refused := reply{NoteID: big}
		stored := func() *gorm.DB { return db.Model(&reply{ID: small.ID}) }
		checked := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithNode(1)))
		must.OK(t, gormflake.Check(checked, &reply{}))
		for column, results := range map[string][]*gorm.DB{
			"note_id": {
				db.Create(&refused),
				checked.Create(&reply{NoteID: big}),
				db.Create(&[]reply{{}, {NoteID: big}}),
				db.Table("replies").Create(map[string]any{"note_id": big.Int64()}),
				db.Save(&reply{ID: small.ID, NoteID: big}),
				db.Clauses(clause.OnConflict{DoUpdates: clause.Assignments(map[string]any{"note_id": big})}).Create(&reply{ID: small.ID}),
				stored().Update("NoteID", big),
				stored().Update("replies.note_id", big),
				stored().Update("`note_id`", []byte(big.String())),
				db.Table("notes n JOIN replies r ON 1 = 1").Where("1 = 1").Update("r.note_id", big),
				stored().UpdateColumns(map[string]any{"note_id": &big}),
				use(t, gormtest.Open(t, database, gorm.Config{PrepareStmt: true}), gormflake.Plugin).Table("replies").Where("1 = 1").Update("note_id", big),
			},
			"quote_id": {db.Create(&reply{QuoteID: sqltype.NullID{ID: big, Valid: true}})},
			"user_id":  {stored().Updates(reply{UserID: uint(big)})},
			"ref":      {db.Create(&reply{Ref: big.String()})},
		} {
			for _, result := range results {
				must.Be(t, result.Error, gormflake.ErrUnfitTable, "replies."+column, big.String())
			}
		}
		must.Equal(t, refused.ID, 0)
		must.Equal(t, testdb.Column[string](t, pool, "SELECT CONCAT(note_id, ' ', user_id) FROM replies"), []string{"7 0"})

		testdb.Exec(t, pool, "ALTER TABLE replies MODIFY note_id BIGINT")
		must.OK(t, db.Create(&refused).Error)
	})
}

func TestIDIsNotRoundedInAFloatColumn(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := open(t, server, &Note{})
		testdb.Exec(t, gormtest.Pool(t, db), "CREATE TABLE links (note_id DOUBLE PRECISION, target DOUBLE PRECISION)")
		const rounded = 1<<57 + 1
		must.Be(t, db.Table("links").Create(&struct{ Target int64 }{rounded}).Error, gormflake.ErrUnfitTable, "links.target", "float64")
		must.Be(t, db.Table("links").Create(map[string]any{"note_id": createNote(t, db)}).Error, gormflake.ErrUnfitTable, "links.note_id")
		must.Equal(t, count(t, db, "links"), 0)
		must.OK(t, db.Table("links").Create(&struct{ Target float64 }{rounded}).Error)
	})
}

type untagged struct {
	gorm.Model
	Name string
}

func TestRowIsNotStoredWithTheIDZero(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		strict := server.New(t)
		lax, pool := strict.With("sql_mode=%27%27"), strict.Open(t)
		start := func(database testdb.Database) *gorm.DB {
			return use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin)
		}
		running := use(t, gormtest.Open(t, lax, gorm.Config{}), gormflake.Plugin, &untagged{})
		must.OK(t, running.Create(&untagged{}).Error)
		testdb.Exec(t, pool, "ALTER TABLE untaggeds MODIFY id BIGINT UNSIGNED NOT NULL",
			"CREATE TRIGGER tidy BEFORE INSERT ON untaggeds FOR EACH ROW SET NEW.name = TRIM(NEW.name)")

		for _, result := range []*gorm.DB{
			running.Create(&untagged{}),
			running.Create(&untagged{}),
			start(lax).Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&untagged{}),
			start(lax).Create(&[]untagged{{Model: gorm.Model{ID: 5}}, {}}),
			start(lax).Table("untaggeds").Create(map[string]any{"name": "a"}),
			start(lax).Model(&untagged{}).Create(map[string]any{"id": 0}),
			start(strict).Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&untagged{}),
		} {
			must.Be(t, result.Error, gormflake.ErrUnfitTable, "untaggeds.id", `gormflake:"auto"`)
		}
		must.Equal(t, testdb.Column[int](t, pool, "SELECT id FROM untaggeds"), []int{1})

		must.OK(t, running.Create(&untagged{Model: gorm.Model{ID: 2}}).Error)
		testdb.Exec(t, pool, "CREATE TRIGGER numbers BEFORE INSERT ON untaggeds FOR EACH ROW SET NEW.id = 3")
		must.OK(t, running.Create(&untagged{}).Error)
	})
}
