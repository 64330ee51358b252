package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// An UnsupportedError says why a move cannot work on a server, or by this way to it, and what to do.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

const errPooled UnsupportedError = "it is reached through a pooler that shares the server's sessions among its clients, as PgBouncer does in transaction mode. " +
	"The mover's locks and settings would pass to applications. Connect it to the server directly"

// Connect finds out what a database is, and whether the mover can have sessions of its own there. It changes no setting.
func Connect(ctx context.Context, pool *sql.DB, name string) (*cluster.Database, error) {
	d, err := cluster.Connect(ctx, pool, name)
	if err == nil && d.Dialect != db.SQLite {
		err = checkSessions(ctx, d)
	}
	// A driver that prepares its statements meets another client's, or misses its own.
	const duplicateStatement, unknownStatement = "42P05", "26000"
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && (coded.SQLState() == duplicateStatement || coded.SQLState() == unknownStatement) {
		return nil, errPooled
	}
	return d, err
}

// checkSessions asks two connections again and again which session they are in. A pooler that hands out the session that was
// freed last gives both the same, and one that goes round gives a connection two. Under load it is chance, hence the repeats.
func checkSessions(ctx context.Context, d *cluster.Database) (err error) {
	if limit := d.Pool.Stats().MaxOpenConnections; limit > 0 && limit < 3 {
		return fmt.Errorf("its pool allows %d connections, and a move needs three", limit)
	}
	query := "SELECT CONNECTION_ID() AS session_id" // without an alias, ProxySQL would answer in the server's place
	if d.Dialect == db.Postgres {
		query = "SELECT pg_backend_pid()"
	}
	var conns [2]*sql.Conn
	for i := range conns {
		if conns[i], err = d.Pool.Conn(ctx); err != nil {
			return err
		}
		defer db.Discard(conns[i]) // a later step needs a new one, since MySQL's sessions do not see later grants
	}
	var sessions [2]string
	for turn := range 20 {
		asked, session := turn/2%2, "" // each is asked twice in a row
		if err := conns[asked].QueryRowContext(ctx, query).Scan(&session); err != nil {
			return err
		}
		if session == sessions[1-asked] || sessions[asked] != "" && session != sessions[asked] {
			return errPooled
		}
		sessions[asked] = session
	}
	return nil
}

// oldestPostgres is the first with the type regcollation, by which a table's columns are read.
const oldestPostgres = 13

// checkPostgresVersion takes the server's server_version_num.
func checkPostgresVersion(number int) error {
	if major := number / 10000; major < oldestPostgres {
		return UnsupportedError(fmt.Sprintf("its server is PostgreSQL %d, which is too old. Upgrade it to PostgreSQL %d or later", major, oldestPostgres))
	}
	return nil
}
