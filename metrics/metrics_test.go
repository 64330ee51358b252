package metrics_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/metrics"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

func init() { presence.Chance = 0 } // no switch waits for processes here

func scrape(c prometheus.Collector) string {
	registry, response := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	registry.MustRegister(c)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.String()
}

func Example() {
	generator, err := snowflake.New(7)
	if err != nil {
		log.Fatal(err)
	}
	collector := metrics.New() // give it to WithTracer too, for the router's metrics
	collector.Watch(generator)

	for line := range strings.Lines(scrape(collector)) {
		if strings.HasPrefix(line, "gormflake_node ") {
			fmt.Print(line)
		}
	}
	// Output: gormflake_node 7
}

func TestMetricsFollowAMove(t *testing.T) {
	pools := map[string]*sql.DB{}
	for _, name := range []string{"home", "a", "b"} {
		pools[name] = testdb.SQLite.New(t).Open(t)
	}
	open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
	testdb.Exec(t, pools["home"], "CREATE TABLE users (id BIGINT PRIMARY KEY)")
	collector := metrics.New()
	must.Equal(t, scrape(collector), "")
	db := must.Get(shardsql.Open(t.Context(), pools["home"], shardsql.WithDatabases(open), shardsql.WithSingleDatabaseTransactions(),
		shardsql.WithTracer(collector), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(t)
	defer db.Close()
	generator := must.Get(snowflake.Lease(t.Context(), must.Get(sqlstore.New(pools["home"]))(t)))(t)
	defer generator.Close()
	collector.Watch(generator)
	must.Get(generator.Next())(t)
	must.Contain(t, scrape(collector), "gormflake_generation 1\n", "gormflake_ids_total 1\n", "gormflake_in_reserve 0\n", "gormflake_lease_remaining_seconds ", "gormflake_clock_waits_total")

	mover := must.Get(reshard.New(pools["home"], open))(t)
	must.Get(mover.Copy(t.Context(), []string{"home"}, []string{"a", "b"}))(t)
	must.Get(mover.Switch(t.Context()))(t)
	pools["b"].SetMaxOpenConns(3)
	must.Get(db.Exec("INSERT INTO users (id) VALUES (1)"))(t)
	must.Fail(t, must.Err(db.Exec("INSERT INTO users (id) VALUES (1)")))
	must.Fail(t, must.Err(db.Exec("DELETE FROM users")))
	must.Fail(t, must.Err(db.Exec("UPDATE users SET missing = 1 WHERE id = 2")))
	must.Equal(t, testdb.Column[int](t, db, "SELECT id FROM users WHERE id IN (1, 2)"), []int{1})
	must.Contain(t, scrape(collector), "gormflake_generation 2\n", "gormflake_resends_total 1\n", "gormflake_refusals_total 1\n", "gormflake_merges_total 1\n", "gormflake_fan_outs_total 2\n",
		`gormflake_statements_total{database="b"} 3`, `gormflake_statement_errors_total{database="a"} 1`, `gormflake_statement_errors_total{database="b"} 0`,
		`gormflake_pool_max_connections{database="b"} 3`, `gormflake_statement_duration_seconds_count{database="a"} 2`)
}
