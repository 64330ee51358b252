package txn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

var conflicts = []error{&pgconn.PgError{Code: "40001", Message: "could not serialize"}, &mysql.MySQLError{Number: 1213, Message: "Deadlock found"}}

func TestWhichErrorsLeaveACommitOpen(t *testing.T) {
	for _, err := range []error{io.ErrUnexpectedEOF, driver.ErrBadConn, mysql.ErrInvalidConn, context.Canceled, &pgconn.PgError{Code: "57P01"}, &mysql.MySQLError{Number: 1180}} {
		must.True(t, mayHaveCommitted(err), "%v is taken for a rollback", err)
	}
	for _, err := range append(conflicts, nil, sql.ErrTxDone, pgx.ErrTxCommitRollback, notSent{context.Canceled}) {
		must.True(t, !mayHaveCommitted(err), "%v is not taken for a rollback", err)
	}
}

func TestWhatMayBeStoredNeverLooksRetryable(t *testing.T) {
	for _, cause := range append(conflicts, driver.ErrBadConn, Conflict(errSilent)) {
		partial := error(&PartialCommitError{Committed: []int{0}, Failed: 1, Err: cause})
		must.True(t, !errors.Is(partial, cause) && !db.IsConflict(partial), "%v", partial)
		for _, word := range []string{"40001", "1213", "Deadlock", "run again"} {
			must.True(t, !strings.Contains(partial.Error(), word), "%v", partial)
		}
	}
	must.True(t, !errors.Is(unknownOutcome{driver.ErrBadConn}, driver.ErrBadConn), "database/sql would send it again")
	must.Be(t, unknownOutcome{context.Canceled}, context.Canceled, "unknown")
}
