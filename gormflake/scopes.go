package gormflake

import (
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/statement"
	"github.com/gormflake/gormflake/sqltype"
)

// CreatedBetween is a scope for the rows whose key was generated in [from, to). It is a range on the
// primary key, so it needs no other index. Rows from before a migration count as created at the epoch,
// and it is refused with ErrUnfitTable while the database still assigns the table's IDs.
func CreatedBetween(from, to time.Time) func(*gorm.DB) *gorm.DB {
	return keyScope("CreatedBetween", func(db *gorm.DB, in *installation, plan *model.Plan, key clause.Column) *gorm.DB {
		if err := in.assigners.CheckKeysTellTime(db, plan); err != nil {
			statement.Refuse(db.Statement, err)
			if !db.DryRun { // as a subquery is built, which GORM leaves empty after an error
				db.AddError(err)
			}
			return db
		}
		first, last := in.source.Layout().Range(from, to)
		statement.Narrow(db.Statement, clause.Gte{Column: key, Value: first}, clause.Lte{Column: key, Value: last})
		return db
	})
}

// PageAfter is a scope for the next size rows above an ID, oldest first. Pass 0 for the first page, and
// then the last ID of the page before. It replaces any other order.
func PageAfter(id sqltype.ID, size int) func(*gorm.DB) *gorm.DB {
	return page("PageAfter", id, size, false)
}

// PageBefore is PageAfter in the other direction: newest first.
func PageBefore(id sqltype.ID, size int) func(*gorm.DB) *gorm.DB {
	return page("PageBefore", id, size, true)
}

func page(name string, id sqltype.ID, size int, descending bool) func(*gorm.DB) *gorm.DB {
	return keyScope(name, func(db *gorm.DB, _ *installation, _ *model.Plan, key clause.Column) *gorm.DB {
		switch {
		case size < 1:
			return refuse(db, fmt.Errorf("gormflake: %s: the page size is %d: it must be at least 1", name, size))
		case id == 0:
		case descending:
			statement.Narrow(db.Statement, clause.Lt{Column: key, Value: id})
		default:
			statement.Narrow(db.Statement, clause.Gt{Column: key, Value: id})
		}
		return db.Order(clause.OrderByColumn{Column: key, Desc: descending, Reorder: true}).Limit(size)
	})
}

// Scope makes a scope one for GORM's generics, which forget those of the handle that they are given:
//
//	gorm.G[User](db).Scopes(gormflake.Scope(gormflake.PageAfter(last, 100))).Find(ctx)
func Scope(scope func(*gorm.DB) *gorm.DB) func(*gorm.Statement) {
	return func(stmt *gorm.Statement) { stmt.DB.Scopes(scope) }
}

// keyScope returns a scope that applies itself to the snowflake key of the statement's model.
func keyScope(name string, apply func(*gorm.DB, *installation, *model.Plan, clause.Column) *gorm.DB) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB {
		db = db.Clauses() // a statement of its own, unless it has one
		in, err := installationOf(db)
		if err != nil {
			return refuse(db, err)
		}
		value := db.Statement.Model
		if value == nil {
			value = db.Statement.Dest
		}
		plan, err := in.plans.Parse(db, value)
		if err != nil {
			return refuse(db, fmt.Errorf("gormflake: %s needs a model: pass it to db.Scopes, or with generics to Scopes(gormflake.Scope(...)): %w", name, err))
		}
		key := plan.Key()
		if key == nil {
			key = plan.Borrowed
		}
		if key == nil || key.IsText() || key.Source != nil {
			return refuse(db, fmt.Errorf("gormflake: %s needs an integer snowflake primary key, and %s has none", name, plan.Schema.Name))
		}
		return apply(db, in, plan, clause.Column{Table: clause.CurrentTable, Name: key.DBName})
	}
}

// refuse fails a scope's statement, and any other that takes over its conditions.
func refuse(db *gorm.DB, err error) *gorm.DB {
	statement.Refuse(db.Statement, err)
	db.AddError(err)
	return db
}
