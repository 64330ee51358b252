// Package live has what a migration and a move both need to change a MySQL or MariaDB database that is in use: settings
// that make statements predictable, and gates that keep DDL from deadlocking writers.
package live

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// SQLMode is the mode of those connections. Without NO_AUTO_VALUE_ON_ZERO a copy renumbers a row whose ID is 0, and with the default modes a
// zero date as a default, or a stored 30 February, fails it.
const SQLMode = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// commonSettings are pinned in every connection of a migration or a move, and in pt-online-schema-change's, so that neither
// the server's defaults nor the DSN's options change what a statement does. The tool takes them only without
// spaces and commas.
var commonSettings = []string{
	// In hexadecimal, since the tool's way to escape a comma fails under NO_BACKSLASH_ESCAPES.
	fmt.Sprintf("sql_mode=x'%x'", SQLMode),
	"time_zone='+00:00'",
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

// Settings are assignments to session variables.
type Settings []string

// Configure applies the common settings to a connection, and the optional ones that its server and account take.
func Configure(ctx context.Context, conn *sql.Conn) (Settings, error) {
	const unknownVariable, needsPrivilege, readOnly = 1193, 1227, 1238
	settings := Settings(slices.Clone(commonSettings))
	if err := settings.Pin(ctx, conn); err != nil {
		return nil, err
	}
	for _, setting := range optionalSettings {
		_, err := conn.ExecContext(ctx, "SET SESSION "+setting)
		if err == nil {
			settings = append(settings, setting)
		} else if !slices.Contains([]int{unknownVariable, needsPrivilege, readOnly}, db.MySQLNumber(err)) {
			return nil, err
		}
	}
	_, err := conn.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	return settings, err
}

// Pin applies the settings to a connection.
func (s Settings) Pin(ctx context.Context, conn *sql.Conn) error {
	_, err := conn.ExecContext(ctx, "SET NAMES utf8mb4, "+strings.Join(s, ", "))
	return err
}

// Connect returns one more connection with the settings. The caller discards it.
func (s Settings) Connect(ctx context.Context, pool *sql.DB) (*sql.Conn, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.Pin(ctx, conn); err != nil {
		db.Discard(conn)
		return nil, err
	}
	return conn, nil
}
