package gormflake

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/snowflake"
)

const nodeVariable = "GORMFLAKE_NODE"

// An Option configures New.
type Option func(*config) error

type config struct {
	node          *int64
	generator     *snowflake.Generator
	store         snowflake.Store
	layout        *snowflake.Layout
	leaseOptions  []snowflake.Option
	keepDialector bool
	handover      bool
	sources       map[string]*model.Source

	routing   router.Options
	allShards bool
}

// WithNode fixes the node, which no other live process may have. The plugin then takes no lease.
func WithNode(node int64) Option {
	return func(c *config) error {
		c.node = &node
		return nil
	}
}

// WithGenerator takes the IDs from a generator that the caller starts and closes.
func WithGenerator(g *snowflake.Generator) Option {
	return func(c *config) error {
		if g == nil {
			return errors.New("gormflake: WithGenerator needs a generator")
		}
		c.generator = g
		return nil
	}
}

// WithStore leases the node from this store rather than from the database itself.
func WithStore(store snowflake.Store) Option {
	return func(c *config) error {
		if store == nil {
			return errors.New("gormflake: WithStore needs a store")
		}
		c.store = store
		return nil
	}
}

// WithLayout sets the layout of the IDs. The default is snowflake.Default().
func WithLayout(l snowflake.Layout) Option {
	return func(c *config) error {
		c.layout = &l
		return l.Validate()
	}
}

// WithLeaseOptions passes options to snowflake.Lease. A fixed node takes no lease, so only a layout among them counts.
func WithLeaseOptions(opts ...snowflake.Option) Option {
	return func(c *config) error {
		c.leaseOptions = append(c.leaseOptions, opts...)
		return nil
	}
}

// WithSource registers a source of integer IDs, for the fields tagged gormflake:"auto,source=NAME".
func WithSource(name string, source keygen.Source) Option {
	return func(c *config) error { return c.register(name, model.Source{Number: source}) }
}

// WithTextSource is WithSource for IDs that are text. The names uuid, uuid7, uuid4 and objectid are built in.
func WithTextSource(name string, source keygen.TextSource) Option {
	return func(c *config) error { return c.register(name, model.Source{Text: source}) }
}

func (c *config) register(name string, source model.Source) error {
	if source.Number == nil && source.Text == nil || name == "" || strings.ContainsAny(name, ", ") || c.sources[name] != nil {
		return fmt.Errorf("gormflake: cannot register the source %q: it must not be nil, and needs a name of its own with no comma or space", name)
	}
	c.sources[name] = &source
	return nil
}

// WithHandover is for the time of a migration (see package migrations), if models have BeforeCreate or BeforeSave hooks. It
// accepts that they see the ID zero while a MySQL table's AUTO_INCREMENT assigns its IDs, which is otherwise refused. It also
// leaves the IDs to a counter that is unused or has seen a snowflake. The plugin takes over when the switch step tells it to,
// and steps back after a rollback, by itself and table by table.
func WithHandover() Option {
	return func(c *config) error {
		c.handover = true
		return nil
	}
}

// WithoutAutoMigrate leaves db.Dialector as it is, for code that asserts its type. AutoMigrate then
// knows nothing of the plugin, and gives a tagged integer key AUTO_INCREMENT unless the field also has
// gorm:"autoIncrement:false".
func WithoutAutoMigrate() Option {
	return func(c *config) error {
		c.keepDialector = true
		return nil
	}
}

func configure(opts []Option) (*config, error) {
	c := &config{sources: model.BuiltIn()}
	if err := options.Apply("gormflake", c, opts); err != nil {
		return nil, err
	}
	switch text := os.Getenv(nodeVariable); {
	case c.node != nil && c.store != nil, c.generator != nil && (c.node != nil || c.store != nil):
		return nil, errors.New("gormflake: WithNode, WithGenerator and WithStore each say where the node comes from: use one")
	case c.generator != nil && c.layout != nil && c.layout.String() != c.generator.Layout().String():
		return nil, fmt.Errorf("gormflake: WithLayout gives %v, but the generator has %v", c.layout, c.generator.Layout())
	case text != "" && c.node == nil && c.generator == nil && c.store == nil:
		node, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("gormflake: %s is %q, which is not a node number", nodeVariable, text)
		}
		c.node = &node
	}
	return c, nil
}

func (c *config) source(db *gorm.DB) (*source.Source, error) {
	if c.generator != nil {
		return source.Of(c.generator)
	}
	opts := c.leaseOptions
	if c.layout != nil {
		opts = append(opts, snowflake.WithLayout(*c.layout))
	}
	if c.node != nil {
		return source.Fixed(*c.node, opts)
	}
	pool, err := db.DB()
	if err != nil && c.store == nil && !db.DryRun {
		return nil, fmt.Errorf("there is no *sql.DB to lease a node from (%w): use WithStore or WithNode", err)
	}
	return source.Leased(pool, c.store, opts)
}
