package shardtest

import (
	"testing"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestOnShardByAnOldChildsIDMissesNoRow(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{homeIsShard0: true}, func(c *cluster) {
		// User 1 has the orders 2, 6 and 7, whose IDs lead elsewhere. There are also users 2 and 7, and no user 6.
		must.OK(c, allShards(c.db).Exec("INSERT INTO users (id, age) VALUES (1, 0), (2, 0), (7, 0)").Error)
		must.OK(c, onShard(c.db, 1).Exec("INSERT INTO orders (id, user_id, name) VALUES (2, 1, 'two'), (6, 1, 'six'), (7, 1, 'seven')").Error)
		must.OK(c, onShard(c.db, 7).Exec("INSERT INTO orders (id, user_id, name) VALUES (8, 7, 'eight')").Error)
		refused := func(err error) {
			c.Helper()
			must.Be(c, err, gormflake.ErrNoShardKey, "from before a migration", "user_id")
		}

		refused(onShard(c.db, 6).Exec("UPDATE orders SET age = 1 WHERE name = 'six'").Error)
		refused(onShard(c.db, 6).Exec("UPDATE users SET age = 1 WHERE age = 0").Error)
		if c.home.Server != testdb.SQLite {
			refused(onShard(c.db, 6).Exec("CALL close_order(6)").Error)
		}
		for _, text := range []string{
			"UPDATE orders SET age = 1 WHERE name = 'seven'",
			"UPDATE orders SET age = 1 WHERE id IN (7, 8) AND user_id > 0",
			"UPDATE users SET age = 1 WHERE id IN (SELECT user_id FROM orders WHERE id = 7)",
		} {
			refused(onShard(c.db, 7).Exec(text).Error)
		}
		refused(onShard(c.db, 2).Exec("UPDATE orders SET age = 1 WHERE id + 0 = ?", 2).Error)

		// An old ID is still good as a shard key, and a database's lowest slot as its number.
		must.Equal(c, c.number(onShard(c.db, 7), "SELECT COUNT(*) FROM orders WHERE user_id = 7"), 1)
		must.Equal(c, c.number(onShard(c.db, 7), "SELECT COUNT(*) FROM orders WHERE user_id = ? OR age < 0", 7), 1)
		must.Equal(c, c.number(onShard(c.db, 7), "SELECT COUNT(*) FROM users"), 1)
		must.Equal(c, c.number(onShard(c.db, 2), "SELECT COUNT(*) FROM orders"), 0)
		must.Equal(c, onShard(c.db, 1).Exec("UPDATE orders SET age = 1 WHERE name = 'six'").RowsAffected, 1)
	})
}
