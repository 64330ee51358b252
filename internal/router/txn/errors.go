package txn

import (
	"errors"
	"fmt"
)

// ErrSecondDatabase says that a transaction or a connection has to stay in one database.
var ErrSecondDatabase = errors.New("gormflake: the transaction may use only one database")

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

func (e *PartialCommitError) Error() string {
	return fmt.Sprintf("gormflake: the transaction was committed in databases %v, failed in database %d and was rolled back in %v: %v", e.Committed, e.Failed, e.RolledBack, e.Err)
}

func (e *PartialCommitError) Unwrap() error { return e.Err }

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
