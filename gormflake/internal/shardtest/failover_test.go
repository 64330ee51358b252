package shardtest

import (
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

func (c *cluster) bothFronts() []*gorm.DB { return []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db} }

// addPlan makes a plan with a reader in each shard.
func (c *cluster) addPlan(id uint) {
	c.Helper()
	must.OK(c, c.db.Create(&Plan{Model: gorm.Model{ID: id}, Name: fmt.Sprint("plan ", id)}).Error)
	for n := range sqltype.ID(4) {
		must.OK(c, c.db.Create(&Reader{ID: base + 4*sqltype.ID(id) + n, PlanID: &id}).Error)
	}
}

// backUpHome returns a function that takes the home database's plans and its record back to this moment.
func (c *cluster) backUpHome() (restore func()) {
	home, tables := c.home.Open(c), []string{"plans", "gormflake_placement"}
	for _, table := range tables {
		testdb.Exec(c, home, "DROP TABLE IF EXISTS old_"+table, "CREATE TABLE old_"+table+" AS SELECT * FROM "+table)
	}
	return func() {
		for _, table := range tables {
			testdb.Exec(c, home, "DELETE FROM "+table, "INSERT INTO "+table+" SELECT * FROM old_"+table)
		}
	}
}

func TestARowThatTheHomeHasLostStaysInTheCopies(t *testing.T) {
	eachClusterOf(t, setup{}, library, func(c *cluster) {
		for id := range uint(3) {
			c.addPlan(id + 1)
		}
		testdb.Exec(c, c.home.Open(c), "DELETE FROM plans WHERE id = 3")
		for n, db := range c.bothFronts() {
			must.OK(c, db.Exec("DELETE FROM plans WHERE name = ?", fmt.Sprint("plan ", n+1)).Error)
			must.Equal(c, c.inPlace("readers", "id"), 8-4*n)
			must.Be(c, db.Exec("DELETE FROM plans WHERE id = 3 AND price > 0").Error, gormflake.ErrCannotEnforce, "gormflake verify")
		}
		must.Fail(c, gormflake.Repair(c.db), "database 3, table plans", "(only here)", "--overwrite-copies")
		must.Equal(c, c.inPlace("readers", "id"), 4)

		must.OK(c, gormflake.RepairOverwritingCopies(c.db))
		must.Equal(c, []int{c.copiesOf("plans"), c.inPlace("readers", "id")}, []int{0, 0})
	})
}

func TestAHomeThatHasGoneBackOverwritesNoCopy(t *testing.T) {
	eachClusterOf(t, setup{}, library, func(c *cluster) {
		c.addPlan(1)
		c.addPlan(2)
		price := func() float64 { return testdb.Value[float64](c, c.direct[3], "SELECT price FROM plans WHERE id = 1") }
		loseAnUpdate := func(to float64) {
			restore := c.backUpHome()
			must.OK(c, c.db.Exec("UPDATE plans SET price = ? WHERE id = 1", to).Error)
			restore()
		}
		const other = "UPDATE plans SET price = price + 1 WHERE name = 'plan 2'"

		loseAnUpdate(9)
		for _, db := range c.bothFronts() {
			must.Be(c, db.Exec(other).Error, gormflake.ErrCannotEnforce, "has lost writes", "gormflake verify")
			must.Be(c, db.Exec("DELETE FROM plans WHERE id = 2").Error, gormflake.ErrCannotEnforce, "has lost writes")
		}
		must.Fail(c, gormflake.Repair(c.db), "has lost writes", "--overwrite-copies")
		must.OK(c, c.all().Exec("ALTER TABLE plans ADD COLUMN seats INT").Error)
		must.Equal(c, price(), 9)

		testdb.Exec(c, c.home.Open(c), "UPDATE plans SET price = 9 WHERE id = 1") // as the finding advises
		must.OK(c, gormflake.Repair(c.db))
		must.OK(c, c.db.Exec(other).Error)
		must.Equal(c, c.copiesOf("plans"), 2)

		loseAnUpdate(10)
		must.OK(c, gormflake.RepairOverwritingCopies(c.db))
		must.Equal(c, price(), 9)
		must.OK(c, c.db.Exec(other).Error)
		must.Equal(c, []int{c.copiesOf("plans"), c.inPlace("readers", "id")}, []int{2, 8})
	})
}

func TestARetriedBroadcastWriteReachesTheCopies(t *testing.T) {
	eachClusterOf(t, setup{homeIsShard0: true, partial: true}, library, func(c *cluster) {
		// The first attempt commits at home, and in no other database.
		retry := func(write func() *gorm.DB) error {
			c.Helper()
			c.taps[1].fail("COMMIT")
			must.Fail(c, write().Error, errInjected.Error())
			c.taps[1].fail()
			return write().Error
		}
		for _, db := range c.bothFronts() {
			plan := func(id uint) *Plan { return &Plan{Model: gorm.Model{ID: id}, Name: fmt.Sprint("plan ", id)} }
			insert := func(id uint) *gorm.DB { return db.Clauses(clause.OnConflict{DoNothing: true}).Create(plan(id)) }
			writes := []func() *gorm.DB{
				func() *gorm.DB { return insert(1) },
				func() *gorm.DB { return db.Exec("UPDATE plans SET price = 5 WHERE id = 1") },
				func() *gorm.DB { return db.Exec("UPDATE plans SET price = 6 WHERE price = 5") },
				func() *gorm.DB { return db.Delete(plan(1)) },
				func() *gorm.DB { return db.Unscoped().Delete(plan(1)) },
				func() *gorm.DB { return insert(1) },
			}
			if !c.home.Server.IsMySQL() {
				writes = append(writes, func() *gorm.DB {
					return db.Raw("UPDATE plans SET price = 7 WHERE price <> 7 RETURNING id").Scan(new([]int))
				})
			}
			for _, write := range writes {
				must.OK(c, retry(write))
				// The copies are asked once, and not by each row that refers to the plan. MariaDB returns a row that it passes over as written.
				if c.copiesOf("plans") > 0 && c.home.Server != testdb.MariaDB {
					must.OK(c, insert(1).Error)
					c.taps[2].take()
					must.OK(c, insert(1).Error)
					must.Equal(c, c.taps[2].take(), nil)
				}
			}

			// The home knows which rows the first attempt has removed. It has never had the other one.
			byName := func() *gorm.DB { return db.Exec("DELETE FROM plans WHERE name LIKE 'plan%'") }
			must.OK(c, retry(byName))
			must.Equal(c, c.copiesOf("plans"), 0)
			testdb.Exec(c, c.direct[1], "INSERT INTO plans (id, name) VALUES (2, 'plan 2')")
			must.Be(c, byName().Error, gormflake.ErrCannotEnforce, "gormflake verify")
			must.OK(c, db.Exec("DELETE FROM plans WHERE id IN (1, 2)").Error)
			must.Equal(c, c.copiesOf("plans"), 0)
		}
	})
}
