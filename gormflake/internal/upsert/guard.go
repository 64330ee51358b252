package upsert

import (
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/db"
)

// This file makes an upsert fail when it meets a row that it should not. No dialect can raise an error from an expression,
// so the guard computes something that the server refuses. A look-up ahead of the upsert would miss a concurrent writer.

// These texts are in the errors of MySQL and PostgreSQL.
const (
	repeatMark   = "gormflake: the new ID is taken"
	otherKeyMark = "gormflake: met on another key"
)

// guardsRepeats reports whether the statement can be given a guard.
func (in *Insert) guardsRepeats(table catalog.Table) bool {
	if !table.Dialect.HasDoNothing() {
		return in.Conflict.hasClause && in.GuardColumn != ""
	}
	return in.Conflict.Updates()
}

// guardRepeats makes the upsert fail on a stored row that has one of the new IDs. It returns how to take the guard out again.
func (in *Insert) guardRepeats(stmt *gorm.Statement, table catalog.Table, columns []newColumn) (remove func()) {
	var met []clause.Expression
	for _, n := range columns {
		met = append(met, n.isRepeated(stmt, table))
	}
	if table.Dialect == db.MySQL {
		return in.guardMySQL(stmt, clause.Or(met...), repeatMark)
	}

	// The failure depends on the row, or the server would work it out once, ahead of the statement.
	sent := SentValue(table.Dialect, columns[0].DBName)
	failure := gorm.Expr("CAST('"+repeatMark+" ' || CAST(? AS text) AS integer) = 0", sent)
	if table.Dialect == db.SQLite {
		failure = gorm.Expr("abs(-9223372036854775807 - (? IS NOT NULL))", sent)
	}
	// Only while it builds the SQL does GORM turn an UpdateAll that has nothing to update into DoNothing.
	setBuilder(stmt, func(c clause.Clause, builder clause.Builder) {
		if on, _ := c.Expression.(clause.OnConflict); !on.DoNothing {
			var own clause.Expression = gorm.Expr("1 = 1")
			if len(on.Where.Exprs) > 0 {
				own = on.Where
			}
			on.Where = clause.Where{Exprs: []clause.Expression{caseWhen{clause.Or(met...), failure, own}}}
			c.Expression = on
		}
		c.Builder = nil
		c.Build(builder)
	})
	return func() { setBuilder(stmt, nil) }
}

func setBuilder(stmt *gorm.Statement, build clause.ClauseBuilder) {
	c := stmt.Clauses["ON CONFLICT"]
	c.Builder = build
	stmt.Clauses["ON CONFLICT"] = c
}

// caseWhen is SQL's CASE with one condition.
type caseWhen struct{ condition, then, otherwise clause.Expression }

func (c caseWhen) Build(builder clause.Builder) {
	_, _ = builder.WriteString("CASE WHEN ") // it writes to memory
	c.condition.Build(builder)
	_, _ = builder.WriteString(" THEN ")
	c.then.Build(builder)
	_, _ = builder.WriteString(" ELSE ")
	c.otherwise.Build(builder)
	_, _ = builder.WriteString(" END")
}

// guardMySQL gives ON DUPLICATE KEY UPDATE a first assignment that changes nothing, except that it overflows under a
// condition. That error is raised in every sql_mode, and under IGNORE. A plain INSERT ahead of the upsert would do too, but its
// shared locks make concurrent upserts deadlock.
func (in *Insert) guardMySQL(stmt *gorm.Statement, condition clause.Expression, mark string) (remove func()) {
	column := clause.Column{Name: in.GuardColumn}
	overflow := gorm.Expr("18446744073709551615 + LENGTH(CONCAT_WS(' ', '"+mark+"', ?))", clause.Column{Name: in.Plan.Auto[0].DBName})
	guard := clause.Assignment{Column: column, Value: gorm.Expr("IF(?, ?, ?)", caseWhen{condition, overflow, gorm.Expr("0")}, column, column)}
	before, guarded := stmt.Clauses["ON CONFLICT"], ConflictOf(stmt).OnConflict
	guarded.DoUpdates = slices.Concat(clause.Set{guard}, guarded.DoUpdates)
	guarded.DoNothing = false // as the driver has it, since MariaDB's RETURNING has every row
	stmt.AddClause(guarded)
	return func() { statement.RestoreClause(stmt, "ON CONFLICT", before) }
}

func isRepeatError(d db.Dialect, refusal error) bool {
	if d == db.SQLite {
		return strings.Contains(refusal.Error(), "integer overflow")
	}
	return strings.Contains(refusal.Error(), repeatMark)
}

// SentValue returns what an upsert has tried to insert into a column.
func SentValue(d db.Dialect, column string) clause.Expression {
	if d == db.MySQL {
		return gorm.Expr("VALUES(?)", clause.Column{Name: column})
	}
	return gorm.Expr("?", clause.Column{Table: "excluded", Name: column})
}

// isRepeated returns the condition under which the row that an upsert has met has the new value that was sent.
func (n newColumn) isRepeated(stmt *gorm.Statement, table catalog.Table) clause.Expression {
	stored := clause.Column{Name: n.DBName}
	if table.Dialect != db.MySQL {
		stored = clause.Column{Name: catalog.Qualifier(stmt) + "." + table.Dialect.Quote(n.DBName), Raw: true}
	}
	same := gorm.Expr("? = ?", stored, SentValue(table.Dialect, n.DBName))
	if len(n.given) == 0 {
		return same
	}
	// A range takes two of the statement's limited parameters, however many rows there are.
	if ids := asIDs(n.values); len(ids) == len(n.values) && !n.IsText() {
		lowest, highest := slices.Min(ids), slices.Max(ids)
		if !slices.ContainsFunc(asIDs(n.given), func(id int64) bool { return lowest <= id && id <= highest }) {
			return gorm.Expr("? AND ? BETWEEN ? AND ?", same, stored, lowest, highest)
		}
	}
	return gorm.Expr("? AND ? IN ?", same, stored, n.values)
}

// asIDs returns those of the values that are integers.
func asIDs(values []any) (ids []int64) {
	for _, value := range values {
		if id, ok := model.AsID(reflect.ValueOf(value)); ok {
			ids = append(ids, id.Int64())
		}
	}
	return ids
}
