package reshard_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/internal/verify"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// Processes race for a few values of a unique index, and say when they had each. Two that surely had one at once are a duplicate,
// and a refusal is false if nobody may have had the value then.

const (
	racers      = 16
	racedValues = 6
	// oldRows are there before the index is turned on.
	oldRows = 300
)

type Account struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gormflake:"unique"`
	Racer int
}

// A lane is what a racer is told.
type lane struct {
	orders
	Racer int
	// Lives is how many writes it makes before it is killed between two commits, or 0.
	Lives int
}

// An event is a statement that has ended, between two times in nanoseconds.
type event struct {
	Racer    int
	From, To int64
	// Won and Refused are the value that it has asked for. Freed is true if the racer has lost the one that it had.
	Won, Refused string
	Freed        bool
	// Retried is the kind of a documented error, and Wrong any other.
	Retried, Wrong string
}

type racer struct {
	lane
	db      *gorm.DB
	ids     *snowflake.Generator
	writing atomic.Bool
	held    Account
}

func racerProcess(args []string) (err error) {
	r := new(racer)
	if err := json.Unmarshal([]byte(args[0]), &r.lane); err != nil {
		return err
	}
	if r.ids, err = snowflake.New(int64(r.Racer)); err != nil {
		return err
	}
	t := &trap{orders: r.orders, afterHome: r.betweenCommits}
	if r.db, err = connect(r.Racer%2 == 0, false, r.Databases["home"].Server, t.open, r.ids); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // either way it has ended
		stop()
	}()
	for r.free(); ctx.Err() == nil; time.Sleep(rand.N(20 * time.Millisecond)) {
		if r.held.ID != 0 && rand.IntN(3) > 0 {
			r.lookUp()
			r.free()
		} else {
			r.ask()
		}
	}
	r.free()
	return nil
}

func (r *racer) betweenCommits() {
	if !r.writing.Load() {
		return
	}
	time.Sleep(rand.N(30 * time.Millisecond))
	r.Lives--
	if r.Lives == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // the test sees if it has not
		select {}
	}
}

// tell runs a statement, and prints what has become of it.
func (r *racer) tell(success event, run func() *gorm.DB) bool {
	from := time.Now().UnixNano()
	result := run()
	e, err := event{}, result.Error
	switch text := fmt.Sprint(err); {
	case err == nil:
		e = success
	case db.IsDuplicate(err):
		e.Refused = success.Won
	case db.IsConflict(err):
		e.Retried = "deadlock"
	case errors.Is(err, gormflake.ErrMoving), errors.Is(err, gormflake.ErrMoved):
		e.Retried = "move"
	case strings.Contains(text, "database is locked"), strings.Contains(text, "roll back, and try again"):
		e.Retried = "busy"
	default:
		e.Wrong = text
	}
	e.Racer, e.From, e.To = r.Racer, from, time.Now().UnixNano()
	_ = json.NewEncoder(os.Stdout).Encode(e) // the test sees a missing line
	return err == nil
}

// ask inserts a row with some value, or gives it to the row that the racer has.
func (r *racer) ask() {
	next := Account{ID: r.held.ID, Email: fmt.Sprint("value ", rand.IntN(racedValues)), Racer: r.Racer}
	if rand.IntN(8) == 0 {
		next.Email = fmt.Sprint("old ", rand.IntN(oldRows))
	}
	write := func() *gorm.DB { return r.db.Model(&Account{ID: next.ID}).Update("email", next.Email) }
	if next.ID == 0 {
		next.ID, _ = r.ids.NextIn(rand.IntN(shard.Slots)) // a fixed node has no error to give
		write = func() *gorm.DB { return r.db.Create(&next) }
	}
	r.writing.Store(true)
	if r.tell(event{Won: next.Email, Freed: true}, write) {
		r.held = next
	}
	r.writing.Store(false)
}

func (r *racer) lookUp() {
	r.tell(event{}, func() *gorm.DB {
		var found []Account
		result := r.db.Find(&found, "email = ?", r.held.Email)
		if result.Error == nil && !slices.Contains(found, r.held) {
			result.Error = fmt.Errorf("a look-up of %v has found %v", r.held, found)
		}
		return result
	})
}

// free deletes the racer's row, which an earlier life may have left.
func (r *racer) free() {
	for !r.tell(event{Freed: true}, func() *gorm.DB { return r.db.Where(&Account{ID: r.held.ID, Racer: r.Racer}).Delete(&Account{}) }) {
		time.Sleep(10 * time.Millisecond)
	}
	r.held = Account{}
}

// A race is the racers of one site.
type race struct {
	*site
	ending  context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	events []event
	wins   int
	kills  int
}

// startRace has an index that is being turned on, in two shards and a home database that is none.
func (s *site) startRace(processes int, o orders, mortal bool) *race {
	s.exec("home", "CREATE TABLE accounts (id BIGINT PRIMARY KEY, email VARCHAR(20) NOT NULL, racer INT, CONSTRAINT one_email UNIQUE (email))")
	var rows []string
	for n := range sqltype.ID(oldRows) {
		rows = append(rows, fmt.Sprintf("(%d, 'old %d', 0)", base+n, n))
	}
	s.exec("home", "INSERT INTO accounts VALUES "+strings.Join(rows, ", "))
	s.start(shardsql.WithTables(shardsql.Table{Name: "accounts", Key: "id", UniquePerShard: []string{"email"}}))
	s.move("home", "a,b")
	s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "accounts", Key: "id", Unique: []string{"email"}}))

	r := &race{site: s}
	r.ending, r.end = context.WithCancel(s.Context())
	o.Databases = addresses{}
	for _, name := range split("home,a,b,c,d") {
		o.Databases[name] = s.database(name)
	}
	for n := range processes {
		r.running.Go(func() {
			for l := (lane{orders: o, Racer: n + 1}); ; {
				l.Lives = 0
				if mortal && r.ending.Err() == nil {
					l.Lives = 5 + rand.IntN(30)
				}
				if !r.run(l) {
					return
				}
			}
		})
	}
	s.Cleanup(r.running.Wait)
	return r
}

// run collects the events of one life, and reports whether it was killed.
func (r *race) run(l lane) (killed bool) {
	text, _ := json.Marshal(l) // it has no type that could fail
	var complaints strings.Builder
	cmd := child.Command(r, "racer", string(text))
	cmd.Stderr = &complaints
	input, _ := cmd.StdinPipe() // these fail only after the start
	output, _ := cmd.StdoutPipe()
	defer context.AfterFunc(r.ending, func() { _ = input.Close() })()
	err := cmd.Start()
	for lines := bufio.NewScanner(output); err == nil && lines.Scan(); {
		var e event
		err = json.Unmarshal(lines.Bytes(), &e)
		r.mu.Lock()
		r.events = append(r.events, e)
		if e.Won != "" {
			r.wins++
		}
		r.mu.Unlock()
	}
	err = errors.Join(err, cmd.Wait())
	if err == nil || r.Context().Err() != nil {
		return false
	} else if cmd.ProcessState.ExitCode() != -1 {
		r.Errorf("racer %d: %v\n%s", l.Racer, err, &complaints)
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kills++
	return true
}

// await returns after some more wins. The test fails if they stop coming.
func (r *race) await(more int) {
	r.Helper()
	wins := func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.wins
	}
	for goal := wins() + more; wins() < goal; {
		before := wins()
		must.Eventually(r, "the next win", func() bool { return wins() > before })
	}
}

// A tenure is the time for which a racer had a value: perhaps from one statement's start to the other's end, and surely between them.
type tenure struct{ won, freed event }

// judge returns what has gone wrong so far, and counts the rest.
func (r *race) judge() (wrong []string, counts map[string]int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tenures, open := map[string][]*tenure{}, map[int]*tenure{}
	counts = map[string]int{"kills": r.kills, "wins": r.wins}
	for _, e := range r.events {
		if t := open[e.Racer]; t != nil && e.Freed {
			t.freed, open[e.Racer] = e, nil
		}
		switch {
		case e.Won != "":
			open[e.Racer] = &tenure{e, event{To: math.MaxInt64}}
			tenures[e.Won] = append(tenures[e.Won], open[e.Racer])
		case e.Wrong != "":
			wrong = append(wrong, e.Wrong)
		case e.Retried != "":
			counts[e.Retried]++
		}
	}
	for value, all := range tenures {
		for _, t := range all {
			if strings.HasPrefix(value, "old") || slices.ContainsFunc(all, func(other *tenure) bool { return other.won.To < t.won.To && t.won.To < other.freed.From }) {
				wrong = append(wrong, fmt.Sprintf("a duplicate: %+v", t.won))
			}
		}
	}
	for _, e := range r.events {
		if e.Refused == "" {
			continue
		}
		counts["refusals"]++
		if !strings.HasPrefix(e.Refused, "old") && !slices.ContainsFunc(tenures[e.Refused], func(t *tenure) bool { return t.won.From < e.To && e.From < t.freed.To }) {
			wrong = append(wrong, fmt.Sprintf("a false refusal: %+v", e))
		}
	}
	return wrong, counts
}

func (s *site) repair() *verify.Report {
	s.Helper()
	return s.check(verify.Options{Repair: true, Chunk: 100})
}

// raceThroughChanges has some wins come between each two steps.
func raceThroughChanges(s *site, wins int) {
	r := s.startRace(racers, orders{}, true)
	r.await(wins)
	must.Equal(s, s.repair().Findings, []verify.Finding{})
	r.await(wins)
	if s.server != testdb.SQLite { // which cannot be moved while it is written
		s.move("a", "c,d")
	}
	r.await(wins)
	must.Equal(s, s.repair().Findings, []verify.Finding{})
	r.await(wins)
	must.Eventually(s, "a kill", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.kills > 0
	})
	r.end()
	r.running.Wait()
	wrong, counts := r.judge()
	s.Log(counts)
	must.Equal(s, wrong, nil)
	must.True(s, counts["kills"] > 0 && counts["refusals"] > 0, "it was no race: %v", counts)
	must.Equal(s, s.verify(), map[string]int64{"accounts": oldRows})
	s.repair()
	must.Equal(s, s.repair().Indexes, []verify.Index{{Name: "accounts (email)", Ready: true}})
}

func TestRacersGetNoDuplicateAndNoFalseRefusal(t *testing.T) {
	testdb.Long(t)
	t.Parallel()
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) { raceThroughChanges(newSite(t, server), 30) })
}

func TestSoakRacers(t *testing.T) {
	soak(t, testdb.Durable, func(s *site) { raceThroughChanges(s, 1000) })
}

func TestTheRaceCatchesWritersWithoutMarks(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		r := s.startRace(6, orders{Skip: "INTO gormflake_marks"}, false)
		must.Eventually(s, "a duplicate", func() bool {
			wrong, _ := r.judge()
			return slices.ContainsFunc(wrong, func(what string) bool { return strings.HasPrefix(what, "a duplicate") })
		})
	})
}
