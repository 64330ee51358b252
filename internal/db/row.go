package db

import "context"

// LastRow returns the last row of a query as text, or nil.
func LastRow(ctx context.Context, q Querier, query string, args ...any) (last []string, err error) {
	err = EachText(ctx, q, func(row []string) { last = row }, query, args...)
	return last, err
}
