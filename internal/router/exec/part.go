package exec

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/router/cluster"
)

// A part is one database's answer while it is being read. It is safe for concurrent use.
type part struct {
	database *cluster.Database
	columns  []*sql.ColumnType

	mu   sync.Mutex
	rows *sql.Rows // nil once it has ended
	read [][]any   // and not yet taken
	err  error
	// taken counts the rows that have been, and ended is closed with the rows.
	taken atomic.Int64
	ended chan struct{}
}

// openPart sends a query. With fromPool, its connection is one that others may be waiting for.
func openPart(ctx context.Context, d *cluster.Database, conn Conn, text string, args []any, fromPool bool) (*part, error) {
	rows, err := conn.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	p := &part{database: d, rows: rows, ended: make(chan struct{})}
	if p.columns, err = rows.ColumnTypes(); err != nil {
		return nil, errors.Join(err, rows.Close())
	}
	if stats := d.Pool.Stats(); fromPool && stats.MaxOpenConnections > 0 {
		go p.giveWay(stats.WaitCount)
	}
	return p, nil
}

// stallAfter is how long a part may keep a connection that is wanted, while nobody reads from it.
const stallAfter = 50 * time.Millisecond

// giveWay reads the rest into memory if the part is not being read while its pool has nothing left for someone who waits. That
// may be its own reader, with a statement for each row.
func (p *part) giveWay(waits int64) {
	ticker := time.NewTicker(stallAfter)
	defer ticker.Stop()
	for taken := int64(-1); ; {
		select {
		case <-p.ended:
			return
		case <-ticker.C:
		}
		now := p.taken.Load()
		if now == taken && p.database.IsFull() && p.database.Pool.Stats().WaitCount > waits {
			p.spill()
		}
		taken = now
	}
}

// fill reads up to so many more rows.
func (p *part) fill(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fillLocked(n)
}

func (p *part) fillLocked(n int) {
	targets := make([]any, len(p.columns))
	for ; n > 0 && p.rows != nil; n-- {
		if !p.rows.Next() {
			p.end(p.rows.Err())
			return
		}
		row, err := scanRow(p.rows, targets)
		if err != nil {
			p.end(err)
			return
		}
		p.read = append(p.read, row)
	}
}

// spill reads all the rest, which frees the connection.
func (p *part) spill() { p.fill(math.MaxInt) }

func (p *part) end(err error) {
	if p.rows != nil {
		p.err, p.rows = cmp.Or(err, p.rows.Close()), nil
		close(p.ended)
	}
}

func (p *part) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end(nil)
}

func (p *part) isOpen() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *part) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// take returns some of the next rows, or none at the end. A failure comes before the rows that were read ahead of it.
func (p *part) take() (rows [][]any, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.read) == 0 {
		p.fillLocked(headRows)
	}
	rows, p.read = p.read, nil
	p.taken.Add(int64(len(rows)))
	return rows, p.err
}
