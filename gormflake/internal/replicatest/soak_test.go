package replicatest

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// The replicas of each database, as traces number them.
const (
	healthy = 1 + iota
	stopped
	delayed
	stranger // follows another database
)

// A history has the times by which each user's Age had reached each value.
type history struct {
	mu    sync.Mutex
	times map[string][]time.Time
}

func (h *history) note(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.times[name] = append(h.times[name], time.Now())
}

// staleness returns for how long a value had been out of date at some moment.
func (h *history) staleness(name string, age int, at time.Time) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if times := h.times[name]; age < len(times) {
		return at.Sub(times[age])
	}
	return 0
}

// A tally counts the answers of each server.
type tally struct {
	mu      sync.Mutex
	answers map[string]int
	oldest  map[time.Duration]time.Duration // by bound
}

func (*tally) TraceStart(ctx context.Context) context.Context { return ctx }

func (c *tally) TraceEnd(_ context.Context, t shard.Trace) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range t.Visits {
		if v.Err == nil && strings.HasPrefix(t.SQL, "SELECT") {
			c.answers[fmt.Sprint(v.Database, "/", v.Replica)]++
		}
	}
}

func (c *tally) count(database string, replica int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[fmt.Sprint(database, "/", replica)]
}

func TestSoak(t *testing.T) {
	testdb.Soak(t)
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, soak)
}

func soak(t *testing.T, server testdb.Server) {
	source := server.StartSource(t)
	servers := []*testdb.Private{server.StartReplica(t, source, 0), server.StartReplica(t, source, 0), server.StartReplica(t, source, 2)}
	databases, pools, replicas := map[string]testdb.Database{}, map[string]*sql.DB{}, map[string][]*sql.DB{}
	for _, name := range []string{"plain", "home", "a", "b"} {
		d := server.NewAt(t, source.Address)
		databases[name], pools[name] = d, d.Open(t)
		for _, s := range servers {
			replicas[name] = append(replicas[name], testdb.Database{Server: server, DSN: strings.Replace(d.DSN, source.Address, s.Address, 1)}.Open(t))
		}
	}
	for name, other := range map[string]string{"plain": "home", "home": "plain", "a": "b", "b": "a"} {
		replicas[name] = append(replicas[name], replicas[other][0])
	}
	open := func(_ context.Context, name string) (*sql.DB, error) { return pools[name], nil }
	openReplicas := func(_ context.Context, name string) ([]*sql.DB, error) { return replicas[name], nil }
	newTally := func() *tally { return &tally{answers: map[string]int{}, oldest: map[time.Duration]time.Duration{}} }
	seen, seenBySQL, seenPlain := newTally(), newTally(), newTally()

	sharded, plain := gormtest.Open(t, databases["home"], gorm.Config{}), gormtest.Open(t, databases["plain"], gorm.Config{PrepareStmt: true})
	use(t, sharded, gormflake.WithDatabases(open), gormflake.WithReplicas(openReplicas), gormflake.WithTracer(seen))
	use(t, plain, gormflake.WithReplicas(func(context.Context, string) ([]*sql.DB, error) { return replicas["plain"], nil }), gormflake.WithTracer(seenPlain))
	written := &history{times: map[string][]time.Time{}}
	users := map[*gorm.DB][]User{}
	for prefix, db := range map[string]*gorm.DB{"sharded": sharded, "plain": plain} {
		must.OK(t, db.AutoMigrate(&User{}, &Order{}, &Country{}))
		for i := range 8 {
			u := User{Name: fmt.Sprint(prefix, i), Email: fmt.Sprint(i, "@example.com"), Orders: make([]Order, 2)}
			u.ID = base + sqltype.ID(i)
			must.OK(t, db.Create(&u).Error)
			users[db] = append(users[db], u)
		}
	}
	front := must.Get(shardsql.Open(t.Context(), pools["home"], shardsql.WithDatabases(open), shardsql.WithReplicas(openReplicas), shardsql.WithTracer(seenBySQL)))(t)
	defer front.Close()

	// Each returns the users that it has read.
	reads := []func(u User, bound time.Duration) ([]User, error){
		func(u User, bound time.Duration) (found []User, err error) {
			err = sharded.Scopes(gormflake.Replica(bound)).Where("id = ?", u.ID).Find(&found).Error
			return found, err
		},
		func(u User, bound time.Duration) (found []User, err error) {
			err = sharded.Scopes(gormflake.Replica(bound)).Preload("Orders").Where("email = ?", u.Email).Find(&found).Error
			return found, err
		},
		func(_ User, bound time.Duration) (found []User, err error) {
			err = sharded.Scopes(gormflake.Replica(bound), gormflake.AllShards).Preload("Orders").Order("name DESC").Find(&found).Error
			return found, err
		},
		func(u User, bound time.Duration) ([]User, error) {
			err := front.QueryRowContext(shardsql.Replica(context.Background(), bound), "SELECT age FROM users WHERE id = "+u.ID.String()).Scan(&u.Age)
			return []User{u}, err
		},
		func(u User, bound time.Duration) (found []User, err error) {
			err = plain.Scopes(gormflake.Replica(bound)).Preload("Orders").Where("id = ?", u.ID).Find(&found).Error
			return found, err
		},
	}
	running, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	repeat := func(work func() error) {
		workers.Go(func() {
			for ; running.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for db, some := range users {
		repeat(func() error {
			u := some[rand.IntN(len(some))]
			defer written.note(u.Name)
			return db.Model(&User{ID: u.ID}).Update("age", gorm.Expr("age + 1")).Error
		})
	}
	bounds := []time.Duration{time.Second, 6 * time.Second}
	time.Sleep(bounds[1]) // so that every answer has the rows
	for n, read := range reads {
		repeat(func() error {
			bound, start := bounds[rand.IntN(len(bounds))], time.Now()
			found, err := read(users[sharded][rand.IntN(8)], bound)
			if want := []int{1, 1, 8, 1, 1}[n]; err != nil || len(found) != want {
				return fmt.Errorf("read %d has %d rows: %w", n, len(found), err)
			}
			for _, u := range found {
				stale := written.staleness(u.Name, u.Age, start)
				if stale >= bound || n != 0 && len(u.Orders) != 2 {
					return fmt.Errorf("read %d is %v old under a bound of %v, and has %d orders", n, stale, bound, len(u.Orders))
				}
				seen.mu.Lock()
				seen.oldest[bound] = max(seen.oldest[bound], stale)
				seen.mu.Unlock()
			}
			return nil
		})
	}
	await := func(c *tally, database string, numbers ...int) {
		for _, replica := range numbers {
			before := c.count(database, replica)
			must.Eventually(t, fmt.Sprint("reads of replica ", replica, " of ", database), func() bool { return t.Failed() || c.count(database, replica) > before+20 })
		}
	}
	for _, c := range []*tally{seen, seenBySQL, seenPlain} {
		await(c, "home", healthy, stopped, delayed)
	}

	testdb.Exec(t, replicas["home"][stopped-1], map[testdb.Server]string{testdb.MySQL: "STOP REPLICA", testdb.Postgres: "SELECT pg_wal_replay_pause()"}[server])
	time.Sleep(bounds[1] + time.Second)
	mover := must.Get(reshard.New(pools["home"], open))(t)
	must.Get(mover.Copy(t.Context(), []string{"home"}, []string{"a", "b"}))(t)
	must.Get(mover.Switch(t.Context()))(t)
	for _, c := range []*tally{seen, seenBySQL} {
		await(c, "a", healthy, delayed)
		await(c, "b", healthy, delayed)
	}
	time.Sleep(bounds[1])
	must.Get(mover.Finish(t.Context()))(t)

	servers[healthy-1].Kill()
	await(seen, "a", 0, delayed)
	servers[healthy-1].Restart()
	await(seen, "a", healthy)
	stop()
	workers.Wait()

	for _, c := range []*tally{seen, seenBySQL, seenPlain} {
		t.Log("answers by database and replica:", c.answers)
		never := []int{c.count("a", stopped), c.count("b", stopped), c.count("home", stranger), c.count("a", stranger), c.count("b", stranger)}
		must.Equal(t, slices.Max(never), 0)
	}
	t.Log("the oldest answer under each bound:", seen.oldest)
}
