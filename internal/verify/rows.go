package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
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
	add := func(condition string) error {
		part, err := r.countWhere(ctx, d, t, condition)
		total.rows, total.misplaced = total.rows+part.rows, total.misplaced+part.misplaced
		total.stray = sqltype.NullID{ID: max(total.stray.ID, part.stray.ID), Valid: total.stray.Valid || part.stray.Valid}
		if err != nil || !part.stray.Valid || len(total.repeated) >= shownIDs {
			return err
		}
		repeated, err := repeatedStrays(ctx, d, readable, t, condition)
		total.repeated = append(total.repeated, repeated[:min(len(repeated), shownIDs-len(total.repeated))]...)
		return err
	}
	found, err := schema.ReadTable(ctx, d.Pool, d.Dialect, t.Name)
	if err != nil {
		return total, err
	}
	for _, c := range found.Columns {
		// SQLite's only counter is an INTEGER PRIMARY KEY, and the record does not say whether applications fill that.
		if s := r.cluster.Snapshot(); c.Counter && d.Dialect != db.SQLite && len(s.Shards) > 1 && s.IsShard(d) && !t.Confines([]string{c.Name}) {
			r.find(Schema, d, t.Name, "%v", t.CheckCounters(c.Name))
		}
	}
	column := found.Column(cmp.Or(t.ID, t.Key).Name)
	leads := func(index schema.Index) bool {
		return !index.Partial && strings.EqualFold(index.Columns[0], column.Name)
	}
	if column == nil || !slices.ContainsFunc(found.Indexes, leads) {
		err = add("1 = 1")
	} else {
		err = rowcopy.Walk{Dialect: d.Dialect, Table: t.Name, Columns: []schema.Column{*column}, Size: r.Chunk}.Ranges(ctx, d.Pool, add)
	}
	return total, err
}

func (r *run) countWhere(ctx context.Context, d *cluster.Database, t *placement.Table, condition string) (found tally, err error) {
	stray := "NULL"
	if t.HasID() && d.Number() != placement.Home {
		stray = "MAX(" + t.StrayID(d.Dialect) + ")"
	}
	query := fmt.Sprintf("SELECT COUNT(*), COUNT(CASE WHEN %s THEN 1 END), %s FROM %s WHERE %s",
		r.misplaced(d, t), stray, d.Dialect.QuoteTable(t.Name), condition)
	err = d.Pool.QueryRowContext(ctx, query).Scan(&found.rows, &found.misplaced, &found.stray)
	return found, err
}

// misplaced returns the SQL condition of the rows that the router does not find in this database.
func (r *run) misplaced(d *cluster.Database, t *placement.Table) string {
	return t.IfMalformed(d.Dialect, "1 = 1", r.cluster.Snapshot().Misplaced(d, t))
}
