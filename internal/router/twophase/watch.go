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
	// lookEvery is how often a process looks for branches in each database.
	lookEvery = 1500 * time.Millisecond
	// A branch is left to its writer until it is this old, or has been seen twice.
	writersTime = time.Second
	// cleanEvery is how often it deletes the decision rows that no branch needs.
	cleanEvery = 4 * lookEvery
	// rowsAtOnce is how many rows one statement deletes, and maxCleaned how many decisions one pass reads from a database.
	rowsAtOnce = 500
	maxCleaned = 100_000
	// warnEvery bounds the log of a branch that cannot be finished.
	warnEvery = time.Minute
)

// A Watcher is the resolver of a running process.
type Watcher struct {
	Resolver
	cluster *cluster.Cluster

	mu sync.Mutex
	// seen has each database's branches at its last answer, and busy the databases whose look has not ended.
	seen   map[*cluster.Database][]Branch
	busy   map[*cluster.Database]bool
	warned time.Time
}

// NewWatcher returns the resolver of a process that has opened a cluster.
func NewWatcher(c *cluster.Cluster) *Watcher {
	return &Watcher{Resolver: For(c), cluster: c, seen: map[*cluster.Database][]Branch{}, busy: map[*cluster.Database]bool{}}
}

// Once does one round of Run's work, for a process that may not live until the first.
func (w *Watcher) Once(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	w.lookEverywhere(ctx).Wait()
	w.Clean(ctx, w.cluster.Snapshot())
}

// Run finishes what dead writers have left, until the context ends or the home database's pool is closed.
func (w *Watcher) Run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := w.cluster
	go every(ctx, cleanEvery, func() {
		w.followMoves(ctx)
		w.Clean(ctx, c.Snapshot())
	})
	every(ctx, lookEvery, func() {
		if db.Closed(c.Snapshot().Home.Pool) {
			stop()
			return
		}
		w.lookEverywhere(ctx)
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// followMoves keeps an idle process looking in the right databases.
func (w *Watcher) followMoves(ctx context.Context) {
	if k := (cluster.Keeper{Cluster: w.cluster}); k.Follows() {
		_ = k.CatchUp(ctx) // the next statement meets the same fault
	}
}

// lookEverywhere gives each database a goroutine, so that none waits for a silent one.
func (w *Watcher) lookEverywhere(ctx context.Context) *sync.WaitGroup {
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
		if !w.busy[d] && d.MayHaveBranches() {
			w.busy[d] = true
			before := w.seen[d]
			looks.Go(func() { w.look(ctx, d, before) })
		}
	}
	return looks
}

func (w *Watcher) look(ctx context.Context, d *cluster.Database, before []Branch) {
	open, spent, err := w.list(ctx, d)
	if err != nil {
		w.note(d, before)
		return
	}
	old, finished := among(open, before), make([]bool, len(open))
	var group errgroup.Group
	group.SetLimit(4)
	for i, b := range open {
		if time.Since(b.ID.Time()) > writersTime || len(among([]Branch{b}, old)) > 0 {
			group.Go(func() error {
				finished[i] = w.resolve(ctx, b)
				return nil
			})
		}
	}
	_ = group.Wait() // the failures have been logged
	var left []Branch
	for i, b := range open {
		if !finished[i] {
			left = append(left, b)
		}
	}
	byPeer := map[string][]ID{}
	for _, row := range spent {
		byPeer[row.peer] = append(byPeer[row.peer], row.id)
	}
	for peer, ids := range byPeer {
		deleteRows(ctx, d, BranchesTable, "peer = "+peer+" AND ", ids)
	}
	w.note(d, left)
}

func (w *Watcher) resolve(ctx context.Context, b Branch) bool {
	finished, commits, err := w.Resolve(ctx, b)
	if finished {
		w.cluster.Commits.Resolved.Add(1)
		slog.InfoContext(ctx, "gormflake: finished a transaction that its writer had left", "transaction", b.ID, "database", b.Database.Name, "committed", commits)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && !errors.Is(err, ErrUndecided) && ctx.Err() == nil && time.Since(w.warned) > warnEvery {
		w.warned = time.Now()
		slog.WarnContext(ctx, "gormflake: a transaction cannot be finished yet, and its rows stay locked", "error", err)
	}
	return finished
}

// note ends a look, and publishes the transactions in doubt: those that have outlasted their writer's time.
func (w *Watcher) note(d *cluster.Database, open []Branch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[d] = open
	delete(w.busy, d)
	doubted := map[ID]bool{}
	var oldest time.Time
	for _, branches := range w.seen {
		for _, b := range branches {
			if began := b.ID.Time(); time.Since(began) > lookEvery+writersTime {
				if doubted[b.ID] = true; oldest.IsZero() || began.Before(oldest) {
					oldest = began
				}
			}
		}
	}
	w.cluster.Commits.SetInDoubt(len(doubted), oldest)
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
