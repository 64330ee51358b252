package committest

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// A taken is what gormflake backup prints.
type taken struct {
	Held      int64 `json:"held_ms"`
	Databases []struct{ Name, Position string }
}

// command runs the built command on a site, whose shards a and b are 0 and 1 on record.
func (s *site) command(program string, args ...string) []byte {
	s.Helper()
	for name, d := range s.config.Databases {
		args = append(args, "--database", strings.NewReplacer("a", "0", "b", "1").Replace(name)+"="+d.DSN)
	}
	var said bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	must.True(s, err == nil, "%s: %v: %s%s", args[0], err, out, &said)
	return out
}

func (s *site) backup(program string, args ...string) (result taken) {
	s.Helper()
	must.OK(s, json.Unmarshal(s.command(program, append([]string{"backup", "--json"}, args...)...), &result))
	return result
}

// copied returns a site that has other databases, and has been told nothing.
func (s *site) copied(t *testing.T, place func(name string, original testdb.Database) testdb.Database) *site {
	c := &site{T: t, server: s.server, shards: s.shards, direct: map[string]*sql.DB{}, config: config{Databases: map[string]testdb.Database{}}}
	for name, original := range s.config.Databases {
		c.config.Databases[name] = place(name, original)
		c.direct[name] = c.config.Databases[name].Open(t)
	}
	return c
}

// torn looks for part of a transaction, in a site at rest.
func (s *site) torn() error {
	errs := []error{s.auditBalances()}
	for _, query := range []string{"SELECT n FROM counters", "SELECT n FROM rates"} {
		if counts := column[int64](s, query, s.shards...); slices.Min(counts) != slices.Max(counts) {
			errs = append(errs, fmt.Errorf("%s: %v", query, counts))
		}
	}
	for _, table := range []string{"items", "members"} {
		rows := map[int64]int{}
		for _, serial := range column[int64](s, "SELECT serial FROM "+table, s.shards...) {
			rows[serial]++
		}
		for serial, n := range rows {
			if n != batchSize {
				errs = append(errs, fmt.Errorf("write %d has %d %s", serial, n, table))
			}
		}
	}
	return errors.Join(errs...)
}

func TestBackupsUnderLoad(t *testing.T) {
	testdb.Soak(t)
	program := child.Build(t, "../../cmd/gormflake")
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s, l := newSite(t, server), faultyLoad()
		s.config.Databases["home"].FindDumper(t)
		var folders []string
		var unheld []map[string]testdb.Dump
		s.under(l, func() {
			for range 20 {
				l.progress(t, 10)
				folders = append(folders, filepath.Join(t.TempDir(), "backup"))
				s.backup(program, "--to", folders[len(folders)-1])
			}
			for range 5 {
				l.progress(t, 10)
				dumps := map[string]testdb.Dump{}
				for name, d := range s.config.Databases {
					dumps[name] = d.Dump(t)
				}
				unheld = append(unheld, dumps)
			}
		})
		for _, folder := range folders {
			t.Run("restore", func(t *testing.T) {
				restored := s.copied(t, func(name string, original testdb.Database) testdb.Database {
					d := server.New(t)
					d.LoadBackup(t, original, filepath.Join(folder, strings.NewReplacer("a", "0", "b", "1").Replace(name)+".sql"))
					return d
				})
				must.OK(t, restored.torn())
				restored.command(program, "accept", "--yes")
				restored.command(program, "verify")
			})
		}
		torn := 0
		for _, dumps := range unheld {
			restored := s.copied(t, func(name string, _ testdb.Database) testdb.Database {
				d := server.New(t)
				d.Restore(t, dumps[name])
				return d
			})
			if restored.torn() != nil {
				torn++
			}
		}
		t.Logf("%d commits. With no hold, %d of %d sets of dumps were torn", l.commits.Load(), torn, len(unheld))
		must.True(t, torn > 0, "the check has passed dumps that were taken with no hold")
	})
}

// notePosition returns one from under load, after which the writers have gone on.
func (s *site) notePosition(program string) (position string) {
	l := faultyLoad()
	s.under(l, func() {
		l.progress(s.T, 100)
		found := s.backup(program, "--positions").Databases
		position = found[0].Position
		must.Equal(s, found[2].Position, position)
		l.progress(s.T, 100)
	})
	return position
}

// checkReplayed is given the address of a server that has replayed the site's log up to such a position.
func (s *site) checkReplayed(program, original, address string) {
	replayed := s.copied(s.T, func(_ string, d testdb.Database) testdb.Database {
		d.DSN = strings.Replace(d.DSN, original, address, 1)
		return d
	})
	replayed.command(program, "verify")
	must.OK(s, replayed.torn())
	const count = "SELECT COUNT(*) FROM transfers"
	then, now := column[int64](replayed, count, "home")[0], column[int64](s, count, "home")[0]
	must.True(s, 0 < then && then < now, "it has %d of %d transfers", then, now)
}

func newSiteAt(t *testing.T, server testdb.Server, address string) *site {
	return newSiteIn(t, config{Databases: map[string]testdb.Database{"home": server.NewAt(t, address), "a": server.NewAt(t, address), "b": server.NewAt(t, address)}})
}

func TestBackupPositionsOnMySQL(t *testing.T) {
	testdb.Soak(t)
	program, withGTIDs := child.Build(t, "../../cmd/gormflake"), []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
	source, target := testdb.MySQL.StartInZone(t, "Asia/Tokyo", withGTIDs...), testdb.MySQL.StartInZone(t, "America/New_York", withGTIDs...)
	s := newSiteAt(t, testdb.MySQL, source.Address)
	file, offset, _ := strings.Cut(s.notePosition(program), ":")
	home := s.config.Databases["home"]
	home.FindDumper(t)
	events := must.Get(home.Client(t, "mysqlbinlog", "--read-from-remote-server", "--stop-position="+offset, file).Output())(t)
	testdb.Database{Server: testdb.MySQL, DSN: target.Address}.Load(t, events, "--binary-mode")
	s.checkReplayed(program, source.Address, target.Address)

	// A dump loads where its GTIDs have been executed, and in another time zone.
	testdb.Exec(t, s.direct["home"], "CREATE TABLE times (at TIMESTAMP NULL)", "INSERT INTO times VALUES (FROM_UNIXTIME(1700000000))")
	folder, loaded := t.TempDir(), testdb.MySQL.NewAt(t, target.Address)
	s.backup(program, "--to", folder)
	loaded.LoadBackup(t, home, filepath.Join(folder, "home.sql"))
	must.Equal(t, testdb.Value[int64](t, loaded.Open(t), "SELECT UNIX_TIMESTAMP(at) FROM times"), 1700000000)
}

func TestBackupPositionsOnPostgres(t *testing.T) {
	testdb.Soak(t)
	program := child.Build(t, "../../cmd/gormflake")
	source, target := testdb.Postgres.StartInZone(t, "UTC", "-c", "wal_keep_size=1GB"), testdb.StartPrivate(t, string(testdb.Postgres))
	dataOf := func(p *testdb.Private) string {
		return testdb.Value[string](t, testdb.Database{Server: testdb.Postgres, DSN: p.Address}.Open(t), "SHOW data_directory")
	}
	from, to := dataOf(source), dataOf(target)
	target.Kill()
	shell := func(script string, args ...string) {
		out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
		must.True(t, err == nil, "%v: %s", err, out)
	}
	must.OK(t, os.RemoveAll(to))
	shell(`pg_basebackup --checkpoint=fast --no-sync -d "$1" -D "$2"`, source.Address, to)
	s := newSiteAt(t, testdb.Postgres, source.Address)
	settings := fmt.Sprintf("restore_command = 'cp %s/pg_wal/%%f %%p'\nrecovery_target_lsn = '%s'\nrecovery_target_inclusive = off\nrecovery_target_action = promote\nhot_standby = off\n",
		from, s.notePosition(program))
	shell(`printf %s "$3" >>"$2/postgresql.conf"; touch "$2/recovery.signal"; chown -R --reference="$1" "$2"`, from, to, settings)
	target.Restart()
	s.checkReplayed(program, source.Address, target.Address)
}

// TestBackupHold prints the figures of docs/benchmarks.md, which are taken while one writer keeps committing in two shards.
func TestBackupHold(t *testing.T) {
	testdb.Soak(t)
	program := child.Build(t, "../../cmd/gormflake")
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		for _, size := range []int{4, 32} {
			s := &site{T: t, config: config{Databases: map[string]testdb.Database{}}}
			var pools []*sql.DB
			for i := range size {
				d := server.New(t)
				s.config.Databases[fmt.Sprint(i)], pools = d, append(pools, d.Open(t))
			}
			s.config.Databases["home"] = s.config.Databases["0"]
			s.config.Databases["home"].FindDumper(t)
			app := must.Get(shardsql.Open(t.Context(), pools[0], shardsql.WithShards(pools...), shardsql.WithTables(shardsql.Table{Name: "counters", Key: "id"})))(t)
			must.Get(app.ExecContext(shardsql.AllShards(t.Context()), "CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT)"))(t)
			testdb.Exec(t, app, fmt.Sprintf("INSERT INTO counters (id, n) VALUES (%d, 0), (%d, 0)", base, base+1))
			running, stop := context.WithCancel(t.Context())
			var writer sync.WaitGroup
			failures := 0
			writer.Go(func() {
				for running.Err() == nil {
					if _, err := app.Exec(fmt.Sprintf("UPDATE counters SET n = n + 1 WHERE id IN (%d, %d)", base, base+1)); err != nil {
						failures++
					}
				}
			})
			var dumps, positions []int64
			for range 5 {
				dumps = append(dumps, s.backup(program, "--to", t.TempDir()).Held)
				if server != testdb.MariaDB { // which has no binary log, or it could not commit atomically
					positions = append(positions, s.backup(program, "--positions").Held)
				}
			}
			stop()
			writer.Wait()
			must.OK(t, app.Close())
			for _, pool := range pools {
				must.OK(t, pool.Close())
			}
			slices.Sort(dumps)
			slices.Sort(positions)
			t.Logf("%d databases: held for %v ms with dumps and %v ms with positions. %d writes failed", size, dumps, positions, failures)
		}
	})
}
