package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const (
	// answerWait bounds a statement of a watch, and the application's function.
	answerWait = 5 * time.Second
	// startWait is how long reads wait for a new watch to find a replica.
	startWait = 250 * time.Millisecond
	// lastPause is the longest between two calls of the application's function, each of which may leave pools behind.
	lastPause = 30 * time.Second
	// warnAfter is how long a trouble lasts before it is logged.
	warnAfter = 10 * time.Second
)

// A watch follows the replicas of one database at one period.
type watch struct {
	primary *cluster.Database
	period  time.Duration
	note    string
	words   words
	servers atomic.Pointer[[]*Server] // nil until they have been opened
	// starting ends when a replica has been found fresh, or there is no point in waiting for that any more.
	starting context.Context
	started  func()
}

func newWatch(primary *cluster.Database, period time.Duration) *watch {
	w := &watch{primary: primary, period: period, note: "lag:" + strconv.FormatInt(period.Milliseconds(), 10)}
	w.starting, w.started = context.WithTimeout(context.Background(), startWait)
	return w
}

// run returns when the set is closed, or the database is no longer in use.
func (w *watch) run(s *Set) {
	ctx, cancel := context.WithCancel(s.running)
	var probes sync.WaitGroup
	defer probes.Wait()
	defer cancel()
	defer w.started()

	var servers []*Server
	for pause := time.Second; ; pause = min(2*pause, lastPause) {
		if ctx.Err() != nil || !s.isInUse(w.primary) {
			return
		}
		replicas, err := s.replicasOf(w.primary)
		for _, d := range replicas {
			servers = append(servers, &Server{Database: d})
		}
		if err == nil {
			break
		}
		w.started()
		slog.WarnContext(ctx, "gormflake: reads go to the primary, since its replicas could not be opened", "database", w.primary.Name, "error", err)
		sleep(ctx, pause)
	}
	w.servers.Store(&servers)
	if servers == nil {
		w.started()
	}
	for _, server := range servers {
		probes.Go(func() { server.follow(ctx, w) })
	}
	var failing trouble
	for s.isInUse(w.primary) {
		if servers != nil {
			if err := w.look(ctx); failing.isNews(err) {
				slog.WarnContext(ctx, "gormflake: reads go to the primary, since the replicas' lag cannot be measured. That takes the right to read and write "+cluster.NotesTable,
					"database", w.primary.Name, "error", err)
			}
		}
		if !sleep(ctx, w.period) {
			return
		}
	}
}

// look reads the primary's note, and writes a new word unless somebody else has.
func (w *watch) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	a, sent := w.primary.On(nil), time.Now()
	notes, err := abandon.Call(ctx, func() (map[string]cluster.Note, error) { return a.NotesNamed(ctx, w.note) })
	old := notes[w.note]
	if err != nil || w.words.saw(old.Body, sent) {
		return err
	}
	body, sent := rand.Text()+" "+newest(old.Body), time.Now()
	written, err := abandon.Call(ctx, func() (bool, error) { return a.PutNote(ctx, old, body) })
	if written {
		w.words.wrote(body, sent)
	}
	return err
}

// awaitStart lets a program's first read go to a replica too. It leaves the read most of its time.
func (w *watch) awaitStart(ctx context.Context) {
	if w.starting.Err() != nil {
		return
	}
	wait := startWait
	if deadline, limited := ctx.Deadline(); limited {
		wait = time.Until(deadline) / 4
	}
	select {
	case <-w.starting.Done():
	case <-ctx.Done():
	case <-time.After(wait):
	}
}

// sleep is false if the context has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A trouble is a run of failures.
type trouble struct {
	since  time.Time
	logged bool
}

// isNews is told of each outcome, and is true once for a run of failures that has lasted.
func (t *trouble) isNews(err error) bool {
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		*t = trouble{}
	case t.since.IsZero():
		t.since = time.Now()
	case !t.logged && time.Since(t.since) >= warnAfter:
		t.logged = true
		return true
	}
	return false
}
