package tovitess

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// This file makes a table of claims what Vitess would have written: every entry has its row's whole keyspace ID, and none is without
// a row. vtgate goes by that when it deletes an entry, and when it decides whether INSERT IGNORE or an upsert may write a row.
//
// It keeps to the order of both kinds of writer: lock the entry, then read the row with a lock. It waits for neither, so it is in
// no deadlock.

const entriesAtOnce = 100

// A lookupTable is a unique index's table of claims.
type lookupTable struct {
	*sites
	owner *placement.Table
	index *placement.Unique
}

func (s *sites) lookupTables(tables *placement.Tables) (all []lookupTable) {
	for _, t := range tables.All() {
		for _, u := range tables.Unique(t) {
			all = append(all, lookupTable{s, t, u})
		}
	}
	return all
}

// alterIf changes the table if it has a column, or if it lacks it.
func (l lookupTable) alterIf(ctx context.Context, column string, present bool, changes string) error {
	if found, err := schema.ReadTable(ctx, l.home.conn, db.MySQL, l.index.Claims); err != nil || (found.Column(column) != nil) != present {
		return l.home.Blame(err)
	}
	return l.change(ctx, l.home, l.index.Claims, "ALTER TABLE "+l.index.Claims+" "+changes)
}

// eachOwn returns a part of ALTER TABLE for each column that a router has to give a value.
func eachOwn(format string) string {
	return fmt.Sprintf(format+", "+format+", "+format, placement.SlotColumn, placement.TokenColumn, placement.MarkColumn)
}

// addColumns lets Vitess insert entries.
func (s *sites) addColumns(ctx context.Context, tables *placement.Tables) error {
	for _, l := range s.lookupTables(tables) {
		if err := l.alterIf(ctx, placement.KeyspaceIDColumn, false, "ADD "+placement.KeyspaceIDColumn+" VARBINARY(128) NOT NULL DEFAULT '', "+eachOwn("ALTER %s SET DEFAULT 0")); err != nil {
			return err
		}
	}
	return nil
}

// isKept reports whether the table has its triggers among some. Without them its slots and keyspace IDs may disagree.
func (l lookupTable) isKept(triggers map[string][]string) bool {
	return len(triggers[l.index.Claims]) >= len(claimTriggers(l.index))
}

// makeExact goes by the slots, and so needs the triggers.
func (l lookupTable) makeExact(ctx context.Context) error {
	walk := rowcopy.Walk{Dialect: db.MySQL, Table: l.index.Claims, Columns: l.index.Columns, Size: entriesAtOnce}
	err := walk.Values(ctx, l.home.conn, "0", "1 = 1", func(rows [][]string) error {
		values := make([]string, len(rows))
		for i, row := range rows {
			terms := make([]string, len(l.index.Columns))
			for j, c := range l.index.Columns {
				terms[j] = db.MySQL.Quote(c.Name) + " = " + row[1+j]
			}
			values[i] = "(" + strings.Join(terms, " AND ") + ")"
		}
		return l.mendOrSplit(ctx, values)
	})
	if err != nil {
		return fmt.Errorf("giving the values of %s their keyspace IDs: %w", l.index, err)
	}
	return nil
}

// mendOrSplit mends the entries of some values, each of which is a condition. It closes in on those that are being written.
func (l lookupTable) mendOrSplit(ctx context.Context, values []string) error {
	return l.patience.Try(ctx, func(time.Duration) (string, error) {
		const lockedNow = 3572
		err := l.home.conn.Transact(ctx, func() error { return l.mend(ctx, values) })
		switch half := len(values) / 2; {
		case db.MySQLNumber(err) != lockedNow && !errors.Is(admin.AsLocked(err), admin.ErrLocked):
			return "", err
		case half == 0:
			return "an open transaction that has written a row of " + l.owner.Name, err
		default:
			if err := l.mendOrSplit(ctx, values[:half]); err != nil {
				return "", err
			}
			return "", l.mendOrSplit(ctx, values[half:])
		}
	})
}

// selectEach returns a query of some values. Its first column is the position of the one that a row has.
func selectEach(values []string, columns, table string) string {
	var position strings.Builder
	for i, value := range values {
		fmt.Fprintf(&position, " WHEN %s THEN %d", value, i)
	}
	return fmt.Sprintf("SELECT CASE%s END, %s FROM %s WHERE %s", &position, columns, db.MySQL.Quote(table), strings.Join(values, " OR "))
}

func (l lookupTable) mend(ctx context.Context, values []string) error {
	entries, err := db.Texts(ctx, l.home.conn, selectEach(values, "HEX("+placement.KeyspaceIDColumn+"), "+placement.SlotColumn, l.index.Claims)+" FOR UPDATE NOWAIT")
	if err != nil {
		return l.home.Blame(err)
	}
	byShard, stored := map[int][]string{}, map[string]string{}
	for _, entry := range entries {
		position, _ := strconv.Atoi(entry[0]) // all three are numbers
		slot, _ := strconv.Atoi(entry[2])
		owner := l.record.Owners[shard.Slot(sqltype.ID(slot))]
		byShard[owner], stored[values[position]] = append(byShard[owner], values[position]), entry[1]
	}
	var stale, wrong []string
	var corrections strings.Builder
	for index, values := range byShard {
		exact, err := l.keyspaceIDs(ctx, index, values)
		if err != nil {
			return err
		}
		for i, value := range values {
			if exact[i] == "" {
				stale = append(stale, value)
			} else if exact[i] != stored[value] {
				wrong = append(wrong, value)
				fmt.Fprintf(&corrections, " WHEN %s THEN X'%s'", value, exact[i])
			}
		}
	}
	if stale != nil {
		err = l.home.conn.Exec(ctx, "DELETE FROM "+l.index.Claims+" WHERE "+strings.Join(stale, " OR "))
	}
	if err == nil && wrong != nil {
		err = l.home.conn.Exec(ctx, fmt.Sprintf("UPDATE %s SET %s = CASE%s END WHERE %s", l.index.Claims, placement.KeyspaceIDColumn, &corrections, strings.Join(wrong, " OR ")))
	}
	return l.home.Blame(err)
}

// keyspaceIDs returns for each value, in hexadecimal, that of the row which has it in a shard, or "".
func (l lookupTable) keyspaceIDs(ctx context.Context, index int, values []string) ([]string, error) {
	d, err := l.withIndex(index)
	if err != nil {
		return nil, err
	}
	rows, err := db.Texts(ctx, d.conn, selectEach(values, db.MySQL.Quote(l.owner.VindexColumn()), l.owner.Name)+" FOR SHARE NOWAIT")
	exact := make([]string, len(values))
	for _, row := range rows {
		position, _ := strconv.Atoi(row[0]) // it is a number
		key, err := strconv.ParseInt(row[1], 10, 64)
		if err != nil || key < 0 {
			return nil, d.Blame(fmt.Errorf("a row has %q as its %s, by which Vitess cannot place it: change or delete that row", row[1], l.owner.VindexColumn()))
		}
		exact[position] = placement.WholeKeyspaceID(sqltype.ID(key))
	}
	return exact, d.Blame(err)
}
