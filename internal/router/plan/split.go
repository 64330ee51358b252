package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/shard"
)

// A Split writes a statement for each database of several, with only those values in its lists that the database can
// hold. It sorts the values into their slots once, so all the texts together cost about as much as the one.
type Split struct {
	plan  *Plan
	args  Arguments
	edits []edit
}

// An edit replaces a part of the text, which may be empty, with other text or with a list. One of an array replaces an
// argument instead.
type edit struct {
	sqlparse.Span
	with Fragment
	list *list
	// unless are the slots of a UNION's part. The edit is left out in a database that has one of them.
	unless placement.Slots
}

type list struct {
	*Condition
	bySlot   [shard.Slots][]int
	anywhere []int
}

// A Form is what a query becomes for a merge.
type Form struct {
	Merge *Merge
	// Columns are added to its list.
	Columns []Fragment
	// Limit takes the place of its own limit and offset. It is -1 for none.
	Limit int64
	// KeepsLimit is true if its own says the same, and so stays as it is written.
	KeepsLimit bool
	// Unlocked is true if it is to lock nothing.
	Unlocked bool
}

// Split prepares a statement for its databases. The form is nil for a write. The conditions are added to those of the statement.
func (p *Plan) Split(args Arguments, form *Form, conditions []string) *Split {
	s := &Split{plan: p, args: args}
	if also := strings.Join(conditions, " AND "); also != "" && p.where != nil {
		s.insert(p.where.Start, SQL("("))
		s.insert(p.where.End, SQL(") AND "+also+" "))
	} else if also != "" {
		s.insert(p.whereAt, SQL(" WHERE "+also+" "))
	}
	if p.Union != nil {
		s.emptyParts()
	} else {
		s.cutLists()
	}
	if form != nil {
		s.reshape(form)
	}
	slices.SortStableFunc(s.edits, func(a, b edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	return s
}

func (s *Split) cutLists() {
	p, args := s.plan, s.args
	// A list can limit several tables.
	cut := map[*sqlparse.Expr]bool{}
	var uses []int // of each argument, once there is an array
	for c := range p.Keys.leaves {
		switch {
		case c.items != nil && !cut[c.items[0]]:
			cut[c.items[0]] = true
			s.edits = append(s.edits, edit{Span: sqlparse.Span{Start: c.items[0].Start, End: c.items[len(c.items)-1].End}, list: sortValues(c, args.Values)})
		case c.Array:
			if uses == nil {
				uses = p.uses()
			}
			at := c.Values[0].argument
			if _, isArray := arrayOf(args.Values[at]); isArray && uses[at] == 1 {
				uses[at] = 0
				s.edits = append(s.edits, edit{list: sortValues(c, args.Values)})
			}
		}
	}
}

func (s *Split) insert(at int, f Fragment) {
	s.edits = append(s.edits, edit{Span: sqlparse.Span{Start: at, End: at}, with: f})
}

func (s *Split) reshape(form *Form) {
	q, m := s.plan.Statement.Body.(*sqlparse.Query), form.Merge
	s.edits = append(s.edits, m.edits...)
	var columns Fragment
	for i, column := range form.Columns {
		columns = append(columns, column.In(fmt.Sprintf(", {} AS gormflake_%d ", i))...)
		for _, term := range m.shuffles {
			if slices.ContainsFunc(column, func(p piece) bool { return p.span == term }) {
				s.edits = append(s.edits, edit{Span: term, with: SQL(fmt.Sprintf(" gormflake_%d ", i))})
			}
		}
	}
	if items := q.Selects[0].Items; s.plan.Union == nil {
		s.insert(items[len(items)-1].End, columns)
	} else {
		s.addToUnion(columns)
	}
	if m.Groups != nil && q.Order != nil {
		s.remove(q.OrderBy)
	}
	if m.defaultOrderBy != nil && (m.Limit != nil || m.Offset != nil) {
		s.insert(q.Start, m.defaultOrderBy.In(" ORDER BY {} "))
	}
	if form.Unlocked {
		s.remove(q.Locks...)
	}
	if form.KeepsLimit {
		return
	}
	if form.Limit >= 0 {
		s.insert(max(q.Start, q.OrderBy.End), s.limit(form.Limit))
	}
	s.remove(q.Paging...)
}

// limit returns that clause. MySQL's driver reads a FLOAT in another way once a statement has arguments, so that must not change.
func (s *Split) limit(rows int64) Fragment {
	if s.plan.Statement.Arguments > 0 {
		return Fragment{{text: " LIMIT ", value: rows}, {text: " "}}
	}
	return SQL(fmt.Sprint(" LIMIT ", rows, " "))
}

func (s *Split) remove(clauses ...sqlparse.Span) {
	for _, clause := range clauses {
		s.edits = append(s.edits, edit{Span: clause})
	}
}

// uses returns how many placeholders each argument has.
func (p *Plan) uses() []int {
	uses := make([]int, p.Statement.Arguments)
	for _, mark := range p.Statement.Marks {
		uses[mark.Argument]++
	}
	return uses
}

func sortValues(c *Condition, args []any) *list {
	l := &list{Condition: c}
	for i, o := range c.operands(args) {
		if c.slotsOf(o) == placement.EverySlot {
			l.anywhere = append(l.anywhere, i)
		} else if !o.Null {
			slot := shard.Slot(o.ID)
			l.bySlot[slot] = append(l.bySlot[slot], i)
		}
	}
	return l
}

// pick returns the values for some slots, in their order.
func (l *list) pick(slots placement.Slots) []int {
	picked := slices.Clone(l.anywhere)
	for slot := range slots.All {
		picked = append(picked, l.bySlot[slot]...)
	}
	slices.Sort(picked)
	return picked
}

// For returns the statement for the database that has these slots. It is safe for concurrent use.
func (s *Split) For(slots placement.Slots) (string, []any) {
	values, isShared := s.args.Values, true
	for _, e := range s.edits {
		if e.list != nil && e.list.Array {
			at := e.list.Values[0].argument
			elements, _ := arrayOf(values[at])
			if isShared {
				values, isShared = slices.Clone(values), false
			}
			values[at] = elements.pick(e.list.pick(slots))
		}
	}
	w, copied := sqlparse.NewWriter(s.plan.Statement, values), 0
	for _, e := range s.edits {
		if e.unless.And(slots).Len() > 0 {
			continue
		}
		w.Copy(sqlparse.Span{Start: copied, End: e.Start})
		e.with.write(w)
		if e.list != nil && !e.list.Array {
			picked := e.list.pick(slots)
			if len(picked) == 0 {
				picked = []int{0} // a list cannot be empty
			}
			copyItems(w, e.list.items, picked)
		}
		copied = e.End
	}
	return s.plan.finish(w, copied, s.args)
}

func copyItems(w *sqlparse.Writer, items []*sqlparse.Expr, picked []int) {
	for n, i := range picked {
		if n > 0 {
			w.Add(",")
		}
		w.Copy(items[i].Span)
	}
}

func (p *Plan) finish(w *sqlparse.Writer, copied int, args Arguments) (string, []any) {
	w.Copy(sqlparse.Span{Start: copied, End: len(p.Statement.Text)})
	text, values := w.Result()
	return text, slices.Insert(values, 0, args.Options...)
}

// WithRows returns an INSERT with only some of its rows.
func (p *Plan) WithRows(args Arguments, picked []int) (string, []any) {
	rows := p.Statement.Body.(*sqlparse.Insert).Rows
	w := sqlparse.NewWriter(p.Statement, args.Values)
	w.Copy(sqlparse.Span{End: rows[0].Start})
	copyItems(w, rows, picked)
	return p.finish(w, rows[len(rows)-1].End, args)
}

// Probe returns a query for the rows that an UPDATE matches and that also meet a condition. It ends with some text.
func (p *Plan) Probe(args Arguments, list Fragment, condition, end string) (string, []any) {
	var where Fragment
	if p.where != nil {
		where = part(p.where.Span).In("({}) AND ")
	}
	return p.Build(args, list.In("SELECT {} FROM "), SQL(p.text(p.scope.sources[0].Span)+" WHERE "), where, SQL(condition+end))
}
