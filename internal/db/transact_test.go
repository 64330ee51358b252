package db

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

// A deafConn never gets the reply to a COMMIT or a ROLLBACK, and ends the caller's context as it starts to wait.
type deafConn struct {
	driver.Conn
	waiting func()
	closed  <-chan struct{}
}

func (c deafConn) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (deafConn) Driver() driver.Driver                          { return nil }
func (deafConn) Close() error                                   { return nil }
func (c deafConn) Begin() (driver.Tx, error)                    { return c, nil }
func (c deafConn) Rollback() error                              { return c.Commit() }

func (c deafConn) Commit() error {
	c.waiting()
	<-c.closed
	return driver.ErrBadConn
}

func TestTransactOutlivesALostReply(t *testing.T) {
	for outcome, want := range map[error]error{nil: context.Canceled, sql.ErrNoRows: sql.ErrNoRows} {
		ctx, cancel := context.WithCancel(t.Context())
		db := sql.OpenDB(deafConn{waiting: cancel, closed: t.Context().Done()})
		t.Cleanup(func() { _ = db.Close() })
		must.Be(t, Transact(ctx, db, func(*sql.Tx) error { return outcome }), want)
	}
}

func TestTransactGivesUpOnEndlessConflicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, mock, err := sqlmock.New()
		must.OK(t, err)
		defer db.Close()
		for range 1000 {
			mock.ExpectBegin()
			mock.ExpectRollback()
		}
		conflict := &pgconn.PgError{Code: "40001"}
		must.Be(t, Transact(t.Context(), db, func(*sql.Tx) error { return conflict }), conflict, "gave up after 1000")
		must.OK(t, mock.ExpectationsWereMet())
	})
}
