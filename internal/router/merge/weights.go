package merge

import (
	"context"
	"errors"
	"fmt"
	"weak"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// This file has text sorted by its weights where those are exact. Such rows stream, and need no further query to rank them.

// learnCollations asks for the collations of the keys that are text, and notes those that have weights.
func (m *merger) learnCollations(ctx context.Context) error {
	// The question is an aggregate, which has a row although it reads none. So a key must not have one of its own.
	if s := m.Plan.Statement; s.Dialect != db.MySQL || m.Groups != nil || s.Body.(*sqlparse.Query).Selects[0].Group != nil {
		return nil
	}
	list := []plan.Fragment{plan.SQL("VERSION()")}
	var texts []int
	for i, k := range m.Keys {
		if m.types[i].Form == cells.Ranked {
			list, texts = append(list, k.Like.In("COLLATION(MIN({}))")), append(texts, i)
		}
	}
	if texts == nil {
		return nil
	}
	a, err := m.question(ctx, m.Plan.OverNoRows(plan.Join(list)))
	if err != nil || len(a.Rows) == 0 {
		return err
	}
	m.collations = map[int]string{}
	for n, key := range texts {
		if version, collation := fmt.Sprintf("%s", a.Rows[0][0]), fmt.Sprintf("%s", a.Rows[0][n+1]); cells.HasWeights(version, collation) {
			m.collations[key] = collation
		}
	}
	m.useWeights()
	return nil
}

// useWeights changes the types of the keys whose collations have weights. Rows that stay locked are held anyway, and should
// not be asked for twice.
func (m *merger) useWeights() {
	for key, collation := range m.collations {
		if m.types[key].Form == cells.Ranked && !m.holdsLocks {
			m.types[key] = m.types[key].ByWeight(collation)
		}
	}
}

// stopUsingWeights has the query's text ranked by a database, until its types are next learnt.
func (m *merger) stopUsingWeights() {
	for key := range m.collations {
		if t := m.types[key]; t.Form == cells.Weighted {
			m.types[key] = cells.TypeOf(db.MySQL, m.Keys[key], t.Name)
		}
	}
	m.collations = nil
	if known, ok := m.memory.queries.Get(weak.Make(m.Plan)); ok {
		known.collations = nil
		m.memory.queries.Add(weak.Make(m.Plan), known)
	}
}

// errNoWeight has the query sent again without weights, unless some of its rows have been given out.
var errNoWeight = errors.New("WEIGHT_STRING gave NULL")

// checkWeights makes sure that some rows have the weights that they were asked for.
func (m *merger) checkWeights(rows [][]any) error {
	for key := range m.collations {
		for _, row := range rows {
			if m.types[key].LacksWeight(m.cell(row, key)) {
				return fmt.Errorf("%w (%w)", m.Plan.CannotMerge("it sorts by a text that is too long for max_allowed_packet: raise that, or sort by its beginning with LEFT"), errNoWeight)
			}
		}
	}
	return nil
}
