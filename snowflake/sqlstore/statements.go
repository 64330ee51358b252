package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sharedtable"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// statements is all of the store's SQL, and the one place where dialects differ.
type statements struct {
	create, now, get, list, insert, update string
	risk                                   string // names a setting that costs durability, or gives ""
}

// The key is last, so that INSERT and UPDATE take the same arguments.
const columns = "version, format, layout, until_tick, holder, host, process, since_ms, node"

const createTable = `CREATE TABLE IF NOT EXISTS %s (
  node       BIGINT       NOT NULL PRIMARY KEY,
  version    BIGINT       NOT NULL,
  format     INT          NOT NULL,
  layout     VARCHAR(255) NOT NULL,
  until_tick BIGINT       NOT NULL,
  holder     VARCHAR(64)  NOT NULL,
  host       VARCHAR(255) NOT NULL,
  process    BIGINT       NOT NULL,
  since_ms   BIGINT       NOT NULL
)`

// statements returns the store's SQL, once the table's place is known.
func (s *Store) statements(ctx context.Context) (*statements, error) {
	if q := s.located.Load(); q != nil {
		return q, nil
	}
	quoted, err := sharedtable.Locate(ctx, s.db, s.dialect, s.table, func(quoted string) string { return statementsFor(s.dialect, quoted).create })
	if errors.Is(err, sharedtable.ErrTwoTables) {
		err = fmt.Errorf("%w. Stop the processes that use one of them, wait one lease period, and drop that table. "+
			"If their IDs may repeat each other's, name the table with sqlstore.WithTable, as schema.table", err)
	}
	if s.dialect == db.MySQL && !strings.Contains(s.table, ".") {
		quoted, err = s.locateInVitess(ctx)
	}
	if err != nil {
		return nil, err
	}
	q := statementsFor(s.dialect, quoted)
	if s.sidecar != "" {
		if err := s.claimSidecar(ctx, quoted, &q); err != nil {
			return nil, err
		}
	}
	s.located.Store(&q)
	return &q, nil
}

// locateInVitess returns the table with its keyspace if the pool's is a sharded one, so that it stays the same table if a routing rule is lost.
func (s *Store) locateInVitess(ctx context.Context) (string, error) {
	k, err := vtgate.Inspect(ctx, s.db)
	if k == nil || !k.Sharded {
		return s.dialect.Quote(s.table), err
	}
	keyspace, err := k.Leases(ctx, s.table)
	return vtgate.Table(keyspace, s.table), err
}

func statementsFor(d db.Dialect, quoted string) statements {
	create := fmt.Sprintf(createTable, quoted)
	insert := "INSERT INTO " + quoted + " (" + columns + ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"

	var flush, risk string
	switch d {
	case db.MySQL:
		create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"
		risk = "SELECT IF(@@global.innodb_flush_log_at_trx_commit IN (0, 2), 'innodb_flush_log_at_trx_commit is not 1', '')"
	case db.Postgres:
		insert += " ON CONFLICT DO NOTHING" // keeps lost races out of the server's log
		flush = " RETURNING (" + db.FlushCommit + ")"
		risk = "SELECT 'fsync is off' WHERE current_setting('fsync') = 'off'"
	}

	assignments := strings.ReplaceAll(strings.TrimSuffix(columns, ", node"), ",", " = ?,") + " = ?"
	return statements{
		risk:   risk,
		create: create,
		// Naming the table makes a proxy such as vtgate ask the database rather than its own clock.
		now:    "SELECT " + d.UnixMicros() + ", COUNT(*) FROM " + quoted + " WHERE node = -1",
		get:    sqlparse.Bind(d, "SELECT "+columns+" FROM "+quoted+" WHERE node = ?"),
		list:   "SELECT " + columns + " FROM " + quoted,
		insert: sqlparse.Bind(d, insert+flush),
		update: sqlparse.Bind(d, "UPDATE "+quoted+" SET "+assignments+" WHERE node = ? AND version = ? AND holder = ?"+flush),
	}
}

// DDL returns the statement that creates the lease table, for teams whose application may not run DDL.
// The dialect is "mysql", "mariadb", "postgres" or "sqlite".
func DDL(dialectName string, opts ...Option) (string, error) {
	c, err := configure(opts)
	if err != nil {
		return "", err
	}
	switch d := db.Dialect(dialectName); d {
	case "mariadb":
		return statementsFor(db.MySQL, db.MySQL.QuoteTable(c.table)).create, nil
	case db.MySQL, db.Postgres, db.SQLite:
		return statementsFor(d, d.QuoteTable(c.table)).create, nil
	}
	return "", fmt.Errorf("sqlstore: unknown dialect %q: use mysql, mariadb, postgres or sqlite", dialectName)
}
