package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/go-zookeeper/zk"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/snowflake/zkstore"
)

const storeHelp = "the lease store: a MySQL DSN, or a mysql://, postgres://, redis:// or zk://HOST,HOST URL (default $" + dsnVariable + ")"

var errNoDSN = errors.New("give the database with --dsn or " + dsnVariable)

func dsnOrDefault(text string) string { return cmp.Or(text, os.Getenv(dsnVariable)) }

// openSQL never passes on a parser's error, which may quote the password.
func openSQL(text string) (*sql.DB, error) {
	if text == "" {
		return nil, errNoDSN
	}
	if scheme, _, _ := strings.Cut(text, "://"); scheme == "postgres" || scheme == "postgresql" {
		config, err := pgx.ParseConfig(text)
		if err != nil {
			return nil, errors.New("the DSN is not a valid PostgreSQL URL")
		}
		return stdlib.OpenDB(*config), nil
	}
	config, err := dsn.MySQL(text)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// openStore returns a lease store, and how to disconnect from it.
func openStore(text string) (store snowflake.Store, disconnect func(), err error) {
	switch scheme, rest, _ := strings.Cut(text, "://"); scheme {
	case "redis", "rediss":
		options, err := redis.ParseURL(text)
		if err != nil {
			return nil, nil, errors.New("the DSN is not a valid Redis URL")
		}
		client := redis.NewClient(options)
		store, err = redisstore.New(client)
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
	if store, err = sqlstore.New(db); err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return store, func() { _ = db.Close() }, nil
}

type generatorFlags struct {
	node   int64
	dsn    string
	layout *layoutFlags
}

func addGeneratorFlags(cmd *cobra.Command) *generatorFlags {
	f := &generatorFlags{layout: addLayoutFlags(cmd)}
	cmd.Flags().Int64Var(&f.node, "node", 0, "a fixed node, which no other live process may have")
	cmd.Flags().StringVar(&f.dsn, "dsn", "", storeHelp)
	return f
}

// with runs use with a generator, and hands its lease back afterwards.
func (f *generatorFlags) with(cmd *cobra.Command, use func(*snowflake.Generator) error) error {
	layout, err := f.layout.layout()
	if err != nil {
		return err
	}
	var g *snowflake.Generator
	switch text := dsnOrDefault(f.dsn); {
	case cmd.Flags().Changed("node"):
		g, err = snowflake.New(f.node, snowflake.WithLayout(layout))
	case text == "":
		return errors.New("give a store to lease a node from with --dsn, or a node of its own with --node: a guess could repeat IDs")
	default:
		store, disconnect, openErr := openStore(text)
		if openErr != nil {
			return openErr
		}
		defer disconnect()
		ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
		defer cancel()
		g, err = snowflake.Lease(ctx, store, snowflake.WithLayout(layout))
	}
	if err != nil {
		return err
	}
	return errors.Join(use(g), g.Close())
}
