package verify_test

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	routed "github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// base + n is a snowflake in slot n.
const base = sqltype.ID(1 << 56)

// A cluster has four shards and a home database that is none. Each shard has five users, with an order and two labels each.
type cluster struct {
	*testing.T
	server   testdb.Server
	db, home *sql.DB
	shards   []*sql.DB
}

func newCluster(t *testing.T, server testdb.Server) *cluster {
	c := &cluster{T: t, server: server, home: server.New(t).Open(t)}
	for range 4 {
		c.shards = append(c.shards, server.New(t).Open(t))
	}
	c.start(shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "orders", Key: "user_id", ID: "id"}, shardsql.Table{Name: "labels", Key: "user_id"}))
	for _, text := range []string{
		"CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT)",
		"CREATE TABLE labels (user_id BIGINT, label INT)",
		"CREATE INDEX labels_by_user ON labels (user_id)",
	} {
		must.Get(c.db.ExecContext(shardsql.AllShards(t.Context()), text))(t)
	}
	for id := base; id < base+20; id++ {
		testdb.Exec(t, c.db, fmt.Sprintf("INSERT INTO users (id) VALUES (%d)", id), fmt.Sprintf("INSERT INTO orders (id, user_id) VALUES (%d, %d)", id+128, id),
			fmt.Sprintf("INSERT INTO labels (user_id, label) VALUES (%d, 1), (%[1]d, 2)", id))
	}
	return c
}

func (c *cluster) start(opts ...shardsql.Option) {
	if c.server == testdb.SQLite {
		opts = append(opts, shardsql.WithPartialCommits())
	}
	db := must.Get(shardsql.Open(c.Context(), c.home, append(opts, shardsql.WithShards(c.shards...))...))(c)
	c.Cleanup(func() { must.OK(c, db.Close()) })
	c.db = db
}

func eachCluster(t *testing.T, test func(c *cluster)) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(newCluster(t, server))
	})
}

// run reads three rows at a time, so that chunks end between the labels of one user.
func (c *cluster) run(repair bool) (*verify.Report, error) {
	return verify.Run(c.Context(), c.home, func(name string) (*sql.DB, error) {
		n, err := strconv.Atoi(name)
		return c.shards[n], err
	}, verify.Options{Repair: repair, Chunk: 3})
}

// finds checks the kind, database and table of each finding.
func (c *cluster) finds(want ...string) *verify.Report {
	c.Helper()
	report := must.Get(c.run(false))(c)
	var got []string
	for _, f := range report.Findings {
		got = append(got, strings.TrimSpace(fmt.Sprint(f.Kind, " ", f.Database, " ", f.Table)))
	}
	must.Equal(c, got, want)
	return report
}

func TestEveryRowIsCountedOnce(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		each := func(n int64) map[string]int64 { return map[string]int64{"0": n, "1": n, "2": n, "3": n} }
		want := []verify.Table{{Name: "labels", Rows: each(10)}, {Name: "orders", Rows: each(5)}, {Name: "users", Rows: each(5)}}
		must.Equal(c, c.finds().Tables, want)
		drop := "DROP INDEX labels_by_user"
		if strings.Contains(fmt.Sprintf("%T", c.home.Driver()), "mysql") {
			drop += " ON labels"
		}
		must.Get(c.db.ExecContext(shardsql.AllShards(c.Context()), drop))(c)
		must.Equal(c, c.finds().Tables, want)
	})
}

func TestMisplacedRows(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		testdb.Exec(c, c.shards[1], fmt.Sprintf("INSERT INTO users (id) VALUES (%d), (%d), (-2)", base+2, base+400))
		testdb.Exec(c, c.shards[2], "INSERT INTO labels (label) VALUES (1)")
		testdb.Exec(c, c.home, "CREATE TABLE orders (id BIGINT, user_id BIGINT)", "INSERT INTO orders VALUES (1, 1)")
		found := c.finds("misplaced 2 labels", "misplaced home orders", "misplaced 1 users").Findings[2]
		must.Contain(c, found.Problem, "(3)")
		_, rows, _ := strings.Cut(found.Problem, "SELECT *")
		must.Equal(c, testdb.Column[sqltype.ID](c, c.shards[1], "SELECT id"+rows+" AND id > 0 ORDER BY id"), []sqltype.ID{base + 2, base + 400})
	})
}

func TestFloorsAreRaisedOnlyOnRequest(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		// Between the orders of shard 1, and in slot 2.
		testdb.Exec(c, c.shards[1], fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", base+128+2, base+1))
		testdb.Exec(c, c.shards[2], fmt.Sprintf("DELETE FROM orders WHERE id = %d", base+128+2))
		c.finds("floor 1 orders")
		must.Equal(c, c.finds("floor 1 orders").Open(), 1)

		report := must.Get(c.run(true))(c)
		must.Equal(c, fmt.Sprint(len(report.Findings), report.Open()), "1 0")
		c.finds()
		c.start()
		must.Equal(c, testdb.Value[sqltype.ID](c, c.db, fmt.Sprintf("SELECT user_id FROM orders WHERE id = %d", base+128+2)), base+1)
	})
}

func TestRepeatedIDs(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		testdb.Exec(c, c.shards[1], "INSERT INTO orders VALUES (9, 1), (10, 1)")
		testdb.Exec(c, c.shards[2], "INSERT INTO orders VALUES (9, 2), (11, 2)")
		c.start()
		for _, f := range c.finds("repeated 1 orders", "repeated 2 orders").Findings {
			must.Contain(c, f.Problem, "[9]")
		}
	})
}

func TestTextThatIsNoID(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		c.start(shardsql.WithTables(shardsql.Table{Name: "notes", Key: "user_id", ID: "id"}))
		must.Get(c.db.ExecContext(shardsql.AllShards(c.Context()), "CREATE TABLE notes (id VARCHAR(30) PRIMARY KEY, user_id VARCHAR(30))"))(c)
		testdb.Exec(c, c.shards[0], "INSERT INTO notes VALUES ('4', '4'), ('8', NULL), ('12', ''), ('16', 'abc'), ('20', '004'), ('x', '4'), ('24', '9999999999999999999')",
			fmt.Sprintf("INSERT INTO notes VALUES ('%d', '4')", base+1))
		c.start()
		must.Equal(c, testdb.Value[string](c, c.db, fmt.Sprintf("SELECT user_id FROM notes WHERE id = '%d'", base+1)), "4")
		must.Contain(c, c.finds("misplaced 0 notes").Findings[0].Problem, "(5)")
	})
}

func TestWrongFloorGoesWithItsEntry(t *testing.T) {
	c := newCluster(t, testdb.SQLite)
	const entry = " FROM gormflake_placement WHERE name = 'table:orders'"
	before := testdb.Value[string](t, c.home, "SELECT body"+entry)
	testdb.Exec(t, c.shards[1], "INSERT INTO orders VALUES (9000000000000000000, 1)")
	c.start()
	must.Contain(t, testdb.Value[string](t, c.home, "SELECT body"+entry), "9000000000000000000")
	testdb.Exec(t, c.shards[1], "DELETE FROM orders WHERE user_id = 1")
	for _, db := range append(c.shards, c.home) {
		testdb.Exec(t, db, "DELETE"+entry)
	}
	c.start(shardsql.WithTables(shardsql.Table{Name: "orders", Key: "user_id", ID: "id"}))
	must.Equal(t, testdb.Value[string](t, c.home, "SELECT body"+entry), before)
}

func TestSchemasThatDiffer(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		testdb.Exec(c, c.shards[0], "ALTER TABLE users ADD COLUMN nickname VARCHAR(5)")
		testdb.Exec(c, c.shards[1], "DROP TABLE labels")
		testdb.Exec(c, c.shards[3], "CREATE UNIQUE INDEX one_each ON orders (user_id)")
		found := c.finds("schema 1 labels", "schema 3 orders", "schema 0 users").Findings
		must.Contain(c, found[0].Problem, "missing")
		must.Contain(c, found[1].Problem, "it has", "one_each")
		must.Contain(c, found[2].Problem, "it has", "nickname")
	})
}

func TestRecordsThatDisagree(t *testing.T) {
	eachCluster(t, func(c *cluster) {
		testdb.Exec(c, c.shards[3], "DELETE FROM gormflake_placement WHERE name = 'table:users'")
		c.finds("record 3 users")
		c.start()
		c.finds()

		c.shards[0], c.shards[1] = c.shards[1], c.shards[0]
		must.Contain(c, c.finds("record 0", "record 1").Findings[0].Problem, "recorded as database 1")
		testdb.Exec(c, c.shards[2], fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", base+1024, base+2))
		must.Equal(c, must.Get(c.run(true))(c).Open(), 3) // nothing is repaired while a database is in doubt

		c.shards[1], c.shards[3] = nil, nil
		must.Be(c, must.Err(c.run(false)), routed.ErrNotGiven, "1, 3")
	})
}

func TestWritersCauseNoFindings(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := newCluster(t, server)
		var writer errgroup.Group
		writer.Go(func() (err error) {
			for id := base + 20; err == nil && id < base+100; id++ {
				_, err = c.db.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO orders (id, user_id) VALUES (%d, %d)", id+128, id))
			}
			return err
		})
		for range 3 {
			c.finds()
		}
		must.OK(t, writer.Wait())
	})
}
