// Package merge makes one answer of those that several databases give to a query: it sorts, groups and cuts their rows as
// one database would have.
package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// defaultLimit is how many rows a merge may hold to sort or group them.
	defaultLimit = 500_000

	lockObstacle = "each database locks rows up to the LIMIT, which is more than are returned"
)

// A merger makes one answer of a query's several.
type merger struct {
	session.Statement
	*plan.Merge
	memory *Memory
	limit  int64 // -1 for none
	offset int64
	// holdsLocks is true if the rows that are read stay locked.
	holdsLocks bool

	types  []cells.Type
	scales []int64
	// collations has those of the keys that are sorted by their weights.
	collations map[int]string
	zone       zone
	// starts has the place of each key among the columns that the rows gain, and last the number of those.
	starts []int
}

// newMerger checks all that can be checked without a row.
func newMerger(ctx context.Context, c session.Statement) (*merger, error) {
	own := *c.Session // the rows may be read when the front has gone on to another statement
	c.Session = &own
	p := c.Plan
	merged := &merger{Statement: c, limit: -1, holdsLocks: p.Locks && c.Session.Tx != nil}
	m, err := merged.planned(ctx)
	if err != nil {
		return nil, err
	}
	merged.Merge = m
	if m.Hinders(c.Session.PerParent) {
		return nil, p.CannotMerge(m.Obstacle)
	}
	for value, count := range map[*plan.Value]*int64{m.Limit: &merged.limit, m.Offset: &merged.offset} {
		if value == nil {
			continue
		}
		switch n := value.In(c.Bound.Values); {
		case n.Known && n.ID >= 0:
			*count = n.ID.Int64()
		case !n.Null && (!n.Known || p.Statement.Dialect != db.SQLite): // where a negative one is none
			return nil, p.CannotMerge("its LIMIT or OFFSET is not a plain number")
		}
	}
	if c.Session.PerParent && m.Groups == nil && !m.ByID && m.Limit == nil && m.Offset == nil && p.AsksByShardKey(c.Bound.Values) {
		unsorted := *m
		unsorted.Keys, unsorted.Order, merged.Merge = nil, nil, &unsorted
	}
	// A queue that skips locked rows would work only while it is nearly empty.
	if merged.holdsLocks && (merged.offset > 0 || merged.limit >= 0 && (!m.ByID || m.SkipsLocked && !c.Keyed)) {
		return nil, p.CannotMerge(lockObstacle)
	}
	return merged, nil
}

// Check says why a query's answers could not be merged. It cannot foresee a refusal that depends on the rows.
func Check(ctx context.Context, c session.Statement) error {
	m, err := newMerger(ctx, c)
	if err != nil || c.Session.Tx != nil && c.Plan.Statement.Dialect.AbortsOnError() { // where a question that fails would end the transaction
		return err
	}
	return m.checkScalars(ctx)
}

// Query returns the answer of a query on several databases.
func Query(ctx context.Context, c session.Statement, memory *Memory) (*session.Answer, error) {
	m, err := newMerger(ctx, c)
	if err == nil {
		m.memory = memory
		err = m.explain(m.learn(ctx))
	}
	if err != nil {
		return nil, err
	}
	if m.holdsLocks && m.limit > 0 && !m.SkipsLocked {
		if a, err := m.lockFirstRows(ctx); a != nil || err != nil {
			return a, err
		}
	}
	a, err := m.run(ctx)
	if errors.Is(err, errRetyped) || errors.Is(err, errNoWeight) {
		m.stopUsingWeights()
		a, err = m.run(ctx)
	}
	if errors.Is(err, errRetyped) {
		return nil, c.Plan.CannotMerge("the databases give it values of different types")
	}
	if db.IsUngrouped(err) && m.Groups == nil && len(m.Keys) > 0 && m.Plan.Statement.Body.(*sqlparse.Query).Selects[0].Group == nil { // PostgreSQL reads t.count as count(t)
		return nil, fmt.Errorf("%w (%w)", c.Plan.CannotMerge("it seems to call an aggregate"), err)
	}
	return a, err
}

// streams reports whether rows can be given out before all have been read, as far as the types say.
func (m *merger) streams() bool {
	return m.Groups == nil && !m.holdsLocks && !slices.ContainsFunc(m.types, func(t cells.Type) bool { return t.Form == cells.Ranked })
}

// mayHold returns how many rows may be held.
func (m *merger) mayHold() int64 { return int64(cmp.Or(m.Session.MergeLimit, defaultLimit)) }

// endMark is a value that follows the statement's own columns.
const endMark = "gormflake_end"

// marksEnd reports whether the rows need that mark. A connection to SQLite learns of a new column only as it reads the first row, when its
// driver has already listed the columns. A * then pushes the later values out of their places.
func (m *merger) marksEnd() bool {
	s := m.Plan.Statement
	return s.Dialect == db.SQLite && slices.ContainsFunc(s.Body.(*sqlparse.Query).Selects[0].Items, func(item sqlparse.Item) bool { return item.Expr.Kind == sqlparse.Star })
}

// form returns what each database is asked.
func (m *merger) form() *plan.Form {
	form := &plan.Form{Merge: m.Merge, Limit: -1}
	m.starts = m.starts[:0]
	if m.marksEnd() {
		form.Columns = append(form.Columns, plan.SQL("'"+endMark+"'"))
	}
	for i, k := range m.Keys {
		m.starts = append(m.starts, len(form.Columns))
		for _, template := range m.types[i].Columns {
			form.Columns = append(form.Columns, k.Expr.In(template))
		}
	}
	m.starts = append(m.starts, len(form.Columns))
	if m.limit >= 0 && m.Groups == nil {
		form.Limit = m.limit + min(m.offset, math.MaxInt64-m.limit)
	}
	if most := min(m.mayHold(), math.MaxInt64-1) + 1; !m.streams() && !m.ByID && len(m.Keys) > 0 && (form.Limit < 0 || form.Limit > most) {
		form.Limit = most
	}
	form.KeepsLimit = m.Offset == nil && form.Limit == m.limit
	return form
}

// ownColumns returns how many of an answer's columns the statement itself has asked for.
func (m *merger) ownColumns(columns int) int { return columns - m.starts[len(m.Keys)] }

// cell returns a key's value in a row that still has the columns that it has gained.
func (m *merger) cell(row []any, key int) cells.Cell {
	first := m.ownColumns(len(row))
	return row[first+m.starts[key] : first+m.starts[key+1]]
}

// open sends the query, and reads the first rows of each database, or all if they cannot be streamed.
func (m *merger) openParts(ctx context.Context, split *plan.Split) (parts []*session.Cursor, err error) {
	var held atomic.Int64
	var mu sync.Mutex
	var opened []*session.Cursor // with those of replicas that have failed
	replies, err := m.Each(ctx, split, func(r *session.Reply, conn session.Conn, text string, args []any) error {
		p, err := m.Session.OpenCursor(ctx, r.Database, conn, text, args)
		if err != nil {
			return err
		}
		mu.Lock()
		opened = append(opened, p)
		mu.Unlock()
		r.Cursor, r.Answer.Columns = p, p.Columns
		for p.Fill(session.HeadRows); !m.streams() && p.IsOpen() && held.Add(session.HeadRows) <= m.mayHold(); {
			p.Fill(session.HeadRows)
		}
		return p.Failure()
	})
	for _, r := range replies {
		parts = append(parts, r.Cursor)
	}
	for _, p := range opened {
		if err != nil || !slices.Contains(parts, p) {
			p.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	m.DropAddedColumns(replies)
	return parts, nil
}

func (m *merger) run(ctx context.Context) (*session.Answer, error) {
	parts, err := m.openParts(ctx, m.Plan.Split(m.Bound, m.form(), m.Conditions))
	if err != nil {
		return nil, m.explain(err)
	}
	s := &stream{merger: m, ctx: ctx, parts: parts, skip: m.offset, left: m.limit}
	a, err := s.start()
	if err != nil || a.Stream == nil {
		s.Close()
	}
	return a, err
}

// lockFirstRows keeps a locking query with a LIMIT from locking that many rows in every database. It looks where the limit
// falls, outside the transaction and with no lock, and then locks only up to there. It returns nil if there is no such
// point, if rows have gone in between, or if the look would wait for a pool that the transaction itself helps to fill.
func (m merger) lockFirstRows(ctx context.Context) (*session.Answer, error) {
	form := m.form()
	form.Unlocked = true
	split := m.Plan.Split(m.Bound, form, nil)
	seen := m.Session.AskOutside(ctx, m.Databases, func(d *cluster.Database) (string, []any) { return split.For(m.Snapshot.SlotsOf(d)) })
	if int64(len(seen)) <= m.limit || slices.ContainsFunc(seen, func(row []any) bool { return m.cell(row, 0)[0] == nil }) {
		return nil, ctx.Err() // the query itself meets any lasting fault
	}
	seen, err := m.sorted(ctx, seen)
	if err != nil {
		return nil, err
	}
	m.Conditions = []string{m.Plan.UpTo(m.Merge, session.Integer(m.cell(seen[m.limit-1], 0)[0]))}
	a, err := m.run(ctx)
	if err != nil || int64(len(a.Rows)) < m.limit {
		return nil, err
	}
	return a, nil
}
