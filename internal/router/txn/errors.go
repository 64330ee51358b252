package txn

import (
	"database/sql"
	"database/sql/driver"
	"strings"

	"github.com/gormflake/gormflake/internal/db"

	"errors"
	"fmt"
)

// ErrSecondDatabase says that a transaction or a connection has to stay in one database.
var ErrSecondDatabase = errors.New("gormflake: the transaction may use only one database")

// ErrConflict says that a wait across databases was ended, and that everything is rolled back.
var ErrConflict = db.ErrConflict

// Conflict returns an ErrConflict with its cause.
func Conflict(cause error) error { return fmt.Errorf("%w: %w", ErrConflict, cause) }

// ErrOutcomeUnknown says that a commit has had no answer.
var ErrOutcomeUnknown = errors.New("gormflake: the outcome of the commit is unknown: all of the transaction is stored, or none of it")

type unknownOutcome struct{ cause error }

func (e unknownOutcome) Error() string { return ErrOutcomeUnknown.Error() + ": " + e.cause.Error() }

// Unwrap leaves out a cause that says that nothing has happened. For driver.ErrBadConn, database/sql would send the statement again.
func (e unknownOutcome) Unwrap() []error {
	if errors.Is(e.cause, driver.ErrBadConn) || db.IsRejection(e.cause) {
		return []error{ErrOutcomeUnknown}
	}
	return []error{ErrOutcomeUnknown, e.cause}
}

// notSent is the failure of a commit that never left the process.
type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

// mayHaveCommitted reports whether the error of a commit leaves its outcome open.
func mayHaveCommitted(err error) bool {
	if err == nil || db.IsRejection(err) || errors.Is(err, sql.ErrTxDone) || errors.As(err, new(notSent)) {
		return false
	}
	// PostgreSQL's drivers have their own words for a commit that the server has answered with a rollback.
	return !strings.Contains(err.Error(), "resulted in rollback") && !strings.Contains(err.Error(), "in a failed transaction")
}

func cannotCommit(cause error) error {
	if errors.Is(cause, ErrConflict) {
		return cause
	}
	return fmt.Errorf("gormflake: rolled back everywhere, because the transaction cannot be committed in %w", cause)
}

// A PartialCommitError says that a transaction was committed in some of its databases only. Databases are
// numbered as in the map, and a home database that is no shard is -1.
type PartialCommitError struct {
	// Committed have the transaction's writes.
	Committed []int
	// Failed is the database whose commit returned Err. If the connection was lost, it may have them too.
	Failed int
	// RolledBack do not have them.
	RolledBack []int
	Err        error
}

// Error leaves out the server's words for a conflict, by which programs know that they may retry. Nor does the error wrap Err.
func (e *PartialCommitError) Error() string {
	cause := e.Err.Error()
	if db.IsConflict(e.Err) || db.IsLockTimeout(e.Err) {
		cause = "it has lost against another transaction"
	} else if mayHaveCommitted(e.Err) {
		cause = "the outcome there is unknown: " + cause
	}
	return fmt.Sprintf("gormflake: the transaction was committed in databases %v, failed in database %d and was rolled back in %v: %s", e.Committed, e.Failed, e.RolledBack, cause)
}

// PartlyWritten tells the create callbacks that some rows exist, whatever Err is.
func (e *PartialCommitError) PartlyWritten() {}

// SingleDatabaseError returns the refusal of work in two databases, where an option allows only one.
func SingleDatabaseError(first, second string) error {
	return fmt.Errorf("%w: it needs database %s and database %s, which WithSingleDatabaseTransactions forbids. "+
		"Use one transaction for each shard key, or a handle without that option", ErrSecondDatabase, first, second)
}

const settingAdvice = "send it as a SET with a constant value and not through a routine, make it first, or put it in the DSN of every database"

func confinedError(in, wanted string) error {
	return fmt.Errorf("%w: a setting or variable that cannot be repeated elsewhere would hold in database %s and not in database %s: %s", ErrSecondDatabase, in, wanted, settingAdvice)
}
