package cluster

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// Each database has an entry that counts the writes of a broadcast table that it has seen. It changes in the same transaction as the
// rows, and the home commits first. So a copy with a lower count than the home's has missed a commit, and a copy with a higher one
// shows that the home has lost one. The rows alone cannot tell those two apart.

// ErrHomeBehind says that a copy has the higher count.
var ErrHomeBehind = errors.New("the home database has lost writes that this copy has, as happens in a failover or a restore")

// WriteCountEntry returns the name of a table's entry.
func WriteCountEntry(table string) string { return "writes:" + strings.ToLower(table) }

// WriteCount returns the count of a table.
func (s Stored) WriteCount(table string) int64 {
	count, _ := strconv.ParseInt(s.entries[WriteCountEntry(table)], 10, 64) // there is no entry before the first write
	return count
}

// WriteCount reads the count of a table. Latest is for the holder of LockCopies, whose snapshot may be older than that lock.
func (d *Database) WriteCount(ctx context.Context, q db.Querier, table string, latest bool) (int64, error) {
	query := "SELECT body FROM " + placement.TableName + " WHERE name = ?"
	if latest && d.Dialect == db.MySQL {
		query += " FOR UPDATE"
	}
	rows, err := db.Texts(ctx, q, d.bind(query), WriteCountEntry(table))
	if err != nil || rows == nil {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

// SetWriteCount writes it, in a transaction that holds LockCopies.
func (d *Database) SetWriteCount(ctx context.Context, tx db.Querier, table string, count int64) error {
	upsert, body := " ON CONFLICT (name) DO UPDATE SET body = ?", strconv.FormatInt(count, 10)
	if d.Dialect == db.MySQL {
		upsert = " ON DUPLICATE KEY UPDATE body = ?"
	}
	return d.exec(ctx, tx, insertEntry+upsert, WriteCountEntry(table), placement.Format, body, body)
}

// HasMissedWrites reports whether some copy of a table has a lower count than the home's, which is given. It passes over a
// shard that cannot be asked at once. It takes no lock, and sends nothing once it has seen every copy reach that count.
func (c *Cluster) HasMissedWrites(ctx context.Context, table string, count int64) bool {
	if seen, _ := c.copiedWrites.Load(table); count == 0 || seen == count {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, homeWait)
	defer cancel()
	var missed atomic.Bool
	err := Each(c.Snapshot().Copies(), func(_ int, d *Database) error {
		if d.IsFull() { // the caller may hold that connection itself
			return errors.New("no connection is free")
		}
		own, err := d.WriteCount(ctx, d.Pool, table, false)
		missed.CompareAndSwap(false, err == nil && own < count)
		return err
	})
	if err == nil && !missed.Load() {
		c.copiedWrites.Store(table, count)
	}
	return missed.Load()
}
