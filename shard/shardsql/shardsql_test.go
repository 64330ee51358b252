package shardsql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// base + n is a snowflake in slot n.
const base = sqltype.ID(1 << 56)

var users = shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"})

// A cluster has two shards, of which the first is also the home database, each on a pool of one connection.
type cluster struct {
	*testing.T
	server testdb.Server
	db     *sql.DB
	shards []*sql.DB
}

func pools(t *testing.T, server testdb.Server, options string) *cluster {
	c := &cluster{T: t, server: server}
	for range 2 {
		c.shards = append(c.shards, server.New(t).With(options).Open(t))
		c.shards[len(c.shards)-1].SetMaxOpenConns(1)
	}
	return c
}

func (c *cluster) open(opts ...shardsql.Option) error {
	if c.server == testdb.SQLite {
		opts = append(opts, shardsql.WithPartialCommits())
	}
	return c.openWithOnly(opts...)
}

func (c *cluster) openWithOnly(opts ...shardsql.Option) (err error) {
	c.db, err = shardsql.Open(c.Context(), c.shards[0], append(opts, shardsql.WithShards(c.shards...))...)
	if err == nil {
		db := c.db
		c.Cleanup(func() { must.OK(c, db.Close()) })
	}
	return err
}

func newCluster(t *testing.T, server testdb.Server, options string) *cluster {
	c := pools(t, server, options)
	must.OK(t, c.open(users))
	for _, text := range []string{"CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20), fee DECIMAL(6,2))", "CREATE TABLE plans (name VARCHAR(20))"} {
		must.Get(c.db.ExecContext(c.all(), text))(t)
	}
	return c
}

func eachCluster(t *testing.T, servers []testdb.Server, test func(c *cluster)) {
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(newCluster(t, server, ""))
	})
}

func (c *cluster) all() context.Context { return shardsql.AllShards(c.Context()) }

func (c *cluster) bind(text string) string {
	if c.server == testdb.Postgres {
		return sqlparse.Bind(db.Postgres, text)
	}
	return text
}

// holds checks each shard's users, by their distance from base.
func (c *cluster) holds(want string) {
	c.Helper()
	query := fmt.Sprintf("SELECT id - %d FROM users ORDER BY id", base)
	must.Equal(c, fmt.Sprint(testdb.Column[int](c, c.shards[0], query), testdb.Column[int](c, c.shards[1], query)), want)
}

// ent asks for it after every INSERT on MySQL, and would report an error for rows that are stored.
func TestLastInsertIDOfASplitInsert(t *testing.T) {
	testdb.Each(t, testdb.MySQLs, func(t *testing.T, server testdb.Server) {
		for columns, answered := range map[string]bool{
			"id BIGINT PRIMARY KEY": true, "id BIGINT AUTO_INCREMENT PRIMARY KEY": true, "id BIGINT, n INT AUTO_INCREMENT PRIMARY KEY": false,
		} {
			c, single := pools(t, server, ""), server.New(t).Open(t)
			must.OK(t, c.open(users))
			must.Get(c.db.ExecContext(c.all(), "CREATE TABLE users (id BIGINT)"))(t)
			for _, pool := range []*sql.DB{c.shards[0], c.shards[1], single} { // by hand, since the router refuses a counter in n
				testdb.Exec(t, pool, "DROP TABLE IF EXISTS users", "CREATE TABLE users ("+columns+")")
			}
			lastID := func(db *sql.DB) (int64, error) {
				return must.Get(db.Exec("INSERT INTO users (id) VALUES (?), (?), (?)", base+1, base+5, base+2))(t).LastInsertId()
			}
			if got, err := lastID(c.db); answered {
				must.Equal(t, must.Get(got, err)(t), must.Get(lastID(single))(t))
			} else {
				must.Fail(t, err, "no last insert ID")
			}
		}
	})
}

func TestInsertIsSplit(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		insert := c.bind("INSERT INTO users (name, id) VALUES ('a', ?), (?, ?), ('c', ?)")
		result := must.Get(c.db.Exec(insert, base+1, "b", base+2, base+3))(c)
		must.Equal(c, must.Get(result.RowsAffected())(c), 3)
		must.Fail(c, must.Err(c.db.Exec(insert, base+4, "b", base+5, base+3)), "database 1")
		must.Be(c, must.Err(c.db.Exec("INSERT INTO users (name) VALUES ('a')")), shardsql.ErrNoShardKey, "no plain value for id")
		must.Be(c, must.Err(c.db.ExecContext(shardsql.OnShard(c.Context(), 0), insert, base+4, "b", base+5, base+6)), shardsql.ErrWrongShard)
		c.holds("[2] [1 3]")
		if c.server != testdb.MySQL {
			must.Equal(c, testdb.Column[string](c, c.db, insert+" RETURNING name", base+5, "b", base+4, base+7), []string{"a", "b", "c"})
		}
	})
}

func TestPreparedStatementsAreRoutedEachTime(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		insert := must.Get(c.db.Prepare(c.bind("INSERT INTO users (id, name) VALUES (?, 'a')")))(c)
		count := must.Get(c.db.Prepare(c.bind("SELECT COUNT(*) FROM users WHERE id IN (?, ?)")))(c)
		var group errgroup.Group
		for n := range sqltype.ID(4) {
			group.Go(func() error { return must.Err(insert.Exec(base + n)) })
		}
		must.OK(c, group.Wait())
		tx := must.Get(c.db.Begin())(c)
		must.Get(tx.Stmt(insert).Exec(base + 4))(c)
		must.Get(must.Get(tx.Prepare(c.bind("DELETE FROM users WHERE id = ?")))(c).Exec(base + 1))(c)
		must.OK(c, tx.Commit())
		var n int
		must.OK(c, count.QueryRow(base+3, base+4).Scan(&n))
		must.Equal(c, n, 2)
		must.OK(c, errors.Join(insert.Close(), count.Close()))
		c.holds("[0 2 4] [3]")
	})
}

func TestTransactionsAndSavepoints(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		tx := must.Get(c.db.BeginTx(c.all(), nil))(c)
		for _, text := range []string{
			fmt.Sprintf("INSERT INTO users (id) VALUES (%d)", base+1), "SAVEPOINT a", "INSERT INTO plans VALUES ('lost')",
			fmt.Sprintf("INSERT INTO users (id) VALUES (%d), (%d)", base+2, base+3), "ROLLBACK TO SAVEPOINT a", "RELEASE SAVEPOINT a",
			"UPDATE users SET name = 'kept'", // with no key, by the transaction's context
		} {
			must.Get(tx.Exec(text))(c)
		}
		must.OK(c, tx.Commit())
		c.holds("[] [1]")
		must.Equal(c, testdb.Value[int](c, c.db, "SELECT COUNT(*) FROM plans"), 0)
		must.Be(c, must.Err(c.db.Exec("UPDATE users SET name = 'lost'")), shardsql.ErrNoShardKey, "shardsql.AllShards")
		must.Fail(c, must.Err(c.db.Exec("BEGIN")), "one database only")

		ctx, cancel := context.WithCancel(c.Context())
		tx = must.Get(c.db.BeginTx(ctx, nil))(c)
		must.Get(tx.Exec(c.bind("INSERT INTO users (id) VALUES (?), (?)"), base+4, base+5))(c)
		cancel()
		c.holds("[] [1]") // which needs the connections back

		if c.server != testdb.SQLite {
			tx = must.Get(c.db.BeginTx(c.all(), &sql.TxOptions{ReadOnly: true}))(c)
			must.Fail(c, must.Err(tx.Exec(c.bind("DELETE FROM users WHERE id = ?"), base+1)), "transaction")
			must.OK(c, tx.Rollback())
		}
	})
}

func TestServerWithoutAtomicCommitsIsRefused(t *testing.T) {
	c := pools(t, testdb.SQLite, "")
	must.Fail(t, c.openWithOnly(users), "database 0", "Use MySQL or PostgreSQL", "WithSingleDatabaseTransactions", "WithPartialCommits")
	must.OK(t, c.openWithOnly(users, shardsql.WithSingleDatabaseTransactions()))
	must.OK(t, c.openWithOnly(users, shardsql.WithPartialCommits()))
}

func TestSingleDatabaseTransactions(t *testing.T) {
	c := newCluster(t, testdb.SQLite, "")
	must.OK(t, c.openWithOnly(users, shardsql.WithSingleDatabaseTransactions()))
	must.Be(t, must.Err(c.db.Exec("INSERT INTO users (id) VALUES (?), (?)", base, base+1)), shardsql.ErrSecondDatabase)
	c.holds("[] []")
}

func TestDeadlineEndsAStatement(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		held := must.Get(c.shards[1].Conn(c.Context()))(c)
		defer held.Close()
		tx := must.Get(c.db.Begin())(c)
		for _, run := range []func(context.Context, string, ...any) (sql.Result, error){c.db.ExecContext, tx.ExecContext} {
			ctx, cancel := context.WithTimeout(c.Context(), 50*time.Millisecond)
			must.Be(c, must.Err(run(ctx, c.bind("DELETE FROM users WHERE id = ?"), base+1)), context.DeadlineExceeded)
			cancel()
		}
		must.OK(c, tx.Rollback())
	})
}

func TestColumnTypesAreTheDrivers(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		must.Get(c.db.Exec(c.bind("INSERT INTO users (id, name, fee) VALUES (?, 'a', 1.5), (?, NULL, 2)"), base, base+1))(c)
		describe := func(ctx context.Context, db *sql.DB, where string) (text string) {
			rows := must.Get(db.QueryContext(ctx, "SELECT * FROM users"+where))(c)
			defer rows.Close()
			for _, column := range must.Get(rows.ColumnTypes())(c) {
				text += fmt.Sprintln(column.Name(), column.DatabaseTypeName(), column.ScanType(),
					fmt.Sprint(column.Nullable()), fmt.Sprint(column.Length()), fmt.Sprint(column.DecimalSize()))
			}
			return text
		}
		want := describe(c.Context(), c.shards[0], "")
		must.Equal(c, describe(c.Context(), c.db, fmt.Sprint(" WHERE id = ", base)), want)
		must.Equal(c, describe(c.all(), c.db, ""), want)
	})
}

func TestArgumentsOfEachDriver(t *testing.T) {
	eachCluster(t, testdb.Durable, func(c *cluster) {
		must.Get(c.db.Exec(c.bind("INSERT INTO users (id, name) VALUES (?, 'a'), (?, 'b'), (?, 'c')"), base, base+1, base+2))(c)
		names := func(where string, args ...any) string {
			return fmt.Sprint(testdb.Column[string](c, c.db, "SELECT name FROM users WHERE "+where, args...))
		}
		switch c.server {
		case testdb.Postgres:
			must.Equal(c, names("id = ANY($1) AND name <> ALL($2)", []int64{int64(base), int64(base) + 1, int64(base) + 2}, []string{"c"}), "[a b]")
			must.Equal(c, names("id = ANY($1::bigint[])", []sqltype.ID{base + 2, base + 1}), "[b c]")
			must.Equal(c, names("id IN ($2, $1)", pgx.QueryExecModeSimpleProtocol, base, base+1), "[a b]")
		case testdb.SQLite:
			must.Equal(c, names("name <> ?2 AND id IN (?1, ?3)", base, "a", base+1), "[b]")
			must.Equal(c, names("id IN (:b, :a) AND name <> :a", sql.Named("a", base), sql.Named("b", base+1)), "[a b]")
			must.Equal(c, names("id = $1", base+1), "[b]")
		default:
			must.Equal(c, names("id = ? AND id < ?", base+1, uint64(1<<63)), "[b]")
		}
	})
}

func TestSeveralResultSets(t *testing.T) {
	c := newCluster(t, testdb.MariaDB, "multiStatements=true")
	rows := must.Get(c.db.Query("SELECT 1; SELECT 2, 3; SELECT missing"))(t)
	defer rows.Close()
	var a, b int
	must.True(t, rows.Next() && !rows.Next() && rows.NextResultSet() && rows.Next(), "%v", rows.Err())
	must.OK(t, rows.Scan(&a, &b))
	must.Equal(t, []any{a, b, rows.Next(), rows.NextResultSet()}, []any{2, 3, false, false})
	must.Fail(t, rows.Err(), "missing")
}

// Tools that version migrations take a lock on one connection, and run everything there.
func TestConnIsOneSession(t *testing.T) {
	eachCluster(t, testdb.Remote, func(c *cluster) {
		set, read := "SET @tenant = '7'", "COALESCE(@tenant, '')"
		if c.server == testdb.Postgres {
			set, read = "SET app.tenant = '7'", "COALESCE(current_setting('app.tenant', true), '')"
		}
		must.Get(c.db.Exec(c.bind("INSERT INTO users (id) VALUES (?)"), base+1))(c)
		query := fmt.Sprintf("SELECT %s FROM users WHERE id = %d", read, base+1)
		conn := must.Get(c.db.Conn(c.Context()))(c)
		for _, text := range []string{"CREATE TEMPORARY TABLE scratch (n INT)", "CREATE INDEX by_name ON users (name)", set, "INSERT INTO scratch VALUES (1)"} {
			must.Get(conn.ExecContext(c.all(), text))(c)
		}
		var tenant string
		must.OK(c, conn.QueryRowContext(c.Context(), query).Scan(&tenant))
		must.OK(c, errors.Join(conn.PingContext(c.Context()), conn.Close()))
		must.Equal(c, []string{tenant, testdb.Value[string](c, c.db, query)}, []string{"7", ""})
	})
	must.Fail(t, must.Err(newCluster(t, testdb.SQLite, "").db.Exec("PRAGMA foreign_keys = ON")), "DSN")
}

func TestDeclarations(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := pools(t, server, "")
		for n, pool := range c.shards {
			testdb.Exec(t, pool, "CREATE TABLE users (id VARCHAR(20))", fmt.Sprintf("INSERT INTO users VALUES ('%d')", 10-n))
		}
		must.OK(t, c.open())
		must.Be(t, must.Err(c.db.Exec("DELETE FROM users")), shardsql.ErrNoShardKey, "WithTables")
		testdb.Exec(t, c.shards[0], "INSERT INTO users VALUES ('3')")
		must.Be(t, c.open(users), shardsql.ErrPlacementMismatch, "database 0", "id = 3")
		testdb.Exec(t, c.shards[0], "DELETE FROM users WHERE id = '3'")
		must.OK(t, c.open(users))

		must.OK(t, c.open()) // the table is on record now, with its key as text
		rows := must.Get(c.db.QueryContext(c.all(), "SELECT id FROM users ORDER BY id LIMIT 1"))(t)
		var first string
		must.True(t, rows.Next() && rows.Scan(&first) == nil && first == "10" && rows.Close() == nil, "got %q", first)
		must.Be(t, c.open(shardsql.WithTables(shardsql.Table{Name: "users", Key: "team_id"})), shardsql.ErrPlacementMismatch, "placed by id")
		must.Be(t, c.open(shardsql.WithLayout(snowflake.Twitter())), shardsql.ErrPlacementMismatch, "layout")

		must.OK(t, c.open(users))
		for _, text := range []string{"DROP TABLE users", "CREATE TABLE users (id BIGINT)"} {
			must.Get(c.db.ExecContext(c.all(), text))(t)
		}
		must.Get(c.db.Exec(c.bind("INSERT INTO users (id) VALUES (?), (?)"), base, base+1))(t)
		c.holds("[0] [1]")
		must.OK(t, c.shards[1].Close())
		must.Fail(t, c.db.Ping(), "database 1")
	})
}

func TestConnectionBudgetIsSharedOut(t *testing.T) {
	c := pools(t, testdb.SQLite, "")
	must.Fail(t, c.open(shardsql.WithConnectionBudget(0)), "WithConnectionBudget", "got 0")
	must.Fail(t, c.open(shardsql.WithConnectionBudget(2)), "at least 3")
	must.OK(t, c.open(shardsql.WithConnectionBudget(9)))
	home, other := c.shards[0].Stats().MaxOpenConnections, c.shards[1].Stats().MaxOpenConnections
	must.Equal(t, []int{home, other}, []int{5, 4})
}

func TestBadOptions(t *testing.T) {
	c := pools(t, testdb.SQLite, "")
	for cause, opt := range map[string]shardsql.Option{
		"power of two":             shardsql.WithShards(make([]*sql.DB, 3)...),
		"shard.NewCluster":         shardsql.WithCluster(new(shard.Cluster)),
		"lowest bits":              shardsql.WithLayout(snowflake.Sonyflake()),
		"a Name, and either a Key": shardsql.WithTables(shardsql.Table{Name: "users"}),
		"declared twice":           shardsql.WithTables(shardsql.Table{Name: "a", Key: "id"}, shardsql.Table{Name: "A", Key: "id"}),
	} {
		must.Fail(t, c.open(opt), cause)
	}
	must.Fail(t, must.Err(shardsql.Open(t.Context(), c.shards[0])), "WithShards")
}

func TestMigrationOnOneConnWithPoolsOfOne(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := pools(t, server, "")
		must.OK(t, c.open(users))
		conn := must.Get(c.db.Conn(t.Context()))(t)
		tx := must.Get(conn.BeginTx(c.all(), nil))(t)
		must.Get(tx.Exec("CREATE TEMPORARY TABLE scratch (n INT)"))(t)
		must.Get(tx.Exec("CREATE TABLE users (id BIGINT)"))(t)
		must.OK(t, tx.Commit())
		must.Eventually(t, "only the session to have a connection", func() bool { return c.shards[0].Stats().InUse == 1 })
		must.Get(conn.ExecContext(t.Context(), "INSERT INTO scratch VALUES (1)"))(t)
		must.OK(t, conn.Close())
		for _, pool := range c.shards {
			must.Equal(t, testdb.Column[string](t, pool, "SELECT name FROM gormflake_placement WHERE name LIKE 'table:%'"), []string{"table:users"})
		}
	})
}

func TestSettingThatATransactionLeavesBehind(t *testing.T) {
	c := newCluster(t, testdb.Postgres, "")
	conn, read := must.Get(c.db.Conn(t.Context()))(t), fmt.Sprint("SELECT id FROM users WHERE id = ", base+1)
	defer conn.Close()
	must.Get(conn.ExecContext(t.Context(), "SET app.tenant = '7'"))(t)
	must.Get(conn.ExecContext(t.Context(), read))(t)
	tx := must.Get(conn.BeginTx(t.Context(), nil))(t)
	must.Get(tx.Exec("RESET app.tenant"))(t)
	must.OK(t, tx.Commit())
	must.Be(t, must.Err(conn.ExecContext(t.Context(), read)), shardsql.ErrSecondDatabase)
}
