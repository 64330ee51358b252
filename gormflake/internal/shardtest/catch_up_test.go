package shardtest

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestCopiesThatAreBehindCatchUpAtAStart(t *testing.T) {
	type Rate struct {
		ID    int `gormflake:"broadcast"`
		Value int
	}
	eachClusterOf(t, setup{partial: true}, []any{&Rate{}}, func(c *cluster) {
		values := func(n int) []int { return testdb.Column[int](c, c.direct[n], "SELECT value FROM rates ORDER BY id") }
		must.OK(c, c.db.Create(&[]Rate{{1, 1}, {2, 2}}).Error)
		c.taps[0].fail("COMMIT")
		must.Fail(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, tx.Exec("INSERT INTO rates (id, value) VALUES (3, 3)").Error)
			must.OK(c, tx.Exec("UPDATE rates SET value = 10 WHERE id = 1").Error)
			return tx.Exec("DELETE FROM rates WHERE value = 2").Error
		}))
		c.taps[0].fail()
		must.OK(c, gormflake.Close(c.db))
		must.Equal(c, values(0), []int{1, 2})
		// One copy has a row that the home never deleted, and another has seen more writes than the home.
		testdb.Exec(c, c.direct[0], "INSERT INTO rates (id, value) VALUES (8, 8)")
		testdb.Exec(c, c.direct[3], "DELETE FROM rates", "INSERT INTO rates (id, value) VALUES (9, 9)", "UPDATE gormflake_placement SET body = '99' WHERE name = 'writes:rates'")

		c.throughSQL(gorm.Config{})
		must.Equal(c, [][]int{values(0), values(1), values(2), values(3)}, [][]int{{10, 3, 8}, {10, 3}, {10, 3}, {9}})
	})
}
