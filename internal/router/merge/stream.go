package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
)

// A stream merges the parts of an answer as they are read. Each database has sorted its own.
type stream struct {
	*merger
	ctx   context.Context
	parts []*session.Cursor
	// heads has the next rows of each part that has more, in the order of their first.
	heads []head
	// inMemory has all the rows that are left, once they have had to be sorted in memory.
	inMemory   [][]any
	skip, left int64 // left is -1 for no limit
}

type head struct {
	part   *session.Cursor
	rows   [][]any
	values []cells.Value // of the first row
}

// start returns the answer, with all its rows if the parts have ended or need sorting, and otherwise with the stream.
func (s *stream) start() (*session.Answer, error) {
	if err := s.checkTypes(s.parts); err != nil {
		return nil, err
	}
	a := new(session.Answer)
	isOpen := slices.ContainsFunc(s.parts, (*session.Cursor).IsOpen)
	for _, p := range s.parts {
		rows, err := s.take(p)
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 && s.marksEnd() && fmt.Sprintf("%s", rows[0][s.ownColumns(len(p.Columns))]) != endMark {
			return nil, session.ErrAgain
		}
		if a.Columns == nil || s.heads == nil && rows != nil { // SQLite knows a column's type only where it has a row
			a.Columns = p.Columns[:s.ownColumns(len(p.Columns))]
		}
		if rows != nil {
			s.heads = append(s.heads, head{part: p, rows: rows})
		}
	}
	if isOpen && s.streams() && s.sortHeads() {
		a.Stream = s
		s.Session.BeforeNext(s.parts)
		return a, nil
	}
	most := s.mayHold()
	if !isOpen && s.streams() { // a longer answer would have been streamed, so this one is not refused
		most = math.MaxInt64
	}
	err := s.sortInMemory(most)
	for err == nil {
		var row []any
		row, err = s.Next()
		if err == nil {
			a.Rows = append(a.Rows, row)
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return nil, err
	case s.holdsLocks && s.SkipsLocked && len(s.inMemory) > 0:
		return nil, s.Plan.CannotMerge(lockObstacle)
	}
	return a, nil
}

// take returns some of a part's next rows, or none at its end.
func (s *stream) take(p *session.Cursor) ([][]any, error) {
	rows, err := p.Take()
	if err != nil {
		s.Session.Saw(p.Database, err)
		return nil, p.Database.Blame(err)
	}
	return rows, s.checkWeights(rows)
}

// sortHeads puts the heads in order. It is false if one has text, which only a database can compare.
func (s *stream) sortHeads() bool {
	for i := range s.heads {
		if !s.readValues(&s.heads[i]) {
			return false
		}
	}
	slices.SortStableFunc(s.heads, func(a, b head) int { return s.compare(a.values, b.values) })
	return true
}

// readValues reads the values by which a head's first row is sorted. It is false if one of them is text.
func (s *stream) readValues(h *head) bool {
	h.values = h.values[:0]
	for _, o := range s.Order {
		t, c := s.types[o.By.Index], s.cell(h.rows[0], o.By.Index)
		if _, isText := t.Text(c); isText {
			return false
		}
		h.values = append(h.values, t.Value(c))
	}
	return true
}

// sortInMemory reads all that is left, and sorts or groups it in memory.
func (s *stream) sortInMemory(most int64) (err error) {
	var rows [][]any
	slices.SortStableFunc(s.heads, func(a, b head) int { return slices.Index(s.parts, a.part) - slices.Index(s.parts, b.part) })
	for _, h := range s.heads {
		for some := h.rows; some != nil; {
			rows = append(rows, some...)
			if int64(len(rows)) > most {
				return s.Plan.TooMany(int(most))
			}
			if some, err = s.take(h.part); err != nil {
				return err
			}
		}
	}
	s.heads = nil
	if s.Groups != nil {
		s.inMemory, err = s.grouped(s.ctx, rows)
	} else {
		s.inMemory, err = s.sorted(s.ctx, rows)
	}
	return err
}

// Next returns the answer's next row, which may still have the columns that it has gained, or io.EOF.
func (s *stream) Next() ([]any, error) {
	for s.left != 0 {
		row, err := s.first()
		if err != nil {
			return nil, err
		}
		s.skip--
		if s.skip < 0 {
			s.skip, s.left = 0, max(s.left-1, -1)
			return row, nil
		}
	}
	return nil, io.EOF
}

// first takes the row that comes first.
func (s *stream) first() (row []any, err error) {
	if len(s.heads) == 0 {
		if len(s.inMemory) == 0 {
			return nil, io.EOF
		}
		row, s.inMemory = s.inMemory[0], s.inMemory[1:]
		return row, nil
	}
	h := s.heads[0]
	row, h.rows = h.rows[0], h.rows[1:]
	if len(h.rows) == 0 {
		if h.rows, err = s.take(h.part); err != nil {
			return nil, err
		}
	}
	if h.rows == nil {
		s.heads = s.heads[1:]
		return row, nil
	}
	s.heads[0] = h
	if !s.readValues(&s.heads[0]) {
		return row, s.sortInMemory(s.mayHold())
	}
	// Rows that tie keep the order of their databases, as in memory, so that pages agree.
	h = s.heads[0]
	at, _ := slices.BinarySearchFunc(s.heads[1:], h, func(a, b head) int {
		return cmp.Or(s.compare(a.values, b.values), cluster.Compare(a.part.Database, b.part.Database))
	})
	copy(s.heads, s.heads[1:at+1])
	s.heads[at] = h
	return row, nil
}

// Close frees the connections.
func (s *stream) Close() {
	for _, p := range s.parts {
		p.Close()
	}
}
