package gormflake

import (
	"errors"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
)

// ErrUnfitTable is returned by Check, and by the first Create of a plugin that leases, for a table with a
// column too small for a snowflake, or with IDs that lie ahead of the generator.
var ErrUnfitTable = catalog.ErrUnfit

// Check reports what would go wrong when the plugin fills these models: a bad tag, a missing table, a key
// or foreign key column that is too small, or stored IDs from another epoch. It only reads. Call it at
// start-up; with WithNode or WithGenerator nothing else makes these checks.
func Check(db *gorm.DB, models ...any) error {
	in, err := installationOf(db)
	if err != nil {
		return err
	}
	if len(models) == 0 {
		return errors.New("gormflake: Check needs the models to check")
	}
	// A child learns of its foreign key only when its parent is parsed.
	for _, value := range models {
		if _, err := in.plans.Parse(db, value); err != nil {
			return err
		}
	}
	var problems []error
	for _, value := range models {
		problems = append(problems, in.check(db, value))
	}
	return errors.Join(problems...)
}

func (in *installation) check(db *gorm.DB, value any) error {
	tx := db.Session(&gorm.Session{}).Model(value)
	stmt := tx.Statement
	if err := stmt.Parse(value); err != nil {
		return err
	}
	plan, err := in.plans.Of(stmt.Schema)
	if err != nil {
		return err
	}
	// dbresolver may keep the table in another database.
	if resolve := db.Callback().Create().Get("gorm:db_resolver"); resolve != nil {
		resolve(tx)
	}
	return in.tables.Check(stmt.Context, catalog.TableOf(stmt), plan)
}
