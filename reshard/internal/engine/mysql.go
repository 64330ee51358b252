package engine

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/mysql/live"
	"github.com/gormflake/gormflake/internal/schema"
)

// loadMode is not strict, so that a value which a lax source has stored, such as an ENUM's error value, can be stored
// again. The checksum finds any that is changed on the way.
const loadMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// mysql serves MySQL and MariaDB.
type mysql struct {
	link     Link
	settings live.Settings
	id       string // of the connection
	database string
	account  string
	mariaDB  bool
	// triggersNeedSuper is true with the binary log on, unless the server trusts their creators.
	triggersNeedSuper bool
	grants            schema.Grants
}

var quote = db.MySQL.Quote

func openMySQL(ctx context.Context, l Link) (e *mysql, err error) {
	e = &mysql{link: l}
	if e.settings, err = live.Configure(ctx, l.Conn); err != nil {
		return nil, err
	}
	if reason, err := live.Unsupported(ctx, l.Conn); err != nil {
		return nil, err
	} else if reason != "" {
		return nil, UnsupportedError(reason)
	}
	// A source's rows are read no faster than the targets take them.
	if err := l.Exec(ctx, "SET net_write_timeout = 3600, innodb_lock_wait_timeout = 50, completion_type = 0"); err != nil {
		return nil, err
	}
	row, err := db.LastRow(ctx, l.Conn, "SELECT CONNECTION_ID(), DATABASE(), CURRENT_USER(), VERSION(), @@log_bin AND NOT @@log_bin_trust_function_creators")
	if err != nil {
		return nil, err
	}
	e.id, e.database, e.account, e.mariaDB, e.triggersNeedSuper = row[0], row[1], row[2], strings.Contains(row[3], "MariaDB"), row[4] == "1"
	if e.database == "" {
		return nil, errors.New("the DSN names no database")
	}
	e.grants, err = schema.ReadGrants(ctx, l.Conn)
	return e, err
}

func (e *mysql) Close() { db.Discard(e.link.Conn) }

func (e *mysql) lockName(name string) string {
	return fmt.Sprintf("gormflake_%.16x_%s", sha256.Sum256([]byte(e.database)), name)
}

func (e *mysql) Claim(ctx context.Context, name string) (bool, error) {
	row, err := db.LastRow(ctx, e.link.Conn, "SELECT GET_LOCK('"+e.lockName(name)+"', 0)")
	return err == nil && row[0] == "1", err
}

func (e *mysql) IsClaimed(ctx context.Context, name string) (bool, error) {
	row, err := db.LastRow(ctx, e.link.Conn, "SELECT IS_FREE_LOCK('"+e.lockName(name)+"')")
	return err == nil && row[0] == "0", err
}

func (e *mysql) Lacks(_ context.Context, s *Schema, source bool) (missing []string, _ error) {
	needed, triggers := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"}, source
	if source {
		needed = append(needed, "ALTER", "LOCK TABLES", "CREATE VIEW")
	} else if !e.mariaDB && slices.ContainsFunc(s.ForeignKeys, func(k ForeignKey) bool { return s.Table(k.Child) != nil }) {
		needed = append(needed, "REFERENCES")
	}
	for _, p := range s.Programs {
		triggers = triggers || p.Kind == Trigger && s.Table(p.Table) != nil
	}
	if triggers {
		needed = append(needed, "TRIGGER")
	}
	for _, privilege := range needed {
		if !e.grants.Allow(privilege, schema.Name{Schema: e.database}) {
			missing = append(missing, privilege+" ON "+quote(e.database)+".*")
		}
	}
	if triggers && e.triggersNeedSuper && !e.grants.Allow("SUPER", schema.Name{}) {
		missing = append(missing, "SUPER ON *.*, or the setting log_bin_trust_function_creators, since the binary log is on")
	}
	return missing, nil
}

func (e *mysql) Load(ctx context.Context) error {
	return e.link.Exec(ctx, "SET sql_mode = '"+loadMode+"', "+moverVariable+" = 1")
}

func (e *mysql) Snapshot(ctx context.Context) error {
	return e.link.Exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
}

func (e *mysql) Storage(ctx context.Context, s *Schema) (string, error) {
	if !e.grants.Allow("PROCESS", schema.Name{}) {
		return "", nil
	}
	view := "innodb_tables"
	if e.mariaDB {
		view = "innodb_sys_tables"
	}
	// A name with other than letters and digits is encoded there, and is left to the witnesses.
	var names []string
	for _, t := range s.Tables {
		names = append(names, db.MySQLString(e.database+"/"+t.Name))
	}
	ids, err := e.link.Column(ctx, "SELECT table_id FROM information_schema."+view+" WHERE name IN ("+strings.Join(names, ", ")+") ORDER BY 1")
	return strings.Join(ids, " "), err
}

// briefly runs a statement that every other user of its tables has to wait behind, and ends it if it is itself still waiting
// after a while. The server's own timeout cannot be set below a second.
func (e *mysql) briefly(ctx context.Context, wait time.Duration, statement string) error {
	return e.brieflyOn(ctx, e.link.Conn, e.id, wait, statement)
}

func (e *mysql) brieflyOn(ctx context.Context, conn *sql.Conn, id string, wait time.Duration, statement string) error {
	const lockTimeout, interrupted = 1205, 1317
	finished := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for pause := wait; ; pause = 10 * time.Millisecond {
			select {
			case <-finished:
				return
			case <-time.After(pause):
			}
			// If either of these fails, the server's timeout is left.
			state, _ := db.LastRow(ctx, e.link.Pool, "SELECT state FROM information_schema.processlist WHERE id = "+id+" LIMIT 1")
			if state != nil && strings.HasPrefix(state[0], "Waiting for table") {
				_, _ = e.link.Pool.ExecContext(ctx, "KILL QUERY "+id)
			}
		}
	})
	_, err := conn.ExecContext(ctx, statement)
	close(finished)
	watcher.Wait()
	if number := db.MySQLNumber(err); number == lockTimeout || number == interrupted || db.IsConflict(err) {
		return fmt.Errorf("%w: %w", ErrLocked, err)
	}
	return err
}

// kinds returns "BASE TABLE" or "VIEW" for each name in the database.
func (e *mysql) kinds(ctx context.Context) (map[string]string, error) {
	kinds := map[string]string{}
	err := e.link.read(ctx, reading{"SHOW FULL TABLES", func(row []string) { kinds[row[0]] = row[1] }})
	return kinds, err
}
