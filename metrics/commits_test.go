package metrics_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/metrics"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// An outage is a connector whose database can be made unreachable.
type outage struct {
	driver.Connector
	down atomic.Bool
}

func (o *outage) Connect(ctx context.Context) (driver.Conn, error) {
	if o.down.Load() {
		return nil, errors.New("the database is down")
	}
	return o.Connector.Connect(ctx)
}

func TestTransactionIsInDoubtWhileItsDeciderIsDown(t *testing.T) {
	first := testdb.MySQL.New(t)
	network := &outage{Connector: must.Get(mysql.MySQLDriver{}.OpenConnector(testdb.MySQL.New(t).DSN))(t)}
	home, decider := first.Open(t), sql.OpenDB(network)
	defer decider.Close()
	decider.SetMaxIdleConns(0) // so that each statement meets the outage
	for _, pool := range []*sql.DB{home, decider} {
		testdb.Exec(t, pool, "CREATE TABLE users (id BIGINT PRIMARY KEY)")
	}
	collector := metrics.New()
	db := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, decider), shardsql.WithTracer(collector), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})))(t)
	defer db.Close()
	testdb.Exec(t, db, "INSERT INTO users (id) VALUES (1)", "INSERT INTO users (id) VALUES (2), (3)")
	must.Contain(t, scrape(collector), "gormflake_atomic_commits_total 1\n", "gormflake_resolved_branches_total 0\n", "gormflake_transactions_in_doubt 0\n")

	// A writer that began an hour ago has died after its decider's commit. The names are those of docs/internals.md.
	network.down.Store(true)
	id := fmt.Sprintf("%012x%s", time.Now().Add(-time.Hour).UnixMilli(), rand.Text()[:16])
	xid, writer := "'gormflake:"+id+"','0'", first.Open(t)
	writer.SetMaxOpenConns(1)
	defer func() { _, _ = home.Exec("XA ROLLBACK " + xid) }() // there is a branch left only if the test has failed
	testdb.Exec(t, writer, "XA START "+xid, "INSERT INTO users (id) VALUES (4)",
		"INSERT INTO gormflake_branches (peer, id, format, decider) VALUES (1, '"+id+"', 1, 1)", "XA END "+xid, "XA PREPARE "+xid)
	must.OK(t, writer.Close())
	direct := must.Get(network.Connector.Connect(t.Context()))(t)
	defer direct.Close()
	must.Get(direct.(driver.ExecerContext).ExecContext(t.Context(), "INSERT INTO gormflake_decisions (id, format, outcome, branches) VALUES ('"+id+"', 1, 'commit', '0')", nil))(t)

	shows := func(line string) func() bool {
		return func() bool { return strings.Contains(scrape(collector), line+"\n") }
	}
	must.Eventually(t, "a transaction in doubt", shows("gormflake_transactions_in_doubt 1"))
	age := regexp.MustCompile(`(?m)^gormflake_oldest_in_doubt_seconds (.*)`).FindStringSubmatch(scrape(collector))[1]
	must.Equal(t, int(must.Get(strconv.ParseFloat(age, 64))(t)/3600), 1)
	must.Contain(t, scrape(collector), "gormflake_resolved_branches_total 0\n")

	network.down.Store(false)
	must.Eventually(t, "the end of the doubt", shows("gormflake_transactions_in_doubt 0"))
	must.Contain(t, scrape(collector), "gormflake_atomic_commits_total 1\n", "gormflake_resolved_branches_total 1\n", "gormflake_oldest_in_doubt_seconds 0\n")
	must.Equal(t, testdb.Column[int](t, home, "SELECT id FROM users ORDER BY id"), []int{2, 4})
}
