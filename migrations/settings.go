package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrations/internal/schema"
)

// Without NO_AUTO_VALUE_ON_ZERO a copy renumbers a row whose ID is 0, and with the default modes a
// zero date as a default, or a stored 30 February, fails it.
const sqlMode = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// commonSettings are pinned in every connection of a migration, and in pt-online-schema-change's, so that neither
// the server's defaults nor the DSN's options change what a statement does. The tool takes them only without
// spaces and commas.
var commonSettings = []string{
	// In hexadecimal, since the tool's way to escape a comma fails under NO_BACKSLASH_ESCAPES.
	fmt.Sprintf("sql_mode=x'%x'", sqlMode),
	"time_zone='" + utc + "'",
	"autocommit=1", "foreign_key_checks=0", "unique_checks=1",
	"lock_wait_timeout=1", "innodb_lock_wait_timeout=1",
	// One connection is idle for as long as another copies. This is the most that every platform allows: 24 days.
	"wait_timeout=2147483",
	// DEFAULT would mean the global value, not "no limit".
	"sql_select_limit=18446744073709551615",
	"sql_big_selects=1", "sql_safe_updates=0", "sql_auto_is_null=0", "sql_quote_show_create=1",
}

// optionalSettings exist in only one of the two servers, or in some of its versions, or need a privilege.
var optionalSettings = []string{
	"max_execution_time=0", "max_statement_time=0",
	"old_alter_table=0", "alter_algorithm='DEFAULT'", "system_versioning_alter_history=KEEP",
	"restrict_fk_on_non_standard_key=0", "sql_require_primary_key=0",
	"show_gipk_in_create_table_and_information_schema=1",
	// Otherwise a table that is made from another's definition gets ON UPDATE CURRENT_TIMESTAMP.
	"explicit_defaults_for_timestamp=1",
}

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
	// encrypted is true if the connection uses TLS.
	encrypted bool
	// zones are those in which applications are likely to write: the DSN's, and then the server's if it is another.
	zones []zone
}

// configure pins the settings of the session's connection, and learns what it could not pin.
func (s *session) configure(ctx context.Context) error {
	// LIMIT overrides sql_select_limit, which is not pinned yet.
	given, err := schema.Row(ctx, s.conn, "SELECT @@session.sql_mode, @@global.sql_mode, @@session.time_zone, @@global.time_zone LIMIT 1")
	if err != nil {
		return err
	}
	s.server.lax = !strings.Contains(given[0], "STRICT_") || !strings.Contains(given[1], "STRICT_")
	if err := s.chooseSettings(ctx); err != nil {
		return err
	}
	for _, name := range slices.Compact(given[2:]) {
		z, err := readZone(ctx, s.conn, name)
		if err != nil {
			return err
		}
		s.server.zones = append(s.server.zones, z)
	}

	row, err := schema.Row(ctx, s.conn, "SELECT CONNECTION_ID(), DATABASE(), VERSION(), @@log_bin AND NOT @@log_bin_trust_function_creators, @@lower_case_table_names")
	if err != nil {
		return err
	}
	s.id, s.database = row[0], row[1]
	s.server.mariaDB = strings.Contains(row[2], "MariaDB")
	s.server.triggersNeedSuper = row[3] == "1"
	s.server.foldsNames = row[4] != "0"
	err = schema.Each(ctx, s.conn, func(row []string) { s.server.encrypted = row[1] != "" }, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	if err != nil {
		return err
	}
	return schema.Each(ctx, s.conn, func(row []string) { s.server.primaryKeyRule = row[0] },
		"SHOW SESSION VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key') AND value = 'ON'")
}

// chooseSettings applies the common settings, and the optional ones that this server and account take.
func (s *session) chooseSettings(ctx context.Context) error {
	const unknownVariable, needsPrivilege, readOnly = 1193, 1227, 1238
	s.settings = slices.Clone(commonSettings)
	if err := s.pin(ctx, s.conn); err != nil {
		return err
	}
	for _, setting := range optionalSettings {
		err := runAll(ctx, s.conn, "SET SESSION "+setting)
		if err == nil {
			s.settings = append(s.settings, setting)
		} else if !slices.Contains([]int{unknownVariable, needsPrivilege, readOnly}, dialect.MySQLNumber(err)) {
			return err
		}
	}
	return runAll(ctx, s.conn, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
}

func (s *session) pin(ctx context.Context, conn *sql.Conn) error {
	return runAll(ctx, conn, "SET NAMES utf8mb4, "+strings.Join(s.settings, ", "))
}

// connect returns one more connection with the session's settings. The caller discards it.
func (s *session) connect(ctx context.Context) (*sql.Conn, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.pin(ctx, conn); err != nil {
		dialect.Discard(conn)
		return nil, err
	}
	return conn, nil
}
