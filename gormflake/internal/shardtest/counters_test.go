package shardtest

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestCounterInAShardedTableIsRefused(t *testing.T) {
	type Bill struct {
		UserID sqltype.ID `gormflake:"shard"`
	}
	type Receipt struct {
		ID     sqltype.ID `gormflake:"shard"`
		Number int        `gorm:"autoIncrement;unique"`
	}
	type Seat struct { // on SQLite its key is an INTEGER PRIMARY KEY all the same
		ID     int64      `gorm:"autoIncrement:false"`
		UserID sqltype.ID `gormflake:"shard"`
	}
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MariaDB, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		counter := map[testdb.Server]string{testdb.SQLite: "INTEGER PRIMARY KEY", testdb.MariaDB: "INT AUTO_INCREMENT UNIQUE", testdb.Postgres: "SERIAL"}[server]
		s := setup{homeIsShard0: true, partial: true}
		c := databases(t, server, s)
		must.OK(t, c.open(s, c.shards[:2]...))
		refused := func(err error) {
			t.Helper()
			must.Be(t, err, gormflake.ErrCannotEnforce, "by itself", "Take the counter off")
		}
		refused(c.db.AutoMigrate(&Receipt{}))
		must.OK(t, c.db.AutoMigrate(&Seat{}))

		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, "CREATE TABLE bills (user_id BIGINT, number "+counter+")")
		}
		refused(gormflake.Check(c.db, &Bill{}))
		refused(c.db.Create(&Bill{UserID: base}).Error)
		refused(must.Err(shardsql.Open(t.Context(), c.direct[0], shardsql.WithShards(c.direct[:2]...), shardsql.WithPartialCommits(),
			shardsql.WithTables(shardsql.Table{Name: "bills", Key: "user_id"}))))
		if server == testdb.SQLite { // which cannot add a counter to a table
			return
		}

		add := "ALTER TABLE seats ADD number " + counter
		refused(c.all().Exec(add).Error)
		refused(c.throughSQL(gorm.Config{}).all().Exec(add).Error)
		must.OK(t, gormflake.Repair(c.db))
		for _, pool := range c.direct[:2] {
			testdb.Exec(t, pool, add)
		}
		must.Fail(t, gormflake.Repair(c.db), "seats", "count number by itself")
	})
}
