package auditor

import (
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/gormflake/internal/source"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type user struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"uniqueIndex:by_email"`
}

type plan struct {
	ID   sqltype.ID
	Code string `gorm:"uniqueIndex:by_code"`
}

type receipt struct {
	ID     sqltype.ID
	UserID sqltype.ID
	User   user
}

type tally struct{ ID int64 }

func TestFindings(t *testing.T) {
	const plans, byCode = "CREATE TABLE plans (id BIGINT PRIMARY KEY, code TEXT)", "CREATE UNIQUE INDEX by_code ON plans (code)"
	for name, c := range map[string]struct {
		model   any
		tables  []string
		name    string
		problem string // "" for no finding
	}{
		"a sound table":   {&plan{}, []string{plans, byCode}, "", ""},
		"a missing table": {&plan{}, nil, "plans", "the table is missing"},
		"a missing index": {&plan{}, []string{plans}, "plans.by_code", "the table does not have it"},
		"a narrow key":    {&plan{}, []string{"CREATE TABLE plans (id REAL PRIMARY KEY, code TEXT)", byCode}, "plans.id", "too small"},
		"a lost counter":  {&tally{}, []string{"CREATE TABLE tallies (id BIGINT PRIMARY KEY)"}, "tallies.id", "a counter that the table does not have"},
		"an index of a sharded table": {
			&user{}, []string{"CREATE TABLE users (id BIGINT PRIMARY KEY, email TEXT)", "CREATE UNIQUE INDEX by_email ON users (lower(email))"},
			"users.by_email", "cannot hold across databases",
		},
		"a key from the home to a shard": {
			&receipt{}, []string{"CREATE TABLE receipts (id BIGINT PRIMARY KEY, user_id BIGINT)"}, "receipts.fk_receipts_user", "it is not made",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, registry := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{}), new(model.Registry)
			testdb.Exec(t, gormtest.Pool(t, db), c.tables...)
			config := Config{Plans: registry, Catalog: &catalog.Cache{Plans: registry, Source: must.Get(source.Fixed(1, nil))(t)}}
			found := must.Get(Run(db, config, []*schema.Schema{must.Get(registry.Parse(db, c.model))(t).Schema}))(t)
			if c.problem == "" {
				must.True(t, len(found) == 0, "found %v", found)
				return
			}
			must.True(t, len(found) == 1, "found %v", found)
			must.Equal(t, found[0].Name, c.name)
			must.Contain(t, found[0].Problem, c.problem)
		})
	}
}
