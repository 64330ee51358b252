package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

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

func (d *Database) read(ctx context.Context) (placement.Entries, error) { return d.readIn(ctx, nil) }

// readIn reads through what a session holds in the database, unless that is nil.
func (d *Database) readIn(ctx context.Context, held db.Querier) (placement.Entries, error) {
	found, query := placement.Entries{}, "SELECT name, format, body FROM "+placement.TableName+db.NoLimit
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
			if version > placement.Format {
				return fmt.Errorf("its placement record has format %d, and this release reads up to %d: %w", version, placement.Format, ErrNewer)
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
		return d.exec(ctx, nil, "UPDATE "+placement.TableName+" SET body = ? WHERE name = ? AND body = ?", body, name, old)
	}
	err := d.insert(ctx, name, body)
	if db.IsDuplicate(err) {
		return nil
	}
	return err
}

// insert adds an entry, and makes the table if it is missing.
func (d *Database) insert(ctx context.Context, name, body string) error {
	err := d.exec(ctx, nil, insertEntry, name, placement.Format, body)
	if !db.IsMissingTable(err) {
		return err
	}
	create := createTable
	if d.Dialect == db.MySQL {
		create += " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	}
	// PostgreSQL can fail the loser of a race to create the table, so the insert has the last word.
	createErr := d.exec(ctx, nil, create)
	err = d.exec(ctx, nil, insertEntry, name, placement.Format, body)
	if db.IsMissingTable(err) && createErr != nil {
		return fmt.Errorf("creating %s: %w", placement.TableName, createErr)
	}
	return err
}

// set writes an entry that has only one writer.
func (d *Database) set(ctx context.Context, name, body string) error {
	found, err := d.read(ctx)
	switch {
	case err != nil || found[name] == body:
		return err
	case body == "":
		return d.exec(ctx, nil, "DELETE FROM "+placement.TableName+" WHERE name = ?", name)
	case found[name] == "":
		return d.insert(ctx, name, body)
	}
	return d.exec(ctx, nil, "UPDATE "+placement.TableName+" SET format = ?, body = ? WHERE name = ?", placement.Format, body, name)
}

// complete adds an entry that an account which may only read can do without.
func (d *Database) complete(ctx context.Context, name, body string) error {
	if err := d.put(ctx, name, "", body); !db.IsDenied(err) {
		return err
	}
	return nil
}

// Recorded returns the tables that a database's record lists. Only the home's has the broadcast ones and the unique indexes.
func Recorded(ctx context.Context, pool *sql.DB) (*placement.Tables, error) {
	found, err := (&Database{Pool: pool}).read(ctx)
	if err != nil {
		return nil, err
	}
	return found.All(nil)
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
	found, err := d.read(ctx)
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
