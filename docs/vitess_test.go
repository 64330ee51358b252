package docs

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/router/upkeep"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// A handover follows vitess.md while an application writes.
type handover struct {
	*testing.T
	*terminal
	steps map[string][]step // those that have not been followed yet

	vtgate  string
	home    *sql.DB
	shards  []*sql.DB // by the remainder of their keys
	ledger  ledger
	began   time.Time
	running map[string]*process
	writing sync.RWMutex // each write has it for reading
	mayFail atomic.Bool  // true while traffic switches to other shards
}

func TestTheVitessRunbook(t *testing.T) {
	h := newHandover(t)
	h.follow("# Vitess")
	h.makeCluster()
	first, second := h.startRouter("router-1"), h.startRouter("router-2")
	h.check()
	h.follow("1. Prepare")
	h.run("gormflake vitess prepare --undo --yes; gormflake verify; gormflake vitess prepare --to vitess --account vt --yes")
	h.follow("2. Start Vitess")
	h.check()

	// A rolling deploy, back again, and forward again.
	first.stop()
	one := h.startOnVtgate("vtgate-1")
	h.check()
	h.addPlan(second, "written by a router")
	must.True(t, one.db.Create(&Plan{Label: "not copied"}).Error != nil, "vtgate has written a broadcast table whose copies it does not keep")
	two := h.startOnVtgate("vtgate-2")
	h.race(100, second, one, two)
	h.upsertInOldTransaction(one, second)
	second.stop()
	h.check()
	third := h.startRouter("router-3")
	h.check()
	one.stop()
	two.stop()
	h.follow("3. Deploy")
	h.check()
	last := h.startOnVtgate("vtgate-3")
	h.race(50, third, last)
	third.stop()

	// This router has no timer. So it reports once, and learns of nothing by itself.
	defer func(tick time.Duration) { upkeep.Tick = tick }(upkeep.Tick)
	upkeep.Tick = time.Hour
	forgotten := h.startRouter(forgottenName)
	h.startOnVtgate("vtgate-4")
	h.check()
	byRouter := h.changeByRouter(forgotten)
	testdb.Exec(t, h.home, "UPDATE gormflake_notes SET written = UNIX_TIMESTAMP(NOW(6)) * 1e6 WHERE name LIKE 'process:%'")
	must.Contain(t, h.run("if "+strings.TrimSpace(h.steps["4. Finish"][0].script)+"; then false; fi"), filepath.Base(os.Args[0]))
	testdb.Exec(t, h.home, "UPDATE gormflake_notes SET written = written - 60e6 WHERE name LIKE 'process:%'")
	delete(h.running, forgotten.name) // it goes on trying to the end, and the ledger holds it to all that it is told
	h.follow("4. Finish")
	failed := forgotten.failed.Load()
	must.Eventually(t, "the forgotten router to get errors", func() bool { return forgotten.failed.Load() > failed+10 })
	must.True(t, forgotten.db.Create(&Note{Label: "too late", UserID: 1}).Error != nil, "a router has written a shard after finish")
	h.upsert(last, byRouter)
	h.check()

	h.follow("5. Copy the broadcast tables")
	must.Eventually(t, "vtgate to write a broadcast table", func() bool { return h.tryPlan(last, fmt.Sprint("written on vtgate ", time.Now())) == nil })
	h.check()

	h.follow("6. Reshard")
	listening := h.run(`only_loopback "$GORMFLAKE_TEST_VITESS_PID"`)
	must.True(t, strings.Count(listening, "127.0.0.1") >= 2+7+2*7+2+2, "etcd, MySQL, the tablets, vtctld and vtgate listen on more ports than these:\n%s", listening)
	old, grown := h.shards, []*sql.DB{h.open("3321", "notes"), h.open("3323", "notes"), h.open("3322", "notes"), h.open("3324", "notes")}
	for i, shards := range [][]*sql.DB{grown, old, grown} {
		h.mayFail.Store(true)
		h.follow("6. Reshard")
		h.shards = shards
		h.check() // by then vtgate has heard of the switch
		h.mayFail.Store(false)
		h.addPlan(last, fmt.Sprint("written after switch ", i))
		h.check()
	}
	h.race(30, last, h.startOnVtgate("vtgate-5"))
	h.noticesDamage()
	for title, left := range h.steps {
		must.True(t, len(left) == 0, "the test has not run all the commands of %q", title)
	}
}

func newHandover(t *testing.T) *handover {
	ports := strings.Fields(os.Getenv("GORMFLAKE_TEST_VITESS_PORTS"))
	if len(ports) == 0 {
		t.Skip("needs Vitess: run scripts/test-vitess")
	}
	first := freePorts(t)
	pairs := []string{"PORT=15000", fmt.Sprint("PORT=", first), "127.0.0.1:2379", os.Getenv("GORMFLAKE_TEST_ETCD")}
	for i, port := range []string{"3310", "3311", "3312", "3321", "3322", "3323", "3324"} {
		pairs = append(pairs, port, ports[i])
	}
	h := &handover{
		T: t, terminal: openTerminal(t, strings.NewReplacer(pairs...)), steps: readSteps(t, "vitess.md"), vtgate: fmt.Sprintf("root@tcp(127.0.0.1:%d)/app", first+41),
		ledger: ledger{allowed: map[string][]string{}, ids: map[string]sqltype.ID{}}, began: time.Now().Truncate(beat), running: map[string]*process{},
	}
	h.run(fmt.Sprintf(`chmod 755 . .. # Vitess may run as another account
PATH=%q:$PATH
mysql() { command mysql --no-defaults "$@"; }
mysqldump() { command mysqldump --no-defaults "$@"; }
vtctldclient() { command vtctldclient --action-timeout 3m "$@"; }`, filepath.Dir(child.Build(t, "../cmd/gormflake"))))
	return h
}

// follow runs the next block of a section.
func (h *handover) follow(title string) {
	h.Helper()
	must.True(h, len(h.steps[title]) > 0, "the page has no more commands under %q", title)
	next := h.steps[title][0]
	h.steps[title] = h.steps[title][1:]
	must.Contain(h, h.run(next.script), next.wanted...)
}

// database takes a port as the page has it.
func (h *handover) database(port, name string) testdb.Database {
	return testdb.Database{Server: testdb.MySQL, DSN: "root@tcp(127.0.0.1:" + h.rewrite.Replace(port) + ")/" + name}
}

func (h *handover) open(port, name string) *sql.DB { return h.database(port, name).Open(h) }

// makeCluster takes the tutorial's road from AUTO_INCREMENT, as far as two shards.
func (h *handover) makeCluster() {
	h.run(`sql 3310 -e 'CREATE DATABASE notes'; sql 3311 -e 'CREATE DATABASE notes_a'; sql 3312 -e 'CREATE DATABASE notes_b'`)
	h.home, h.shards = h.open("3310", "notes"), []*sql.DB{h.open("3311", "notes_a"), h.open("3312", "notes_b")}
	const start = " (id INT AUTO_INCREMENT PRIMARY KEY, label LONGTEXT"
	testdb.Exec(h, h.home, "CREATE TABLE plans"+start+")", "CREATE TABLE jobs"+start+")",
		"CREATE TABLE users"+start+", email VARCHAR(100), plan_id INT, UNIQUE idx_users_email (email), CONSTRAINT fk_users_plan FOREIGN KEY (plan_id) REFERENCES plans (id))",
		"CREATE TABLE notes"+start+", user_id INT, text LONGTEXT, CONSTRAINT fk_users_notes FOREIGN KEY (user_id) REFERENCES users (id))",
		"INSERT INTO plans (label) VALUES ('free')")
	h.ledger.wrote("free", 1, "free", nil)
	for id := sqltype.ID(1); id <= oldRows; id++ {
		user, note, email := fmt.Sprint("old user ", id), fmt.Sprint("old note ", id), fmt.Sprint("old", id, "@example.com")
		must.Get(h.home.Exec("INSERT INTO users (label, email, plan_id) VALUES (?, ?, 1)", user, email))(h)
		must.Get(h.home.Exec("INSERT INTO notes (label, user_id, text) VALUES (?, ?, 'old')", note, 1+id/3))(h)
		h.ledger.wrote(user, id, email, nil)
		h.ledger.wrote(note, id, "old", nil)
	}
	h.run("gormflake migrate widen --yes; gormflake migrate switch --yes")
	h.mayFail.Store(true)
	p := h.startRouter("router-0")
	h.run("gormflake reshard copy --from home --to a,b --yes; gormflake reshard switch --yes; gormflake reshard finish --yes")
	p.stop()
	h.mayFail.Store(false)
}

func (h *handover) startRouter(name string) *process {
	db := gormtest.Open(h, h.database("3310", "notes"), gorm.Config{TranslateError: true})
	must.OK(h, db.Use(gormflake.New(gormflake.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		return h.open(map[string]string{"a": "3311", "b": "3312"}[name], "notes_"+name), nil
	}))))
	return h.launch(name, db)
}

func (h *handover) startOnVtgate(name string) *process {
	db := gormtest.Open(h, testdb.Database{Server: testdb.MySQL, DSN: h.vtgate}, gorm.Config{TranslateError: true})
	must.OK(h, db.Use(gormflake.Plugin))
	return h.launch(name, db)
}

func (h *handover) tryPlan(p *process, label string) error {
	plan := Plan{Label: label}
	err := p.db.Create(&plan).Error
	h.ledger.wrote(label, plan.ID, label, err)
	return err
}

func (h *handover) addPlan(p *process, label string) {
	h.Helper()
	must.OK(h, h.tryPlan(p, label))
}

// changeByRouter has a router sign up one user, which it returns, and sign up and delete another.
func (h *handover) changeByRouter(router *process) User {
	kept, deleted := User{Label: "kept", Email: "kept@example.com", PlanID: 1}, User{Email: "deleted@example.com", PlanID: 1}
	must.OK(h, errors.Join(router.db.Create(&kept).Error, router.db.Create(&deleted).Error, router.db.Delete(&deleted).Error))
	h.ledger.wrote(kept.Label, kept.ID, kept.Email, nil)
	return kept
}

// upsert sends what vtgate drops without a word, unless its lookup table is just as it would have written it.
func (h *handover) upsert(p *process, kept User) {
	again := User{Label: "again", Email: "deleted@example.com", PlanID: 1}
	must.OK(h, p.db.Clauses(clause.OnConflict{DoNothing: true}).Create(&again).Error)
	h.ledger.wrote(again.Label, again.ID, again.Email, nil)
	h.ledger.wrote(kept.Label, kept.ID, gone, nil)
	kept.Label = "upserted"
	must.OK(h, p.db.Clauses(clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"label"})}).Create(&kept).Error)
	h.ledger.wrote(kept.Label, kept.ID, kept.Email, nil)
	must.Be(h, p.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&User{Label: "rival", Email: kept.Email, PlanID: 1}).Error, gorm.ErrDuplicatedKey)
}

// upsertInOldTransaction has vtgate meet a router's row whose entry the transaction's snapshot lacks.
func (h *handover) upsertInOldTransaction(p, router *process) {
	h.writing.Lock()
	defer h.writing.Unlock()
	setLabel := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"label"})}
	tx := p.db.Begin()
	defer tx.Rollback()
	must.OK(h, tx.Clauses(setLabel).Create(&User{ID: 1, Label: "rolled back", Email: "old1@example.com", PlanID: 1}).Error)
	late := User{Label: "late", Email: "late@example.com", PlanID: 1}
	must.OK(h, router.db.Create(&late).Error)
	h.ledger.wrote(late.Label, late.ID, late.Email, nil)
	late.Label = "dropped"
	must.Fail(h, tx.Clauses(setLabel).Create(&late).Error, "vtgate has dropped")
}

// race waits until each of some processes has been beaten to an address, and all of them so many times.
func (h *handover) race(times int64, rivals ...*process) {
	h.Helper()
	before := make([]int64, len(rivals))
	for i, p := range rivals {
		before[i] = p.beaten.Load()
	}
	must.Eventually(h, "races for addresses", func() bool {
		each, all := true, int64(0)
		for i, p := range rivals {
			each, all = each && p.beaten.Load() > before[i], all+p.beaten.Load()-before[i]
		}
		return each && all >= times
	})
	h.check()
}

// check lets each process write some more. Then it holds the writers, and compares the databases, and what each process finds, with the ledger.
func (h *handover) check() {
	h.Helper()
	for _, p := range h.running {
		before := p.written.Load()
		must.Eventually(h, p.name+" to write", func() bool { return p.written.Load() > before+15 })
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	stored := readRows(h, h.home, h.shards)
	faults := h.ledger.faults(stored, len(h.shards))
	must.True(h, len(faults) == 0, "%d faults:\n%s", len(faults), strings.Join(faults[:min(len(faults), 20)], "\n"))

	const plans = "SELECT CONCAT(id, label) FROM plans ORDER BY id"
	for _, shard := range h.shards {
		must.Eventually(h, "the copies of plans", func() bool {
			return slices.Equal(testdb.Column[string](h, shard, plans), testdb.Column[string](h, h.home, plans))
		})
	}
	for _, p := range h.running {
		h.findsAll(p, stored)
	}
	h.Logf("%d rows on %d shards are as the ledger has them", len(stored), len(h.shards))
}

// findsAll looks each user up by its address, and each note by its own ID.
func (h *handover) findsAll(p *process, stored []storedRow) {
	h.Helper()
	var emails []string
	var notes []sqltype.ID
	for _, r := range stored {
		switch r.table {
		case "users":
			emails = append(emails, r.value)
		case "notes":
			notes = append(notes, r.id)
		}
	}
	for some := range slices.Chunk(emails, 400) {
		var users []User
		must.OK(h, p.db.Find(&users, "email IN ?", some).Error)
		must.True(h, len(users) == len(some), "%s finds %d of the users %q", p.name, len(users), some)
	}
	var user User
	must.OK(h, p.db.Joins("Plan").Take(&user, 7).Error)
	must.True(h, user.Plan != nil && user.Plan.Label == "free", "%s finds no plan for %+v", p.name, user)
	must.OK(h, p.db.Scopes(gormflake.AllShards).First(&User{}).Error) // vtgate has to know the columns for this
	var found int64
	must.OK(h, p.db.Scopes(gormflake.AllShards).Model(&Note{}).Where("id IN ?", notes).Count(&found).Error)
	must.Equal(h, int(found), len(notes))
}

// noticesDamage shows that the ledger can fail. It does each kind of damage in MySQL, behind Vitess's back.
func (h *handover) noticesDamage() {
	h.writing.Lock()
	defer h.writing.Unlock()
	testdb.Exec(h, h.shards[1], "DELETE FROM notes WHERE label = 'old note 1'", "INSERT INTO users (id, label, email) VALUES (4, 'old user 4', 'old4@example.com')",
		"DELETE FROM notes WHERE label LIKE '% welcome' LIMIT 1")
	must.Contain(h, strings.Join(h.ledger.faults(readRows(h, h.home, h.shards), len(h.shards)), "\n"), "lost: old note 1 ", "misplaced:", "repeated:", "duplicated:", "extra:", "half:")
}
