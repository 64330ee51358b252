package migrations

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/mysql/live"
)

const (
	// A statement that waits for a table's lock stalls every writer behind it, so it gives up after a second,
	// and pauses for them to catch up.
	lockPause = time.Second

	errLockTimeout = 1205
)

// A session is the connection on which a migration works.
type session struct {
	db       *sql.DB
	config   *config
	conn     *sql.Conn
	control  *sql.Conn // idle, except to cancel conn's statement
	id       string
	database string
	server   server
	settings live.Settings // that are pinned in each connection
	at       Progress
}

func withSession[T any](ctx context.Context, m *Migrator, do func(*session) (T, error)) (result T, err error) {
	s := &session{db: m.db, config: &m.config}
	defer func() {
		db.Discard(s.conn)
		db.Discard(s.control)
	}()
	if err := s.open(ctx); err != nil {
		return result, fmt.Errorf("migrations: %w", err)
	}
	return do(s)
}

func (s *session) open(ctx context.Context) error {
	if d, err := db.Detect(ctx, s.db); err != nil {
		return err
	} else if d != db.MySQL {
		return fmt.Errorf("the database is %s, and only MySQL and MariaDB can be migrated", d)
	}
	var err error
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	if err := s.configure(ctx); err != nil {
		return err
	}
	if s.database == "" {
		return errors.New("the DSN names no database")
	}
	return nil
}

// lock makes this the database's only migration. A killed client's idle connection ends at once, but its
// ALTER runs on. So there are two locks: one says that the client lives, and one that its statement does.
func (s *session) lock(ctx context.Context) (err error) {
	if s.control, err = s.settings.Connect(ctx, s.db); err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	name := fmt.Sprintf("gormflake_%.16x_", sha256.Sum256([]byte(s.database)))
	take := func(conn *sql.Conn, which string) (bool, error) {
		row, err := db.LastRow(ctx, conn, "SELECT GET_LOCK(?, 2)", name+which)
		return err == nil && row[0] == "1", err
	}
	if ok, err := take(s.control, "client"); !ok {
		return cmp.Or(err, fmt.Errorf("%w on %s", ErrBusy, s.database))
	}
	for {
		if ok, err := take(s.conn, "statement"); ok || err != nil {
			return err
		}
		s.config.progress(Progress{Doing: "waiting for a statement of an earlier run to end on the server", Waiting: true})
	}
}

// cancellable runs a statement that the server ends when ctx does. Closing the connection would not end it.
func (s *session) cancellable(ctx context.Context, run func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.control == nil {
		return run(ctx)
	}
	finished, killed := make(chan struct{}), make(chan struct{})
	inner, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	stop := context.AfterFunc(ctx, func() {
		defer close(killed)
		for { // the statement may not have reached the server yet
			if _, err := s.control.ExecContext(inner, "KILL QUERY "+s.id); err != nil {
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

// exec runs a statement, trying again while it cannot get its locks.
func (s *session) exec(ctx context.Context, statement string, args ...any) error {
	return s.patiently(ctx, func(ctx context.Context) error {
		_, err := s.conn.ExecContext(ctx, statement, args...)
		return err
	})
}

func (s *session) patiently(ctx context.Context, run func(context.Context) error) error {
	for deadline := time.Now().Add(s.config.lockPatience); ; {
		err := s.cancellable(ctx, run)
		if db.MySQLNumber(err) != errLockTimeout && !db.IsConflict(err) && !errors.Is(err, live.ErrLongQuery) {
			return err
		}
		cause := s.causeOfWait(ctx, err)
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %v of waiting for %s: %w", s.config.lockPatience, cause, err)
		}
		doing := "waiting for " + cause + ": " + cmp.Or(s.at.Doing, "read the schema")
		s.config.progress(Progress{Done: s.at.Done, Total: s.at.Total, Doing: doing, Waiting: true})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPause):
		}
	}
}

// causeOfWait blames a long transaction only if it can see one in this database, which takes PROCESS.
func (s *session) causeOfWait(ctx context.Context, failure error) string {
	switch {
	case errors.Is(failure, live.ErrLongQuery):
		return "a long query on a parent table"
	case db.IsConflict(failure):
		return "writers that it met in a deadlock"
	}
	// trx_started is in the system's time zone, whatever the session's. A writer that was merely stalled by the
	// failed try is younger than two seconds.
	row, err := db.LastRow(ctx, s.conn, `SELECT p.id FROM information_schema.innodb_trx t JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id
		WHERE p.db = ? AND p.id <> CONNECTION_ID() AND t.trx_started < CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM') - INTERVAL 2 SECOND
		ORDER BY t.trx_started LIMIT 1`, s.database)
	if err != nil || row == nil {
		return "another session's lock"
	}
	return "a long transaction (the oldest is on connection " + row[0] + ")"
}

// statements returns an action that runs its SQL in order.
func statements(description string, sql ...string) Action {
	return Action{Description: description, SQL: sql, run: func(ctx context.Context, s *session) error { return s.execAll(ctx, sql) }}
}

func (s *session) execAll(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		if err := s.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
