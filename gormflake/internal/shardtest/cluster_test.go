package shardtest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

type User struct {
	ID        sqltype.ID `gormflake:"shard"`
	Name      string     `gorm:"size:50"`
	Age       int
	CountryID *sqltype.ID
	Country   *Country `gorm:"constraint:-"`
	Orders    []Order
	Tags      []Tag `gorm:"many2many:user_tags;constraint:-"`
	DeletedAt gorm.DeletedAt
}

type Order struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard" gorm:"index"`
	User   *User
	Name   string `gorm:"size:50"`
	Age    int
	Items  []Item
}

type Item struct {
	ID      sqltype.ID
	OrderID sqltype.ID `gormflake:"shard"`
	Name    string
}

type Country struct {
	ID    sqltype.ID
	Name  string
	Users []User `gorm:"constraint:-"`
}

type Tag struct {
	ID    sqltype.ID
	Name  string `gorm:"size:50;unique"`
	Users []User `gorm:"many2many:user_tags;constraint:-"`
}

var models = []any{&User{}, &Order{}, &Item{}, &Country{}, &Tag{}}

// base is the first ID of some millisecond in 2025, so base + n is a snowflake in slot n % 128.
const base = sqltype.ID(1 << 56)

// A cluster is a sharded database, and the ways to look behind it.
type cluster struct {
	*testing.T
	db      *gorm.DB
	home    testdb.Database
	shards  []testdb.Database
	direct  []*sql.DB // not through the router
	taps    []*tap
	partial bool
}

type setup struct {
	shards       int  // 4 if zero
	homeIsShard0 bool // through a pool of its own
	partial      bool // commits in turn on any server
	config       gorm.Config
	options      []gormflake.Option
}

// databases makes a cluster's databases, and does not open it.
func databases(t *testing.T, server testdb.Server, s setup) *cluster {
	c := &cluster{T: t, partial: s.partial}
	for range max(s.shards, 4) {
		database := server.New(t)
		c.shards, c.direct = append(c.shards, database), append(c.direct, database.Open(t))
	}
	c.home = c.shards[0]
	if !s.homeIsShard0 {
		c.home = server.New(t)
	}
	return c
}

func newCluster(t *testing.T, server testdb.Server, s setup) *cluster {
	t.Helper()
	c := databases(t, server, s)
	must.OK(t, c.open(s, c.shards...))
	must.OK(t, c.db.AutoMigrate(models...))
	return c
}

// open starts the application, as a new process would.
func (c *cluster) open(s setup, shards ...testdb.Database) error {
	var pools []*sql.DB
	c.taps = nil
	for _, database := range shards {
		tap := &tap{driver: c.direct[0].Driver(), dsn: database.DSN, mysql: database.Server.IsMySQL()}
		tap.pool = sql.OpenDB(tap)
		c.Cleanup(func() { _ = tap.pool.Close() })
		pools, c.taps = append(pools, tap.pool), append(c.taps, tap)
	}
	db := gormtest.Open(c, c.home, s.config)
	c.db = db
	c.Cleanup(func() { _ = gormflake.Close(db) })
	return db.Use(c.plugin(append([]gormflake.Option{gormflake.WithShards(pools...)}, s.options...)...))
}

// plugin commits atomically where the cluster's servers can.
func (c *cluster) plugin(options ...gormflake.Option) gorm.Plugin {
	if c.commitsInTurn() {
		options = append(options, gormflake.WithPartialCommits())
	}
	return gormflake.New(options...)
}

// openSQL does the same for shardsql.
func (c *cluster) openSQL(home *sql.DB, options ...shardsql.Option) *sql.DB {
	c.Helper()
	if c.commitsInTurn() {
		options = append(options, shardsql.WithPartialCommits())
	}
	pool := must.Get(shardsql.Open(c.Context(), home, options...))(c)
	c.Cleanup(func() { _ = pool.Close() })
	return pool
}

func (c *cluster) commitsInTurn() bool { return c.partial || c.home.Server.Driver() == "sqlite3" }

// inPlace checks by direct SQL that each database has only its own rows, and returns how many there are.
func (c *cluster) inPlace(table, key string) (total int) {
	c.Helper()
	for n, pool := range c.direct {
		for _, id := range testdb.Column[sqltype.ID](c, pool, "SELECT "+key+" FROM "+table) {
			must.True(c, int(id)%len(c.direct) == n, "database %d has %s.%s = %d", n, table, key, id)
			total++
		}
	}
	return total
}

// asked returns the databases that a call sent statements to.
func (c *cluster) asked(call func()) []int {
	for _, tap := range c.taps {
		tap.take()
	}
	call()
	asked := []int{}
	for n, tap := range c.taps {
		if len(tap.take()) > 0 {
			asked = append(asked, n)
		}
	}
	return asked
}

// seed creates the users base+0 to base+n-1, each with an order base+128+i.
func (c *cluster) seed(n int) []User {
	c.Helper()
	users := make([]User, n)
	for i := range users {
		id := base + sqltype.ID(i)
		users[i] = User{ID: id, Name: fmt.Sprint("user ", i), Age: i, Orders: []Order{{ID: id + 128, Name: fmt.Sprint("order ", i)}}}
	}
	must.OK(c, c.db.Create(&users).Error)
	return users
}

func (c *cluster) all() *gorm.DB { return c.db.Scopes(allShards) }

var errInjected = errors.New("injected fault")

// A tap sits between a pool and its real database. It records statements, and fails those that it is told to.
type tap struct {
	driver driver.Driver
	dsn    string
	mysql  bool
	pool   *sql.DB
	// loseCommits makes a commit succeed, and its reply fail.
	loseCommits atomic.Bool

	mu      sync.Mutex
	seen    []string
	failing []string
	hooks   map[string]func()
	// delay is called once, ahead of a statement that delayed matches.
	delayed *regexp.Regexp
	delay   func()
}

// on has a function called ahead of a statement, once.
func (t *tap) on(statement string, hook func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hooks = map[string]func(){statement: hook}
}

func (t *tap) slow(statement *regexp.Regexp, delay func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.delayed, t.delay = statement, delay
}

func (t *tap) fail(prefixes ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failing = prefixes
}

func (t *tap) take() (seen []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen, t.seen = t.seen, nil
	return seen
}

func (t *tap) pass(statement string) error {
	if strings.HasPrefix(statement, db.Background) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = append(t.seen, statement)
	if delay := t.delay; delay != nil && t.delayed.MatchString(statement) {
		t.delay = nil
		t.mu.Unlock()
		delay()
		t.mu.Lock()
	}
	if hook := t.hooks[statement]; hook != nil {
		delete(t.hooks, statement)
		hook()
	}
	for _, prefix := range t.failing {
		if strings.HasPrefix(statement, prefix) {
			return errInjected
		}
	}
	return nil
}

func (t *tap) Driver() driver.Driver { return t.driver }

func (t *tap) Connect(context.Context) (driver.Conn, error) {
	conn, err := t.driver.Open(t.dsn)
	return tappedConn{conn, t}, err
}

type tappedConn struct {
	driver.Conn
	tap *tap
}

func (c tappedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.tap.pass(query); err != nil {
		return nil, err
	}
	return c.Conn.(driver.ConnPrepareContext).PrepareContext(ctx, query)
}

func (c tappedConn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

// direct lets a statement through once: MySQL's driver would hand one with arguments back to be prepared.
func (c tappedConn) direct(query string, args []driver.NamedValue) error {
	if c.tap.mysql && len(args) > 0 {
		return driver.ErrSkip
	}
	return c.tap.pass(query)
}

func (c tappedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.direct(query, args); err != nil {
		return nil, err
	}
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func (c tappedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.direct(query, args); err != nil {
		return nil, err
	}
	return c.Conn.(driver.QueryerContext).QueryContext(ctx, query, args)
}

func (c tappedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := c.tap.pass("BEGIN"); err != nil {
		return nil, err
	}
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
	return tappedTx{tx, c.tap}, err
}

type tappedTx struct {
	driver.Tx
	tap *tap
}

func (t tappedTx) Commit() error {
	if err := t.tap.pass("COMMIT"); err != nil {
		return errors.Join(err, t.Rollback())
	}
	if err := t.Tx.Commit(); err != nil || !t.tap.loseCommits.Load() {
		return err
	}
	return driver.ErrBadConn
}
