package gormflake_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strings"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

func Example() {
	type User struct {
		ID     sqltype.ID
		Number int64 `gormflake:"auto"`
	}
	db, err := gorm.Open(sqlite.Open(":memory:"))
	if err != nil {
		log.Fatal(err)
	}
	if err := db.Use(gormflake.Plugin); err != nil {
		log.Fatal(err)
	}
	if err := db.AutoMigrate(&User{}); err != nil {
		log.Fatal(err)
	}

	var user User
	err = db.Create(&user).Error
	fmt.Println(err, user.ID > 1<<53, user.Number > user.ID.Int64())
	// Output: <nil> true true
}

// memory returns a pool on a database of its own. Each connection to :memory: would be another.
func memory() *sql.DB {
	pool, err := sql.Open("sqlite3", ":memory:")
	check(err)
	pool.SetMaxOpenConns(1)
	return pool
}

// start opens a home database with the plugin, and makes some models' tables.
func start(plugin gorm.Plugin, models ...any) *gorm.DB {
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: memory()}), &gorm.Config{TranslateError: true, Logger: logger.Discard})
	check(err)
	check(db.Use(plugin))
	check(db.AutoMigrate(models...))
	return db
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleModel() {
	type Task struct{ gormflake.Model }
	db := start(gormflake.Plugin, &Task{})

	var task Task
	check(db.Create(&task).Error)
	text, err := json.Marshal(task)
	fmt.Println(err, strings.HasPrefix(string(text), `{"ID":"`+task.ID.String()+`",`))
	// Output: <nil> true
}

func ExampleWithShards() {
	type Order struct {
		ID     sqltype.ID
		UserID sqltype.ID `gormflake:"shard"` // an order lives with its user
	}
	type User struct {
		ID     sqltype.ID `gormflake:"shard"`
		Name   string
		Orders []Order
	}
	// SQLite cannot commit in two databases at once, so each transaction is held to one. MySQL needs no such option.
	db := start(gormflake.New(gormflake.WithShards(memory(), memory(), memory(), memory()), gormflake.WithSingleDatabaseTransactions()), &User{}, &Order{})

	ada := User{Name: "Ada", Orders: []Order{{}}}
	check(db.Create(&ada).Error)
	fmt.Println("one slot:", shard.Slot(ada.ID) == shard.Slot(ada.Orders[0].ID))

	var users []User
	fmt.Println("no key:", errors.Is(db.Find(&users, "name = ?", "Ada").Error, gormflake.ErrNoShardKey))
	check(db.Scopes(gormflake.AllShards).Preload("Orders").Find(&users, "name = ?", "Ada").Error)
	fmt.Println("all shards:", users[0].Name, len(users[0].Orders))
	// Output:
	// one slot: true
	// no key: true
	// all shards: Ada 1
}

func Example_constraints() {
	type Plan struct {
		ID   sqltype.ID `gormflake:"broadcast"`
		Name string
	}
	type Member struct {
		ID     sqltype.ID `gormflake:"shard"`
		Email  string     `gorm:"uniqueIndex"`
		PlanID sqltype.ID
		Plan   Plan
	}
	// A plan is written to every database, and SQLite can only commit in one after another. Leave that option out on MySQL.
	db := start(gormflake.New(gormflake.WithShards(memory(), memory()), gormflake.WithPartialCommits()), &Plan{}, &Member{})

	check(db.Create(&Member{Email: "ada@example.com", Plan: Plan{Name: "gold"}}).Error)
	fmt.Println(db.Create(&Member{Email: "ada@example.com"}).Error)

	var ada Member
	check(db.Joins("Plan").Take(&ada, "email = ?", "ada@example.com").Error)
	fmt.Println(ada.Plan.Name)
	// Output:
	// duplicated key not allowed
	// gold
}

func ExampleAudit() {
	type User struct {
		ID    sqltype.ID `gormflake:"shard"`
		Email string     `gorm:"uniqueIndex:,where:email <> ''"`
	}
	db := start(gormflake.Plugin, &User{}) // still one database

	findings, err := gormflake.Audit(db, &User{})
	check(err)
	for _, f := range findings {
		fmt.Println(f.Name+":", f.Problem)
	}
	// Output: users.idx_users_email: it cannot hold across databases, because it leaves rows out by another condition than that some columns are NULL
}

func ExampleScope() {
	type Note struct {
		ID   sqltype.ID
		Text string
	}
	db, notes := start(gormflake.Plugin, &Note{}), []Note{{Text: "a"}, {Text: "b"}, {Text: "c"}}
	check(db.Create(&notes).Error)

	page, err := gorm.G[Note](db).Scopes(gormflake.Scope(gormflake.PageAfter(notes[0].ID, 1))).Find(context.Background())
	fmt.Println(err, len(page), page[0].Text)
	// Output: <nil> 1 b
}

func ExamplePing() {
	second := memory()
	db := start(gormflake.New(gormflake.WithShards(memory(), second), gormflake.WithSingleDatabaseTransactions()))
	fmt.Println(gormflake.Ping(context.Background(), db))
	check(second.Close())
	fmt.Println(gormflake.Ping(context.Background(), db))
	// Output:
	// <nil>
	// database 1: sql: database is closed
}

// A printer is a tracer that prints what has become of each query.
type printer struct{}

func (printer) TraceStart(ctx context.Context) context.Context { return ctx }

func (printer) TraceEnd(_ context.Context, t shard.Trace) {
	if strings.Contains(t.SQL, "FROM `users`") {
		fmt.Printf("visits: %d, merged: %v, refused: %v\n", len(t.Visits), t.Merged, t.Refused)
	}
}

func ExampleWithTracer() {
	type User struct {
		ID sqltype.ID `gormflake:"shard"`
	}
	db := start(gormflake.New(gormflake.WithShards(memory(), memory()), gormflake.WithSingleDatabaseTransactions(), gormflake.WithTracer(printer{})), &User{})

	db.Find(&[]User{}, 42)
	db.Find(&[]User{})
	db.Scopes(gormflake.AllShards).Find(&[]User{})
	// Output:
	// visits: 1, merged: false, refused: false
	// visits: 0, merged: false, refused: true
	// visits: 2, merged: true, refused: false
}
