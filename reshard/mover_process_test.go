package reshard_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/reshard"
)

// orders are what a mover's process is to do.
type orders struct {
	Databases      addresses
	Step, From, To string
	// KillAfter matches the statements after which it kills itself, unless an earlier process has died at the same kind.
	KillAfter string
	Died      []string
	// Outlives is how many such statements it lets pass first.
	Outlives int32
	// Pause makes that a SIGSTOP.
	Pause bool
	// Skip matches statements that it only pretends to send, to plant a fault.
	Skip string
	// Slow matches statements that take five seconds longer on the server.
	Slow string
}

var (
	particulars = regexp.MustCompile(`(?s)'.*'|\d+|_[0-9a-f]{12}_|test_\w+`)
	entryMarks  = regexp.MustCompile(`^\w+$|"stage":"\w+"|"next"|filling`)
	valueLists  = regexp.MustCompile(`(?s)(VALUES| IN) ?\(.*`)
)

// kindOf returns a statement without what differs from one run to the next.
func kindOf(statement string, args []driver.NamedValue) string {
	kind := valueLists.ReplaceAllString(particulars.ReplaceAllString(statement, ""), "")
	for _, arg := range args { // a record's entry and its stage
		if text, ok := arg.Value.(string); ok && strings.Trim(text, "0123456789") == "" { // the number of an attempt
			continue
		}
		kind += strings.Join(entryMarks.FindAllString(fmt.Sprint(arg.Value), -1), "")
	}
	return strings.Join(strings.Fields(kind[:min(len(kind), 140)]), " ")
}

// moverProcess runs one step, and prints the kind of statement that it dies at.
func moverProcess(args []string) error {
	var o orders
	if err := json.Unmarshal([]byte(args[0]), &o); err != nil {
		return err
	}
	ctx, t := context.Background(), &trap{orders: o}
	home, err := t.open(ctx, "home")
	if err != nil {
		return err
	}
	m, err := reshard.New(home, t.open, reshard.WithLockPatience(patience))
	if err != nil {
		return err
	}
	switch o.Step {
	case "copy":
		_, err = m.Copy(ctx, split(o.From), split(o.To))
	case "switch":
		_, err = m.Switch(ctx)
	case "abort":
		_, err = m.Abort(ctx)
	case "rejoin":
		_, err = m.Rejoin(ctx, split(o.To))
	default:
		_, err = m.Finish(ctx)
	}
	return err
}

// A trap sees every statement of a process that returns no rows.
type trap struct {
	orders
	// afterHome is called when the home database has committed a transaction that wrote, unless it is nil.
	afterHome func()
	// before is called ahead of each statement, unless it is nil.
	before  func(statement string)
	sprung  sync.Once
	matched atomic.Int32
}

// watched returns the home and the opener of a process that calls before ahead of each statement.
func (s *site) watched(before func(statement string)) (*sql.DB, func(context.Context, string) (*sql.DB, error)) {
	open := func(ctx context.Context, name string) (*sql.DB, error) {
		t := &trap{orders: orders{Databases: addresses{name: s.database(name)}}, before: before}
		pool, err := t.open(ctx, name)
		s.Cleanup(func() { _ = pool.Close() })
		return pool, err
	}
	return must.Get(open(s.Context(), "home"))(s), open
}

func (t *trap) open(ctx context.Context, name string) (*sql.DB, error) {
	pool, err := t.Databases.open(ctx, name)
	if err != nil {
		return nil, err
	}
	dsn := t.Databases[name].DSN
	if t.Databases[name].Server.IsMySQL() {
		dsn += "&interpolateParams=true"
	}
	return sql.OpenDB(trapConnector{t, pool.Driver(), dsn, name == "home"}), pool.Close()
}

var patterns sync.Map

func matches(pattern, statement string) bool {
	if pattern == "" {
		return false
	}
	compiled, found := patterns.Load(pattern)
	if !found {
		compiled, _ = patterns.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return compiled.(*regexp.Regexp).MatchString(statement)
}

func (t *trap) after(kind string) {
	if !matches(t.KillAfter, kind) || slices.Contains(t.Died, kind) || t.matched.Add(1) <= t.Outlives {
		return
	}
	t.sprung.Do(func() {
		fmt.Println(kind)
		if t.Pause {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // the test sees if it has not
			time.Sleep(100 * time.Millisecond)             // the signal takes a moment
			return
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // as above
		select {}
	})
}

type trapConnector struct {
	trap   *trap
	driver driver.Driver
	dsn    string
	home   bool
}

func (c trapConnector) Driver() driver.Driver { return c.driver }

func (c trapConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	if err != nil {
		return nil, err
	}
	return &trapConn{fullConn: conn.(fullConn), trap: c.trap, home: c.home}, nil
}

type fullConn interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnBeginTx
}

type trapConn struct {
	fullConn
	trap *trap
	home bool
	last string // the kind of the last statement
	inTx bool   // that database/sql has begun
}

// IsValid keeps a connection out of the pool that the driver has closed at a deadline.
func (c *trapConn) IsValid() bool {
	validator, is := c.fullConn.(driver.Validator)
	return !is || validator.IsValid()
}

func (c *trapConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	if matches(c.trap.Skip, statement) {
		return driver.ResultNoRows, nil
	}
	if c.trap.Skip != "" && strings.Contains(statement, "RENAME") { // for the fault to have an effect
		time.Sleep(500 * time.Millisecond)
	}
	if matches(c.trap.Slow, statement) {
		sleep := map[bool]string{true: "DO SLEEP(5)", false: "SELECT pg_sleep(5)"}[c.trap.Databases["home"].Server.IsMySQL()]
		if _, err := c.fullConn.ExecContext(ctx, sleep, nil); err != nil {
			return nil, err
		}
	}
	if c.trap.before != nil {
		c.trap.before(statement)
	}
	result, err := c.fullConn.ExecContext(ctx, statement, args)
	kind := kindOf(statement, args)
	if statement == "COMMIT" {
		kind = "COMMIT of " + c.last
	}
	c.last = kind
	if err == nil && !c.inTx {
		c.trap.after(kind)
	}
	return result, err
}

func (c *trapConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	tx, err := c.fullConn.BeginTx(ctx, opts)
	c.inTx, c.last = err == nil, ""
	return trapTx{tx, c}, err
}

type trapTx struct {
	driver.Tx
	conn *trapConn
}

func (t trapTx) Rollback() error {
	t.conn.inTx = false
	return t.Tx.Rollback()
}

func (t trapTx) Commit() error {
	err := t.Tx.Commit()
	t.conn.inTx = false
	if t.conn.last != "" {
		t.conn.trap.after("COMMIT of " + t.conn.last)
		if t.conn.home && t.conn.trap.afterHome != nil {
			t.conn.trap.afterHome()
		}
	}
	return err
}
