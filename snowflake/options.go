package snowflake

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gormflake/gormflake/internal/options"
)

const (
	defaultLeasePeriod = time.Minute
	minLeasePeriod     = 10 * time.Millisecond
	maxLeasePeriod     = 24 * time.Hour
)

// An Option configures New or Lease.
type Option func(*config) error

// config is what the options write to. It is apart from settings so that a Generator does not get its method.
type config struct{ settings }

// Describe returns a text that is the same for options that give the same lease, by which the plugin shares
// one. It is false where that cannot be told. The logger makes no difference.
func (c *config) Describe() (string, bool) {
	return fmt.Sprint(c.layout, c.layout.NodeParts, c.strict, c.period, c.nodes), c.wall == nil
}

type settings struct {
	layout Layout
	wall   func() time.Time // nil for the system's clock
	strict bool
	period time.Duration
	nodes  *[2]int64    // nil for all
	logger *slog.Logger // nil for slog's default at the time
}

// WithLayout sets the layout. The default is Default().
func WithLayout(l Layout) Option {
	return func(c *config) error {
		c.layout = l
		return l.Validate()
	}
}

// WithClock replaces the host's wall clock, which is then read on every call.
func WithClock(now func() time.Time) Option {
	return func(c *config) error {
		if now == nil {
			return errors.New("snowflake: WithClock needs a function")
		}
		c.wall = now
		return nil
	}
}

// WithStrictClock makes a generator return ErrClockBackwards while the clock is behind, as Twitter's
// does, instead of riding it out.
func WithStrictClock() Option {
	return func(c *config) error {
		c.strict = true
		return nil
	}
}

// WithLeasePeriod sets the longest grant, a minute by default. A longer period outlasts a longer
// outage of the store, and blocks the node of a crashed process for longer.
func WithLeasePeriod(period time.Duration) Option {
	return func(c *config) error {
		if period < minLeasePeriod || period > maxLeasePeriod {
			return fmt.Errorf("snowflake: the lease period is %v: it must be from %v to %v", period, minLeasePeriod, maxLeasePeriod)
		}
		c.period = period
		return nil
	}
}

// WithNodeRange confines a lease to the nodes from first to last. Generators whose ranges do not overlap need
// not share a store: each datacenter can have its own, and fixed nodes can lie outside every range.
func WithNodeRange(first, last int64) Option {
	return func(c *config) error {
		if first > last {
			return fmt.Errorf("snowflake: the node range from %d to %d is empty", first, last)
		}
		c.nodes = &[2]int64{first, last}
		return nil
	}
}

// WithLogger sets where a leased generator reports failed renewals, lost nodes and a wrong clock. The
// default is slog.Default().
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) error {
		if logger == nil {
			return errors.New("snowflake: WithLogger needs a logger")
		}
		c.logger = logger
		return nil
	}
}

func configure(opts []Option) (settings, error) {
	c := config{settings{layout: Default(), period: defaultLeasePeriod}}
	if err := options.Apply("snowflake", &c, opts); err != nil {
		return c.settings, err
	}
	if c.nodes == nil {
		c.nodes = &[2]int64{0, c.layout.maxNode()}
	}
	return c.settings, cmp.Or(c.layout.checkNode(c.nodes[0]), c.layout.checkNode(c.nodes[1]))
}

func (c *settings) log() *slog.Logger {
	if c.logger == nil {
		return slog.Default()
	}
	return c.logger
}
