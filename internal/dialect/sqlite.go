package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"os"
)

// A SQLitePlace says where a SQLite database is. The zero value is one on a server, which other processes
// share although its file is not on this machine.
type SQLitePlace struct {
	// File is set for a file on this machine.
	File string
	// Memory is true for a database that only this process can see.
	Memory bool
}

// LocateSQLite asks a SQLite database where it is.
func LocateSQLite(ctx context.Context, db *sql.DB) (SQLitePlace, error) {
	var number int
	var name, path, journal string
	if err := db.QueryRowContext(ctx, "PRAGMA database_list").Scan(&number, &name, &path); err != nil { // "main" comes first
		return SQLitePlace{}, fmt.Errorf("asking SQLite for its file: %w", err)
	}
	if path == "" {
		return SQLitePlace{Memory: true}, nil
	}
	if _, err := os.Stat(path); err == nil {
		return SQLitePlace{File: path}, nil
	}
	// The memdb VFS gives a database in memory a path. A server that refuses the question is a server.
	err := db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal)
	return SQLitePlace{Memory: err == nil && journal == "memory"}, ctx.Err()
}
