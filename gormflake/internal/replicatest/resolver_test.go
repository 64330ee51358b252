package replicatest

import (
	"cmp"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestDBResolverBesideShards(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres
	home, shards := server.New(t), gormflake.WithShards(server.New(t).Open(t), server.New(t).Open(t))
	first := gormtest.Open(t, home, gorm.Config{})
	use(t, first, shards)
	fill(t, first)
	replica := mirror(t, home, "countries")

	for _, c := range []struct {
		resolverFirst bool
		config        gorm.Config
	}{{true, gorm.Config{PrepareStmt: true}}, {false, gorm.Config{}}} {
		open := func(tables ...any) (*gorm.DB, error) {
			db := gormtest.Open(t, home, c.config)
			t.Cleanup(func() { _ = gormflake.Close(db) })
			resolver := dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{gormtest.Dialector(server, replica.Open(t))}}, tables...)
			if c.resolverFirst {
				return db, cmp.Or(db.Use(resolver), db.Use(gormflake.New(shards)))
			}
			return db, cmp.Or(db.Use(gormflake.New(shards)), db.Use(resolver))
		}
		db := must.Get(open(&Country{}))(t)
		must.OK(t, db.AutoMigrate(&User{}, &Order{}, &Country{}))
		must.OK(t, gormflake.Check(db, &User{}, &Country{}))
		var country Country
		must.OK(t, db.Preload("Users").First(&country, base).Error)
		must.Equal(t, []any{country.Name, len(country.Users)}, []any{"replica", 2})
		must.Equal(t, names(t, func(u *[]User) *gorm.DB { return db.Preload("Country").Find(u, base) })(), "primary country:replica")
		must.OK(t, db.Scopes(gormflake.Replica(time.Second)).First(&country, base).Error)
		must.Equal(t, country.Name, "primary")

		made := Country{Name: "new", Users: []User{{Email: time.Now().String()[:30]}}}
		must.OK(t, db.Create(&made).Error)
		must.OK(t, first.First(&Country{}, made.ID).Error)
		must.OK(t, first.First(&User{}, made.Users[0].ID).Error)

		must.Be(t, db.Joins("JOIN users ON users.country_id = countries.id AND users.id = ?", base).Find(&[]Country{}).Error, gormflake.ErrNoShardKey)
		must.Fail(t, db.Clauses(dbresolver.Use("countries")).Find(&[]User{}, base).Error, "dbresolver")
		for _, tables := range [][]any{nil, {"users"}} {
			if db, err := open(tables...); c.resolverFirst {
				must.Fail(t, err, "dbresolver is registered for")
			} else {
				must.Fail(t, db.Find(&[]User{}, base).Error, "dbresolver is registered for")
				must.Fail(t, db.Create(&User{}).Error, "dbresolver is registered for")
				must.Fail(t, gormflake.Check(db, &User{}), "dbresolver is registered for")
			}
		}
	}
}
