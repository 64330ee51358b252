package admin

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// A host that vanishes closes no connection, so each end of a session has to notice the other's silence.
//
// The server ends a session that has been silent for silenceLimit, and its locks and its transaction with it. A live tool is never
// that silent, since it sends a heartbeat whenever it has nothing else to send.
//
// The tool cannot put a limit on a statement, which may rightly take hours. While it waits, it asks on another connection
// whether the session is still there. If a statement or its answer has been swallowed, the server soon ends the session.

// silenceLimit is a variable for the tests' sake.
var silenceLimit = 10 * time.Second

// Heartbeat is the statement that keeps an idle session alive.
const Heartbeat = "SELECT 1 /* gormflake heartbeat */"

const (
	beatEvery = IdleLimit / 6
	// unansweredLimit is how many questions about a session may go unanswered in a row. The first can meet a pool's stale connections.
	unansweredLimit = 3
)

// ErrLost is the error of every statement once a session has ended, or cannot be reached. It is never connected again, since its
// locks may have passed to another run.
var ErrLost = errors.New("the connection to the server is lost")

// AdviseOnLoss adds to ErrLost what to do.
func AdviseOnLoss(err error) error {
	if errors.Is(err, ErrLost) {
		return fmt.Errorf("%w. Once the server can be reached, the same step goes on from where this one has stopped", err)
	}
	return err
}

// BusyAdvice follows the news that another run has the lock.
const BusyAdvice = "If that one has stopped or lost its network, try again in 10 seconds"

// Promptly runs a few quick statements that are in no watched session, and gives ErrLost if they get no answer.
func Promptly[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, unansweredLimit*silenceLimit)
	defer cancel()
	result, err := work(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w: there was no answer, or no free connection in the pool, for %v", ErrLost, unansweredLimit*silenceLimit)
	}
	return result, err
}

// A watchedSession is a connection that has been taken from the caller's pool for good.
type watchedSession struct {
	pool    *sql.DB
	dialect db.Dialect
	taken   *sql.Conn
	id      string
	// owner is a session without which this one may not write. It can be nil.
	owner *watchedSession

	alive context.Context // its cause is the error of later statements
	end   context.CancelCauseFunc
	// heard is set by each answer.
	heard atomic.Bool
	// unhurried is true during Conn.Unhurried.
	unhurried atomic.Bool

	mu     sync.Mutex // held for each use of the driver
	driver driverConn
	used   time.Time
	rows   *watchedRows // nil unless an answer is partly read
	// calls counts those of unlessLost, and abandoned is true if one has been left running.
	calls     sync.WaitGroup
	abandoned bool
}

// limitSilence returns the statement that has the server end a silent session, and the query for the session's ID.
func limitSilence(dialect db.Dialect) (set, id string) {
	// A server waits for longer to be rid of a large answer, which is read no faster than it can be used.
	const unreadLimit = time.Minute
	if dialect == db.MySQL {
		return fmt.Sprintf("SET %s, net_read_timeout=%v, net_write_timeout=%v", usualIdle(), silenceLimit.Seconds(), unreadLimit.Seconds()), sessionQueries[dialect] + " LIMIT 1"
	}
	// The keepalives are for the middle of a statement, and for PostgreSQL 13, which has no idle_session_timeout.
	return fmt.Sprintf(`SELECT set_config(name, wanted::text, false) FROM pg_settings JOIN (VALUES ('idle_session_timeout', %d), ('idle_in_transaction_session_timeout', %[1]d),
		('tcp_keepalives_idle', 5), ('tcp_keepalives_interval', 1), ('tcp_keepalives_count', 5), ('tcp_user_timeout', %d)) AS limits (name, wanted) USING (name)`,
		silenceLimit.Milliseconds(), unreadLimit.Milliseconds()), sessionQueries[dialect]
}

// watch takes a connection from a pool, and watches it until it is closed.
func watch(ctx context.Context, pool *sql.DB, dialect db.Dialect, owner *watchedSession) (*watchedSession, error) {
	return Promptly(ctx, func(ctx context.Context) (s *watchedSession, err error) {
		s = &watchedSession{pool: pool, dialect: dialect, owner: owner, used: time.Now()}
		if owner == nil {
			s.taken, err = pool.Conn(ctx)
		} else { // the owner's own connections may fill the pool
			s.taken, err = db.Spare(ctx, pool)
		}
		if err != nil {
			return nil, err
		}
		set, id := limitSilence(dialect)
		if _, err = s.taken.ExecContext(ctx, set); err == nil {
			err = s.taken.QueryRowContext(ctx, id).Scan(&s.id)
		}
		if err == nil {
			// The driver's connection outlives this call, which is safe since taken is used for nothing more but to discard it.
			err = s.taken.Raw(func(conn any) error {
				var ok bool
				if s.driver, ok = conn.(driverConn); !ok {
					return unsupportedDriver(pool)
				}
				return nil
			})
		}
		if err != nil {
			db.Discard(s.taken)
			return nil, err
		}
		s.alive, s.end = context.WithCancelCause(context.Background())
		go s.keepAlive()
		go s.awaitLoss()
		return s, nil
	})
}

func (s *watchedSession) lose(why string) { s.end(fmt.Errorf("%w: %s", ErrLost, why)) }

func (s *watchedSession) keepAlive() {
	for Sleep(s.alive, beatEvery/2) == nil {
		s.mu.Lock()
		if time.Since(s.used) >= beatEvery {
			_ = s.beat() // the next statement reports a loss
		}
		s.mu.Unlock()
	}
}

// beat needs mu. It returns an error only if the session is lost.
func (s *watchedSession) beat() error {
	if s.rows != nil {
		s.rows.readAhead()
	}
	if s.rows == nil && s.alive.Err() == nil {
		rows, err := s.driver.QueryContext(s.alive, Heartbeat, nil)
		if err == nil {
			err = s.unlessLost(rows.Close)
		}
		_ = s.note(s.alive, err) // a refusal, as in a transaction that has failed, is an answer too
	}
	return context.Cause(s.alive)
}

// confirm proves that the session has not ended.
func (s *watchedSession) confirm() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.beat()
}

func (s *watchedSession) awaitLoss() {
	for unanswered := 0; Sleep(s.alive, silenceLimit/4) == nil; {
		if s.heard.Swap(false) {
			unanswered = 0
			continue
		}
		switch gone, err := s.isGone(); {
		case gone:
			s.lose("the server has ended the session, and no word of that has arrived")
		case err == nil || db.IsRejection(err): // such as for too many connections
			unanswered = 0
		default:
			if unanswered++; unanswered >= unansweredLimit && !s.heard.Load() {
				s.lose("the server does not answer, on other connections either")
			}
		}
	}
}

func (s *watchedSession) isGone() (bool, error) {
	ctx, cancel := context.WithTimeout(s.alive, silenceLimit/2)
	defer cancel()
	conn, err := db.Spare(ctx, s.pool)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	session := "information_schema.processlist WHERE id = " + s.id
	if s.dialect == db.Postgres {
		session = "pg_stat_activity WHERE pid = " + s.id + " AND " + awaitsClient(6*silenceLimit) + " IS NOT TRUE"
	}
	found, err := db.Texts(ctx, conn, "SELECT 1 FROM "+session+" LIMIT 1")
	return err == nil && found == nil, err
}

// note takes the outcome of a use of the driver, under mu, and returns the error to report.
func (s *watchedSession) note(ctx context.Context, err error) error {
	s.used = time.Now()
	s.heard.Store(true)
	if err == nil || errors.Is(err, driver.ErrSkip) {
		return err
	}
	if ctx.Err() == nil && db.IsSessionEnd(err) {
		s.lose(err.Error()) // as text, since database/sql would answer driver.ErrBadConn with an error that says less
	}
	if s.alive.Err() != nil {
		return context.Cause(s.alive)
	}
	return err
}

// unlessLost is for the calls in which MySQL's driver waits for an answer whatever the context says. One that is left running
// keeps the driver to itself, since nothing uses a lost session.
func (s *watchedSession) unlessLost(call func() error) error {
	done := make(chan error, 1)
	s.calls.Go(func() { done <- call() })
	select {
	case err := <-done:
		return err
	case <-s.alive.Done():
		s.abandoned = true
		return context.Cause(s.alive)
	}
}

// Close ends the session on the server too.
func (s *watchedSession) Close() error {
	s.end(sql.ErrConnDone)
	s.mu.Lock()
	defer s.mu.Unlock()
	discard := func() {
		s.calls.Wait()
		db.Discard(s.taken)
	}
	if s.abandoned {
		go discard()
	} else {
		discard()
	}
	return nil
}
