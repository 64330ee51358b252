// Package vitess fits the plugin to vtgate. It rewrites the two statements of GORM's MySQL driver that do not work there, checks
// the writes that vtgate gets wrong, and holds a keyspace that was the router's to its placement record.
package vitess

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
)

// Install does nothing unless the server is known to be Vitess, or the dialector's version says so. It sends no SQL. It returns how
// to find a column that an upsert may assign, or nil for another server.
func Install(db *gorm.DB, plans *model.Registry, known bool) (func(*schema.Schema) string, error) {
	if !known && !strings.Contains(serverVersion(db.Dialector), "Vitess") {
		return nil, nil
	}
	if build := db.ClauseBuilders["ON CONFLICT"]; build != nil {
		db.ClauseBuilders["ON CONFLICT"] = func(c clause.Clause, builder clause.Builder) {
			build(harmlessUpdate(c, builder, plans), builder)
		}
	}
	err := db.Callback().Row().Before("gorm:row").Register("gormflake:vitess", askForKeyspace)
	return func(s *schema.Schema) string { return assignable(plans, s) }, err
}

// serverVersion reads the dialector's field by reflection, so that the plugin links no driver.
func serverVersion(d gorm.Dialector) string {
	v := reflect.Indirect(reflect.ValueOf(d))
	if v.Kind() != reflect.Struct {
		return ""
	}
	field, ok := v.Type().FieldByName("ServerVersion")
	if !ok {
		return ""
	}
	version, err := v.FieldByIndexErr(field.Index)
	if err != nil {
		return ""
	}
	return version.String()
}

// askForKeyspace corrects the migrator's look-up of the current database. Vitess lists no keyspace in
// information_schema, so every table would be taken for missing. The driver offers no hook, so this knows its SQL, and
// TestDriverAsksForItsDatabaseAsKnown fails when that changes.
func askForKeyspace(db *gorm.DB) {
	if stmt := db.Statement; strings.HasPrefix(stmt.SQL.String(), "SELECT SCHEMA_NAME from Information_schema.SCHEMATA ") {
		stmt.SQL.Reset()
		stmt.SQL.WriteString("SELECT DATABASE()")
		stmt.Vars = nil
	}
}

// harmlessUpdate spells DoNothing without the driver's "id = id": Vitess refuses to set a vindex column.
func harmlessUpdate(c clause.Clause, builder clause.Builder, plans *model.Registry) clause.Clause {
	conflict, ok := c.Expression.(clause.OnConflict)
	stmt, _ := builder.(*gorm.Statement)
	if !ok || len(conflict.DoUpdates) > 0 || stmt == nil || stmt.Schema == nil || len(stmt.Schema.DBNames) == 0 {
		return c
	}
	// Where every column is in the primary key, a conflict means that the stored value is the one sent.
	if len(stmt.Schema.PrimaryFields) == len(stmt.Schema.DBNames) {
		conflict.DoUpdates = clause.AssignmentColumns(stmt.Schema.DBNames[:1])
	}
	if name := assignable(plans, stmt.Schema); name != "" {
		conflict.DoUpdates = []clause.Assignment{{Column: clause.Column{Name: name}, Value: clause.Column{Name: name}}}
	}
	c.Expression = conflict
	return c
}

func assignable(plans *model.Registry, s *schema.Schema) string {
	vindexed := vindexColumns(plans, s)
	var lastResort string
	for _, name := range s.DBNames {
		switch f := s.FieldsByDBName[name]; {
		case f.PrimaryKey || !f.Updatable || slices.Contains(vindexed, name):
		case f.GORMDataType == schema.Time: // assigning it would keep its ON UPDATE from firing
			lastResort = cmp.Or(lastResort, name)
		default:
			return name
		}
	}
	return lastResort
}

// vindexColumns returns a model's shard key, and the columns of its lookup vindexes.
func vindexColumns(plans *model.Registry, s *schema.Schema) (columns []string) {
	plan := plans.OfTable(s.Table)
	if plan == nil {
		plan, _ = plans.Of(s)
	}
	if plan == nil || plan.Shard == nil {
		return nil
	}
	for _, index := range plans.UniqueIndexes(plan.Schema) {
		if !plan.Rules.GivesUp(index) && !slices.Contains(index.Columns, plan.Shard.DBName) {
			columns = append(columns, index.Columns...)
		}
	}
	return append(columns, plan.Shard.DBName)
}
