// Package catalog reads what a database says about a table, and judges whether snowflakes fit in it.
//
// Its queries run on the connection of the statement that needs them, often inside the application's
// transaction. PostgreSQL aborts a transaction at its first error, so there they must not fail.
package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/db"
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

// Redirects reports whether PostgreSQL may store an INSERT's rows without counting them, as a rule does, or the trigger of a table
// that others inherit from.
func (t Table) Redirects(ctx context.Context) bool {
	if t.Dialect != db.Postgres {
		return false
	}
	records, _ := t.records(ctx, "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r' AND (relhassubclass OR relhasrules)", t.Quoted)
	return len(records) > 0
}

// Transactional reports whether a statement that fails on the table leaves none of its rows behind.
func (t Table) Transactional(ctx context.Context) bool {
	if t.Dialect != db.MySQL {
		return true
	}
	records, err := t.lookUp(ctx, `SELECT e.transactions FROM information_schema.tables JOIN information_schema.engines e USING (engine)
		WHERE table_schema = %s AND table_name = ?`)
	return err == nil && (len(records) == 0 || records[0]["transactions"] == "YES") // a view has no engine
}

// lookUp asks MySQL's information_schema about the table. The query has %s for its database and ? for its name.
func (t Table) lookUp(ctx context.Context, query string) ([]record, error) {
	database, name, _ := sqlparse.SplitName(t.Dialect, t.Quoted)
	if database == "" {
		return t.records(ctx, fmt.Sprintf(query, "DATABASE()"), name)
	}
	return t.records(ctx, fmt.Sprintf(query, "?"), database, name)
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

// A record is one row of the catalogue, by lower-case column name. A NULL is left out.
type record map[string]string

func (t Table) records(ctx context.Context, query string, args ...any) ([]record, error) {
	var records []record
	err := t.Query(ctx, query, args, func(rows *sql.Rows) error {
		names, err := rows.Columns()
		if err != nil {
			return err
		}
		values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		r := record{}
		for i, name := range names {
			if values[i].Valid {
				r[strings.ToLower(name)] = values[i].String
			}
		}
		records = append(records, r)
		return nil
	})
	return records, err
}
