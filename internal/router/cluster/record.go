package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

const (
	insertEntry = "INSERT INTO " + placement.TableName + " (name, format, body) VALUES (?, ?, ?)"
	createTable = "CREATE TABLE IF NOT EXISTS " + placement.TableName + " (name VARCHAR(191) NOT NULL PRIMARY KEY, format INT NOT NULL, body TEXT NOT NULL)"
)

// ErrNewer says that a later release has written the record.
var ErrNewer = errors.New("upgrade gormflake")

// Read returns the database's record, which is empty if it has none.
func (a Access) Read(ctx context.Context) (placement.Entries, error) {
	return a.read(ctx, func(ctx context.Context, query string) ([][]string, error) { return a.Texts(ctx, query) })
}

func (a Access) read(ctx context.Context, ask func(context.Context, string) ([][]string, error)) (placement.Entries, error) {
	query := "SELECT name, format, body FROM " + placement.TableName + db.NoLimit
	if _, old := a.held.(interface{ Commit() error }); old && a.Dialect == db.MySQL {
		query += " LOCK IN SHARE MODE" // or it would see the record as it was when the transaction began
	}
	rows, err := ask(ctx, query)
	found := placement.Entries{}
	for _, row := range rows {
		if format, _ := strconv.Atoi(row[1]); format > placement.FormatOf(row[0]) { // the column is an integer
			return found, fmt.Errorf("its placement record has format %d, and this release reads up to %d: %w", format, placement.FormatOf(row[0]), ErrNewer)
		}
		found[row[0]] = row[2]
	}
	if db.IsMissingTable(err) {
		return found, nil
	}
	return found, err
}

// ReadEntry returns an entry's body, or "" if there is none. With latest, it sees past the snapshot of MySQL's transaction.
func (a Access) ReadEntry(ctx context.Context, name string, latest bool) (string, error) {
	query := "SELECT body FROM " + placement.TableName + " WHERE name = ?"
	if latest && a.Dialect == db.MySQL {
		query += " FOR UPDATE"
	}
	rows, err := a.Texts(ctx, sqlparse.Bind(a.Dialect, query), name)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

// DroppedKeys returns the foreign keys that moves were told to drop. Only the home database has them on record.
func (a Access) DroppedKeys(ctx context.Context) (keys []placement.DroppedKey, err error) {
	rows, err := a.Texts(ctx, "SELECT body FROM "+placement.TableName+" WHERE name LIKE '"+placement.DroppedPrefix+"%' ORDER BY name"+db.NoLimit)
	for _, row := range rows {
		more, err := placement.Decode[[]placement.DroppedKey](row[0])
		if err != nil {
			return nil, a.Blame(err)
		}
		keys = append(keys, more...)
	}
	return keys, a.Blame(err)
}

// WriteEntry adds an entry, or replaces its body.
func (a Access) WriteEntry(ctx context.Context, name, body string) error {
	upsert := " ON CONFLICT (name) DO UPDATE SET body = ?"
	if a.Dialect == db.MySQL {
		upsert = " ON DUPLICATE KEY UPDATE body = ?"
	}
	return a.Exec(ctx, insertEntry+upsert, name, placement.FormatOf(name), body, body)
}

// DeleteEntry removes an entry, if there is one.
func (a Access) DeleteEntry(ctx context.Context, name string) error {
	return a.Exec(ctx, "DELETE FROM "+placement.TableName+" WHERE name = ?", name)
}

// Put writes an entry if its body is still old, where "" means that there is none. The caller reads the
// record again to learn who won a race.
func (a Access) Put(ctx context.Context, name, old, body string) error {
	if old == body {
		return nil
	}
	if old != "" {
		return a.Exec(ctx, "UPDATE "+placement.TableName+" SET body = ? WHERE name = ? AND body = ?", body, name, old)
	}
	err := a.Insert(ctx, name, body)
	if db.IsDuplicate(err) {
		return nil
	}
	return err
}

// Insert adds an entry, and makes the table if it is missing.
func (a Access) Insert(ctx context.Context, name, body string) error {
	err := a.Exec(ctx, insertEntry, name, placement.FormatOf(name), body)
	if !db.IsMissingTable(err) {
		return err
	}
	create := createTable
	if a.Dialect == db.MySQL {
		create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	}
	// PostgreSQL can fail the loser of a race to create the table, so the insert has the last word.
	createErr := a.Exec(ctx, create)
	err = a.Exec(ctx, insertEntry, name, placement.FormatOf(name), body)
	if db.IsMissingTable(err) && createErr != nil {
		return fmt.Errorf("creating %s: %w", placement.TableName, createErr)
	}
	return err
}

// set writes an entry that has only one writer.
func (a Access) set(ctx context.Context, name, body string) error {
	found, err := a.Read(ctx)
	switch {
	case err != nil || found[name] == body:
		return err
	case body == "":
		return a.DeleteEntry(ctx, name)
	case found[name] == "":
		return a.Insert(ctx, name, body)
	}
	return a.Exec(ctx, "UPDATE "+placement.TableName+" SET format = ?, body = ? WHERE name = ?", placement.FormatOf(name), body, name)
}

// complete adds an entry that an account which may only read can do without.
func (a Access) complete(ctx context.Context, name, body string) error {
	return unlessDenied(a.Put(ctx, name, "", body))
}

// A Glimpse is what one database's record tells a process that was not given the shards.
type Glimpse struct {
	Database *Database
	Tables   *placement.Tables
	// Own are the slots that the database has.
	Own placement.Slots
}

// Peek reads the record of a database for such a process. It returns nil if there is no cluster, or nothing that the process
// could get wrong.
func Peek(ctx context.Context, pool *sql.DB, kind db.Dialect) (*Glimpse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	d := &Database{Name: placement.HomeName, Index: placement.Home, Pool: pool, Dialect: kind}
	found, err := d.On(nil).Read(ctx)
	switch {
	case err != nil && (ctx.Err() != nil || errors.Is(err, ErrNewer) || db.IsUnreachable(err) || db.IsConflict(err)):
		return nil, err
	case kind == db.Postgres && db.IsDenied(err): // MySQL says the same of a table that does not exist
		return nil, fmt.Errorf("grant the role SELECT on %s: %w", placement.TableName, err)
	case err != nil || !found.Settled():
		return nil, nil // most databases have no record, and say so in many ways
	}
	record, err := placement.Decode[placement.Record](found[placement.ClusterEntry])
	if err != nil {
		return nil, err
	}
	own := record.SlotsOf(record.Database)
	if _, unique, err := found.Constraints(); err != nil || own == placement.EverySlot && len(unique) == 0 {
		return nil, err
	}
	if err := d.describe(ctx); err != nil {
		return nil, err
	}
	tables, err := found.All([][]string{d.schemas})
	return &Glimpse{d, tables, own}, err
}
