package db

import (
	"context"
	"database/sql"
)

// LastRow returns the last row of a query as text, or nil.
func LastRow(ctx context.Context, q Querier, query string, args ...any) (last []string, err error) {
	err = EachText(ctx, q, func(row []string) { last = row }, query, args...)
	return last, err
}

// ScanRows calls scan for each row of a query.
func ScanRows(ctx context.Context, q Querier, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
