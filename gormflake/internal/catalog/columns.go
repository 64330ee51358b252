package catalog

import (
	"cmp"
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Column is a table's, with its type in lower case. Counter is true only if the database counts on from the highest value that
// the column has been given.
type Column struct {
	schema.Column
	Capacity int64 // see db.Dialect.Capacity
}

// required reports whether an INSERT has to give the column a value.
func (c *Column) required() bool { return !c.Nullable && !c.Defaulted && !c.Counter && !c.Generated }

// Columns are a table's columns, by lower-case name.
type Columns map[string]*Column

var noColumn Column

// Named returns a column, which has no Type if the table lacks it.
func (c Columns) Named(name string) *Column { return cmp.Or(c[strings.ToLower(name)], &noColumn) }

// soleKey returns the name of the primary key, or "" unless it is one column.
func (c Columns) soleKey() (key string) {
	for name, column := range c {
		if column.Primary && key != "" {
			return ""
		} else if column.Primary {
			key = name
		}
	}
	return key
}

// Columns returns the table's columns. It has none if the table does not exist.
func (t Table) Columns(ctx context.Context) (Columns, error) {
	found, err := t.Handle.Columns(ctx)
	if err != nil {
		return nil, err
	}
	if len(found) == 1 && found[0].Name == cluster.TombstoneColumn { // the table has moved
		found = nil
	}
	columns := make(Columns, len(found))
	for _, c := range found {
		c.Type, c.Counter = strings.ToLower(c.Type), c.Counter && t.Dialect.CountsFromHighest()
		columns[strings.ToLower(c.Name)] = &Column{*c, t.Dialect.Capacity(c.Type)}
	}
	return columns, nil
}
