package ddl_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/ddl"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/testkit/fakesession"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestWhereDDLGoes(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	route := func(text string) (databases int, err error) {
		s := f.Statement(text)
		spread, err := ddl.Route(t.Context(), s, s.Plan.Step.(plan.Definition).Definition)
		if spread == nil {
			return 1, err
		}
		return len(spread.Databases), err
	}
	for text, want := range map[string]int{
		"ALTER TABLE notes ADD n int":   1,
		"ALTER TABLE users ADD n int":   2,
		"ALTER TABLE plans ADD n int":   3,
		"CREATE TYPE mood AS ENUM ('')": 3,
	} {
		must.Equal(t, fmt.Sprint(text, must.Get(route(text))(t)), fmt.Sprint(text, want))
	}
	f.All = false
	must.Be(t, must.Err(route("DROP TABLE users")), plan.ErrNoShardKey, "every shard")
}

func TestAChangeContinuesWhereItHasFailed(t *testing.T) {
	f, down := fakesession.New(t, db.SQLite), errors.New("down")
	shards := f.Cluster.Snapshot().Shards
	for _, d := range shards { // the journal compares what a catalogue shows, so these are real
		d.Pool = testdb.Memory.New(t).Open(t)
		testdb.Exec(t, d.Pool, "CREATE TABLE users (id BIGINT)", "CREATE TABLE "+placement.TableName+" (name TEXT PRIMARY KEY, format INT, body TEXT)")
	}
	change := ddl.Change{Text: "ALTER TABLE users ADD n INT", Table: "users"}
	var ran []string
	apply := func(failing *cluster.Database) error {
		return ddl.Apply(t.Context(), f.Session, shards, change, func(d *cluster.Database) error {
			if d == failing {
				return down
			}
			ran = append(ran, d.Name)
			return must.Err(d.Pool.Exec(change.Text))
		})
	}
	must.Be(t, apply(shards[1]), down, "only some databases")
	must.OK(t, apply(nil))
	must.Equal(t, ran, []string{"0", "1"})
	for _, d := range shards {
		must.Equal(t, testdb.Value[int](t, d.Pool, "SELECT COUNT(*) FROM "+placement.TableName), 0)
	}
}
