package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
)

// A server is what a plan needs to know of the server and its settings.
type server struct {
	mariaDB bool
	// triggersNeedSuper is true with the binary log on, unless the server trusts their creators.
	triggersNeedSuper bool
	// foldsNames is true if the names of tables and databases are compared without their case.
	foldsNames bool
	// lax is true if the server's sql_mode, or the DSN's, lets an insert leave out a column that has no default.
	lax bool
	// primaryKeyRule names a setting that could not be turned off, and that keeps a table with no primary key
	// from being altered.
	primaryKeyRule string
	// logsStatements is true if the binary log has no rows.
	logsStatements bool
	// lacksZoneHint is true of a MySQL on which one statement cannot have a time zone of its own.
	lacksZoneHint bool
	// account is the session's, as a trigger's definer is written.
	account string
	// zones are those in which applications are likely to write: the DSN's, and then the server's if it is another.
	zones []zone
}

// open connects, and learns the settings that applications have and those that could not be pinned.
func (s *session) open(ctx context.Context, pool *sql.DB) error {
	if d, err := admin.Promptly(ctx, func(ctx context.Context) (db.Dialect, error) { return db.Detect(ctx, pool) }); err != nil {
		return err
	} else if d != db.MySQL {
		return fmt.Errorf("the database is %s, and only MySQL and MariaDB can be migrated", d)
	}
	// LIMIT overrides sql_select_limit, which is not pinned here.
	given, err := admin.Promptly(ctx, func(ctx context.Context) ([]string, error) {
		return db.LastRow(ctx, pool, "SELECT @@session.sql_mode, @@global.sql_mode, @@session.time_zone, @@global.time_zone LIMIT 1")
	})
	if err != nil {
		return err
	}
	s.server.lax = !strings.Contains(given[0], "STRICT_") || !strings.Contains(given[1], "STRICT_")
	if s.conn, err = admin.Open(ctx, pool, db.MySQL, oldest); errors.As(err, new(admin.UnsupportedError)) {
		return fmt.Errorf("the database cannot be migrated: %w", err)
	} else if err != nil {
		return err
	}
	s.database, s.server.mariaDB, s.server.triggersNeedSuper = s.conn.Database, s.conn.MariaDB, s.conn.TriggersNeedSuper
	for _, name := range slices.Compact(given[2:]) {
		z, err := readZone(ctx, s.conn, name)
		if err != nil {
			return err
		}
		s.server.zones = append(s.server.zones, z)
	}

	row, err := db.LastRow(ctx, s.conn, "SELECT @@lower_case_table_names, @@log_bin AND 'STATEMENT' IN (@@global.binlog_format, @@session.binlog_format), CURRENT_USER(), /*!80017 1 OR */ 0")
	if err != nil {
		return err
	}
	s.server.foldsNames, s.server.logsStatements, s.server.account = row[0] != "0", row[1] == "1", row[2]
	s.server.lacksZoneHint = !s.server.mariaDB && row[3] != "1"
	return db.EachText(ctx, s.conn, func(row []string) { s.server.primaryKeyRule = row[0] },
		"SHOW SESSION VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key') AND value = 'ON'")
}
