package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
)

// compute has one database work out the formulas, and returns the groups that HAVING keeps.
func (m *merger) compute(ctx context.Context, groups []*group) ([]*group, error) {
	g := m.Groups
	if g.Formulas == nil && g.Having == nil {
		return groups, nil
	}
	var list, having plan.Fragment
	var sorted []int
	for i, f := range g.Formulas {
		template := ", {}, 0"
		if slices.ContainsFunc(m.Order, func(o plan.Order) bool { return o.By == plan.Result{Index: i, Formula: true} }) {
			template, sorted = ", {}, DENSE_RANK() OVER (ORDER BY {})", append(sorted, i)
		}
		list = append(list, f.In(template)...)
	}
	if g.Having != nil {
		having = g.Having.In(" WHERE {}")
	}
	columns := m.carried(groups)
	batches := m.batches(columns, firstIntegers(len(groups)))
	var kept []int
	for _, batch := range batches {
		a, err := m.askAbout(ctx, columns, batch, list, having)
		if err != nil {
			return nil, err
		}
		for _, row := range a.Rows {
			at := batch[session.Integer(row[0])-1]
			if groups[at].formulas != nil {
				return nil, m.Plan.CannotMerge("it gives an aggregate to a function that returns several rows")
			}
			groups[at].takeFormulas(row[1:])
			kept = append(kept, at)
		}
	}
	slices.Sort(kept)
	for _, formula := range sorted {
		if len(batches) == 1 || kept == nil { // otherwise the ranks so far hold within a batch only
			break
		}
		ranks, err := m.rankBy(ctx, g.Formulas[formula], columns, kept)
		if err != nil {
			return nil, err
		}
		for i, at := range kept {
			if groups[at].formulas[formula] != nil {
				groups[at].ranks[formula] = ranks[i]
			}
		}
	}
	answer := make([]*group, len(kept))
	for i, at := range kept {
		answer[i] = groups[at]
	}
	return answer, nil
}

// carried returns the groups' values that the formulas use.
func (m *merger) carried(groups []*group) (columns []cells.Column) {
	for i, v := range m.Groups.Values {
		if k := m.Keys[v.Key]; k.Computed {
			if k.Extreme { // its result does not keep the collation that it was chosen in
				k.Like = k.Expr
			}
			columns = append(columns, cells.Column{
				Name: plan.ValueName(i), Type: m.types[v.Key], Computed: true, Use: k.Use, Scale: m.scales[v.Key], Like: k.Like, Cells: valueColumn(groups, i),
			})
		}
	}
	return columns
}

// takeFormulas notes each formula's value and rank, which come in pairs.
func (one *group) takeFormulas(pairs []any) {
	for pair := range slices.Chunk(pairs, 2) {
		var rank cells.Value
		if pair[0] != nil {
			rank = cells.Rank(session.Integer(pair[1]))
		}
		one.formulas, one.ranks = append(one.formulas, pair[0]), append(one.ranks, rank)
	}
}

// explain turns an error into a refusal if it may come from a key that the router has added, or from a database's own part of a group.
func (m *merger) explain(err error) error {
	if unread := new(*time.ParseError); errors.As(err, unread) && len(m.Keys) > 0 {
		return fmt.Errorf("%w (%w)", m.Plan.CannotMerge("the driver cannot read one of its times as text: for years beyond 9999, use pgx's default query mode"), err)
	}
	if !db.IsOutOfRange(err) || m.Groups == nil || m.Groups.Formulas == nil && m.Groups.By == nil {
		return err
	}
	return fmt.Errorf("%w (%w)", m.Plan.CannotMerge("a database cannot work out an expression for its own part of a group: select the plain aggregates"), err)
}

// checkArguments asks for the types of those arguments of aggregates that their results do not show.
func (m *merger) checkArguments(ctx context.Context) error {
	var keys []plan.Key
	var list []plan.Fragment
	for i, k := range m.Keys {
		if m.types[i].HidesArgument(m.Plan.Statement.Dialect, k) {
			keys, list = append(keys, k), append(list, k.Argument)
		}
	}
	if keys == nil {
		return nil
	}
	a, err := m.question(ctx, m.Plan.OverNoRows(plan.Join(list)))
	if err != nil {
		return err
	}
	for i, column := range a.Columns {
		if why := cells.ArgumentObstacle(keys[i], cells.NameOf(column)); why != "" {
			return m.Plan.CannotMerge(why)
		}
	}
	return nil
}
