// This program is built against a release, by scripts/record-release. It leaves a record of every kind in databases of a MariaDB server
// whose names begin with released_, and in a Redis server. Its arguments are their addresses.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/keygen/rediscounter"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
	"github.com/gormflake/gormflake/sqltype"
)

type User struct {
	ID     sqltype.ID `gormflake:"shard"`
	Orders []Order
}

type Order struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard"`
}

type Plan struct {
	ID   int64  `gormflake:"broadcast" gorm:"autoIncrement:false"`
	Name string `gorm:"size:20"`
}

type Member struct {
	ID     sqltype.ID `gormflake:"shard"`
	Email  string     `gorm:"size:50;uniqueIndex" gormflake:"unique"`
	PlanID int64
}

// move leaves a cluster with claims and copies, that has finished a move from its home to a and b, and is moving a to c and d.
func move(ctx context.Context, pools map[string]*sql.DB) {
	open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
	db := get(gorm.Open(mysql.New(mysql.Config{Conn: pools["first"]})))
	get(0, db.Use(gormflake.New(gormflake.WithDatabases(open))))
	get(0, db.AutoMigrate(&Plan{}, &Member{}))
	get(0, db.Create(&Plan{ID: 1, Name: "free"}).Error)
	join := func(from, to int) {
		for n := from; n < to; n++ {
			get(0, db.Create(&Member{ID: sqltype.ID(1<<56 + n), Email: fmt.Sprint("m", n), PlanID: 1}).Error)
		}
	}
	join(0, 4)
	mover := get(reshard.New(pools["first"], open))
	get(mover.Copy(ctx, []string{"home"}, []string{"a", "b"}))
	get(mover.Switch(ctx))
	get(mover.Finish(ctx))
	get(mover.Copy(ctx, []string{"a"}, []string{"c", "d"}))
	join(4, 8) // these are still in the move's log
}

func get[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	open := func(name string, statements ...string) *sql.DB {
		get(get(sql.Open("mysql", os.Args[1])).Exec("CREATE DATABASE " + name))
		pool := get(sql.Open("mysql", os.Args[1]+name))
		for _, statement := range statements {
			get(pool.Exec(statement))
		}
		return pool
	}
	tables := []string{"CREATE TABLE users (id BIGINT PRIMARY KEY)", "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)"}
	home, other := open("released_home", tables...), open("released_shard", append(tables, "INSERT INTO users VALUES (1)", "INSERT INTO orders VALUES (2, 1)")...)
	db := get(gorm.Open(mysql.New(mysql.Config{Conn: home})))
	get(0, db.Use(gormflake.New(gormflake.WithShards(home, other))))
	get(0, gormflake.Check(db, &User{}, &Order{}))
	users := make([]User, 8)
	for i := range users {
		users[i].Orders = make([]Order, 1)
	}
	get(0, db.Create(&users).Error)

	client := redis.NewClient(&redis.Options{Addr: os.Args[2]})
	get(get(snowflake.Lease(ctx, get(redisstore.New(client)))).Next())
	for _, counter := range []*keygen.Counter{get(keygen.Segments(ctx, home, "invoices")), get(keygen.Tickets(ctx, "tickets", 1, keygen.TicketServer{DB: home, Offset: 1})), get(rediscounter.New(ctx, "visits", 1, rediscounter.Server{Client: client, Offset: 1}))} {
		get(counter.Next(ctx))
	}

	pools := map[string]*sql.DB{}
	for _, name := range []string{"first", "a", "b", "c", "d"} {
		pools[name] = open("released_" + name)
	}
	move(ctx, pools)

	old := open("released_old", "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE audit (note_id INT)", "INSERT INTO notes VALUES (7)")
	migrator := get(migrations.New(old, migrations.WithReferences("audit.note_id=notes.id")))
	get(migrator.Run(ctx, migrations.Widen))
	get(migrator.Run(ctx, migrations.Switch))
}
