package shardtest

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// scripts/test-vitess runs this to get its VSchema.
func TestVSchema(t *testing.T) {
	db := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{})
	must.OK(t, db.Use(gormflake.Plugin))
	text := must.Get(gormflake.VSchema(db, models...))(t)
	var parsed struct {
		Tables map[string]struct {
			Vindexes []struct{ Column, Name string } `json:"column_vindexes"`
		}
	}
	must.OK(t, json.Unmarshal(text, &parsed))
	must.Equal(t, fmt.Sprint(parsed.Tables), "map[gormflake_nodes:{[{node xxhash}]} items:{[{id reverse_bits}]} "+
		"orders:{[{id reverse_bits}]} user_tags:{[{user_id reverse_bits}]} users:{[{id reverse_bits}]}]")
	if path := os.Getenv("GORMFLAKE_TEST_VSCHEMA"); path != "" {
		must.OK(t, os.WriteFile(path, text, 0o644))
	}
}

func TestVitess(t *testing.T) {
	address := os.Getenv("GORMFLAKE_TEST_VITESS")
	if address == "" {
		t.Skip("needs Vitess: run scripts/test-vitess")
	}
	keyspace := func(name string) testdb.Database {
		return testdb.Database{Server: testdb.MySQL, DSN: address + name + "?parseTime=true"}
	}
	var db *gorm.DB
	nodes := map[int64]bool{}
	for range 3 { // each is a start of the application
		db = gormtest.Open(t, keyspace("app"), gorm.Config{DisableForeignKeyConstraintWhenMigrating: true, IgnoreRelationshipsWhenMigrating: true})
		must.OK(t, db.Use(gormflake.Plugin))
		must.OK(t, db.AutoMigrate(&User{}, &Order{}, &Item{}))
		must.OK(t, gormflake.Check(db, &Order{}, &Item{}))
		nodes[must.Get(gormflake.Generator(db))(t).Node()] = true
	}
	must.Equal(t, len(nodes), 3)

	users := make([]User, 100)
	for i := range users {
		users[i].Orders = []Order{{Items: make([]Item, 2)}}
	}
	must.OK(t, db.Create(&users).Error)
	order := Order{User: &users[0]} // GORM saves the parent with DoNothing
	must.OK(t, db.Create(&order).Error)
	order.Name = "saved"
	must.OK(t, db.Save(&order).Error)
	must.OK(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&[]User{{ID: users[1].ID, Name: "ignored"}, {}}).Error)

	var loaded User
	must.OK(t, db.Preload("Orders.Items").Take(&loaded, users[0].ID).Error)
	must.Equal(t, len(loaded.Orders), 2)
	must.Be(t, db.Take(&User{}, "id = ? AND name <> ''", users[1].ID).Error, gorm.ErrRecordNotFound)

	for column, want := range map[string]int{"id FROM users": 101, "user_id FROM orders": 101, "order_id FROM items": 200} {
		for residue, name := range []string{"-40", "80-c0", "40-80", "c0-"} {
			for _, id := range testdb.Column[sqltype.ID](t, keyspace("app:"+name).Open(t), "SELECT "+column) {
				must.True(t, int(id%4) == residue, "shard %s has %s = %d", name, column, id)
				want--
			}
		}
		must.Equal(t, want, 0)
	}
	g := must.Get(gormflake.Generator(db))(t)
	must.Eventually(t, "a renewal", func() bool { return g.Stats().Renewals > 0 })
	must.OK(t, gormflake.Close(db))

	unsharded := gormtest.Open(t, keyspace("meta"), gorm.Config{})
	must.OK(t, unsharded.Use(gormflake.Plugin))
	must.OK(t, gormflake.Close(unsharded))
}
