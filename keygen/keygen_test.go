package keygen_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/keygen/rediscounter"
	"github.com/gormflake/gormflake/sqltype"
)

func TestMain(m *testing.M) { child.Main(m, map[string]child.Program{"issue": issueForever}) }

func ExampleObjectID() {
	id, _ := keygen.ObjectID(context.Background())
	fmt.Println(len(id))
	// Output: 24
}

// open returns the source that a kind and its addresses describe.
func open(ctx context.Context, kind, name string, addresses ...string) (*keygen.Counter, error) {
	switch kind {
	case "redis":
		server := func(i int) rediscounter.Server {
			// The cluster has appendonly no.
			return rediscounter.Server{Client: redis.NewClient(&redis.Options{Addr: addresses[i]}), Offset: int64(i + 1), RiskOfRepeatedIDs: addresses[i] == os.Getenv("GORMFLAKE_TEST_REDIS_CLUSTER")}
		}
		return rediscounter.New(ctx, name, 3, server(0), server(1))
	case "tickets":
		server := func(i int) keygen.TicketServer {
			db, _ := sql.Open("mysql", addresses[i]) // the DSN is the test's own
			db.SetMaxIdleConns(0)
			return keygen.TicketServer{DB: db, Offset: int64(i + 1)}
		}
		return keygen.Tickets(ctx, name, 3, server(0), server(1))
	}
	db, err := sql.Open(testdb.Server(kind).Driver(), addresses[0])
	if err != nil {
		return nil, err
	}
	return keygen.Segments(ctx, db, name)
}

func issueForever(args []string) error {
	ctx, next := context.Background(), map[string]keygen.TextSource{"uuid": keygen.UUIDv7, "uuid4": keygen.UUIDv4, "objectid": keygen.ObjectID}[args[0]]
	if next == nil {
		c, err := open(ctx, args[0], args[1], args[2:]...)
		if err != nil {
			return err
		}
		next = func(ctx context.Context) (string, error) {
			id, err := c.Next(ctx)
			return id.String(), err
		}
	}
	for {
		id, err := next(ctx)
		if err != nil {
			return err
		}
		fmt.Println(id)
	}
}

func addressesOf(t *testing.T, kind string) []string {
	switch kind {
	case "redis":
		return []string{testdb.Address(t, "redis"), testdb.Address(t, "redis_cluster")}
	case "tickets":
		return []string{testdb.MySQL.New(t).DSN, testdb.MariaDB.New(t).DSN}
	case "uuid", "uuid4", "objectid":
		return nil
	}
	return []string{testdb.Server(kind).New(t).DSN}
}

func TestProcessesThatAreKilled(t *testing.T) {
	for _, kind := range []string{"sqlite", "mysql", "mariadb", "postgres", "tickets", "redis", "uuid", "uuid4", "objectid"} {
		t.Run(kind, func(t *testing.T) {
			args, seen := append([]string{kind, rand.Text()}, addressesOf(t, kind)...), map[string]bool{}
			for range 2 {
				var outputs []*bufio.Scanner
				var kills []func()
				for range 3 {
					cmd := child.Command(t, "issue", args...)
					outputs = append(outputs, bufio.NewScanner(must.Get(cmd.StdoutPipe())(t)))
					must.OK(t, cmd.Start())
					kills = append(kills, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
				}
				for i := range 3 * 3500 { // three blocks each
					must.True(t, outputs[i%3].Scan(), "a process ended")
					id := outputs[i%3].Text()
					must.True(t, !seen[id], "%s was issued twice", id)
					seen[id] = true
				}
				for _, kill := range kills {
					kill()
				}
			}
		})
	}
}

// silentServer returns the address of a server that takes connections and never answers.
func silentServer(t *testing.T, kind string) string {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	if kind == "redis" {
		return listener.Addr().String()
	}
	return "tcp(" + listener.Addr().String() + ")/none"
}

func TestServersKeepTheirOffsets(t *testing.T) {
	for _, kind := range []string{"tickets", "redis"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			name, a := rand.Text(), addressesOf(t, kind)
			must.Get(open(t.Context(), kind, name, a[0], silentServer(t, kind)))(t)
			must.Be(t, must.Err(open(t.Context(), kind, name, a[1], a[0])), keygen.ErrMisconfigured, "offset 1")
			must.Get(open(t.Context(), kind, name, a...))(t) // the new server has not recorded the mistake
		})
	}
	db := new(sql.DB)
	must.Fail(t, must.Err(keygen.Tickets(t.Context(), "x", 2, keygen.TicketServer{DB: db, Offset: 1}, keygen.TicketServer{DB: db, Offset: 1})), "overlap")
	must.Fail(t, must.Err(keygen.Tickets(t.Context(), "x", 2, keygen.TicketServer{DB: db, Offset: 3})), "from 1 to the step")
}

func TestOneTicketServerDown(t *testing.T) {
	down := testdb.MariaDB.New(t).Open(t)
	c := must.Get(keygen.Tickets(t.Context(), "x", 2, keygen.TicketServer{DB: testdb.MySQL.New(t).Open(t), Offset: 1}, keygen.TicketServer{DB: down, Offset: 2}))(t)
	must.OK(t, down.Close())
	var id sqltype.ID
	for range 20_000 {
		id = must.Get(c.Next(t.Context()))(t)
	}
	must.Equal(t, id%2, 1)
}

func TestLeafTable(t *testing.T) {
	db := testdb.MySQL.New(t).Open(t)
	testdb.Exec(t, db, "CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT, step INT, description TEXT)", "INSERT INTO leaf_alloc VALUES ('orders', 5001, 100, '')")
	c := must.Get(keygen.LeafSegments(t.Context(), db, "leaf_alloc", "orders"))(t)
	must.Equal(t, testdb.Value[int](t, db, "SELECT max_id FROM leaf_alloc"), 5101)
	for want := range sqltype.ID(1000) {
		must.Equal(t, must.Get(c.Next(t.Context()))(t), 5001+want)
	}
	must.Be(t, must.Err(keygen.LeafSegments(t.Context(), db, "leaf_alloc", "users")), keygen.ErrUnknownTag, "users")
}

func TestLeafTableWithoutTransactionsOrRoom(t *testing.T) {
	db := testdb.MySQL.New(t).With("sql_mode=%27%27").Open(t)
	testdb.Exec(t, db, "CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id INT, step INT) ENGINE=MyISAM",
		"INSERT INTO leaf_alloc VALUES ('a', 1, 1000), ('full', 2147483000, 1000)")
	var group sync.WaitGroup
	ids := make([]sqltype.ID, 80)
	for worker := range 8 {
		group.Go(func() {
			for i := range 10 {
				if c, err := keygen.LeafSegments(t.Context(), db, "leaf_alloc", "a"); err == nil {
					ids[worker*10+i], _ = c.Next(t.Context())
				}
			}
		})
	}
	group.Wait()
	slices.Sort(ids)
	for i, id := range ids {
		must.Equal(t, id, sqltype.ID(1+1000*i))
	}
	for range 2 {
		must.Fail(t, must.Err(keygen.LeafSegments(t.Context(), db, "leaf_alloc", "full")), "cannot go above 2147483647")
	}
}

func TestExhaustedPoolIsAnError(t *testing.T) {
	db := testdb.MariaDB.New(t).Open(t)
	db.SetMaxOpenConns(1)
	c := must.Get(keygen.Segments(t.Context(), db, "x"))(t)
	tx := must.Get(db.Begin())(t)
	var err error
	for err == nil {
		_, err = c.Next(t.Context())
	}
	must.Fail(t, err, "connections of the pool are in use")
	must.OK(t, tx.Rollback())
	must.Eventually(t, "an ID", func() bool { return must.Err(c.Next(t.Context())) == nil })
}

func TestBlocksFollowTheLoadAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken int64
		var sizes []int64
		var outage error
		c := must.Get(keygen.NewCounter(t.Context(), 1, keygen.Stripe{Offset: 1, Add: func(_ context.Context, count int64) (int64, int64, error) {
			count = max(count, 10)
			if outage == nil {
				taken, sizes = taken+count, append(sizes, count)
			}
			return taken - count, taken, outage
		}}))(t)
		use := func(n int) {
			for range n {
				must.Get(c.Next(t.Context()))(t)
				synctest.Wait()
			}
		}
		use(35)
		time.Sleep(time.Hour)
		use(45)
		must.Equal(t, sizes, []int64{10, 20, 40, 80, 40})

		outage = errors.ErrUnsupported
		use(110)
		must.Be(t, must.Err(c.Next(t.Context())), outage)
		outage, taken = nil, 0 // it comes back without its data
		for range 2 {
			time.Sleep(time.Second)
			must.Fail(t, must.Err(c.Next(t.Context())), "gone back")
			taken = 1000 // other processes may have been given any of these
		}
	})
}

func TestObjectIDStartsWithItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must.Equal(t, must.Get(strconv.ParseInt(must.Get(keygen.ObjectID(t.Context()))(t)[:8], 16, 64))(t), time.Now().Unix())
	})
}

func TestTicketsAfterAFailover(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		db := server.New(t).Open(t)
		start := func() (*keygen.Counter, error) {
			return keygen.Tickets(t.Context(), "it's", 1, keygen.TicketServer{DB: db, Offset: 1})
		}
		must.Get(start())(t)
		testdb.Exec(t, db, "UPDATE gormflake_tickets SET server_id = 4242") // as a promoted replica finds it
		_, err := start()
		must.Fail(t, err, "belongs to server_id 4242")
		testdb.Exec(t, db, regexp.MustCompile(`UPDATE [^;]*`).FindString(err.Error()))
		id := must.Get(must.Get(start())(t).Next(t.Context()))(t)
		must.True(t, id > 100_000_000, "%d may have been issued before", id)
	})
}

// A crash loses the last commits under synchronous_commit = off.
func TestPostgresFlushesEverySegment(t *testing.T) {
	pool := testdb.Postgres.New(t).With("synchronous_commit=off").Open(t)
	must.Get(keygen.Segments(t.Context(), pool, "orders"))(t)
	testdb.RequireFlush(t, pool, "gormflake_segments")
	numbers := must.Get(keygen.Segments(t.Context(), pool, "orders"))(t)
	must.Equal(t, must.Get(numbers.Next(t.Context()))(t), 1001)
}
