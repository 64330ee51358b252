package db

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
)

// A SQLitePlace says where a SQLite database is. The zero value is one on a server, which other processes
// share although its file is not on this machine.
type SQLitePlace struct {
	// File is set for a file on this machine.
	File string
	// Memory is true for a database that only this process can see: one in memory, or a temporary one, which has no name.
	Memory bool
}

// LocateSQLite asks a SQLite database where it is.
func LocateSQLite(ctx context.Context, db *sql.DB) (SQLitePlace, error) {
	var number int
	var name, path, journal string
	if err := db.QueryRowContext(ctx, "PRAGMA database_list").Scan(&number, &name, &path); err != nil { // "main" comes first
		return SQLitePlace{}, fmt.Errorf("asking SQLite for its file: %w", err)
	}
	if _, err := os.Stat(path); err == nil {
		return SQLitePlace{File: path}, nil
	}
	// The path does not tell memory from a server: the memdb VFS gives one, and some servers give none. A server that
	// refuses the question is a server.
	err := db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal)
	private := err == nil && (journal == "memory" || path == "")
	return SQLitePlace{Memory: private && runsInProcess(db.Driver())}, ctx.Err()
}

// runsInProcess tells SQLite itself from the client of a server, whose database may be in the server's memory.
func runsInProcess(d driver.Driver) bool {
	conn, err := d.Open(":memory:")
	return err == nil && conn.Close() == nil
}
