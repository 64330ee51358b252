package verify

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// Orphans counts the rows that refer to no row by a foreign key which was given up in a move.
type Orphans struct {
	// Key is the foreign key, as "table.name".
	Key    string `json:"foreign_key"`
	Parent string `json:"parent"`
	Rows   int64  `json:"rows"`
}

// orphans counts them for each such key. It passes over one whose tables or columns have gone since.
func (r *run) orphans(ctx context.Context) error {
	keys, err := r.cluster.Home().DroppedKeys(ctx)
	for _, k := range keys {
		found := Orphans{Key: k.Child + "." + k.Name, Parent: k.Parent}
		children, parents := r.withRowsOf(k.Child), r.withRowsOf(k.Parent)
		_, referred, err := readColumns(ctx, parents[0], k.Parent, k.ParentColumns)
		if err != nil {
			return err
		}
		exists := referred != nil
		for _, d := range children {
			table, columns, err := readColumns(ctx, d, k.Child, k.Columns)
			if exists = exists && columns != nil; exists {
				err = r.inChunks(ctx, d, k.Child, table, func(condition string) error {
					values, err := rowcopy.Walk{Dialect: d.Dialect, Table: k.Child, Columns: columns}.Counts(ctx, d.Pool, condition)
					if err != nil {
						return d.Blame(err)
					}
					n, err := withoutParent(ctx, parents, k, values)
					found.Rows += n
					return err
				})
			}
			if err != nil {
				return err
			}
		}
		if exists {
			r.report.Orphans = append(r.report.Orphans, found)
		}
	}
	return err
}

// withRowsOf returns the databases that have each row of a table once.
func (r *run) withRowsOf(table string) []*cluster.Database {
	s := r.cluster.Snapshot()
	if _, match := s.Tables.Named(table); match == placement.Sharded {
		return s.Shards
	}
	return []*cluster.Database{s.Home}
}

// readColumns returns a table and some of its columns, or no columns if it lacks one.
func readColumns(ctx context.Context, d *cluster.Database, name string, names []string) (table schema.Table, columns []schema.Column, err error) {
	table, err = schema.ReadTable(ctx, d.Pool, d.Dialect, name)
	for _, name := range names {
		if err != nil || table.Column(name) == nil {
			return table, nil, d.Blame(err)
		}
		columns = append(columns, *table.Column(name))
	}
	return table, columns, nil
}

// inChunks calls visit with conditions of which each row meets one: ranges of an index, if the table has any.
func (r *run) inChunks(ctx context.Context, d *cluster.Database, name string, table schema.Table, visit func(condition string) error) error {
	for _, index := range table.Indexes {
		if first := table.ColumnsOf(index)[0]; first != nil && !index.Partial {
			return rowcopy.Walk{Dialect: d.Dialect, Table: name, Columns: []schema.Column{*first}, Size: r.Chunk}.Ranges(ctx, d.Pool, visit)
		}
	}
	return visit("1 = 1")
}

// withoutParent adds up those of a Walk's Counts whose values no parent has. The parents' databases compare them, by their own collations.
func withoutParent(ctx context.Context, parents []*cluster.Database, k placement.DroppedKey, values [][]string) (rows int64, err error) {
	for _, d := range parents {
		var left [][]string
		for batch := range slices.Chunk(values, 200) {
			tests := make([]string, len(batch))
			for i, value := range batch {
				var terms []string
				for n, column := range k.ParentColumns {
					terms = append(terms, schema.Equals(d.Dialect, column, value[n+1]))
				}
				tests[i] = "(SELECT 1 FROM " + d.Dialect.QuoteTable(k.Parent) + " WHERE " + strings.Join(terms, " AND ") + " LIMIT 1)"
			}
			has, err := db.LastRow(ctx, d.Pool, "SELECT "+strings.Join(tests, ", "))
			if err != nil {
				return 0, d.Blame(err)
			}
			for i, value := range batch {
				if has[i] == "" {
					left = append(left, value)
				}
			}
		}
		values = left
	}
	for _, value := range values {
		n, _ := strconv.ParseInt(value[0], 10, 64) // it is a COUNT
		rows += n
	}
	return rows, nil
}
