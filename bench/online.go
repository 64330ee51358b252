package main

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	driver "github.com/go-sql-driver/mysql"
)

// onlineServers are those that the groups online and parent run on.
var onlineServers string

// A tree is a database of the tables t0, t1 and so on. They have equally many rows, and each but the first refers to an earlier one.
type tree struct {
	db       *sql.DB
	dsn      string
	tables   int
	children int // of each parent
	rows     int // of each table
}

func (t tree) foreignKey(i int) string {
	return fmt.Sprintf("CONSTRAINT up%d FOREIGN KEY (parent_id) REFERENCES t%d (id) ON DELETE CASCADE", i, (i-1)/t.children)
}

// fill makes rows of about 150 bytes.
func (t tree) fill() {
	run(t.db, "CREATE TABLE numbers (i INT)", "INSERT INTO numbers WITH RECURSIVE n AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i FROM n")
	for i := range t.tables {
		key := ""
		if i > 0 {
			key = ", " + t.foreignKey(i)
		}
		run(t.db, fmt.Sprintf("CREATE TABLE t%d (id INT AUTO_INCREMENT PRIMARY KEY, parent_id INT, name VARCHAR(50), note VARCHAR(200), amount DECIMAL(10,2), made TIMESTAMP NULL, KEY (parent_id)%s)", i, key))
		for from := 0; from < t.rows; from += 100_000 {
			run(t.db, fmt.Sprintf(`INSERT INTO t%d SELECT id, IF(%[1]d, id, NULL), CONCAT('name ', id), RPAD('', 96, id), 1.5, NOW()
				FROM (SELECT %d + a.i * 1000 + b.i + 1 AS id FROM numbers a, numbers b WHERE a.i < 100) ids WHERE id <= %d ORDER BY id`, i, from, t.rows))
		}
	}
	run(t.db, "DROP TABLE numbers")
}

// withoutKeys widens the tables one by one. No other tool can do so while their foreign keys are there.
func (t tree) withoutKeys(alter func(table, change string)) {
	unchecked := get(sql.Open("mysql", t.dsn+"?foreign_key_checks=0"))
	defer unchecked.Close()
	for i := 1; i < t.tables; i++ {
		untilNoDeadlock(unchecked, fmt.Sprintf("ALTER TABLE t%d DROP FOREIGN KEY up%[1]d", i))
	}
	alter("t0", "MODIFY id BIGINT NOT NULL AUTO_INCREMENT")
	for i := 1; i < t.tables; i++ {
		alter(fmt.Sprint("t", i), "MODIFY id BIGINT NOT NULL AUTO_INCREMENT, MODIFY parent_id BIGINT")
	}
	for i := 1; i < t.tables; i++ {
		untilNoDeadlock(unchecked, fmt.Sprintf("ALTER TABLE t%d ADD %s", i, t.foreignKey(i)))
	}
}

func errorNumber(err error) uint16 {
	var failure *driver.MySQLError
	if !errors.As(err, &failure) {
		check(err)
		return 0
	}
	return failure.Number
}

func untilNoDeadlock(db *sql.DB, statement string) {
	const deadlock = 1213
	_, err := db.Exec(statement)
	for errorNumber(err) == deadlock {
		_, err = db.Exec(statement)
	}
	check(err)
}

// A load is what the writers have seen.
type load struct {
	took   time.Duration
	times  []time.Duration // of their statements, in order of length
	errors map[uint16]int
}

// under does some work while four writers insert, update, read and delete rows in all tables, each with a pause of 5 ms between statements.
func (t tree) under(work func()) load {
	var ended atomic.Bool
	var writers sync.WaitGroup
	var mu sync.Mutex
	seen := load{errors: map[uint16]int{}}
	send := func(format string, table int, id int64) (insertID int64) {
		time.Sleep(5 * time.Millisecond)
		start := time.Now()
		result, err := t.db.Exec(fmt.Sprintf(format, table, id))
		took := time.Since(start)
		mu.Lock()
		defer mu.Unlock()
		seen.times = append(seen.times, took)
		if err != nil {
			seen.errors[errorNumber(err)]++
			return 0
		}
		return get(result.LastInsertId())
	}
	for range 4 {
		writers.Go(func() {
			for !ended.Load() {
				table, row := rand.IntN(t.tables), 1+rand.Int64N(int64(t.rows))
				added := send("INSERT INTO t%d (parent_id, name) VALUES (%d, 'new')", table, row)
				send("UPDATE t%d SET amount = amount + 1 WHERE id = %d", table, row)
				send("SELECT name FROM t%d WHERE id = %d", table, row)
				send("DELETE FROM t%d WHERE id = %d", table, added)
			}
		})
	}
	seen.took = time.Duration(per(1, work))
	ended.Store(true)
	writers.Wait()
	slices.Sort(seen.times)
	return seen
}

func (l load) rate() float64 { return float64(len(l.times)) / l.took.Seconds() }

func (l load) percentile(p int) float64 { return l.times[(len(l.times)-1)*p/100].Seconds() * 1000 }

// peakOf runs a program, and returns its peak memory in MB.
func peakOf(program string, args ...string) int64 {
	cmd := exec.Command(program, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		check(fmt.Errorf("%s: %w: %s", program, err, out))
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss / 1024
}

// A widener returns the peak memory of the programs that it has run.
type widener struct {
	name  string
	widen func(tree) (megabytes int64)
}

func wideners(program string) []widener {
	all := []widener{
		{"plain ALTERs", func(t tree) int64 {
			t.withoutKeys(func(table, change string) { untilNoDeadlock(t.db, "ALTER TABLE "+table+" "+change) })
			return 0
		}},
		{"gormflake migrate widen", func(t tree) int64 { return peakOf(program, "migrate", "widen", "--yes", "--dsn", t.dsn) }},
	}
	tool, err := exec.LookPath("pt-online-schema-change")
	if err != nil {
		return all
	}
	return append(all, widener{"pt-online-schema-change", func(t tree) (peak int64) {
		config := get(driver.ParseDSN(t.dsn))
		where := fmt.Sprintf("h=%s,u=%s,D=%s,t=", strings.Replace(config.Addr, ":", ",P=", 1), config.User, config.DBName)
		t.withoutKeys(func(table, change string) {
			peak = max(peak, peakOf(tool, "--execute", "--no-version-check", "--recursion-method=none", "--alter", change, where+table))
		})
		return peak
	}})
}

func benchTree(title string, tables, children int) {
	withCommand(func(program string) {
		for server := range strings.SplitSeq(strings.ToUpper(onlineServers), ",") {
			fmt.Printf("\nWidening %s with %d rows in all on %s, under 4 writers\n", title, copyRows, server)
			fmt.Printf("  %-24s %9s %7s %7s | %-42s | %s\n", "", "time", "ratio", "memory", "statements: longest, 99%, median, and rate", "against before; errors")
			var plain time.Duration
			for _, w := range wideners(program) {
				db, dsn, drop := scratchOn(server)
				t := tree{db: db, dsn: dsn, tables: tables, children: children, rows: max(copyRows/tables, 1)}
				t.fill()
				var peak int64
				before := t.under(func() { time.Sleep(3 * time.Second) })
				during := t.under(func() { peak = w.widen(t) })
				drop()
				if plain == 0 {
					plain = during.took
				}
				fmt.Printf("  %-24s %7.1f s %6.2fx %4d MB | %7.0f ms %7.1f ms %6.2f ms %7.0f/s | %.2fx the median, %.2fx the rate, longest %.0f ms; %v\n",
					w.name, during.took.Seconds(), float64(during.took)/float64(plain), peak, during.percentile(100), during.percentile(99), during.percentile(50), during.rate(),
					during.percentile(50)/before.percentile(50), during.rate()/before.rate(), before.percentile(100), during.errors)
			}
		}
	})
}

func benchOnline() { benchTree("a dozen tables", 12, 3) }
func benchParent() { benchTree("a parent of 100 tables", 101, 100) }
