package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A site has the addresses that a process or a command is given, by name.
type site struct {
	*testing.T
	at map[string]testdb.Database
}

// eachServer runs a test on one server of each family, or under -short on the first only.
func eachServer(t *testing.T, test func(*testing.T, testdb.Server)) {
	t.Parallel()
	servers := []testdb.Server{testdb.MariaDB, testdb.Postgres, testdb.MySQL}
	if testing.Short() {
		servers = servers[:1]
	}
	testdb.Each(t, servers, test)
}

// newSite sets up a home that has four users. With a second database, the home is shard 0 and that is shard 1.
func newSite(t *testing.T, databases ...testdb.Database) site {
	s := site{t, map[string]testdb.Database{}}
	var pools []*sql.DB
	for i, d := range databases {
		s.at[[]string{"home", "1"}[i]], pools = d, append(pools, d.Open(t))
	}
	app := must.Get(shardsql.Open(t.Context(), pools[0], s.options(shardsql.WithShards(pools...), shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"}))...))(t)
	must.Get(app.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE users (id BIGINT PRIMARY KEY)"))(t)
	for id := range 4 {
		testdb.Exec(t, app, fmt.Sprintf("INSERT INTO users (id) VALUES (%d)", 1<<56+id))
	}
	must.OK(t, app.Close())
	for _, pool := range pools {
		must.OK(t, pool.Close())
	}
	return s
}

func (s site) options(opts ...shardsql.Option) []shardsql.Option {
	if s.at["home"].Server == testdb.SQLite {
		return append(opts, shardsql.WithPartialCommits())
	}
	return opts
}

// with returns the site with one more address, or with one replaced.
func (s site) with(name string, d testdb.Database) site {
	s.at = maps.Clone(s.at)
	s.at[name] = d
	return s
}

// renamed returns a copy of every database under a new name.
func (s site) renamed() site {
	for name, d := range s.at {
		s = s.with(name, d.Server.New(s))
		s.at[name].Restore(s, d.Dump(s))
	}
	return s
}

// start runs a short-lived process that reads from every shard.
func (s site) start() error {
	pools := map[string]*sql.DB{}
	for name, d := range s.at {
		pools[name] = d.Open(s)
		defer pools[name].Close()
	}
	open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
	app, err := shardsql.Open(s.Context(), pools["home"], s.options(shardsql.WithDatabases(open))...)
	if err != nil {
		return err
	}
	defer app.Close()
	var users int
	if err = app.QueryRowContext(shardsql.AllShards(s.Context()), "SELECT COUNT(*) FROM users").Scan(&users); err == nil {
		must.Equal(s, users, 4)
	}
	return err
}

func (s site) args(command string) []string {
	args := append(strings.Fields(command), "--dsn", s.at["home"].DSN)
	for name, d := range s.at {
		if name != "home" {
			args = append(args, "--database", name+"="+d.DSN)
		}
	}
	return args
}

func (s site) try(command string) error { return execute(s.T, "", s.args(command)...).err }

func (s site) run(command string) string {
	s.Helper()
	return succeed(s.T, "", s.args(command)...)
}

func (s site) exec(name string, statements ...string) {
	s.Helper()
	pool := s.at[name].Open(s)
	defer pool.Close()
	testdb.Exec(s, pool, statements...)
}

func (s site) rows(name, query string) string {
	s.Helper()
	pool := s.at[name].Open(s)
	defer pool.Close()
	rows, err := db.Texts(s.Context(), pool, query)
	must.True(s, err == nil || db.IsMissingTable(err), "%v", err)
	return fmt.Sprint(rows)
}

// records returns all that the databases have on record, with their beats.
func (s site) records() (all []string) {
	for _, name := range slices.Sorted(maps.Keys(s.at)) {
		all = append(all, s.rows(name, "SELECT * FROM gormflake_placement ORDER BY name"), s.rows(name, "SELECT * FROM gormflake_notes WHERE name LIKE 'beats%' ORDER BY name"))
	}
	return all
}

// rest lets time pass without a beat.
func (s site) rest(d time.Duration) site {
	for name := range s.at {
		if s.rows(name, "SELECT 1 FROM gormflake_notes") != "[]" {
			s.exec(name, fmt.Sprintf("UPDATE gormflake_notes SET written = written - %d", d.Microseconds()))
		}
	}
	return s
}

// live lets time pass with a beat every 10 s.
func (s site) live(beats int) {
	s.Helper()
	for range beats {
		must.OK(s, s.rest(10*time.Second).start())
	}
}

// isRefused checks that no process and no command takes the databases, and that none of them changes a record.
func (s site) isRefused(why ...string) {
	s.Helper()
	before := s.records()
	must.Be(s, s.start(), shardsql.ErrPlacementMismatch, why...)
	home := s.at["home"].Open(s)
	must.Be(s, must.Err(shardsql.Open(s.Context(), home, shardsql.WithShards(home, s.at["1"].Open(s)))), shardsql.ErrPlacementMismatch, why...)
	for _, command := range []string{
		"verify", "verify --repair", "reshard status", "reshard plan --from 1 --to x", "reshard copy --from 1 --to x --yes",
		"reshard switch --yes", "reshard abort --yes", "reshard finish --yes",
	} {
		must.Fail(s, s.try(command), why...)
	}
	must.Equal(s, s.records(), before)
}

func (s site) works() {
	s.Helper()
	must.OK(s, s.start())
	o := execute(s.T, "", s.args("verify")...)
	must.True(s, o.err == nil, "%v\n%s", o.err, o.stdout)
}

const apart = "from different moments"

func TestRenamedCopyIsRefusedUntilItIsAClusterOfItsOwn(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		production := newSite(t, server.New(t), server.New(t))
		staging := production.renamed()
		staging.isRefused("has the record of a database called", production.at["home"].Schema, "gormflake accept")

		before := production.records()
		for _, mix := range []site{staging.with("1", production.at["1"]), production.with("1", staging.at["1"])} {
			mix.isRefused("has the record of a database called")
			must.Be(t, mix.try("accept --yes --keep-id"), cluster.ErrInUse)
		}
		must.Equal(t, production.records(), before)
		must.Fail(t, staging.with("1", production.rest(time.Hour).at["1"]).try("accept --yes"), "renamed (0) and others have not (1)", "--keep-id")

		before = staging.records()
		o := execute(t, "n\n", staging.args("accept")...)
		must.Fail(t, o.err, "not confirmed")
		must.Contain(t, o.stderr, "Database 1 is", "with a new ID?")
		must.Equal(t, staging.records(), before)
		var result cluster.Acceptance
		must.OK(t, json.Unmarshal([]byte(staging.run("accept --yes --json")), &result))
		must.True(t, result.Changed && result.NewID && strings.HasSuffix(result.Databases[1].WasCalled, production.at["1"].Schema), "%+v", result)
		must.Contain(t, staging.run("accept"), "nothing to do")
		staging.works()
		production.works()
		must.Be(t, staging.with("1", production.at["1"]).start(), shardsql.ErrPlacementMismatch, "another cluster")
		must.Fail(t, staging.with("1", production.at["1"]).try("accept --yes --keep-id"), "another cluster")
	})
}

func TestOldDumpIsRefusedUntilItIsAccepted(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t), server.New(t))
		for _, name := range []string{"1", "home"} {
			lastNight := s.at[name].Dump(t)
			must.OK(t, s.rest(24*time.Hour).start()) // a nightly job is the only process
			s.at[name].Restore(t, lastNight)
			s.isRefused(apart, "gormflake accept")
			must.Be(t, s.try("accept --yes"), cluster.ErrInUse, "try again in 30 s")
			must.Contain(t, s.rest(time.Minute).run("accept --yes"), "from another moment", "now belong together")
			s.works()
		}
	})
}

func TestWhatStartsByItself(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t), server.New(t))
		s.rest(7 * 24 * time.Hour).works()

		// A kill between the two writes, of the first beat after a rest.
		s.rest(24 * time.Hour)
		limited := s.with("home", s.at["home"].Account(t, "SELECT"))
		before := s.records()
		must.OK(t, limited.start())
		must.True(t, !slices.Equal(s.records(), before), "the shard has had no beat")
		s.rest(24 * time.Hour)
		must.OK(t, limited.start())
		s.works()

		// The whole cluster is restored under its names.
		home, shard := s.at["home"].Dump(t), s.at["1"].Dump(t)
		s.live(4)
		other := s.at["1"].Dump(t)
		s.at["home"].Restore(t, home)
		s.at["1"].Restore(t, shard)
		s.live(1)
		s.works()

		// But not mixed with what became of it the first time.
		s.at["1"].Restore(t, other)
		must.Be(t, s.start(), shardsql.ErrPlacementMismatch, apart)
	})
}

func TestClusterWithoutNamesOrBeats(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server.New(t), server.New(t))
		reader, writer := s, s
		for name, d := range s.at {
			s.exec(name, "DROP TABLE gormflake_notes", "DELETE FROM gormflake_placement WHERE name = 'name'")
			reader, writer = reader.with(name, d.Account(t, "SELECT")), writer.with(name, d.Account(t, "SELECT, INSERT, UPDATE, DELETE"))
		}
		old := s.at["1"].Dump(t)
		must.OK(t, reader.start())
		must.OK(t, writer.start())
		s.run("verify --repair")
		writer.live(5)
		must.OK(t, reader.start())
		s.at["1"].Restore(t, old)
		must.Be(t, s.start(), shardsql.ErrPlacementMismatch, apart)
	})
}

func TestRenamedShardReplacesItsOriginal(t *testing.T) {
	testdb.Long(t)
	eachServer(t, func(t *testing.T, server testdb.Server) {
		before := newSite(t, server.New(t), server.New(t))
		const query = "SELECT body FROM gormflake_placement WHERE name = 'cluster'"
		record := before.rows("home", query)
		after := before.with("1", before.renamed().at["1"]).rest(time.Minute)
		after.run("accept --yes --keep-id")
		after.works()
		must.Equal(t, after.rows("home", query), record)
		must.Be(t, before.start(), shardsql.ErrPlacementMismatch, apart)
	})
}

func TestRehearsedMoveReachesNoOriginal(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		production := newSite(t, server.New(t))
		staging := production.renamed()
		staging.works() // one database alone leads to no other

		production = production.with("a", server.New(t))
		production.run("reshard copy --from home --to a --yes --ignore-processes")
		midway := production.at["home"].Dump(t)
		production.run("reshard switch --yes --ignore-processes")
		before := production.records()
		staging = staging.with("a", production.at["a"])
		for _, command := range []string{"reshard copy --from home --to a --yes", "reshard rejoin --to a --yes"} {
			must.Fail(t, staging.try(command), "has the record of a database called", "gormflake accept")
		}
		must.Contain(t, staging.run("accept --yes"), "a cluster of their own")
		must.Fail(t, staging.try("reshard copy --from home --to a --yes"), "belongs to another cluster")
		must.Equal(t, production.records(), before)

		// The original's own home forgets the cut-over, at first with no more than a few beats.
		production.at["home"].Restore(t, midway)
		must.Be(t, production.start(), shardsql.ErrPlacementMismatch, "before a cut-over", "database a has newer rows")
		must.Fail(t, production.try("verify"), "before a cut-over")
		production.run("reshard rejoin --to a --yes")
		production.live(5)
		production.at["home"].Restore(t, midway)
		must.Be(t, production.start(), shardsql.ErrPlacementMismatch, "before a cut-over")
		must.Fail(t, production.try("reshard status"), apart, "rejoin --to a")
		must.Be(t, production.try("reshard rejoin --to a --yes"), cluster.ErrInUse)
		production.rest(time.Minute).run("reshard rejoin --to a --yes")
		production.works()
	})
}

func TestRunningProcessBeats(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres.New(t), testdb.Postgres.New(t))
	home := s.at["home"].Open(t)
	app := must.Get(shardsql.Open(t.Context(), home, shardsql.WithShards(home, s.at["1"].Open(t))))(t)
	defer app.Close()
	const query = "SELECT body FROM gormflake_notes WHERE name LIKE 'beats%'"
	before := testdb.Value[string](t, home, query)
	s.rest(10 * time.Second)
	must.Eventually(t, "a beat", func() bool { return testdb.Value[string](t, home, query) != before })
}

func TestShardIsNotTakenForTheHome(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.MariaDB.New(t), testdb.MariaDB.New(t))
	must.OK(t, s.rest(time.Hour).start())
	swapped := site{t, map[string]testdb.Database{"home": s.at["1"], "0": s.at["home"]}}
	must.Fail(t, swapped.try("accept --yes"), "given as the home is the shard 1")
}

func TestVerifyAsksNoOtherClusterForAnOutcome(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	production := newSite(t, testdb.Postgres.New(t), testdb.Postgres.New(t))
	staging := production.renamed()
	staging.run("accept --yes")
	id, home := twophase.NewID(), production.at["home"].Open(t)
	gid := testdb.Value[string](t, home, "SELECT 'gormflake:1:' || (body::json->>'id') || ':0:"+string(id)+":1:2' FROM gormflake_placement WHERE name = 'cluster'")
	production.exec("home", "BEGIN; CREATE TABLE committed (); PREPARE TRANSACTION '"+gid+"'")
	production.exec("1", "INSERT INTO gormflake_decisions VALUES ('"+string(id)+"', 1, 'commit', '0')")

	must.Fail(t, production.with("1", staging.at["1"]).try("verify --repair"), "findings: 2")
	production.run("verify")
	production.exec("home", "SELECT FROM committed")
}

func TestCopiedSQLiteFilesStart(t *testing.T) {
	t.Parallel()
	must.OK(t, newSite(t, testdb.SQLite.New(t), testdb.SQLite.New(t)).renamed().start())
}

func TestFailoverToALaggingReplica(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	testdb.NoStandIn(t) // MariaDB cannot commit atomically with a binary log
	server := testdb.MySQL
	source, replica := server.StartReplicated(t)
	port := testdb.Value[string](t, replica, "SELECT @@port")
	for _, name := range []string{"1", "home"} {
		for lost, refused := range map[int]bool{2: false, 4: true} {
			databases := []testdb.Database{server.New(t), server.NewAt(t, source.Address)}
			if name == "home" {
				slices.Reverse(databases)
			}
			s := newSite(t, databases...)
			s.live(4)
			promoted := s.at[name]
			promoted.DSN = regexp.MustCompile(`:\d+\)`).ReplaceAllString(promoted.DSN, ":"+port+")")
			position := must.Get(db.Texts(t.Context(), s.at[name].Open(t), "SHOW BINARY LOG STATUS"))(t)[0]
			must.True(t, testdb.Value[int](t, replica, "SELECT SOURCE_POS_WAIT(?, ?, 60)", position[0], position[1]) >= 0, "the replica has not caught up")
			testdb.Exec(t, replica, "STOP REPLICA")
			s.live(lost)
			if s = s.with(name, promoted); refused {
				s.isRefused(apart)
				s.rest(time.Minute).run("accept --yes")
			}
			s.live(4)
			s.works()
			testdb.Exec(t, replica, "SET GLOBAL replica_exec_mode = IDEMPOTENT", "START REPLICA")
		}
	}
}

func TestCopyUnderTheSameNamesOnAnotherServer(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	server := testdb.MariaDB
	address := testdb.StartPrivate(t, string(server)).Address // first, since the time that it takes would age the beats
	production := newSite(t, server.New(t), server.New(t))
	staging := production
	for name, d := range production.at {
		copied := testdb.Database{Server: server, Schema: d.Schema, DSN: address + d.Schema + "?parseTime=true"}
		copied.Load(t, []byte("CREATE DATABASE "+d.Schema))
		copied.Restore(t, d.Dump(t))
		staging = staging.with(name, copied)
	}
	mixes := []site{staging.with("1", production.at["1"]), production.with("1", staging.at["1"])}
	must.OK(t, mixes[0].try("verify")) // the limit that the manual states
	production.live(4)
	for _, mix := range mixes {
		mix.isRefused(apart)
		must.Be(t, mix.try("accept --yes"), cluster.ErrInUse)
	}
	production.works()
	staging.works()
}

func TestRebuiltTablesAreNoDump(t *testing.T) {
	eachServer(t, func(t *testing.T, server testdb.Server) {
		s, rebuild := newSite(t, server.New(t)), "OPTIMIZE TABLE gormflake_notes"
		if server == testdb.Postgres {
			rebuild = "VACUUM FULL gormflake_notes"
		}
		dump := s.at["home"].Dump(t)
		startLater := func() error {
			if s.rest(time.Hour); server.IsMySQL() { // as if the table had first been made long ago
				s.exec("home", "UPDATE gormflake_notes SET body = '1' WHERE name = 'table'")
			}
			return s.start()
		}
		s.exec("home", rebuild)
		must.OK(t, startLater())

		s.at["home"].Restore(t, dump)
		must.Be(t, startLater(), shardsql.ErrPlacementMismatch, "gormflake accept")
		s.run("accept --yes")
		s.exec("home", rebuild)
		must.OK(t, startLater())
	})
}
