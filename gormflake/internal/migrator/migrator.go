package migrator

import (
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/db"
)

// creating marks a session that is making a table, which has no rows yet to hold NULL.
const creating = "gormflake:creating_table"

// A Migrator is the driver's migrator, shown other fields. The driver's calls back into it through
// db.Migrator().
type Migrator struct {
	gorm.Migrator
	db        *gorm.DB
	dialector *Dialector
}

// AutoMigrate implements gorm.Migrator.
func (m Migrator) AutoMigrate(values ...any) error {
	if err := m.checkTags(values); err != nil {
		return err
	}
	return m.Migrator.AutoMigrate(values...)
}

// CreateTable implements gorm.Migrator.
func (m Migrator) CreateTable(values ...any) error {
	if err := m.checkTags(values); err != nil {
		return err
	}
	tx := m.db.Set(creating, true).Session(&gorm.Session{})
	if db.Dialect(m.dialector.Name()) == db.SQLite {
		// The driver's own asks its own dialector whether a column declares the primary key, and would
		// leave the table without one.
		config := migrator.Config{DB: tx, Dialector: m.dialector, CreateIndexAfterCreateTable: true}
		return migrator.Migrator{Config: config}.CreateTable(values...)
	}
	return m.dialector.Dialector.Migrator(tx).CreateTable(values...)
}

func (m Migrator) checkTags(values []any) error {
	for _, value := range values {
		if _, isName := value.(string); !isName {
			if _, err := m.dialector.Plans.Parse(m.db, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// FullDataTypeOf implements gorm.Migrator.
func (m Migrator) FullDataTypeOf(f *schema.Field) clause.Expr {
	c := m.dialector.column(f)
	if _, isNew := m.db.Get(creating); isNew && c != f && f.FieldType == f.IndirectFieldType {
		c.NotNull = true
	}
	return m.Migrator.FullDataTypeOf(c)
}

// MigrateColumn implements gorm.Migrator. It leaves alone what CreateTable chose, and what GORM chose
// before the plugin came.
func (m Migrator) MigrateColumn(value any, f *schema.Field, existing gorm.ColumnType) error {
	c := m.dialector.column(f)
	if c != f {
		// Any change would be made by the new definition, and take the counter from writers that still need it.
		if counted, _ := existing.AutoIncrement(); counted {
			return nil
		}
		if nullable, known := existing.Nullable(); known && !nullable {
			c.NotNull = true
		}
		if strings.EqualFold(existing.DatabaseTypeName(), "integer") {
			c.DataType = f.DataType
		}
	}
	return m.Migrator.MigrateColumn(value, c, existing)
}

// BuildIndexOptions implements migrator.BuildIndexOptionsInterface, which GORM asserts without a check.
func (m Migrator) BuildIndexOptions(opts []schema.IndexOption, stmt *gorm.Statement) []any {
	return m.Migrator.(migrator.BuildIndexOptionsInterface).BuildIndexOptions(opts, stmt)
}
