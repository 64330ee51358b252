package shardtest

import (
	"database/sql"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// crowd is more rows than four databases give ahead of the first.
const crowd = 2400

func (c *cluster) seedCrowd() {
	users := make([]User, crowd)
	for i := range users {
		users[i] = User{ID: base + sqltype.ID(i), Name: fmt.Sprint("user ", i), Age: i * 7 % crowd}
	}
	must.OK(c, c.all().CreateInBatches(&users, 800).Error)
}

// holds waits until so many connections are in use, since the timer takes some for a moment.
func (c *cluster) holds(connections int) {
	c.Helper()
	must.Eventually(c, fmt.Sprint(connections, " connections in use"), func() bool {
		n := 0
		for _, pool := range c.pools() {
			n += pool.Stats().InUse
		}
		return n == connections
	})
}

// readAges goes through all users by age, and has something done at the tenth.
func (c *cluster) readAges(db *gorm.DB, atTenth func()) {
	rows := must.Get(allShards(db).Model(&User{}).Select("age").Order("age").Rows())(c)
	defer rows.Close()
	n := 0
	for age := 0; rows.Next(); n++ {
		must.OK(c, rows.Scan(&age))
		must.Equal(c, age, n)
		if n == 10 {
			atTenth()
		}
	}
	must.OK(c, rows.Err())
	must.Equal(c, n, crowd)
}

func TestRowsStream(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{}, func(c *cluster) {
		c.seedCrowd()
		for _, pool := range c.pools() {
			pool.SetMaxOpenConns(1)
		}
		c.readAges(c.db, func() { c.holds(4) })
		c.readAges(c.db, func() { must.OK(c, c.db.Take(&User{}, base+1).Error) }) // which needs a connection that the rows have
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			c.readAges(tx, func() {})
			c.readAges(tx, func() { must.OK(c, tx.Model(&User{ID: base + 2}).Update("name", "seen").Error) })
			return nil
		}))

		rows := must.Get(c.all().Model(&User{}).Rows())(c)
		must.Equal(c, rows.Next(), true)
		c.holds(4)
		must.OK(c, rows.Close())
		c.holds(0)
	})
}

func TestAShardThatFailsMidwayShowsInErr(t *testing.T) {
	// These two send the rows that come before the one that fails.
	onBothFronts(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, setup{}, func(c *cluster) {
		c.seedCrowd()
		overflow := fmt.Sprintf("ABS(id - %d - 9223372036854775807 - 1)", base+crowd-1)
		if c.home.Server == testdb.Postgres {
			overflow = fmt.Sprintf("1 / (id - %d)", base+crowd-1)
		} else {
			overflow = fmt.Sprintf("CASE WHEN id = %d THEN %s END", base+crowd-1, overflow)
		}
		rows := must.Get(c.all().Table("users").Select(overflow).Rows())(c)
		defer rows.Close()
		n := 0
		for ; rows.Next(); n++ {
			must.OK(c, rows.Scan(new(sql.NullInt64)))
		}
		must.True(c, n > 0 && n < crowd, "%d rows came", n)
		must.Fail(c, rows.Err(), "database 3")
		c.holds(0)
	})
}

func TestMergeLimit(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, with(gormflake.WithMergeLimit(1000)))
		c.seedCrowd()
		ranked := "name"
		if c.home.Server.IsMySQL() { // whose default collation streams
			ranked += " COLLATE utf8mb4_bin"
		}
		for _, front := range []*cluster{c, c.throughSQL(gorm.Config{}, shardsql.WithMergeLimit(1000))} {
			var names []string
			must.Be(t, front.all().Model(&User{}).Order(ranked).Pluck("name", &names).Error, gormflake.ErrCannotMerge, "1000 rows", "WithMergeLimit")
			must.Be(t, front.all().Model(&User{}).Group("age").Pluck("MIN(name)", &names).Error, gormflake.ErrCannotMerge, "1000 rows", "WithMergeLimit")
			must.OK(t, front.all().Model(&User{}).Order("name").Offset(200).Limit(20).Pluck("name", &names).Error)
			must.OK(t, front.all().Model(&User{}).Order("id").Pluck("name", &names).Error)
			must.Equal(t, len(names), crowd)
			c.holds(0)
		}
	})
}

func TestAnAggregateOfOnesOwnIsNoScalar(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.Postgres}, setup{}, func(c *cluster) {
		c.seed(8)
		for _, pool := range c.direct {
			testdb.Exec(c, pool, "CREATE AGGREGATE product (BIGINT) (SFUNC = int8mul, STYPE = BIGINT)")
		}
		for _, item := range []string{"product(age)", "ABS(product(age))", "product(age) + COUNT(*)", "STRING_AGG(name, ',')"} {
			must.Be(c, c.all().Table("users").Select(item).Row().Scan(new(string)), gormflake.ErrCannotMerge, "aggregate")
		}
		must.Fail(c, c.all().Table("users").Select("COUNT(*), generate_series(1, 2)").Row().Scan(new(int), new(int)), "set-returning")
	})
}
