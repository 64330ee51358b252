package pool

import (
	"database/sql"
	"reflect"
	"sync"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

type user struct {
	ID     sqltype.ID `gormflake:"shard"`
	Name   string
	Labels []label `gorm:"many2many:user_labels"`
	Teams  []team  `gorm:"many2many:user_teams"`
	Notes  []note  `gorm:"many2many:user_notes"`
}

type team struct {
	ID sqltype.ID `gormflake:"shard"`
}

type post struct {
	ID     sqltype.ID
	UserID string `gormflake:"shard"`
	Slug   string `gormflake:"unique"`
}

type label struct {
	ID      sqltype.ID `gormflake:"broadcast"`
	Parents []label    `gorm:"many2many:label_parents"`
}

type note struct{ ID sqltype.ID }

type counted struct {
	ID     int64
	UserID sqltype.ID `gormflake:"shard"`
}

func schemaOf(t *testing.T, value any) *schema.Schema {
	return must.Get(schema.Parse(value, new(sync.Map), schema.NamingStrategy{}))(t)
}

func TestWhereAModelsTableBelongs(t *testing.T) {
	links := func(value any, field string) *schema.Schema {
		return schemaOf(t, value).Relationships.Relations[field].JoinTable
	}
	byUser := &placement.Table{Key: placement.Column{Name: "user_id"}}
	for name, c := range map[string]struct {
		schema    *schema.Schema
		want      *placement.Table
		scattered bool
	}{
		"no tag":    {schemaOf(t, &note{}), nil, false},
		"sharded":   {schemaOf(t, &user{}), &placement.Table{Assigned: "id", Key: placement.Column{Name: "id"}}, false},
		"broadcast": {schemaOf(t, &label{}), &placement.Table{Broadcast: true}, false},
		"a child": {
			schemaOf(t, &post{}),
			&placement.Table{Assigned: "id", Key: placement.Column{Name: "user_id", Text: true}, ID: placement.Column{Name: "id"}, Rules: placement.UniqueRules{Required: []string{"slug"}}}, false,
		},
		"links to a home table":          {links(&user{}, "Notes"), byUser, false},
		"links to a broadcast table":     {links(&user{}, "Labels"), byUser, true},
		"links to a sharded table":       {links(&user{}, "Teams"), byUser, true},
		"links between broadcast tables": {links(&label{}, "Parents"), &placement.Table{Broadcast: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			plans := new(model.Registry)
			must.Equal(t, must.Get(describe(plans, c.schema, ""))(t), c.want)
			must.Equal(t, must.Get(isScattered(plans, c.schema))(t), c.scattered)
		})
	}
	must.Fail(t, must.Err(describe(new(model.Registry), schemaOf(t, &counted{}), "")), "each database would count ID by itself")
}

func TestWhichInsertsHaveToBeParsed(t *testing.T) {
	for text, want := range map[string][2]bool{ // a subquery, a call
		"INSERT INTO t (a,b) VALUES (?,?),(?,?) ON CONFLICT (a) DO NOTHING": {false, false},
		"INSERT INTO t (a) VALUES ((SeLeCt 1))":                             {true, true},
		"INSERT INTO t (a) VALUES (next_number (?))":                        {false, true},
		"INSERT INTO t (a) VALUES (@@hostname)":                             {false, true},
	} {
		must.Equal(t, [2]bool{hasSelect(text), hasCall(text)}, want)
	}
}

func TestReturnedRowsGoBackToTheirPlaces(t *testing.T) {
	users := []user{{ID: 1}, {ID: 2}, {ID: 3}}
	rows := must.Get(model.RowsOf(reflect.ValueOf(users), schemaOf(t, &user{})))(t)
	copyReturned(reflect.ValueOf([]*user{{ID: 3, Name: "c"}, {ID: 1, Name: "a"}}), rows, []int{2, 0})
	must.Equal(t, users, []user{{ID: 1, Name: "a"}, {ID: 2}, {ID: 3, Name: "c"}})
}

func TestViewsRouteByKeyScopeAndPin(t *testing.T) {
	db := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
	even, odd := testdb.SQLite.New(t).Open(t), testdb.SQLite.New(t).Open(t)
	config := Config{Plans: new(model.Registry)}
	config.Options.Layout, config.Options.PartialCommits = snowflake.Default(), true
	must.OK(t, config.Options.SetShards([]*sql.DB{even, odd}))
	for _, shard := range []*sql.DB{even, odd} {
		testdb.Exec(t, shard, "CREATE TABLE teams (id BIGINT PRIMARY KEY)")
	}
	testdb.Exec(t, even, "INSERT INTO teams VALUES (2)")
	testdb.Exec(t, odd, "INSERT INTO teams VALUES (1), (3)")
	r := must.Get(New(t.Context(), db, config))(t)
	must.OK(t, r.Register(db))
	r.Serve(db)

	find := func(tx *gorm.DB) (teams []team, err error) {
		err = tx.Order("id").Find(&teams).Error
		return teams, err
	}
	must.Equal(t, must.Get(find(db.Where("id = ?", 3)))(t), []team{{3}})
	must.Equal(t, must.Get(find(r.PinBy(db, 5)))(t), []team{{1}, {3}})
	everywhere := db.Clauses()
	r.AllowAll(everywhere)
	must.Equal(t, must.Get(find(everywhere))(t), []team{{1}, {2}, {3}})
	must.Be(t, must.Err(find(db)), plan.ErrNoShardKey) // neither the pin nor the scope has spread to the handle
}
