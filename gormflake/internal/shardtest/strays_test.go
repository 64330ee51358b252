package shardtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestStraysLoadedLater(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	c.seed(4)
	join := func() error {
		return c.db.Joins("JOIN items ON items.order_id = orders.id").Find(&[]Order{}, "orders.user_id = ?", base).Error
	}
	must.OK(t, join())
	must.OK(t, gormflake.OnShard(c.db, base+2).Exec("INSERT INTO orders (id, user_id) VALUES (5, ?)", base+2).Error)
	must.Be(t, join(), gormflake.ErrNoShardKey, "joins by orders.id", "before a migration")
	// Detached, it would be taken for a row of slot 5.
	must.Be(t, c.db.Model(&User{ID: base + 2}).Association("Orders").Clear(), gormflake.ErrWrongShard)
}

// loadOrder writes an order behind the router's back, into the database of its user.
func (c *cluster) loadOrder(id, user sqltype.ID) {
	testdb.Exec(c, c.direct[int(user)%len(c.direct)], fmt.Sprintf("INSERT INTO orders (id, user_id) VALUES (%d, %d)", id, user))
}

func TestStraysLoadedByHandAreNoticed(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		c.seed(4)
		id := base + 1024
		for _, notice := range []func() *gorm.DB{
			func() *gorm.DB { return c.throughSQL(gorm.Config{}).db },
			func() *gorm.DB { must.OK(c, c.open(setup{}, c.shards...)); return c.db },
			func() *gorm.DB { must.OK(c, gormflake.Check(c.db, &Order{})); return c.db },
		} {
			id += 128 // in slot 0, and above the floor so far
			c.loadOrder(id, base+1)
			must.Be(c, c.db.Take(&Order{}, id).Error, gorm.ErrRecordNotFound)
			var order Order
			must.OK(c, notice().Take(&order, id).Error)
			must.Equal(c, order.UserID, base+1)
		}
		for _, direct := range c.direct {
			must.Contain(c, testdb.Value[string](c, direct, "SELECT body FROM gormflake_placement WHERE name = 'table:orders'"), id.String(), `"strays":true`)
		}

		c.taps[1].take()
		must.OK(c, gormflake.Check(c.db, &Order{}))
		reads := slices.DeleteFunc(c.taps[1].take(), func(text string) bool { return !strings.HasPrefix(text, "SELECT MAX(CASE") })
		must.True(c, len(reads) == 1 && strings.Contains(reads[0], "LIMIT 100"), "with nothing new it should only take a sample: %q", reads)
	})
}

func TestLockedTableDoesNotStopAStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testdb.Postgres, setup{})
	change := must.Get(c.direct[1].BeginTx(t.Context(), nil))(t)
	must.Get(change.ExecContext(t.Context(), "LOCK TABLE orders"))(t)
	err := c.open(setup{}, c.shards...)
	must.OK(t, change.Rollback())
	must.OK(t, err)
}

func TestOnShardByAStraysID(t *testing.T) {
	onBothFronts(t, testdb.Durable, setup{}, func(c *cluster) {
		c.addUsers(4)
		pin := func(id sqltype.ID) *gorm.DB {
			if len(c.db.Plugins) > 0 {
				return gormflake.OnShard(c.db, id)
			}
			return c.db.WithContext(shardsql.OnShard(context.WithoutCancel(c.Context()), id))
		}
		// Order 5 is in the database that its ID leads to, and order 6 is not.
		must.OK(c, pin(base+1).Exec("INSERT INTO orders (id, user_id) VALUES (5, ?), (6, ?)", base+1, base+1).Error)
		const remove = "DELETE FROM orders WHERE id = ? AND user_id IN (SELECT id FROM users)"
		must.Be(c, pin(6).Take(&Order{}, 6).Error, gormflake.ErrNoShardKey, "the ID 6 is from before a migration", "user_id")
		must.Be(c, pin(6).Exec(remove, 6).Error, gormflake.ErrNoShardKey, "the ID 6 is from before a migration")
		must.Be(c, pin(7).Take(&Order{}, 7).Error, gorm.ErrRecordNotFound)
		must.OK(c, pin(5).Take(&Order{}, 5).Error)
		must.Equal(c, pin(base+1).Exec(remove, 6).RowsAffected, 1)
	})
}
