package pool

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/migrator"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// joinedAssociation serves Find and Count of a many2many association whose links are sharded.
// GORM joins the two tables, which can be in different databases, so the links are read first. It has no hook for that, so
// this takes its clauses apart, and TestAssociationJoinHasItsKnownShape fails when they change.
func (r *Router) joinedAssociation(next func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		stmt := db.Statement
		from, _ := stmt.Clauses["FROM"].Expression.(clause.From)
		if db.DryRun || len(from.Joins) != 1 || len(stmt.Joins) > 0 || r.table(from.Joins[0].Table.Name) == nil {
			next(db)
			return
		}
		join := from.Joins[0]
		at := slices.IndexFunc(join.ON.Exprs, isLink)
		if _, match := r.Snapshot().Tables.Named(stmt.Table); match == placement.Broadcast || at < 0 || join.Type != "" || join.Expression != nil {
			next(db) // a join that the shards can make, or else not GORM's own, and refused like any other
			return
		}
		link := join.ON.Exprs[at].(clause.Eq)
		target := link.Value.(clause.Column)
		if t := r.table(stmt.Table); t != nil && t.Locates(target.Name) && r.table(join.Table.Name).Key.Is(link.Column.(clause.Column).Name) {
			v := r.viewOf(stmt.ConnPool) // the links live with the rows that are asked for
			runOn(db, v.with(func(v *view) { v.All = v.All || r.isScattered(stmt.Schema, join.Table.Name) }), next)
			return
		}
		// A join table with a model of its own can have a condition too, for soft deletes.
		fromClause, whereClause := stmt.Clauses["FROM"], stmt.Clauses["WHERE"]
		conditions, _ := whereClause.Expression.(clause.Where)
		var rest []clause.Expression
		for _, condition := range conditions.Exprs {
			if raw, _ := condition.(clause.Expr); strings.HasPrefix(raw.SQL, stmt.Quote(join.Table.Name)+".") {
				join.ON.Exprs = append(slices.Clip(join.ON.Exprs), raw)
			} else {
				rest = append(rest, condition)
			}
		}
		// An older replica could lack the rows that the links lead to.
		stmt.ConnPool = r.viewOf(stmt.ConnPool).with(func(v *view) { v.Asked = nil }).pool()
		ids, err := r.linkedIDs(db, join, at, target)
		if r.engine.Rehearses() && (err == nil || r.engine.RehearsalAllows(stmt.Context, err, "JOIN "+stmt.Quote(join.Table.Name))) {
			r.rehearseJoin(db, join.Table.Name, rest, next)
			return
		}
		if db.AddError(err) != nil {
			return
		}

		delete(stmt.Clauses, "FROM")
		stmt.Clauses["WHERE"] = clause.Clause{Name: "WHERE", Expression: clause.Where{Exprs: rest}}
		statement.Narrow(stmt, clause.IN{Column: target, Values: ids})
		next(db)
		stmt.Clauses["FROM"] = fromClause
		statement.RestoreClause(stmt, "WHERE", whereClause)
		delete(stmt.Clauses, "soft_delete_enabled")
	}
}

// isScattered reports whether the links of one row can be in every shard, in one of a model's many2many tables.
func (r *Router) isScattered(s *schema.Schema, table string) bool {
	return slices.ContainsFunc(relationsOf(s), func(relation *schema.Relationship) bool {
		if relation.JoinTable == nil || relation.JoinTable.Table != table {
			return false
		}
		scattered, _ := isScattered(r.plans, relation.JoinTable) // the error belongs to a statement on that table
		return scattered
	})
}

// rehearseJoin runs GORM's own join, and logs a condition that would lose its table.
func (r *Router) rehearseJoin(db *gorm.DB, links string, conditions []clause.Expression, next func(*gorm.DB)) {
	for _, condition := range conditions {
		if raw, _ := condition.(clause.Expr); strings.Contains(raw.SQL, links+".") {
			r.engine.RehearsalAllows(db.Statement.Context, advice.NoKey(links, "a condition on it is joined to a table in another database"), raw.SQL)
		}
	}
	runOn(db, r.viewOf(db.Statement.ConnPool).with(func(v *view) { v.unread = true }), next)
}

func isLink(e clause.Expression) bool {
	eq, _ := e.(clause.Eq)
	_, fromColumn := eq.Column.(clause.Column)
	_, toColumn := eq.Value.(clause.Column)
	return fromColumn && toColumn
}

func (r *Router) linkedIDs(db *gorm.DB, join clause.Join, at int, target clause.Column) ([]any, error) {
	s := db.Statement.Schema
	if s == nil || s.LookUpField(target.Name) == nil {
		return nil, advice.NoKey(join.Table.Name, "it is joined to a table in another database")
	}
	found := reflect.New(reflect.SliceOf(s.LookUpField(target.Name).IndirectFieldType))
	column := join.ON.Exprs[at].(clause.Eq).Column.(clause.Column)
	links := migrator.NamingCaller(db).Session(&gorm.Session{NewDB: true})
	links.Statement = &gorm.Statement{Context: db.Statement.Context, ConnPool: r.viewOf(db.Statement.ConnPool).pool()}
	err := links.Table(join.Table.Name).Clauses(clause.Where{Exprs: slices.Delete(slices.Clone(join.ON.Exprs), at, at+1)}).Pluck(column.Name, found.Interface()).Error
	ids, seen := []any{}, map[string]bool{}
	for _, id := range found.Elem().Seq2() {
		if seen[fmt.Sprint(id)] {
			return nil, fmt.Errorf("%w for the table %s: several owners share a row, which the join would repeat: use Preload", plan.ErrCannotMerge, join.Table.Name)
		}
		ids, seen[fmt.Sprint(id)] = append(ids, id.Interface()), true
	}
	return ids, err
}
