package shardtest

import (
	"context"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	routed "github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// whileCopying gives a shard the record that it has while a move copies its rows. The handle that it returns gives up on a
// statement that is sent for ever.
func (c *cluster) whileCopying(n int) *gorm.DB {
	d := must.Get(routed.Connect(c.Context(), c.direct[n], "source"))(c).On(nil)
	record := must.Get(d.Stored(c.Context()))(c).Record.Named()
	record.Names = append(record.Names, "target")
	must.OK(c, d.SetRecord(c.Context(), record))
	ctx, cancel := context.WithTimeout(c.Context(), 20*time.Second)
	c.Cleanup(cancel)
	c.taps[n].take()
	return c.db.WithContext(ctx)
}

// sent counts the statements that have started with a word since it was last called.
func (t *tap) sent(word string) (n int) {
	for _, statement := range t.take() {
		if strings.HasPrefix(statement, word) {
			n++
		}
	}
	return n
}

func TestAValueCannotPassForMySQLsError(t *testing.T) {
	onBothFronts(t, postgres, setup{}, func(c *cluster) {
		c.add(c.db, 1)
		err := c.whileCopying(1).Exec("UPDATE users SET age = CAST(CAST(? AS TEXT) AS INT) WHERE id = ?", "x: Error 1615: y", base+1).Error
		must.Fail(c, err, "invalid input syntax")
		must.Equal(c, c.taps[1].sent("UPDATE"), 1)
	})
}

func TestSendingAgainEnds(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.MySQL}, setup{}, func(c *cluster) {
		testdb.Exec(c, c.direct[1], "CREATE TRIGGER outdated BEFORE INSERT ON users FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1615")
		db := c.whileCopying(1)
		for _, insert := range []func() *gorm.DB{
			func() *gorm.DB { return db.Exec("INSERT INTO users (id) VALUES (?)", base+1) },
			func() *gorm.DB { return db.Create(&User{ID: base + 1}) },
			func() *gorm.DB { return db.Create([]User{{ID: base}, {ID: base + 1}}) },
		} {
			must.Be(c, insert().Error, gormflake.ErrMoving, "20 times", "Error 1615")
			must.Equal(c, c.taps[1].sent("INSERT"), 20)
		}
		must.Equal(c, c.inPlace("users", "id"), 0)
	})
}
