package route

import (
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/gormflake/internal/create"
)

// The package gormflake documents these.
var (
	ErrNoShardKey     = create.ErrNoShardKey
	ErrCannotMerge    = errors.New("gormflake: the answers of several databases cannot be merged")
	ErrWrongShard     = errors.New("gormflake: a row would be in the wrong database")
	ErrSecondDatabase = errors.New("gormflake: the transaction may use only one database")
)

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

func noKey(table, why string) error {
	return fmt.Errorf("%w for the table %s: %s. Pin it to one database with gormflake.OnShard, or run it on each with gormflake.EachShard", ErrNoShardKey, table, why)
}
