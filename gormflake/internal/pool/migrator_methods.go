package pool

import (
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// The rest of gorm.Migrator: changes reach each of the table's databases, a Has method is true if it is
// true in all of them, and descriptions come from the first.

func (m shardMigrator) DropTable(values ...any) error {
	targets, err := m.inOrder(values, false)
	for _, t := range slices.Backward(targets) {
		if err == nil {
			err = m.inEach(t, func(db *gorm.DB) error { return db.Migrator().DropTable(t.value) })
		}
		if err == nil && t.inShards && m.view.Pinned == nil && !m.db.DryRun {
			err = router.Dropped(m.db.Statement.Context, &m.view.Session, t.name, false)
			m.router.models.Clear()
		}
	}
	return err
}

func (m shardMigrator) RenameTable(from, to any) error {
	t, err := m.target(from)
	if err == nil && t.inShards {
		err = plan.NameOnRecord(m.router.Snapshot().Tables, &placement.Table{Name: t.name, Broadcast: t.broadcast}, "")
	}
	if err != nil {
		return err
	}
	return m.each(from, "RenameTable", func(one gorm.Migrator) error { return one.RenameTable(from, to) })
}

func (m shardMigrator) CreateConstraint(value any, name string) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	for _, relation := range relationsOf(t.schema) {
		c := relation.ParseConstraint()
		if c == nil || c.Name != name && relation.Name != name {
			continue
		}
		k := referenceOf(m.router, m.router.plans, c)
		if f, crosses := k.Crossing(); crosses {
			return fmt.Errorf("gormflake: %s", f)
		} else if k.IsForHome() {
			return m.on(m.router.Snapshot().Home).Migrator().CreateConstraint(value, name)
		}
	}
	return m.each(value, "CreateConstraint "+name, func(one gorm.Migrator) error { return one.CreateConstraint(value, name) })
}

func (m shardMigrator) DropConstraint(value any, name string) error {
	return m.each(value, "DropConstraint "+name, func(one gorm.Migrator) error { return one.DropConstraint(value, name) })
}

func (m shardMigrator) AddColumn(value any, name string) error {
	return m.each(value, "AddColumn "+name, func(one gorm.Migrator) error { return one.AddColumn(value, name) })
}

// removeColumn is each for a change that takes a column's name away. It refuses a column by which rows are found.
func (m shardMigrator) removeColumn(value any, column, what string, do func(gorm.Migrator) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if t.schema != nil && t.schema.LookUpField(column) != nil {
		column = t.schema.LookUpField(column).DBName
	}
	if known := m.router.table(t.name); known != nil && m.view.Pinned == nil && (known.Key.Is(column) || known.ID.Is(column)) {
		return plan.NameOnRecord(m.router.Snapshot().Tables, known, column)
	}
	return m.each(value, what, do)
}

func (m shardMigrator) DropColumn(value any, name string) error {
	return m.removeColumn(value, name, "DropColumn "+name, func(one gorm.Migrator) error { return one.DropColumn(value, name) })
}

func (m shardMigrator) AlterColumn(value any, name string) error {
	return m.each(value, "AlterColumn "+name, func(one gorm.Migrator) error { return one.AlterColumn(value, name) })
}

func (m shardMigrator) RenameColumn(value any, from, to string) error {
	return m.removeColumn(value, from, "RenameColumn "+from+" "+to, func(one gorm.Migrator) error { return one.RenameColumn(value, from, to) })
}

func (m shardMigrator) MigrateColumn(value any, f *schema.Field, column gorm.ColumnType) error {
	return m.each(value, "MigrateColumn "+f.DBName, func(one gorm.Migrator) error { return one.MigrateColumn(value, f, column) })
}

func (m shardMigrator) MigrateColumnUnique(value any, f *schema.Field, column gorm.ColumnType) error {
	return m.each(value, "MigrateColumnUnique "+f.DBName, func(one gorm.Migrator) error { return one.MigrateColumnUnique(value, f, column) })
}

func (m shardMigrator) CreateIndex(value any, name string) error {
	return m.each(value, "CreateIndex "+name, func(one gorm.Migrator) error { return one.CreateIndex(value, name) })
}

func (m shardMigrator) DropIndex(value any, name string) error {
	return m.each(value, "DropIndex "+name, func(one gorm.Migrator) error { return one.DropIndex(value, name) })
}

func (m shardMigrator) RenameIndex(value any, from, to string) error {
	return m.each(value, "RenameIndex "+from+" "+to, func(one gorm.Migrator) error { return one.RenameIndex(value, from, to) })
}

// CreateView refuses a view of a sharded table, which would see one database's rows.
func (m shardMigrator) CreateView(name string, option gorm.ViewOption) error {
	if option.Query != nil && m.view.Pinned == nil {
		query := &gorm.Statement{DB: m.db, Context: m.db.Statement.Context}
		query.AddVar(query, option.Query)
		if model := option.Query.Statement.Model; model != nil && query.Parse(model) == nil {
			_, _ = m.router.learn(query.Context, m.view, query.Schema) // a table that cannot be adopted is refused below too
		}
		if p := m.router.engine.Plan(query.SQL.String()); p.Table != nil {
			return p.NoKey("a view would see the rows of one database only")
		} else if p.Refusal != nil {
			return p.Refusal
		}
	}
	return m.Migrator.CreateView(name, option)
}

// GetTables returns the home database's tables and the sharded ones.
func (m shardMigrator) GetTables() ([]string, error) {
	names, err := m.Migrator.GetTables()
	if err != nil || m.view.Pinned != nil {
		return names, err
	}
	for _, t := range m.router.Snapshot().Tables.All() {
		if !slices.Contains(names, t.Name) && !strings.Contains(t.Name, ".") && (!t.Pending || m.HasTable(t.Name)) {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

func (m shardMigrator) HasTable(value any) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasTable(value) })
}

func (m shardMigrator) HasColumn(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasColumn(value, name) })
}

func (m shardMigrator) HasIndex(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasIndex(value, name) })
}

func (m shardMigrator) HasConstraint(value any, name string) bool {
	return m.everywhere(value, func(one gorm.Migrator) bool { return one.HasConstraint(value, name) })
}

func (m shardMigrator) ColumnTypes(value any) ([]gorm.ColumnType, error) {
	return ask(m, value, gorm.Migrator.ColumnTypes)
}

func (m shardMigrator) GetIndexes(value any) ([]gorm.Index, error) {
	return ask(m, value, gorm.Migrator.GetIndexes)
}

func (m shardMigrator) TableType(value any) (gorm.TableType, error) {
	return ask(m, value, gorm.Migrator.TableType)
}

func ask[T any](m shardMigrator, value any, method func(gorm.Migrator, any) (T, error)) (description T, err error) {
	t, err := m.target(value)
	if err != nil {
		return description, err
	}
	return method(m.on(t.databases[0]).Migrator(), value)
}
