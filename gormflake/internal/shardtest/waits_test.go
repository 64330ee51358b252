package shardtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// onServers runs a test on a new cluster of each server, with a handle on each front.
func onServers(t *testing.T, s setup, models []any, test func(c *cluster, fronts []*gorm.DB)) {
	t.Parallel()
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := clusterOf(t, server, s, models...)
		test(c, []*gorm.DB{c.db, c.throughSQL(s.config).db})
	})
}

func (c *cluster) ageOf(slot int) int {
	return testdb.Value[int](c, c.direct[slot%len(c.direct)], fmt.Sprint("SELECT age FROM users WHERE id = ", int(base)+slot))
}

func older(tx *gorm.DB, slot int) error {
	return tx.Exec("UPDATE users SET age = age + 1 WHERE id = ?", int(base)+slot).Error
}

// hasOwnSettings checks that the connections of the shards' pools are as they were.
func (c *cluster) hasOwnSettings() {
	c.Helper()
	query := "SELECT CONCAT(@@innodb_lock_wait_timeout, ' ', @@wait_timeout)"
	if c.home.Server == testdb.Postgres {
		query = "SELECT current_setting('lock_timeout') || current_setting('idle_in_transaction_session_timeout')"
	}
	for n, tap := range c.taps {
		for range tap.pool.Stats().Idle {
			conn := must.Get(tap.pool.Conn(c.Context()))(c)
			defer conn.Close()
			var settings string
			must.OK(c, conn.QueryRowContext(c.Context(), query).Scan(&settings))
			must.Equal(c, settings, testdb.Value[string](c, c.direct[n], query))
		}
	}
}

func TestDeadlockAcrossDatabasesEnds(t *testing.T) {
	// A range is read as the rows are asked for, so MySQL reports its wait among those.
	lockRange := func(tx *gorm.DB, slot int) error {
		var ids []int64
		return errors.Join(tx.Raw("SELECT id FROM users WHERE id IN (?, ?) FOR UPDATE", int(base)+slot, int(base)+slot+4).Scan(&ids).Error, older(tx, slot))
	}
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(8)
		for round, second := range []func(*gorm.DB, int) error{older, lockRange} {
			var holding, ended sync.WaitGroup
			var seen, committed [2]error
			holding.Add(2)
			for i := range 2 {
				ended.Go(func() {
					tx := fronts[(i+round)%2].Begin()
					first := older(tx, i)
					holding.Done()
					holding.Wait()
					seen[i] = errors.Join(first, second(tx, 1-i))
					if i == 1 { // the other side is free before this one has rolled back
						must.Eventually(c, "the other's commit", func() bool { return c.ageOf(0) == round+1 })
					}
					committed[i] = tx.Commit().Error
				})
			}
			ended.Wait()
			must.OK(c, errors.Join(seen[0], committed[0]))
			must.Be(c, seen[1], gormflake.ErrConflict, "database 0", "deadlock")
			must.Be(c, committed[1], gormflake.ErrConflict)
			must.Equal(c, []int{c.ageOf(0), c.ageOf(1)}, []int{round + 1, round + 1})
		}
		c.hasOwnSettings()
	})
}

func TestOnlyAWaitThatCanBeADeadlockIsEnded(t *testing.T) {
	onServers(t, setup{}, []any{&User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		holder := must.Get(c.direct[0].Begin())(c)
		must.Get(holder.Exec("UPDATE users SET age = 10"))(c)
		err := fronts[0].Transaction(func(tx *gorm.DB) error {
			return errors.Join(older(tx, 1), tx.Exec("SELECT id FROM users WHERE id = ? FOR UPDATE NOWAIT", base).Error)
		})
		must.True(c, err != nil && !errors.Is(err, gormflake.ErrConflict), "NOWAIT has given %v", err)

		time.AfterFunc(1500*time.Millisecond, func() { _ = holder.Commit() })
		must.OK(c, fronts[1].Transaction(func(tx *gorm.DB) error { // the home comes later, and has nothing to wait for
			return errors.Join(tx.Find(new([]Country)).Error, tx.Exec("SELECT now()").Error, tx.Transaction(func(tx *gorm.DB) error { return older(tx, 0) }))
		}))
		must.Equal(c, []int{c.ageOf(0), c.ageOf(1)}, []int{11, 0})
	})
}

func TestWaitForAClaimEnds(t *testing.T) {
	onServers(t, setup{}, []any{&Member{}, &User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(2)
		join := func(tx *gorm.DB, slot sqltype.ID) error {
			return tx.Exec("INSERT INTO members (id, email) VALUES (?, 'a')", base+slot).Error
		}
		holder := fronts[0].Begin()
		defer holder.Rollback()
		must.OK(c, join(holder, 0))
		must.Be(c, fronts[1].Transaction(func(tx *gorm.DB) error { return errors.Join(older(tx, 1), join(tx, 1)) }), gormflake.ErrConflict)
		must.OK(c, errors.Join(older(holder, 1), holder.Commit().Error))
		must.Equal(c, []int{c.ageOf(1), c.inPlace("members", "id")}, []int{1, 1})
	})
}

// The decider's commit frees its locks ahead of the branches' commits. Here the next holder comes just then.
func TestTheNextHolderOfALockSeesTheWholeCommit(t *testing.T) {
	const rename = "UPDATE countries SET name = CONCAT(name, '.') WHERE id = 1"
	onServers(t, setup{}, []any{&Member{}, &User{}, &Country{}}, func(c *cluster, fronts []*gorm.DB) {
		c.addUsers(4)
		must.OK(c, c.db.Create(&Country{ID: 1}).Error)
		inShard1 := fmt.Sprint("UPDATE users SET age = age + 1 WHERE id = ", base+1)
		for n, locks := range [][]string{
			{rename},
			{lockCountry, rename},
			{inShard1, lockCountry, rename},
			{lockCountry, "INSERT INTO members (id, email) VALUES (%d, '%[1]d')"},
			{fmt.Sprint("UPDATE users SET name = 'x' WHERE id = ", base+6), rename}, // the reader is in that database already
		} {
			var next sqltype.ID
			work := func(db *gorm.DB) error {
				next += 4
				id := base + 1002 + sqltype.ID(100*n) + next
				return db.Transaction(func(tx *gorm.DB) error {
					for _, lock := range locks {
						if strings.Contains(lock, "%d") {
							lock = fmt.Sprintf(lock, id)
						}
						if err := tx.Exec(lock).Error; err != nil {
							return err
						}
					}
					return addYear(tx, base+2)
				})
			}
			second := make(chan error, 1)
			c.taps[2].slow(branchCommit, func() {
				go func() { second <- work(fronts[1]) }()
				time.Sleep(150 * time.Millisecond)
			})
			must.OK(c, errors.Join(work(fronts[0]), <-second))
			must.True(c, c.ageOf(2) == 2*(n+1), "an update was lost under %q", locks)
		}
		c.hasOwnSettings()
	})
}

// The first writer shows no sign that its row in shard 1 is a lock, and shard 1 is not its decider.
func TestAnyWriteCanBeTheNextHoldersLock(t *testing.T) {
	t.Parallel()
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := clusterOf(t, server, setup{shards: 16}, &User{})
		other := c.throughSQL(gorm.Config{}).db
		ids := c.addUsers(16)
		for n, locked := range [][]sqltype.ID{ids[:2], ids[:2], ids, ids} {
			slot := 18 + 16*n
			second := make(chan error, 1)
			c.taps[2].slow(branchCommit, func() {
				go func() {
					second <- other.Transaction(func(tx *gorm.DB) error {
						if n%2 == 0 {
							return errors.Join(older(tx, 1), addYear(tx, base+sqltype.ID(slot)))
						}
						return errors.Join(older(tx, 1), older(tx, slot))
					})
				}()
				time.Sleep(150 * time.Millisecond)
			})
			must.OK(c, errors.Join(c.db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Exec("UPDATE users SET name = ? WHERE id IN ?", fmt.Sprint(n), locked).Error, tx.Create(&User{ID: base + sqltype.ID(slot), Age: 5}).Error)
			}), <-second))
			must.Equal(c, c.ageOf(slot), 6)
		}
	})
}

var branchCommit = regexp.MustCompile("^(XA COMMIT|COMMIT PREPARED|COMMIT$)")

func TestADeadlockOfARowAndAConnectionEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testdb.Postgres, setup{})
	c.addUsers(1)
	must.OK(t, c.db.Find(new([]Country)).Error)
	must.Get(c.db.DB())(t).SetMaxOpenConns(1)
	holdsRow, holdsHome := c.db.Begin(), c.db.Begin()
	defer holdsRow.Rollback()
	must.OK(t, errors.Join(older(holdsRow, 0), holdsHome.Find(new([]Country)).Error))
	other := make(chan error, 1)
	go func() { other <- errors.Join(older(holdsHome, 0), holdsHome.Commit().Error) }()
	must.Be(t, holdsRow.Find(new([]Country)).Error, gormflake.ErrConflict, "SetMaxOpenConns")
	must.OK(t, <-other)
	must.Equal(t, c.ageOf(0), 1)
}

// A gate is a way to a server that can fall silent.
type gate struct{ open sync.RWMutex }

var serverAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (g *gate) before(t *testing.T, d testdb.Database) testdb.Database {
	listener, server := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t), serverAddress.FindString(d.DSN)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if inner, err := net.Dial("tcp", server); err == nil {
				go g.pass(client, inner)
				go g.pass(inner, client)
			}
		}
	}()
	d.DSN = serverAddress.ReplaceAllString(d.DSN, listener.Addr().String())
	return d
}

func (g *gate) pass(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 1<<14); ; {
		n, err := from.Read(buffer)
		g.open.RLock()
		_, failed := to.Write(buffer[:n])
		g.open.RUnlock()
		if err != nil || failed != nil {
			return
		}
	}
}

func TestASilentShardHurtsOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c, g := databases(t, server, setup{}), new(gate)
		must.OK(t, c.open(setup{}, c.shards[0], c.shards[1], c.shards[2], g.before(t, c.shards[3])))
		must.OK(t, c.db.AutoMigrate(&Member{}, &User{}, &Country{}))
		c.addUsers(4)
		home := must.Get(c.db.DB())(t)
		plain := c.gormOn(c.openSQL(home, shardsql.WithShards(c.pools()...)), gorm.Config{})
		home.SetMaxOpenConns(4)
		session := must.Get(must.Get(plain.DB())(t).Conn(t.Context()))(t)
		defer session.Close()
		onSession := plain.WithContext(t.Context())
		onSession.Statement.ConnPool = session

		g.open.Lock()
		thaw := sync.OnceFunc(g.open.Unlock)
		defer thaw()
		var writers sync.WaitGroup
		failures := make([]error, 6)
		atHome := onSession.Begin()
		must.OK(t, atHome.Exec("INSERT INTO countries (id) VALUES (1)").Error)
		for i, db := range []*gorm.DB{c.db, plain, c.db, plain} {
			writers.Go(func() {
				failures[i] = db.Exec("INSERT INTO members (id, email) VALUES (?, ?)", int(base)+3+4*i, fmt.Sprint(i)).Error
			})
		}
		writers.Go(func() {
			failures[4] = plain.Transaction(func(tx *gorm.DB) error { return errors.Join(older(tx, 0), older(tx, 3)) })
		})
		writers.Go(func() { failures[5] = errors.Join(older(atHome, 3), atHome.Rollback().Error) })
		must.Eventually(t, "the writers to fill the home's pool", func() bool { return home.Stats().InUse >= 4 })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must.OK(t, c.db.WithContext(ctx).Create(&Member{ID: base + 1, Email: "sound"}).Error)
		must.OK(t, older(c.db.WithContext(ctx), 0))
		must.Eventually(t, "the home's connections to be free", func() bool { return home.Stats().InUse == 0 })
		thaw()
		writers.Wait()
		for _, err := range failures {
			must.Be(t, err, gormflake.ErrConflict, "database 3", "has not answered")
		}
		must.Equal(t, []int{c.inPlace("members", "id"), c.ageOf(0), c.ageOf(3)}, []int{1, 1, 0})
		must.OK(t, onSession.Exec("INSERT INTO countries (id) VALUES (1)").Error)
		must.Eventually(t, "the shard to be used again", func() bool { return c.db.Create(&Member{ID: base + 3, Email: "0"}).Error == nil })
	})
}

func TestCommitsInTurnWaitForASilentShard(t *testing.T) {
	t.Parallel()
	c, g := databases(t, testdb.Postgres, setup{partial: true}), new(gate)
	must.OK(t, c.open(setup{}, c.shards[0], g.before(t, c.shards[1]), c.shards[2], c.shards[3]))
	must.OK(t, c.db.AutoMigrate(&User{}))
	c.taps[0].on("COMMIT", func() {
		g.open.Lock()
		time.AfterFunc(3*time.Second, g.open.Unlock)
	})
	must.OK(t, c.db.Create(make([]User, 4)).Error)
	must.Equal(t, c.inPlace("users", "id"), 4)
}
