package exec

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
)

// An answer is a result set that the router has put together. The fronts want a *sql.Rows, which only a driver can make, so an answer
// is also a database/sql driver that has one connection and gives itself for any query.
type answer struct {
	columns []*sql.ColumnType
	rows    [][]any
	// stream is set instead, if the rows are read as they are asked for.
	stream *stream
	err    error
}

func (a *answer) read(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	if a.columns, err = rows.ColumnTypes(); err != nil {
		return err
	}
	targets := make([]any, len(a.columns))
	for rows.Next() {
		row, err := scanRow(rows, targets)
		if err != nil {
			return err
		}
		a.rows = append(a.rows, row)
	}
	return rows.Err()
}

// scanRow returns the current row. Targets is room for one pointer to each column.
func scanRow(rows *sql.Rows, targets []any) ([]any, error) {
	row := make([]any, len(targets))
	for i := range row {
		targets[i] = &row[i]
	}
	return row, rows.Scan(targets...)
}

func concat(answers []answer) *answer {
	all := new(answer)
	for _, a := range answers {
		// SQLite knows a column's type only where it has a row.
		if all.columns == nil || len(all.rows) == 0 {
			all.columns = a.columns
		}
		all.rows = append(all.rows, a.rows...)
	}
	return all
}

// Refusing returns a pool on which every statement fails with an error.
func Refusing(err error) *sql.DB { return sql.OpenDB(answerConn{&answer{err: err}}) }

// ErrorRow returns a row that has an error.
func ErrorRow(err error) *sql.Row {
	return (&answer{err: err}).row(context.Background())
}

// Closing a *sql.DB leaves the rows that are open readable, and ends its goroutine.

func (a *answer) replay(ctx context.Context) (*sql.Rows, error) {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	rows, err := db.QueryContext(ctx, "")
	if err != nil {
		a.close()
	}
	return rows, err
}

func (a *answer) row(ctx context.Context) *sql.Row {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	row := db.QueryRowContext(ctx, "")
	if row.Err() != nil {
		a.close()
	}
	return row
}

func (a *answer) close() {
	if a.stream != nil {
		a.stream.close()
	}
}

type answerConn struct{ answer *answer }

func (c answerConn) Connect(context.Context) (driver.Conn, error) { return c, c.answer.err }
func (c answerConn) Open(string) (driver.Conn, error)             { return c, c.answer.err }
func (c answerConn) Driver() driver.Driver                        { return c }
func (answerConn) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (answerConn) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (answerConn) Close() error                                   { return nil }

func (c answerConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return answerRows{ColumnTypes(c.answer.columns), c.answer}, nil
}

type answerRows struct {
	ColumnTypes
	answer *answer
}

func (r answerRows) Next(values []driver.Value) (err error) {
	var row []any
	switch a := r.answer; {
	case a.stream != nil:
		row, err = a.stream.next()
	case len(a.rows) == 0:
		err = io.EOF
	default:
		row, a.rows = a.rows[0], a.rows[1:]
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
func NoRows(ctx context.Context) (*sql.Rows, error) { return new(answer).replay(ctx) }
