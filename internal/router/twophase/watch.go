package twophase

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const (
	// A branch is left to its writer until it is this old, or has been seen twice.
	writersTime = time.Second
	// DoubtAfter is the age from which an unfinished transaction counts as in doubt.
	DoubtAfter = 2500 * time.Millisecond
	// rowsAtOnce is how many rows one statement deletes, and maxCleaned how many decisions one pass reads from a database.
	rowsAtOnce = 500
	maxCleaned = 100_000
	// warnEvery bounds the log of a branch that cannot be finished.
	warnEvery = time.Minute
)

// A Watcher is the resolver of a running process. Package upkeep says when it works.
type Watcher struct {
	Resolver
	cluster  *cluster.Cluster
	sweeping sync.Map // of *cluster.Database

	mu sync.Mutex
	// seen has what each database's last look has left, and busy the start of each look that has not ended.
	seen   map[*cluster.Database]sight
	busy   map[*cluster.Database]time.Time
	doubt  Doubt
	warned time.Time
}

// A sight is the branches that a database had at its last answer, and whether the last look has met a fault.
type sight struct {
	open   []Branch
	failed bool
}

// Doubt says how many transactions could not be finished, and when the first of them began.
type Doubt struct {
	Count  int       `json:"count"`
	Oldest time.Time `json:"oldest"`
}

// NewWatcher returns the resolver of a process that has opened a cluster.
func NewWatcher(c *cluster.Cluster) *Watcher {
	return &Watcher{Resolver: For(c), cluster: c, seen: map[*cluster.Database]sight{}, busy: map[*cluster.Database]time.Time{}}
}

// Once looks and cleans, for a process that may not live until it has the turn.
func (w *Watcher) Once(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	w.Look(ctx).Wait()
	w.Clean(ctx, w.cluster.Snapshot())
}

// State returns what is in doubt, and whether there is a database that this process cannot reach, or a branch that it cannot finish.
func (w *Watcher) State() (doubt Doubt, failing bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, last := range w.seen {
		failing = failing || last.failed
	}
	for _, began := range w.busy {
		failing = failing || time.Since(began) > answerWait
	}
	return w.doubt, failing
}

// Rest forgets what this process has seen, and publishes what the one that looks in its place has found.
func (w *Watcher) Rest(doubt Doubt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.seen)
	w.publish(doubt)
}

func (w *Watcher) publish(doubt Doubt) {
	w.doubt = doubt
	w.cluster.Commits.SetInDoubt(doubt.Count, doubt.Oldest)
}

// Look begins to finish what dead writers have left. Each database gets a goroutine, so that none waits for a silent one.
func (w *Watcher) Look(ctx context.Context) *sync.WaitGroup {
	looks := new(sync.WaitGroup)
	databases := w.cluster.Snapshot().Databases()
	w.mu.Lock()
	defer w.mu.Unlock()
	for d := range w.seen {
		if !slices.Contains(databases, d) {
			delete(w.seen, d)
		}
	}
	for _, d := range databases {
		if w.busy[d].IsZero() && d.MayHaveBranches() {
			w.busy[d] = time.Now()
			before := w.seen[d].open
			looks.Go(func() {
				last, spent := w.look(ctx, d, before)
				w.note(d, last)
				w.sweep(ctx, d, spent)
			})
		}
	}
	return looks
}

func (w *Watcher) look(ctx context.Context, d *cluster.Database, before []Branch) (sight, []branchRow) {
	open, spent, err := w.list(ctx, d)
	if err != nil {
		d.Saw(err)
		return sight{before, true}, nil
	}
	old, finished := among(open, before), make([]bool, len(open))
	var group errgroup.Group
	group.SetLimit(4)
	for i, b := range open {
		if time.Since(b.ID.Time()) > writersTime || len(among([]Branch{b}, old)) > 0 {
			group.Go(func() (err error) {
				finished[i], err = w.resolve(ctx, b)
				return err
			})
		}
	}
	failed := group.Wait() != nil
	var left []Branch
	for i, b := range open {
		if !finished[i] {
			left = append(left, b)
		}
	}
	return sight{left, failed}, spent
}

// sweep deletes the rows of branches that have ended. The next look does not wait for it, since MariaDB can make it wait for an open one.
func (w *Watcher) sweep(ctx context.Context, d *cluster.Database, spent []branchRow) {
	if _, running := w.sweeping.LoadOrStore(d, true); running {
		return
	}
	defer w.sweeping.Delete(d)
	byPeer := map[string][]ID{}
	for _, row := range spent {
		byPeer[row.peer] = append(byPeer[row.peer], row.id)
	}
	for peer, ids := range byPeer {
		deleteRows(ctx, d, BranchesTable, "peer = "+peer+" AND ", ids)
	}
}

func (w *Watcher) resolve(ctx context.Context, b Branch) (bool, error) {
	finished, commits, err := w.Resolve(ctx, b)
	if errors.Is(err, ErrUndecided) {
		return false, nil
	}
	if finished {
		w.cluster.Commits.Resolved.Add(1)
		slog.InfoContext(ctx, "gormflake: finished a transaction that its writer had left", "transaction", b.ID, "database", b.Database.Name, "committed", commits)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && ctx.Err() == nil && time.Since(w.warned) > warnEvery {
		w.warned = time.Now()
		slog.WarnContext(ctx, "gormflake: a transaction cannot be finished yet, and its rows stay locked. If that lasts, see gormflake status", "error", err)
	}
	return finished, err
}

// note ends a look, and publishes the transactions in doubt: those that have outlasted their writer's time.
func (w *Watcher) note(d *cluster.Database, last sight) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[d] = last
	delete(w.busy, d)
	for other := range w.busy {
		if _, known := w.seen[other]; !known { // until each has had its first look, the figures of the last holder are better
			return
		}
	}
	doubted := map[ID]bool{}
	var oldest time.Time
	for _, each := range w.seen {
		for _, b := range each.open {
			if began := b.ID.Time(); time.Since(began) > DoubtAfter {
				if doubted[b.ID] = true; oldest.IsZero() || began.Before(oldest) {
					oldest = began
				}
			}
		}
	}
	w.publish(Doubt{len(doubted), oldest})
}

// Clean deletes the decision rows that no branch needs. It reads them before it lists the branches, since a row that was committed
// later may have branches that the list does not show. A row stays if one of its databases has not answered.
func (r Resolver) Clean(ctx context.Context, s *cluster.Snapshot) {
	databases := slices.DeleteFunc(slices.Clone(s.Databases()), func(d *cluster.Database) bool { return !d.MayHaveBranches() })
	decisions := make([][][]string, len(databases))
	_ = cluster.Each(databases, func(i int, d *cluster.Database) error { // one that fails has no rows to delete
		return aside(ctx, d, func(ctx context.Context, conn *sql.Conn) (err error) {
			decisions[i], err = readCommitted(ctx, conn, d.Dialect, fmt.Sprintf("SELECT id, branches FROM %s WHERE format = %d ORDER BY id DESC LIMIT %d", DecisionsTable, format, maxCleaned))
			return err
		})
	})
	if len(slices.Concat(decisions...)) == 0 {
		return
	}
	var mu sync.Mutex
	answered, needed := map[int]bool{}, map[ID]bool{}
	_ = cluster.Each(databases, func(_ int, d *cluster.Database) error { // one that fails has not answered
		open, err := r.InDoubt(ctx, d)
		mu.Lock()
		defer mu.Unlock()
		answered[d.Index] = err == nil
		for _, b := range open {
			needed[b.ID] = true
		}
		return err
	})
	unheard := func(database string) bool {
		index, err := strconv.Atoi(database)
		return err != nil || !answered[index] && !s.HasRetired(index)
	}
	_ = cluster.Each(databases, func(i int, d *cluster.Database) error { // it returns no error
		var spent []ID
		for _, row := range decisions[i] {
			if idSyntax.MatchString(row[0]) && !needed[ID(row[0])] && !slices.ContainsFunc(strings.Fields(row[1]), unheard) {
				spent = append(spent, ID(row[0]))
			}
		}
		deleteRows(ctx, d, DecisionsTable, "", spent)
		return nil
	})
}

// deleteRows leaves what it cannot delete to the next pass.
func deleteRows(ctx context.Context, d *cluster.Database, table, condition string, ids []ID) {
	from := "DELETE FROM " + table
	if d.Dialect == db.MySQL { // whose scan of a small table would wait for the rows of open transactions
		from = "DELETE t FROM " + table + " t FORCE INDEX (PRIMARY)"
	}
	slices.Sort(ids)
	for some := range slices.Chunk(ids, rowsAtOnce) {
		quoted := make([]string, len(some))
		for i, id := range some {
			quoted[i] = "'" + string(id) + "'"
		}
		statement := from + " WHERE " + condition + "id IN (" + strings.Join(quoted, ", ") + ")"
		if aside(ctx, d, func(ctx context.Context, conn *sql.Conn) error { return writeBriefly(ctx, conn, d.Dialect, statement) }) != nil {
			return
		}
	}
}
