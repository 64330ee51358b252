package shardtest

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// A Plan has a key that the database counts.
type Plan struct {
	gorm.Model `gormflake:"broadcast"`
	Name       string `gorm:"size:50;unique"`
	Price      float64
	Logo       []byte
	Since      *time.Time
}

type Topic struct {
	ID      sqltype.ID `gormflake:"broadcast"`
	Name    string
	Readers []Reader `gorm:"many2many:interests"`
	Plans   []Plan   `gorm:"many2many:topic_plans"`
}

type Reader struct {
	ID     sqltype.ID `gormflake:"shard"`
	PlanID *uint
	Plan   *Plan   `gorm:"constraint:OnDelete:CASCADE"`
	Topics []Topic `gorm:"many2many:interests"`
}

var library = []any{&Plan{}, &Topic{}, &Reader{}}

// copiesOf checks that every shard has just the home database's rows of a table, and returns how many those are.
func (c *cluster) copiesOf(table string) int {
	c.Helper()
	read := func(database testdb.Database) [][]string { // on a new connection, since drivers keep the columns of a table
		pool := database.Open(c)
		defer pool.Close()
		return must.Get(db.Texts(c.Context(), pool, "SELECT * FROM "+table+" ORDER BY 1, 2"))(c)
	}
	truth := read(c.home)
	for _, shard := range c.shards {
		must.Equal(c, read(shard), truth)
	}
	return len(truth)
}

func TestEveryCopyGetsTheSameValues(t *testing.T) {
	eachClusterOf(t, setup{}, library, func(c *cluster) {
		random := map[bool]string{true: "RAND()", false: "RANDOM()"}[c.home.Server.IsMySQL()]
		for n, db := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db, gormflake.OnShard(c.db, base+2)} {
			plans := []Plan{{Name: fmt.Sprint(`it's \ 😀`, n), Price: 0.1, Logo: []byte{0, '\'', 255}}, {Name: fmt.Sprint("second", n)}, {Name: fmt.Sprint("third", n)}}
			must.OK(c, db.Create(&plans).Error)
			must.OK(c, db.Exec("UPDATE plans SET since = CURRENT_TIMESTAMP, price = "+random+" WHERE name LIKE 'second%'").Error)
			must.OK(c, db.Exec("INSERT INTO plans (name) SELECT MAX(id) FROM plans").Error)
			plans[0].Price = 1e-7
			must.OK(c, db.Save(&plans[0]).Error)
			must.OK(c, db.Save(plans[:1]).Error)
			must.OK(c, db.Delete(&plans[1]).Error)
			must.OK(c, db.Unscoped().Delete(&plans[2]).Error)
			must.OK(c, db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.AssignmentColumns([]string{"price"})}).Create(&Plan{Name: plans[1].Name, Price: 7}).Error)
			must.Be(c, db.Transaction(func(tx *gorm.DB) error {
				must.OK(c, tx.Create(&Plan{Name: "undone"}).Error)
				return errInjected
			}), errInjected)
			must.Equal(c, c.copiesOf("plans"), 3*(n+1))
		}
		must.Be(c, c.db.Exec("UPDATE plans SET id = id + 1000").Error, gormflake.ErrCannotEnforce, "insert a new row")
		must.Be(c, c.db.Exec("TRUNCATE plans").Error, gormflake.ErrNoShardKey, "every shard")
		must.Be(c, c.all().Exec("DELETE FROM plans WHERE id NOT IN (SELECT plan_id FROM readers)").Error, gormflake.ErrCannotEnforce, "sharded table readers")
		must.Equal(c, c.copiesOf("plans"), 9)
	})
}

func TestCopiesKeepTheTypesInJSON(t *testing.T) {
	t.Parallel()
	testdb.NoStandIn(t)
	type Offer struct {
		ID    sqltype.ID `gormflake:"broadcast"`
		Terms *string    `gorm:"type:json"`
	}
	c := databases(t, testdb.MySQL, setup{homeIsShard0: true})
	const settings = "charset=latin1&sql_mode=%27NO_BACKSLASH_ESCAPES,ANSI_QUOTES%27"
	c.home = c.home.With(settings)
	must.OK(c, c.open(setup{}, c.home, c.shards[1].With(settings)))
	must.OK(c, c.db.AutoMigrate(&Offer{}))
	same := func() {
		const show = `SELECT id, HEX(terms), JSON_TYPE(terms), JSON_TYPE(terms->'$.v'), JSON_TYPE(terms->'$[1]') FROM offers ORDER BY id`
		must.Equal(c, must.Get(db.Texts(c.Context(), c.direct[1], show))(c), must.Get(db.Texts(c.Context(), c.direct[0], show))(c))
	}
	const text = "_utf8mb4 X'F09F9880275C22'" // an emoji, a backslash and both quotes
	const parsed = `CAST('[-0.0, 1e300, 5e-324, 2147483648, 4294967296, -9223372036854775808, 18446744073709551616, 1.0, {"": [null, {}, []], "\n": 0.1234567890123456789}]' AS JSON)`
	for n, value := range []string{"NOW()", "1.1e0", "CAST(1.10 AS DECIMAL(5, 2))", "CURDATE()", "CURTIME()", "X'00FF'", "CAST(1 AS UNSIGNED)", "0.9856906946328695e0", "NULL", parsed} {
		must.OK(c, c.db.Exec(fmt.Sprintf("INSERT INTO offers VALUES (%d, JSON_OBJECT('v', %s, %s, %[3]s)), (%[1]d00, JSON_ARRAY(%[3]s, %[2]s)), (%[1]d0000, CAST(%[2]s AS JSON))",
			n+1, value, text)).Error)
		same()
	}
	must.OK(c, c.db.Exec("UPDATE offers SET terms = JSON_SET(terms, '$.v', 1.1) WHERE id = 2").Error) // its text stays the same
	same()
	testdb.Exec(c, c.direct[1], "UPDATE offers SET terms = CAST(terms AS CHAR)") // as a copy that was made from the text
	must.OK(c, gormflake.Repair(c.db))
	same()

	must.Be(c, c.db.Exec("UPDATE offers SET terms = JSON_OBJECT('v', CAST('40:00:00' AS TIME))").Error, gormflake.ErrCannotEnforce, "terms", "AS CHAR")
	testdb.Exec(c, c.direct[0], "CREATE TABLE files (content BLOB)", "INSERT INTO files VALUES ('a')")
	const blob = "JSON_OBJECT('v', (SELECT content FROM files))"
	must.Be(c, c.db.Exec("UPDATE offers SET terms = "+blob).Error, gormflake.ErrCannotEnforce, "terms", "AS CHAR")
	same()
	must.OK(c, c.db.Exec("UPDATE offers SET terms = CAST("+blob+" AS CHAR)").Error)
	same()
}

func TestShardedRowsReferToCopies(t *testing.T) {
	eachClusterOf(t, setup{config: translating, homeIsShard0: true}, library, func(c *cluster) {
		free, paid := &Plan{Name: "free"}, &Plan{Name: "paid", Price: 5}
		topics := []Topic{{Name: "art", Plans: []Plan{{Name: "gallery"}}}, {Name: "maths"}}
		must.OK(c, c.db.Create(&topics).Error)
		must.OK(c, c.db.Create([]*Plan{free, paid}).Error)
		readers := []Reader{{ID: base, Plan: free, Topics: topics}, {ID: base + 1, Plan: paid, Topics: topics[:1]}, {ID: base + 2, Plan: paid, Topics: []Topic{{Name: "new"}}}}
		must.OK(c, c.db.Create(&readers).Error)
		must.Equal(c, []int{c.copiesOf("topics"), c.copiesOf("topic_plans"), c.inPlace("interests", "reader_id")}, []int{3, 1, 4})
		must.Be(c, c.db.Create(&Reader{ID: base + 3, PlanID: pointerTo(uint(999))}).Error, gorm.ErrForeignKeyViolated)

		for _, front := range []*cluster{c, c.throughSQL(gorm.Config{})} {
			var one Reader
			must.Equal(c, c.asked(func() { must.OK(c, front.db.Joins("Plan").Take(&one, base+2).Error) }), []int{2})
			must.Equal(c, one.Plan.Name, "paid")
			var ids []sqltype.ID
			must.OK(c, front.all().Model(&Reader{}).Where("plan_id IN (SELECT id FROM plans WHERE price > 0)").Order("id").Pluck("id", &ids).Error)
			must.Equal(c, ids, []sqltype.ID{base + 1, base + 2})
			var sums []struct{ Name, N string }
			must.OK(c, front.all().Raw("SELECT p.name, COUNT(*) AS n FROM plans p JOIN readers r ON r.plan_id = p.id GROUP BY p.name ORDER BY p.name").Scan(&sums).Error)
			must.Equal(c, fmt.Sprint(sums), "[{free 1} {paid 2}]")

			// Each shard would give these plans' rows once.
			for _, query := range []string{
				"SELECT p.id FROM plans p LEFT JOIN readers r ON r.plan_id = p.id",
				"SELECT id FROM plans p WHERE EXISTS (SELECT 1 FROM readers r WHERE r.plan_id = p.id)",
				"SELECT id FROM plans UNION SELECT id FROM readers",
			} {
				must.Fail(c, front.all().Raw(query).Scan(&ids).Error, "gormflake:")
			}
		}

		art := &Topic{ID: topics[0].ID}
		var found []Reader
		must.OK(c, c.db.Model(art).Order("readers.id").Association("Readers").Find(&found))
		must.Equal(c, []sqltype.ID{found[0].ID, found[1].ID}, []sqltype.ID{base, base + 1})
		must.Equal(c, c.db.Model(&readers[0]).Association("Topics").Count(), 2)
		must.OK(c, c.db.Model(art).Association("Readers").Append(&Reader{ID: base + 3}))
		must.OK(c, c.db.Model(art).Association("Readers").Delete(&Reader{ID: base}))
		must.OK(c, c.db.Preload("Readers.Topics").Preload("Plans").Take(art).Error)
		must.Equal(c, []int{len(art.Readers), len(art.Readers[0].Topics), len(art.Plans)}, []int{2, 1, 1})
		must.OK(c, c.db.Select(clause.Associations).Delete(art).Error)
		must.Equal(c, []int{c.copiesOf("topics"), c.copiesOf("topic_plans"), c.inPlace("interests", "reader_id")}, []int{2, 0, 2})

		must.OK(c, c.db.Model(&readers[2]).Association("Topics").Clear())
		must.OK(c, c.db.Unscoped().Delete(paid).Error)
		must.Equal(c, c.inPlace("readers", "id"), 2)
	})
}

func TestCopiesAreEqualAfterConcurrentWriters(t *testing.T) {
	eachClusterOf(t, setup{}, library, func(c *cluster) {
		shared := Plan{Name: "shared"}
		must.OK(c, c.db.Create(&shared).Error)
		var writers errgroup.Group
		for w, db := range []*gorm.DB{c.db, c.db, c.throughSQL(gorm.Config{}).db, c.throughSQL(gorm.Config{}).db} {
			writers.Go(func() (err error) {
				for i := 0; i < 6 && err == nil; i++ {
					own := Plan{Name: fmt.Sprint(w, "/", i)}
					err = errors.Join(db.Create(&own).Error, db.Model(&Plan{}).Where("id = ?", shared.ID).Update("price", gorm.Expr("price + 1")).Error,
						db.Model(&Plan{}).Where("name <> 'shared'").Update("price", w).Error)
					if i%2 == 0 {
						err = errors.Join(err, db.Unscoped().Delete(&own).Error)
					}
				}
				return err
			})
		}
		must.OK(c, writers.Wait())
		must.Equal(c, c.copiesOf("plans"), 13)
		must.OK(c, c.db.Take(&shared).Error)
		must.Equal(c, shared.Price, 24)
	})
}

// HomePlan is Plan before it got its tag.
type HomePlan struct {
	gorm.Model
	Name string `gorm:"size:50;unique"`
}

func (HomePlan) TableName() string { return "plans" }

func TestAHomeTableBecomesBroadcast(t *testing.T) {
	eachClusterOf(t, setup{}, []any{&HomePlan{}}, func(c *cluster) {
		must.OK(c, c.db.Create(&[]HomePlan{{Name: "old"}, {Name: "older"}}).Error)
		must.OK(c, c.open(setup{}, c.shards...))
		must.Fail(c, c.db.Create(&Plan{Name: "early"}).Error, "AutoMigrate")
		must.OK(c, c.db.AutoMigrate(library...))
		must.Equal(c, c.copiesOf("plans"), 2)

		must.OK(c, c.open(setup{}, c.shards...))
		must.OK(c, c.db.Create(&HomePlan{Name: "untagged"}).Error)
		must.OK(c, c.all().Exec("ALTER TABLE plans ADD COLUMN seats INT DEFAULT 3").Error)
		must.Equal(c, c.copiesOf("plans"), 3)

		alone := gormtest.Open(c, c.home, gorm.Config{})
		must.OK(c, alone.Use(gormflake.Plugin))
		must.Be(c, alone.Create(&HomePlan{Name: "alone"}).Error, gormflake.ErrPlacementMismatch, "copied to the shards")
		must.OK(c, gormflake.Close(alone))
	})
}

func TestACascadeThatOnlyTheHomeHasIsRefused(t *testing.T) {
	type Product struct {
		ID       sqltype.ID `gormflake:"broadcast"`
		VendorID int64
	}
	eachClusterOf(t, setup{}, nil, func(c *cluster) {
		testdb.Exec(c, c.home.Open(c), "CREATE TABLE vendors (id BIGINT PRIMARY KEY)",
			"CREATE TABLE products (id BIGINT PRIMARY KEY, vendor_id BIGINT, CONSTRAINT sold FOREIGN KEY (vendor_id) REFERENCES vendors (id) ON DELETE CASCADE)")
		must.Be(c, c.db.AutoMigrate(&Product{}), gormflake.ErrCannotEnforce, "products.sold", "take the cascade off")
		must.Contain(c, fmt.Sprint(gormflake.Audit(c.db, &Product{})), "its cascade cannot reach the copies")
	})
}

func TestCopiesGetWhatATriggerChanges(t *testing.T) {
	c := clusterOf(t, testdb.SQLite, setup{}, library...)
	must.OK(t, c.db.Exec("CREATE TRIGGER one_top AFTER UPDATE OF price ON plans WHEN new.price = 100 BEGIN UPDATE plans SET price = 0 WHERE id <> new.id; END").Error)
	plans := []Plan{{Name: "a", Price: 1}, {Name: "b", Price: 2}}
	must.OK(t, c.db.Create(&plans).Error)
	must.OK(t, c.db.Model(&plans[0]).Update("price", 100).Error)
	must.Equal(t, c.copiesOf("plans"), 2)
}

func TestADeadlockOverTheBroadcastTablesEnds(t *testing.T) {
	t.Parallel()
	c := clusterOf(t, testdb.MySQL, setup{}, library...)
	plan := Plan{Name: "a"}
	must.OK(t, c.db.Create(&plan).Error)
	var renamer errgroup.Group
	err := c.db.Transaction(func(tx *gorm.DB) error {
		must.OK(t, tx.Create(&Reader{ID: base + 1, PlanID: &plan.ID}).Error) // which locks that shard's copy of the plan
		var reached atomic.Bool
		c.taps[1].slow(regexp.MustCompile("^XA START"), func() { reached.Store(true) })
		renamer.Go(func() error { return c.db.Model(&plan).Update("name", "b").Error })
		must.Eventually(t, "the renamer to reach that shard", reached.Load)
		return tx.Create(&Topic{}).Error
	})
	other := renamer.Wait()
	must.True(t, err != nil || other != nil, "there was no deadlock")
	for _, err := range []error{err, other} { // each has a limit, so either may give up, or both
		must.True(t, err == nil || errors.Is(err, gormflake.ErrConflict), "got %v", err)
	}
	must.Equal(t, c.copiesOf("plans"), 1)
}
