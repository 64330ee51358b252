package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/sqltype"
)

// A stray is a child's ID that is not in the slot of its shard key, as one from before a migration is. The router finds
// such a row by its ID only if that is at or below the table's floor.

const (
	// sampleRows is how many rows a sample takes from each end of a range of IDs.
	sampleRows = 100
	// sampleWait is how long a table's sample may take.
	sampleWait = 3 * time.Second
)

// highestStray looks through the rows of a table or a subquery.
func highestStray(ctx context.Context, tx db.Conn, d db.Dialect, t *placement.Table, rows string) (highest sqltype.NullID, err error) {
	err = tx.QueryRowContext(ctx, "SELECT MAX("+t.StrayID(d)+") FROM "+rows).Scan(&highest)
	return highest, err
}

// sample returns a subquery of the rows that are most likely to be strays, which the index on the ID finds at once: the
// lowest, the highest, and the first above the floor.
func sample(t *placement.Table, d db.Dialect) string {
	id := d.Quote(t.ID.Name)
	ranges := []string{"ORDER BY " + id, "ORDER BY " + id + " DESC"}
	if !t.ID.Text {
		ranges = append(ranges, fmt.Sprintf("WHERE %s > %d ORDER BY %[1]s", id, t.Floor))
	}
	for i, rows := range ranges {
		ranges[i] = fmt.Sprintf("SELECT * FROM (SELECT %s, %s FROM %s %s LIMIT %d) s%d", id, d.Quote(t.Key.Name), d.QuoteTable(t.Name), rows, sampleRows, i)
	}
	return "(" + strings.Join(ranges, " UNION ALL ") + ") sampled"
}

// NoticeStrays looks for rows that were loaded into a recorded table behind the router's back. It reads a few hundred
// rows of each shard, and the whole table only if some of those are strays that the record does not allow for.
func (k Keeper) NoticeStrays(ctx context.Context, t *placement.Table) error {
	return k.noticeStrays(ctx, t, k.Snapshot().Checked())
}

func (k Keeper) noticeAllStrays(ctx context.Context, shards ...*Database) error {
	if k.guest {
		return nil
	}
	for _, t := range k.Snapshot().Tables.All() {
		if err := k.noticeStrays(ctx, t, shards); err != nil {
			return err
		}
	}
	return nil
}

func (k Keeper) noticeStrays(ctx context.Context, t *placement.Table, shards []*Database) error {
	if !t.HasID() || t.Pending {
		return nil
	}
	var mu sync.Mutex
	highest, uncovered := t.Floor, false
	look := func(ctx context.Context, d *Database, rows string) error {
		return k.At(d).Transact(ctx, func(tx *sql.Tx) error {
			stray, err := highestStray(ctx, tx, d.Dialect, t, rows)
			mu.Lock()
			defer mu.Unlock()
			highest, uncovered = max(highest, stray.ID), uncovered || stray.Valid && !t.Covers(stray.ID)
			return err
		})
	}
	// A table that is locked by a schema change, or that this account cannot read, must not stop a start.
	limited, cancel := context.WithTimeout(ctx, sampleWait)
	defer cancel()
	err := Each(shards, func(_ int, d *Database) error { return look(limited, d, sample(t, d.Dialect)) })
	if err != nil && !db.IsRejection(err) {
		slog.Warn("gormflake: a sharded table could not be sampled for IDs from before a migration. Check or gormflake verify looks again", "table", t.Name, "error", err)
	}
	if !uncovered {
		return ctx.Err()
	}
	if err := Each(shards, func(_ int, d *Database) error { return look(ctx, d, d.Dialect.QuoteTable(t.Name)) }); err != nil {
		return fmt.Errorf("gormflake: looking for old IDs in %s: %w", t.Name, err)
	}
	slog.Warn("gormflake: a sharded table has gained IDs outside the slot of their shard key, such as those from before a migration. "+
		"They are found from now on. Drop any foreign key to those IDs, and run gormflake verify", "table", t.Name, "up_to_id", highest)
	raised := *t
	raised.Floor = highest
	if err := k.MarkStrays(ctx, raised); !db.IsDenied(err) && !db.IsUnreachable(err) {
		return err
	}
	return nil // a process that cannot write every record keeps the floor to itself
}

// MarkStrays records that a table has strays up to its floor, which ends joins by its IDs. It never lowers a floor. This
// process goes by the new one even if the record cannot be written.
func (k Keeper) MarkStrays(ctx context.Context, t placement.Table) error {
	if !t.Strays { // Vitess places such a table by another column
		if err := k.Snapshot().Tables.Vitess.Refuse("let " + t.Name + " have IDs in another slot than their " + t.Key.Name); err != nil {
			return err
		}
	}
	t.Strays = true
	err := k.Change(ctx, func(s *Snapshot, tables *placement.Tables) error {
		if known, _ := tables.Named(t.Name); known != nil {
			t.Floor = max(t.Floor, known.Floor)
		}
		tables.Put(t)
		if t.Pending {
			return nil
		}
		if err := Each(s.Databases(), func(_ int, d *Database) error { return k.At(d).raise(ctx, t) }); err != nil {
			return fmt.Errorf("gormflake: recording that %s has IDs from before a migration: %w", t.Name, err)
		}
		return nil
	})
	if err != nil || t.Pending {
		return err
	} else if k.Snapshot().IsOneDatabase() { // where every row is found
		return k.Announce(ctx)
	}
	return k.Publish(ctx)
}

// raise writes a table's entry until the stored one covers its floor, whoever else is writing it.
func (a Access) raise(ctx context.Context, t placement.Table) error {
	const tries = 100
	name := placement.TableEntry(t.Name)
	for range tries {
		found, err := a.Read(ctx)
		if err != nil {
			return err
		}
		stored, _ := placement.Decode[placement.Table](found[name]) // one that is missing or damaged is replaced
		if stored.Covers(t.Floor) {
			return nil
		}
		t.Floor = max(t.Floor, stored.Floor)
		if err := a.Put(ctx, name, found[name], placement.Encode(t)); err != nil {
			return err
		}
	}
	return fmt.Errorf("the entry %s of %s was written %d times, and has not kept its value: look for a trigger or a policy on that table", name, placement.TableName, tries)
}
