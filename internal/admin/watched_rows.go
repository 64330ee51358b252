package admin

import (
	"bytes"
	"context"
	"database/sql/driver"
	"io"
	"slices"
	"time"
)

// No heartbeat can be sent before an answer has been read to its end, and a server that has put the last row into the network's
// buffers counts the session as silent. So the rest of an answer that is being used slowly is read into memory.
//
// aheadBytes bounds that. It is more than those buffers hold.
const aheadBytes = 16 << 20

// While the server waits for an unhurried session, a row of more than largeRow bytes is neither copied nor read past.
const largeRow = 1 << 20

type watchedRows struct {
	session *watchedSession
	ctx     context.Context
	release func()
	columns []string
	opened  time.Time

	// These need the session's mu.
	inner     driver.Rows
	ahead     [][]driver.Value
	aheadSize int
	err       error  // what follows the last row, once that is known
	current   []byte // the bytes of the row that is in use, since reading ahead overwrites the driver's
	held      bool   // the row in use is such a large one
}

func (s *watchedSession) query(ctx context.Context, send func(context.Context) (driver.Rows, error)) (_ driver.Rows, err error) {
	r := &watchedRows{session: s, ctx: ctx}
	r.release, err = s.start(ctx, func(ctx context.Context) (err error) {
		if r.inner, err = send(ctx); err == nil {
			r.columns, r.opened, s.rows = r.inner.Columns(), time.Now(), r
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *watchedRows) Columns() []string { return r.columns }

// ColumnTypeDatabaseTypeName is all that is ever asked of a column.
func (r *watchedRows) ColumnTypeDatabaseTypeName(index int) string {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	if typed, ok := r.inner.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return typed.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *watchedRows) Next(row []driver.Value) error {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	r.held = false
	if len(r.ahead) > 0 {
		copy(row, r.ahead[0])
		r.held = r.holds(row)
		r.ahead[0], r.ahead, r.aheadSize = nil, r.ahead[1:], r.aheadSize-sizeOf(row)
		return nil
	}
	if !r.read(row) {
		return r.err
	}
	if r.held = r.holds(row); r.held {
		return nil
	}
	r.current = slices.Grow(r.current[:0], bytesOf(row))
	for i, value := range row {
		if b, ok := value.([]byte); ok && len(b) > 0 {
			r.current = append(r.current, b...)
			row[i] = r.current[len(r.current)-len(b) : len(r.current) : len(r.current)]
		}
	}
	return nil
}

func (r *watchedRows) holds(row []driver.Value) bool {
	return r.session.unhurried.Load() && sizeOf(row) > largeRow
}

// read gets the driver's next row, or ends the answer.
func (r *watchedRows) read(row []driver.Value) bool {
	if r.err != nil {
		return false
	}
	err := r.inner.Next(row)
	if err == nil {
		r.session.heard.Store(true)
		return true
	}
	complete := err == io.EOF //nolint:errorlint // a wrapped one is that of a broken connection
	if !complete {
		err = r.session.note(r.ctx, err)
	}
	r.err = err
	if failed := r.finish(); failed != nil && complete {
		r.err = failed
	}
	return false
}

func (r *watchedRows) readAhead() {
	for !r.held && r.aheadSize < aheadBytes && time.Since(r.opened) >= beatEvery {
		row := make([]driver.Value, len(r.columns))
		if !r.read(row) {
			return
		}
		for i, value := range row {
			if b, ok := value.([]byte); ok {
				row[i] = bytes.Clone(b)
			}
		}
		r.ahead, r.aheadSize = append(r.ahead, row), r.aheadSize+sizeOf(row)
	}
}

func bytesOf(row []driver.Value) (size int) {
	for _, value := range row {
		b, _ := value.([]byte)
		size += len(b)
	}
	return size
}

func sizeOf(row []driver.Value) int {
	const overhead = 40
	size := bytesOf(row)
	for _, value := range row {
		text, _ := value.(string)
		size += overhead + len(text)
	}
	return size
}

// finish frees the session for other statements.
func (r *watchedRows) finish() error {
	if r.session.rows != r {
		return nil
	}
	r.session.rows = nil
	return r.session.note(r.ctx, r.session.unlessLost(r.inner.Close))
}

func (r *watchedRows) Close() error {
	defer r.release()
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	return r.finish()
}
