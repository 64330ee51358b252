package broadcast

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// Each database has an entry that counts the writes of a broadcast table that it has seen. It changes in the same transaction as the
// rows, and the home commits either first or atomically with the copies. So once no such transaction is prepared, a copy with a lower
// count than the home's has missed a commit, and a copy with a higher one shows that the home has lost one. The rows alone cannot
// tell those two apart.

// ErrHomeBehind says that a copy has the higher count.
var ErrHomeBehind = errors.New("the home database has lost writes that this copy has, as happens in a failover or a restore")

const countPrefix = "writes:"

// WriteCountEntry returns the name of a table's entry.
func WriteCountEntry(table string) string { return countPrefix + strings.ToLower(table) }

// StoredCount returns the count of a table in a record that has been read.
func StoredCount(s cluster.Stored, table string) int64 {
	count, _ := strconv.ParseInt(s.Entry(WriteCountEntry(table)), 10, 64) // there is no entry before the first write
	return count
}

// WriteCount reads the count of a table. Latest is for the holder of the writers' lock, whose snapshot may be older than that.
func WriteCount(ctx context.Context, a cluster.Access, table string, latest bool) (int64, error) {
	body, err := a.ReadEntry(ctx, WriteCountEntry(table), latest)
	if body == "" {
		return 0, err
	}
	return strconv.ParseInt(body, 10, 64)
}

// writeCounts reads the counts of all tables, by their entries.
func writeCounts(ctx context.Context, a cluster.Access) (map[string]int64, error) {
	rows, err := a.Glance(ctx, db.Background+"SELECT name, body FROM "+placement.TableName+" WHERE name LIKE '"+countPrefix+"%'"+db.NoLimit)
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row[0]], _ = strconv.ParseInt(row[1], 10, 64) // a damaged one is reported by whoever copies the table
	}
	return counts, err
}

// setWriteCount writes it, in a transaction that holds that lock.
func setWriteCount(ctx context.Context, a cluster.Access, table string, count int64) error {
	return a.WriteEntry(ctx, WriteCountEntry(table), strconv.FormatInt(count, 10))
}

// Forget takes the counts and the deletions of a dropped table off the records.
func Forget(ctx context.Context, k cluster.Keeper, table string) error {
	s := k.Snapshot()
	if _, match := s.Tables.Named(table); match != placement.Broadcast {
		return nil
	}
	return cluster.Each(s.Databases(), func(_ int, d *cluster.Database) error {
		return errors.Join(k.At(d).DeleteEntry(ctx, WriteCountEntry(table)), k.At(d).DeleteEntry(ctx, deletionsEntry(table)))
	})
}
