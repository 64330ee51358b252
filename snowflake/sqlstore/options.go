package sqlstore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/options"
)

// An Option configures New or DDL.
type Option func(*config) error

type config struct {
	table string
	fresh bool
}

// WithTable sets the lease table, as "table" or "schema.table". The default is gormflake_nodes. Each
// table is a store of its own: generators that lease from different tables can repeat each other's IDs.
func WithTable(name string) Option {
	return func(c *config) error {
		if parts := strings.Split(name, "."); len(parts) > 2 || slices.Contains(parts, "") || strings.ContainsRune(name, 0) {
			return fmt.Errorf("sqlstore: %q is not a table name: use table or schema.table", name)
		}
		c.table = name
		return nil
	}
}

// WithFreshNodes gives each start a node that has never been used, as Baidu's UidGenerator does. It suits a
// wide node field: once all have been used, Lease returns ErrNoFreeNode for good.
func WithFreshNodes() Option {
	return func(c *config) error {
		c.fresh = true
		return nil
	}
}

func configure(opts []Option) (config, error) {
	c := config{table: "gormflake_nodes"}
	err := options.Apply("sqlstore", &c, opts)
	return c, err
}
