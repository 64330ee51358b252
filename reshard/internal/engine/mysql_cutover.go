package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

func lockView(t *Table) string { return fmt.Sprint(capturePrefix, "lock_", t.Number) }

// PrepareLock drops the triggers that only foreign keys which are gone had needed, since they would fail once the log is
// renamed. Nobody writes a broadcast table by then. It also makes the views through which Lock locks the tables.
func (e *mysql) PrepareLock(ctx context.Context, s *Schema, wait time.Duration) error {
	if err := e.checkOlderDumps(ctx); err != nil {
		return err
	}
	needless, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, false)
	if err != nil {
		return err
	}
	maps.DeleteFunc(needless, func(table string, _ []string) bool { return s.Placement(table) != nil })
	if err := e.dropTriggers(ctx, needless, wait); err != nil {
		return err
	}
	kinds, err := schema.Kinds(ctx, e.link.Conn, e.link.Dialect)
	for _, t := range s.Tables {
		if err == nil && kinds[lockView(t)] == "" {
			err = e.link.Conn.Briefly(ctx, wait, "CREATE SQL SECURITY INVOKER VIEW "+lockView(t)+" AS SELECT 1 AS one FROM "+quote(t.Name))
		}
	}
	return err
}

// Lock locks the log first. That waits for every transaction that has written, while new writers wait with nothing done, so
// neither can be in a deadlock with the locks that follow. The server would lock the tables that a statement names in the
// order of their names, but those behind a view come after all of these.
func (e *mysql) Lock(ctx context.Context, s *Schema, wait time.Duration) error {
	lock := LogTable + " WRITE, " + placement.TableName + " READ"
	for _, name := range s.parentsFirst(s.Names()) {
		lock += ", " + lockView(s.Table(name)) + " WRITE"
	}
	if !e.link.Conn.MariaDB {
		return e.link.Conn.LockTables(ctx, wait, lock)
	}
	// There a prepared transaction whose writer has gone has only InnoDB's locks, which LOCK TABLES passes under autocommit. It
	// could then commit after the log has been applied. Live transactions have ended by the time that those locks are asked for.
	if err := e.link.Conn.Exec(ctx, "SET autocommit = 0, innodb_table_locks = 1, innodb_lock_wait_timeout = 0"); err != nil {
		return err
	}
	err := e.link.Conn.LockTables(ctx, wait, lock)
	return cmp.Or(e.link.Conn.Exec(ctx, "SET autocommit = 1, "+rowWait), err)
}

func (e *mysql) Unlock(ctx context.Context) error {
	return e.link.Conn.UnlockTables(ctx)
}

// Retire is one atomic statement on MySQL. MariaDB can rename only one table at a time under a lock, so it gets all of those
// statements in one block, which it runs to the end even if the mover is killed.
func (e *mysql) Retire(ctx context.Context, tables []string) error {
	var renames, alters []string
	for _, r := range renamings(tables) {
		renames = append(renames, quote(r.from)+" TO "+quote(r.to))
		alters = append(alters, "ALTER TABLE "+quote(r.from)+" RENAME TO "+quote(r.to)+";")
	}
	statement := "RENAME TABLE " + strings.Join(renames, ", ")
	if e.link.Conn.MariaDB {
		statement = "BEGIN NOT ATOMIC " + strings.Join(alters, " ") + " END"
	}
	return e.link.Conn.Briefly(ctx, time.Second, statement)
}

func (e *mysql) Unretire(ctx context.Context, tables []string, wait time.Duration) (bool, error) {
	kinds, err := schema.Kinds(ctx, e.link.Conn, e.link.Dialect)
	if err != nil {
		return false, err
	}
	var renames []string
	for _, r := range slices.Backward(renamings(tables)) {
		switch {
		case kinds[r.to] == "":
		case kinds[r.from] != "":
			return false, errOccupied(r.from)
		default:
			renames = append(renames, quote(r.to)+" TO "+quote(r.from))
			// If InnoDB has not opened a table since its start, it keeps the parent's other name in the child's foreign key.
			if _, err := db.Texts(ctx, e.link.Conn, "SELECT 1 FROM "+quote(r.to)+" LIMIT 1"); err != nil {
				return false, err
			}
		}
	}
	if renames == nil {
		return false, nil
	}
	return true, e.link.Conn.Briefly(ctx, wait, "RENAME TABLE "+strings.Join(renames, ", "))
}

// CreateTombstones makes views that are valid, since mysqldump stops at one that is not.
func (e *mysql) CreateTombstones(ctx context.Context, tables []string, wait time.Duration) error {
	if err := cmp.Or(e.dropLastView(ctx), e.waitForOldStatements(ctx, tables)); err != nil {
		return err
	}
	kinds, err := schema.Kinds(ctx, e.link.Conn, e.link.Dialect)
	if err != nil {
		return err
	}
	var occupied error
	for _, table := range tables {
		if kinds[table] == "" {
			// The sum is out of range, and the error quotes the text.
			err = e.link.Conn.Briefly(ctx, wait, fmt.Sprintf("CREATE SQL SECURITY INVOKER VIEW %s AS SELECT 1 AS %s FROM DUAL WHERE ~0 + LENGTH('%s')", quote(table), cluster.TombstoneColumn, movedMessage))
		} else if kinds[table] != schema.View {
			occupied = errOccupied(table)
		}
		if err != nil {
			return err
		}
	}
	return occupied
}

// waitForOldStatements waits for the statements that the cut-over has held up. MySQL can crash if such a statement finds a view
// where its table was. They fail at once, so the pause alone is enough for an account that may not see them.
func (e *mysql) waitForOldStatements(ctx context.Context, tables []string) error {
	pause := time.Second
	if e.grants.Allow("PROCESS", schema.Name{}) {
		pause = 20 * time.Millisecond
	}
	var old []string
	deadline := time.Now().Add(10 * time.Second)
	for first := true; first || len(old) > 0; first, pause = false, 20*time.Millisecond {
		var running []string
		err := db.EachText(ctx, e.link.Conn, func(row []string) {
			if id := row[0] + " " + row[1]; (first || slices.Contains(old, id)) && slices.ContainsFunc(tables, sqlparse.Tokens(db.MySQL, row[1]).Names) {
				running = append(running, id)
			}
		}, "SELECT id, info FROM information_schema.processlist WHERE db = DATABASE() AND info IS NOT NULL AND id <> CONNECTION_ID()")
		if err != nil {
			return err
		}
		old = running
		if len(old) > 0 && time.Now().After(deadline) {
			return fmt.Errorf("%w: a statement on a table that has moved is still running", admin.ErrLocked)
		}
		if err := admin.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func (e *mysql) DropRetired(ctx context.Context, tables []string) error {
	return e.link.Conn.Exec(ctx, "DROP TABLE IF EXISTS "+db.MySQL.QuoteAll("", tables))
}
