package reshard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/options"
)

// These errors come wrapped with the cause and the way out; test for them with errors.Is.
var (
	// ErrBusy is returned while another mover is at work on the cluster.
	ErrBusy = errors.New("reshard: another mover is running")
	// ErrRefused is returned for a step that is out of order, that a finding of the plan blocks, or that meets an unsupported server
	// or a home database that has lost a cut-over. It has changed nothing.
	ErrRefused = errors.New("reshard: refused")
	// ErrDiverged is returned if the targets are not what the sources are. The sources are intact, and the move has to be aborted.
	ErrDiverged = errors.New("reshard: the targets differ from the sources")
)

// A Mover moves the rows of one cluster. Its steps keep their state in the home database, so any Mover can continue another's.
type Mover struct {
	home   *sql.DB
	open   func(ctx context.Context, name string) (*sql.DB, error)
	config config
}

// New returns the mover of the cluster that has this home database. It does no I/O.
//
// Open returns the pool of another database by its name, as for WithDatabases, or nil if it has none. A step calls it once for
// each database that it needs, and leaves the pools open. Those of servers must allow three connections, and those of SQLite two.
func New(home *sql.DB, open func(ctx context.Context, name string) (*sql.DB, error), opts ...Option) (*Mover, error) {
	if home == nil || open == nil {
		return nil, errors.New("reshard: New needs the home database, and a function that opens the others")
	}
	m := &Mover{home: home, open: open, config: config{
		slots:    map[int]string{},
		patience: 10 * time.Minute,
		progress: func(Progress) {},
		confirm:  func(string, *Plan) error { return nil },
	}}
	if err := options.Apply("reshard", &m.config, opts); err != nil {
		return nil, err
	}
	return m, nil
}

// An Option configures New.
type Option func(*config) error

type config struct {
	dropKeys    []string
	dropAllKeys bool
	leave       []string
	accepted    []string
	gone        []string
	balance     Balance
	slots       map[int]string // the targets that the operator has chosen
	limits      admin.Limits
	patience    time.Duration
	progress    func(Progress)
	confirm     func(question string, plan *Plan) error

	ignoreProcesses bool
}

// WithDroppedForeignKeys accepts the loss of foreign keys that would cross databases, each as "table.name" or "name".
func WithDroppedForeignKeys(names ...string) Option {
	return func(c *config) error {
		c.dropKeys = append(c.dropKeys, names...)
		return nil
	}
}

// WithCrossingForeignKeysDropped accepts the loss of all that the plan lists.
func WithCrossingForeignKeysDropped() Option {
	return func(c *config) error {
		c.dropAllKeys = true
		return nil
	}
}

// WithTablesLeft accepts that some tables of a shard, which have rows and are not on record as sharded, stay behind in it.
func WithTablesLeft(tables ...string) Option {
	return func(c *config) error {
		c.leave = append(c.leave, tables...)
		return nil
	}
}

// WithAccepted accepts, by their names, findings of the plan whose remedy offers that.
func WithAccepted(names ...string) Option {
	return func(c *config) error {
		c.accepted = append(c.accepted, names...)
		return nil
	}
}

// WithDatabasesGone lets Abort do without some targets, and Finish and Rejoin without some retired databases, that no longer exist.
func WithDatabasesGone(names ...string) Option {
	return func(c *config) error {
		c.gone = append(c.gone, names...)
		return nil
	}
}

// WithMaxRate keeps the copy to a number of rows a second, where 0 is no limit. Catching up with writers is not limited.
func WithMaxRate(rows int) Option {
	return func(c *config) error { return c.limits.SetRate(rows) }
}

// WithReplicas makes the copy pause while one of these replicas is further behind than maxLag, or is not replicating.
func WithReplicas(maxLag time.Duration, replicas ...*sql.DB) Option {
	return func(c *config) error { return c.limits.SetReplicas(maxLag, replicas) }
}

// WithLockPatience sets how long a step keeps trying for tables that a transaction holds. The default is ten minutes.
func WithLockPatience(d time.Duration) Option {
	return func(c *config) error {
		if d < 0 {
			return fmt.Errorf("reshard: a patience of %v: it cannot be negative", d)
		}
		c.patience = d
		return nil
	}
}

// Progress is where a step is.
type Progress struct {
	Doing string
	// Waiting is true while something else holds the step up.
	Waiting bool
	// Rows of about Total have been copied, at Rate a second, which leaves the time Left. All are 0 outside the copy.
	Rows, Total int64
	Rate        float64
	Left        time.Duration
}

// WithProgress has a function told of each chunk, stage and wait. It is never called while tables are locked.
func WithProgress(show func(Progress)) Option {
	return func(c *config) error {
		if show == nil {
			return errors.New("reshard: WithProgress needs a function")
		}
		c.progress = show
		return nil
	}
}

// WithConfirm has a function asked before a step changes anything, and its error ends the step. The plan is nil, except before
// a copy begins.
func WithConfirm(confirm func(question string, plan *Plan) error) Option {
	return func(c *config) error {
		if confirm == nil {
			return errors.New("reshard: WithConfirm needs a function")
		}
		c.confirm = confirm
		return nil
	}
}

// A Result is what a step has done.
type Result struct {
	// Changed is false if it had nothing to do.
	Changed bool `json:"changed"`
	// Stall is how long a cut-over has held up the sharded tables.
	Stall  time.Duration `json:"stall_ns,omitempty"`
	Status *Status       `json:"status"`
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

func diverged(format string, args ...any) error {
	return fmt.Errorf("%w: %s. The sources are intact: run abort, and then copy again", ErrDiverged, fmt.Sprintf(format, args...))
}
