package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// SQLMode is the mode of a MySQL session. Without NO_AUTO_VALUE_ON_ZERO a copy renumbers a row whose ID is 0, and with the default modes a
// zero date as a default, or a stored 30 February, fails it.
const SQLMode = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

func usualIdle() string { return fmt.Sprint("wait_timeout=", silenceLimit.Seconds()) }

var soonIdle = fmt.Sprint("wait_timeout=", IdleLimit.Seconds())

// These are how long a statement waits for a table.
const shortWait, longWait = "lock_wait_timeout=1", "lock_wait_timeout=60"

// commonSettings are pinned in every connection of a migration or a move, so that neither the server's defaults nor the DSN's options
// change what a statement does.
var commonSettings = []string{
	"sql_mode='" + SQLMode + "'",
	"time_zone='+00:00'",
	"autocommit=1", "completion_type=0", "foreign_key_checks=0", "unique_checks=1",
	shortWait, "innodb_lock_wait_timeout=1",
	// DEFAULT would mean the global value, not "no limit".
	"sql_select_limit=18446744073709551615",
	"sql_big_selects=1", "sql_safe_updates=0", "sql_auto_is_null=0", "sql_quote_show_create=1",
}

// optionalSettings exist in only one of the two servers, or in some of its versions, or need a privilege.
var optionalSettings = []string{
	"max_execution_time=0", "max_statement_time=0", "information_schema_stats_expiry=0",
	"old_alter_table=0", "alter_algorithm='DEFAULT'", "system_versioning_alter_history=KEEP",
	"restrict_fk_on_non_standard_key=0", "sql_require_primary_key=0",
	"show_gipk_in_create_table_and_information_schema=1", "sql_generate_invisible_primary_key=0",
	// Otherwise a table that is made from another's definition gets ON UPDATE CURRENT_TIMESTAMP.
	"explicit_defaults_for_timestamp=1",
}

// mysql serves MySQL and MariaDB.
type mysql struct{ conn *Conn }

func (m mysql) prepare(ctx context.Context, oldest Versions) error {
	const unknownVariable, needsPrivilege, readOnly = 1193, 1227, 1238
	c := m.conn
	c.settings = append(slices.Clone(commonSettings), usualIdle())
	if err := c.Pin(ctx); err != nil {
		return err
	}
	variables := map[string]string{}
	err := db.EachText(ctx, c, func(row []string) { variables[row[0]] = row[1] },
		"SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'wsrep_on', 'wsrep_provider', 'group_replication_single_primary_mode')")
	if err != nil {
		return err
	}
	if err := checkMySQL(variables, oldest); err != nil {
		return err
	}
	c.MariaDB = strings.Contains(variables["version"], "MariaDB")
	for _, setting := range optionalSettings {
		if err := c.Exec(ctx, "SET SESSION "+setting); err == nil {
			c.settings = append(c.settings, setting)
		} else if !slices.Contains([]int{unknownVariable, needsPrivilege, readOnly}, db.MySQLNumber(err)) {
			return err
		}
	}
	if err := c.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return err
	}
	err = c.QueryRowContext(ctx, "SELECT IFNULL(DATABASE(), ''), @@log_bin AND NOT @@log_bin_trust_function_creators").Scan(&c.Database, &c.TriggersNeedSuper)
	if err == nil && c.Database == "" {
		err = errors.New("the DSN names no database")
	}
	return err
}

// Pin applies the settings of a MySQL session, which also undoes any later change to them.
func (c *Conn) Pin(ctx context.Context) error {
	return c.Exec(ctx, "SET NAMES utf8mb4, "+strings.Join(c.settings, ", "))
}

// InnoDBList returns the name of one of InnoDB's own lists. Those also have the databases that the account cannot see.
func (c *Conn) InnoDBList(list string) string {
	if c.MariaDB {
		return "information_schema.innodb_sys_" + list
	}
	return "information_schema.innodb_" + list
}

func (m mysql) close() { m.conn.discard() }

func (mysql) snapshot() string { return "START TRANSACTION WITH CONSISTENT SNAPSHOT" }

func (m mysql) lockName(name string) string {
	return fmt.Sprintf("'gormflake_%.16x_%s'", sha256.Sum256([]byte(m.conn.Database)), name)
}

func (m mysql) tryLock(ctx context.Context, name string) (bool, error) {
	return m.conn.isTrue(ctx, "SELECT GET_LOCK("+m.lockName(name)+", 0) <=> 1")
}

func (m mysql) isLocked(ctx context.Context, name string) (bool, error) {
	return m.conn.isTrue(ctx, "SELECT IS_FREE_LOCK("+m.lockName(name)+") <=> 0")
}

// briefly watches the statements from another connection, since the server's own timeout cannot be set below a second.
func (m mysql) briefly(ctx context.Context, wait time.Duration, statements []string) error {
	return m.conn.impatiently(ctx, func() error { return m.conn.interrupting(ctx, wait, "Waiting for table", statements) })
}

// WaitForTables has a MySQL session wait a minute for a table, and not a second, wherever that holds up nobody else. Any DDL, GRANT
// or backup on the server can hold something that a plain statement needs.
func (c *Conn) WaitForTables(ctx context.Context) error {
	c.patient = true
	return c.Exec(ctx, "SET "+longWait)
}

// WithinASecond is Briefly for a MySQL statement that must not be interrupted.
func (c *Conn) WithinASecond(ctx context.Context, statement string) error {
	return AsLocked(c.impatiently(ctx, func() error { return c.Exec(ctx, statement) }))
}

func (c *Conn) impatiently(ctx context.Context, work func() error) error {
	if !c.patient || c.holding {
		return work()
	}
	if err := c.Exec(ctx, "SET "+shortWait); err != nil {
		return err
	}
	return cmp.Or(work(), c.Exec(ctx, "SET "+longWait))
}

// Within is Briefly for a statement that waits for a row.
func (c *Conn) Within(ctx context.Context, wait time.Duration, statement string) error {
	return AsLocked(c.interrupting(ctx, wait, "", []string{statement}))
}

// interrupting runs statements, and after a while ends any whose state starts with some words.
func (c *Conn) interrupting(ctx context.Context, wait time.Duration, waiting string, statements []string) error {
	running, finish := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer finish()
	watcher.Go(func() {
		for pause := wait; Sleep(running, pause) == nil; pause = 10 * time.Millisecond {
			// If this fails, the server's timeout is left.
			state, _ := db.Texts(running, c.pool, "SELECT state FROM information_schema.processlist WHERE id = "+c.id+" LIMIT 1")
			if state != nil && strings.HasPrefix(state[0][0], waiting) {
				c.interrupt(ctx)
			}
		}
	})
	return c.Exec(ctx, statements...)
}

// interrupt ends the session's statement. If that is not answered it gives the session up, since it could yet hit a later statement.
func (c *Conn) interrupt(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	if _, err := c.pool.ExecContext(limited, "KILL QUERY "+c.id); err != nil && !db.IsRejection(err) && !db.IsUnconnected(err) && ctx.Err() == nil {
		c.session.lose("the server has not answered a request to interrupt a statement")
	}
}

// BrieflyOnTrigger is Briefly for DDL on a trigger. MariaDB prepares a statement again only if that is older than the trigger, which it dates
// from when the DDL began to wait. One that is prepared during the wait would never find the trigger's tables.
func (c *Conn) BrieflyOnTrigger(ctx context.Context, wait time.Duration, statement string) error {
	if !c.MariaDB || c.Exec(ctx, "SET timestamp = UNIX_TIMESTAMP() + 5") != nil { // secure_timestamp can forbid it
		return c.Briefly(ctx, wait, statement)
	}
	return cmp.Or(c.Briefly(ctx, wait, statement), c.Exec(ctx, "SET timestamp = DEFAULT"))
}

// CreateTriggerIn runs a CREATE TRIGGER that names no database, so that a dump can be restored under another name. The session goes to
// that database and makes the settings in set. Whatever happens, it then makes those in reset and comes back.
func (c *Conn) CreateTriggerIn(ctx context.Context, database string, wait time.Duration, set, create, reset string) error {
	err := c.Exec(ctx, "USE "+db.MySQL.Quote(database), "SET "+set)
	if err == nil {
		err = c.BrieflyOnTrigger(ctx, wait, create)
	}
	return cmp.Or(c.Exec(ctx, "SET "+reset, "USE "+db.MySQL.Quote(c.Database)), err)
}

// Hurrying runs work that holds locks, during which a MySQL session ends if it is silent for IdleLimit.
func (c *Conn) Hurrying(ctx context.Context, work func() error) error {
	if err := c.Exec(ctx, "SET "+soonIdle); err != nil {
		return err
	}
	return cmp.Or(work(), c.Exec(ctx, "SET "+usualIdle()))
}

// LockTables briefly runs MySQL's LOCK TABLES on a list. Until UnlockTables, the session ends if it is silent for IdleLimit.
func (c *Conn) LockTables(ctx context.Context, wait time.Duration, list string) error {
	if err := c.Exec(ctx, "SET "+soonIdle+", "+shortWait); err != nil {
		return err
	}
	c.holding = true
	return c.Briefly(ctx, wait, "LOCK TABLES "+list)
}

// UnlockTables follows LockTables, even one that has failed.
func (c *Conn) UnlockTables(ctx context.Context) error {
	c.holding = false
	settings := usualIdle()
	if c.patient {
		settings += ", " + longWait
	}
	return c.Exec(ctx, "UNLOCK TABLES", "SET "+settings)
}

// Cancellable runs statements that a MySQL server ends when ctx does, which closing the connection would not do. That takes
// the second connection of LockRun.
func (c *Conn) Cancellable(ctx context.Context, run func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.control == nil {
		return run(ctx)
	}
	finished, killed := make(chan struct{}), make(chan struct{})
	inner, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	stop := context.AfterFunc(ctx, func() {
		defer close(killed)
		for { // the statement may not have reached the server yet
			if err := c.control.Exec(inner, "KILL QUERY "+c.id); err != nil {
				abandon()
			}
			select {
			case <-finished:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	err := run(inner)
	close(finished)
	if !stop() {
		<-killed
		return ctx.Err()
	}
	return err
}
