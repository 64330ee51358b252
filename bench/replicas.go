package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// benchReplicas reads by key under Replica, and straight from the replica's pool. That is a second pool to the primary, so that
// both contenders ask the same server.
func benchReplicas() {
	pool, dsn, drop := scratch()
	defer drop()
	replica := get(sql.Open("mysql", dsn))
	defer replica.Close()
	replicas := func(context.Context, string) ([]*sql.DB, error) { return []*sql.DB{replica}, nil }
	home := func(context.Context, string) (*sql.DB, error) { return pool, nil }

	direct := open(mysql.New(mysql.Config{Conn: replica}))
	plain := open(mysql.New(mysql.Config{Conn: pool}), gormflake.New(gormflake.WithReplicas(replicas)))
	defer func() { check(gormflake.Close(plain)) }()
	rows := make([]flaked, 1000)
	check(errors.Join(plain.AutoMigrate(&flaked{}), plain.Create(&rows).Error))
	front := get(shardsql.Open(ctx, pool, shardsql.WithDatabases(home), shardsql.WithReplicas(replicas), shardsql.WithTables(shardsql.Table{Name: "flakeds", Key: "id"})))
	defer front.Close()
	routed := open(mysql.New(mysql.Config{Conn: pool}), gormflake.New(gormflake.WithDatabases(home), gormflake.WithReplicas(replicas)))
	defer func() { check(gormflake.Close(routed)) }()

	request, cancel := context.WithCancel(ctx)
	defer cancel()
	next := inTurn(rows)
	for _, c := range []struct {
		title string
		ctx   context.Context
	}{{"with a request's context", request}, {"with context.Background", context.Background()}} {
		byGORM := func(name string, db *gorm.DB, scopes ...func(*gorm.DB) *gorm.DB) contender {
			return repeat(name, 200, func() { check(db.WithContext(c.ctx).Scopes(scopes...).Take(new(flaked), next()).Error) })
		}
		compare("A read by key with GORM on MySQL, "+c.title, 61, byGORM("the replica's own pool", direct),
			byGORM("Replica, no shards", plain, gormflake.Replica(time.Second)), byGORM("Replica, routed", routed, gormflake.Replica(time.Second)))

		var row flaked
		bySQL := func(name string, db *sql.DB, ctx context.Context) contender {
			return repeat(name, 200, func() {
				check(db.QueryRowContext(ctx, "SELECT id, name, age FROM flakeds WHERE id = ?", next()).Scan(&row.ID, &row.Name, &row.Age))
			})
		}
		compare("A read by key with database/sql on MySQL, "+c.title, 61, bySQL("the replica's own pool", replica, c.ctx),
			bySQL("shardsql, the primary", front, c.ctx), bySQL("shardsql, Replica", front, shardsql.Replica(c.ctx, time.Second)))
	}
}
