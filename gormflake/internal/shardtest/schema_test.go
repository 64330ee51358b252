package shardtest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// having returns the shards of which something is true.
func (c *cluster) having(has func(gorm.Migrator) bool) (found []int) {
	for n, database := range c.shards {
		if has(gormtest.Open(c, database, gorm.Config{}).Migrator()) {
			found = append(found, n)
		}
	}
	return found
}

func hasIndex(m gorm.Migrator) bool { return m.HasIndex("users", "by_name") }

var everyShard = []int{0, 1, 2, 3}

func TestDDLRunsInEveryShardAndCanBeRunAgain(t *testing.T) {
	testdb.Long(t)
	onBothFronts(t, testdb.Durable, setup{homeIsShard0: true}, func(c *cluster) {
		const create = "CREATE UNIQUE INDEX by_name ON users (name)"
		drop := "DROP INDEX by_name"
		if c.home.Server.IsMySQL() {
			drop += " ON users"
		}
		ways := []func(text string) error{
			func(text string) error { return allShards(c.db).Exec(text).Error },
			func(text string) error {
				return c.db.Transaction(func(tx *gorm.DB) error { return allShards(tx).Exec(text).Error })
			},
		}
		for _, run := range ways {
			testdb.Exec(c, c.direct[2], fmt.Sprintf("INSERT INTO users (id, name) VALUES (%d, 'twin'), (%d, 'twin')", base+2, base+6))
			must.Be(c, c.db.Exec(create).Error, gormflake.ErrNoShardKey, "AllShards")
			must.Fail(c, run(create), "database 2")
			testdb.Exec(c, c.direct[2], "DELETE FROM users")
			must.OK(c, run(create))
			must.Equal(c, c.having(hasIndex), everyShard)
			must.Fail(c, run(create), "database 0") // as one database refuses it

			must.Be(c, c.db.Exec(drop).Error, gormflake.ErrNoShardKey, "users")
			c.taps[1].fail("DROP")
			must.Be(c, run(drop), errInjected)
			c.taps[1].fail()
			must.OK(c, run(drop))
			must.Equal(c, c.having(hasIndex), nil)
		}
		for _, pool := range c.direct {
			must.Equal(c, testdb.Value[int](c, pool, "SELECT COUNT(*) FROM gormflake_placement WHERE name LIKE 'change:%'"), 0)
		}
	})
}

func TestDDLWhoseCommitFailedHalfway(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, setup{homeIsShard0: true, partial: true}, func(c *cluster) {
		migrate := func() error {
			return c.db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(allShards(tx).Exec("ALTER TABLE users ADD COLUMN bio TEXT").Error, allShards(tx).Exec("CREATE INDEX by_name ON users (bio)").Error)
			})
		}
		c.taps[3].fail("COMMIT")
		must.Fail(c, migrate(), errInjected.Error())
		must.Equal(c, c.having(hasIndex), []int{1, 2}) // not the home, where a tool would count the migration as done
		c.taps[3].fail()
		must.OK(c, migrate())
		must.Equal(c, c.having(hasIndex), everyShard)
	})
}

func TestChangeIsPassedOverOnlyWhereItShows(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, setup{})
		const create = "CREATE INDEX by_name ON users (name)"
		dropByHand := "DROP INDEX by_name"
		if server.IsMySQL() {
			dropByHand += " ON users"
		}
		for unknown, meanwhile := range map[int]func(){
			3: func() { must.OK(t, c.all().Exec("ALTER TABLE users ADD COLUMN bio TEXT").Error) },
			2: func() { testdb.Exec(t, c.shards[0].Open(t), dropByHand) },
			1: func() { testdb.Exec(t, c.direct[0], "CREATE INDEX own ON users (age)") },
			0: func() { testdb.Exec(t, c.shards[0].Open(t), create) }, // it had run, and its reply was lost
		} {
			c.taps[unknown].fail("CREATE")
			must.Be(t, c.all().Exec(create).Error, errInjected)
			c.taps[unknown].fail()
			meanwhile()
			must.OK(t, c.all().Exec(create).Error)
			must.Equal(t, c.having(hasIndex), everyShard)
			must.OK(t, c.all().Exec(dropByHand).Error)
		}
	})
}

func TestDDLThatWouldBreakTheShards(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.SQLite}, setup{homeIsShard0: true}, func(c *cluster) {
		for text, why := range map[string]string{
			"ALTER TABLE users RENAME TO people":                                  "cannot be renamed",
			"ALTER TABLE orders RENAME COLUMN user_id TO owner_id":                "user_id",
			"ALTER TABLE orders ADD COLUMN land BIGINT REFERENCES countries (id)": "countries",
			"CREATE TABLE visits (user_id BIGINT REFERENCES users (id))":          "home database",
			"CREATE TABLE copied AS SELECT * FROM users":                          "home database",
			"CREATE VIEW named AS SELECT name FROM users":                         "not a plain",
			"DROP TABLE items; DROP TABLE tags":                                   "several statements",
		} {
			must.Be(c, allShards(c.db).Exec(text).Error, gormflake.ErrNoShardKey, why)
		}
		must.OK(c, allShards(c.db).Exec("ALTER TABLE users ADD COLUMN bio TEXT CHECK (bio LIKE name)").Error)
		must.OK(c, allShards(c.db).Exec("CREATE TABLE counts (users INT, orders INT)").Error)
		must.Equal(c, c.having(func(m gorm.Migrator) bool { return m.HasTable("counts") }), []int{0})
	})
}

func TestPostgresTypesReachEveryDatabase(t *testing.T) {
	onBothFronts(t, postgres, setup{}, func(c *cluster) {
		for _, text := range []string{
			"CREATE TYPE mood AS ENUM ('calm')", "ALTER TABLE users ADD COLUMN mood mood", "ALTER TABLE countries ADD COLUMN mood mood",
			"CREATE FUNCTION calm() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.mood = 'calm'; RETURN NEW; END $$",
			"CREATE TRIGGER calm BEFORE INSERT ON users FOR EACH ROW EXECUTE FUNCTION calm()", "COMMENT ON COLUMN users.mood IS 'of all countries'",
		} {
			must.OK(c, allShards(c.db).Exec(text).Error)
		}
		c.add(c.db, 3)
		must.Equal(c, testdb.Value[string](c, c.direct[3], "SELECT mood::text FROM users"), "calm")

		must.Be(c, c.db.Exec("ALTER TYPE mood ADD VALUE 'glad'").Error, gormflake.ErrNoShardKey, "every shard")
		for _, text := range []string{"CREATE TYPE a AS (n int); CREATE TYPE b AS (n int)", "DO $$ BEGIN CREATE TYPE a AS (n int); END $$", "DROP INDEX x; DROP TABLE tags"} {
			must.Be(c, allShards(c.db).Exec(text).Error, gormflake.ErrNoShardKey, "one plain statement")
		}
		for _, text := range []string{"DROP FUNCTION calm() CASCADE", "CREATE INDEX a ON users (age)", "CREATE INDEX by_name ON users (name)", "DROP INDEX a, by_name"} {
			must.OK(c, allShards(c.db).Exec(text).Error)
		}
		c.add(c.db, 2)
		must.Equal(c, []int{testdb.Value[int](c, c.direct[2], "SELECT COUNT(mood) FROM users"), len(c.having(hasIndex))}, []int{0, 0})
	})
}

// gormigrate runs each step in a transaction.
func TestTableMadeInATransaction(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s := setup{homeIsShard0: true}
		c := databases(t, server, s)
		must.OK(t, c.open(s, c.shards...))
		must.Fail(t, gormflake.Check(c.db, &User{}), "does not exist")
		step := func(tx *gorm.DB) error {
			must.OK(t, tx.AutoMigrate(models...))
			must.OK(t, tx.Exec("INSERT INTO users (id) VALUES (?)", base+1).Error)
			must.OK(t, tx.Create(&Order{UserID: base + 1}).Error)
			return gormflake.AllShards(tx).Exec("CREATE INDEX by_name ON users (name)").Error
		}
		if !server.IsMySQL() {
			must.Be(t, c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(step(tx), errAbort) }), errAbort)
			must.Fail(t, c.db.Exec("INSERT INTO users (id) VALUES (?)", base).Error, "does not exist")
		}
		must.OK(t, c.db.Transaction(step))
		must.Equal(t, c.having(hasIndex), everyShard)

		must.OK(t, c.open(s, c.shards...)) // a process that has seen no model
		must.OK(t, c.db.Exec("INSERT INTO users (id) VALUES (?)", base+2).Error)
		must.Equal(t, c.inPlace("users", "id"), 2)
		must.OK(t, c.db.Transaction(func(tx *gorm.DB) error { return tx.Migrator().DropTable(&Item{}) }))
		must.Equal(t, testdb.Value[int](t, c.direct[1], "SELECT COUNT(*) FROM gormflake_placement WHERE name = 'table:items'"), 0)
	})
}

func TestRawCreateTableWithItsModel(t *testing.T) {
	type Event struct {
		ID int64 `gormflake:"auto,shard"`
	}
	c := newCluster(t, testdb.SQLite, setup{})
	must.OK(t, c.all().Model(&Event{}).Exec("CREATE TABLE events (id BIGINT PRIMARY KEY)").Error)
	must.OK(t, c.db.Create(make([]Event, 9)).Error)
	must.Equal(t, c.inPlace("events", "id"), 9)
}

func TestMigratorChangeCanBeRunAgain(t *testing.T) {
	c := newCluster(t, testdb.MySQL, setup{})
	c.taps[2].fail("ALTER")
	must.Be(t, c.db.Migrator().RenameColumn(&Item{}, "name", "title"), errInjected, "run again")
	c.taps[2].fail()
	must.OK(t, c.db.Migrator().RenameColumn(&Item{}, "name", "title"))
	must.Equal(t, c.having(func(m gorm.Migrator) bool { return m.HasColumn(&Item{}, "title") }), everyShard)
	must.Be(t, c.db.Migrator().RenameColumn(&Item{}, "OrderID", "parent"), gormflake.ErrNoShardKey, "order_id")
}

func TestViewsAndTheListOfTables(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		m := c.db.Migrator()
		must.Be(c, m.CreateView("adults", gorm.ViewOption{Query: c.db.Model(&User{})}), gormflake.ErrNoShardKey, "a view")
		must.OK(c, m.CreateView("lands", gorm.ViewOption{Query: c.db.Model(&Country{})}))
		must.OK(c, gormflake.OnShard(c.db, 1).Migrator().CreateView("adults", gorm.ViewOption{Query: c.db.Table("users")}))
		tables := must.Get(m.GetTables())(c)
		must.True(c, slices.Contains(tables, "users") && slices.Contains(tables, "countries"), "got %v", tables)
	})
}

func TestTableInAnotherSchemaIsAnotherTable(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		archive := c.home.Server.New(c)
		direct, table := archive.Open(c), archive.Schema+".users"
		must.OK(c, gormtest.Open(c, archive, gorm.Config{IgnoreRelationshipsWhenMigrating: true}).AutoMigrate(&User{}))
		must.OK(c, c.db.Table(table).Create(&User{ID: base + 1}).Error)
		must.OK(c, c.db.Table(table).Create(map[string]any{"id": base + 2}).Error)
		must.OK(c, c.db.Exec("INSERT INTO "+table+" (id) VALUES (?)", base+3).Error)
		var users []User
		must.OK(c, allShards(c.db).Table(table).Find(&users).Error)
		must.Equal(c, []int{len(users), testdb.Value[int](c, direct, "SELECT COUNT(*) FROM users"), c.inPlace("users", "id")}, []int{3, 3, 0})

		oneShards := c.shards[1].Schema + ".users"
		must.Be(c, allShards(c.db).Table(oneShards).Find(&users).Error, gormflake.ErrNoShardKey, "schemas differ")
		must.Be(c, c.db.Table(oneShards).Create(&User{ID: base}).Error, gormflake.ErrNoShardKey, "schemas differ")
	})
}

func TestProcessWithoutItsShards(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server, setup{homeIsShard0: true})
		c.addUsers(4)
		db := gormtest.Open(t, c.home, gorm.Config{SkipDefaultTransaction: true})
		must.OK(t, db.Use(gormflake.Plugin))
		users := make([]User, 50)
		for _, err := range []error{
			db.Create(&users).Error,
			db.Table("users").Create(map[string]any{"id": base + 5}).Error,
			db.Model(&User{ID: base + 1}).Update("age", 1).Error,
			db.Exec("DELETE FROM users").Error,
			db.Raw("DELETE FROM users RETURNING id").Row().Err(),
		} {
			must.Be(t, err, gormflake.ErrWrongShard, "users", "WithShards")
		}
		must.Equal(t, []int{int(users[0].ID), c.inPlace("users", "id")}, []int{0, 4})
		must.OK(t, db.Create(&Country{}).Error)
		must.OK(t, db.Take(&User{}, base).Error)
	})
}

func TestProcessWithoutItsShardsWhoseHomeHasNoRows(t *testing.T) {
	eachClusterOf(t, setup{}, models, func(c *cluster) {
		c.addUsers(4)
		db := gormtest.Open(c, c.home, gorm.Config{})
		must.OK(c, db.Use(gormflake.Plugin))
		for _, err := range []error{
			gormflake.Check(db, &User{}),
			db.Take(&User{}, base).Error,
			db.Raw("SELECT COUNT(*) FROM users").Row().Err(),
		} {
			must.Be(c, err, gormflake.ErrPlacementMismatch, "rows of users are in other databases", "WithDatabases")
		}
		must.OK(c, gormflake.Check(db, &Country{}))
		must.OK(c, db.Find(new([]Country)).Error)
	})
}

func TestAutoMigrateAsksEqualShardsOnce(t *testing.T) {
	eachClusterOf(t, setup{}, []any{&User{}, &Order{}}, func(c *cluster) {
		c.asked(func() {})
		must.OK(c, c.db.AutoMigrate(&Order{}))
		must.Equal(c, len(c.taps[2].take()), 2) // one for orders, and one for the users that they refer to

		pinned := gormflake.OnShard(c.db, base+2).Migrator()
		must.OK(c, pinned.DropConstraint(&Order{}, "fk_users_orders"))
		must.OK(c, c.db.AutoMigrate(&Order{}))
		must.True(c, pinned.HasConstraint(&Order{}, "fk_users_orders"), "the shard that differed was passed over")
	})
}
