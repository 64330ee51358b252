// Package catalog judges by what package schema reads of a table whether snowflakes fit in it.
//
// Its queries run on the connection of the statement that needs them, often inside the application's
// transaction. PostgreSQL aborts a transaction at its first error, so there they must not fail.
package catalog

import (
	"context"
	"database/sql"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Table is a table, and a connection on which to ask about it.
type Table struct {
	Pool    gorm.ConnPool
	Dialect db.Dialect
	Name    string
	Quoted  string // as the statement writes it, with its schema if it has one
}

// TableOf returns the table that a statement writes to.
func TableOf(stmt *gorm.Statement) Table {
	t, _ := tableAndRest(stmt)
	return t
}

// Qualifier returns what an INSERT has to write before a column of its table: the table's alias, or its name.
func Qualifier(stmt *gorm.Statement) string {
	t, rest := tableAndRest(stmt)
	if tokens := sqlparse.Tokens(t.Dialect, rest); len(tokens) > 0 {
		alias := tokens[len(tokens)-1]
		return rest[alias.Start:alias.End]
	}
	return t.Quoted
}

// tableAndRest also returns what follows the name in the statement's table expression.
func tableAndRest(stmt *gorm.Statement) (t Table, rest string) {
	t = Table{Pool: stmt.ConnPool, Dialect: db.Dialect(stmt.Dialector.Name()), Name: stmt.Table}
	if insert, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok && insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		t.Name = insert.Table.Name
	} else if stmt.TableExpr != nil && t.Dialect != db.SQLite { // SQLite's driver ignores the expression
		written := stmt.TableExpr.SQL
		if len(stmt.TableExpr.Vars) > 0 {
			built := gorm.Statement{DB: stmt.DB}
			stmt.TableExpr.Build(&built)
			written = built.SQL.String()
		}
		var end int
		_, t.Name, end = sqlparse.SplitName(t.Dialect, written)
		t.Quoted = written[:end]
		return t, written[end:]
	}
	t.Quoted = t.Dialect.QuoteTable(t.Name)
	return t, ""
}

func (t Table) handle() schema.Handle {
	return schema.Handle{Conn: t.Pool, Dialect: t.Dialect, Name: t.Name, Quoted: t.Quoted}
}

// Redirects reports whether PostgreSQL may store an INSERT's rows without counting them.
func (t Table) Redirects(ctx context.Context) bool { return t.handle().Redirects(ctx) }

// Transactional reports whether a statement that fails on the table leaves none of its rows behind.
func (t Table) Transactional(ctx context.Context) bool { return t.handle().Transactional(ctx) }

// Owner returns the name of the MySQL table that stores a column, or "" where the account cannot see which that is.
func (t Table) Owner(ctx context.Context, column string) (string, error) {
	owner, err := t.handle().Owner(ctx, column)
	return owner.Name, err
}

// Query calls scan for each row of a query.
func (t Table) Query(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := t.Pool.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
