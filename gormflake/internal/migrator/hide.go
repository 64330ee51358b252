package migrator

import (
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/statement"
)

// Install wraps the database's dialector. Callbacks see the original, because other plugins and values such as those of
// gorm.io/datatypes assert its type. A model's hooks see the wrapper, since they may migrate.
func Install(db *gorm.DB, d *Dialector) error {
	d.Dialector, db.Dialector = db.Dialector, d
	const hide, show = "gormflake:hide_dialector", "gormflake:show_dialector"
	c := db.Callback()
	create, query, update, remove := c.Create(), c.Query(), c.Update(), c.Delete()
	saves := func(s *schema.Schema) bool {
		return s.BeforeSave || s.AfterSave || s.BeforeCreate || s.AfterCreate || s.BeforeUpdate || s.AfterUpdate
	}
	deletes := func(s *schema.Schema) bool { return s.BeforeDelete || s.AfterDelete }
	return errors.Join(
		create.Before("*").Register(hide, d.hide), create.After("*").Register(show, d.show),
		query.Before("*").Register(hide, d.hide), query.After("*").Register(show, d.show),
		update.Before("*").Register(hide, d.hide), update.After("*").Register(show, d.show),
		remove.Before("*").Register(hide, d.hide), remove.After("*").Register(show, d.show),
		c.Row().Before("*").Register(hide, d.hide), c.Row().After("*").Register(show, d.show),
		c.Raw().Before("*").Register(hide, d.hide), c.Raw().After("*").Register(show, d.show),

		d.showTo(db, saves, "gorm:before_create", "gorm:after_create", "gorm:before_update", "gorm:after_update"),
		d.showTo(db, deletes, "gorm:before_delete", "gorm:after_delete"),
		d.showTo(db, func(s *schema.Schema) bool { return s.AfterFind }, "gorm:after_query"),
	)
}

// hide gives the statement a configuration of its own.
func (d *Dialector) hide(db *gorm.DB) {
	own := *db.Config
	if own.Dialector == gorm.Dialector(d) {
		own.Dialector = d.Dialector
	}
	db.Config = &own
}

func (d *Dialector) show(db *gorm.DB) {
	if db.Error != nil && db.TranslateError {
		db.Error = TranslateCause(d.Dialector, db.Error)
	}
	db.Dialector = d
}

// showTo wraps the callbacks that call a model's hooks.
func (d *Dialector) showTo(db *gorm.DB, hasHooks func(*schema.Schema) bool, names ...string) error {
	return statement.Wrap(db, func(next statement.Callback) statement.Callback {
		return func(db *gorm.DB) {
			if s := db.Statement.Schema; s != nil && hasHooks(s) {
				db.Dialector = d
				defer func() { db.Dialector = d.Dialector }()
			}
			next(db)
		}
	}, names...)
}
