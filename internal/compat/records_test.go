package compat

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/presence"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/keygen/rediscounter"
	"github.com/gormflake/gormflake/migrations"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/redisstore"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

func init() { presence.Chance = 0 } // no switch waits for processes here

// A release is the commit whose code has written a folder of records.
type release string

// eachRelease runs a test for every folder that has a file.
func eachRelease(t *testing.T, file string, test func(*testing.T, release)) {
	paths := must.Get(filepath.Glob(release("*").path(file)))(t)
	must.True(t, len(paths) > 0, "no release has %s", file)
	for _, path := range paths {
		commit := filepath.Base(filepath.Dir(path))
		t.Run(commit, func(t *testing.T) { test(t, release(commit)) })
	}
}

func (r release) path(file string) string {
	return filepath.Join("../../testdata/released", string(r), file)
}

// restore loads one of the release's dumps into a new database.
func (r release) restore(t *testing.T, name string) testdb.Database {
	database, dump := testdb.MariaDB.New(t), must.Get(os.ReadFile(r.path(name+".sql")))(t)
	database.Load(t, bytes.ReplaceAll(dump, []byte("released_"+name), []byte(database.Schema)), "--init-command=SET foreign_key_checks = 0", database.Schema)
	return database
}

func TestReleasedPlacementOpensUnchanged(t *testing.T) {
	eachRelease(t, "shard.sql", placementOpensUnchanged)
}

func placementOpensUnchanged(t *testing.T, r release) {
	type Order struct {
		ID     sqltype.ID
		UserID sqltype.ID `gormflake:"shard"`
	}
	type User struct {
		ID     sqltype.ID `gormflake:"shard"`
		Orders []Order
	}
	pool := gormtest.Open(t, r.restore(t, "home"), gorm.Config{})
	home, other := gormtest.Pool(t, pool), r.restore(t, "shard").Open(t)
	record := func() [][]string {
		return must.Get(db.Texts(t.Context(), home, "SELECT * FROM gormflake_placement WHERE name NOT IN ('name', 'joined') ORDER BY name"))(t)
	}
	before := record()
	must.OK(t, pool.Use(gormflake.New(gormflake.WithShards(home, other))))
	defer func() { must.OK(t, gormflake.Close(pool)) }()
	must.OK(t, gormflake.Check(pool, &User{}, &Order{}))
	must.OK(t, pool.Create(&User{Orders: make([]Order, 1)}).Error)
	var orders []Order
	must.OK(t, pool.Scopes(gormflake.AllShards).Find(&orders).Error)
	must.Equal(t, len(orders), 10)
	for _, order := range orders { // one has an ID from before a migration
		must.OK(t, pool.Take(&Order{}, order.ID).Error)
	}
	must.OK(t, gormflake.Repair(pool))
	must.Equal(t, record(), before)
}

// leasesAbove checks that a store knows of the release's lease, and gives its node out only above it.
func leasesAbove(t *testing.T, store snowflake.Store) {
	for _, r := range must.Get(store.List(t.Context()))(t) {
		if r.Node >= 0 {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			g, err := snowflake.Lease(ctx, store, snowflake.WithNodeRange(r.Node, r.Node))
			if time.Now().UnixMilli()-snowflake.Default().Epoch.UnixMilli() < r.Until { // on a machine whose clock is before the recording
				must.Be(t, err, snowflake.ErrNoFreeNode)
				return
			}
			must.OK(t, err)
			defer g.Close()
			must.True(t, r.Until > 0 && must.Get(g.Next())(t).Int64()>>22 > r.Until, "the record is %+v", r)
			return
		}
	}
	t.Fatal("the release's lease is gone")
}

func continuesAbove(t *testing.T, counter *keygen.Counter) {
	t.Helper()
	id := must.Get(counter.Next(t.Context()))(t)
	must.True(t, id > 1, "the release has issued 1, and the counter gives %d", id)
}

func TestReleasedLeasesAndCountersGoOn(t *testing.T) {
	eachRelease(t, "redis.tsv", leasesAndCountersGoOn)
}

func leasesAndCountersGoOn(t *testing.T, r release) {
	ctx, home := t.Context(), r.restore(t, "home").Open(t)
	leasesAbove(t, must.Get(sqlstore.New(home))(t))
	continuesAbove(t, must.Get(keygen.Segments(ctx, home, "invoices"))(t))
	continuesAbove(t, must.Get(keygen.Tickets(ctx, "tickets", 1, keygen.TicketServer{DB: home, Offset: 1}))(t))

	client := redis.NewClient(&redis.Options{Addr: testdb.StartPrivate(t, "redis").Address})
	defer client.Close()
	for line := range strings.Lines(string(must.Get(os.ReadFile(r.path("redis.tsv")))(t))) {
		cells := strings.Split(strings.TrimSpace(line), "\t")
		must.OK(t, client.HSet(ctx, cells[0], cells[1], cells[2]).Err())
	}
	leasesAbove(t, must.Get(redisstore.New(client))(t))
	continuesAbove(t, must.Get(rediscounter.New(ctx, "visits", 1, rediscounter.Server{Client: client, Offset: 1}))(t))
}

func TestReleasedMigrationCanBeFinished(t *testing.T) {
	eachRelease(t, "old.sql", migrationCanBeFinished)
}

func migrationCanBeFinished(t *testing.T, r release) {
	pool := r.restore(t, "old").Open(t)
	migrator := must.Get(migrations.New(pool))(t)
	must.Equal(t, must.Get(migrator.Status(t.Context()))(t).Keys[0].State, migrations.Switched)
	must.Equal(t, must.Get(migrator.Run(t.Context(), migrations.Finish))(t).Keys[0].State, migrations.Finished)
	must.Fail(t, must.Err(pool.Exec("INSERT INTO notes VALUES (NULL)")), "the application must supply the ID")
}

func TestReleasedMoveCanBeFinishedWithItsClaimsAndCopies(t *testing.T) {
	eachRelease(t, "first.sql", moveCanBeFinished)
}

// The cluster has finished a move from its home to a and b. It has copied a to c and d, and logged some inserts since.
func moveCanBeFinished(t *testing.T, r release) {
	type Plan struct {
		ID   int64 `gormflake:"broadcast"`
		Name string
	}
	type Member struct {
		ID     sqltype.ID `gormflake:"shard"`
		Email  string     `gorm:"uniqueIndex" gormflake:"unique"`
		PlanID int64
	}
	pools := map[string]*sql.DB{}
	for _, name := range []string{"a", "b", "c", "d"} {
		pools[name] = r.restore(t, name).Open(t)
	}
	open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
	app := gormtest.Open(t, r.restore(t, "first"), gorm.Config{TranslateError: true})
	must.OK(t, app.Use(gormflake.New(gormflake.WithDatabases(open))))
	defer func() { must.OK(t, gormflake.Close(app)) }()
	must.OK(t, gormflake.Check(app, &Plan{}, &Member{}))
	holds := func(plan string) {
		t.Helper()
		must.OK(t, app.Model(&Plan{ID: 1}).Update("name", plan).Error)
		for n := range 8 {
			var member Member
			must.OK(t, app.Take(&member, "email = ?", fmt.Sprint("m", n)).Error)
			must.Equal(t, member.ID, sqltype.ID(1<<56+n))
			must.Be(t, app.Create(&Member{Email: member.Email}).Error, gorm.ErrDuplicatedKey)
		}
	}
	holds("before")

	mover := must.Get(reshard.New(gormtest.Pool(t, app), open))(t)
	must.Get(mover.Switch(t.Context()))(t)
	must.Get(mover.Finish(t.Context()))(t)
	for _, name := range []string{"c", "d"} { // the release may have copied them without the tables of atomic commits
		testdb.Exec(t, pools[name], "SELECT 1 FROM gormflake_decisions, gormflake_branches")
	}
	holds("after")
	for name, members := range map[string]int{"b": 4, "c": 2, "d": 2} {
		must.Equal(t, testdb.Value[int](t, pools[name], "SELECT COUNT(*) FROM members"), members)
		must.Equal(t, testdb.Value[string](t, pools[name], "SELECT name FROM plans"), "after")
	}
	must.OK(t, gormflake.Repair(app))
}
