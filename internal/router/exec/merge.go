package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	// DefaultMergeLimit is how many rows a merge may hold to sort or group them.
	DefaultMergeLimit = 500_000
	// headRows is how many rows of each database are read before the first is given out. An answer that ends within those has
	// then freed its connections, and has shown its errors.
	headRows = 256

	lockObstacle = "each database locks rows up to the LIMIT, which is more than are returned"
)

// A merger makes one answer of a query's several.
type merger struct {
	Call
	*plan.Merge
	limit  int64 // -1 for none
	offset int64
	// holdsLocks is true if the rows that are read stay locked.
	holdsLocks bool

	types  []cells.Type
	scales []int64
	// starts has the place of each key among the columns that the rows gain, and last the number of those.
	starts []int
}

// merger checks what can be checked without a database.
func (c Call) merger(m *plan.Merge) (*merger, error) {
	session := *c.Session // the rows may be read when the front has gone on to another statement
	c.Session = &session
	p := c.Plan
	merged := &merger{Call: c, Merge: m, limit: -1, holdsLocks: p.Locks && c.Session.Tx != nil}
	if m.Hinders(c.Session.PerParent) {
		return nil, p.CannotMerge(m.Obstacle)
	}
	for value, count := range map[*plan.Value]*int64{m.Limit: &merged.limit, m.Offset: &merged.offset} {
		if value == nil {
			continue
		}
		switch n := value.In(c.bound.Values); {
		case n.Known && n.ID >= 0:
			*count = n.ID.Int64()
		case !n.Null && (!n.Known || p.Statement.Dialect != db.SQLite): // where a negative one is none
			return nil, p.CannotMerge("its LIMIT or OFFSET is not a plain number")
		}
	}
	if c.Session.PerParent && m.Groups == nil && !m.ByID && m.Limit == nil && m.Offset == nil && p.AsksByShardKey(c.bound.Values) {
		unsorted := *m
		unsorted.Keys, unsorted.Order, merged.Merge = nil, nil, &unsorted
	}
	// A queue that skips locked rows would work only while it is nearly empty.
	if merged.holdsLocks && (merged.offset > 0 || merged.limit >= 0 && (!m.ByID || m.SkipsLocked && !c.keyed)) {
		return nil, p.CannotMerge(lockObstacle)
	}
	return merged, nil
}

// merge returns the answer of a query on several databases.
func (c Call) merge(ctx context.Context) (*answer, error) {
	if err := c.checkSpread(); err != nil {
		return nil, err
	}
	planned, err := c.mergePlan(ctx)
	if err != nil {
		return nil, err
	}
	m, err := c.merger(planned)
	if err == nil {
		err = m.learn(ctx)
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
	if errors.Is(err, errRetyped) {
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

// mayHold returns how many rows may be held. The first release held any number in an order by ID.
func (m *merger) mayHold() int64 {
	if m.ByID || len(m.Keys) == 0 {
		return math.MaxInt64 - 1
	}
	return int64(cmp.Or(m.Session.MergeLimit, DefaultMergeLimit))
}

// form returns what each database is asked.
func (m *merger) form() *plan.Form {
	form := &plan.Form{Merge: m.Merge, Limit: -1}
	m.starts = m.starts[:0]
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
	if most := m.mayHold() + 1; !m.streams() && !m.ByID && len(m.Keys) > 0 && (form.Limit < 0 || form.Limit > most) {
		form.Limit = most
	}
	form.KeepsLimit = m.Offset == nil && form.Limit == m.limit
	return form
}

// own returns how many of an answer's columns the statement itself has asked for.
func (m *merger) own(columns int) int { return columns - m.starts[len(m.Keys)] }

// cell returns a key's value in a row that still has the columns that it has gained.
func (m *merger) cell(row []any, key int) cells.Cell {
	first := m.own(len(row))
	return row[first+m.starts[key] : first+m.starts[key+1]]
}

// open sends the query, and reads the first rows of each database, or all if they cannot be streamed.
func (m *merger) open(ctx context.Context, split *plan.Split) (parts []*part, err error) {
	var held atomic.Int64
	opened := make(chan *part, len(m.databases)+shard.Slots)
	replies, err := m.each(ctx, split, func(r *reply, conn Conn, text string, args []any) error {
		p, err := openPart(ctx, r.database, conn, text, args, m.Session.Tx == nil)
		if err != nil {
			return err
		}
		opened <- p
		r.part, r.answer.columns = p, p.columns
		for p.fill(headRows); !m.streams() && p.isOpen() && held.Add(headRows) <= m.mayHold(); {
			p.fill(headRows)
		}
		return p.failure()
	})
	for _, r := range replies {
		parts = append(parts, r.part)
	}
	close(opened)
	if err != nil {
		for p := range opened {
			p.close()
		}
	}
	return parts, err
}

func (m *merger) run(ctx context.Context) (*answer, error) {
	parts, err := m.open(ctx, m.Plan.Split(m.bound, m.form(), m.gained))
	if err != nil {
		return nil, err
	}
	s := &stream{merger: m, ctx: ctx, parts: parts, skip: m.offset, left: m.limit}
	a, err := s.start()
	if err != nil || a.stream == nil {
		s.close()
	}
	return a, err
}

// lockFirstRows keeps a locking query with a LIMIT from locking that many rows in every database. It looks where the limit
// falls, outside the transaction and with no lock, and then locks only up to there. It returns nil if there is no such
// point, if rows have gone in between, or if the look would wait for a pool that the transaction itself helps to fill.
func (m merger) lockFirstRows(ctx context.Context) (*answer, error) {
	if tx := m.Session.Tx; tx != nil && slices.ContainsFunc(m.databases, func(d *cluster.Database) bool { return tx.In(d) != nil && d.IsFull() }) {
		return nil, nil
	}
	aside, cancel := m.Session.Aside(ctx)
	defer cancel()
	split, answers := m.Plan.Split(m.bound, m.form(), nil).WithoutLocks(), make([]answer, len(m.databases))
	err := new(Session).read(aside, m.databases, txn.Looks, func(i int, conn Conn) error {
		text, args := split.For(m.Snapshot.SlotsOf(m.databases[i]))
		return answers[i].read(conn.QueryContext(aside, text, args...))
	})
	seen := concat(answers).rows
	if err != nil || int64(len(seen)) <= m.limit || slices.ContainsFunc(seen, func(row []any) bool { return m.cell(row, 0)[0] == nil }) {
		return nil, ctx.Err() // the query itself meets any lasting fault
	}
	if seen, err = m.sorted(ctx, seen); err != nil {
		return nil, err
	}
	m.gained = []string{m.Plan.UpTo(m.Merge, cellID(m.cell(seen[m.limit-1], 0)[0]))}
	a, err := m.run(ctx)
	if err != nil || int64(len(a.rows)) < m.limit {
		return nil, err
	}
	return a, nil
}

// putInRowOrder gives the RETURNING of a split INSERT the order of the statement's rows, by which callers match them up.
func putInRowOrder(a *answer, order []int) {
	if len(order) != len(a.rows) { // there is no RETURNING, or a trigger has skipped rows
		return
	}
	rows, sorted := make([][]any, len(order)), slices.Sorted(slices.Values(order)) // some may have been passed over
	for i, index := range order {
		at, _ := slices.BinarySearch(sorted, index)
		rows[at] = a.rows[i]
	}
	a.rows = rows
}

// cellID returns a value that the router's own SQL has made an integer.
func cellID(cell any) sqltype.ID {
	var id sqltype.ID
	_ = id.Scan(cell) // see above
	return id
}
