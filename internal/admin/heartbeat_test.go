package admin_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// outlast is longer than a session may be silent.
const outlast = admin.IdleLimit + time.Second

// swallowing returns a pool behind a proxy which, from the first packet with some text on and until the test ends, passes nothing
// more on that connection, or on any.
func swallowing(t *testing.T, d testdb.Database, text string, everyConnection bool) *sql.DB {
	var held atomic.Int64
	proxy := &testdb.Proxy{Meddle: func(connection int64, _ bool, packet string) bool {
		if strings.Contains(packet, text) {
			held.CompareAndSwap(0, connection)
		}
		if number := held.Load(); number == connection || number != 0 && everyConnection {
			<-t.Context().Done()
			return false
		}
		return true
	}}
	return proxy.Before(t, d).Open(t)
}

// lockRow takes the named locks of a run, and a row in a transaction.
func lockRow(t *testing.T, conn *admin.Conn) {
	must.Equal(t, must.Get(conn.LockRun(t.Context(), "run"))(t), true)
	must.Equal(t, must.Get(conn.TryLock(t.Context(), "work"))(t), true)
	must.OK(t, conn.Exec(t.Context(), "CREATE TABLE t (id INT PRIMARY KEY)", "BEGIN", "INSERT INTO t VALUES (1)"))
}

// manyRows is a query for 1,000 rows, each with its number and a text of some length that ends in it.
func manyRows(length int) string {
	digits := "(SELECT 0 AS n" + strings.NewReplacer(",", " UNION SELECT ").Replace(",1,2,3,4,5,6,7,8,9") + ")"
	return fmt.Sprintf("SELECT n, CONCAT(REPEAT('x', %d), n) FROM (SELECT a.n * 100 + b.n * 10 + c.n AS n FROM %s a, %[2]s b, %[2]s c) numbers", length, digits)
}

var networkCases = map[string]func(*testing.T, testdb.Database){
	"a vanished run loses everything, and ends": func(t *testing.T, d testdb.Database) {
		conn, successor := open(t, swallowing(t, d, "vanish", true)), open(t, d.Open(t))
		beside := conn.Beside(d.Open(t))
		lockRow(t, conn)
		must.Be(t, conn.Exec(t.Context(), "SELECT 'vanish'"), admin.ErrLost, "does not answer")
		for _, name := range []string{"run", "work"} {
			must.Eventually(t, "the lock to be free", func() bool { return must.Get(successor.TryLock(t.Context(), name))(t) })
		}
		must.OK(t, successor.Exec(t.Context(), "INSERT INTO t VALUES (1)"))
		must.Be(t, conn.Exec(t.Context(), "COMMIT"), admin.ErrLost)
		must.Be(t, db.ExecAll(t.Context(), beside, "DELETE FROM t"), admin.ErrLost)
	},
	"a swallowed commit ends": func(t *testing.T, d testdb.Database) {
		conn := open(t, swallowing(t, d, map[bool]string{true: "COMMIT", false: "commit\x00"}[d.Server.IsMySQL()], false))
		must.Be(t, db.Transact(t.Context(), conn, func(*sql.Tx) error { return nil }), admin.ErrLost, "has ended the session")
	},
	"a swallowed part of an answer ends": func(t *testing.T, d testdb.Database) {
		conn := open(t, swallowing(t, d, "xx999", false))
		must.Be(t, must.Err(db.Texts(t.Context(), conn, manyRows(30))), admin.ErrLost)
	},
	"a successor ends a run that has vanished in a COPY": func(t *testing.T, d testdb.Database) {
		if d.Server != testdb.Postgres {
			return
		}
		conn, successor, ended := open(t, swallowing(t, d, "31415926", false)), open(t, d.Open(t)), make(chan error, 1)
		lockRow(t, conn)
		go func() {
			ended <- conn.WithDriver(t.Context(), func(ctx context.Context, own driver.Conn) error {
				rows := strings.NewReader(strings.Repeat(" ", 100_000) + "31415926\n")
				return must.Err(own.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, rows, "COPY t FROM STDIN"))
			})
		}()
		must.Eventually(t, "the lock to be free", func() bool { return must.Get(successor.TryLock(t.Context(), "work"))(t) })
		must.Be(t, <-ended, admin.ErrLost)
	},
	"an idle run keeps everything": func(t *testing.T, d testdb.Database) {
		conn := open(t, d.Open(t))
		lockRow(t, conn)
		time.Sleep(outlast)
		must.OK(t, conn.Exec(t.Context(), "COMMIT"))
		must.Equal(t, must.Get(conn.IsLocked(t.Context(), "run"))(t), true)
		must.Equal(t, testdb.Value[int](t, conn.Beside(d.Open(t)), "SELECT COUNT(*) FROM t"), 1)
	},
	"a long statement is waited for": func(t *testing.T, d testdb.Database) {
		sleep := map[bool]string{true: "DO SLEEP(%v)", false: "SELECT pg_sleep(%v)"}[d.Server.IsMySQL()]
		must.OK(t, open(t, d.Open(t)).Exec(t.Context(), fmt.Sprintf(sleep, 2*outlast.Seconds())))
	},
	"a slow reader of one large row keeps its session": func(t *testing.T, d testdb.Database) {
		conn := open(t, d.Open(t))
		must.OK(t, db.EachText(t.Context(), conn, func([]string) { time.Sleep(outlast) }, "SELECT REPEAT('x', 2000000)"))
		must.OK(t, conn.Confirm())
	},
	"a slow reader keeps its session and its row": func(t *testing.T, d testdb.Database) {
		conn, rows := open(t, d.Open(t)), 0
		must.OK(t, db.EachRow(t.Context(), conn, func(cells []sql.RawBytes) error {
			if rows++; rows == 2 {
				time.Sleep(outlast)
			}
			must.Equal(t, string(cells[1]), strings.Repeat("x", 100)+string(cells[0]))
			return nil
		}, manyRows(100)))
		must.Equal(t, rows, 1000)
		must.OK(t, conn.Confirm())
	},
}

// These mostly wait, so they all run at once.
func TestBadNetwork(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, test := range networkCases {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				var servers sync.WaitGroup
				defer servers.Wait()
				for _, server := range testdb.Remote {
					servers.Go(func() {
						testdb.Each(t, []testdb.Server{server}, func(t *testing.T, server testdb.Server) { test(t, server.New(t)) })
					})
				}
			})
		})
	}
}
