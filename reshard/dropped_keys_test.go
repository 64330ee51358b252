package reshard_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/sqltype"
)

func TestVerifyCountsTheOrphansOfDroppedKeys(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.SQLite, testdb.MariaDB}, func(s *site) {
		s.shop(6, "CREATE TABLE sizes (code VARCHAR(5), n INT, PRIMARY KEY (code, n))", "INSERT INTO sizes VALUES ('it''s', 1), ('it''s', 2)",
			"DROP TABLE items", "CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, code VARCHAR(5), n INT, CONSTRAINT sized FOREIGN KEY (code, n) REFERENCES sizes (code, n))",
			"CREATE TABLE awards (user_id BIGINT, CONSTRAINT winner FOREIGN KEY (user_id) REFERENCES users (id))", "INSERT INTO awards SELECT id FROM users",
			"INSERT INTO items SELECT id + 128, id, 'it''s', CASE WHEN id % 8 < 5 THEN 1 + id % 8 % 2 END FROM orders")
		s.move("home", "a,b", reshard.WithCrossingForeignKeysDropped())
		orphans := func() map[string]int64 {
			report, rows := s.check(verify.Options{Chunk: 2}), map[string]int64{}
			must.Equal(s, report.Open(), 0)
			for _, o := range report.Orphans {
				rows[o.Key] = o.Rows
			}
			return rows
		}
		must.Equal(s, orphans(), map[string]int64{"awards.winner": 0, "items.sized": 0})
		s.do("DELETE FROM sizes WHERE n = 1")
		s.do("DELETE FROM users WHERE id IN (%d, %d)", base, base+1)
		must.Equal(s, orphans(), map[string]int64{"awards.winner": 2, "items.sized": 3})
		s.exec("home", "DROP TABLE awards")
		must.Equal(s, orphans(), map[string]int64{"items.sized": 3})
	})
}

func TestKeyThatAMoveHasDroppedIsGivenUp(t *testing.T) {
	type Bookmark struct { // of the home database
		ID       sqltype.ID
		AuthorID sqltype.ID
		Author   *Author `gorm:"constraint:OnDelete:CASCADE"`
	}
	type Ban Bookmark
	eachSite(t, []testdb.Server{testdb.SQLite}, func(s *site) {
		db := s.blog(gorm.Config{})
		must.OK(s, db.AutoMigrate(&Bookmark{}))
		must.Contain(s, s.findings("home", "a,b"), "!foreign key bookmarks.fk_bookmarks_author") // one database can have it
		s.move("home", "a,b", reshard.WithDroppedForeignKeys("fk_bookmarks_author"))

		for _, db := range []*gorm.DB{db, s.blog(gorm.Config{})} {
			must.OK(s, gormflake.Check(db, &Bookmark{}))
			must.OK(s, db.Transaction(func(tx *gorm.DB) error { return tx.AutoMigrate(&Bookmark{}) }))
			must.Be(s, db.AutoMigrate(&Ban{}), gormflake.ErrCannotEnforce, "bans.fk_bans_author")
		}
	})
}
