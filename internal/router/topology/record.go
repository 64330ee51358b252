// Package placement keeps, in each database of a cluster, a record of what belongs there. A deploy whose
// databases are in another order then fails at its start, instead of scattering rows.
package placement

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/sqltype"
)

const (
	// TableName is the table that holds the record, one row for each of its entries.
	TableName = "gormflake_placement"

	// format is the version that this release writes, and the newest that it reads.
	format = 1

	clusterEntry = "cluster"
	storeEntry   = "lease_store"
	tablePrefix  = "table:"

	createTable = "CREATE TABLE IF NOT EXISTS " + TableName + " (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL)"

	// Home is the number of a home database that is no shard.
	Home = -1
)

// The states of a cluster entry. No row is written until every database is active.
const (
	pending = "pending"
	active  = "active"
)

// cluster is the entry that says which database this is.
type cluster struct {
	ID string `json:"id"`
	// Generation counts the slot tables that the cluster has had. Moving slots would raise it and add a
	// state, which this release would refuse.
	Generation int    `json:"generation"`
	State      string `json:"state"`
	Database   int    `json:"database"`
	Layout     string `json:"layout"`
	Owners     []int  `json:"owners"`
}

// A Column is a column that says where a row is.
type Column struct {
	Name string `json:"name"`
	Text bool   `json:"text,omitempty"` // it holds IDs in decimal
}

// A Table is the entry of a sharded table.
type Table struct {
	Name string `json:"name"`
	// Key is the column whose slot places a row.
	Key Column `json:"key"`
	// ID is a child's own key, which is generated in Key's slot. Other tables have none.
	ID Column `json:"id,omitzero"`
	// Floor is the highest ID that may be in another slot than its Key.
	Floor sqltype.ID `json:"floor,omitempty"`
	// Strays is true if such IDs were found when the table was adopted.
	Strays bool `json:"strays,omitempty"`
}

// A Database is one database of a cluster.
type Database struct {
	Number  int
	Pool    *sql.DB
	Dialect dialect.Dialect
}

// entries are the bodies of a database's entries, by name.
type entries map[string]string

func (d Database) read(ctx context.Context) (entries, error) {
	found := entries{}
	err := dialect.Transact(ctx, d.Pool, func(tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, "SELECT name, format, body FROM "+TableName)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var name, body string
			var version int
			if err := rows.Scan(&name, &version, &body); err != nil {
				return err
			}
			if version > format {
				return fmt.Errorf("its placement record has format %d, and this release reads up to %d: upgrade gormflake", version, format)
			}
			found[name] = body
		}
		return rows.Err()
	})
	if dialect.IsMissingTable(err) {
		return found, nil
	}
	return found, err
}

func (d Database) exec(ctx context.Context, query string, args ...any) error {
	return dialect.Transact(ctx, d.Pool, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, d.Dialect.Bind(query), args...)
		return err
	})
}

// put writes an entry if its body is still old, where "" means that there is none. The caller reads the
// record again to learn who won a race.
func (d Database) put(ctx context.Context, name, old, body string) error {
	if old == body {
		return nil
	}
	if old != "" {
		return d.exec(ctx, "UPDATE "+TableName+" SET body = ? WHERE name = ? AND body = ?", body, name, old)
	}
	const insert = "INSERT INTO " + TableName + " (name, format, body) VALUES (?, ?, ?)"
	err := d.exec(ctx, insert, name, format, body)
	if dialect.IsMissingTable(err) {
		create := createTable
		if d.Dialect == dialect.MySQL {
			create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
		}
		// PostgreSQL can fail the loser of a race to create the table, so the insert has the last word.
		createErr := d.exec(ctx, create)
		if err = d.exec(ctx, insert, name, format, body); dialect.IsMissingTable(err) && createErr != nil {
			return fmt.Errorf("creating %s: %w", TableName, createErr)
		}
	}
	if dialect.IsDuplicate(err) {
		return nil
	}
	return err
}

// complete adds an entry that an account which may only read can do without.
func (d Database) complete(ctx context.Context, name, body string) error {
	if err := d.put(ctx, name, "", body); !dialect.IsDenied(err) {
		return err
	}
	return nil
}

func encode[T cluster | Table](entry T) string {
	body, _ := json.Marshal(entry) // plain structs cannot fail
	return string(body)
}

func decode[T cluster | Table](body string) (entry T, err error) {
	if err = json.Unmarshal([]byte(body), &entry); err != nil {
		err = fmt.Errorf("its placement record is damaged: %w", err)
	}
	return entry, err
}

func tableEntry(name string) string { return tablePrefix + strings.ToLower(name) }

// Tables returns the sharded tables that a database's record lists.
func (d Database) Tables(ctx context.Context) ([]Table, error) {
	found, err := d.read(ctx)
	if err != nil {
		return nil, err
	}
	return found.tables()
}

func (e entries) tables() ([]Table, error) {
	var tables []Table
	for name, body := range e {
		if strings.HasPrefix(name, tablePrefix) {
			t, err := decode[Table](body)
			if err != nil {
				return nil, err
			}
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// VindexColumn returns the column by which Vitess should place the table. A child's own ID is in its
// parent's slot, and Vitess refuses to update the column, which GORM's Save would do to the parent's key.
func (t Table) VindexColumn() string {
	if t.ID.Name == "" || t.Strays {
		return t.Key.Name
	}
	return t.ID.Name
}
