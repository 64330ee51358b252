package gormflake_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/gormtest/tagged"
	"github.com/gormflake/gormflake/internal/testkit/gormtest/typed"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A family is one set of models. The scenarios reach them by reflection, since GORM cannot make a join
// table for a generic struct.
type family struct {
	models  []any // User first
	generic func(db *gorm.DB, value any, clauses []clause.Expression) error
}

var families = map[string]family{
	"typed":  {[]any{&typed.User{}, &typed.Company{}, &typed.Passport{}, &typed.Pet{}, &typed.Tag{}}, createGeneric[typed.User]},
	"tagged": {[]any{&tagged.User{}, &tagged.Company{}, &tagged.Passport{}, &tagged.Pet{}, &tagged.Tag{}}, createGeneric[tagged.User]},
}

// createGeneric goes through gorm.G for the shapes that it takes.
func createGeneric[T any](db *gorm.DB, value any, clauses []clause.Expression) error {
	switch v := value.(type) {
	case *T:
		return gorm.G[T](db, clauses...).Create(db.Statement.Context, v)
	case *[]T:
		return gorm.G[T](db, clauses...).CreateInBatches(db.Statement.Context, v, 100)
	}
	return db.Clauses(clauses...).Create(value).Error
}

// A world is what one scenario runs in.
type world struct {
	*testing.T
	family
	server testdb.Server
	mode   string
	db     *gorm.DB
	pool   *sql.DB
}

func TestCreateScenarios(t *testing.T) {
	testdb.Each(t, testdb.All, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		for familyName, f := range families {
			for _, mode := range []string{"plain", "prepared", "no transaction", "generics"} {
				t.Run(familyName+"/"+mode, func(t *testing.T) {
					if server == testdb.Memory && mode != "plain" || server == testdb.MariaDB && (mode == "prepared" || mode == "generics") {
						testdb.Soak(t)
					}
					config := gorm.Config{PrepareStmt: mode == "prepared", SkipDefaultTransaction: mode == "no transaction"}
					db := use(t, gormtest.Open(t, server.New(t), config), gormflake.Plugin, f.models...)
					for name, scenario := range scenarios {
						t.Run(name, func(t *testing.T) {
							w := world{t, f, server, mode, db, gormtest.Pool(t, db)}
							for _, table := range []string{"user_tags", "tags", "pets", "passports", "users", "companies"} {
								testdb.Exec(t, w.pool, "DELETE FROM "+table)
							}
							scenario(w)
						})
					}
				})
			}
		}
	})
}

// make builds a value from JSON, in which ' stands for ". The shape is such as "User", "[]User" or "[]*User".
func (w world) make(shape, text string, args ...any) any {
	w.Helper()
	var t reflect.Type
	for _, model := range w.models {
		t = reflect.TypeOf(model).Elem()
		if strings.HasSuffix(shape, t.Name()) {
			break
		}
	}
	switch strings.TrimSuffix(shape, t.Name()) {
	case "[]":
		t = reflect.SliceOf(t)
	case "[]*":
		t = reflect.SliceOf(reflect.PointerTo(t))
	case "[2]":
		t = reflect.ArrayOf(2, t)
	}
	value := reflect.New(t).Interface()
	must.OK(w, json.Unmarshal([]byte(strings.ReplaceAll(fmt.Sprintf(text, args...), "'", `"`)), value))
	return value
}

func (w world) user(text string, args ...any) any  { return w.make("User", text, args...) }
func (w world) users(text string, args ...any) any { return w.make("[]User", text, args...) }
func (w world) model() *gorm.DB                    { return w.db.Model(w.user("{}")) }

func (w world) try(value any, clauses ...clause.Expression) error {
	if w.mode == "generics" {
		return w.generic(w.db, value, clauses)
	}
	return w.db.Clauses(clauses...).Create(value).Error
}

// create creates a value, and holds it to the standard.
func (w world) create(value any, clauses ...clause.Expression) any {
	w.Helper()
	w.stored(value, w.try(value, clauses...))
	return value
}

// stored checks that a call succeeded, that every struct in value has the ID of the row with its name, and
// that the rows refer to each other as the structs do.
func (w world) stored(value any, err error) {
	w.Helper()
	must.OK(w, err)
	walk(reflect.ValueOf(value), reflect.Value{}, func(row, parent reflect.Value) {
		table, id := schema.NamingStrategy{}.TableName(row.Type().Name()), idOf(row)
		query := fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE id = %d AND name = '%s'", table, id, row.FieldByName("Name"))
		switch table {
		case "pets", "passports":
			query += fmt.Sprint(" AND user_id = ", idOf(parent))
		case "companies":
			query += fmt.Sprintf(" AND id = (SELECT company_id FROM users WHERE id = %d)", idOf(parent))
		case "tags":
			query += fmt.Sprintf(" AND id IN (SELECT tag_id FROM user_tags WHERE user_id = %d)", idOf(parent))
		}
		must.True(w, id != 0 && testdb.Value[int](w, w.pool, query) == 1, "no row for %s", query)
	})
}

// untouched checks that no struct in value has an ID, or a foreign key.
func (w world) untouched(value any) {
	w.Helper()
	walk(reflect.ValueOf(value), reflect.Value{}, func(row, _ reflect.Value) {
		for i := range row.NumField() {
			field, v := row.Type().Field(i), row.Field(i)
			must.True(w, !strings.HasSuffix(field.Name, "ID") || v.IsZero(), "%s is left in %+v", field.Name, row)
		}
	})
}

func (w world) rows(table string, want int) {
	w.Helper()
	must.Equal(w, count(w, w.db, table), want)
}

func (w world) transacts() bool { return w.mode != "no transaction" }

func walk(v, parent reflect.Value, visit func(row, parent reflect.Value)) {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			walk(v.Index(i), parent, visit)
		}
	case reflect.Struct:
		visit(v, parent)
		for i := range v.NumField() {
			walk(v.Field(i), v, visit)
		}
	}
}

func idOf(row reflect.Value) int64 { return row.FieldByName("ID").Int() }

// at follows field names and indexes into a value.
func at(value any, path ...any) reflect.Value {
	v := reflect.ValueOf(value)
	for _, step := range path {
		if i, ok := step.(int); ok {
			v = reflect.Indirect(v).Index(i)
		} else {
			v = reflect.Indirect(v).FieldByName(step.(string))
		}
	}
	return v
}

func idAt(value any, path ...any) int64 { return idOf(reflect.Indirect(at(value, path...))) }
