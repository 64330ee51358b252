package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
)

// maxRepairs is how often shadows that differ are mended before the copy gives up.
const maxRepairs = 3

// sync brings the shadows level with their tables, has the triggers keep them so, and proves it.
func (c *copier) sync(ctx context.Context) error {
	for repairs := 0; ; repairs++ {
		if err := c.stopMirroring(ctx); err != nil {
			return err
		}
		if err := c.flip(ctx); err != nil {
			return err
		}
		equal, err := c.verify(ctx)
		if err == nil && !equal {
			err = c.try(ctx, func(ctx context.Context, _ time.Duration) error { return c.checkAll(ctx) })
		}
		switch {
		case err != nil:
			return err
		case equal:
			return c.awaitSnapshots(ctx)
		case repairs == maxRepairs:
			return errors.Join(errors.New("a table and its shadow keep coming apart, so none has been swapped. Something writes without firing triggers, "+
				"as a replication applier does. Run gormflake migrate abort, and then the step with --online=false"), c.stopMirroring(ctx))
		}
	}
}

// underMode runs work in a transaction that holds the mode, and so every writer of the group.
func (c *copier) underMode(ctx context.Context, wait time.Duration, work func() error) error {
	return c.Conn.Hurrying(ctx, func() error {
		return c.Conn.Transact(ctx, func() error {
			if err := c.Conn.Within(ctx, wait, "SELECT 1 FROM "+modeTable+" WHERE id = 1 FOR UPDATE"); err != nil {
				return err
			}
			return work()
		})
	})
}

// stopMirroring has the triggers log the changes again.
func (c *copier) stopMirroring(ctx context.Context) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error {
		if mirrors, err := db.LastRow(ctx, c.Conn, "SELECT 1 FROM "+modeTable+" WHERE mirrors"); mirrors == nil {
			return unlessMissing(err)
		}
		return c.underMode(ctx, wait, func() error { return c.Conn.Exec(ctx, "UPDATE "+modeTable+" SET mirrors = FALSE") })
	})
}

func unlessMissing(err error) error {
	if db.IsMissingTable(err) {
		return nil
	}
	return err
}

// flip empties the log and starts the mirror, in one transaction.
func (c *copier) flip(ctx context.Context) error {
	const sweepEvery = 5
	c.begin("catching up with the writers")
	attempts := 0
	return c.patience().Try(ctx, func(wait time.Duration) (string, error) {
		if attempts%sweepEvery == 0 {
			if err := c.catchUp(ctx); err != nil {
				return "", err
			}
			if err := c.sweep(ctx, attempts > 0); err != nil {
				return "", err
			}
		}
		attempts++
		if err := c.catchUp(ctx); err != nil {
			return "", err
		}
		flipped := false
		err := c.Conn.Cancellable(ctx, func(ctx context.Context) error {
			return c.underMode(ctx, wait, func() error {
				for deadline := time.Now().Add(2 * wait); time.Now().Before(deadline); {
					page, err := c.applyPage(ctx, "0")
					if flipped = page.Numbers == nil; err != nil {
						return err
					} else if flipped {
						return c.Conn.Exec(ctx, "UPDATE "+modeTable+" SET mirrors = TRUE")
					}
				}
				return nil
			})
		})
		switch {
		case errors.Is(admin.AsLocked(err), admin.ErrLocked):
			return cmp.Or(c.CauseOfWait(ctx, err), "the open transactions of writers"), err
		case err != nil || flipped:
			return "", err
		}
		return "a moment with fewer writes", nil
	})
}

// catchUp works through the log until less than a page is left.
func (c *copier) catchUp(ctx context.Context) error {
	backlog := admin.NewBacklog()
	for after := "0"; ; {
		page, err := ask(ctx, c, func(ctx context.Context) (page rowcopy.Page, err error) {
			err = c.Conn.Transact(ctx, func() (err error) {
				page, err = c.applyPage(ctx, after)
				return err
			})
			return page, err
		})
		switch isFull := len(page.Numbers) == rowcopy.KeysAtOnce; {
		case err != nil || !isFull && after == "0":
			return err
		case isFull:
			after = page.Numbers[len(page.Numbers)-1]
		default:
			after = "0"
		}
		err = backlog.Check(time.Now(), func() (entries int64, err error) {
			err = c.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+logTable).Scan(&entries)
			return entries, err
		})
		if err := cmp.Or(err, c.awaitReplicas(ctx)); err != nil {
			return err
		}
	}
}

// applyPage copies the rows of some entries again, in the caller's transaction.
func (c *copier) applyPage(ctx context.Context, after string) (rowcopy.Page, error) {
	page, err := c.log.Read(ctx, c.Conn, after, rowcopy.KeysAtOnce)
	for _, m := range c.group.Members {
		t := c.tables[m]
		if changed, disturbed := page.Keys[t.number], page.Keys[t.number+1]; err == nil && len(changed)+len(disturbed) > 0 {
			err = c.refresh(ctx, t, slices.Concat(changed, disturbed), disturbed)
		}
	}
	if err != nil {
		return page, err
	}
	return page, c.log.Trim(ctx, c.Conn, page)
}

func (t *table) matching(keys []rowcopy.Key) string {
	if t.Key == nil {
		return "TRUE"
	}
	return t.Matching(keys)
}

// A referred is some columns of a table that acting keys refer to, and their values in the shadow before some rows are copied again.
type referred struct {
	columns           []rowcopy.Column
	before, disturbed []rowcopy.Key
}

// refresh copies some rows again. A cascade fires no trigger, so it then logs the children of every value that has come or gone. A row that
// is disturbed may have gone and come back, and its children are logged too.
func (c *copier) refresh(ctx context.Context, t *table, keys, disturbed []rowcopy.Key) (err error) {
	valuesIn := func(columns []rowcopy.Column, keys []rowcopy.Key) (values []rowcopy.Key) {
		if err == nil && keys != nil {
			values, err = rowcopy.KeysFrom(ctx, c.Conn, db.MySQL, columns, t.from(t.shadow)+" WHERE "+t.matching(keys))
		}
		return values
	}
	byColumns := map[string]*referred{}
	for _, k := range t.children {
		if id := strings.Join(k.ParentColumns, "\x00"); byColumns[id] == nil {
			columns := t.Named(k.ParentColumns...)
			byColumns[id] = &referred{columns, valuesIn(columns, keys), valuesIn(columns, disturbed)}
		}
	}
	if err == nil {
		err = c.Conn.Exec(ctx, "DELETE FROM "+t.shadow.SQL()+" WHERE "+t.matching(keys))
	}
	if err == nil {
		_, err = c.copyRows(ctx, t, t.matching(keys))
	}
	for id, r := range byColumns {
		after := valuesIn(r.columns, keys)
		if id == strings.Join(t.member.Columns, "\x00") { // a row that the shadow has never had can have children there too
			r.before = append(r.before, without(disturbed, after)...)
		}
		gone := append(without(r.before, after), r.disturbed...)
		for _, k := range t.children {
			if err == nil && id == strings.Join(k.ParentColumns, "\x00") {
				err = c.logChildren(ctx, k, gone, without(after, r.before))
			}
		}
	}
	return err
}

// without returns those of some values that are not among others.
func without(values, others []rowcopy.Key) (rest []rowcopy.Key) {
	known := map[string]bool{}
	for _, value := range others {
		known[fmt.Sprintf("%q", value)] = true
	}
	for _, value := range values {
		if !known[fmt.Sprintf("%q", value)] {
			rest = append(rest, value)
		}
	}
	return rest
}

// logChildren logs the rows that a key may have changed. If it renumbers them, they may have new keys of their own, which only their table knows.
func (c *copier) logChildren(ctx context.Context, k ForeignKey, gone, come []rowcopy.Key) error {
	child := c.table(k.Child)
	byKey := rowcopy.Table{Dialect: db.MySQL, Key: child.Named(k.Columns...)}
	log := func(table string, values []rowcopy.Key) error {
		values = slices.DeleteFunc(slices.Clone(values), func(value rowcopy.Key) bool { return slices.Contains(value, "NULL") })
		for some := range slices.Chunk(values, rowcopy.KeysAtOnce) {
			if err := c.logRows(ctx, child, false, table+" l WHERE "+byKey.Matching(some)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := log(child.shadow.SQL(), gone); err != nil || k.OnUpdate != "CASCADE" {
		return err
	}
	if !slices.ContainsFunc(k.Columns, func(column string) bool { return slices.Contains(child.member.Columns, column) }) {
		return nil
	}
	return log(child.live.SQL(), slices.Concat(gone, come))
}

// sweep logs the rows of the shadows whose parents are not there. A cascade can pass through a row before that has been copied, if it is
// in a circle of tables or is referred to by other columns than its key. With all, it looks along every acting key.
func (c *copier) sweep(ctx context.Context, all bool) error {
	for _, unit := range c.group.units() {
		for _, m := range unit {
			for _, k := range m.Keys {
				parent := c.table(k.Parent)
				if !k.acts() || !all && !slices.Contains(unit, parent.member) && slices.Equal(k.ParentColumns, parent.member.Columns) {
					continue
				}
				orphans := fmt.Sprintf("%s l LEFT JOIN %s p ON %s WHERE %s AND p.%s IS NULL", shadowOf(m.Table).SQL(), parent.shadow.SQL(),
					equalColumns("p.", k.ParentColumns, "l.", k.Columns), equalColumns("l.", k.Columns, "l.", k.Columns), quote(k.ParentColumns[0]))
				if err := c.try(ctx, func(ctx context.Context, _ time.Duration) error { return c.logRows(ctx, c.tables[m], false, orphans) }); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// awaitSnapshots waits for the transactions that are open now, in any database. One that had begun before the flip would read an incomplete
// shadow after its swap, with no error.
func (c *copier) awaitSnapshots(ctx context.Context) error {
	c.begin("waiting for the transactions that are older than the copy")
	var old []string
	known, patience := false, c.patience()
	patience.Pause = 110 * time.Millisecond
	return patience.Try(ctx, func(time.Duration) (string, error) {
		open, fresh, err := c.openSnapshots(ctx)
		switch {
		case err != nil:
			return "", err
		case !fresh: // the server keeps its list for as long as somebody reads it every tenth of a second
			return "a fresh list of transactions", admin.Sleep(ctx, rand.N(300*time.Millisecond))
		case !known:
			old, known = open, true
		}
		if old = slices.DeleteFunc(old, func(one string) bool { return !slices.Contains(open, one) }); len(old) == 0 {
			return "", nil
		}
		return "the transaction on connection " + old[0], nil
	})
}

// openSnapshots lists the transactions that may keep one. The list is fresh if it has this very query in it.
func (c *copier) openSnapshots(ctx context.Context) (open []string, fresh bool, err error) {
	mark := fmt.Sprintf("%016x", rand.Uint64())
	err = c.Conn.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT")
	if err == nil {
		err = db.EachText(ctx, c.Conn, func(row []string) {
			if row[0] == "1" {
				fresh = strings.Contains(row[1], mark)
			} else {
				open = append(open, row[2]+", which began at "+row[3])
			}
		}, "SELECT /* "+mark+" */ trx_mysql_thread_id = CONNECTION_ID(), trx_query, trx_mysql_thread_id, trx_started FROM information_schema.innodb_trx "+
			"WHERE trx_mysql_thread_id <> 0 AND trx_isolation_level NOT LIKE 'READ%'")
	}
	return open, fresh, cmp.Or(err, c.Conn.Exec(ctx, "COMMIT"))
}
