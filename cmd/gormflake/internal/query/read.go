package query

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/sqltype"
)

// Read runs a query in read-only transactions, which are never committed, and gives its rows to use as they come.
func (c *Cluster) Read(ctx context.Context, text string, args []any, use func(*sql.Rows) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := c.session
	s.Tx = new(txn.Tx)
	s.Tx.Init(ctx, s.TxOptions(&sql.TxOptions{ReadOnly: true}))
	defer func() { _ = s.Tx.Rollback() }() // there is nothing to lose

	var rows *sql.Rows
	err := c.router.Send(ctx, func(ctx context.Context) (_ string, err error) {
		call := c.router.Unread(&s, text, args) // the router need not judge what one database only reads
		if s.Pinned == nil {
			if call, err = c.router.Route(ctx, &s, text, args); err != nil {
				return text, err
			}
		}
		rows, err = call.Query(ctx)
		return text, err
	})
	if err != nil {
		return adviseWrite(err)
	}
	defer rows.Close()
	if err := cmp.Or(use(rows), rows.Err()); err != nil {
		err = s.Explain(err)
		cancel() // or closing the rows would read all that are left
		return adviseWrite(err)
	}
	return nil
}

// Query is Read for a user's statement, which may not be a query.
func (c *Cluster) Query(ctx context.Context, text string, use func(*sql.Rows) error) error {
	p := c.router.Plan(text)
	if err := cmp.Or(checkStatement(p.Statement), checkReads(p)); err != nil {
		return err
	}
	return c.Read(ctx, text, nil, use)
}

func adviseWrite(err error) error {
	const inReadOnlyTransaction = 1792
	var state interface{ SQLState() string }
	if db.MySQLNumber(err) == inReadOnlyTransaction || errors.As(err, &state) && state.SQLState() == "25006" {
		return fmt.Errorf("%w. The statement needs --write", err)
	}
	return err
}

// sharded returns a table as it is on record, or nil if it is not sharded.
func (c *Cluster) sharded(table string) *placement.Table {
	if t, match := c.router.Snapshot().Tables.Named(table); match == placement.Sharded {
		return t
	}
	return nil
}

// EachID calls do with each value of a column that is not NULL. The default column is the shard key, or id.
func (c *Cluster) EachID(ctx context.Context, table, column string, do func(sqltype.ID)) error {
	if t := c.sharded(table); t != nil {
		column = cmp.Or(column, t.Key.Name)
	}
	d := c.router.Snapshot().Home.Dialect
	text := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IS NOT NULL", d.Quote(cmp.Or(column, "id")), d.QuoteTable(table))
	return c.Read(ctx, text, nil, func(rows *sql.Rows) error {
		for rows.Next() {
			var id sqltype.ID
			if err := rows.Scan(&id); err != nil {
				return err
			}
			do(id)
		}
		return nil
	})
}
