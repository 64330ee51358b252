package route

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// An answer is a result set in memory. GORM wants a *sql.Rows, which only a driver can make, so an answer
// is also a database/sql driver that has one connection and gives itself for any query.
type answer struct {
	columns []*sql.ColumnType
	rows    [][]any
	err     error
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
		row := make([]any, len(targets))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		a.rows = append(a.rows, row)
	}
	return rows.Err()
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

func errorRow(err error) *sql.Row {
	return (&answer{err: err}).QueryRowContext(context.Background(), "")
}

// Closing a *sql.DB leaves the rows that are open readable, and ends its goroutine.

func (a *answer) QueryContext(ctx context.Context, _ string, _ ...any) (*sql.Rows, error) {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	return db.QueryContext(ctx, "")
}

func (a *answer) QueryRowContext(ctx context.Context, _ string, _ ...any) *sql.Row {
	db := sql.OpenDB(answerConn{a})
	defer db.Close()
	return db.QueryRowContext(ctx, "")
}

type answerConn struct{ answer *answer }

func (c answerConn) Connect(context.Context) (driver.Conn, error) { return c, c.answer.err }
func (c answerConn) Open(string) (driver.Conn, error)             { return c, c.answer.err }
func (c answerConn) Driver() driver.Driver                        { return c }
func (answerConn) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (answerConn) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (answerConn) Close() error                                   { return nil }

func (c answerConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return &answerRows{c.answer.columns, c.answer.rows}, nil
}

type answerRows struct {
	columns []*sql.ColumnType
	left    [][]any
}

func (r *answerRows) Columns() []string {
	names := make([]string, len(r.columns))
	for i, column := range r.columns {
		names[i] = column.Name()
	}
	return names
}

func (r *answerRows) Next(values []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	for i := range values {
		values[i] = r.left[0][i]
	}
	r.left[0], r.left = nil, r.left[1:]
	return nil
}

func (*answerRows) Close() error                              { return nil }
func (r *answerRows) ColumnTypeScanType(i int) reflect.Type   { return r.columns[i].ScanType() }
func (r *answerRows) ColumnTypeDatabaseTypeName(i int) string { return r.columns[i].DatabaseTypeName() }
func (r *answerRows) ColumnTypeNullable(i int) (bool, bool)   { return r.columns[i].Nullable() }
