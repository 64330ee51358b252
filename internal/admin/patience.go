package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

const (
	// firstWait is how long applications are held up by an attempt to lock their tables that fails. Transactions can be longer
	// than that all day, so later attempts wait longer, up to lastWait.
	firstWait = 50 * time.Millisecond
	lastWait  = 500 * time.Millisecond
)

// Patience says how long to keep trying for something that other sessions hold up.
type Patience struct {
	Limit time.Duration
	// Pause is the time between two attempts, in which applications catch up. The default is three times the attempt's wait.
	Pause time.Duration
	// Advice is the sentence that says what to do once the limit has been reached. It may be left out.
	Advice string
	// Report is told of each obstacle that will be tried again, and of how many attempts have failed.
	Report func(obstacle string, failures int)
}

// Try repeats an attempt for as long as it names an obstacle, such as "a long transaction". Each is told how long it may wait
// for a lock. The error that comes with an obstacle may be nil.
func (p Patience) Try(ctx context.Context, attempt func(wait time.Duration) (obstacle string, err error)) error {
	deadline := time.Now().Add(p.Limit)
	for failures := 0; ; failures++ {
		wait := min(firstWait+firstWait*time.Duration(failures/3), lastWait)
		obstacle, err := attempt(wait)
		if obstacle == "" {
			return err
		}
		if time.Now().After(deadline) {
			gaveUp := fmt.Errorf("gave up after %v of waiting for %s. %s", p.Limit, obstacle, cmp.Or(p.Advice, "Run the step again once that is over"))
			if err == nil {
				return gaveUp
			}
			return fmt.Errorf("%w: %w", gaveUp, err)
		}
		p.Report(obstacle, failures+1)
		if err := Sleep(ctx, cmp.Or(p.Pause, 3*wait)); err != nil {
			return err
		}
	}
}

// Sleep pauses, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
