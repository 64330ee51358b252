package shardtest

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type Ticket struct {
	UserID sqltype.ID `gormflake:"shard"`
}

// withCounters makes the sharded table tickets, whose next number in database n is 100n + 1, and the home table invoices. It
// returns the question for the last number.
func (c *cluster) withCounters() (lastNumber string) {
	counter, lastNumber := "BIGINT AUTO_INCREMENT PRIMARY KEY", "LAST_INSERT_ID()"
	switch c.home.Server {
	case testdb.Postgres:
		counter, lastNumber = "BIGSERIAL PRIMARY KEY", "lastval()"
	case testdb.SQLite:
		counter, lastNumber = "INTEGER PRIMARY KEY", "last_insert_rowid()"
	}
	// Adoption refuses such a counter, so it is added by hand afterwards.
	plugin := gormtest.Open(c, c.home, gorm.Config{})
	must.OK(c, plugin.Use(c.plugin(gormflake.WithNode(900), gormflake.WithShards(c.direct...))))
	must.OK(c, plugin.AutoMigrate(&Ticket{}))
	testdb.Exec(c, c.direct[0], "CREATE TABLE invoices (number "+counter+", ticket BIGINT)")
	for n, pool := range c.direct {
		key := sqltype.ID(n)
		testdb.Exec(c, pool, "DROP TABLE tickets", "CREATE TABLE tickets (number "+counter+", user_id BIGINT, copy BIGINT)")
		if c.home.Server == testdb.Postgres && n > 0 {
			testdb.Exec(c, pool, "SELECT setval('tickets_number_seq', "+(100*key).String()+")")
		} else if n > 0 {
			testdb.Exec(c, pool, "INSERT INTO tickets (number, user_id) VALUES ("+(100*key).String()+", "+key.String()+")")
		}
	}
	return lastNumber
}

func (c *cluster) inTransaction(work func(tx *gorm.DB)) {
	tx := c.db.Begin()
	defer tx.Rollback()
	work(tx)
}

func TestLastInsertIDIsThatOfTheLastInsert(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{homeIsShard0: true}, func(c *cluster) {
		last := c.withCounters()
		const insert = "INSERT INTO tickets (user_id) VALUES (?)"
		refused := func(err error) {
			c.Helper()
			must.Be(c, err, gormflake.ErrNoShardKey, "asks about an earlier statement")
		}

		c.inTransaction(func(tx *gorm.DB) {
			must.OK(c, tx.Exec(insert, base+1).Error)
			must.OK(c, tx.Exec("UPDATE users SET age = 1 WHERE id = ?", base+2).Error)
			must.Equal(c, c.number(tx, "SELECT "+last), 101)
			refused(tx.Exec("INSERT INTO invoices (ticket) VALUES (" + last + ")").Error)
			refused(tx.Table("tickets").Create(map[string]any{"user_id": base + 2, "copy": gorm.Expr(last)}).Error)
			must.OK(c, tx.Exec("UPDATE tickets SET copy = "+last+" WHERE user_id = ?", base+1).Error)
			must.Equal(c, c.number(tx, "SELECT copy FROM tickets WHERE user_id = ?", base+1), 101)
		})
		c.inTransaction(func(tx *gorm.DB) {
			must.OK(c, tx.Table("tickets").Create(map[string]any{"user_id": base + 3}).Error)
			must.Equal(c, c.number(tx, "SELECT "+last), 301)
			// It takes no number, so one database would still answer 301.
			must.OK(c, tx.Exec("INSERT INTO countries (id) VALUES (1)").Error)
			if c.home.Server != testdb.SQLite {
				refused(tx.Exec("SELECT " + last).Error)
			}
		})
		c.inTransaction(func(tx *gorm.DB) {
			must.OK(c, allShards(tx).Exec(insert+", (?)", base+1, base+2).Error)
			refused(tx.Exec("SELECT " + last).Error)
			if c.home.Server.IsMySQL() {
				must.OK(c, tx.Exec("INSERT INTO invoices (ticket) VALUES (0)").Error)
				must.Equal(c, c.number(tx, "SELECT "+last), 1)
			}
		})
		must.OK(c, c.db.Exec(insert, base+1).Error)
		refused(c.db.Exec("SELECT " + last).Error)
	})
}

func TestRowCountIsThatOfTheLastStatement(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.MySQL, testdb.MariaDB, testdb.SQLite}, setup{homeIsShard0: true}, func(c *cluster) {
		c.addUsers(10)
		count := map[bool]string{true: "SELECT ROW_COUNT()", false: "SELECT changes()"}[c.home.Server.IsMySQL()]
		const update = "UPDATE users SET age = age + 1 WHERE id IN ?"
		c.inTransaction(func(tx *gorm.DB) {
			must.OK(c, tx.Exec("INSERT INTO countries (id) VALUES (1)").Error)
			must.OK(c, tx.Exec(update, []sqltype.ID{base + 1, base + 5, base + 9}).Error)
			must.Equal(c, c.number(tx, count), 3)
			must.OK(c, tx.Create(&[]Order{{ID: base + 130, UserID: base + 2}, {ID: base + 134, UserID: base + 6}}).Error)
			must.Equal(c, c.number(tx, count), 2)
			must.OK(c, tx.Exec(update, []sqltype.ID{base + 1, base + 2}).Error)
			must.Be(c, tx.Exec(count).Error, gormflake.ErrNoShardKey, "RowsAffected")
			must.OK(c, tx.Create(&[]Order{{ID: base + 129, UserID: base + 1}, {ID: base + 131, UserID: base + 3}}).Error)
			must.Be(c, tx.Exec(count).Error, gormflake.ErrNoShardKey, "RowsAffected")
			if c.home.Server == testdb.SQLite {
				must.Be(c, tx.Exec("SELECT total_changes()").Error, gormflake.ErrNoShardKey)
				return
			}
			c.number(tx, "SELECT SQL_CALC_FOUND_ROWS age FROM users WHERE id IN ("+(base+1).String()+", "+(base+5).String()+") LIMIT 1")
			must.Equal(c, c.number(tx, "SELECT FOUND_ROWS()"), 2)
			c.number(tx, "SELECT CAST('1x' AS SIGNED) FROM users WHERE id = ?", base+3)
			must.Equal(c, c.number(tx, "SHOW COUNT(*) WARNINGS"), 1)
			c.number(allShards(tx), "SELECT COUNT(*) FROM users")
			must.Be(c, tx.Exec("SELECT FOUND_ROWS()").Error, gormflake.ErrNoShardKey)
		})
	})
}

// A db.Conn of shardsql keeps its connection to the home database, and gives those to the shards back.
func TestLastStatementOfAConnection(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{homeIsShard0: true}).throughSQL(gorm.Config{})
	c.addUsers(2)
	must.OK(t, c.db.Connection(func(conn *gorm.DB) error {
		conn = conn.Session(&gorm.Session{})
		must.OK(t, conn.Exec("INSERT INTO countries (id) VALUES (1), (2), (3)").Error)
		must.Equal(t, c.number(conn, "SELECT changes()"), 3)
		must.OK(t, conn.Exec("DELETE FROM users WHERE id = ?", base+1).Error)
		must.Be(t, conn.Exec("SELECT changes()").Error, gormflake.ErrNoShardKey, "transaction")
		return nil
	}))
}
