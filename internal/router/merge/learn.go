package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"weak"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
)

// This file asks a database what a statement's text does not say.

// trustFor is how long it is taken on trust that a function is no aggregate.
const trustFor = time.Minute

// remembered is how many queries a Memory knows of.
const remembered = 4096

// A Memory keeps what databases have said of the queries that were merged last. It is safe for concurrent use.
type Memory struct {
	// The keys are weak, so that a plan goes when the cache of plans drops it.
	queries *lru.Cache[weak.Pointer[plan.Plan], knownQuery]
}

// NewMemory returns a Memory that knows of no query.
func NewMemory() *Memory {
	queries, _ := lru.New[weak.Pointer[plan.Plan], knownQuery](remembered) // it fails only for a size below 1
	return &Memory{queries}
}

// knownQuery is what is known of one query.
type knownQuery struct {
	at time.Time
	// types are the driver's names for the keys. Each answer is checked against them.
	types []string
	// collations and zone are the merger's.
	collations map[int]string
	zone       zone
}

// question puts a query of the router's own to the statement's first database.
func (m *merger) question(ctx context.Context, parts ...plan.Fragment) (*session.Answer, error) {
	text, args := m.Plan.Build(m.Bound, parts...)
	return m.Session.Ask(ctx, txn.Looks, text, args, m.Databases[0])
}

// askFirst puts a form of the statement to its first database alone.
func (m *merger) askFirst(ctx context.Context, form *plan.Form) (*session.Answer, error) {
	text, args := m.Plan.Split(m.Bound, form, nil).For(m.Snapshot.SlotsOf(m.Databases[0]))
	return m.Session.Ask(ctx, txn.Looks, text, args, m.Databases[0])
}

// planned returns the plan's merge, once any name that may be a column's has been looked up.
func (m *merger) planned(ctx context.Context) (*plan.Merge, error) {
	if !m.Plan.Merge.NeedsColumns {
		return &m.Plan.Merge, nil
	}
	a, err := m.question(ctx, m.Plan.ColumnsQuery())
	if err != nil {
		return nil, err
	}
	columns, prefix := plan.Columns{}, ""
	for _, column := range a.Columns {
		name := strings.ToLower(column.Name())
		columns[prefix+name] = true
		if _, bare, ok := strings.Cut(name, "."); ok && m.Plan.Statement.Dialect == db.MySQL { // the driver's columnsWithAlias puts the table first
			columns[prefix+bare] = true
		}
		if column.Name() == plan.ColumnsSeparator {
			prefix = "."
		}
	}
	resolved := m.Plan.MergeWith(columns)
	return &resolved, nil
}

// learn makes sure that the query's functions are no aggregates, and finds the types of its keys.
func (m *merger) learn(ctx context.Context) error {
	if err := m.CheckAttached(ctx, m.Attached); err != nil {
		return err
	}
	known, ok := m.memory.queries.Get(weak.Make(m.Plan))
	if ok && time.Since(known.at) < trustFor && len(known.types) == len(m.Keys) && !m.Plan.Merge.NeedsColumns {
		m.collations, m.zone = known.collations, known.zone
		m.setTypes(known.types)
		return nil
	}
	if err := m.checkScalars(ctx); err != nil {
		return err
	}
	d, names := m.Plan.Statement.Dialect, make([]string, len(m.Keys))
	if slices.ContainsFunc(m.Keys, func(k plan.Key) bool { return !cells.IsKnown(d, k) }) {
		form := &plan.Form{Merge: m.Merge}
		for _, k := range m.Keys {
			form.Columns = append(form.Columns, k.Expr)
		}
		a, err := m.askFirst(ctx, form)
		if err != nil {
			return err
		}
		for i, column := range a.Columns[len(a.Columns)-len(names):] {
			names[i] = cells.NameOf(column)
		}
	}
	m.setTypes(names)
	if err := m.learnZone(ctx); err != nil {
		return err
	}
	m.setTypes(names) // which depend on the zone
	if err := m.checkArguments(ctx); err != nil {
		return err
	}
	if err := m.learnCollations(ctx); err != nil {
		return err
	}
	m.memory.queries.Add(weak.Make(m.Plan), knownQuery{time.Now(), names, m.collations, m.zone})
	return nil
}

func (m *merger) setTypes(names []string) {
	m.types = make([]cells.Type, len(names))
	for i, name := range names {
		m.types[i] = cells.TypeOf(m.Plan.Statement.Dialect, m.Keys[i], name)
		if m.Keys[i].Extreme && m.comparesTimestamps(i) {
			m.types[i] = m.types[i].MarkingRepeats()
		}
	}
	m.useWeights()
}

// errRetyped says that the keys have other types than were expected, so that the query has to be sent again.
var errRetyped = errors.New("a key has another type")

// checkTypes compares the types of an answer with those that it was asked for.
func (m *merger) checkTypes(parts []*session.Cursor) error {
	expected := m.types
	for _, p := range parts {
		own := m.ownColumns(len(p.Columns))
		if own < 1 {
			return m.Plan.CannotMerge("the database reads it otherwise than the router")
		}
		names := make([]string, len(m.Keys))
		m.scales = make([]int64, len(m.Keys))
		for i := range names {
			names[i] = cells.NameOf(p.Columns[own+m.starts[i]])
			_, m.scales[i], _ = p.Columns[own+m.starts[i]].DecimalSize()
		}
		m.setTypes(names)
		if !slices.EqualFunc(m.types, expected, cells.Type.Fits) {
			m.memory.queries.Add(weak.Make(m.Plan), knownQuery{at: time.Now(), types: names, zone: m.zone})
			return errRetyped
		}
	}
	for i, t := range m.types {
		if why := t.Obstacle(m.Plan.Statement.Dialect, m.Keys[i]); why != "" {
			return m.Plan.CannotMerge(why)
		}
	}
	if slices.ContainsFunc(m.Order, m.isExtremeOfEnum) {
		return m.Plan.CannotMerge("it sorts by the MIN or MAX of an ENUM or a SET, which the server chooses by text and sorts by number: cast the column to one of the two")
	}
	return nil
}

func (m *merger) isExtremeOfEnum(o plan.Order) bool {
	if o.By.Formula {
		return false
	}
	key := o.By.Index
	if m.Groups != nil {
		key = m.Groups.Values[key].Key
	}
	return m.Keys[key].Extreme && (m.types[key].Name == "ENUM" || m.types[key].Name == "SET")
}

// checkScalars runs the query's calls over no rows, where only an aggregate gives one.
func (m *merger) checkScalars(ctx context.Context) error {
	if m.Calls == nil {
		return nil
	}
	a, err := m.question(ctx, m.Plan.OverNoRows(plan.Join(m.Calls)))
	refusal := func() error {
		return m.Plan.CannotMerge("it calls an aggregate other than COUNT, SUM, MIN, MAX and AVG, over rows of several databases")
	}
	switch {
	case db.IsUngrouped(err):
		return fmt.Errorf("%w (%w)", refusal(), err)
	case err == nil && len(a.Rows) > 0:
		return refusal()
	}
	return err
}
