package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/sqltype"
)

// shownIDs is how many repeated IDs a finding names.
const shownIDs = 10

// repeatedStrays returns the strays among some rows whose ID another shard has too. Of two rows in their places that share
// an ID, at least one is a stray.
func repeatedStrays(ctx context.Context, d *cluster.Database, databases []*cluster.Database, t *placement.Table, condition string) (repeated []sqltype.ID, err error) {
	column, table := d.Dialect.Quote(t.ID.Name), d.Dialect.QuoteTable(t.Name)
	strays, err := db.Values[sqltype.ID](ctx, d.Pool, fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %[1]s IS NOT NULL", t.StrayID(d.Dialect), table, condition))
	if err != nil {
		return nil, err
	}
	for chunk := range slices.Chunk(strays, 1000) {
		list := make([]string, len(chunk))
		for i, id := range chunk {
			list[i] = id.String()
			if t.ID.Text {
				list[i] = "'" + list[i] + "'"
			}
		}
		for _, other := range databases {
			if other == d || other.Number() == placement.Home {
				continue
			}
			found, err := db.Values[sqltype.ID](ctx, other.Pool, fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IN (%[3]s)", column, table, strings.Join(list, ",")))
			if err != nil {
				return nil, other.Blame(err)
			}
			repeated = append(repeated, found...)
		}
	}
	slices.Sort(repeated)
	return slices.Compact(repeated), nil
}
