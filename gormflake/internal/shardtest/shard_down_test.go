package shardtest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// An address leads to a database, or nowhere while that is nil.
type address struct {
	driver driver.Driver
	to     atomic.Pointer[testdb.Database]
	// silence, if set, is waited for ahead of a connection. As with some drivers, no context ends that.
	silence atomic.Pointer[<-chan struct{}]
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}

func (a *address) Driver() driver.Driver { return a.driver }

func (a *address) Connect(context.Context) (driver.Conn, error) {
	if silence := a.silence.Load(); silence != nil {
		<-*silence
	}
	if to := a.to.Load(); to != nil {
		return a.driver.Open(to.DSN)
	}
	return nil, errRefused
}

// newAddress returns one with its pool, which keeps no connection.
func (c *cluster) newAddress(to *testdb.Database) (*address, *sql.DB) {
	a := &address{driver: c.direct[0].Driver()}
	a.to.Store(to)
	pool := sql.OpenDB(a)
	pool.SetMaxIdleConns(0)
	c.Cleanup(func() { _ = pool.Close() })
	return a, pool
}

type Badge struct {
	ID   sqltype.ID `gormflake:"shard"`
	Code string     `gorm:"size:20;uniqueIndex" gormflake:"unique"`
}

func TestAProcessStartsWithAShardDown(t *testing.T) {
	atOnce(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{})
		must.OK(t, c.open(setup{}, c.shards...))
		must.OK(t, c.db.AutoMigrate(&Badge{}, &Token{}))
		a, pool := c.newAddress(nil)
		pools := []*sql.DB{pool, c.direct[1], c.direct[2], c.direct[3]}
		open := func(_ context.Context, name string) (*sql.DB, error) {
			n, err := strconv.Atoi(name)
			return pools[n], err
		}
		var started []*gorm.DB
		for _, option := range []gormflake.Option{gormflake.WithShards(pools...), gormflake.WithDatabases(open)} {
			db := gormtest.Open(t, c.home, gorm.Config{})
			must.OK(t, db.Use(c.plugin(option)))
			t.Cleanup(func() { _ = gormflake.Close(db) })
			must.OK(t, gormflake.Check(db, &Badge{}, &Token{}))
			started = append(started, db)
		}
		for _, option := range []shardsql.Option{shardsql.WithShards(pools...), shardsql.WithDatabases(open)} {
			tables := shardsql.WithTables(shardsql.Table{Name: "badges", Key: "id", Unique: []string{"code"}})
			started = append(started, c.gormOn(c.openSQL(c.home.Open(t), option, tables), gorm.Config{}))
		}
		var next sqltype.ID
		add := func(db *gorm.DB, slot sqltype.ID) error {
			next += 128
			return db.Create(&Badge{base + next + slot, next.String()}).Error
		}
		for _, db := range started {
			must.OK(t, add(db, 1))
			var blamed *shard.DatabaseError
			for _, err := range []error{db.First(&Badge{}, base).Error, db.Scopes(allShards).Find(&[]Badge{}).Error} {
				must.True(t, errors.As(err, &blamed) && blamed.Database == 0, "got %v", err)
				must.Fail(t, err, "connection refused")
			}
			must.Fail(t, add(db, 0), "connection refused")
		}

		a.to.Store(&c.shards[2])
		for _, db := range started {
			must.Be(t, db.First(&Badge{}, base).Error, gormflake.ErrPlacementMismatch, "recorded as database 2")
			must.Fail(t, add(db, 0), "recorded as database 2")
		}
		must.Equal(t, testdb.Value[int](t, c.direct[2], "SELECT COUNT(*) FROM badges"), 0)

		a.to.Store(&c.shards[0])
		for _, db := range started {
			must.OK(t, add(db, 0))
		}
		must.Equal(t, testdb.Value[int](t, c.direct[0], "SELECT COUNT(*) FROM badges"), len(started))
	})
}

func TestADatabaseThatComesBackIsCheckedAheadOfItsFirstUse(t *testing.T) {
	t.Parallel()
	c := databases(t, testdb.Postgres, setup{})
	must.OK(t, c.open(setup{}, c.shards[:2]...))
	must.OK(t, c.db.AutoMigrate(&Token{}))
	must.OK(t, gormflake.Close(c.db))
	home, homePool := c.newAddress(&c.home)
	first, firstPool := c.newAddress(&c.shards[0])
	app := c.openSQL(homePool, shardsql.WithShards(firstPool, c.direct[1]), shardsql.WithTables(shardsql.Table{Name: "tokens", Key: "user_id", ID: "id"}))
	add := func(id sqltype.ID) error {
		return must.Err(app.Exec("INSERT INTO tokens (id, user_id) VALUES ($1, $1)", base+id))
	}
	askHome := func() error { return must.Err(app.Exec("SELECT 1")) }
	outage := func(a *address, use func() error, meanwhile func()) {
		to := a.to.Swap(nil)
		must.Fail(t, use(), "connection refused")
		meanwhile()
		a.to.Store(to)
	}
	restore := func(pool *sql.DB, index string) {
		testdb.Exec(t, pool, "UPDATE gormflake_notes SET body = 'old' WHERE name LIKE 'beats:%:"+index+":'")
	}

	outage(first, func() error { return add(0) }, func() {})
	must.OK(t, add(0))
	outage(first, func() error { return add(2) }, func() { restore(c.direct[0], "0") })
	must.Be(t, add(2), gormflake.ErrPlacementMismatch, "gormflake accept")
	must.OK(t, add(1))
	outage(home, askHome, func() {
		must.OK(t, add(3))
		restore(c.home.Open(t), "1")
	})
	must.OK(t, askHome())
	must.Be(t, add(5), gormflake.ErrPlacementMismatch, "gormflake accept")
}

func TestTheCheckAfterAnOutageCostsNoOtherStatement(t *testing.T) {
	t.Parallel()
	c := databases(t, testdb.Postgres, setup{})
	for _, pool := range c.direct[:2] {
		testdb.Exec(t, pool, createLabels)
	}
	home, homePool := c.newAddress(&c.home)
	first, firstPool := c.newAddress(&c.shards[0])
	replicas := func(_ context.Context, name string) ([]*sql.DB, error) {
		n, err := strconv.Atoi(name)
		return c.direct[n : n+1], err
	}
	app := c.openSQL(homePool, shardsql.WithShards(firstPool, c.direct[1]), shardsql.WithTables(shardsql.Table{Name: "labels", Key: "id"}), shardsql.WithReplicas(replicas))
	count := func(ctx context.Context) error {
		return app.QueryRowContext(shardsql.AllShards(ctx), "SELECT COUNT(*) FROM labels").Scan(new(int))
	}

	t.Run("a replica answers for its primary", func(t *testing.T) {
		stale := shardsql.Replica(t.Context(), time.Hour)
		must.Eventually(t, "a read of the replica", func() bool {
			must.OK(t, count(stale))
			first.to.Store(nil)
			defer first.to.Store(&c.shards[0])
			must.Fail(t, count(t.Context()), "connection refused")
			return count(stale) == nil
		})
	})
	t.Run("a silent shard does not stop the home", func(t *testing.T) {
		silence := t.Context().Done()
		first.silence.Store(&silence)
		home.to.Store(nil)
		must.Fail(t, must.Err(app.Exec("SELECT 1")), "connection refused")
		home.to.Store(&c.home)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must.OK(t, must.Err(app.ExecContext(ctx, "SELECT 1")))
	})
}

func TestOpenIsCalledAgainForAShardThatStaysUnreachable(t *testing.T) {
	atOnce(t, []testdb.Server{testdb.Postgres, testdb.MariaDB}, func(t *testing.T, server testdb.Server) {
		c := databases(t, server, setup{})
		must.OK(t, c.open(setup{}, c.shards[:2]...))
		must.OK(t, c.db.AutoMigrate(&Token{}))
		old, oldPool := c.newAddress(&c.shards[1])
		var given atomic.Pointer[sql.DB] // nil at first, as from a function that pings
		open := func(_ context.Context, name string) (*sql.DB, error) {
			if name == "0" {
				return c.direct[0], nil
			} else if pool := given.Load(); pool != nil {
				return pool, nil
			}
			return nil, errRefused
		}
		db := c.gormOn(c.openSQL(c.home.Open(t), shardsql.WithDatabases(open)), gorm.Config{})
		works := func() bool { return errors.Is(db.First(&Token{}, "user_id = 1").Error, gorm.ErrRecordNotFound) }
		must.True(t, !works(), "a shard with no pool has answered")
		given.Store(oldPool)
		must.Eventually(t, "the first pool", works)

		tx := db.Begin()
		defer tx.Rollback()
		must.OK(t, tx.Create(&Token{ID: base + 1, UserID: 1}).Error)
		old.to.Store(nil)
		given.Store(c.direct[1])
		must.Eventually(t, "the second pool", works)
		must.Be(t, tx.First(&Token{}, "user_id = 1").Error, gormflake.ErrConflict, "new pool")
	})
}
