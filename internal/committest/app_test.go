package committest

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// base is the first ID of some millisecond in 2025, so base + n is a snowflake in slot n % 128.
const base = sqltype.ID(1 << 56)

const (
	// accounts is how many accounts there are, and how many counters. Neighbours are in different shards.
	accounts  = 4
	batchSize = 4
)

type (
	Account struct {
		ID      sqltype.ID `gormflake:"shard"`
		Balance int64
	}
	// A Transfer is kept at home, so that its transaction writes three databases.
	Transfer struct {
		ID           sqltype.ID
		Payer, Payee sqltype.ID
		Serial       int64
	}
	Item struct {
		ID     sqltype.ID `gormflake:"shard"`
		Serial int64
	}
	Counter struct {
		ID sqltype.ID `gormflake:"shard"`
		N  int64
	}
	Member struct {
		ID     sqltype.ID `gormflake:"shard"`
		Email  string     `gorm:"size:50;uniqueIndex" gormflake:"unique"`
		Serial int64
	}
	Rate struct {
		ID sqltype.ID `gormflake:"broadcast"`
		N  int64
	}
)

// A workload is a kind of write that spans databases.
type workload string

const (
	transfer  workload = "transfer"
	batch     workload = "batch"
	byKeys    workload = "keys"
	unique    workload = "unique"
	broadcast workload = "broadcast"
)

var workloads = []workload{transfer, batch, byKeys, unique, broadcast}

// A write is one unit of the application's work.
type write struct {
	Workload workload
	// Serial is its own. Two batches with one Subject want the same IDs, and two sets of members the same addresses.
	Serial, Subject int64
	// Side is the account that pays, and the slot of the first member.
	Side int64
}

func (w write) transfer() Transfer {
	return Transfer{base + sqltype.ID(w.Serial), base + sqltype.ID(w.Side%accounts), base + sqltype.ID((w.Side+1)%accounts), w.Serial}
}

func (w write) items() (items []Item) {
	for n := range int64(batchSize) {
		items = append(items, Item{base + sqltype.ID(w.Subject*128+n), w.Serial})
	}
	return items
}

func (w write) members() (members []Member) {
	for n := range int64(batchSize) {
		members = append(members, Member{base + sqltype.ID(w.Serial*128+(w.Side+n)%batchSize), fmt.Sprintf("%d.%d", w.Subject, n), w.Serial})
	}
	return members
}

// A front is one of the two ways to use a cluster.
type front string

const (
	gormFront front = "gorm"
	sqlFront  front = "shardsql"
)

var fronts = []front{gormFront, sqlFront}

// A config is what an application needs to start.
type config struct {
	Front     front
	Databases map[string]testdb.Database
	// FollowsMoves takes the shards from the record. They are otherwise a and b.
	FollowsMoves bool
	// PoolSize limits each pool, unless it is 0.
	PoolSize int
}

// An app is the application, on either front.
type app struct {
	*trap
	dialect db.Dialect
	pools   map[string]*sql.DB
	gorm    *gorm.DB
	sql     *sql.DB
}

func openApp(ctx context.Context, c config, opts ...shardsql.Option) (a *app, err error) {
	a = &app{trap: &trap{}, dialect: db.Postgres, pools: map[string]*sql.DB{}}
	for name, d := range c.Databases {
		a.pools[name] = a.trap.open(name, d)
		a.pools[name].SetMaxOpenConns(c.PoolSize)
	}
	home, server := a.pools["home"], c.Databases["home"].Server
	if server.IsMySQL() {
		a.dialect = db.MySQL
	}
	byName := func(_ context.Context, name string) (*sql.DB, error) { return a.pools[name], nil }
	sqlShards, gormShards := shardsql.WithDatabases(byName), gormflake.WithDatabases(byName)
	if !c.FollowsMoves {
		sqlShards, gormShards = shardsql.WithShards(a.pools["a"], a.pools["b"]), gormflake.WithShards(a.pools["a"], a.pools["b"])
	}
	if c.Front == sqlFront {
		a.sql, err = shardsql.Open(ctx, home, append(opts, sqlShards)...)
	} else if a.gorm, err = gorm.Open(gormtest.Dialector(server, home), &gorm.Config{Logger: logger.Discard}); err == nil {
		err = a.gorm.Use(gormflake.New(gormflake.WithNode(1), gormShards))
	}
	return a, err
}

// close also ends its resolver.
func (a *app) close() {
	if a.sql != nil {
		_ = a.sql.Close()
	}
	for _, pool := range a.pools {
		_ = pool.Close()
	}
}

func (a *app) do(ctx context.Context, w write) error {
	if a.gorm != nil {
		return doInGORM(a.gorm.WithContext(ctx), w)
	}
	exec := func(q db.Querier, statement string, args ...any) error {
		_, err := q.ExecContext(ctx, sqlparse.Bind(a.dialect, statement), args...)
		return err
	}
	var args []any
	switch w.Workload {
	case batch:
		for _, item := range w.items() {
			args = append(args, item.ID, item.Serial)
		}
		return exec(a.sql, "INSERT INTO items (id, serial) VALUES (?, ?)"+strings.Repeat(", (?, ?)", batchSize-1), args...)
	case unique:
		for _, member := range w.members() {
			args = append(args, member.ID, member.Email, member.Serial)
		}
		return exec(a.sql, "INSERT INTO members (id, email, serial) VALUES (?, ?, ?)"+strings.Repeat(", (?, ?, ?)", batchSize-1), args...)
	case byKeys:
		return exec(a.sql, "UPDATE counters SET n = n + 1 WHERE id IN (?, ?, ?, ?)", base, base+1, base+2, base+3)
	case broadcast:
		return exec(a.sql, "UPDATE rates SET n = n + 1 WHERE id = ?", base)
	}
	tx, err := a.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	t := w.transfer()
	if err := exec(tx, "UPDATE accounts SET balance = balance - 1 WHERE id = ?", t.Payer); err != nil {
		return err
	}
	if err := exec(tx, "UPDATE accounts SET balance = balance + 1 WHERE id = ?", t.Payee); err != nil {
		return err
	}
	if err := exec(tx, "INSERT INTO transfers (id, payer, payee, serial) VALUES (?, ?, ?, ?)", t.ID, t.Payer, t.Payee, t.Serial); err != nil {
		return err
	}
	return tx.Commit()
}

func doInGORM(session *gorm.DB, w write) error {
	switch w.Workload {
	case batch:
		items := w.items()
		return session.Create(&items).Error
	case unique:
		members := w.members()
		return session.Create(&members).Error
	case byKeys:
		return session.Model(&Counter{}).Where("id IN ?", []sqltype.ID{base, base + 1, base + 2, base + 3}).Update("n", gorm.Expr("n + 1")).Error
	case broadcast:
		return session.Model(&Rate{ID: base}).Update("n", gorm.Expr("n + 1")).Error
	}
	return session.Transaction(func(tx *gorm.DB) error {
		t := w.transfer()
		if err := tx.Model(&Account{ID: t.Payer}).Update("balance", gorm.Expr("balance - 1")).Error; err != nil {
			return err
		}
		if err := tx.Model(&Account{ID: t.Payee}).Update("balance", gorm.Expr("balance + 1")).Error; err != nil {
			return err
		}
		return tx.Create(&t).Error
	})
}
