// Package migrator makes GORM's migrator create filled columns without AUTO_INCREMENT. A leftover
// counter would give an unfilled insert the last snowflake + 1, which a generator may issue too.
//
// GORM has no callback for migration, so the package wraps the Dialector.
package migrator

import (
	"errors"
	"fmt"
	"regexp"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/shard"
)

// A Dialector is the application's dialector with another migrator.
type Dialector struct {
	gorm.Dialector
	Plans *model.Registry
	// Spread, if set, returns a migrator that reaches several databases, or nil for a session on one.
	Spread func(*gorm.DB) gorm.Migrator
}

// Unwrap returns the application's own dialector.
func (d *Dialector) Unwrap() gorm.Dialector { return d.Dialector }

// Migrator implements gorm.Dialector.
func (d *Dialector) Migrator(db *gorm.DB) gorm.Migrator {
	db = NamingCaller(db)
	if d.Spread != nil {
		if m := d.Spread(db); m != nil {
			return m
		}
	}
	return Migrator{Migrator: d.Dialector.Migrator(db), db: db, dialector: d}
}

// DataTypeOf implements gorm.Dialector.
func (d *Dialector) DataTypeOf(f *schema.Field) string { return d.Dialector.DataTypeOf(d.column(f)) }

// column returns the field as the database should see it: a copy, if the plugin fills it.
func (d *Dialector) column(f *schema.Field) *schema.Field {
	if f.Schema == nil {
		return f
	}
	if plan, err := d.Plans.Of(f.Schema); err != nil || !plan.Fills(f) {
		return f
	}
	c := *f
	c.AutoIncrement = false
	c.NotNull = f.NotNull || f.PrimaryKey // SQLite lets a key be NULL
	c.DataType = d.withoutCounter(c.DataType)
	return &c
}

var (
	counterWords = regexp.MustCompile(`(?i)\s+(?:auto_?increment|serial default value|generated (?:always|by default) as identity(?:\s*\([^)]*\))?)(\s|$)`)
	serialType   = regexp.MustCompile(`(?i)^\s*(?:big|small)?serial[248]?\b`)
	rowidType    = regexp.MustCompile(`(?i)^\s*integer\b|^u?int$`) // GORM's own two become INTEGER
)

// withoutCounter takes out of a type tag whatever makes the database assign the column.
func (d *Dialector) withoutCounter(dataType schema.DataType) schema.DataType {
	text := counterWords.ReplaceAllString(string(dataType), "$1")
	switch db.Dialect(d.Name()) {
	case db.SQLite:
		text = rowidType.ReplaceAllString(text, "bigint")
	case db.MySQL:
		text = serialType.ReplaceAllString(text, "bigint unsigned")
	case db.Postgres:
		text = serialType.ReplaceAllString(text, "bigint")
	}
	return schema.DataType(text)
}

// SavePoint implements gorm.SavePointerDialectorInterface.
func (d *Dialector) SavePoint(tx *gorm.DB, name string) error {
	if inner, ok := d.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return inner.SavePoint(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// RollbackTo implements gorm.SavePointerDialectorInterface.
func (d *Dialector) RollbackTo(tx *gorm.DB, name string) error {
	if inner, ok := d.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return inner.RollbackTo(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// Translate implements gorm.ErrorTranslator.
func (d *Dialector) Translate(err error) error {
	if inner, ok := d.Dialector.(gorm.ErrorTranslator); ok {
		return TranslateCause(d.Dialector, inner.Translate(err))
	}
	return err
}

// TranslateCause translates the driver's error inside one that names its database. The drivers' own translators do not
// look inside.
func TranslateCause(d gorm.Dialector, err error) error {
	translator, translates := d.(gorm.ErrorTranslator)
	var blamed *shard.DatabaseError
	if !translates || !errors.As(err, &blamed) {
		return err
	}
	switch cause := translator.Translate(blamed.Err); {
	case errors.Is(err, cause):
		return err
	case err.Error() == blamed.Error():
		return &shard.DatabaseError{Database: blamed.Database, Err: cause}
	default:
		return fmt.Errorf("%w: %w", cause, err)
	}
}
