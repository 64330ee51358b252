package sqlstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Option configures New or DDL.
type Option func(*config) error

type config struct {
	table string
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

func configure(opts []Option) (config, error) {
	c := config{table: "gormflake_nodes"}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("sqlstore: an option is nil")
		}
		if err := opt(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}
