package migrations

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/snowflake"
)

// An Option configures New.
type Option func(*config) error

type config struct {
	tables, references []string
	columns, dismissed []string
	acceptGuesses      bool
	layout             snowflake.Layout
	blocking           bool
	limits             admin.Limits
	dropFence          bool
	lockPatience       time.Duration
	confirm            func(*Plan) error
	progress           func(Progress)
}

// WithTables limits the migration to these tables' keys. The default is every AUTO_INCREMENT table of the
// database, and those that an earlier step has migrated. A table with no key is accepted if WithColumns names one
// of its columns.
func WithTables(names ...string) Option {
	return func(c *config) error {
		c.tables = append(c.tables, names...)
		return nil
	}
}

// WithReferences names columns that hold a key without a foreign key to say so, each as
// "child.column=parent.id". A name with a dot, a space or an equals sign goes in backticks, and a table may
// have its database before it.
func WithReferences(references ...string) Option {
	return func(c *config) error {
		for _, text := range references {
			if _, _, err := parseReference(text, ""); err != nil {
				return err
			}
		}
		c.references = append(c.references, references...)
		return nil
	}
}

// WithColumns names columns that hold keys and have no single parent, each as "table.column". Names are written as
// for WithReferences.
func WithColumns(columns ...string) Option {
	return func(c *config) error {
		c.columns = append(c.columns, columns...)
		return checkColumnNames(columns)
	}
}

// WithDismissed names columns that look as if they held a key and do not, each as "table.column". Switch and All are
// blocked by a Suspect or a Likely Leftover until it is widened or named here. The journal does not keep these names.
func WithDismissed(columns ...string) Option {
	return func(c *config) error {
		c.dismissed = append(c.dismissed, columns...)
		return checkColumnNames(columns)
	}
}

func checkColumnNames(columns []string) error {
	for _, text := range columns {
		if _, err := parseColumn(text, ""); err != nil {
			return err
		}
	}
	return nil
}

// WithAcceptedGuesses confirms all of a plan's Suspects, and its Leftovers that are Likely. A wrong guess costs
// a wider column and a copy of its table. A column that only a person can widen, such as a DOUBLE, stays on its list.
func WithAcceptedGuesses() Option {
	return func(c *config) error {
		c.acceptGuesses = true
		return nil
	}
}

// WithLayout gives the layout of the application's IDs. The default is snowflake.Default().
func WithLayout(l snowflake.Layout) Option {
	return func(c *config) error {
		c.layout = l
		return l.Validate()
	}
}

// WithBlockingCopy has Widen and Finish copy each table with ALTER TABLE, which blocks its writes meanwhile. Writes that a foreign key
// would have acted on are refused while that key is away. All always copies that way.
func WithBlockingCopy() Option {
	return func(c *config) error {
		c.blocking = true
		return nil
	}
}

// WithMaxRate keeps an online copy to a number of rows a second, where 0 is no limit. Catching up with writers is not limited.
func WithMaxRate(rows int) Option {
	return func(c *config) error { return c.limits.SetRate(rows) }
}

// WithReplicas makes an online copy pause while one of these replicas is further behind than maxLag, or is not replicating.
func WithReplicas(maxLag time.Duration, replicas ...*sql.DB) Option {
	return func(c *config) error { return c.limits.SetReplicas(maxLag, replicas) }
}

// WithDropFence makes Finish and All leave no fence. An INSERT IGNORE without an ID then stores ID 0, and under a lax
// sql_mode any insert without one would, so that mode blocks the step. Use it once every process has been restarted
// since Switch.
func WithDropFence() Option {
	return func(c *config) error {
		c.dropFence = true
		return nil
	}
}

// WithLockPatience sets how long a statement keeps trying for a table's lock, 10 minutes by default. Each
// try stalls the table's writers for a second at most.
func WithLockPatience(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 {
			return fmt.Errorf("migrations: the lock patience is %v: it must be positive", d)
		}
		c.lockPatience = d
		return nil
	}
}

// WithConfirm has Run call confirm before its first change. An error stops the run, and is returned.
func WithConfirm(confirm func(*Plan) error) Option {
	return func(c *config) error {
		if confirm == nil {
			return errors.New("migrations: WithConfirm needs a function")
		}
		c.confirm = confirm
		return nil
	}
}

// Progress says what Run is doing.
type Progress struct {
	// Done of Total actions are complete.
	Done, Total int
	// Doing describes the action that is starting, or what it is waiting for.
	Doing   string
	Waiting bool
	// Rows of about TotalRows have been copied, at Rate a second, which leaves the time Left. All are 0 outside an online copy of rows.
	Rows, TotalRows int64
	Rate            float64
	Left            time.Duration
}

// WithProgress has Run call report as it goes.
func WithProgress(report func(Progress)) Option {
	return func(c *config) error {
		if report == nil {
			return errors.New("migrations: WithProgress needs a function")
		}
		c.progress = report
		return nil
	}
}
