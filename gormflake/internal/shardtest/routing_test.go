package shardtest

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

func eachCluster(t *testing.T, test func(c *cluster)) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(newCluster(t, server, setup{}))
	})
}

func TestEveryRowIsInItsOwnDatabase(t *testing.T) {
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		for _, shards := range []int{4, 128} {
			t.Run(fmt.Sprint(shards), func(t *testing.T) {
				if shards > 4 && server != testdb.SQLite {
					testdb.Long(t)
				}
				t.Parallel()
				c := newCluster(t, server, setup{shards: shards, homeIsShard0: true})
				users := make([]User, 300)
				for i := range users {
					users[i].Orders = []Order{{Items: make([]Item, 2)}}
				}
				result := c.db.Create(&users)
				must.OK(t, result.Error)
				must.Equal(t, result.RowsAffected, 300)
				for range 50 {
					must.OK(t, c.db.Create(&Order{User: &User{}, Items: make([]Item, 2)}).Error)
				}
				for _, column := range []string{"users.id", "orders.id", "orders.user_id", "items.id", "items.order_id"} {
					table, _, _ := strings.Cut(column, ".")
					must.Equal(t, c.inPlace(table, column), map[string]int{"users": 350, "orders": 350, "items": 700}[table])
				}
				for n, pool := range c.direct { // and none is left out, as when orders get only even IDs
					must.True(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM items") > 0, "database %d has no items", n)
				}
			})
		}
	})
}

func TestAKeyAsksOneDatabase(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		c.seed(8)
		const user, order = base + 6, base + 134
		type summary struct {
			ID   sqltype.ID
			Name string
		}
		var name string
		for i, call := range []func(db *gorm.DB) error{
			func(db *gorm.DB) error { return db.First(&User{}, user).Error },
			func(db *gorm.DB) error { return db.Preload("Orders").Take(&User{ID: user}).Error },
			func(db *gorm.DB) error { return db.Joins("User").First(&Order{}, order).Error },
			func(db *gorm.DB) error { return db.Where(&Order{UserID: user}).Last(&Order{}).Error },
			func(db *gorm.DB) error { return db.Table("users u").Where("u.id = ?", user).Take(&summary{}).Error },
			func(db *gorm.DB) error { return db.Raw("SELECT name FROM users WHERE id = ?", user).Row().Scan(&name) },
			func(db *gorm.DB) error { return must.Err(gorm.G[User](db).Where("id = ?", user).First(c.Context())) },
			func(db *gorm.DB) error { return db.Session(&gorm.Session{PrepareStmt: true}).Take(&User{}, user).Error },
			func(db *gorm.DB) error { return db.Save(&Order{ID: order, UserID: user, Name: "saved"}).Error },
			func(db *gorm.DB) error { return db.Create(&Order{UserID: user, Items: make([]Item, 3)}).Error },
			func(db *gorm.DB) error { return db.Table("orders").Create(map[string]any{"user_id": user}).Error },
			func(db *gorm.DB) error {
				return db.Table("items").Create(&struct{ ID, OrderID sqltype.ID }{OrderID: order}).Error
			},
			func(db *gorm.DB) error { return db.Exec("INSERT INTO users (id) VALUES (?)", user+128).Error },
			func(db *gorm.DB) error { return db.Exec("UPDATE users SET age = 1 WHERE id = ?", user).Error },
			func(db *gorm.DB) error { return db.Delete(&User{ID: user + 128}).Error },
			func(db *gorm.DB) error { return must.Err(gorm.G[User](gormflake.OnShard(db, user)).First(c.Context())) },
		} {
			must.Equal(c, fmt.Sprint(i, c.asked(func() { must.OK(c, call(c.db)) })), fmt.Sprint(i, []int{2}))
		}
		must.Equal(c, name, "user 6")
		must.Equal(c, c.inPlace("items", "id"), 4)
		must.Equal(c, c.asked(func() { must.OK(c, c.db.Create(&Country{}).Error) }), []int{})
	})
}

func TestAnINListIsSplit(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		c.seed(8)
		c.asked(func() {})
		var names []string
		must.OK(c, c.db.Model(&User{}).Where("id IN ? AND age >= ?", []sqltype.ID{base + 5, base, base + 1}, 0).Pluck("name", &names).Error)
		must.Equal(c, names, []string{"user 0", "user 1", "user 5"})
		for n, want := range []int{2, 3, 0, 0} {
			text := strings.Join(c.taps[n].take(), "")
			must.Equal(c, strings.Count(text, "?")+strings.Count(text, "$"), want)
		}
	})
}

func TestRefusals(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		c.seed(8)
		db, before := c.db, contents(c, c.all)
		var n int64
		must.Be(c, db.Find(&[]User{}).Error, gormflake.ErrNoShardKey, "users", "OnShard", "EachShard", "AllShards")
		for want, errs := range map[error][]error{
			gormflake.ErrNoShardKey: {
				db.Where("id = ?", base).Or("age = 1").Find(&[]User{}).Error,
				db.Table("users").Count(&n).Error,
				db.Table("users").Row().Scan(&n),
				db.Raw("SELECT * FROM users").Scan(&[]User{}).Error,
				db.Exec("DELETE FROM orders").Error,
				db.Exec("DROP TABLE items").Error,
				db.Exec("SELECT 1; DELETE FROM orders").Error,
				db.Exec("INSERT INTO users (id) VALUES (?), (?)", base+20, base+21).Error,
				db.Where("id IN (?)", db.Model(&User{}).Select("country_id")).Find(&[]Country{}).Error,
				db.Joins("Country").Take(&User{}, base).Error,
				db.Create(&Order{}).Error,
				db.Omit("UserID").Create(&Order{UserID: base}).Error,
				db.Model(&User{}).Create(map[string]any{"age": gorm.Expr("(SELECT MAX(age) FROM orders)")}).Error,
				db.Connection(func(tx *gorm.DB) error { return tx.Take(&User{}, base).Error }),
			},
			gormflake.ErrCannotMerge: {
				c.all().Model(&User{}).Select("SUM(age) OVER ()").Row().Scan(&n),
				c.all().Model(&User{}).Distinct("COUNT(*)").Group("age").Row().Scan(&n),
			},
			gormflake.ErrWrongShard: {
				db.Create(&Order{ID: base + 257, UserID: base}).Error,
				db.Create(&Order{ID: 5, UserID: base}).Error,
				db.Exec("INSERT INTO users (id) SELECT id FROM countries").Error,
				db.Exec("INSERT INTO orders (id, user_id) VALUES (?, ?)", base+257, base).Error,
				db.Model(&Order{ID: base + 128}).Update("user_id", base+1).Error,
				db.Save(&Order{ID: base + 128, UserID: base + 4}).Error,
				db.Model(&User{ID: base}).Update("id", gorm.Expr("id + 1")).Error,
				db.Model(&User{ID: base + 1}).Association("Orders").Append(&Order{ID: base + 128}),
				db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.Assignments(map[string]any{"user_id": 1})}).Create(&Order{UserID: base}).Error,
				gormflake.OnShard(db, base).Create(&User{ID: base + 21}).Error,
				gormflake.OnShard(db, base).Exec("INSERT INTO users (id) VALUES (?)", base+21).Error,
				gormflake.OnShard(db, base).Exec("UPDATE orders SET user_id = ?", base+1).Error,
			},
		} {
			for i, err := range errs {
				must.Be(c, fmt.Errorf("case %d: %w", i, err), want)
			}
		}
		must.Equal(c, contents(c, c.all), before)
	})
}

func TestAcrossDatabases(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		users := c.seed(10)
		var seen []sqltype.ID
		for cursor := sqltype.ID(0); len(seen) < 10; cursor = seen[len(seen)-1] {
			var page []User
			must.OK(c, c.all().Scopes(gormflake.PageBefore(cursor, 3)).Find(&page).Error)
			for _, u := range page {
				must.Equal(c, u.ID, users[9-len(seen)].ID)
				seen = append(seen, u.ID)
			}
		}
		for _, statement := range c.taps[0].take() {
			must.True(c, !strings.Contains(statement, "gormflake_order") || strings.Contains(statement, "LIMIT"), "unbounded: %s", statement)
		}
		must.Equal(c, c.all().FindInBatches(&[]User{}, 4, func(*gorm.DB, int) error { return nil }).RowsAffected, 10)

		sums := make([]int, 4)
		must.OK(c, gormflake.EachShard(c.db, func(n int, tx *gorm.DB) error {
			must.OK(c, tx.Find(&[]Country{}).Error) // still at home
			return tx.Raw("SELECT SUM(age) FROM users WHERE id IN (SELECT user_id FROM orders)").Scan(&sums[n]).Error
		}))
		must.Equal(c, sums, []int{12, 15, 8, 10})
		must.Equal(c, c.all().Where("age > ?", 3).Delete(&User{}).RowsAffected, 6)
	})
}

func TestAssociations(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		db, country := c.db, Country{Name: "here"}
		for range 6 {
			country.Users = append(country.Users, User{Tags: []Tag{{Name: "x"}, {Name: "y"}}, Orders: []Order{{Name: "b", Items: make([]Item, 1)}, {Name: "a"}}})
		}
		must.OK(c, db.Create(&country).Error)
		must.Equal(c, c.inPlace("user_tags", "user_id"), 12)

		var loaded Country
		byName := func(db *gorm.DB) *gorm.DB { return db.Order("name") }
		must.OK(c, db.Preload("Users.Orders", byName).Preload("Users.Orders.Items").Preload("Users.Tags").Preload("Users.Country").Take(&loaded).Error)
		must.Equal(c, len(loaded.Users), 6)
		for _, u := range loaded.Users {
			must.Equal(c, fmt.Sprint(u.Orders[0].Name, len(u.Orders[1].Items), len(u.Tags), " ", u.Country.Name), "a1 2 here")
		}
		var tag Tag
		must.OK(c, db.Preload("Users").Take(&tag).Error)
		must.Equal(c, []int64{int64(len(tag.Users)), c.all().Model(&tag).Association("Users").Count()}, []int64{6, 6})

		u := &country.Users[0]
		var tags []Tag
		must.OK(c, db.Model(u).Association("Tags").Replace(&u.Tags[1], &Tag{Name: "z"}))
		must.OK(c, db.Model(u).Order("name DESC").Association("Tags").Find(&tags))
		must.Equal(c, fmt.Sprint(tags[0].Name, tags[1].Name, db.Model(u).Association("Tags").Count()), "zy2")

		detached := u.Orders[1]
		must.OK(c, db.Model(u).Association("Orders").Append(&Order{Name: "c"}))
		must.OK(c, db.Model(u).Association("Orders").Delete(&detached))
		must.Equal(c, db.Model(u).Association("Orders").Count(), 2)
		must.OK(c, db.Take(&Order{}, detached.ID).Error)
		must.OK(c, db.Model(u).Association("Orders").Append(&detached))
		must.OK(c, db.Select("Items").Delete(&u.Orders[0]).Error)
		must.Equal(c, []int{c.inPlace("orders", "user_id"), c.inPlace("items", "id")}, []int{12, 5})
	})
}

func TestChildrenFromBeforeAMigration(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{})
		const stray = base + 1 // from another generator, in the wrong slot
		for n, pool := range c.direct {
			testdb.Exec(t, pool, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, name VARCHAR(50), age BIGINT)",
				fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, '', 0)", 10-n, 4+n))
		}
		testdb.Exec(t, c.direct[3], fmt.Sprintf("INSERT INTO orders VALUES (%d, 7, '', 0)", stray))
		for _, ids := range [][]sqltype.ID{{10, 9}, {8, 7, stray}} { // the second start reads the floor from the record
			must.OK(t, c.open(setup{}, c.shards...))
			for _, id := range ids {
				var order Order
				must.OK(t, c.db.Take(&order, id).Error)
				order.Name = "saved"
				must.Equal(t, c.db.Save(&order).RowsAffected, 1)
				must.OK(t, c.db.Save(&[]Order{order}).Error)
				must.Equal(t, c.db.Model(&order).Where("name = 'saved'").Update("age", 1).RowsAffected, 1)
				order.UserID++
				must.Be(t, c.db.Save(&order).Error, gormflake.ErrWrongShard)
				must.Be(t, c.db.Save(&[]Order{order}).Error, gormflake.ErrWrongShard)
				must.Equal(t, c.db.Delete(&Order{}, id).RowsAffected, 1)
			}
		}
		must.Equal(t, c.inPlace("orders", "user_id"), 0)
		must.Equal(t, c.asked(func() { c.db.Take(&Order{}, stray+1) }), []int{2})
	})
}

func TestOneDatabaseDown(t *testing.T) {
	c := newCluster(t, testdb.MySQL, setup{})
	c.seed(8)
	c.taps[1].fail("")
	must.OK(t, c.db.Preload("Orders").Take(&User{}, base).Error)
	must.OK(t, c.db.Create(&Order{UserID: base + 2}).Error)
	must.Be(t, c.db.Take(&User{}, base+1).Error, errInjected)

	var users []User
	var n int64
	for _, err := range []error{
		c.all().Find(&users).Error, c.all().First(&User{}).Error, c.all().Model(&User{}).Count(&n).Error,
		c.db.Model(&User{}).Where("id IN ?", []sqltype.ID{base, base + 1}).Update("age", 99).Error,
		must.Err[*sql.Rows](c.all().Table("users").Rows()),
	} {
		must.Be(t, err, errInjected, "database 1")
	}
	must.Equal(t, len(users)+int(n)+testdb.Value[int](t, c.direct[0], "SELECT COUNT(*) FROM users WHERE age = 99"), 0)
}

func TestAllShardsLastsForItsChain(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	c.seed(4)
	var n int64
	var users []User
	must.OK(t, c.all().Model(&User{}).Order("id DESC").Count(&n).Limit(2).Find(&users).Error)
	must.Equal(t, fmt.Sprint(n, users[0].Age, users[1].Age), "4 3 2")
	must.Equal(t, must.Get(gorm.G[User](gormflake.AllShards(c.db)).Count(t.Context(), "*"))(t), 4)
	must.Be(t, c.db.Find(&users).Error, gormflake.ErrNoShardKey)
}

func TestTableThatAnotherProcessShards(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{homeIsShard0: true})
	must.OK(t, c.open(setup{}, c.shards...))
	earlier := c.db
	must.OK(t, c.open(setup{}, c.shards...))
	must.OK(t, c.db.AutoMigrate(models...))
	must.OK(t, earlier.Exec("INSERT INTO users (id) VALUES (?)", base+1).Error)
	must.Equal(t, c.inPlace("users", "id"), 1)
}

type panicky struct{}

func (panicky) Value() (driver.Value, error) { panic(errAbort) }

func TestPanicInAFanOutReachesTheCaller(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	defer func() { must.Equal[any](t, recover(), errAbort) }()
	gormflake.AllShards(c.db).Exec("UPDATE users SET name = ?", panicky{})
}

func TestPolymorphicPreloadAndSoftDeletedLinks(t *testing.T) {
	type Remark struct {
		ID        sqltype.ID
		OwnerID   sqltype.ID `gormflake:"shard"`
		OwnerType string
		Text      string
	}
	type Role struct{ ID sqltype.ID }
	type Member struct {
		ID      sqltype.ID `gormflake:"shard"`
		Remarks []Remark   `gorm:"polymorphic:Owner"`
		Roles   []Role     `gorm:"many2many:member_roles;constraint:-"`
	}
	type MemberRole struct {
		MemberID, RoleID sqltype.ID `gorm:"primaryKey"`
		DeletedAt        gorm.DeletedAt
	}
	c := newCluster(t, testdb.SQLite, setup{})
	must.OK(t, c.db.SetupJoinTable(&Member{}, "Roles", &MemberRole{}))
	must.OK(t, c.db.AutoMigrate(&Member{}, &Remark{}, &Role{}))
	members := []Member{{Roles: make([]Role, 3)}, {Remarks: []Remark{{Text: "b"}, {Text: "a"}}}}
	must.OK(t, c.db.Create(&members).Error)
	must.OK(t, c.db.Model(&members[0]).Association("Roles").Delete(&members[0].Roles[0]))
	must.Equal(t, c.db.Model(&members[0]).Association("Roles").Count(), 2)
	must.OK(t, c.all().Preload("Remarks", func(db *gorm.DB) *gorm.DB { return db.Order("text") }).Find(&members).Error)
	must.Equal(t, members[1].Remarks[0].Text, "a")

	must.OK(t, gormflake.OnShard(c.db, 3).Create(make([]Member, 20)).Error)
	must.True(t, testdb.Value[int](t, c.direct[3], "SELECT COUNT(*) FROM members") >= 20, "pinned rows went elsewhere")
}
