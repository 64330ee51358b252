package db

import (
	"context"
	"database/sql"
)

// A Querier is a pool, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// EachRow scans every column of a query's rows into a Cell, and calls each with a row's cells. They are valid until it returns.
func EachRow[Cell sql.NullString | sql.RawBytes](ctx context.Context, q Querier, each func([]Cell) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	cells, targets := make([]Cell, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := each(cells); err != nil {
			return err
		}
	}
	return rows.Err()
}

// EachText calls do with each row of a query, as text and with NULL as "".
func EachText(ctx context.Context, q Querier, do func(row []string), query string, args ...any) error {
	return EachRow(ctx, q, func(cells []sql.NullString) error {
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		do(row)
		return nil
	}, query, args...)
}

// EachValue calls do with each value of a query that has one column.
func EachValue[Value any](ctx context.Context, q Querier, do func(Value), query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var value Value
		if err := rows.Scan(&value); err != nil {
			return err
		}
		do(value)
	}
	return rows.Err()
}

// Values returns those of a query that has one column.
func Values[Value any](ctx context.Context, q Querier, query string, args ...any) (values []Value, err error) {
	err = EachValue(ctx, q, func(value Value) { values = append(values, value) }, query, args...)
	return values, err
}

// Texts returns the rows of a query as text, with NULL as "".
func Texts(ctx context.Context, q Querier, query string, args ...any) (table [][]string, err error) {
	err = EachText(ctx, q, func(row []string) { table = append(table, row) }, query, args...)
	return table, err
}

// NoLimit ends a query of which no row may be missed. It overrides a limit that a MySQL session sets on every query.
const NoLimit = " LIMIT 2147483647"

// ExecAll runs some statements, up to the first that fails.
func ExecAll(ctx context.Context, q Querier, statements ...string) error {
	for _, statement := range statements {
		if _, err := q.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Background starts the statements that a process sends of its own accord, so that they can be told apart in a server's logs.
const Background = "/* gormflake resolver */ "
