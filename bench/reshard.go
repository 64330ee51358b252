package main

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
)

var (
	copyRows, stallRounds int
	stallMerges           bool
	stallTables           string
	servers               = []string{"MYSQL", "MARIADB", "POSTGRES"}
)

// A cluster is a home database with some tables, and the two empty ones that it can move to.
type cluster struct {
	mu    sync.Mutex // the application opens databases in the background
	pools map[string]*sql.DB
	dsns  map[string]string
	drops []func()
	app   *sql.DB
}

// newCluster makes the tables t0, t1 and so on, each with rows of about 150 bytes and a second index.
func newCluster(server string, tables, rows int) *cluster {
	c := &cluster{pools: map[string]*sql.DB{}, dsns: map[string]string{}}
	for _, name := range []string{"home", "a", "b"} {
		c.add(server, name)
	}
	home := c.pools["home"]
	run(home, "CREATE TABLE numbers (i INT)", "INSERT INTO numbers WITH RECURSIVE n AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i FROM n")
	var declared []shardsql.Table
	for i := range tables {
		name := fmt.Sprint("t", i)
		run(home, "CREATE TABLE "+name+" (id BIGINT PRIMARY KEY, day INT NOT NULL, name VARCHAR(50), note VARCHAR(200), amount DECIMAL(10,2), made TIMESTAMP NULL)",
			"CREATE INDEX "+name+"_day ON "+name+" (day)")
		for from := 0; from < rows; from += 100_000 {
			run(home, fmt.Sprintf(`INSERT INTO %s SELECT %d + a.i * 1000 + b.i, %d + a.i, CONCAT('name ', b.i), RPAD('', 96, CONCAT(a.i, '-', b.i)), b.i / 4.0, NOW()
				FROM numbers a, numbers b WHERE a.i < %d ORDER BY 1`, name, from, from/1000, min(rows-from, 100_000)/1000))
		}
		declared = append(declared, shardsql.Table{Name: name, Key: "id"})
	}
	c.app = get(shardsql.Open(ctx, home, shardsql.WithDatabases(c.open), shardsql.WithTables(declared...)))
	return c
}

func (c *cluster) add(server, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pool, dsn, drop := scratchOn(server)
	c.pools[name], c.dsns[name], c.drops = pool, dsn, append(c.drops, drop)
}

func (c *cluster) open(_ context.Context, name string) (*sql.DB, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pools[name], nil
}

func (c *cluster) drop() {
	check(c.app.Close())
	for _, drop := range c.drops {
		drop()
	}
}

func (c *cluster) mover(opts ...reshard.Option) *reshard.Mover {
	return get(reshard.New(c.pools["home"], c.open, opts...))
}

func (c *cluster) copy() { get(c.mover().Copy(ctx, []string{"home"}, []string{"a", "b"})) }

// dumpAndLoad returns the shell's pipeline that copies t0 from the home database to a.
func (c *cluster) dumpAndLoad(server string) string {
	if server == "POSTGRES" {
		address, schema, _ := strings.Cut(c.dsns["home"], "&search_path=")
		_, target, _ := strings.Cut(c.dsns["a"], "&search_path=")
		return fmt.Sprintf("pg_dump '%s' -t %s.t0 | sed '/^[0-9]/!s/%[2]s/%s/' | psql -q -v ON_ERROR_STOP=1 '%[1]s'", address, schema, target)
	}
	dump, client := "mariadb-dump", "mariadb"
	if server == "MYSQL" {
		var dir string
		check(c.pools["home"].QueryRow("SELECT @@basedir").Scan(&dir))
		dump, client = filepath.Join(dir, "bin/mysqldump"), filepath.Join(dir, "bin/mysql")
	}
	from, to := get(driver.ParseDSN(c.dsns["home"])), get(driver.ParseDSN(c.dsns["a"]))
	where := "--no-defaults -uroot -h" + strings.Replace(from.Addr, ":", " -P", 1)
	return fmt.Sprintf("%s %s --single-transaction %s t0 | %s %[2]s %[5]s", dump, where, from.DBName, client, to.DBName)
}

// command runs a step of a move, and returns its peak memory in MB.
func (c *cluster) command(program string, step ...string) int64 {
	cmd := exec.Command(program, slices.Concat([]string{"reshard"}, step, []string{"--yes", "--dsn", c.dsns["home"], "--database", "a=" + c.dsns["a"], "--database", "b=" + c.dsns["b"]})...)
	if out, err := cmd.CombinedOutput(); err != nil {
		check(fmt.Errorf("%w: %s", err, out))
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6
}

func benchLarge() {
	fmt.Println("\nThe mover's peak memory with six large rows")
	withCommand(func(program string) {
		for _, server := range servers {
			megabytes, kinds := 30, map[string]string{"LONGTEXT": "%s", "LONGBLOB": "%s"}
			switch server {
			case "POSTGRES":
				kinds = map[string]string{"text": "%s", "bytea": "convert_to(%s, 'UTF8')"}
			case "MARIADB": // whose max_allowed_packet is 16 MB
				megabytes = 15
			}
			for _, kind := range slices.Sorted(maps.Keys(kinds)) {
				c := newCluster(server, 1, 1000)
				run(c.pools["home"], "ALTER TABLE t0 ADD body "+kind,
					fmt.Sprintf("UPDATE t0 SET body = "+kinds[kind]+" WHERE id < 6", fmt.Sprintf("REPEAT('0123456789', %d)", megabytes*100_000)))
				fmt.Printf("  %-8s %-8s of %d MB: %d MB\n", server, kind, megabytes, c.command(program, "copy", "--from=home", "--to=a,b"))
				c.drop()
			}
		}
	})
}

func benchCopy() {
	withCommand(func(program string) {
		for _, server := range servers {
			c, peak := newCluster(server, 1, copyRows), int64(0)
			byHand := contender{"the server's dump, piped", func() float64 {
				defer run(c.pools["a"], "DROP TABLE t0")
				return per(copyRows, func() { check(exec.Command("bash", "-o", "pipefail", "-c", c.dumpAndLoad(server)).Run()) })
			}}
			ours := contender{"reshard copy, with checksums", func() float64 {
				defer func() { get(c.mover().Abort(ctx)) }()
				return per(copyRows, func() { peak = max(peak, c.command(program, "copy", "--from=home", "--to=a,b")) })
			}}
			compare(fmt.Sprintf("Copying %d rows on %s, per row", copyRows, server), max(1, 3_000_000/copyRows), byHand, ours)
			fmt.Printf("  peak memory: %d MB\n", peak)
			c.drop()
		}
	})
}

// write inserts, updates and deletes one row.
func write(db *sql.DB, table string, id int) {
	run(db, fmt.Sprintf("INSERT INTO %s (id, day, name) VALUES (%d, 1, 'a')", table, id), fmt.Sprintf("UPDATE %s SET name = 'b' WHERE id = %d", table, id),
		fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id))
}

func benchCapture() {
	for _, server := range servers {
		before, during, after := newCluster(server, 1, 1000), newCluster(server, 1, 1000), newCluster(server, 1, 1000)
		during.copy()
		after.copy()
		get(after.mover().Switch(ctx))
		writing := func(name string, c *cluster) contender {
			return repeat(name, 100, func() { write(c.app, "t0", 5000) })
		}
		compare("An insert, an update and a delete on "+server, 41, writing("before a move", before), writing("while changes are logged", during), writing("after it", after))
		for _, c := range []*cluster{before, during, after} {
			c.drop()
		}
	}
}

// longestWait returns how long the slowest statement of two readers and two writers has taken, from the cut-over to its end.
func longestWait(c *cluster, tables int) time.Duration {
	var measuring, ended atomic.Bool
	var clients sync.WaitGroup
	longest := make([]time.Duration, 4)
	for i := range longest {
		clients.Go(func() {
			for n := 0; !ended.Load(); n++ {
				statement := "SELECT name FROM t%d WHERE id = %d"
				if i%2 == 0 {
					statement = "UPDATE t%d SET amount = amount + 1 WHERE id = %d"
				}
				start := time.Now()
				run(c.app, fmt.Sprintf(statement, n%tables, n%250*4+i))
				if measuring.Load() {
					longest[i] = max(longest[i], time.Since(start))
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	get(c.mover(reshard.WithProgress(func(p reshard.Progress) { measuring.Store(measuring.Load() || p.Doing == "cutting over") })).Switch(ctx))
	ended.Store(true)
	clients.Wait()
	return slices.Max(longest)
}

func benchStall() {
	fmt.Println("\nThe slowest statement at each cut-over, and what its plan had estimated")
	for _, server := range servers {
		for count := range strings.SplitSeq(stallTables, ",") {
			tables := get(strconv.Atoi(count))
			var waits, estimates []time.Duration
			for range stallRounds {
				c := newCluster(server, tables, 1000)
				from, to := []string{"home"}, []string{"a", "b"}
				if stallMerges {
					c.copy()
					get(c.mover().Switch(ctx))
					c.add(server, "c")
					from, to = to, []string{"c"}
				}
				get(c.mover(reshard.WithConfirm(func(_ string, plan *reshard.Plan) error {
					estimates = append(estimates, plan.Stall)
					return nil
				})).Copy(ctx, from, to))
				waits = append(waits, longestWait(c, tables).Round(time.Millisecond))
				c.drop()
			}
			fmt.Printf("  %-8s %3d tables: %v, estimated %v\n", server, tables, waits, estimates)
		}
	}
}
