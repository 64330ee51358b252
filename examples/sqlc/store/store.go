// Package store is a query layer of the kind that sqlc generates. It knows nothing of shards.
package store

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/sqltype"
)

// Schema makes the tables.
var Schema = []string{
	"CREATE TABLE authors (id BIGINT NOT NULL PRIMARY KEY, name TEXT NOT NULL)",
	"CREATE TABLE books (id BIGINT NOT NULL PRIMARY KEY, author_id BIGINT NOT NULL REFERENCES authors (id), title TEXT NOT NULL)",
	"CREATE INDEX books_by_author ON books (author_id)",
}

// DBTX is a pool or a transaction.
type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// Queries has one method for each query.
type Queries struct{ db DBTX }

// New returns the queries on a pool or a transaction.
func New(db DBTX) *Queries { return &Queries{db} }

// A Book is a row of books.
type Book struct {
	ID, AuthorID sqltype.ID
	Title        string
}

const createAuthor = `-- name: CreateAuthor :exec
INSERT INTO authors (id, name) VALUES (?1, ?2)`

// CreateAuthor adds an author.
func (q *Queries) CreateAuthor(ctx context.Context, id sqltype.ID, name string) error {
	_, err := q.db.ExecContext(ctx, createAuthor, id, name)
	return err
}

const createBook = `-- name: CreateBook :exec
INSERT INTO books (id, author_id, title) VALUES (?1, ?2, ?3)`

// CreateBook adds a book.
func (q *Queries) CreateBook(ctx context.Context, b Book) error {
	_, err := q.db.ExecContext(ctx, createBook, b.ID, b.AuthorID, b.Title)
	return err
}

const getByline = `-- name: GetByline :one
SELECT b.title || ' by ' || a.name FROM books b JOIN authors a ON a.id = b.author_id WHERE b.id = ?1 LIMIT 1`

// GetByline returns a book's title with its author's name.
func (q *Queries) GetByline(ctx context.Context, book sqltype.ID) (byline string, err error) {
	err = q.db.QueryRowContext(ctx, getByline, book).Scan(&byline)
	return byline, err
}

const listAuthors = `-- name: ListAuthors :many
SELECT name FROM authors ORDER BY id DESC LIMIT ?1`

// ListAuthors returns the names of the newest authors.
func (q *Queries) ListAuthors(ctx context.Context, limit int) (names []string, err error) {
	rows, err := q.db.QueryContext(ctx, listAuthors, limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
