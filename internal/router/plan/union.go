package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Union is a UNION ALL whose parts are routed one by one. A server gives each column one type that fits all the parts, so every
// database gets the whole statement, with those parts made empty that it has no rows of.
type Union struct {
	Parts []Part
	// wraps is true if it becomes a subquery, so that the keys of its order have those types too.
	wraps bool
	// collates is the part whose columns have the collations of those keys otherwise, or nil for the first.
	collates *sqlparse.Select
}

// A Part is one of a Union's SELECTs.
type Part struct {
	// Plan routes it, and is nil if it has no sharded table. Its Merge only says whether each database can give a share of the rows.
	Plan *Plan
	// Select is the part without its parentheses, and query has the LIMIT that may be inside those.
	*sqlparse.Select
	query *sqlparse.Query
	// terms has what it adds to its rows for each term of the order, unless the union wraps.
	terms []Fragment
}

// union plans a query of several SELECTs.
func (p *Plan) union(q *sqlparse.Query) error {
	a := p.analyse()
	a.query(q, nil)
	err := a.conclude()
	parts := partsOf(q)
	switch {
	case err != nil && !errors.Is(err, p.apart):
		return asCannotMerge(err)
	case !q.Appends:
		p.Merge.Obstacle = "it has a " + strings.ToUpper(q.Operator) + " that compares the rows of several databases, which only UNION ALL does not"
	case parts == nil || q.Uneven || p.Statement.Locks:
		p.Merge.Obstacle = "its UNION ALL locks rows, or is not made of plain SELECTs"
	default:
		return p.planParts(q, parts)
	}
	if err != nil {
		return p.cannotUnite(p.Merge.Obstacle)
	} else if p.apart != nil {
		p.apart = p.cannotUnite(p.Merge.Obstacle)
	}
	return nil
}

// asCannotMerge makes that of a refusal, since no key would help a UNION that has it.
func asCannotMerge(refusal error) error {
	if why, found := strings.CutPrefix(refusal.Error(), ErrNoShardKey.Error()); found {
		return fmt.Errorf("%w%s", ErrCannotMerge, why)
	}
	return refusal
}

// partsOf returns nil unless each part is a plain SELECT, in at most one pair of parentheses.
func partsOf(q *sqlparse.Query) (parts []Part) {
	for _, s := range q.Selects {
		own := cmp.Or(s.Nested, &sqlparse.Query{Selects: []*sqlparse.Select{s}})
		s = own.Selects[0]
		if len(own.Selects) > 1 || len(s.Items) == 0 || s.Items[0].End == 0 || own.Uneven || slices.Contains(s.Options, "sql_calc_found_rows") {
			return nil
		}
		parts = append(parts, Part{Select: s, query: own})
	}
	return parts
}

func (p *Plan) planParts(q *sqlparse.Query, parts []Part) error {
	withs := p.analyse().withs(q.With, nil)
	for i, part := range parts {
		own := &Plan{Statement: p.Statement, Tables: p.Tables, Advice: p.Advice, server: p.server}
		a := own.analyse()
		r := a.anchored(a.query(part.query, withs))
		if a.nodes == nil {
			continue
		}
		own.Table, parts[i].Plan = a.nodes[0].table, own
		if err := a.limit(); err != nil {
			return asCannotMerge(err)
		}
		which := fmt.Sprintf("part %d of its UNION ALL is not limited to one database, and ", i+1)
		switch {
		case own.Others != nil:
			own.Merge.Obstacle = which + "its tables are not tied by their shard keys"
		case len(r.carriers) == 0:
			own.Merge.Obstacle = which + "would need a merge of its own (" + r.why + ")"
		case r.sorted:
			own.Merge.Obstacle = which + "has an order of its own"
		default:
			own.Merge.Attached = withTables(nil, r.carriers[0].unlessDetached)
		}
	}
	p.Union = &Union{Parts: parts}
	p.Merge = p.mergeUnion(q)
	return nil
}

// CheckParts refuses a part that needs one database, and whose slots are not together in one.
func (p *Plan) CheckParts(slots []placement.Slots, together func(placement.Slots) bool) error {
	for i, part := range p.Union.Parts {
		if part.Plan != nil && part.Plan.Merge.Obstacle != "" && !together(slots[i]) {
			return part.Plan.CannotMerge(part.Plan.Merge.Obstacle)
		}
	}
	return nil
}

// emptyParts has each part give no rows outside its own databases.
func (s *Split) emptyParts() {
	q := s.plan.Statement.Body.(*sqlparse.Query)
	for i, part := range s.plan.Union.Parts {
		first := len(s.edits)
		switch {
		case s.plan.server.sortsUnionByParts: // SQLite, whose parts have no parentheses and no LIMIT
			s.emptyByCondition(part)
		case q.Selects[i].Nested == nil:
			s.insert(part.Start, SQL("("))
			s.insert(part.End, slices.Concat(s.limit(0), SQL(")")))
		default:
			s.insert(max(part.query.Start, part.query.OrderBy.End), s.limit(0))
			s.remove(part.query.Paging...)
		}
		for at := first; at < len(s.edits); at++ {
			s.edits[at].unless = s.args.Parts[i]
		}
	}
}

func (s *Split) emptyByCondition(part Part) {
	if part.Where == nil {
		s.insert(max(part.FromEnd, part.Items[len(part.Items)-1].End), SQL(" WHERE 0 "))
	} else {
		s.insert(part.Where.Start, SQL(" 0 AND ("))
		s.insert(part.Where.End, SQL(")"))
	}
	// An aggregate gives a row for no rows, unless there are groups.
	if part.Group == nil && slices.ContainsFunc(computed(part.Select, part.query), mayAggregate) {
		s.insert(part.GroupEnd, SQL(" GROUP BY NULL "))
	}
}
