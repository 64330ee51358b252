package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// An UnsupportedError says why a database cannot be changed while it is in use, on its server or by this way to it, and what to do.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

// Versions are the oldest that a tool works on. One that is left out sets no limit.
type Versions struct {
	MySQL, MariaDB [3]int
	Postgres       int
}

// checkMySQL takes some of the server's global variables.
func checkMySQL(variables map[string]string, supported Versions) error {
	product, oldest := "MySQL", supported.MySQL
	if strings.Contains(variables["version"], "MariaDB") {
		product, oldest = "MariaDB", supported.MariaDB
	}
	version := make([]int, 3)
	_, _ = fmt.Sscanf(variables["version"], "%d.%d.%d", &version[0], &version[1], &version[2]) // a part that cannot be read stays 0

	switch provider := variables["wsrep_provider"]; {
	case slices.Compare(version, oldest[:]) < 0:
		return UnsupportedError(fmt.Sprintf("its server has the version %q, which is too old. Upgrade it to %s %d.%d.%d or later", variables["version"], product, oldest[0], oldest[1], oldest[2]))
	// Percona XtraDB Cluster has no global wsrep_on.
	case provider != "" && !strings.EqualFold(provider, "none") && variables["wsrep_on"] != "OFF":
		return UnsupportedError("its server is a Galera node, where a lock on a table does not stop the other nodes' writers, and DDL under such a lock can freeze the node. " +
			"Use a server that runs without Galera")
	case variables["group_replication_single_primary_mode"] == "OFF":
		return UnsupportedError("its server has Group Replication in multi-primary mode, where a lock on a table does not stop the other members' writers. " +
			"Change the group to single-primary mode")
	}
	return nil
}

// checkPostgres takes the server's server_version_num.
func checkPostgres(number int, oldest Versions) error {
	if major := number / 10000; major < oldest.Postgres {
		return UnsupportedError(fmt.Sprintf("its server is PostgreSQL %d, which is too old. Upgrade it to PostgreSQL %d or later", major, oldest.Postgres))
	}
	return nil
}

const errPooled UnsupportedError = "it is reached through a pooler that shares the server's sessions among its clients, as PgBouncer does in transaction mode " +
	"and ProxySQL with multiplexing. This command's locks and settings would pass to applications. Connect it to the server directly"

// AsPooled replaces an error that only a pooler causes. Any query before Open can meet one.
func AsPooled(err error) error {
	if db.IsForeignStatement(err) {
		return errPooled
	}
	return err
}

// sessionQueries tell sessions apart. Without an alias, ProxySQL would answer in the server's place.
var sessionQueries = map[db.Dialect]string{db.MySQL: "SELECT CONNECTION_ID() AS session_id", db.Postgres: "SELECT pg_backend_pid()"}

// checkSessions asks two connections again and again which session they are in. A pooler that hands out the session that was
// freed last gives both the same, and one that goes round gives a connection two. Under load it is chance, hence the repeats.
func checkSessions(ctx context.Context, pool *sql.DB, dialect db.Dialect) (err error) {
	const turns = 20
	query := sessionQueries[dialect]
	if query == "" {
		return nil
	}
	var conns [2]*sql.Conn
	var sessions [2]string
	for turn := range turns {
		asked := turn / 2 % 2 // each is asked twice in a row
		alone := pool.Stats().MaxOpenConnections == 1
		if alone {
			asked = 2 * turn / turns
		}
		if conns[asked] == nil {
			if alone {
				db.Discard(conns[0])
			}
			if conns[asked], err = pool.Conn(ctx); err != nil {
				return err
			}
			defer db.Discard(conns[asked]) // a later step needs a new one, since MySQL's sessions do not see later grants
		}
		var session string
		if err := conns[asked].QueryRowContext(ctx, query).Scan(&session); err != nil {
			return AsPooled(err)
		}
		if session == sessions[1-asked] || sessions[asked] != "" && session != sessions[asked] {
			return errPooled
		}
		sessions[asked] = session
	}
	return nil
}
