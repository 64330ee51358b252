package reshard_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

// This file is an application that knows what its databases should have. Each worker is the only one to touch its authors, so
// it can check every answer against the writes that were acknowledged to it.

// addresses are the databases by name, as a child process is given them.
type addresses map[string]testdb.Database

func (a addresses) open(_ context.Context, name string) (*sql.DB, error) {
	pool, err := sql.Open(a[name].Server.Driver(), a[name].DSN)
	if err == nil {
		pool.SetMaxIdleConns(8)
	}
	return pool, err
}

// A report is what an application has seen.
type report struct {
	Writes, Reads int
	// Errors counts the documented ones, by kind. Wrong has every other, and every wrong answer.
	Errors map[string]int
	Wrong  []string
	// Authors and Posts are what it has left in the databases. Each post has one comment.
	Authors, Posts int64
}

// A state is what is true of one author. The zero one is that of an author that does not exist.
type state struct{ version, posts int }

type worker struct {
	db   *gorm.DB
	ids  *snowflake.Generator
	name string
	// plugin is true on the GORM front, which fills IDs and saves associations.
	plugin bool
	random *rand.Rand

	known  map[sqltype.ID]state
	report report
}

// application runs workers on one front until its input ends. A line there makes them rest until the next. Its arguments are the front, a node and the addresses.
func application(args []string) error {
	var databases addresses
	node, err := strconv.ParseInt(args[1], 10, 64)
	if err = errors.Join(err, json.Unmarshal([]byte(args[2]), &databases)); err != nil {
		return err
	}
	ids, err := snowflake.New(node)
	if err != nil {
		return err
	}
	db, err := connect(args[0] == "gorm", false, databases["home"].Server, databases.open, ids)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var working sync.RWMutex
	workers := make([]worker, 2)
	for i := range workers {
		workers[i] = worker{db, ids, fmt.Sprint(node, "/", i), args[0] == "gorm", rand.New(rand.NewPCG(uint64(node), uint64(i))), map[sqltype.ID]state{}, report{Errors: map[string]int{}}}
		running.Go(func() { workers[i].run(ctx, &working) })
	}
	fmt.Println("started")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		working.Lock()
		fmt.Println("resting")
		lines.Scan()
		working.Unlock()
	}
	stop()
	running.Wait()
	total := report{Errors: map[string]int{}}
	for _, w := range workers {
		total.add(w.report)
	}
	return json.NewEncoder(os.Stdout).Encode(total)
}

func (r *report) add(other report) {
	r.Writes, r.Reads, r.Authors, r.Posts = r.Writes+other.Writes, r.Reads+other.Reads, r.Authors+other.Authors, r.Posts+other.Posts
	r.Wrong = append(r.Wrong, other.Wrong[:min(len(other.Wrong), 5)]...)
	for kind, n := range other.Errors {
		r.Errors[kind] += n
	}
}

// connect starts one front. Only partial commits go in a fixed order, and SQLite has no others.
func connect(plugin, partial bool, server testdb.Server, open func(context.Context, string) (*sql.DB, error), ids *snowflake.Generator) (*gorm.DB, error) {
	ctx := context.Background()
	sqlOptions := []shardsql.Option{shardsql.WithDatabases(open)}
	gormOptions := []gormflake.Option{gormflake.WithGenerator(ids), gormflake.WithDatabases(open), gormflake.WithAllShards()}
	if partial || server == testdb.SQLite {
		sqlOptions, gormOptions = append(sqlOptions, shardsql.WithPartialCommits()), append(gormOptions, gormflake.WithPartialCommits())
	}
	pool, err := open(ctx, "home")
	if err == nil && !plugin {
		pool, err = shardsql.Open(ctx, pool, sqlOptions...)
	}
	if err != nil {
		return nil, err
	}
	db, err := gorm.Open(gormtest.Dialector(server, pool), &gorm.Config{Logger: logger.Discard, SkipDefaultTransaction: !plugin})
	if err != nil || !plugin {
		return db.WithContext(shardsql.AllShards(ctx)), err
	}
	return db, db.Use(gormflake.New(gormOptions...))
}

func (w *worker) run(ctx context.Context, working *sync.RWMutex) {
	for ctx.Err() == nil && w.report.Wrong == nil {
		working.RLock()
		some := slices.Sorted(maps.Keys(w.known))
		w.random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
		switch n := w.random.IntN(10); {
		case len(some) < 20:
			w.create()
		case n < 2:
			w.update(some[:1])
		case n < 4:
			w.update(some[:5])
		case n < 6:
			w.post(some[0])
		case n < 7:
			w.write(map[sqltype.ID]state{some[0]: {}}, func() error { return w.affecting(1, w.db.Delete(&Author{ID: some[0]})) })
		default:
			w.check(nil)
		}
		working.RUnlock()
		time.Sleep(3 * time.Millisecond)
	}
	w.check(nil)
	for _, s := range w.known {
		w.report.Authors, w.report.Posts = w.report.Authors+1, w.report.Posts+int64(s.posts)
	}
}

func (w *worker) idNear(key sqltype.ID) sqltype.ID {
	id, err := w.ids.NextIn(shard.Slot(key))
	w.saw(err)
	return id
}

func (w *worker) create() {
	list, next := make([]Author, 4), map[sqltype.ID]state{}
	for i := range list {
		list[i] = Author{ID: w.idNear(sqltype.ID(w.random.IntN(shard.Slots))), Name: w.name, Version: 1}
		next[list[i].ID] = state{version: 1}
		if w.plugin {
			list[i].Posts, next[list[i].ID] = []Post{{Comments: []Comment{{}}}}, state{1, 1}
		}
	}
	w.write(next, func() error { return w.db.Create(&list).Error })
}

func (w *worker) update(ids []sqltype.ID) {
	next := map[sqltype.ID]state{}
	for _, id := range ids {
		next[id] = state{w.known[id].version + 1, w.known[id].posts}
	}
	w.write(next, func() error {
		return w.affecting(len(ids), w.db.Model(&Author{}).Where("id IN ?", ids).Update("version", gorm.Expr("version + 1")))
	})
}

func (w *worker) post(author sqltype.ID) {
	p, was := Post{ID: w.idNear(author), AuthorID: author}, w.known[author]
	w.write(map[sqltype.ID]state{author: {was.version + 1, was.posts + 1}}, func() error {
		return w.db.Transaction(func(tx *gorm.DB) error {
			if err := w.affecting(1, tx.Model(&Author{ID: author}).Update("version", was.version+1)); err != nil {
				return err
			}
			if err := tx.Create(&p).Error; err != nil {
				return err
			}
			return tx.Create(&Comment{ID: w.idNear(author), PostID: p.ID}).Error
		})
	})
}

func (w *worker) affecting(want int, result *gorm.DB) error {
	if result.Error == nil && result.RowsAffected != int64(want) {
		return fmt.Errorf("a write has changed %d rows, and should have changed %d", result.RowsAffected, want)
	}
	return result.Error
}

// write makes a change. After a lost connection each author may have it or not, and after any other error none may.
func (w *worker) write(next map[sqltype.ID]state, do func() error) {
	switch w.saw(do()) {
	case "":
		w.report.Writes++
		maps.Copy(w.known, next)
		maps.DeleteFunc(w.known, func(_ sqltype.ID, s state) bool { return s == state{} })
	case "server down":
		time.Sleep(200 * time.Millisecond) // for a commit that is still on its way
		w.check(next)
	default:
		w.check(nil)
	}
}

// saw returns the kind of an error, or "".
func (w *worker) saw(err error) (kind string) {
	switch {
	case err == nil:
		return ""
	case db.IsConflict(err):
		kind = "deadlock"
	case db.IsUnreachable(err) || !db.IsRejection(err) && strings.Contains(err.Error(), "conn"):
		kind = "server down"
	case errors.Is(err, gormflake.ErrMoving):
		kind = "ErrMoving"
	default:
		w.report.Wrong = append(w.report.Wrong, time.Now().Format("15:04:05.000 ")+err.Error())
		return "wrong"
	}
	w.report.Errors[kind]++
	return kind
}

// check reads all of the worker's rows from every shard, until that succeeds.
func (w *worker) check(possible map[sqltype.ID]state) {
	var found []Author
	for start := time.Now(); w.saw(w.db.Preload("Posts.Comments").Find(&found, "name = ?", w.name).Error) != ""; {
		time.Sleep(50 * time.Millisecond)
		if time.Since(start) > 2*time.Minute {
			w.report.Wrong = append(w.report.Wrong, fmt.Sprint("no read has succeeded for two minutes: ", w.report.Errors))
		}
		if w.report.Wrong != nil {
			return
		}
	}
	w.report.Reads++
	got := map[sqltype.ID]state{}
	for _, a := range found {
		if got[a.ID] != (state{}) || slices.ContainsFunc(a.Posts, func(p Post) bool { return len(p.Comments) != 1 }) {
			w.report.Wrong = append(w.report.Wrong, fmt.Sprintf("the author is there twice, or has a post without its one comment: %+v", a))
		}
		got[a.ID] = state{a.Version, len(a.Posts)}
	}
	for _, id := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(w.known))) {
		if other, open := possible[id]; got[id] != w.known[id] && (!open || got[id] != other) {
			w.report.Wrong = append(w.report.Wrong, fmt.Sprintf("the author %d is %+v, and should be %+v", id, got[id], w.known[id]))
		}
	}
	w.known = got
}
