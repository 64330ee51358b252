package router

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// nameColumns returns an INSERT that has no list of columns with one, or "" if its values do not fit the table. It asks each time, since
// a list from before a schema change would put values in other columns without any error. It asks the database that is likely to get the row.
func (c *Call) nameColumns(ctx context.Context) (string, error) {
	t, d := c.Plan.Table, cmp.Or(c.Session.Pinned, c.Snapshot.Owner(c.Plan.LikelyKey(c.Args)))
	asking := c.Statement
	columns, err := session.ReadCatalog(ctx, &asking, d, func(ctx context.Context, q db.Querier) ([]*schema.Column, error) {
		return schema.HandleOf(q, d.Dialect, t.Name).Columns(ctx)
	})
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(columns, func(column *schema.Column) bool { return t.Key.Is(column.Name) }) {
		// The table is missing or has moved. The error of a query says which, and has a move followed.
		_, err := c.Session.Peek(ctx, []*cluster.Database{d}, "SELECT t."+d.Dialect.Quote(t.Key.Name)+" FROM "+d.Dialect.QuoteTable(t.Name)+" t WHERE 1 = 0", nil)
		return "", err
	}
	return c.Plan.WithColumns(columns), nil
}

// routeInsert routes an INSERT by its text.
func (c *Call) routeInsert(ctx context.Context) error {
	s, t := c.Session, c.Plan.Table
	rows := session.NewRows{Session: s, Snapshot: c.Snapshot, Table: t}
	strays := false
	for _, written := range c.Plan.Rows {
		var err error
		switch row := written.In(c.Bound.Values); {
		case !c.isInCharge() && !row.Key.Known, s.Pinned == nil || row.Key.Known && (!t.HasID() || row.ID.ID > t.Floor):
			err = rows.Add(row)
		case row.Key.Known: // the application has taken charge of the IDs, as when it loads rows from before a migration
			strays = strays || !row.ID.Known || shard.Slot(row.ID.ID) != shard.Slot(row.Key.ID)
			err = rows.Place(row.Key.ID)
		default:
			strays = true
		}
		if err != nil {
			return err
		}
	}
	if strays && t.HasID() && !t.Strays {
		ctx, cancel := s.Aside(ctx)
		defer cancel()
		if err := s.Records().MarkStrays(ctx, *t); err != nil {
			return err
		}
	}
	c.Slots = rows.Slots()
	if s.Pinned == nil {
		if err := c.routeBySlots(ctx); err != nil {
			return err
		}
	}
	if c.Databases != nil || c.Plan.Claims != nil {
		kept := rows
		c.NewRows = &kept
	}
	if c.Databases != nil {
		if err := c.checkSpread(); err != nil {
			return err
		}
	}
	return rows.CheckOldIDs(ctx)
}

// insertResult gives a split INSERT the last insert ID that one database would have given: none, or the ID of its last
// row. Any other comes from one database's own counter, and says nothing of the rest.
func (c *Call) insertResult(replies []session.Reply) sql.Result {
	total, last := rowsAffected(replies), len(c.Plan.Rows)-1
	at := slices.IndexFunc(replies, func(r session.Reply) bool { return slices.Contains(r.Rows, last) })
	if at < 0 { // it was passed over
		return inserted{total, 0}
	}
	id, err := replies[at].Result.LastInsertId()
	if keys := c.Plan.Rows[last].In(c.Bound.Values); err != nil || !slices.Contains([]sqltype.ID{0, keys.Key.ID, keys.ID.ID}, sqltype.ID(id)) {
		return total
	}
	return inserted{total, id}
}

type inserted struct {
	rowsAffected
	id int64
}

func (r inserted) LastInsertId() (int64, error) { return r.id, nil }

// putInRowOrder gives the RETURNING of a split INSERT the order of the statement's rows, by which callers match them up.
func putInRowOrder(a *session.Answer, order []int) {
	if len(order) != len(a.Rows) { // there is no RETURNING, or a trigger has skipped rows
		return
	}
	rows, sorted := make([][]any, len(order)), slices.Sorted(slices.Values(order)) // some may have been passed over
	for i, index := range order {
		at, _ := slices.BinarySearch(sorted, index)
		rows[at] = a.Rows[i]
	}
	a.Rows = rows
}

// checkIndexes refuses an upsert that can meet a row by a unique index without the shard key.
func (c *Call) checkIndexes(ctx context.Context, d *cluster.Database) error {
	s := *c.Session
	s.Preparer = nil
	conn, err := s.Reach(ctx, d, txn.Writes|txn.Looks)
	if err != nil {
		return err
	}
	if err := s.TakeWriteLock(ctx, d, c.Plan.Table.Name); err != nil {
		return err
	}
	indexes, err := schema.Indexes(ctx, conn, d.Dialect, c.Plan.Table.Name)
	if err != nil {
		return d.Blame(s.Failed(ctx, d, txn.Looks, err))
	}
	var unique [][]string
	for _, index := range indexes {
		if index.Unique {
			unique = append(unique, index.Columns)
		}
	}
	return c.Plan.Upsert.CheckIndexes(unique)
}
