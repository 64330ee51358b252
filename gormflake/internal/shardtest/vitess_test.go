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

// A Memo is placed by its shard key, since TestVSchema gives it an old ID.
type Memo struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard"`
	Text   string
}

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
	must.OK(t, errors.Join(db.AutoMigrate(&Memo{}), db.Exec("INSERT INTO memos (id, user_id) VALUES (1, 2)").Error))
	text = must.Get(gormflake.VSchema(db, append(models, &VitessMember{}, &Memo{}, &Plan{}, &Reader{})...))(t)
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
		"CREATE TABLE members_email_lookup (email VARCHAR(50) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, keyspace_id VARBINARY(128))",
		"CREATE TABLE members_team_seat_lookup (team BIGINT, seat VARCHAR(10) COLLATE utf8mb4_bin, keyspace_id VARBINARY(128), PRIMARY KEY (team, seat))")
	db := openVitess(t, keyspace("app"), &VitessMember{})
	testdb.Exec(t, gormtest.Pool(t, db), "ALTER TABLE members MODIFY email VARCHAR(50) COLLATE utf8mb4_0900_ai_ci, MODIFY seat VARCHAR(10) COLLATE utf8mb4_bin NOT NULL")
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

	t.Run("updates that vtgate would not notice", func(t *testing.T) { updateOnlyTheCase(t, db) })
	t.Run("upserts that vtgate would drop", func(t *testing.T) { upsertBesideLookups(t, db) })
	t.Run("batches", func(t *testing.T) {
		many := make([]VitessMember, 450)
		for i := range many {
			many[i] = VitessMember{Email: fmt.Sprint("many", i), Team: pointerTo(100 + i/10), Seat: fmt.Sprint(i)}
		}
		prepared := db.Session(&gorm.Session{PrepareStmt: true, SkipDefaultTransaction: true})
		must.OK(t, errors.Join(db.Save(&many).Error, prepared.Save(&many).Error, prepared.Save(&many[0]).Error))
		many[449].Email = "many0"
		must.Fail(t, prepared.Save(&many).Error, "members")
	})
}

func updateOnlyTheCase(t *testing.T, db *gorm.DB) {
	m := VitessMember{Email: "case", Team: pointerTo(2), Seat: "a"}
	must.OK(t, db.Create(&m).Error)
	m.Seat = "A"
	for _, refused := range []*gorm.DB{
		db.Save(&m),
		db.Model(&VitessMember{}).Where("email = ?", "case").Update("seat", "á"),
		db.Exec("UPDATE app.members m SET m.note = ?, m.seat = 'A' WHERE m.id = ?", "raw", m.ID),
		db.Exec("UPDATE members a JOIN members b ON b.id = a.id SET a.seat = ? WHERE b.id = ?", "A", m.ID),
	} {
		must.Be(t, refused.Error, gormflake.ErrCannotEnforce, "only case or accents")
	}
	must.OK(t, errors.Join(db.Model(&m).Update("seat", "between").Error, db.Model(&m).Update("seat", "A").Error, db.Model(&m).Update("email", "CASE").Error, db.Save(&m).Error))
	must.Be(t, db.Create(&VitessMember{ID: m.ID + 1, Email: "rival", Team: m.Team, Seat: "A"}).Error, gorm.ErrDuplicatedKey)
	m.Team, m.Seat = pointerTo(3), "a" // vtgate notices the other column
	must.OK(t, db.Save(&m).Error)
}

func upsertBesideLookups(t *testing.T, db *gorm.DB) {
	const dropped = "vtgate has dropped"
	setNote, skip := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"note"})}, clause.OnConflict{DoNothing: true}
	pair := []VitessMember{{ID: base + 21, Email: "left", Team: pointerTo(4), Seat: "a"}, {ID: base + 22, Email: "right", Team: pointerTo(4), Seat: "b"}}
	must.OK(t, errors.Join(db.Save(&pair).Error, db.Save(&pair).Error))

	t.Run("a taken value", func(t *testing.T) {
		must.Be(t, db.Clauses(setNote).Create(&VitessMember{Email: "left", Note: "lost"}).Error, gorm.ErrDuplicatedKey)
		must.Be(t, db.Table("app.members").Clauses(setNote).Create(map[string]any{"id": base + 20, "email": "left", "seat": ""}).Error, gorm.ErrDuplicatedKey)
	})
	t.Run("a taken value of several columns", func(t *testing.T) {
		must.Be(t, db.Save(&[]VitessMember{{ID: base + 21, Email: "left", Team: pointerTo(4), Seat: "b"}}).Error, gorm.ErrDuplicatedKey)
		must.Equal(t, testdb.Column[string](t, gormtest.Pool(t, db), "SELECT seat FROM members WHERE team = 4 ORDER BY id"), []string{"a", "b"})
	})
	t.Run("an entry without a row", func(t *testing.T) {
		// The addresses are not updated, and vtgate makes entries for them all the same.
		must.OK(t, db.Clauses(setNote).Create(&[]VitessMember{{ID: base + 21, Email: "unused", Note: "kept"}, {ID: base + 22, Email: "unused too"}}).Error)
		must.Fail(t, db.Save(&[]VitessMember{{ID: base + 23, Email: "unused"}, {ID: base + 24, Email: "free"}}).Error, dropped)
		must.Fail(t, db.Clauses(setNote).Create(&VitessMember{ID: base + 22, Email: "unused", Note: "lost"}).Error, dropped)
		must.Fail(t, db.Clauses(skip).Create(&VitessMember{ID: base + 23, Email: "unused"}).Error, dropped)
		must.Fail(t, db.Clauses(skip).Create(&VitessMember{Email: "unused"}).Error, dropped)
		must.OK(t, db.Clauses(skip).Create(&VitessMember{ID: base + 22, Email: "unused"}).Error)
		must.OK(t, db.Create(&VitessMember{ID: base + 23, Email: "unused"}).Error)
	})
	t.Run("an entry that is newer than the transaction", func(t *testing.T) {
		tx := db.Begin()
		defer tx.Rollback()
		must.OK(t, tx.Save(&pair).Error)
		must.OK(t, db.Create(&[]VitessMember{{ID: base + 25, Email: "late"}, {ID: base + 26, Email: "later"}}).Error)
		must.OK(t, tx.Clauses(skip).Create(&VitessMember{ID: base + 26, Email: "later"}).Error)
		must.Fail(t, tx.Clauses(setNote).Create(&VitessMember{ID: base + 25, Email: "late", Note: "lost"}).Error, dropped)
	})
}

func TestVitessKeepsAChildInOneShard(t *testing.T) {
	db := openVitess(t, keyspaces(t)("app"), &Memo{})
	memos, pool := []Memo{{UserID: base + 1}, {ID: 6, UserID: base + 1}}, gormtest.Pool(t, db)
	must.OK(t, errors.Join(db.Create(&memos).Error, db.Save(&memos).Error))
	memos[0].UserID++
	must.Be(t, db.Save(&memos).Error, gormflake.ErrWrongShard, "another slot")
	must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM memos"), 2)

	// That is what vtgate makes of it.
	testdb.Exec(t, pool, fmt.Sprintf("INSERT INTO memos (id, user_id) VALUES (%d, %d) ON DUPLICATE KEY UPDATE user_id = VALUES(user_id)", memos[0].ID, memos[0].UserID))
	must.Equal(t, testdb.Value[int](t, pool, "SELECT COUNT(*) FROM memos WHERE id = ?", memos[0].ID), 2)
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
