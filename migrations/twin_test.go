package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

var (
	twinSeed  = flag.Uint64("seed", 1, "the seed of the twin tests' writes and kills")
	soakKills = flag.Int("kill-every", 1, "have the soaks kill the migration at only one in so many steps")
)

func TestTwin(t *testing.T) {
	t.Parallel()
	eachServer(t, func(s *site) {
		trial := newTrial(s, forum)
		trial.idle = time.Second // so a busy machine does not make for more writes
		trial.migrate(50)
	})
}

// soak runs a test that takes minutes. scripts/test-migration asks for these.
func soak(t *testing.T, test func(s *site)) {
	if os.Getenv("GORMFLAKE_SOAK") == "" {
		t.Skip("scripts/test-migration runs this")
	}
	eachServer(t, test)
}

func TestTwinSoakWithNoKill(t *testing.T) {
	soak(t, func(s *site) { newTrial(s, forum).migrate(0) })
}

func TestTwinSoakAtEveryStep(t *testing.T) {
	soak(t, func(s *site) { newTrial(s, forum).migrate(*soakKills) })
}

func TestTwinSoakOfSakila(t *testing.T) {
	soak(t, func(s *site) { newTrial(s, sakila).migrate(*soakKills) })
}

func TestTwinSoakWithACrashAndAReplica(t *testing.T) {
	soak(t, func(s *site) {
		server, replica := s.Server.StartReplicated(s)
		database := s.Server.NewAt(s, server.Address)
		trial := newTrial(&site{T: s.T, Database: database, db: database.Open(s)}, forum)
		trial.server, trial.replica = server, replica
		trial.migrate(15)
		must.True(s, trial.crashes == 1, "the server was killed %d times", trial.crashes)
	})
}

// A trial migrates a database under writes, and kills the migration. Each transaction is repeated on a twin that is never migrated,
// and the two must give the same answers and end with the same rows.
type trial struct {
	workload   workload
	live, twin *site
	random     *rand.Rand
	// server, if it is set, is killed once, at a swap.
	server  *testdb.Private
	replica *sql.DB
	crashes int
	crashed atomic.Bool // from the crash until the writers are back

	// A writer starts a transaction when it gets a turn, as one does at each of the migration's steps, or has been idle for so long.
	turns chan struct{}
	idle  time.Duration

	writing      sync.RWMutex // writers share it, so to hold it stops them between transactions
	twinsTurn    sync.Mutex
	transactions atomic.Int64
	ownIDs       atomic.Int64 // the last ID that a writer has chosen, or 0 while the database chooses

	mu       sync.Mutex
	highest  map[string]int64 // the last ID that the counter gave, by statement
	errors   map[uint16]int
	refusals map[uint16]int
}

// autumnZone sets its clocks back as New York did in 2024. A server that has just been installed knows no zones.
const autumnZone = "Test/Autumn"

func newTrial(live *site, workload workload) *trial {
	twin := newSite(live.T, live.Server)
	for _, s := range []*site{live, twin} {
		s.exec("INSERT IGNORE INTO mysql.time_zone VALUES (9000, 'N')",
			"INSERT IGNORE INTO mysql.time_zone_transition_type VALUES (9000, 0, -18000, 0, 'EST'), (9000, 1, -14400, 1, 'EDT')",
			"INSERT IGNORE INTO mysql.time_zone_transition VALUES (9000, 1710054000, 1), (9000, 1730613600, 0)",
			"INSERT IGNORE INTO mysql.time_zone_name VALUES ('"+autumnZone+"', 9000)")
		workload.load(s)
		s.exec("CREATE TABLE receipts (writer INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO receipts VALUES (0, 0), (1, 0), (2, 0), (3, 0)")
	}
	const asText = "parseTime=false&interpolateParams=true"
	return &trial{workload: workload, live: live.with(asText).inUTC(), twin: twin.with(asText).inUTC(), random: rand.New(rand.NewPCG(*twinSeed, 0)),
		turns: make(chan struct{}, 1), idle: 20 * time.Millisecond, highest: map[string]int64{}, errors: map[uint16]int{}, refusals: map[uint16]int{}}
}

// beside makes another database on the site's server.
func (s *site) beside() testdb.Database {
	address, _, _ := strings.Cut(s.DSN, s.Schema)
	return s.Server.NewAt(s, address)
}

func (s *site) named(text string) string {
	return strings.NewReplacer("OTHER.", s.other+".", "THIS.", s.Schema+".").Replace(text)
}

func (t *trial) newID() any {
	if t.ownIDs.Load() == 0 {
		return nil
	}
	return t.ownIDs.Add(1)
}

func (t *trial) highestID(statement string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.highest[statement]
}

func (t *trial) sawID(statement string, id int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.highest[statement] = max(t.highest[statement], id)
}

func (t *trial) countError(number uint16) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.errors[number]++
}

func (t *trial) countOutcome(o outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusals[errorNumber(o.refusal)]++
}

// migrate goes the whole way. It kills the migration at one in so many of its steps, or at none.
func (t *trial) migrate(killEvery int) {
	s := t.live
	ctx, stop := t.startWriters()
	defer stop()
	counters := s.counters()
	kills := t.run(ctx, migrations.Widen, killEvery)
	t.paused(ctx, func() {
		t.compare(migrations.Widen, func(text string) string { return counterValue.ReplaceAllString(anyWidth(text), "") })
		for table, now := range s.counters() {
			must.True(s, now >= counters[table], "the counter of %s went from %d to %d", table, counters[table], now)
		}
		for _, key := range s.run(migrations.Switch, migrations.WithDismissed("receipts.writer", "receipts.n")).Keys {
			must.Equal(s, s.columnType(key.Table, key.Column), "bigint")
		}
		t.ownIDs.Store(t.firstOwnID())
	})
	kills += t.run(ctx, migrations.Finish, killEvery)
	t.paused(ctx, func() {
		t.compare(migrations.Finish, anyCounter)
		must.Equal(s, s.counters(), map[string]int64{})
		t.checkFence()
	})
	stop()
	s.Logf("%d kills, %d transactions, errors that the twin did not give %v, statements by their error on both databases %v", kills, t.transactions.Load(), t.errors, t.refusals)
	must.True(s, kills > 0 || killEvery == 0, "the migration was never killed")
}

// firstOwnID is above all that the counters have given, and fits the twin's narrow columns.
func (t *trial) firstOwnID() int64 {
	id := int64(20_000)
	for _, highest := range t.highest {
		id = max(id, highest+1000)
	}
	return id
}

func (t *trial) checkFence() {
	must.Equal(t.live, errorNumber(must.Err(t.live.db.Exec(t.workload.fenced))), handover.FenceNumber)
}

// startWriters returns a context that ends with the first writer's failure.
func (t *trial) startWriters() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(t.live.Context())
	var writers sync.WaitGroup
	for number := 1; number <= t.workload.writers; number++ {
		w := &writer{trial: t, number: number, random: rand.New(rand.NewPCG(*twinSeed, uint64(number))),
			live: client{site: t.live.with("sql_mode=DEFAULT")}, twin: client{site: t.twin.with("sql_mode=DEFAULT")}}
		writers.Go(func() {
			// A connection that goes back to its pool would keep its transaction.
			defer w.live.site.db.Close()
			defer w.twin.site.db.Close()
			defer w.live.close()
			defer w.twin.close()
			err := errors.Join(w.live.connect(ctx, number), w.twin.connect(ctx, number))
			for err == nil {
				select {
				case <-t.turns:
				case <-time.After(t.idle):
				case <-ctx.Done():
				}
				t.writing.RLock()
				if err = w.write(ctx); err != nil {
					cancel(fmt.Errorf("writer %d: %w", number, err))
				}
				t.writing.RUnlock()
			}
			cancel(err)
		})
	}
	return ctx, func() {
		cancel(nil)
		writers.Wait()
	}
}

func (t *trial) giveTurn() {
	select {
	case t.turns <- struct{}{}:
	default:
	}
}

// paused lets the writers work on the databases as they are, and then runs a check while they wait.
func (t *trial) paused(ctx context.Context, check func()) {
	enough := t.transactions.Load() + 12
	must.Eventually(t.live, "the writers to get on", func() bool {
		t.giveTurn()
		return t.transactions.Load() >= enough || ctx.Err() != nil
	})
	t.writing.Lock()
	defer t.writing.Unlock()
	must.OK(t.live, context.Cause(ctx))
	check()
}

// run runs a step again and again until it is done.
func (t *trial) run(ctx context.Context, step migrations.Step, killEvery int) (kills int) {
	s, steps := t.live, &steps{seen: map[string]bool{}}
	untilKill, untilCrash := 1+t.random.IntN(max(killEvery, 1)), 2+t.random.IntN(4)
	at := func(statement string) cut {
		if !steps.isNew(statement) {
			return noCut
		}
		if t.giveTurn(); killEvery == 0 {
			return noCut
		}
		if t.server != nil && t.crashes == 0 && strings.Contains(statement, "RENAME TABLE") {
			if untilCrash--; untilCrash == 0 {
				time.Sleep(time.Duration(t.random.IntN(10_000)) * time.Microsecond)
				t.crashed.Store(true)
				t.server.Kill()
				return cutWhileRunning
			}
		}
		if untilKill--; untilKill > 0 {
			return noCut
		}
		untilKill = killEvery
		return []cut{cutWhileRunning, cutAtReply, cutAtReply}[t.random.IntN(3)]
	}
	options := []migrations.Option{migrations.WithProgress(steps.note)}
	if t.replica != nil {
		// The writers date their transactions back to 2024, so the run can only wait for a replica that has stopped.
		options = append(options, migrations.WithReplicas(math.MaxInt64, t.replica))
	}
	var lastKill string
	defer func() {
		if s.Failed() {
			s.Logf("in %s, with -seed %d, after kill %d, at: %.600s", step, *twinSeed, kills, lastKill)
		}
	}()
	for {
		cutter := &cutter{at: at}
		pool := cutter.open(s)
		err := must.Err(must.Get(migrations.New(pool, options...))(s).Run(ctx, step))
		_ = pool.Close()
		must.OK(s, context.Cause(ctx))
		if cutter.statement() == "" {
			must.OK(s, err)
			return kills
		}
		kills, lastKill = kills+1, cutter.statement()
		t.afterKill(ctx, step)
	}
}

func (t *trial) afterKill(ctx context.Context, step migrations.Step) {
	if t.crashed.Load() {
		t.crashes++
		t.mu.Lock()
		clear(t.highest) // the server itself forgets IDs that were never committed
		t.mu.Unlock()
		t.server.Restart()
	}
	t.paused(ctx, func() {
		t.crashed.Store(false)
		for _, table := range t.workload.watched {
			t.sameLines("the rows of "+table, t.live.sortedRows(table), t.twin.sortedRows(table))
		}
		if step == migrations.Finish {
			t.checkFence()
		}
	})
}

func (s *site) sortedRows(table string) []string {
	return slices.Sorted(slices.Values(s.rows("SELECT * FROM " + s.named(table))))
}

func (t *trial) sameLines(what string, got, want []string) {
	t.live.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			from := max(i-1, 0)
			t.live.Fatalf("%s differ:\ngot  %q\nwant %q", what, got[from:min(i+3, len(got))], want[from:min(i+3, len(want))])
		}
	}
}

// compare checks every definition and row, and so also the counts of firings, and that no working table or trigger is left.
func (t *trial) compare(after migrations.Step, ignoring func(string) string) {
	s := t.live
	lines := func(s *site, ignoring func(string) string) []string {
		return strings.Split(ignoring(s.describe()+"\n"+s.describeTriggers()), "\n")
	}
	t.sameLines("after "+string(after)+", the database and its twin", lines(s, ignoring), lines(t.twin, ignoring))
	s.hasNoOrphans()
	if t.replica == nil {
		return
	}
	replica := &site{T: s.T, Database: s.Database, db: t.replica, other: s.other}
	for _, s := range []*site{s, t.twin} {
		s.exec("UPDATE receipts SET n = n + 1 WHERE writer = 0")
	}
	receipt := "SELECT n FROM " + s.Schema + ".receipts WHERE writer = 0"
	must.Eventually(s, "the replica to catch up", func() bool {
		status := replica.rows("SHOW REPLICA STATUS")[0]
		must.True(s, !strings.Contains(status, "| Yes | No |"), "the replica has stopped: %s", status)
		return slices.Equal(replica.rows(receipt), s.rows(receipt))
	})
	withoutCounters := func(text string) string { return counterValue.ReplaceAllString(text, "") } // a failed insert moves only the source's
	t.sameLines("the replica and its source", lines(replica, withoutCounters), lines(s, withoutCounters))
}

// describeTriggers adds what describe leaves out: when each fires, in which order, as whom and under which settings.
func (s *site) describeTriggers() string {
	return strings.Join(s.rows(`SELECT trigger_name, action_timing, event_manipulation, definer, sql_mode, character_set_client, collation_connection
		FROM information_schema.triggers WHERE trigger_schema IN (?, ?) ORDER BY event_object_table, 2, 3, action_order`, s.Schema, s.other), "\n")
}

func (s *site) hasNoOrphans() {
	queries := s.rows(`SELECT CONCAT('SELECT * FROM ', table_schema, '.', table_name, ' c WHERE ', GROUP_CONCAT('c.', column_name, ' IS NOT NULL' SEPARATOR ' AND '),
		' AND NOT EXISTS (SELECT 1 FROM ', referenced_table_schema, '.', referenced_table_name, ' p WHERE ', GROUP_CONCAT('c.', column_name, ' = p.', referenced_column_name SEPARATOR ' AND '), ')')
		FROM information_schema.key_column_usage WHERE table_schema IN (?, ?) AND referenced_table_name IS NOT NULL
		GROUP BY table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name`, s.Schema, s.other)
	must.True(s, len(queries) > 0, "no foreign key is left")
	for _, query := range queries {
		must.True(s, len(s.rows(query)) == 0, "there are orphans: %s", query)
	}
}

var counterValue = regexp.MustCompile(` AUTO_INCREMENT=(\d+)`)

// counters has each table that has AUTO_INCREMENT. MySQL's information_schema would give values from a cache.
func (s *site) counters() map[string]int64 {
	counters := map[string]int64{}
	for _, table := range s.rows("SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND extra LIKE '%auto_increment%'") {
		counters[table] = 1
		if match := counterValue.FindStringSubmatch(s.rows("SHOW CREATE TABLE " + table)[0]); match != nil {
			counters[table] = must.Get(strconv.ParseInt(match[1], 10, 64))(s)
		}
	}
	return counters
}
