package statement

import (
	"database/sql/driver"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// A group is a WHERE clause in parentheses. clause.And would leave a lone raw fragment without them.
type group []clause.Expression

func (g group) Build(b clause.Builder) {
	_ = b.WriteByte('(') // a statement's builder cannot fail
	clause.Where{Exprs: slices.Clone(g)}.Build(b)
	_ = b.WriteByte(')')
}

// Narrow adds conditions that hold for the whole clause, which a Where after an Or does not.
func Narrow(stmt *gorm.Statement, conditions ...clause.Expression) {
	c := stmt.Clauses["WHERE"]
	if old, ok := c.Expression.(clause.Where); ok && len(old.Exprs) > 0 {
		c.Expression = clause.Where{Exprs: []clause.Expression{group(old.Exprs)}}
		stmt.Clauses["WHERE"] = c
	}
	stmt.AddClause(clause.Where{Exprs: conditions})
}

// Refuse adds a condition whose argument cannot be sent. GORM drops the error of a handle that serves as a group of conditions, or as
// a subquery, and would run the statement around it with one condition less.
func Refuse(stmt *gorm.Statement, cause error) {
	Narrow(stmt, clause.Expr{SQL: "1 = ?", Vars: []any{refusal{cause}}})
}

type refusal struct{ cause error }

func (r refusal) Value() (driver.Value, error) { return nil, r.cause }
