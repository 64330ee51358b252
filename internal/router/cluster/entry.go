package cluster

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
)

// The router's operators keep entries of their own in a database's record. They reach them through what the application's session
// holds there, or if that is nil in a transaction of their own.

// ReadEntry returns an entry's body, or "" if there is none. With latest, it sees past the snapshot of MySQL's transaction.
func (d *Database) ReadEntry(ctx context.Context, held db.Querier, name string, latest bool) (body string, err error) {
	query := "SELECT body FROM " + placement.TableName + " WHERE name = ?"
	if latest && d.Dialect == db.MySQL {
		query += " FOR UPDATE"
	}
	err = d.within(ctx, held, func(q db.Querier) error {
		return db.EachText(ctx, q, func(row []string) { body = row[0] }, d.bind(query), name)
	})
	return body, err
}

// WriteEntry adds an entry, or replaces its body.
func (d *Database) WriteEntry(ctx context.Context, held db.Querier, name, body string) error {
	upsert := " ON CONFLICT (name) DO UPDATE SET body = ?"
	if d.Dialect == db.MySQL {
		upsert = " ON DUPLICATE KEY UPDATE body = ?"
	}
	return d.exec(ctx, held, insertEntry+upsert, name, placement.Format, body, body)
}

// DeleteEntry removes an entry, if there is one.
func (d *Database) DeleteEntry(ctx context.Context, held db.Querier, name string) error {
	return d.exec(ctx, held, "DELETE FROM "+placement.TableName+" WHERE name = ?", name)
}
