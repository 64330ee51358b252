package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func open(t *testing.T, pool *sql.DB) *admin.Conn {
	t.Helper()
	conn := must.Get(admin.Open(t.Context(), pool, must.Get(db.Detect(t.Context(), pool))(t), admin.Versions{}))(t)
	t.Cleanup(conn.Close)
	return conn
}

func each(t *testing.T, servers []testdb.Server, test func(*testing.T, testdb.Database)) {
	t.Parallel()
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(t, server.New(t))
	})
}

func TestSettingsArePinnedAndStayOutOfThePool(t *testing.T) {
	each(t, testdb.Durable, func(t *testing.T, d testdb.Database) {
		query, pinned := "PRAGMA foreign_keys", "0"
		if d.Server.IsMySQL() {
			d, query, pinned = d.With("time_zone=%27%2B05:30%27"), "SELECT @@time_zone", "+00:00"
		} else if d.Server == testdb.Postgres {
			d, query, pinned = d.With("TimeZone=Asia/Kolkata"), "SHOW TimeZone", "UTC"
		}
		pool := d.Open(t)
		pool.SetMaxOpenConns(1)
		if d.Server == testdb.SQLite {
			testdb.Exec(t, pool, "PRAGMA foreign_keys = 1")
		}
		before := testdb.Value[string](t, pool, query)
		must.True(t, before != pinned, "the setting is %s already", before)
		conn := open(t, pool)
		must.Equal(t, must.Get(db.Texts(t.Context(), conn, query))(t), [][]string{{pinned}})
		conn.Close()
		must.Equal(t, testdb.Value[string](t, pool, query), before)
	})
}

// A target that forgot its last commits in a crash would lose rows that no source has any longer.
func TestPostgresCommitsAreFlushed(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		conn := open(t, testdb.Postgres.New(t).With("synchronous_commit="+given).Open(t))
		must.Equal(t, must.Get(db.Texts(t.Context(), conn, "SHOW synchronous_commit"))(t), [][]string{{want}})
	}
}

func TestOneRunAtATime(t *testing.T) {
	each(t, testdb.Durable, func(t *testing.T, d testdb.Database) {
		if d.Server == testdb.SQLite {
			d = d.With("_pragma=busy_timeout(1)&_busy_timeout=1")
		}
		ctx, first, second := t.Context(), open(t, d.Open(t)), open(t, d.Open(t))
		must.Equal(t, must.Get(second.IsLocked(ctx, "run"))(t), false)
		must.Equal(t, must.Get(first.LockRun(ctx, "run"))(t), true)
		must.Equal(t, must.Get(second.IsLocked(ctx, "run"))(t), d.Server != testdb.SQLite)
		must.Equal(t, must.Get(second.TryLock(ctx, "run"))(t), false)
		must.Equal(t, must.Get(second.TryLock(ctx, "other"))(t), true)
		must.Equal(t, must.Get(open(t, d.Server.New(t).Open(t)).TryLock(ctx, "run"))(t), true)
		first.Close()
		must.Eventually(t, "the lock to be free", func() bool { return must.Get(second.TryLock(ctx, "run"))(t) })
	})
}

func TestBrieflyGivesWayToATransaction(t *testing.T) {
	each(t, testdb.Remote, func(t *testing.T, d testdb.Database) {
		pool := d.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE t (id INT PRIMARY KEY)")
		conn, tx := open(t, pool), must.Get(pool.Begin())(t)
		must.Get(tx.Exec("INSERT INTO t VALUES (1)"))(t)
		must.Be(t, conn.Briefly(t.Context(), 10*time.Millisecond, "ALTER TABLE t ADD n INT"), admin.ErrLocked)
		must.OK(t, tx.Commit())
		must.OK(t, conn.Briefly(t.Context(), time.Second, "ALTER TABLE t ADD n INT"))
		err := conn.Briefly(t.Context(), time.Second, "ALTER TABLE t ADD n INT")
		must.True(t, err != nil && !errors.Is(err, admin.ErrLocked), "got %v", err)
	})
}

func TestGatesStopWritersAndNotReaders(t *testing.T) {
	each(t, testdb.MySQLs, func(t *testing.T, d testdb.Database) {
		ctx, pool := t.Context(), d.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child (id INT PRIMARY KEY)")
		conn, application, parents := open(t, pool), open(t, pool), []schema.Name{{Schema: d.Schema, Table: "parent"}}
		must.OK(t, conn.BehindGates(ctx, parents, time.Second, func() error {
			must.Be(t, application.Briefly(ctx, time.Millisecond, "INSERT INTO parent VALUES (1)"), admin.ErrLocked)
			return application.Exec(ctx, "SELECT * FROM parent")
		}))
		must.OK(t, conn.HoldTable(ctx, schema.Name{Schema: d.Schema, Table: "child"}, parents, func() error {
			must.Be(t, application.Briefly(ctx, time.Millisecond, "SELECT * FROM child"), admin.ErrLocked)
			return conn.Exec(ctx, "INSERT INTO parent VALUES (1)")
		}))
		testdb.Exec(t, pool, "INSERT INTO parent VALUES (2)", "INSERT INTO child VALUES (2)")
	})
}

func TestCancellingEndsTheStatementAndKeepsTheSession(t *testing.T) {
	each(t, testdb.MySQLs, func(t *testing.T, d testdb.Database) {
		conn := open(t, d.Open(t))
		must.Get(conn.LockRun(t.Context(), "run"))(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		must.Be(t, conn.Cancellable(ctx, func(ctx context.Context) error {
			cancel()
			return conn.Exec(ctx, "SELECT SLEEP(3600)")
		}), context.Canceled)
		must.OK(t, conn.Exec(t.Context(), "SELECT 1"))
	})
}

func TestPrimaryHasNoLag(t *testing.T) {
	each(t, testdb.Durable, func(t *testing.T, d testdb.Database) {
		pool := d.Open(t)
		must.Fail(t, must.Err(admin.Lag(t.Context(), must.Get(db.Detect(t.Context(), pool))(t), pool)), "no replica")
	})
}

func TestPatience(t *testing.T) {
	var waits []time.Duration
	reports, cause := 0, errors.New("the cause")
	patience := admin.Patience{Limit: time.Hour, Pause: time.Nanosecond, Report: func(_ string, failures int) { reports = failures }}
	must.Be(t, patience.Try(t.Context(), func(wait time.Duration) (string, error) {
		if waits = append(waits, wait); len(waits) < 40 {
			return "a lock", nil
		}
		return "", cause
	}), cause)
	must.Equal(t, reports, 39)
	must.Equal(t, []time.Duration{waits[2], waits[3], waits[39]}, []time.Duration{50 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond})

	forever := func(time.Duration) (string, error) { return "a lock", cause }
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	must.Be(t, patience.Try(ended, forever), context.Canceled)
	patience.Limit = time.Millisecond
	must.Be(t, patience.Try(t.Context(), forever), cause, "gave up after 1ms of waiting for a lock")
}

func TestAPatientSessionHoldsUpOthersForASecondAtMost(t *testing.T) {
	each(t, testdb.MySQLs, func(t *testing.T, d testdb.Database) {
		ctx, pool := t.Context(), d.Open(t)
		testdb.Exec(t, pool, "CREATE TABLE t (id INT)")
		conn := open(t, pool)
		waits := func(variable, want string) {
			t.Helper()
			must.Equal(t, must.Get(db.LastRow(ctx, conn, "SELECT "+variable))(t), []string{want})
		}
		must.OK(t, conn.WaitForTables(ctx))
		must.OK(t, conn.Briefly(ctx, time.Second, "SET @brief = @@lock_wait_timeout"))
		must.OK(t, conn.WithinASecond(ctx, "SET @within = @@lock_wait_timeout"))
		waits("CONCAT_WS(' ', @brief, @within, @@lock_wait_timeout)", "1 1 60")
		must.OK(t, conn.LockTables(ctx, time.Second, "t WRITE"))
		must.OK(t, conn.Briefly(ctx, time.Second, "DO 1"))
		waits("@@lock_wait_timeout", "1")
		must.OK(t, conn.UnlockTables(ctx))
		waits("@@lock_wait_timeout", "60")
	})
}
