package reshard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/reshard/internal/engine"
)

const (
	// firstWait is how long applications are held up by an attempt to lock their tables that fails. Transactions can be longer
	// than that all day, so later attempts wait longer, up to lastWait, with pauses in which the applications catch up.
	firstWait = 50 * time.Millisecond
	lastWait  = 500 * time.Millisecond
)

// patiently repeats an attempt for as long as it meets a lock.
func (s *session) patiently(ctx context.Context, what string, attempt func(wait time.Duration) error) error {
	deadline := time.Now().Add(s.config.patience)
	for tries := 0; ; tries++ {
		wait := min(firstWait+firstWait*time.Duration(tries/3), lastWait)
		err := attempt(wait)
		if !errors.Is(err, engine.ErrLocked) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %v of waiting for %s. Look for a long transaction, and run the step again: %w", s.config.patience, what, err)
		}
		if tries > 1 {
			s.config.progress(Progress{Doing: "waiting for " + what, Waiting: true})
		}
		if err := sleep(ctx, 3*wait); err != nil {
			return err
		}
	}
}

// onTables is patiently for DDL in one database.
func (s *session) onTables(ctx context.Context, d *database, attempt func(wait time.Duration) error) error {
	return d.blame(s.patiently(ctx, "the transactions that hold tables in database "+d.Name, attempt))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
