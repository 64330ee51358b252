package online

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// copy fills the shadows. Nothing else writes them until it has ended, so each goes on from its own last row.
func (c *copier) copy(ctx context.Context) error {
	var done, total int64
	for _, m := range c.group.Members {
		total += m.Rows
	}
	pace := admin.NewPacer(c.Pace.Rate)
	err := c.each(ctx, "copying", func(ctx context.Context, t *table) error {
		last, err := c.lastKey(ctx, t, t.shadow)
		if err != nil {
			return err
		}
		before := done
		if last != nil {
			copied, err := ask(ctx, c, func(ctx context.Context) (rows int64, err error) {
				rows, _, err = t.shadow.On(c.Conn).Size(ctx)
				return rows, err
			})
			if done += min(copied, t.member.Rows); err != nil || t.Key == nil {
				return err
			}
		}
		err = c.walk(ctx, t, last, pace, func(ctx context.Context, chunk string) error {
			var rows int64
			err := c.Conn.Transact(ctx, func() (err error) {
				rows, err = c.copyRows(ctx, t, chunk)
				return err
			})
			if err == nil {
				done, err = done+rows, pace.Count(ctx, int(rows))
				c.Report(Progress{Doing: c.doing, Headway: pace.Headway(done, total)})
			}
			return err
		})
		total += done - before - t.member.Rows
		return err
	})
	if err != nil {
		return err
	}
	return c.each(ctx, "analysing the new table for", func(ctx context.Context, t *table) error { return c.exec(ctx, "ANALYZE TABLE "+t.shadow.SQL()) })
}

// from returns a table for a statement that goes along the key.
func (t *table) from(table schema.Name) string {
	if t.Key == nil {
		return table.SQL()
	}
	return table.SQL() + " FORCE INDEX (" + quote(t.member.Index) + ")"
}

// lastKey returns nil for an empty table.
func (c *copier) lastKey(ctx context.Context, t *table, table schema.Name) (rowcopy.Key, error) {
	var order []string
	for _, column := range t.member.Columns {
		order = append(order, quote(column)+" DESC")
	}
	return c.keyFrom(ctx, t, t.from(table)+" ORDER BY "+cmp.Or(strings.Join(order, ", "), "NULL")+" LIMIT 1")
}

func (c *copier) keyFrom(ctx context.Context, t *table, rows string) (rowcopy.Key, error) {
	keys, err := ask(ctx, c, func(ctx context.Context) ([]rowcopy.Key, error) {
		return rowcopy.KeysFrom(ctx, c.Conn, db.MySQL, t.Key, rows)
	})
	if keys == nil {
		return nil, err
	}
	return keys[0], err
}

// walk calls visit with conditions that cover a table's rows after a key, which may be nil.
func (c *copier) walk(ctx context.Context, t *table, after rowcopy.Key, pace *admin.Pacer, visit func(ctx context.Context, chunk string) error) error {
	pace.NewTable()
	for {
		if err := c.awaitReplicas(ctx); err != nil {
			return err
		}
		start, chunk := time.Now(), "TRUE"
		var upTo rowcopy.Key
		if t.Key != nil {
			var err error
			upTo, err = c.keyFrom(ctx, t, fmt.Sprintf("%s WHERE %s ORDER BY %s LIMIT 1 OFFSET %d", t.from(t.live), t.Between(after, nil), db.MySQL.QuoteAll("", t.member.Columns), pace.Chunk()-1))
			if err != nil {
				return err
			}
			chunk = t.Between(after, upTo)
		}
		err := c.try(ctx, func(ctx context.Context, _ time.Duration) error { return visit(ctx, chunk) })
		pace.Adapt(time.Since(start))
		if upTo == nil || err != nil {
			return err
		}
		after = upTo
	}
}

func (c *copier) awaitReplicas(ctx context.Context) error {
	return c.Pace.AwaitReplicas(ctx, db.MySQL, func(behind string) { c.Report(Progress{Doing: "waiting for " + behind, Waiting: true}) })
}

func (t *table) insert(verb, condition string) string {
	columns := db.MySQL.QuoteAll("", t.storedColumns())
	return fmt.Sprintf("%s INTO %s (%s) SELECT %[3]s FROM %s WHERE %s", verb, t.shadow.SQL(), columns, t.from(t.live), condition)
}

// copyRows gives the shadow some rows that it does not have. One may have a unique value that a stale row still has there. That one's turn
// is yet to come, so this one is left to the log.
func (c *copier) copyRows(ctx context.Context, t *table, condition string) (int64, error) {
	result, err := c.Conn.ExecContext(ctx, t.insert("INSERT", condition))
	if db.IsDuplicate(err) {
		if result, err = c.Conn.ExecContext(ctx, t.insert("INSERT IGNORE", condition)); err == nil {
			same := "FALSE"
			if t.member.Unique {
				same = equalColumns("s.", t.member.Columns, "l.", t.member.Columns)
			}
			err = c.logRows(ctx, t, false, t.live.SQL()+" l WHERE "+condition+" AND NOT EXISTS (SELECT 1 FROM "+t.shadow.SQL()+" s WHERE "+same+")")
		}
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// logRows has some rows copied again. They are given as what follows FROM, in which the table is called l.
func (c *copier) logRows(ctx context.Context, t *table, disturbed bool, rows string) error {
	number := t.number
	if disturbed {
		number++
	}
	into, values := c.log.Insert(number)
	if t.Key == nil {
		rows += " LIMIT 1"
	} else {
		values += ", " + db.MySQL.QuoteAll("l.", t.member.Columns)
	}
	return c.Conn.Exec(ctx, "INSERT INTO "+into+" SELECT "+values+" FROM "+rows)
}

// verify compares every table with its shadow, and has the rows copied again of any chunk that differs. It reports whether none did.
func (c *copier) verify(ctx context.Context) (equal bool, err error) {
	equal = true
	err = c.each(ctx, "comparing", func(ctx context.Context, t *table) error {
		same, err := c.verifyTable(ctx, t)
		equal = equal && same
		return err
	})
	return equal, err
}

// verifyTable takes no lock. One statement sees one moment, and a write commits together with its mirror.
func (c *copier) verifyTable(ctx context.Context, t *table) (equal bool, err error) {
	equal = true
	sum := "(SELECT CONCAT(COUNT(*), ' ', IFNULL(" + rowcopy.Checksum(db.MySQL, t.Columns) + ", 0)) FROM "
	err = c.walk(ctx, t, nil, admin.NewPacer(0), func(ctx context.Context, chunk string) error {
		sums, err := db.LastRow(ctx, c.Conn, "SELECT "+sum+t.from(t.live)+" WHERE "+chunk+"), "+sum+t.from(t.shadow)+" WHERE "+chunk+")")
		if err != nil || sums[0] == sums[1] {
			return err
		}
		equal = false
		for _, table := range []schema.Name{t.live, t.shadow} {
			if err == nil && c.group.Stage == Syncing {
				err = c.logRows(ctx, t, true, table.SQL()+" l WHERE "+chunk)
			}
		}
		return err
	})
	return equal, err
}

func equalColumns(table string, columns []string, other string, others []string) string {
	terms := make([]string, len(columns))
	for i := range columns {
		terms[i] = table + quote(columns[i]) + " = " + other + quote(others[i])
	}
	return strings.Join(terms, " AND ")
}
