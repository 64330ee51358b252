package shard_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

func newCluster(t *testing.T, databases int) *shard.Cluster {
	dbs := make([]*sql.DB, databases)
	for i := range dbs {
		dbs[i] = new(sql.DB) // never used
	}
	return must.Get(shard.NewCluster(must.Get(shard.Deal(databases))(t), dbs...))(t)
}

func TestClusterPlacesIDs(t *testing.T) {
	c := newCluster(t, 3)
	must.True(t, c.DB(129) == c.DBs()[1], "129 is in slot 1")
	must.Equal(t, c.Group([]sqltype.ID{5, 128, 2, 3}), [][]sqltype.ID{{128, 3}, nil, {5, 2}})
	must.Equal(t, must.Get(c.Map().ByTimestamp(22))(t).Database(130<<22|1), 2)

	must.Fail(t, must.Err(c.Map().ByTimestamp(57)), "57 bits")
	must.Fail(t, must.Err(shard.NewCluster(nil)), "needs a map")
	must.Fail(t, must.Err(shard.NewCluster(c.Map(), c.DBs()[:2]...)), "has 3 databases")
	must.Fail(t, must.Err(shard.NewCluster(c.Map(), c.DB(0), c.DB(1), c.DB(0))), "0 and 2 are the same")
}

func TestVisitIsBoundedAndNamesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := newCluster(t, 12), time.Now()
		var visited atomic.Int64
		must.OK(t, c.Visit(t.Context(), 4, func(_ context.Context, n int, _ *sql.DB) error {
			visited.Add(1 << n)
			time.Sleep(time.Second)
			return nil
		}))
		must.Equal(t, visited.Load(), 1<<12-1)
		must.Equal(t, time.Since(start), 3*time.Second)

		err := c.Visit(t.Context(), 4, func(ctx context.Context, n int, _ *sql.DB) error {
			if n != 2 {
				<-ctx.Done()
			}
			return errors.ErrUnsupported
		})
		must.Be(t, err, errors.ErrUnsupported, "database 2")
		must.Fail(t, c.Visit(t.Context(), 0, nil), "at least 1")
	})
}

func ExampleVSchema() {
	schema, _ := shard.VSchema(map[string]string{"users": "id"})
	var parsed struct{ Tables map[string]json.RawMessage }
	_ = json.Unmarshal(schema, &parsed)
	fmt.Println(strings.Join(strings.Fields(string(parsed.Tables["users"])), " "))
	// Output: { "column_vindexes": [ { "column": "id", "name": "reverse_bits" } ] }
}
