// Package catalog judges by what package schema reads of a table whether snowflakes fit in it.
//
// Its queries run on the connection of the statement that needs them, often inside the application's
// transaction. PostgreSQL aborts a transaction at its first error, so there they must not fail.
package catalog

import (
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Table is a table, and a connection on which to ask about it.
type Table struct{ schema.Handle }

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
	t = Table{schema.Handle{Conn: stmt.ConnPool, Dialect: statement.Dialect(stmt), Name: stmt.Table}}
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
