package route

import (
	"fmt"
	"slices"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"
)

// The rest of gorm.Migrator: changes reach each of the table's databases, a Has method is true if it is
// true in all of them, and descriptions come from the first.

func reorder(db *gorm.DB, values []any, addReferenced bool) []any {
	return gormmigrator.Migrator{Config: gormmigrator.Config{DB: db, Dialector: db.Dialector}}.ReorderModels(values, addReferenced)
}

func (m migrator) DropTable(values ...any) error {
	targets, err := m.inOrder(values, false)
	for _, t := range slices.Backward(targets) {
		if err == nil {
			err = m.eachSession(t, func(db *gorm.DB) error { return db.Migrator().DropTable(t.value) })
		}
		if err == nil && t.sharded && m.view.pin == unpinned && m.view.tx == nil && !m.db.DryRun {
			err = m.router.forget(m.db.Statement.Context, t.name)
		}
	}
	return err
}

func (m migrator) RenameTable(from, to any) error {
	t, err := m.target(from)
	if err == nil && t.sharded {
		err = fmt.Errorf("gormflake: %s is sharded, and its placement record goes by its name, so it cannot be renamed", t.name)
	}
	if err != nil {
		return err
	}
	return m.each(from, func(one gorm.Migrator) error { return one.RenameTable(from, to) })
}

func (m migrator) CreateConstraint(value any, name string) error {
	t, err := m.target(value)
	if err == nil && t.schema != nil {
		for _, relation := range relationsOf(t.schema) {
			if c := relation.ParseConstraint(); c != nil && (c.Name == name || relation.Name == name) && !m.router.staysLocal(c) {
				return fmt.Errorf("gormflake: the foreign key %s would cross databases", c.Name)
			}
		}
	}
	return m.each(value, func(one gorm.Migrator) error { return one.CreateConstraint(value, name) })
}

func (m migrator) DropConstraint(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.DropConstraint(value, name) })
}

func (m migrator) AddColumn(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.AddColumn(value, name) })
}

func (m migrator) DropColumn(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.DropColumn(value, name) })
}

func (m migrator) AlterColumn(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.AlterColumn(value, name) })
}

func (m migrator) RenameColumn(value any, from, to string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.RenameColumn(value, from, to) })
}

func (m migrator) MigrateColumn(value any, f *schema.Field, column gorm.ColumnType) error {
	return m.each(value, func(one gorm.Migrator) error { return one.MigrateColumn(value, f, column) })
}

func (m migrator) MigrateColumnUnique(value any, f *schema.Field, column gorm.ColumnType) error {
	return m.each(value, func(one gorm.Migrator) error { return one.MigrateColumnUnique(value, f, column) })
}

func (m migrator) CreateIndex(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.CreateIndex(value, name) })
}

func (m migrator) DropIndex(value any, name string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.DropIndex(value, name) })
}

func (m migrator) RenameIndex(value any, from, to string) error {
	return m.each(value, func(one gorm.Migrator) error { return one.RenameIndex(value, from, to) })
}

func (m migrator) HasTable(value any) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasTable(value) })
}

func (m migrator) HasColumn(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasColumn(value, name) })
}

func (m migrator) HasIndex(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasIndex(value, name) })
}

func (m migrator) HasConstraint(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasConstraint(value, name) })
}

func (m migrator) ColumnTypes(value any) ([]gorm.ColumnType, error) {
	return describe(m, value, gorm.Migrator.ColumnTypes)
}

func (m migrator) GetIndexes(value any) ([]gorm.Index, error) {
	return describe(m, value, gorm.Migrator.GetIndexes)
}

func (m migrator) TableType(value any) (gorm.TableType, error) {
	return describe(m, value, gorm.Migrator.TableType)
}

func describe[T any](m migrator, value any, method func(gorm.Migrator, any) (T, error)) (description T, err error) {
	t, err := m.target(value)
	if err != nil {
		return description, err
	}
	return method(m.on(t.first).Migrator(), value)
}
