package live

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Gate returns the statement that stops a table's writers until its connection ends. It needs the RELOAD privilege. Unlike
// a lock for DDL it does not wait for readers, so a transaction that reads and then writes cannot deadlock with it.
func Gate(table schema.Name) string { return "FLUSH TABLES " + table.SQL() + " WITH READ LOCK" }

// ErrLongQuery says that gates cannot be shut yet.
var ErrLongQuery = errors.New("a query has been reading a parent table for over a second")

// CheckForLongQueries keeps a gate from being shut during a long query. On MySQL the table would then stay
// closed to everybody until that query ended, even after the gate had given up. MariaDB does not need it.
func CheckForLongQueries(ctx context.Context, conn *sql.Conn, tables []schema.Name) error {
	if len(tables) == 0 {
		return nil
	}
	if running, _, err := queriesOn(ctx, conn, tables); err != nil || !running {
		return err
	}
	time.Sleep(time.Second) // one that has just begun may be long too
	_, long, err := queriesOn(ctx, conn, tables)
	if long {
		return ErrLongQuery
	}
	return err
}

// queriesOn reports whether another session runs a statement that names one of the tables, and whether one has for a second.
func queriesOn(ctx context.Context, conn *sql.Conn, tables []schema.Name) (running, long bool, err error) {
	err = db.EachText(ctx, conn, func(row []string) {
		old, tokens, database := row[0] == "1", sqlparse.RunOf(db.MySQL, row[1]), row[2]
		named := func(t schema.Name) bool {
			return tokens.Names(t.Table) && (database == t.Schema || tokens.Names(t.Schema))
		}
		if slices.ContainsFunc(tables, named) {
			running, long = true, long || old
		}
	}, "SELECT time > 0 AND state <> 'Waiting for table metadata lock', info, db FROM information_schema.processlist WHERE info IS NOT NULL AND id <> CONNECTION_ID()")
	return running, long, err
}
