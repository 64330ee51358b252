package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// base is the first ID of some millisecond in 2025, so base + n is a snowflake in slot n % 128.
const base = sqltype.ID(1 << 56)

// A site is a cluster and the empty databases that it may move to.
type site struct {
	*testing.T
	server testdb.Server
	// app is an application on the database/sql front.
	app *sql.DB
	// unready is true where an application is meant to be caught out by a move.
	unready bool
	// moverUser is the MySQL account of a mover behind a proxy, unless it is "".
	moverUser string

	mu        sync.Mutex
	databases map[string]testdb.Database
	pools     map[string]*sql.DB
	partial   bool // its applications have WithPartialCommits
}

func newSite(t *testing.T, server testdb.Server) *site {
	return &site{T: t, server: server, databases: map[string]testdb.Database{}, pools: map[string]*sql.DB{}}
}

// eachSite runs a test on some servers at once.
func eachSite(t *testing.T, servers []testdb.Server, test func(*site)) {
	t.Parallel()
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(newSite(t, server))
	})
}

// database returns one by its name, and makes it if it is new.
func (s *site) database(name string) testdb.Database {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.databases[name].DSN == "" {
		s.databases[name] = s.server.New(s)
		own := s.databases[name].Open(s)
		s.Cleanup(func() { rollBackPrepared(own) })
	}
	if s.pools[name] == nil {
		s.pools[name] = s.databases[name].Open(s)
	}
	return s.databases[name]
}

func (s *site) pool(name string) *sql.DB {
	s.database(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pools[name]
}

func (s *site) open(_ context.Context, name string) (*sql.DB, error) { return s.pool(name), nil }

func (s *site) exec(name string, statements ...string) {
	s.Helper()
	testdb.Exec(s, s.pool(name), statements...)
}

// start starts an application that follows moves.
func (s *site) start(opts ...shardsql.Option) *sql.DB {
	s.Helper()
	db := must.Get(s.tryStart(append(opts, shardsql.WithDatabases(s.open))...))(s)
	s.Cleanup(func() { _ = db.Close() })
	return db
}

// tryStart has atomic commits wherever the server allows them.
func (s *site) tryStart(opts ...shardsql.Option) (*sql.DB, error) {
	if s.server == testdb.SQLite || s.partial {
		opts = append(opts, shardsql.WithPartialCommits())
	}
	return shardsql.Open(s.Context(), s.pool("home"), opts...)
}

var shopTables = []shardsql.Table{{Name: "users", Key: "id", UniquePerShard: []string{"email"}}, {Name: "orders", Key: "user_id", ID: "id"}, {Name: "items", Key: "order_id", ID: "id"}}

// shop gives the home database some users, each with an order and its item, and starts the application.
func (s *site) shop(users int, more ...string) *site {
	s.Helper()
	s.exec("home",
		"CREATE TABLE countries (id INT PRIMARY KEY)", "INSERT INTO countries VALUES (1), (2)",
		"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(50) NOT NULL, n INT, country_id INT, CONSTRAINT one_email UNIQUE (email))",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
		"CREATE TABLE items (id BIGINT PRIMARY KEY, order_id BIGINT, CONSTRAINT part FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
	var rows [3][]string
	for n := range sqltype.ID(users) {
		rows[0] = append(rows[0], fmt.Sprintf("(%d, 'u%d', 0, 1)", base+n, n))
		rows[1] = append(rows[1], fmt.Sprintf("(%d, %d)", orderOf(n), base+n))
		rows[2] = append(rows[2], fmt.Sprintf("(%d, %d)", orderOf(n)+1<<30, orderOf(n)))
	}
	for i, t := range shopTables {
		s.exec("home", "INSERT INTO "+t.Name+" VALUES "+strings.Join(rows[i], ", "))
	}
	s.exec("home", more...)
	s.app = s.start(shardsql.WithTables(shopTables...))
	return s
}

func orderOf(n sqltype.ID) sqltype.ID { return base + 1<<30 + n }

// do runs a statement through the application, in every shard if need be.
func (s *site) do(format string, args ...any) int64 {
	s.Helper()
	return must.Get(must.Get(s.app.ExecContext(shardsql.AllShards(s.Context()), fmt.Sprintf(format, args...)))(s).RowsAffected())(s)
}

// count asks the application.
func (s *site) count(table string) (n int) {
	s.Helper()
	must.OK(s, s.app.QueryRowContext(shardsql.AllShards(s.Context()), "SELECT COUNT(*) FROM "+table).Scan(&n))
	return n
}

// patience makes a mover that is held up say so, long before the tests run out of time.
const patience = 90 * time.Second

func (s *site) mover(opts ...reshard.Option) *reshard.Mover {
	if s.unready {
		opts = append(opts, reshard.WithProcessesIgnored())
	}
	return must.Get(reshard.New(s.pool("home"), s.open, append([]reshard.Option{reshard.WithLockPatience(patience)}, opts...)...))(s)
}

func split(names string) []string { return strings.Split(names, ",") }

func (s *site) tryCopy(from, to string, opts ...reshard.Option) error {
	return must.Err(s.mover(opts...).Copy(s.Context(), split(from), split(to)))
}

func (s *site) copy(from, to string, opts ...reshard.Option) {
	s.Helper()
	must.OK(s, s.tryCopy(from, to, opts...))
}

func (s *site) trySwitch(opts ...reshard.Option) error {
	return must.Err(s.mover(opts...).Switch(s.Context()))
}

func (s *site) abort() {
	s.Helper()
	must.Get(s.mover().Abort(s.Context()))(s)
}

// move takes a move up to its finish, and verifies the cluster.
func (s *site) move(from, to string, opts ...reshard.Option) {
	s.Helper()
	s.copy(from, to, opts...)
	must.OK(s, s.trySwitch())
	s.verify()
}

func (s *site) check(opts verify.Options) *verify.Report {
	s.Helper()
	opts.RequireCommitTables = true
	return must.Get(verify.Run(s.Context(), s.pool("home"), func(name string) (*sql.DB, error) { return s.pool(name), nil }, opts))(s)
}

// verify returns the number of rows of each table.
func (s *site) verify() map[string]int64 {
	s.Helper()
	report := s.check(verify.Options{})
	must.Equal(s, report.Findings, []verify.Finding{})
	rows := map[string]int64{}
	for _, t := range report.Tables {
		for _, n := range t.Rows {
			rows[t.Name] += n
		}
	}
	return rows
}

// rows returns the lines of a query in some databases, sorted.
func (s *site) rows(names, query string) (lines []string) {
	s.Helper()
	for _, name := range split(names) {
		for _, row := range must.Get(db.Texts(s.Context(), s.pool(name), query))(s) {
			lines = append(lines, strings.Join(row, "|"))
		}
	}
	slices.Sort(lines)
	return lines
}

// objects lists all that a database has, with the definitions of its tables and its placement record.
func (s *site) objects(name string) (lines []string) {
	s.Helper()
	queries := []string{"SELECT name FROM sqlite_master", "SELECT sql FROM sqlite_master"}
	if s.server.IsMySQL() {
		queries = []string{"SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()", "SELECT routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()"}
	} else if s.server == testdb.Postgres {
		queries = []string{"SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace",
			"SELECT proname FROM pg_proc WHERE pronamespace = current_schema()::regnamespace UNION ALL SELECT typname FROM pg_type WHERE typnamespace = current_schema()::regnamespace"}
	}
	d := must.Get(cluster.Connect(s.Context(), s.pool(name), name))(s)
	for _, table := range s.rows(name, queries[0]) {
		if name == "home" && strings.Contains(table, cluster.NotesTable) { // it stays, since processes write it too
			continue
		}
		lines = append(append(lines, table), must.Get(d.On(nil).Definition(s.Context(), table))(s)...)
		if table == placement.TableName {
			lines = append(lines, s.rows(name, "SELECT * FROM "+table)...)
		}
	}
	return append(lines, slices.DeleteFunc(s.rows(name, queries[1]), func(line string) bool { return strings.Contains(line, cluster.NotesTable) })...)
}

// findings returns those of a plan as text, with a "!" before each that blocks.
func (s *site) findings(from, to string, opts ...reshard.Option) string {
	s.Helper()
	var text strings.Builder
	for _, f := range must.Get(s.mover(opts...).Plan(s.Context(), split(from), split(to)))(s).Findings {
		fmt.Fprintln(&text, map[bool]string{true: "!"}[f.Blocks]+f.String())
	}
	return text.String()
}

// at returns an option that calls do once, when a step first says this.
func at(doing string, do func()) reshard.Option {
	var once sync.Once
	return reshard.WithProgress(func(p reshard.Progress) {
		if strings.HasPrefix(p.Doing, doing) {
			once.Do(do)
		}
	})
}
