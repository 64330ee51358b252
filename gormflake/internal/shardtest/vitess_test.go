package shardtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// VitessMember is a Member whose seat cannot be NULL.
type VitessMember struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:50;uniqueIndex"`
	Team  *int       `gorm:"uniqueIndex:seat"`
	Seat  string     `gorm:"size:10;uniqueIndex:seat;not null"`
	Note  string
}

func (VitessMember) TableName() string { return "members" }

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
	must.Equal(t, fmt.Sprint(parsed.Tables), "map[items:{[{id reverse_bits}]} "+
		"orders:{[{id reverse_bits}]} user_tags:{[{user_id reverse_bits}]} users:{[{id reverse_bits}]}]")

	must.Be(t, must.Err(gormflake.VSchema(db, &Member{})), gormflake.ErrCannotEnforce, "allows NULL in seat")
	text = must.Get(gormflake.VSchema(db, append(models, &VitessMember{}, &Plan{}, &Reader{})...))(t)
	must.Contain(t, strings.Join(strings.Fields(string(text)), ""), `"plans":{"type":"reference","source":"home.plans"}`,
		`"members_email_lookup":{"type":"consistent_lookup_unique","params":{"from":"email","ignore_nulls":"true","table":"home.members_email_lookup","to":"keyspace_id"},"owner":"members"}`,
		`{"columns":["team","seat"],"name":"members_team_seat_lookup"}`)
	if path := os.Getenv("GORMFLAKE_TEST_VSCHEMA"); path != "" {
		must.OK(t, os.WriteFile(path, text, 0o644))
	}
}

func keyspaces(t *testing.T) func(name string) testdb.Database {
	address := os.Getenv("GORMFLAKE_TEST_VITESS")
	if address == "" {
		t.Skip("needs Vitess: run scripts/test-vitess")
	}
	return func(name string) testdb.Database {
		return testdb.Database{Server: testdb.MySQL, DSN: address + name + "?parseTime=true"}
	}
}

var vitessShards = []string{"-40", "80-c0", "40-80", "c0-"}

func TestVitess(t *testing.T) {
	keyspace := keyspaces(t)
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
		for residue, name := range vitessShards {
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

	unsharded := gormtest.Open(t, keyspace("home"), gorm.Config{})
	must.OK(t, unsharded.Use(gormflake.Plugin))
	must.OK(t, gormflake.Close(unsharded))
}

func openVitess(t *testing.T, keyspace testdb.Database, models ...any) *gorm.DB {
	db := gormtest.Open(t, keyspace, gorm.Config{TranslateError: true, IgnoreRelationshipsWhenMigrating: true})
	must.OK(t, db.Use(gormflake.Plugin))
	t.Cleanup(func() { must.OK(t, gormflake.Close(db)) })
	must.OK(t, db.AutoMigrate(models...))
	return db
}

func TestVitessKeepsValuesUnique(t *testing.T) {
	keyspace := keyspaces(t)
	testdb.Exec(t, keyspace("home").Open(t),
		"CREATE TABLE members_email_lookup (email VARCHAR(50) PRIMARY KEY, keyspace_id VARBINARY(128))",
		"CREATE TABLE members_team_seat_lookup (team BIGINT, seat VARCHAR(10), keyspace_id VARBINARY(128), PRIMARY KEY (team, seat))")
	db := openVitess(t, keyspace("app"), &VitessMember{})
	join := func(n sqltype.ID, email string) error {
		return db.Create(&VitessMember{ID: base + n, Email: email}).Error
	}
	must.OK(t, errors.Join(join(1, "one"), join(2, "two")))
	must.Be(t, join(3, "ONE"), gorm.ErrDuplicatedKey)
	must.OK(t, db.Clauses(clause.OnConflict{DoNothing: true}).Create(&[]VitessMember{{ID: base + 3, Email: "one"}, {ID: base + 4, Email: "four"}}).Error)

	var m VitessMember
	must.OK(t, db.Take(&m, "email = ?", "two").Error)
	m.Email, m.Team, m.Seat = "three", pointerTo(1), "a"
	must.OK(t, db.Save(&m).Error)
	must.OK(t, db.Create(&VitessMember{ID: base + 5, Email: "two", Team: pointerTo(1), Seat: "b"}).Error)
	must.Be(t, db.Create(&VitessMember{ID: base + 7, Email: "seven", Team: pointerTo(1), Seat: "a"}).Error, gorm.ErrDuplicatedKey)
	must.Equal(t, testdb.Column[string](t, gormtest.Pool(t, db), "SELECT email FROM members WHERE team = 1 ORDER BY email"), []string{"three", "two"})
	must.Equal(t, testdb.Value[int](t, gormtest.Pool(t, db), "SELECT COUNT(*) FROM members"), 4)
	must.Contain(t, testdb.Value[string](t, gormtest.Pool(t, db), "VEXPLAIN PLAN SELECT id FROM members WHERE email = 'two'"), "EqualUnique", "members_email_lookup")
}

func TestVitessJoinsReferenceTables(t *testing.T) {
	keyspace := keyspaces(t)
	home, db := openVitess(t, keyspace("home"), &Plan{}), openVitess(t, keyspace("app"), &Plan{}, &Reader{})
	plan := Plan{Name: "paid"}
	must.OK(t, db.Create(&plan).Error)
	must.OK(t, home.Take(&Plan{}, plan.ID).Error) // the write has gone to the source

	// A Materialize workflow makes these copies, and the test cluster has no VReplication.
	for _, name := range vitessShards {
		testdb.Exec(t, keyspace("app:"+name).Open(t), fmt.Sprintf("INSERT INTO plans (id, name) VALUES (%d, 'the copy')", plan.ID))
	}
	reader := Reader{Plan: &plan}
	must.OK(t, db.Create(&reader).Error)
	var found Reader
	must.OK(t, db.Joins("Plan").Take(&found, reader.ID).Error)
	must.Equal(t, found.Plan.Name, "the copy")
}
