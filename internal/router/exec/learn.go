package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// This file asks a database what a statement's text does not say.

// trustFor is how long it is taken on trust that a function is no aggregate.
const trustFor = time.Minute

// learnt is kept with a plan.
type learnt struct {
	at time.Time
	// types are the driver's names for the keys. Each answer is checked against them.
	types []string
}

// question puts a query of the router's own to the statement's first database.
func (c *Call) question(ctx context.Context, write func(w *sqlparse.Writer, add func(plan.Fragment))) (*answer, error) {
	text, args := c.Plan.Build(c.bound, write)
	return c.askFirst(ctx, text, args)
}

func (c *Call) askFirst(ctx context.Context, text string, args []any) (*answer, error) {
	s, a := *c.Session, new(answer)
	s.Preparer = nil
	return a, s.read(ctx, c.databases[:1], txn.Looks, func(_ int, conn Conn) error { return a.read(conn.QueryContext(ctx, text, args...)) })
}

func asking(f plan.Fragment) func(*sqlparse.Writer, func(plan.Fragment)) {
	return func(_ *sqlparse.Writer, add func(plan.Fragment)) { add(f) }
}

// mergePlan returns the plan's merge, once any name that may be a column's has been looked up.
func (c *Call) mergePlan(ctx context.Context) (*plan.Merge, error) {
	if !c.Plan.Merge.NeedsColumns {
		return &c.Plan.Merge, nil
	}
	a, err := c.question(ctx, asking(c.Plan.ColumnsQuery()))
	if err != nil {
		return nil, err
	}
	columns, prefix := plan.Columns{}, ""
	for _, column := range a.columns {
		columns[prefix+strings.ToLower(column.Name())] = true
		if column.Name() == plan.ColumnsMark {
			prefix = "."
		}
	}
	m := c.Plan.MergeWith(columns)
	return &m, nil
}

// learn makes sure that the query's functions are no aggregates, and finds the types of its keys.
func (m *merger) learn(ctx context.Context) error {
	if err := m.checkAttached(ctx, m.Attached); err != nil {
		return err
	}
	known, _ := m.Plan.Learnt.Load().(*learnt)
	if known != nil && time.Since(known.at) < trustFor && len(known.types) == len(m.Keys) && !m.Plan.Merge.NeedsColumns {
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
		text, args := m.Plan.Split(m.bound, form, nil).For(m.Snapshot.SlotsOf(m.databases[0]))
		a, err := m.askFirst(ctx, text, args)
		if err != nil {
			return err
		}
		for i, column := range a.columns[len(a.columns)-len(names):] {
			names[i] = column.DatabaseTypeName()
		}
	}
	m.setTypes(names)
	m.Plan.Learnt.Store(&learnt{time.Now(), names})
	return nil
}

func (m *merger) setTypes(names []string) {
	m.types = make([]cells.Type, len(names))
	for i, name := range names {
		m.types[i] = cells.TypeOf(m.Plan.Statement.Dialect, m.Keys[i], name)
	}
}

// errRetyped says that the keys have other types than were expected, so that the query has to be sent again.
var errRetyped = errors.New("a key has another type")

// checkTypes compares the types of an answer with those that it was asked for.
func (m *merger) checkTypes(parts []*part) error {
	expected := m.types
	for _, p := range parts {
		own := m.own(len(p.columns))
		if own < 1 {
			return m.Plan.CannotMerge("the database reads it otherwise than the router")
		}
		names := make([]string, len(m.Keys))
		m.scales = make([]int64, len(m.Keys))
		for i := range names {
			names[i] = p.columns[own+m.starts[i]].DatabaseTypeName()
			_, m.scales[i], _ = p.columns[own+m.starts[i]].DecimalSize()
		}
		m.setTypes(names)
		if !slices.EqualFunc(m.types, expected, cells.Type.Fits) {
			m.Plan.Learnt.Store(&learnt{time.Now(), names})
			return errRetyped
		}
	}
	if at := slices.IndexFunc(m.types, func(t cells.Type) bool { return t.Form == cells.Unsortable }); at >= 0 {
		return m.Plan.CannotMerge("it sorts or groups by a value of the type " + m.types[at].Name + ": cast that to a number or to text")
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
	a, err := m.question(ctx, asking(m.Plan.OverNoRows(plan.Join(m.Calls))))
	refusal := func() error {
		return m.Plan.CannotMerge("it calls an aggregate other than COUNT, SUM, MIN, MAX and AVG, over rows of several databases")
	}
	switch {
	case db.IsUngrouped(err):
		return fmt.Errorf("%w (%w)", refusal(), err)
	case err == nil && len(a.rows) > 0:
		return refusal()
	}
	return err
}

// checkAttached looks in every shard for a row that has NULL for its shard key.
func (c *Call) checkAttached(ctx context.Context, tables []*placement.Table) error {
	for _, t := range tables {
		d := c.Plan.Statement.Dialect
		found, err := c.Session.ask(ctx, c.Snapshot.Shards, "SELECT 1 FROM "+d.QuoteTable(t.Name)+" WHERE "+d.Quote(t.Key.Name)+" IS NULL LIMIT 1", nil)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return c.Plan.Detached(t)
		}
	}
	return nil
}

// checkIndexes refuses an upsert that can meet a row by a unique index without the shard key.
func (c *Call) checkIndexes(ctx context.Context, d *cluster.Database) error {
	s := *c.Session
	s.Preparer = nil
	conn, err := s.Reach(ctx, d, txn.Writes|txn.Looks)
	if err != nil {
		return err
	}
	if err := s.takeWriteLock(ctx, d, c.Plan.Table); err != nil {
		return err
	}
	indexes, err := schema.Indexes(ctx, conn, d.Dialect, c.Plan.Table.Name)
	if err != nil {
		return d.Blame(s.Failed(ctx, d, txn.Looks, err))
	}
	var unique [][]string
	for _, index := range indexes {
		if index.Unique {
			unique = append(unique, index.Columns)
		}
	}
	return c.Plan.CheckIndexes(unique)
}
