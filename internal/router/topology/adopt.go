package placement

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// ErrNoTable says that a table to adopt is missing from a database.
var ErrNoTable = errors.New("the table does not exist there: AutoMigrate creates it in every database")

// Number returns the SQL for the column's value as an integer.
func (c Column) Number(d dialect.Dialect) string {
	switch {
	case !c.Text:
		return d.Quote(c.Name)
	case d == dialect.MySQL:
		return "CAST(" + d.Quote(c.Name) + " AS SIGNED)"
	}
	return "CAST(" + d.Quote(c.Name) + " AS BIGINT)"
}

func slotOf(number string) string { return fmt.Sprintf("(%s & %d)", number, shard.Slots-1) }

// Slot returns the SQL for a row's slot. A child that has been detached from its parent goes by its own ID.
func (t Table) Slot(d dialect.Dialect) string {
	if t.ID.Name == "" {
		return slotOf(t.Key.Number(d))
	}
	return slotOf("COALESCE(" + t.Key.Number(d) + ", " + t.ID.Number(d) + ")")
}

// IDSlot returns the SQL for the slot of a child's own ID.
func (t Table) IDSlot(d dialect.Dialect) string { return slotOf(t.ID.Number(d)) }

// MarkStrays records that a table has gained IDs that are not in their key's slot.
func (p *Placement) MarkStrays(ctx context.Context, t Table) error {
	t.Strays = true
	return Each(p.Databases, func(_ int, d Database) error {
		return d.exec(ctx, "UPDATE "+TableName+" SET body = ? WHERE name = ?", encode(t), tableEntry(t.Name))
	})
}

// Adopt records a table as sharded, once a scan of every database has found each row in its place. It
// returns the table with its floor, which is at least the one given.
func (p *Placement) Adopt(ctx context.Context, t Table) (Table, error) {
	var mu sync.Mutex
	adopted := t
	err := Each(p.Databases, func(_ int, d Database) error {
		stray, found, err := p.scan(ctx, d, t)
		mu.Lock()
		defer mu.Unlock()
		if found {
			adopted.Floor, adopted.Strays = max(adopted.Floor, stray), true
		}
		return err
	})
	if err == nil {
		err = Each(p.Databases, func(_ int, d Database) error { return d.complete(ctx, tableEntry(t.Name), encode(adopted)) })
	}
	if err != nil {
		return t, fmt.Errorf("gormflake: adopting the table %s: %w", t.Name, err)
	}
	return adopted, nil
}

// scan checks one database's rows, and returns the highest ID that is not in its key's slot.
func (p *Placement) scan(ctx context.Context, d Database, t Table) (stray sqltype.ID, found bool, err error) {
	owned := []string{"-1"}
	for slot, owner := range p.Map.Owners() {
		if owner == d.Number {
			owned = append(owned, strconv.Itoa(slot))
		}
	}
	table := d.Dialect.QuoteTable(t.Name)
	err = dialect.Transact(ctx, d.Pool, func(tx *sql.Tx) error {
		var key sql.NullString
		err := tx.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE COALESCE(%s, -2) NOT IN (%s) LIMIT 1",
			d.Dialect.Quote(t.Key.Name), table, t.Slot(d.Dialect), strings.Join(owned, ","))).Scan(&key)
		switch {
		case err == nil && key.Valid:
			return fmt.Errorf("%w: it has a row with %s = %s, which belongs in another database", ErrMismatch, t.Key.Name, key.String)
		case err == nil:
			return fmt.Errorf("%w: it has a row whose %s is NULL", ErrMismatch, t.Key.Name)
		case !errors.Is(err, sql.ErrNoRows):
			return err
		case t.ID.Name == "":
			return nil
		}
		var highest sqltype.NullID
		id := t.ID.Number(d.Dialect)
		err = tx.QueryRowContext(ctx, fmt.Sprintf("SELECT MAX(%s) FROM %s WHERE %s <> %s", id, table, slotOf(id), t.Slot(d.Dialect))).Scan(&highest)
		stray, found = highest.ID, highest.Valid
		return err
	})
	if dialect.IsMissingTable(err) {
		if err = ErrNoTable; d.Number == Home {
			err = nil
		}
	}
	return stray, found, err
}

// Forget removes a dropped table from the records.
func (p *Placement) Forget(ctx context.Context, table string) error {
	return Each(p.Databases, func(_ int, d Database) error {
		return d.exec(ctx, "DELETE FROM "+TableName+" WHERE name = ?", tableEntry(table))
	})
}

// ShardTables returns the names of all tables in one shard that is not the home database.
func (p *Placement) ShardTables(ctx context.Context) ([]string, error) {
	other := p.Databases[0]
	if p.Home == 0 {
		if other = p.Databases[len(p.Databases)-1]; other.Number == 0 {
			return nil, nil
		}
	}
	query := map[dialect.Dialect]string{
		dialect.MySQL:    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()",
		dialect.Postgres: "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()",
		dialect.SQLite:   "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'",
	}[other.Dialect]
	rows, err := other.Pool.QueryContext(ctx, query)
	if err != nil {
		return nil, other.Blame(err)
	}
	defer rows.Close()
	var names []string
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, other.Blame(err)
		}
		if !strings.HasPrefix(name, "gormflake_") {
			names = append(names, name)
		}
	}
	return names, other.Blame(rows.Err())
}
