package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// lockPause follows a statement that has waited for a table's lock in vain. It has stalled every writer behind it for a second,
// and they catch up meanwhile.
const lockPause = time.Second

// runLock says that a migration is alive.
const runLock = "client"

// oldest are the versions that a migration needs.
var oldest = admin.Versions{MySQL: [3]int{8, 0, 0}}

// A session is the connection on which a migration works.
type session struct {
	config   *config
	conn     *admin.Conn
	database string
	server   server
	at       Progress
}

func withSession[T any](ctx context.Context, m *Migrator, do func(*session) (T, error)) (result T, err error) {
	s := &session{config: &m.config}
	defer func() {
		if s.conn != nil {
			s.conn.Close()
		}
	}()
	if err := s.open(ctx, m.db); err != nil {
		return result, fmt.Errorf("migrations: %w", err)
	}
	result, err = do(s)
	return result, admin.AdviseOnLoss(err)
}

// count runs a query that gives one number.
func (s *session) count(ctx context.Context, query string) (n int64, err error) {
	err = s.patiently(ctx, func(ctx context.Context) error { return s.conn.QueryRowContext(ctx, query).Scan(&n) })
	return n, err
}

// lock makes this the database's only migration, and waits for the last statement of one that was killed.
func (s *session) lock(ctx context.Context) error {
	if locked, err := s.conn.LockRun(ctx, runLock); err != nil {
		return fmt.Errorf("migrations: %w", err)
	} else if !locked {
		return fmt.Errorf("%w on %s. %s", ErrBusy, s.database, admin.BusyAdvice)
	}
	// A connection that has just been closed can keep its lock for a moment, which is worth neither a report nor a failure.
	const moment = 2 * time.Second
	const pause = 100 * time.Millisecond
	patience := admin.Patience{Limit: moment + s.config.lockPatience, Pause: pause, Report: func(obstacle string, failures int) {
		if failures%int(moment/pause) == 0 {
			s.config.progress(Progress{Doing: "waiting for " + obstacle, Waiting: true})
		}
	}}
	return s.conn.AwaitLock(ctx, "statement", patience, "a statement of an earlier run to end on the server")
}

// exec runs statements in order, and tries each again while it cannot get its locks.
func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := s.patiently(ctx, func(ctx context.Context) error { return s.conn.Exec(ctx, statement) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) patiently(ctx context.Context, run func(context.Context) error) error {
	return s.retrying(ctx, func() error { return s.conn.Cancellable(ctx, run) })
}

// retrying is patiently for work that the end of the context does not interrupt.
func (s *session) retrying(ctx context.Context, attempt func() error) error {
	patience := admin.Patience{Limit: s.config.lockPatience, Pause: lockPause, Report: func(cause string, _ int) {
		doing := "waiting for " + cause + ": " + cmp.Or(s.at.Doing, "read the schema")
		s.config.progress(Progress{Done: s.at.Done, Total: s.at.Total, Doing: doing, Waiting: true})
	}}
	return patience.Try(ctx, func(time.Duration) (string, error) {
		err := attempt()
		return s.causeOfWait(ctx, err), err
	})
}

// holding runs work under LOCK TABLES, and tries again from the start if it meets a long transaction.
func (s *session) holding(ctx context.Context, table schema.Name, parents []schema.Name, work func(context.Context) error) error {
	return s.patiently(ctx, func(ctx context.Context) error {
		return s.conn.HoldTable(ctx, table, parents, func() error { return work(ctx) })
	})
}

// causeOfWait returns "" for a failure that is not about a lock. It blames a long transaction only if it can see one in
// this database, which takes PROCESS.
func (s *session) causeOfWait(ctx context.Context, failure error) string {
	switch {
	case errors.Is(failure, admin.ErrLongQuery):
		return "a long query on a parent table"
	case db.IsConflict(failure):
		return "writers that it met in a deadlock"
	case !db.IsLockTimeout(failure) && !errors.Is(failure, admin.ErrLocked):
		return ""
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
	return Action{Description: description, SQL: sql, run: func(ctx context.Context, s *session) error { return s.exec(ctx, sql...) }}
}
