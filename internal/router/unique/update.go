package unique

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// maxUpdated bounds the rows of an UPDATE that have to be read for their claims. Each adds a term to its condition.
const maxUpdated = 500

// A matchedRow is a row that an UPDATE matches: its slot, and a literal for each column of an index that keeps its value.
type matchedRow struct {
	slot int
	kept map[string]string
	// unchanged is true if it has the values that the UPDATE sets.
	unchanged bool
}

// An update claims the new values of an UPDATE's rows.
type update struct {
	*claimedWrite
	databases []*cluster.Database
	// written are the plan's claims that its arguments do not make needless, and kept the columns that those leave as they are.
	written []plan.Claim
	kept    []keptColumn
}

type keptColumn struct{ name, literal string }

func (w *claimedWrite) update(ctx context.Context, c *session.Statement, ask func(session.Reply, session.Conn, string, []any) error) error {
	u, slots := newUpdate(w, c.Databases), c.Slots
	if c.Databases == nil {
		u.databases, slots = []*cluster.Database{c.Database}, c.Snapshot.SlotsOf(c.Database)
	}
	guard, err := u.claim(ctx, c.KeySlots())
	if err != nil {
		return err
	}
	split := c.Plan.Split(c.Bound, nil, append(slices.Clip(c.Conditions), guard...))
	return w.visit(ctx, slots, func(d *cluster.Database, own placement.Slots, conn session.Conn) error {
		text, args := c.Text, c.Args
		if guard != nil || c.Databases != nil {
			text, args = split.For(own)
		}
		return ask(session.Reply{Database: d}, conn, text, args)
	})
}

func newUpdate(w *claimedWrite, databases []*cluster.Database) *update {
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
func (u *update) claim(ctx context.Context, slots placement.Slots) (guard []string, err error) {
	if u.written == nil {
		return nil, nil
	}
	if guard, err := u.ifUnchanged(ctx); guard != nil || err != nil {
		return guard, err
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

// ifUnchanged returns such a condition if every row has its values already, as after most calls of Save. They then need no claim, and
// the home database is not asked.
func (u *update) ifUnchanged(ctx context.Context) (guard []string, err error) {
	if len(u.databases) > 1 {
		return nil, nil
	}
	whole := *u
	whole.kept = nil
	for _, written := range u.written {
		for _, column := range written.Index.Parts() {
			whole.kept = append(whole.kept, keptColumn{column.Name, column.Literal(u.snapshot.Home.Dialect)})
		}
	}
	var rows []matchedRow
	for _, lock := range []bool{false, true} { // a row that is going to change must not be locked before its claim
		rows, err = whole.readSome(ctx, lock)
		if err != nil || len(rows) == 0 || len(rows) > maxUpdated || slices.ContainsFunc(rows, func(row matchedRow) bool { return !row.unchanged }) {
			return nil, err
		}
	}
	return []string{whole.condition(rows)}, nil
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
		if err := u.take(ctx, c, claims); err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(claims, func(one *claim) bool { return one.outcome != won }); at >= 0 {
			return func() error { return c.refuse(ctx, claims[at]) }, nil
		}
	}
	return nil, nil
}

func (u *update) read(ctx context.Context, lock bool) ([]matchedRow, error) {
	rows, err := u.readSome(ctx, lock)
	if len(rows) > maxUpdated {
		return nil, plan.Unknowable(u.written[0].Index, fmt.Sprintf("the statement matches more than %d rows: update them in batches", maxUpdated))
	}
	return rows, err
}

// readSome stops after one row too many in each database.
func (u *update) readSome(ctx context.Context, lock bool) (rows []matchedRow, err error) {
	d := u.snapshot.Home.Dialect
	unchanged, end := plan.SQL("1 = 1"), fmt.Sprint(" LIMIT ", maxUpdated+1)
	for _, written := range u.written {
		unchanged = append(unchanged, u.plan.ClaimSQL(written.Index, u.args).AndHas(written.Rows[0])...)
	}
	list := []plan.Fragment{plan.SQL(u.plan.Table.Slot(d)), unchanged.In("CASE WHEN {} THEN 1 END")}
	for _, column := range u.kept {
		list = append(list, plan.SQL(column.literal))
	}
	if lock {
		end += d.ForUpdate()
	}
	text, args := u.plan.Probe(u.args, plan.Join(list), "1 = 1", end)
	var found [][]any
	if !lock {
		found, err = u.Peek(ctx, u.databases, text, args)
	}
	for i := 0; lock && err == nil && i < len(u.databases); i++ {
		u.locked = true
		if err = u.TakeWriteLock(ctx, u.databases[i], u.plan.Table.Name); err == nil {
			var some *session.Answer
			some, err = u.Ask(ctx, txn.Looks, text, args, u.databases[i])
			found = append(found, some.Rows...)
		}
	}
	for _, cells := range found {
		row := matchedRow{int(session.Integer(cells[0])), map[string]string{}, cells[1] != nil}
		for i, column := range u.kept {
			row.kept[column.name] = fmt.Sprintf("%s", cells[i+2])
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
			term += " AND " + schema.Equals(d, column.name, row.kept[column.name])
		}
		terms = append(terms, term)
	}
	return "(" + strings.Join(slices.Compact(slices.Sorted(slices.Values(terms))), " OR ") + ")"
}
