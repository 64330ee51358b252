package verify

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/sqltype"
)

// An Index is a unique index that holds across databases.
type Index struct {
	Name string `json:"name"`
	// Ready is false while its values are looked for in every shard.
	Ready bool `json:"ready"`
	// Stale counts the claims that no row has, which do no harm. Swept counts those that were removed.
	Stale int `json:"stale_claims"`
	Swept int `json:"swept_claims"`
}

// indexes checks those of a table that every shard has alike.
func (r *run) indexes(ctx context.Context, t *placement.Table) error {
	snapshot := r.cluster.Snapshot()
	found, err := unique.ReadShape(ctx, snapshot.Shards[0].Pool, snapshot.Home.Dialect, t)
	if err != nil {
		return snapshot.Shards[0].Blame(err)
	}
	held, err := r.recordIndexes(ctx, t, found)
	if err != nil {
		return err
	}
	snapshot = r.cluster.Snapshot()
	for _, u := range snapshot.Tables.Unique(t) {
		_, err := snapshot.Home.Pool.ExecContext(ctx, "SELECT 1 FROM "+u.Claims+" WHERE 1 = 0")
		switch {
		case db.IsMissingTable(err):
			r.find(Unique, snapshot.Home, t.Name, "the list of the values of %s is gone, so none can be written. Run verify with --repair", u)
		case slices.ContainsFunc(held, u.Replaces):
			r.find(Unique, snapshot.Home, t.Name, "the unique index on %s is on record now, and is being turned on. The table was adopted by an earlier release, "+
				"whose processes would store values without listing them. Once none of those runs, run verify with --repair again", u)
		case !u.Matches(snapshot.Home.Dialect, found.Table):
			r.find(Unique, snapshot.Home, t.Name, "the unique index on %s has been changed or dropped, and the list of its values has not. Run verify with --repair", u)
		default:
			if !u.Ready && r.mayRepair() { // from then on no row comes without its claim
				if err := r.cluster.Publish(ctx, t.Name); err != nil {
					return err
				}
			}
			c := indexCheck{run: r, Upkeep: unique.NewUpkeep(r.cluster.Cluster, snapshot, t, u), snapshot: snapshot, table: t, index: u}
			if err := c.check(ctx); err != nil {
				return fmt.Errorf("the unique index on %s: %w", u, err)
			}
		}
	}
	return nil
}

// recordIndexes sees to the indexes that need claims and are on no record. It returns those that a repair has recorded, and that must
// not be turned on yet: only this release writes a table's rules, so without them all of its writers may be older.
func (r *run) recordIndexes(ctx context.Context, t *placement.Table, found unique.Shape) (held []*placement.Unique, err error) {
	s := r.cluster.Snapshot()
	home, err := r.cluster.Home().Read(ctx)
	if err != nil {
		return nil, s.Home.Blame(err)
	}
	rules, err := home.Rules(t.Name)
	if err != nil {
		return nil, s.Home.Blame(err)
	}
	recorded := s.Tables.Unique(t)
	wanted, unfit := found.Judge(rules, recorded)
	missing := unique.Unrecorded(wanted, recorded)
	if len(s.Shards) == 1 {
		missing, unfit = nil, nil
	}
	for _, e := range unfit {
		r.find(Unique, s.Home, t.Name, "%s", UnfitIndex(e))
	}
	if !r.mayRepair() {
		for _, u := range missing {
			r.find(Unique, s.Home, t.Name, "the unique index on %s is not on record, so it holds within each database only. Run verify with --repair", u)
		}
		return nil, nil
	}
	if len(recorded)+len(missing) == 0 {
		return nil, nil
	}
	if err := unique.Reconcile(ctx, r.cluster, t, true); err != nil && !errors.As(err, new(placement.UnfitIndexError)) {
		return nil, err
	}
	if home[placement.RulesEntry(t.Name)] != "" {
		return nil, nil
	}
	return missing, nil
}

// ClaimRows claims the values of the stored rows, and turns every index on. Step is called ahead of each chunk of rows.
func ClaimRows(ctx context.Context, k cluster.Keeper, chunk int, step func(u *placement.Unique, rows int) error) error {
	s := k.Snapshot()
	r := &run{Options: Options{Repair: true, Chunk: min(chunk, defaultChunk)}, cluster: k, trusted: s.Databases(), report: new(Report)}
	changed := false
	for _, t := range s.Tables.All() {
		for _, u := range s.Tables.Unique(t) {
			c := indexCheck{run: r, Upkeep: unique.NewUpkeep(k.Cluster, s, t, u), snapshot: s, table: t, index: u}
			err := c.walkRows(ctx, func(rows int) error { return step(u, rows) })
			switch {
			case err != nil:
			case r.inDoubt:
				err = errors.New("a prepared transaction could not be finished: run gormflake verify")
			case c.duplicated > 0:
				err = errors.New("rows in several databases have the same value: run gormflake verify --repair, which lists them")
			default:
				err, changed = unique.MarkReady(ctx, k, u), true
			}
			if err != nil {
				return fmt.Errorf("listing the values of %s: %w", u, err)
			}
		}
	}
	if !changed {
		return nil
	}
	return k.Announce(ctx)
}

// An indexCheck is one pass through an index's rows, and one through its claims.
type indexCheck struct {
	*run
	unique.Upkeep
	snapshot *cluster.Snapshot
	table    *placement.Table
	index    *placement.Unique

	unclaimed  int
	duplicates []string // the first few
	duplicated int
}

// walkRows checks the claim of every row, and calls before ahead of each chunk.
func (c *indexCheck) walkRows(ctx context.Context, before func(rows int) error) error {
	for _, d := range c.snapshot.Shards {
		rows := "NOT (" + c.misplaced(d, c.table) + ")" + plan.StoredClaimSQL(d.Dialect, c.table, c.index).Indexed()
		err := c.walk(ctx, d, c.table.Name, c.table.Slot(d.Dialect), rows, func(values []unique.Value) error {
			if err := before(len(values)); err != nil {
				return err
			}
			return c.checkRows(ctx, d, values)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *indexCheck) check(ctx context.Context) error {
	u, home := c.index, c.snapshot.Home
	if err := c.walkRows(ctx, func(int) error { return ctx.Err() }); err != nil {
		return err
	}
	result := Index{Name: u.String(), Ready: u.Ready}
	if c.duplicated > 0 {
		c.find(Unique, home, u.Table, "rows in several databases have the same %s (%d). Change or delete all but one of each, by its ID, and run verify with --repair. The first are: %s",
			strings.Join(u.Names(), ", "), c.duplicated, strings.Join(c.duplicates, "; "))
	}
	switch {
	case !u.Ready && c.mayRepair() && c.duplicated == 0:
		if err := unique.MarkReady(ctx, c.cluster, u); err != nil {
			return err
		}
		if err := c.cluster.Announce(ctx); err != nil {
			return err
		}
		result.Ready = true
	case !u.Ready && !c.mayRepair():
		c.find(Unique, home, u.Table, "the unique index on %s is being turned on, so its values are looked for in every shard. Run verify with --repair", u)
	case u.Ready && c.unclaimed > 0 && c.mayRepair():
		c.repaired(Unique, home, u.Table, "rows were missing from the list of unique values for their %s (%d), and are now in it. Find what wrote them past the router", strings.Join(u.Names(), ", "), c.unclaimed)
	case u.Ready && c.unclaimed > 0:
		c.find(Unique, home, u.Table, "rows are missing from the list of unique values for their %s (%d), so a look-up misses them, and their values can be taken again. "+
			"They were written past the router, or the home database has lost commits. Run verify with --repair", strings.Join(u.Names(), ", "), c.unclaimed)
	}
	err := c.walk(ctx, home, u.Claims, placement.SlotColumn, "1 = 1", func(claims []unique.Value) error {
		stale, err := c.Stale(ctx, claims)
		result.Stale += len(stale)
		if err != nil || !c.mayRepair() {
			return err
		}
		swept, err := c.Sweep(ctx, stale)
		result.Swept += swept
		return err
	})
	c.report.Indexes = append(c.report.Indexes, result)
	return err
}

// walk reads the values of some rows in the index's order, a chunk at a time.
func (c *indexCheck) walk(ctx context.Context, d *cluster.Database, table, slot, condition string, visit func([]unique.Value) error) error {
	var failure error // visit's, which names its own database
	walk := rowcopy.Walk{Dialect: d.Dialect, Table: table, Columns: c.index.Columns, Size: c.Chunk}
	err := walk.Values(ctx, d.Pool, slot, condition, func(rows [][]string) (err error) {
		values := make([]unique.Value, len(rows))
		for i, row := range rows {
			values[i].Literals = row[1:]
			if values[i].Slot, err = strconv.Atoi(row[0]); err != nil {
				return err
			}
		}
		failure = visit(values)
		return failure
	})
	return cmp.Or(failure, d.Blame(err))
}

// checkRows looks at the claims of some of a shard's rows.
func (c *indexCheck) checkRows(ctx context.Context, d *cluster.Database, values []unique.Value) error {
	unclaimed, err := c.withoutClaims(ctx, d, values)
	suspects := unclaimed
	if err == nil && c.mayRepair() {
		suspects, err = c.Claim(ctx, unclaimed)
	}
	if err != nil {
		return err
	}
	c.unclaimed += len(unclaimed)
	// A value can pass from one shard to another between their answers, but not in the same way twice.
	first, err := c.Holders(ctx, c.snapshot.Shards, suspects)
	for i := 0; err == nil && i < len(suspects); i++ {
		if first[i].Len() < 2 {
			continue
		}
		var second []placement.Slots
		second, err = c.Holders(ctx, c.snapshot.Shards, suspects[i:i+1])
		if err == nil && second[0] == first[i] {
			err = c.noteDuplicate(ctx, suspects[i], first[i])
		}
	}
	return err
}

// withoutClaims returns the rows that were there while their claim, unchanged, named another slot or none. A transaction that
// has been committed in one of the two databases may still be prepared in the other, so each is settled before it is asked.
func (c *indexCheck) withoutClaims(ctx context.Context, d *cluster.Database, values []unique.Value) (unclaimed []unique.Value, err error) {
	stamps, err := c.Stamps(ctx, values)
	var before []plan.Stamp
	var suspects []unique.Value
	for i, stamp := range stamps {
		if stamp.Slot != int64(values[i].Slot) {
			before, suspects = append(before, stamp), append(suspects, values[i])
		}
	}
	if err != nil || suspects == nil || !c.index.Ready && c.mayRepair() { // a needless claim does no harm
		return suspects, err
	}
	if err := c.settle(ctx, d); err != nil {
		return nil, err
	}
	holders, err := c.Holders(ctx, []*cluster.Database{d}, suspects)
	if err == nil {
		err = c.settle(ctx, c.snapshot.Home)
	}
	if err != nil || c.inDoubt {
		return nil, err
	}
	after, err := c.Stamps(ctx, suspects)
	for i, stamp := range after {
		if stamp == before[i] && holders[i].Has(suspects[i].Slot) {
			unclaimed = append(unclaimed, suspects[i])
		}
	}
	if err == nil && c.snapshot.Tables.Vitess.Stage != "" { // Vitess deletes claims, so one may have come and gone in between
		return c.Unclaimed(ctx, d, unclaimed)
	}
	return unclaimed, err
}

// noteDuplicate counts a value once, at the first of its rows that lacks the claim.
func (c *indexCheck) noteDuplicate(ctx context.Context, v unique.Value, holders placement.Slots) error {
	stamps, err := c.Stamps(ctx, []unique.Value{v})
	if err != nil {
		return err
	}
	lacking := holders
	if stamps[0].Slot >= 0 {
		lacking = holders.Without(placement.SlotOf(sqltype.ID(stamps[0].Slot)))
	}
	if lacking.Lowest() != v.Slot {
		return nil
	}
	c.duplicated++
	if len(c.duplicates) < shownIDs {
		var names []string
		for _, d := range c.snapshot.Owners(holders) {
			names = append(names, d.Name)
		}
		c.duplicates = append(c.duplicates, spelledOut(strings.Join(v.Literals, ", "))+" in databases "+strings.Join(slices.Compact(names), " and "))
	}
	return nil
}

var hexText = regexp.MustCompile(`_utf8\w* X'(\w*)'|CAST\(X'(\w*)' AS TEXT\)`)

// unprintable is in PostgreSQL's literals as it is.
var unprintable = regexp.MustCompile(`\pC`)

// spelledOut spells out the text in some literals, so that a terminal can be given it.
func spelledOut(literals string) string {
	literals = unprintable.ReplaceAllStringFunc(literals, func(char string) string { return strings.Trim(strconv.Quote(char), `"`) })
	return hexText.ReplaceAllStringFunc(literals, func(literal string) string {
		parts := hexText.FindStringSubmatch(literal)
		text, _ := hex.DecodeString(parts[1] + parts[2]) // the database has written it
		return strconv.Quote(string(text))
	})
}

// clearMarks empties each shard's table of marks. A mark is only a row to lock, which a writer makes when it needs it.
func (r *run) clearMarks(ctx context.Context) error {
	snapshot := r.cluster.Snapshot()
	if err := unique.MakeMarks(ctx, r.cluster); err != nil {
		return err
	}
	for _, d := range snapshot.Shards {
		for last, more := "0", true; more; {
			rows, err := db.Texts(ctx, d.Pool, fmt.Sprintf("SELECT mark FROM %s WHERE mark > %s ORDER BY mark LIMIT %d", placement.MarksTable, last, marksAtOnce))
			if marks := slices.Concat(rows...); err == nil && marks != nil {
				last = marks[len(marks)-1]
				err = r.cluster.At(d).Exec(ctx, "DELETE FROM "+placement.MarksTable+" WHERE mark IN ("+strings.Join(marks, ", ")+")")
			}
			more = len(rows) == marksAtOnce
			if err != nil {
				return d.Blame(err)
			}
		}
	}
	return nil
}

const marksAtOnce = 500
