package session

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

// HeadRows is how many rows a cursor reads at a time. An answer that ends within the first of those has
// freed its connection, and has shown its errors, before any row is given out.
const HeadRows = 256

// A Cursor is one database's answer while it is being read. It is safe for concurrent use.
type Cursor struct {
	Database *cluster.Database
	Columns  []*sql.ColumnType

	width int // of the rows as the database sends them
	// narrow, if set, takes columns out of the rows that are taken.
	narrow func([][]any) error

	mu   sync.Mutex
	rows *sql.Rows // nil once it has ended
	read [][]any   // and not yet taken
	err  error
	// taken counts the rows that have been, and ended is closed with the rows.
	taken atomic.Int64
	ended chan struct{}
}

// OpenCursor sends a query.
func (s *Session) OpenCursor(ctx context.Context, d *cluster.Database, conn Conn, text string, args []any) (*Cursor, error) {
	rows, err := conn.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	c := &Cursor{Database: d, rows: rows, ended: make(chan struct{})}
	if c.Columns, err = rows.ColumnTypes(); err != nil {
		return nil, errors.Join(err, rows.Close())
	}
	c.width = len(c.Columns)
	pool := d.Pool
	if replica, is := conn.(*replicaConn); is {
		pool = replica.pool
	}
	if stats := pool.Stats(); s.Tx == nil && stats.MaxOpenConnections > 0 {
		go c.giveWay(pool, stats.WaitCount)
	}
	return c, nil
}

// stallAfter is how long a cursor may keep a connection that is wanted, while nobody reads from it.
const stallAfter = 50 * time.Millisecond

// giveWay reads the rest into memory if the cursor is not being read while its pool has nothing left for someone who waits. That
// may be its own reader, with a statement for each row.
func (c *Cursor) giveWay(pool *sql.DB, waits int64) {
	ticker := time.NewTicker(stallAfter)
	defer ticker.Stop()
	for taken := int64(-1); ; {
		select {
		case <-c.ended:
			return
		case <-ticker.C:
		}
		now := c.taken.Load()
		if now == taken && db.IsFull(pool) && pool.Stats().WaitCount > waits {
			c.spill()
		}
		taken = now
	}
}

// Fill reads up to so many more rows.
func (c *Cursor) Fill(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fillLocked(n)
}

func (c *Cursor) fillLocked(n int) {
	targets := make([]any, c.width)
	for ; n > 0 && c.rows != nil; n-- {
		if !c.rows.Next() {
			c.end(c.rows.Err())
			return
		}
		row, err := scanRow(c.rows, targets)
		if err != nil {
			c.end(err)
			return
		}
		c.read = append(c.read, row)
	}
}

// spill reads all the rest, which frees the connection.
func (c *Cursor) spill() { c.Fill(math.MaxInt) }

func (c *Cursor) end(err error) {
	if c.rows != nil {
		c.err, c.rows = cmp.Or(err, c.rows.Close()), nil
		close(c.ended)
	}
}

// Close frees the connection.
func (c *Cursor) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(nil)
}

// IsOpen reports whether there may be rows that have not been read.
func (c *Cursor) IsOpen() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// Failure returns the error that has ended it, if any.
func (c *Cursor) Failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Take returns some of the next rows, or none at the end. A failure comes before the rows that were read ahead of it.
func (c *Cursor) Take() (rows [][]any, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.read) == 0 {
		c.fillLocked(HeadRows)
	}
	rows, c.read = c.read, nil
	c.taken.Add(int64(len(rows)))
	if c.narrow != nil && c.err == nil {
		c.err = c.narrow(rows)
	}
	return rows, c.err
}

// BeforeNext has some cursors read to their end before the session's next statement, which needs the same connections.
func (s *Session) BeforeNext(cursors []*Cursor) {
	spill := func() {
		for _, c := range cursors {
			c.spill()
		}
	}
	for _, c := range cursors {
		switch {
		case s.Tx != nil:
			s.Tx.Streaming(c.Database, spill)
		case s.Link != nil && s.Link.Holds(c.Database):
			s.Link.Streaming(spill)
		}
	}
}
