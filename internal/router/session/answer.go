package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"math"

	"github.com/gormflake/gormflake/sqltype"
)

// An Answer is a result set that the router has put together. The fronts want a *sql.Rows, which only a driver can make, so an answer
// is also a database/sql driver that has one connection and gives itself for any query.
type Answer struct {
	Columns []*sql.ColumnType
	Rows    [][]any
	// Stream is set instead, if the rows are read as they are asked for.
	Stream Stream
	err    error
}

// A Stream gives the rows of an answer one by one.
type Stream interface {
	// Next returns io.EOF after the last. A row may have further values after those of the columns.
	Next() ([]any, error)
	Close()
}

// Read takes all the rows of a query.
func (a *Answer) Read(rows *sql.Rows, err error) error { return a.read(rows, err, math.MaxInt) }

// ReadFirst takes only the first.
func (a *Answer) ReadFirst(rows *sql.Rows, err error) error { return a.read(rows, err, 1) }

func (a *Answer) read(rows *sql.Rows, err error, limit int) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	a.Rows = nil // of a replica that has failed halfway
	if a.Columns, err = rows.ColumnTypes(); err != nil {
		return err
	}
	targets := make([]any, len(a.Columns))
	for ; limit > 0 && rows.Next(); limit-- {
		row, err := scanRow(rows, targets)
		if err != nil {
			return err
		}
		a.Rows = append(a.Rows, row)
	}
	return cmp.Or(rows.Err(), rows.Close())
}

// scanRow returns the current row. Targets is room for one pointer to each column.
func scanRow(rows *sql.Rows, targets []any) ([]any, error) {
	row := make([]any, len(targets))
	for i := range row {
		targets[i] = &row[i]
	}
	return row, rows.Scan(targets...)
}

// Concat puts the rows of several answers one after another.
func Concat(answers []Answer) *Answer {
	all := new(Answer)
	for _, a := range answers {
		// SQLite knows a column's type only where it has a row.
		if all.Columns == nil || len(all.Rows) == 0 {
			all.Columns = a.Columns
		}
		all.Rows = append(all.Rows, a.Rows...)
	}
	return all
}

// Refusing returns a pool on which every statement fails with an error.
func Refusing(err error) *sql.DB { return sql.OpenDB(answerConn{&Answer{err: err}}) }

// ErrorRow returns a row that has an error.
func ErrorRow(err error) *sql.Row {
	return (&Answer{err: err}).Row(context.Background())
}

// Closing a *sql.DB leaves the rows that are open readable, and ends its goroutine.

// Replay returns the answer as the rows of a query.
func (a *Answer) Replay(ctx context.Context) (*sql.Rows, error) {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	rows, err := db.QueryContext(ctx, "")
	if err != nil {
		a.close()
	}
	return rows, err
}

// Row returns its first row.
func (a *Answer) Row(ctx context.Context) *sql.Row {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	row := db.QueryRowContext(ctx, "")
	if row.Err() != nil {
		a.close()
	}
	return row
}

func (a *Answer) close() {
	if a.Stream != nil {
		a.Stream.Close()
	}
}

type answerConn struct{ answer *Answer }

func (c answerConn) Connect(context.Context) (driver.Conn, error) { return c, c.answer.err }
func (c answerConn) Open(string) (driver.Conn, error)             { return c, c.answer.err }
func (c answerConn) Driver() driver.Driver                        { return c }
func (answerConn) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (answerConn) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (answerConn) Close() error                                   { return nil }

func (c answerConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return answerRows{ColumnTypes(c.answer.Columns), c.answer}, nil
}

type answerRows struct {
	ColumnTypes
	answer *Answer
}

func (r answerRows) Next(values []driver.Value) (err error) {
	var row []any
	switch a := r.answer; {
	case a.Stream != nil:
		row, err = a.Stream.Next()
	case len(a.Rows) == 0:
		err = io.EOF
	default:
		row, a.Rows = a.Rows[0], a.Rows[1:]
	}
	for i := 0; err == nil && i < len(values); i++ {
		values[i] = row[i]
	}
	return err
}

func (r answerRows) Close() error {
	r.answer.close()
	return nil
}

// NoRows returns an empty result, with no columns.
func NoRows(ctx context.Context) (*sql.Rows, error) { return new(Answer).Replay(ctx) }

// Integer returns a value that the router's own SQL has made an integer.
func Integer(cell any) sqltype.ID {
	var id sqltype.ID
	_ = id.Scan(cell) // see above
	return id
}
