package gormflake_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/plugin/dbresolver"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

func newStore(t *testing.T, database testdb.Database) *sqlstore.Store {
	t.Helper()
	return must.Get(sqlstore.New(database.Open(t)))(t)
}

func leasePeriod(period time.Duration) gormflake.Option {
	return gormflake.WithLeaseOptions(snowflake.WithLeasePeriod(period), snowflake.WithLogger(slog.New(slog.DiscardHandler)))
}

func stats(t *testing.T, db *gorm.DB) snowflake.Stats {
	t.Helper()
	return must.Get(gormflake.Generator(db))(t).Stats()
}

func awaitRenewal(t *testing.T, db *gorm.DB) {
	t.Helper()
	before := stats(t, db).Renewals
	must.Eventually(t, "a renewal", func() bool { return stats(t, db).Renewals > before+1 })
}

func TestTransactionOutlastsTheLeaseOnOneConnection(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		db := gormtest.Open(t, server.New(t), gorm.Config{})
		gormtest.Pool(t, db).SetMaxOpenConns(1)
		use(t, db, gormflake.New(leasePeriod(200*time.Millisecond)), &Note{})
		must.OK(t, db.Transaction(func(tx *gorm.DB) error {
			for range 60 {
				createNote(t, tx)
				time.Sleep(10 * time.Millisecond)
			}
			must.True(t, server == testdb.SQLite || stats(t, db).InReserve, "the transaction did not starve the renewal")
			return nil
		}))
		awaitRenewal(t, db)
		createNote(t, db)
		must.Equal(t, count(t, db, "notes"), 61)
	})
}

func TestWALTransactionsSeeNoLockFromThePlugin(t *testing.T) {
	database := testdb.SQLite.New(t).With("_journal_mode=WAL&_busy_timeout=0")
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(leasePeriod(100*time.Millisecond)), &Note{})
	must.OK(t, db.Transaction(func(tx *gorm.DB) error {
		must.OK(t, tx.Find(&[]Note{}).Error)
		awaitRenewal(t, db)
		return tx.Create(&Note{}).Error
	}))
}

// A table's first insert reads the catalogue. It must still wait for another writer, as it did without the plugin.
func TestWALFirstInsertWaitsForAWriter(t *testing.T) {
	database := testdb.SQLite.New(t).With("_journal_mode=WAL&_busy_timeout=60000")
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &Note{})
	writer := must.Get(database.Open(t).Begin())(t)
	must.Get(writer.Exec("INSERT INTO notes (id) VALUES (1)"))(t)
	time.AfterFunc(100*time.Millisecond, func() { _ = writer.Commit() })
	createNote(t, db)
	must.Equal(t, count(t, db, "notes"), 2)
}

func TestMemoryDatabaseGetsNoSecondConnection(t *testing.T) {
	db := openWith(t, testdb.Memory, leasePeriod(10*time.Millisecond))
	for range 2000 {
		createNote(t, db)
	}
	must.Equal(t, gormtest.Pool(t, db).Stats().OpenConnections, 1)
}

func TestReadOnlyAccount(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		database := server.New(t)
		must.OK(t, gormtest.Open(t, database, gorm.Config{}).AutoMigrate(&Note{}))
		for range 2 { // without the lease table, and with it
			db := use(t, gormtest.Open(t, database.Account(t, "SELECT"), gorm.Config{}), gormflake.Plugin)
			must.OK(t, db.Scopes(gormflake.CreatedBetween(time.Time{}, time.Now())).Find(&[]Note{}).Error)
			must.Fail(t, db.Create(&Note{}).Error, "notes.id", "gormflake_nodes", "denied")
			use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin)
		}
	})
}

func TestLeaseIsTakenOnceTheAccountMayWrite(t *testing.T) {
	database := testdb.MySQL.New(t)
	db := use(t, gormtest.Open(t, database.Account(t, "SELECT, INSERT, UPDATE"), gorm.Config{}), gormflake.Plugin)
	use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.Plugin, &Note{})
	must.Eventually(t, "an insert", func() bool { return db.Create(&Note{}).Error == nil })
}

func TestDryRunNeedsNoServer(t *testing.T) {
	dialector := mysql.New(mysql.Config{DSN: "nobody@unix(" + t.TempDir() + "/none.sock)/none", SkipInitializeWithVersion: true})
	config := gorm.Config{DryRun: true, DisableAutomaticPing: true, SkipDefaultTransaction: true, Logger: logger.Discard}
	db := must.Get(gorm.Open(dialector, &config))(t)
	defer gormtest.Pool(t, db).Close()
	must.OK(t, db.Use(gormflake.Plugin))
	var note Note
	result := db.Create(&note)
	must.OK(t, result.Error)
	isSnowflake(t, sqltype.ID(result.Statement.Vars[0].(int64)))
	must.Equal(t, note.ID, 0)
}

func TestDBResolver(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		for _, resolverFirst := range []bool{true, false} {
			home, replica, elsewhere := server.New(t), server.New(t), server.New(t)
			db := gormtest.Open(t, home, gorm.Config{})
			must.OK(t, db.AutoMigrate(&Note{}))
			must.OK(t, gormtest.Open(t, elsewhere, gorm.Config{}).AutoMigrate(&textKey{}))
			resolver := dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{gormtest.Dialector(server, replica.Open(t))}}).
				Register(dbresolver.Config{Sources: []gorm.Dialector{gormtest.Dialector(server, elsewhere.Open(t))}}, &textKey{})
			if resolverFirst {
				must.OK(t, db.Use(resolver))
			}
			use(t, db, gormflake.Plugin)
			if !resolverFirst {
				must.OK(t, db.Use(resolver))
			}

			must.OK(t, gormflake.Check(db, &Note{}, &textKey{}))
			createNote(t, db.Clauses(dbresolver.Write).Session(&gorm.Session{}))
			must.OK(t, db.Clauses(doNothing).Create(&textKey{}).Error)
			for database, records := range map[testdb.Database]int{home: 2, replica: 0, elsewhere: 0} {
				must.Equal(t, len(must.Get(newStore(t, database).List(t.Context()))(t)), records)
			}
		}
	})
}

func TestOnePluginOnManyDatabases(t *testing.T) {
	for _, node := range []string{"", "7"} {
		t.Setenv("GORMFLAKE_NODE", node)
		database := testdb.SQLite.New(t).With("_busy_timeout=60000")
		var group errgroup.Group
		var db *gorm.DB
		for _, handle := range []*gorm.DB{gormtest.Open(t, database, gorm.Config{}), gormtest.Open(t, database, gorm.Config{}), open(t, testdb.SQLite)} {
			if db == nil {
				db = handle
			}
			if err := handle.Use(gormflake.Plugin); !errors.Is(err, gorm.ErrRegistered) {
				must.OK(t, err)
			}
			must.OK(t, handle.AutoMigrate(&Note{}))
			g := must.Get(gormflake.Generator(handle))(t)
			must.True(t, node == "" || g == must.Get(gormflake.Generator(db))(t) && g.Node() == 7, "a second generator on node %d", g.Node())
			group.Go(func() error { return handle.CreateInBatches(make([]Note, 3000), 100).Error })
		}
		must.OK(t, group.Wait())
		must.Equal(t, count(t, db, "notes"), 6000)
	}
}

func TestTwoReplicasInOneMillisecond(t *testing.T) {
	database, instant := testdb.SQLite.New(t), time.Now()
	frozen := gormflake.New(gormflake.WithLeaseOptions(snowflake.WithClock(func() time.Time { return instant })))
	first, second := use(t, gormtest.Open(t, database, gorm.Config{}), frozen, &Note{}), use(t, gormtest.Open(t, database, gorm.Config{}), frozen)
	a, b := createNote(t, first), createNote(t, second)
	must.True(t, a != b, "both replicas made %d", a)
}

func TestInsertWithoutAnIDWritesNothing(t *testing.T) {
	store, down := new(memstore.Store), errors.New("the store is down")
	db := openWith(t, testdb.SQLite, gormflake.WithStore(store), leasePeriod(10*time.Millisecond))
	store.Fail(down, false)
	must.Eventually(t, "a failed renewal", func() bool { return stats(t, db).RenewalError != nil })
	notes := make([]Note, 60_000) // more than the grant holds
	must.Be(t, db.Create(&notes).Error, snowflake.ErrLeaseExpired, "notes.id", down.Error())
	must.Equal(t, []int{int(notes[0].ID), count(t, db, "notes")}, []int{0, 0})
}

func TestUseGivesUpWhenEveryNodeIsHeld(t *testing.T) {
	layout := snowflake.Default()
	layout.NodeBits = 0
	database, plugin := testdb.SQLite.New(t), gormflake.New(gormflake.WithLayout(layout))
	use(t, gormtest.Open(t, database, gorm.Config{}), plugin)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	must.Be(t, gormtest.Open(t, database, gorm.Config{}).WithContext(ctx).Use(plugin), snowflake.ErrNoFreeNode)
}

func TestOpenUseCloseLeavesNoGoroutine(t *testing.T) {
	testdb.Long(t)
	database := testdb.MariaDB.New(t)
	db := use(t, gormtest.Open(t, database, gorm.Config{}), gormflake.New(gormflake.WithNode(0)), &Note{})
	running := goleak.IgnoreCurrent()
	for cycle := range 200 {
		handle := gormtest.Open(t, database, gorm.Config{})
		must.OK(t, handle.Use(gormflake.Plugin))
		must.OK(t, handle.Create(&Note{}).Error)
		if cycle%2 == 0 {
			must.OK(t, gormflake.Close(handle))
		}
		must.OK(t, gormtest.Pool(t, handle).Close())
	}
	goleak.VerifyNone(t, running)
	must.Equal(t, count(t, db, "notes"), 200)
}

func TestClosingThePoolEndsTheRenewals(t *testing.T) {
	db := openWith(t, testdb.SQLite, gormflake.WithStore(new(memstore.Store)), leasePeriod(20*time.Millisecond))
	must.OK(t, gormtest.Pool(t, db).Close())
	must.Eventually(t, "the last renewal", func() bool { return errors.Is(stats(t, db).RenewalError, snowflake.ErrClosed) })
	before := stats(t, db)
	time.Sleep(100 * time.Millisecond)
	must.Equal(t, stats(t, db).RenewalFailures, before.RenewalFailures)
}
