package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/go-zookeeper/zk"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/snowflake/zkstore"
)

const storeHelp = "the lease store: a MySQL or PostgreSQL DSN, or a mysql://, postgres://, redis:// or zk://HOST,HOST URL (default $" + dsnVariable + ")"

var errNoDSN = errors.New("give the database with --dsn or " + dsnVariable)

// homeDSN is for the commands that use only the home database. It takes the value of --dsn.
func homeDSN(flag string) (string, error) {
	address, err := (&databaseFlags{home: flag}).homeAddress()
	if address == "" && err == nil {
		err = errNoDSN
	}
	return address, err
}

// openHomeSQL opens the database of homeDSN.
func openHomeSQL(flag string) (*sql.DB, error) {
	address, err := homeDSN(flag)
	if err != nil {
		return nil, err
	}
	return openSQL(address)
}

// openSQL never passes on a parser's error, which may quote the password.
func openSQL(text string) (*sql.DB, error) {
	if text == "" {
		return nil, errNoDSN
	}
	if scheme, _, _ := strings.Cut(text, "://"); scheme == "postgres" || scheme == "postgresql" {
		config, err := pgx.ParseConfig(text)
		// An unescaped / ends the password early, and the rest would be shown as the database's name.
		if err != nil || strings.Contains(config.Database, "@") {
			return nil, errors.New("the DSN is not a valid PostgreSQL URL: percent-encode its special characters")
		}
		return stdlib.OpenDB(*config), nil
	}
	if dsn.IsKeywords(text) {
		config, err := pgx.ParseConfig(text)
		if err != nil {
			return nil, errors.New("the DSN is not valid in PostgreSQL's form, host=HOST dbname=NAME user=USER: put a value with spaces in single quotes")
		}
		return stdlib.OpenDB(*config), nil
	}
	config, err := dsn.MySQL(text)
	if err != nil {
		return nil, err
	}
	// An application's DSN may have these. The first would turn a zero date into another, and no command needs either.
	config.ParseTime, config.MultiStatements = false, false
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// openStore returns a lease store, and how to disconnect from it. A SQL store makes its table on first use,
// unless it must exist.
func openStore(ctx context.Context, text string, mustExist bool, redisOptions ...redisstore.Option) (store snowflake.Store, disconnect func(), err error) {
	switch scheme, rest, _ := strings.Cut(text, "://"); scheme {
	case "redis", "rediss":
		options, err := redis.ParseURL(text)
		if err != nil {
			return nil, nil, errors.New("the DSN is not a valid Redis URL")
		}
		client := redis.NewClient(options)
		store, err = redisstore.New(client, redisOptions...)
		return store, func() { _ = client.Close() }, err
	case "zk":
		if strings.ContainsAny(rest, "@/") {
			return nil, nil, errors.New("a zk:// URL has only hosts and ports")
		}
		conn, _, err := zk.Connect(strings.Split(rest, ","), 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		if err != nil {
			return nil, nil, err
		}
		store, err = zkstore.New(conn)
		return store, conn.Close, err
	}
	db, err := openSQL(text)
	if err != nil {
		return nil, nil, err
	}
	store, err = sqlstore.New(db)
	if err == nil {
		err = checkLeasesHere(ctx, db)
	}
	if err == nil && mustExist {
		err = checkTable(ctx, db, "gormflake_nodes", "node")
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return store, func() { _ = db.Close() }, nil
}

// checkTable reports a table that is missing or lacks the columns. It creates nothing.
func checkTable(ctx context.Context, pool *sql.DB, table, columns string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	d, err := db.Detect(ctx, pool)
	if err != nil {
		return err
	}
	if _, err := pool.ExecContext(ctx, "SELECT "+columns+" FROM "+d.QuoteTable(table)+" WHERE 1 = 0"); err != nil {
		return fmt.Errorf("cannot read the table %s: %w", table, err)
	}
	return nil
}
