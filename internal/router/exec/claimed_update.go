package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/describe"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// maxUpdated bounds the rows of an UPDATE that have to be read for their claims. Each adds a term to its condition.
const maxUpdated = 500

// A matchedRow is a row that an UPDATE matches: its slot, and a literal for each column of an index that keeps its value.
type matchedRow struct {
	slot int
	kept map[string]string
}

// An update claims the new values of an UPDATE's rows.
type update struct {
	*claimedWrite
	databases []*topology.Database
	// written are the plan's claims that its arguments do not make needless, and kept the columns that those leave as they are.
	written []plan.Claim
	kept    []keptColumn
	// locked is true once it holds locks on rows.
	locked bool
}

type keptColumn struct{ name, literal string }

func (c *Call) updateClaimed(ctx context.Context, w *claimedWrite, ask func(reply, Conn, string, []any) error) error {
	u, slots := newUpdate(w, c.databases), c.slots
	if c.databases == nil {
		u.databases, slots = []*topology.Database{c.database}, c.Snapshot.SlotsOf(c.database)
	}
	guard, err := u.claim(ctx, c.keySlots())
	if err != nil {
		return err
	}
	split := c.Plan.Split(c.bound, nil, append(slices.Clip(c.gained), guard...))
	return w.visit(ctx, slots, func(d *topology.Database, own topology.Slots, conn Conn) error {
		text, args := c.Text, c.Args
		if guard != nil || c.databases != nil {
			text, args = split.For(own)
		}
		return ask(reply{database: d}, conn, text, args)
	})
}

func newUpdate(w *claimedWrite, databases []*topology.Database) *update {
	u := &update{claimedWrite: w, databases: databases}
	for _, written := range w.plan.Claims {
		if _, indexed := written.Tuple(written.Rows[0], w.args.Values); !indexed {
			continue
		}
		u.written = append(u.written, written)
		for i, column := range written.Index.Parts() {
			if kept := (keptColumn{column.Name, column.Literal(w.snapshot.Home.Dialect)}); written.Rows[0][i].Kept && !slices.Contains(u.kept, kept) {
				u.kept = append(u.kept, kept)
			}
		}
	}
	return u
}

// claim takes the claims of the rows that the statement matches, which are in some slots. If it has had to read those, it returns
// the condition that keeps the statement to rows like them.
func (u *update) claim(ctx context.Context, slots topology.Slots) (guard []string, err error) {
	if u.written == nil {
		return nil, nil
	}
	var rows []matchedRow
	if slots.Len() == 1 && u.kept == nil {
		rows = []matchedRow{{slot: slots.Lowest()}}
	} else if u.plan.Statement.Body.(*sqlparse.Update).Paging != nil {
		return nil, plan.Unknowable(u.written[0].Index, "the statement has a LIMIT: select the IDs first, and then update by those")
	} else if rows, err = u.read(ctx, false); err != nil { // with no locks, since claims come before rows
		return nil, err
	}
	refuse, err := u.claimRows(ctx, rows)
	if err != nil || refuse == nil && slots.Len() == 1 && u.kept == nil {
		return nil, err
	}

	// A value that is taken is no error if no row matches.
	locked, err := u.read(ctx, true)
	if err == nil && u.condition(locked) != u.condition(rows) {
		refuse, err = u.claimRows(ctx, locked)
	}
	if err == nil && refuse != nil {
		err = refuse()
	}
	return []string{u.condition(locked)}, err
}

// claimRows returns the way to refuse the statement, if one of the values is taken.
func (u *update) claimRows(ctx context.Context, rows []matchedRow) (refuse func() error, err error) {
	for _, written := range u.written {
		var claims []*claim
		for _, row := range rows {
			cells := slices.Clone(written.Rows[0])
			for i, column := range written.Index.Parts() {
				if cells[i].Kept {
					cells[i] = plan.Stored(row.kept[column.Name])
				}
			}
			if tuple, indexed := written.Tuple(cells, u.args.Values); indexed {
				claims = append(claims, &claim{tuple: tuple, slot: row.slot})
			}
		}
		c := u.claimant(written.Index)
		c.late = c.late || u.locked
		if err := u.take(ctx, c, claims); err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(claims, func(one *claim) bool { return one.outcome != won }); at >= 0 {
			return func() error { return c.refuse(ctx, claims[at]) }, nil
		}
	}
	return nil, nil
}

func (u *update) read(ctx context.Context, lock bool) (rows []matchedRow, err error) {
	d := u.snapshot.Home.Dialect
	list, end := u.plan.Table.Slot(d), fmt.Sprint(" LIMIT ", maxUpdated+1)
	for _, column := range u.kept {
		list += ", " + column.literal
	}
	if lock && d != dialect.SQLite {
		end += " FOR UPDATE"
	}
	text, args := u.plan.Probe(u.args, list, "1 = 1", end)
	var found [][]any
	if !lock {
		found, err = u.peek(ctx, u.databases, text, args)
	}
	for i := 0; lock && err == nil && i < len(u.databases); i++ {
		var some [][]any
		if err = u.takeWriteLock(ctx, u.databases[i], u.plan.Table); err == nil {
			some, err = u.askOne(ctx, u.databases[i], txn.Looks, text, args)
		}
		found, u.locked = append(found, some...), true
	}
	if len(found) > maxUpdated {
		return nil, plan.Unknowable(u.written[0].Index, fmt.Sprintf("the statement matches more than %d rows: update them in batches", maxUpdated))
	}
	for _, cells := range found {
		row := matchedRow{int(cellID(cells[0])), map[string]string{}}
		for i, column := range u.kept {
			row.kept[column.name] = fmt.Sprintf("%s", cells[i+1])
		}
		rows = append(rows, row)
	}
	return rows, err
}

// condition returns the SQL that is true of some rows, and of any other for which their claims would do.
func (u *update) condition(rows []matchedRow) string {
	d, terms := u.snapshot.Home.Dialect, []string{"1 = 0"}
	for _, row := range rows {
		term := fmt.Sprint(u.plan.Table.Slot(d), " = ", row.slot)
		for _, column := range u.kept {
			term += " AND " + describe.Equals(d, column.name, row.kept[column.name])
		}
		terms = append(terms, term)
	}
	return "(" + strings.Join(slices.Compact(slices.Sorted(slices.Values(terms))), " OR ") + ")"
}
