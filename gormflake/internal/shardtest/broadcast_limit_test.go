package shardtest

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestRowPastTheBroadcastLimitIsRefused(t *testing.T) {
	type Code struct {
		ID int64 `gormflake:"broadcast" gorm:"autoIncrement:false"`
	}
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		s := setup{homeIsShard0: true}
		c := databases(t, server, s)
		must.OK(t, c.open(s, c.shards[:2]...))
		must.OK(t, c.db.AutoMigrate(&Code{}))
		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, "INSERT INTO codes WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999) "+
				"SELECT a.i * 1000 + b.i FROM n a, n b WHERE a.i < 100 AND a.i + b.i > 0")
		}
		const tooMany = "more than 100000 rows"
		old := c.db.Begin()
		defer old.Rollback()
		if server.IsMySQL() { // its snapshot is from before the last row
			must.OK(t, old.Take(&Code{}, 1).Error)
		}
		must.OK(t, c.db.Create(&Code{ID: 100_000}).Error)
		must.Be(t, old.Create(&Code{ID: 100_001}).Error, gormflake.ErrCannotEnforce, tooMany)
		old.Rollback()
		must.Be(t, c.throughSQL(gorm.Config{}).db.Exec("INSERT INTO codes (id) VALUES (100001)").Error, gormflake.ErrCannotEnforce, tooMany)
		for _, pool := range c.direct[:2] {
			must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM codes"), 100_000)
		}
	})
}
