package shardtest

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type namedItem struct {
	ID      sqltype.ID
	OrderID sqltype.ID `gormflake:"shard"`
}

func (namedItem) TableName() string { return "items" }

func TestResultStructIsNoTable(t *testing.T) {
	type keyed struct {
		UserID sqltype.ID `gormflake:"shard"`
	}
	type one struct {
		Keyed keyed `gorm:"embedded"`
		Name  string
	}
	type Item = namedItem
	type two struct {
		Item
		Keyed keyed `gorm:"embedded"`
	}
	c := newCluster(t, testdb.SQLite, setup{})
	c.seed(2)
	must.OK(t, c.db.Create(&namedItem{OrderID: base + 129}).Error)
	var ones []one
	var twos []two
	must.OK(t, c.db.Table("orders").Where("user_id = ?", base+1).Find(&ones).Error)
	must.OK(t, c.db.Raw("SELECT * FROM orders WHERE user_id = ?", base+1).Find(&ones).Error)
	must.OK(t, c.all().Table("items").Select("items.*, o.user_id").Joins("JOIN orders o ON o.id = items.order_id").Find(&twos).Error)
	must.Equal(t, []sqltype.ID{ones[0].Keyed.UserID, twos[0].Keyed.UserID, twos[0].OrderID}, []sqltype.ID{base + 1, base + 1, base + 129})
	must.Equal(t, testdb.Value[int](t, c.direct[0], "SELECT COUNT(*) FROM gormflake_placement WHERE name LIKE 'table:%'"), 4)
}

func TestAllShardsSurvivesSessionsAndWrites(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	c.seed(4)
	var n int64
	must.OK(t, gormflake.AllShards(c.db).Session(&gorm.Session{PrepareStmt: true}).Model(&User{}).Count(&n).Error)
	chain := c.all().Model(&User{}).Where("age >= 0")
	must.Equal(t, []int64{n, chain.Update("name", "a").RowsAffected}, []int64{4, 4})
	must.OK(t, chain.Count(&n).Error)
	must.Be(t, c.db.Model(&User{}).Count(&n).Error, gormflake.ErrNoShardKey)

	must.OK(t, c.open(with(gormflake.WithAllShards()), c.shards...))
	must.Equal(t, len(must.Get(gorm.G[User](c.db.Session(&gorm.Session{PrepareStmt: true})).Where("name = 'a'").Find(t.Context()))(t)), 4)
}

func TestPinnedCreates(t *testing.T) {
	c := newCluster(t, testdb.SQLite, setup{})
	pinned, users := gormflake.OnShard(c.db, 3), make([]User, 200)
	must.OK(t, pinned.Create(&users).Error)
	must.True(t, slices.IsSortedFunc(users, func(a, b User) int { return cmp.Compare(a.ID, b.ID) }), "the IDs are out of order")
	for range 20 {
		must.OK(t, pinned.Table("users").Create(&struct{ ID sqltype.ID }{}).Error)
	}
	must.Equal(t, testdb.Value[int](t, c.direct[3], "SELECT COUNT(*) FROM users"), 220)
}

func TestKindsOfShardKey(t *testing.T) {
	type Review struct {
		ID     sqltype.ID
		UserID sql.NullInt64 `gormflake:"shard"`
	}
	c := newCluster(t, testdb.SQLite, setup{})
	must.OK(t, c.db.AutoMigrate(&Review{}, &Account{}, &Visit{}))
	key := sql.NullInt64{Int64: base.Int64() + 3, Valid: true}
	must.OK(t, c.db.Create(&Review{UserID: key}).Error)
	must.Equal(t, c.asked(func() { must.OK(t, c.db.Take(&Review{}, "user_id = ?", key).Error) }), []int{3})
	must.Be(t, c.db.Create(&Review{}).Error, gormflake.ErrNoShardKey)
	must.Be(t, c.db.Create(&Account{ID: "abc"}).Error, gormflake.ErrNoShardKey, "must be a decimal ID")
	must.Be(t, c.db.Create(&Visit{AccountID: "abc"}).Error, gormflake.ErrNoShardKey, "must be a decimal ID")
}

func TestIDThatDoesNotFitAShardedColumn(t *testing.T) {
	c := newCluster(t, testdb.MySQL, with(gormflake.WithSingleDatabaseTransactions()))
	must.OK(t, c.all().Exec("ALTER TABLE users MODIFY country_id INT").Error)
	testdb.Exec(t, c.direct[2], fmt.Sprintf("INSERT INTO users (id) VALUES (%d)", base+2))
	must.OK(t, c.db.Model(&User{ID: base + 2}).Update("country_id", sqltype.ID(7)).Error)
	must.Be(t, c.db.Model(&User{ID: base + 2}).Update("country_id", base).Error, gormflake.ErrUnfitTable, "users.country_id")
}

func TestCreateHidesNoMoveAndNoSubquery(t *testing.T) {
	c := newCluster(t, testdb.MySQL, setup{})
	c.seed(2)
	for _, column := range []string{"orders.user_id", "`user_id`", "_rowid"} {
		conflict := clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.Assignments(map[string]any{column: base + 1})}
		must.Be(t, c.db.Clauses(conflict).Create(&Order{ID: base + 128, UserID: base}).Error, gormflake.ErrWrongShard)
	}
	commented := c.db.Model(&User{})
	commented.Statement.Clauses["INSERT"] = clause.Clause{Name: "INSERT", BeforeExpression: clause.Expr{SQL: "/* app */"}}
	must.Be(t, commented.Create(map[string]any{"age": gorm.Expr("(select count(*) from orders)")}).Error, gormflake.ErrNoShardKey, "rows of orders are not tied")
}
