package verify

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// A tally is what some rows of a table have shown.
type tally struct {
	rows, misplaced int64
	repeated        []sqltype.ID   // the first few strays that another database has too
	stray           sqltype.NullID // the highest
}

// count reads a table in short statements along an index, so that none holds a snapshot or a lock for long. A table with
// no index on its ID or its key is read in one.
func (r *run) count(ctx context.Context, d *cluster.Database, readable []*cluster.Database, t *placement.Table) (total tally, err error) {
	add := func(condition string, args ...any) error {
		part, err := r.countWhere(ctx, d, t, condition, args)
		total.rows, total.misplaced = total.rows+part.rows, total.misplaced+part.misplaced
		total.stray = sqltype.NullID{ID: max(total.stray.ID, part.stray.ID), Valid: total.stray.Valid || part.stray.Valid}
		if err != nil || !part.stray.Valid || len(total.repeated) >= shownIDs {
			return err
		}
		repeated, err := repeatedStrays(ctx, d, readable, t, condition, args)
		total.repeated = append(total.repeated, repeated[:min(len(repeated), shownIDs-len(total.repeated))]...)
		return err
	}
	column := cmp.Or(t.ID, t.Key)
	if indexed, err := leadsIndex(ctx, d, t.Name, column.Name); err != nil {
		return total, err
	} else if !indexed {
		err = add("1 = 1")
		return total, err
	}
	quoted := d.Dialect.Quote(column.Name)
	after, args := quoted+" IS NOT NULL", []any(nil)
	for {
		last, err := r.chunkEnd(ctx, d, t, column, after, args)
		if errors.Is(err, sql.ErrNoRows) {
			err = errors.Join(add(after, args...), add(quoted+" IS NULL"))
			return total, err
		}
		if err == nil {
			err = add(after+" AND "+quoted+" <= ?", append(args, last)...)
		}
		if err != nil {
			return total, err
		}
		after, args = quoted+" > ?", []any{last}
	}
}

// chunkEnd returns the column's value in the last row of the next chunk, as the database compares it.
func (r *run) chunkEnd(ctx context.Context, d *cluster.Database, t *placement.Table, column placement.Column, after string, args []any) (any, error) {
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d", d.Dialect.Quote(column.Name), d.Dialect.QuoteTable(t.Name), after, r.Chunk-1)
	var last string
	if err := d.Pool.QueryRowContext(ctx, sqlparse.Bind(d.Dialect, query), args...).Scan(&last); err != nil || column.Text {
		return last, err
	}
	return sqltype.Parse(last)
}

func (r *run) countWhere(ctx context.Context, d *cluster.Database, t *placement.Table, condition string, args []any) (found tally, err error) {
	stray := "NULL"
	if t.HasID() && d.Number() != placement.Home {
		stray = "MAX(" + t.StrayID(d.Dialect) + ")"
	}
	query := fmt.Sprintf("SELECT COUNT(*), COUNT(CASE WHEN %s THEN 1 END), %s FROM %s WHERE %s",
		r.misplaced(d, t), stray, d.Dialect.QuoteTable(t.Name), condition)
	err = d.Pool.QueryRowContext(ctx, sqlparse.Bind(d.Dialect, query), args...).Scan(&found.rows, &found.misplaced, &found.stray)
	return found, err
}

// misplaced returns the SQL condition of the rows that the router does not find in this database.
func (r *run) misplaced(d *cluster.Database, t *placement.Table) string {
	return t.IfMalformed(d.Dialect, "1 = 1", r.cluster.Snapshot().Misplaced(d, t))
}

// leadsIndex reports whether some index of a table starts with a column.
func leadsIndex(ctx context.Context, d *cluster.Database, table, column string) (bool, error) {
	indexes, err := schema.Indexes(ctx, d.Pool, d.Dialect, table)
	return slices.ContainsFunc(indexes, func(index schema.Index) bool { return !index.Partial && strings.EqualFold(index.Columns[0], column) }), err
}
