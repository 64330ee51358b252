package topology

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	// TableName is the table that holds the record, one row for each of its entries.
	TableName = "gormflake_placement"

	// firstFormat is that of every entry that the first release can use. That release refuses to start if it meets one in
	// movedFormat, which a cluster takes up with its first move, broadcast table or unique index across databases.
	firstFormat = 1
	movedFormat = 2

	clusterEntry = "cluster"
	storeEntry   = "lease_store"
	tablePrefix  = "table:"

	insertEntry = "INSERT INTO " + TableName + " (name, format, body) VALUES (?, ?, ?)"
	createTable = "CREATE TABLE IF NOT EXISTS " + TableName + " (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL)"
)

// ErrNewer says that a later release has written the record.
var ErrNewer = errors.New("upgrade gormflake")

// entries are the bodies of a database's entries, by name.
type entries map[string]string

func (d *Database) read(ctx context.Context) (entries, error) { return d.readIn(ctx, nil) }

// readIn reads through what a session holds in the database, unless that is nil.
func (d *Database) readIn(ctx context.Context, held db.Querier) (entries, error) {
	found, query := entries{}, "SELECT name, format, body FROM "+TableName+db.NoLimit
	if _, old := held.(*sql.Tx); old && d.Dialect == db.MySQL {
		query += " LOCK IN SHARE MODE" // or it would see the record as it was when the transaction began
	}
	err := d.within(ctx, held, func(q db.Querier) error {
		rows, err := q.QueryContext(ctx, query)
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
			if version > movedFormat {
				return fmt.Errorf("its placement record has format %d, and this release reads up to %d: %w", version, movedFormat, ErrNewer)
			}
			found[name] = body
		}
		return rows.Err()
	})
	if db.IsMissingTable(err) {
		return found, nil
	}
	return found, err
}

func (d *Database) bind(query string) string { return sqlparse.Bind(d.Dialect, query) }

func (d *Database) exec(ctx context.Context, held db.Querier, query string, args ...any) error {
	return d.within(ctx, held, func(q db.Querier) error {
		_, err := q.ExecContext(ctx, d.bind(query), args...)
		return err
	})
}

// put writes an entry if its body is still old, where "" means that there is none. The caller reads the
// record again to learn who won a race.
func (d *Database) put(ctx context.Context, name, old, body string) error {
	if old == body {
		return nil
	}
	if old != "" {
		return d.exec(ctx, nil, "UPDATE "+TableName+" SET body = ? WHERE name = ? AND body = ?", body, name, old)
	}
	err := d.insert(ctx, name, firstFormat, body)
	if db.IsDuplicate(err) {
		return nil
	}
	return err
}

// insert adds an entry, and makes the table if it is missing.
func (d *Database) insert(ctx context.Context, name string, format int, body string) error {
	err := d.exec(ctx, nil, insertEntry, name, format, body)
	if !db.IsMissingTable(err) {
		return err
	}
	create := createTable
	if d.Dialect == db.MySQL {
		create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	}
	// PostgreSQL can fail the loser of a race to create the table, so the insert has the last word.
	createErr := d.exec(ctx, nil, create)
	err = d.exec(ctx, nil, insertEntry, name, format, body)
	if db.IsMissingTable(err) && createErr != nil {
		return fmt.Errorf("creating %s: %w", TableName, createErr)
	}
	return err
}

// set writes an entry that has only one writer.
func (d *Database) set(ctx context.Context, name string, format int, body string) error {
	found, err := d.read(ctx)
	switch {
	case err != nil || found[name] == body:
		return err
	case body == "":
		return d.exec(ctx, nil, "DELETE FROM "+TableName+" WHERE name = ?", name)
	case found[name] == "":
		return d.insert(ctx, name, format, body)
	}
	return d.exec(ctx, nil, "UPDATE "+TableName+" SET format = ?, body = ? WHERE name = ?", format, body, name)
}

// complete adds an entry that an account which may only read can do without.
func (d *Database) complete(ctx context.Context, name, body string) error {
	if err := d.put(ctx, name, "", body); !db.IsDenied(err) {
		return err
	}
	return nil
}

func encode[T Record | Table | Unique | Effect](entry T) string {
	body, _ := json.Marshal(entry) // plain structs cannot fail
	return string(body)
}

func decode[T Record | Table | Unique | Effect](body string) (entry T, err error) {
	if err = json.Unmarshal([]byte(body), &entry); err != nil {
		err = fmt.Errorf("its placement record is damaged: %w", err)
	}
	return entry, err
}

func tableEntry(name string) string { return tablePrefix + strings.ToLower(name) }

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

// mergeTables returns the tables that any of the records lists, each with the highest floor that one gives it.
func mergeTables(records []entries) ([]Table, error) {
	merged := map[string]Table{}
	for _, record := range records {
		listed, err := record.tables()
		if err != nil {
			return nil, err
		}
		for _, t := range listed {
			name := tableEntry(t.Name)
			t.Floor, t.Strays = max(t.Floor, merged[name].Floor), t.Strays || merged[name].Strays
			merged[name] = t
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b Table) int { return strings.Compare(a.Name, b.Name) }), nil
}

// Recorded returns the tables that a database's record lists. Only the home's has the broadcast ones and the unique indexes.
func Recorded(ctx context.Context, pool *sql.DB) (*Tables, error) {
	found, err := (&Database{Pool: pool}).read(ctx)
	if err != nil {
		return nil, err
	}
	return found.all(nil)
}

func (e entries) all(paths [][]string) (*Tables, error) {
	listed, err := e.tables()
	if err != nil {
		return nil, err
	}
	tables := NewTables(paths, listed...)
	return tables, tables.load(e)
}

// A Glimpse is what one database's record tells a process that was not given the shards.
type Glimpse struct {
	Database *Database
	Tables   *Tables
	// Own are the slots that the database has.
	Own Slots
}

// Peek reads the record of a database for such a process. It returns nil if there is no cluster, or nothing that the process
// could get wrong.
func Peek(ctx context.Context, pool *sql.DB, kind db.Dialect) (*Glimpse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	d := &Database{Name: HomeName, Index: Home, Pool: pool, Dialect: kind}
	found, err := d.read(ctx)
	switch {
	case err != nil && (ctx.Err() != nil || errors.Is(err, ErrNewer) || db.IsUnreachable(err) || db.IsConflict(err)):
		return nil, err
	case kind == db.Postgres && db.IsDenied(err): // MySQL says the same of a table that does not exist
		return nil, fmt.Errorf("grant the role SELECT on %s: %w", TableName, err)
	case err != nil || !found.settled():
		return nil, nil // most databases have no record, and say so in many ways
	}
	record, err := decode[Record](found[clusterEntry])
	if err != nil {
		return nil, err
	}
	own := record.SlotsOf(record.Database)
	if _, unique, err := found.constraints(); err != nil || own == EverySlot && len(unique) == 0 {
		return nil, err
	}
	if err := d.describe(ctx); err != nil {
		return nil, err
	}
	tables, err := found.all([][]string{d.schemas})
	return &Glimpse{d, tables, own}, err
}
