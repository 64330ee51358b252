// Package catalog reads what a database says about a table, and judges whether snowflakes fit in it.
//
// Its queries run on the connection of the statement that needs them, often inside the application's
// transaction. PostgreSQL aborts a transaction at its first error, so there they must not fail.
package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A Table is a table, and a connection on which to ask about it.
type Table struct {
	Pool    gorm.ConnPool
	Dialect dialect.Dialect
	Name    string
	Quoted  string // as the statement writes it, with its schema if it has one
}

// TableOf returns the table that a statement writes to.
func TableOf(stmt *gorm.Statement) Table {
	t := Table{Pool: stmt.ConnPool, Dialect: dialect.Dialect(stmt.Dialector.Name()), Name: stmt.Table}
	if insert, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok && insert.Table.Name != "" && insert.Table.Name != clause.CurrentTable {
		t.Name = insert.Table.Name
	} else if stmt.TableExpr != nil && t.Dialect != dialect.SQLite { // SQLite's driver ignores the expression
		if t.Quoted = stmt.TableExpr.SQL; len(stmt.TableExpr.Vars) > 0 {
			built := gorm.Statement{DB: stmt.DB}
			stmt.TableExpr.Build(&built)
			t.Quoted = built.SQL.String()
		}
		t.Quoted = withoutAlias(t.Quoted)
		return t
	}
	t.Quoted = t.Dialect.QuoteTable(t.Name)
	return t
}

func withoutAlias(expression string) string {
	var quote rune
	for i, c := range expression {
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && strings.ContainsRune("`\"", c):
			quote = c
		case quote == 0 && c == ' ':
			return expression[:i]
		}
	}
	return expression
}

// Transactional reports whether a statement that fails on the table leaves none of its rows behind.
func (t Table) Transactional(ctx context.Context) bool {
	if t.Dialect != dialect.MySQL {
		return true
	}
	records, err := t.lookUp(ctx, `SELECT e.transactions FROM information_schema.tables JOIN information_schema.engines e USING (engine)
		WHERE table_schema = %s AND table_name = ?`)
	return err == nil && (len(records) == 0 || records[0]["transactions"] == "YES") // a view has no engine
}

var mysqlName = regexp.MustCompile("^(?:(" + mysqlWord + `)\.)?(` + mysqlWord + ")$")

const mysqlWord = "`(?:[^`]|``)+`|[^`.]+"

func unquote(name string) string {
	if len(name) < 2 || name[0] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

// lookUp asks MySQL's information_schema about the table. The query has %s for its database and ? for its name.
func (t Table) lookUp(ctx context.Context, query string) ([]record, error) {
	switch parts := mysqlName.FindStringSubmatch(t.Quoted); {
	case parts == nil:
		return nil, nil
	case parts[1] == "":
		return t.records(ctx, fmt.Sprintf(query, "DATABASE()"), unquote(parts[2]))
	default:
		return t.records(ctx, fmt.Sprintf(query, "?"), unquote(parts[1]), unquote(parts[2]))
	}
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
