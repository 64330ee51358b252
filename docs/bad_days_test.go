package docs

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/router/upkeep"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

// A step is a sh block of the page, with the lines of the text block after it, which are in its output.
type step struct {
	script string
	wanted []string
}

func readSteps(t *testing.T, page string) map[string][]step {
	steps := map[string][]step{}
	for _, section := range strings.Split(string(must.Get(os.ReadFile(page))(t)), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(section, -1) {
			if block[1] == "sh" {
				steps[title] = append(steps[title], step{script: block[2]})
			} else {
				steps[title][len(steps[title])-1].wanted = regexp.MustCompile(`\n\s*`).Split(strings.TrimSpace(block[2]), -1)
			}
		}
	}
	return steps
}

// A shop is the page's cluster, and an operator's shell.
type shop struct {
	*testing.T
	server testdb.Server
	steps  map[string][]step
	dir    string
	prefix string   // of its databases' names on a shared server
	moved  sync.Map // a database's name to the server that it is on, if that is not the shared one
	ids    map[sqltype.ID]bool
}

var clusterNames = []string{"shop_home", "shop_a", "shop_b"}

func newShop(t *testing.T, server testdb.Server, program string) *shop {
	s := &shop{T: t, server: server, steps: readSteps(t, "bad-days.md"), dir: t.TempDir(), prefix: "test_" + strings.ToLower(rand.Text()[:8]) + "_", ids: map[sqltype.ID]bool{}}
	path := filepath.Dir(program)
	if server == testdb.MySQL { // for its own mysqldump
		path += ":" + filepath.Join(testdb.Value[string](t, s.open(""), "SELECT @@basedir"), "bin")
	}
	must.OK(t, os.WriteFile(filepath.Join(s.dir, "state"), fmt.Appendf(nil, "export PATH=%q:$PATH SERVER=%q\n%s", path, s.address(""), s.client("", s.address(""))), 0o600))
	t.Cleanup(func() {
		admin := s.open("")
		for _, name := range append([]string{"staging_home", "staging_a", "staging_b"}, clusterNames...) {
			testdb.Exec(t, admin, "DROP DATABASE IF EXISTS "+s.prefix+name+map[bool]string{true: " WITH (FORCE)"}[server == testdb.Postgres])
		}
	})
	return s
}

// bare returns a server's address as the page's SERVER has it.
func bare(address string) string { return address[:strings.LastIndex(address, "/")] }

func (s *shop) address(name string) string {
	if address, found := s.moved.Load(name); found {
		return address.(string)
	}
	return bare(testdb.Address(s, string(s.server)))
}

// client returns the lines by which a shell's SQL clients reach a server.
func (s *shop) client(suffix, address string) string {
	if s.server != testdb.Postgres {
		return fmt.Sprintf("mysql%s() { %s \"$@\"; }\n", suffix, testdb.Database{DSN: address + "/"}.Client(s, "mariadb"))
	} else if suffix != "" {
		return fmt.Sprintf("psql%s() { psql %s \"$@\"; }\n", suffix, address)
	}
	u := must.Get(url.Parse(address))(s)
	return fmt.Sprintf("export PGHOST=%s PGPORT=%s PGUSER=%s\n", u.Hostname(), u.Port(), u.User)
}

// open returns a pool of one of the page's databases, or for "" of the shared server.
func (s *shop) open(name string) *sql.DB {
	dsn := s.address(name) + "/"
	if name != "" {
		dsn += s.prefix + name
	}
	return testdb.Database{Server: s.server, DSN: dsn}.Open(s)
}

// try runs commands in a shell that has the variables and functions of the earlier ones.
func (s *shop) try(script string) (string, error) {
	script = strings.NewReplacer("shop_", s.prefix+"shop_", "staging_", s.prefix+"staging_").Replace(script)
	shell := exec.CommandContext(s.Context(), "bash", "-eo", "pipefail", "-c", ". ./state\n"+script+"\n{ export -p; declare -f; } >state")
	shell.Dir = s.dir
	out, err := shell.CombinedOutput()
	s.Logf("%s\n%s", script, out)
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return string(out), nil
}

func (s *shop) sh(script string) string {
	s.Helper()
	return must.Get(s.try(script))(s)
}

// follow runs some steps of a section, counted from 0, and returns the last one's output.
func (s *shop) follow(title string, numbers ...int) (out string) {
	s.Helper()
	for _, n := range numbers {
		out = s.sh(s.steps[title][n].script)
		must.Contain(s, out, s.steps[title][n].wanted...)
	}
	return out
}

// variant is 0 on MySQL and MariaDB, whose steps the page has first, and 1 on PostgreSQL.
func (s *shop) variant() int { return map[testdb.Server]int{testdb.Postgres: 1}[s.server] }

// age lets time pass in some databases.
func (s *shop) age(d time.Duration, names ...string) {
	for _, name := range names {
		pool := s.open(name)
		testdb.Exec(s, pool, fmt.Sprint("UPDATE gormflake_notes SET written = written - ", d.Microseconds()))
		must.OK(s, pool.Close())
	}
}

// passADay has a running application write beats that no backup so far knows of.
func (s *shop) passADay() {
	const query = "SELECT body FROM gormflake_notes WHERE name LIKE 'beats%' ORDER BY name"
	home := s.open("shop_home")
	defer home.Close()
	old := regexp.MustCompile(`"word":"\w*"`).FindAllString(strings.Join(testdb.Column[string](s, home, query), ""), -1)
	must.Eventually(s, "new beats", func() bool {
		now := strings.Join(testdb.Column[string](s, home, query), "")
		s.age(24*time.Hour, "shop_a", "shop_b")
		return !slices.ContainsFunc(old, func(word string) bool { return strings.Contains(now, word) })
	})
}

// An app is a running application.
type app struct {
	*sql.DB
	shop      *shop
	generator *snowflake.Generator
	stop      func()
}

func (s *shop) tryStart(cluster string, tables ...shardsql.Table) (*app, error) {
	var mu sync.Mutex
	pools := []*sql.DB{s.open(cluster + "_home")}
	closePools := func() {
		mu.Lock()
		defer mu.Unlock()
		for _, pool := range pools {
			_ = pool.Close()
		}
	}
	db, err := shardsql.Open(s.Context(), pools[0], shardsql.WithTables(tables...), shardsql.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		mu.Lock()
		defer mu.Unlock()
		pool, err := sql.Open(s.server.Driver(), s.address(cluster+"_"+name)+"/"+s.prefix+cluster+"_"+name)
		pools = append(pools, pool)
		return pool, err
	}))
	if err != nil {
		closePools()
		return nil, err
	}
	generator := must.Get(snowflake.Lease(s.Context(), must.Get(sqlstore.New(pools[0]))(s)))(s)
	a := &app{db, s, generator, sync.OnceFunc(func() {
		_, _ = generator.Close(), db.Close() // its home may be gone
		closePools()
	})}
	s.Cleanup(a.stop)
	return a, nil
}

func (s *shop) start(tables ...shardsql.Table) *app {
	return must.Get(s.tryStart("shop", tables...))(s)
}

// signUp adds a user to shard 0, which is a, or to shard 1.
func (a *app) signUp(shard int, email string) error {
	id := must.Get(a.generator.NextIn(shard))(a.shop)
	must.True(a.shop, !a.shop.ids[id], "the ID %d has been issued before", id)
	a.shop.ids[id] = true
	return must.Err(a.ExecContext(a.shop.Context(), fmt.Sprintf("INSERT INTO users (id, email) VALUES (%d, '%s')", id, email)))
}

func (a *app) do(statements ...string) {
	a.shop.Helper()
	for _, statement := range statements {
		must.Get(a.ExecContext(shardsql.AllShards(a.shop.Context()), statement))(a.shop)
	}
}

func (a *app) count(table string) (n int, err error) {
	return n, a.QueryRowContext(shardsql.AllShards(a.shop.Context()), "SELECT COUNT(*) FROM "+table).Scan(&n)
}

func (a *app) has(table string, rows int) {
	a.shop.Helper()
	must.Equal(a.shop, must.Get(a.count(table))(a.shop), rows)
}

// setUp makes the only database, with one user for each shard to be.
func (s *shop) setUp() *app {
	for _, name := range clusterNames {
		testdb.Exec(s, testdb.Database{Server: s.server, DSN: s.address(name) + "/"}.Open(s), "CREATE DATABASE "+s.prefix+name)
	}
	testdb.Exec(s, s.open("shop_home"), "CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(50) UNIQUE)", "CREATE TABLE coupons (id BIGINT PRIMARY KEY, code VARCHAR(50) UNIQUE)",
		"CREATE TABLE plans (id BIGINT PRIMARY KEY)", "CREATE TABLE settings (id BIGINT PRIMARY KEY)")
	a := s.start(shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "coupons", Key: "id"}, shardsql.Table{Name: "plans", Broadcast: true})
	must.OK(s, errors.Join(a.signUp(0, "ada"), a.signUp(1, "bob")))
	a.do("INSERT INTO plans (id) VALUES (1)", "INSERT INTO settings (id) VALUES (1)")
	return a
}

const split = "gormflake reshard copy --from home --to a,b --yes\ngormflake reshard switch --yes\ngormflake reshard finish --yes"

func quickTicks(t *testing.T) {
	before := upkeep.Tick
	upkeep.Tick = 100 * time.Millisecond
	t.Cleanup(func() { upkeep.Tick = before })
}

func TestBadDays(t *testing.T) {
	quickTicks(t)
	program := child.Build(t, "../cmd/gormflake")
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		if server != testdb.MariaDB {
			testdb.Soak(t)
		}
		t.Parallel()
		s := newShop(t, server, program)
		counts := map[string]int{}
		for title, steps := range s.steps {
			counts[title] = len(steps)
		}
		// A new step needs its place below.
		must.Equal(t, counts, map[string]int{backUp: 1, prepare: 2, restoreAll: 1, stage: 2, failOver: 3, loseShard: 3, loseHome: 2, retire: 1})

		s.setUp().stop()
		s.age(time.Hour, "shop_home")
		time.Sleep(time.Second) // MySQL tells a loaded table by its time of creation, in whole seconds
		s.follow(backUp, 0)
		s.follow(prepare, s.variant())
		s.sh("mv backup before-the-move")
		s.restoreTheOnlyDatabase()
		a := s.start()
		s.sh(split)
		s.follow(backUp, 0)
		s.stage(a)
		a = s.restoreAll(a)
		s.loseShard(a)
		a = s.loseHome(a)
		s.retire(a)
	})
}

// The page's sections.
const (
	backUp     = "Backups"
	prepare    = "Before a restore"
	restoreAll = "Restore the whole cluster"
	stage      = "Make a staging copy"
	failOver   = "Fail a shard or the home over"
	loseShard  = "Replace a lost shard"
	loseHome   = "Replace a lost home"
	retire     = "Retire a table"
)

func (s *shop) restoreTheOnlyDatabase() {
	s.sh("load shop_home before-the-move/home.sql")
	must.Be(s, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "loaded from a dump", "gormflake accept")
	must.Fail(s, must.Err(s.try("gormflake status")), "loaded from a dump", "gormflake accept")
	must.Fail(s, must.Err(s.try("gormflake accept")), "answer no, and run gormflake reshard rejoin")
	s.sh("gormflake accept --yes")
}

func (s *shop) stage(production *app) {
	s.follow(stage, 0)
	must.Be(s, must.Err(s.tryStart("staging")), shardsql.ErrPlacementMismatch, "gormflake accept")
	for _, leftover := range []string{`GORMFLAKE_DSN="$SERVER/shop_home"`, `GORMFLAKE_DSN_B="$SERVER/shop_b"`} {
		must.Fail(s, must.Err(s.try("export "+leftover+"\n"+s.steps[stage][1].script)), "Check the addresses")
	}
	s.follow(stage, 1)
	staging := must.Get(s.tryStart("staging"))(s)
	defer staging.stop()
	staging.do("DELETE FROM users", "INSERT INTO plans (id) VALUES (9)")
	production.has("users", 2)
	production.has("plans", 1)
}

func (s *shop) restoreAll(a *app) *app {
	must.OK(s, a.signUp(0, "later"))
	a.do("INSERT INTO plans (id) VALUES (2)", "INSERT INTO settings (id) VALUES (2)")
	a.stop()
	s.follow(restoreAll, 0)
	a = s.start()
	a.has("users", 2)
	a.has("plans", 1)
	a.has("settings", 1)
	must.OK(s, a.signUp(0, "later"))
	must.True(s, a.signUp(0, "bob") != nil, "an address was taken twice")
	return a
}

func (s *shop) refusedBy(apps ...*app) {
	for _, a := range apps {
		must.Eventually(s, "a running process to refuse the shard", func() bool { return errors.Is(must.Err(a.count("users")), shardsql.ErrPlacementMismatch) })
	}
}

func (s *shop) loseShard(a *app) {
	other := s.start() // only one of the two has the turn
	defer other.stop()
	must.OK(s, a.signUp(1, "lost\x1b"))
	a.do("INSERT INTO plans (id) VALUES (3)")
	s.passADay()
	s.follow(loseShard, 0)
	must.Be(s, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "gormflake accept")
	s.refusedBy(a, other)
	must.Be(s, a.signUp(1, "early"), shardsql.ErrPlacementMismatch, "gormflake accept")
	must.OK(s, a.signUp(0, "meanwhile"))

	missing := s.follow(loseShard, 1)
	must.Contain(s, missing, `lost\x1b`)
	must.True(s, strings.Count(missing, "\n") == 3, "%q", missing)
	s.age(time.Minute, "shop_home", "shop_b")
	s.follow(loseShard, 2)
	other.has("users", 4)
	must.OK(s, a.signUp(1, "lost\x1b"))
	must.Contain(s, s.sh("gormflake verify --missing"), "No database knows")
}

func (s *shop) loseHome(a *app) *app {
	// The home has lost unique values and a broadcast row.
	a.stop()
	s.sh("load shop_home backup/home.sql")
	must.Be(s, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "gormflake accept")
	must.Contain(s, s.sh(s.steps[loseShard][1].script), "database home: it has lost", "table plans: the home database has no row with")
	s.age(time.Minute, clusterNames...)
	must.Fail(s, must.Err(s.try(s.steps[loseShard][2].script)), "--overwrite-copies")
	testdb.Exec(s, s.open("shop_home"), "INSERT INTO plans (id) VALUES (3)")
	s.follow(loseShard, 2)
	a = s.start()
	must.True(s, a.signUp(1, "meanwhile") != nil, "an address was taken twice")

	// It is from before the move. A process that runs through that knows where the rows went, and otherwise the load shows.
	load, _, _ := strings.Cut(strings.TrimSpace(s.steps[loseHome][0].script), "\n")
	must.OK(s, a.generator.Close()) // which would create its table in the middle of the load
	s.sh(load)
	home := s.open("shop_home")
	must.Eventually(s, "the process to say what it knows", func() bool {
		return testdb.Value[int](s, home, "SELECT COUNT(*) FROM gormflake_notes WHERE name = 'later_record'") == 1
	})
	must.Be(s, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "rejoin --to a,b")
	s.refusedBy(a)
	a.stop()
	s.sh(load)
	must.Be(s, must.Err(s.tryStart("shop")), shardsql.ErrPlacementMismatch, "rejoin --to NAMES")
	must.Fail(s, must.Err(s.try("gormflake verify")), "rejoin --to NAMES")
	s.age(time.Minute, "shop_a", "shop_b")
	s.follow(loseHome, 0, 1)
	a = s.start()
	a.has("users", 5)
	must.True(s, a.signUp(1, "meanwhile") != nil, "an address was taken twice")
	return a
}

func (s *shop) retire(a *app) {
	a.do("INSERT INTO coupons (id, code) VALUES (1, 'x')", "INSERT INTO plans (id) VALUES (4)", "DELETE FROM plans WHERE id = 4")
	s.follow(retire, 0)
	if s.server != testdb.MariaDB { // a restored shard brings it back
		s.passADay()
		s.follow(loseShard, 0)
		s.age(time.Minute, "shop_home", "shop_b")
		must.Fail(s, must.Err(s.try(s.steps[loseShard][2].script)), "table coupons")
		s.sh("gormflake sql --write --yes 'DROP TABLE IF EXISTS coupons'\ngormflake verify --repair")
		must.OK(s, a.signUp(1, "again"))
	}
	testdb.Exec(s, s.open("shop_a"), "DROP TABLE plans")
	s.sh(strings.ReplaceAll(s.steps[retire][0].script, "coupons", "plans"))
	must.OK(s, a.signUp(1, "last"))
	s.start().has("users", 6)
	for name, claims := range map[string]int{"shop_home": 1, "shop_a": 0, "shop_b": 0} {
		pool, here := s.open(name), []string{"DATABASE()", "current_schema()"}[s.variant()]
		left := fmt.Sprint(testdb.Column[string](s, pool, "SELECT table_name FROM information_schema.tables WHERE table_schema = "+here),
			testdb.Column[string](s, pool, "SELECT CONCAT(name, body) FROM gormflake_placement WHERE name <> 'move'"))
		must.True(s, !strings.Contains(left, "coupons") && !strings.Contains(left, "plans"), "%s still has: %s", name, left)
		must.Equal(s, len(testdb.Column[string](s, pool, "SELECT table_name FROM information_schema.tables WHERE table_name LIKE 'gormflake_unique%' AND table_schema = "+here)), claims)
	}
}
