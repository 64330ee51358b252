package dialect

import (
	"context"
	"database/sql"
)

// Transact runs work in a transaction, and again for as long as the server undoes it in favour of
// another.
func Transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	for {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err = work(tx); err == nil {
			err = tx.Commit()
		} else {
			_ = tx.Rollback() // work's error is the cause
		}
		if !IsConflict(err) {
			return err
		}
	}
}
