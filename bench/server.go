package main

import (
	"bufio"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // for the moves on PostgreSQL
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/migrations"
)

func run(db *sql.DB, statements ...string) {
	for _, statement := range statements {
		get(db.Exec(statement))
	}
}

// scratch makes a database on the MySQL server of scripts/with-servers.
func scratch() (db *sql.DB, dsn string, drop func()) { return scratchOn("MYSQL") }

// scratchOn makes one on MYSQL, MARIADB or POSTGRES.
func scratchOn(kind string) (db *sql.DB, dsn string, drop func()) {
	server, name := os.Getenv("GORMFLAKE_TEST_"+kind), "bench_"+strings.ToLower(rand.Text()[:8])
	if server == "" {
		check(errors.New("this group needs a server: run scripts/bench"))
	}
	driver, create, remove, dsn := "mysql", "CREATE DATABASE "+name, "DROP DATABASE "+name, server+name
	if kind == "POSTGRES" {
		driver, create, remove, dsn = "pgx", "CREATE SCHEMA "+name, "DROP SCHEMA "+name+" CASCADE", server+"&search_path="+name
	}
	admin := get(sql.Open(driver, server))
	run(admin, create)
	db = get(sql.Open(driver, dsn))
	db.SetMaxIdleConns(16)
	return db, dsn, func() {
		run(admin, remove)
		check(errors.Join(db.Close(), admin.Close()))
	}
}

// withCommand builds the command line for the time of a function.
func withCommand(use func(program string)) {
	dir := get(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-o", dir, "./cmd/gormflake")
	build.Dir = ".."
	check(build.Run())
	use(filepath.Join(dir, "gormflake"))
}

func benchServe() {
	withCommand(func(program string) {
		server := exec.Command(program, "serve", "--node=1", "--listen=127.0.0.1:0")
		messages := bufio.NewReader(get(server.StderrPipe()))
		check(server.Start())
		defer func() { check(errors.Join(server.Process.Signal(os.Interrupt), server.Wait())) }()
		address := strings.TrimPrefix(strings.Fields(get(messages.ReadString('\n')))[2], "http://")
		compare("serve, one ID a request, 16 clients on the same cores", 3, together(16, contender{"gormflake", func() float64 {
			conn := get(net.Dial("tcp", address))
			defer conn.Close()
			replies := bufio.NewReader(conn)
			return repeat("", 1500, func() {
				get(fmt.Fprint(conn, "GET /id HTTP/1.1\r\nHost: bench\r\n\r\n"))
				get(replies.ReadSlice('}'))
			}).run()
		}}))
	})
}

type random struct {
	ID   string `gorm:"size:36" gormflake:"auto,source=uuid4"`
	Name string `gorm:"size:50;index"`
	Age  int
}

func writers[T any](name string, db *gorm.DB, rows, statements int) contender {
	check(db.AutoMigrate(new(T)))
	return together(8, contender{name, func() float64 { return repeat("", statements, func() { create[T](db, rows) }).run() / float64(rows) }})
}

func benchInserts() {
	pool, _, drop := scratch()
	defer drop()
	stock, ours := open(mysql.New(mysql.Config{Conn: pool})), open(mysql.New(mysql.Config{Conn: pool}), gormflake.Plugin)
	for _, c := range [][2]int{{1, 50}, {100, 8}} {
		compare(fmt.Sprintf("Inserts on MySQL, 8 writers, %d a statement, per row", c[0]), 45,
			writers[counted]("AUTO_INCREMENT", stock, c[0], c[1]), writers[random]("UUIDv4", ours, c[0], c[1]), writers[flaked]("gormflake", ours, c[0], c[1]))
	}
	for _, table := range []string{"counteds", "randoms", "flakeds"} {
		var rows, data, index float64
		run(pool, "ANALYZE TABLE "+table)
		check(pool.QueryRow("SELECT (SELECT COUNT(*) FROM "+table+"), data_length, index_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", table).Scan(&rows, &data, &index))
		fmt.Printf("  %-9s %.0f rows: table %.1f MB, index %.1f MB\n", table, rows, data/1e6, index/1e6)
	}
	check(gormflake.Close(ours))
}

func benchPlan() {
	var contenders []contender
	for _, tables := range []int{50, 500} {
		db, _, drop := scratch()
		defer drop()
		for i := range tables {
			run(db, fmt.Sprintf("CREATE TABLE t%d (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES t%d (id))", i, i/2))
		}
		m := get(migrations.New(db))
		contenders = append(contenders, repeat(fmt.Sprint(tables, " tables"), 1, func() { get(m.Plan(ctx, migrations.Widen, migrations.Switch, migrations.Finish)) }))
	}
	compare("migrate plan", 3, contenders...)
}

// widening is a contender that widens a table with one child row for each of its own.
func widening(name string, rows int, widen func(db *sql.DB, dsn string)) contender {
	return contender{name, func() float64 {
		db, dsn, drop := scratch()
		defer drop()
		run(db, "CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(50))",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT, CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id))",
			fmt.Sprintf("INSERT INTO users (name) WITH RECURSIVE n AS (SELECT 1 i UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT 'somebody' FROM n a, n b WHERE a.i <= %d", rows/1000),
			"INSERT INTO orders SELECT id, id FROM users")
		return per(1, func() { widen(db, dsn) })
	}}
}

func benchWiden() {
	withCommand(func(program string) {
		var peak int64
		tool := func(_ *sql.DB, dsn string) {
			cmd := exec.Command(program, "migrate", "widen", "--online=false", "--yes", "--dsn", dsn)
			check(cmd.Run())
			peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
		byHand := func(db *sql.DB, _ string) {
			db.SetMaxOpenConns(1)
			run(db, "SET foreign_key_checks = 0", "ALTER TABLE orders DROP FOREIGN KEY owner", "ALTER TABLE users MODIFY id BIGINT NOT NULL AUTO_INCREMENT",
				"ALTER TABLE orders MODIFY user_id BIGINT", "ALTER TABLE orders ADD CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id)")
		}
		counting := func(db *sql.DB, dsn string) {
			const orphans = "SELECT COUNT(*) FROM orders c LEFT JOIN users p ON p.id = c.user_id WHERE user_id IS NOT NULL AND p.id IS NULL"
			run(db, orphans)
			byHand(db, dsn)
			run(db, orphans)
		}
		compare("migrate widen", 7, widening("by hand, 1,000,000 rows", 1_000_000, byHand), widening("the same, counting orphans twice", 1_000_000, counting),
			widening("gormflake, 1,000,000 rows", 1_000_000, tool), widening("gormflake, 100,000 rows", 100_000, tool))
		fmt.Printf("  peak memory: %d MB\n", peak/1024)
	})
}
