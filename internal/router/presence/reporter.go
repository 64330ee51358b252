package presence

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/gormflake/gormflake/internal/abandon"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
)

const (
	// startWait is how long a start waits for its first report, and refusalWait how long a statement waits for its refusal's note.
	startWait   = 5 * time.Second
	refusalWait = time.Second
	// maxRefusals bounds the notes of one process, and renewRefusals keeps them from being cleaned while it runs.
	maxRefusals   = 500
	renewRefusals = 24 * time.Hour
	// deniedFor is how long an account that may not write does not try.
	deniedFor = time.Minute
)

// A Reporter writes the notes of one process. Whatever fails is left to the next report, and never fails the application.
type Reporter struct {
	home    *cluster.Database
	cluster *cluster.Cluster // nil without a router

	reporting   sync.Mutex // guards the next three
	self        Process
	trial       *trial
	hasReported bool

	mu     sync.Mutex
	name   string                  // of its note, or "" before Begin
	read   map[string]cluster.Note // by the last Read, until Report has used them
	denied time.Time
	// refusals says when each was written.
	refusals map[Refusal]time.Time
}

// NewReporter returns that of a process with a router, which has given its options.
func NewReporter(c *cluster.Cluster, self Process) *Reporter {
	if self.Mode = Listed; c.Follows() {
		self.Mode = Following
	}
	return newReporter(c.Snapshot().Home, c, self)
}

func newReporter(home *cluster.Database, c *cluster.Cluster, self Process) *Reporter {
	self.Program, self.Build = program()
	return &Reporter{home: home, cluster: c, self: self, trial: new(trial), refusals: map[Refusal]time.Time{}}
}

// ReportHandover reports for a process that has no router and so no timer, until stop is called or the pool is closed.
func ReportHandover(ctx context.Context, pool *sql.DB) (stop func(), err error) {
	home, err := cluster.Connect(ctx, pool, placement.HomeName)
	if err != nil {
		return nil, err
	}
	r := newReporter(home, nil, Process{Mode: Handover})
	r.Begin(ctx)
	running, stop := context.WithCancel(context.Background())
	go func() {
		for !db.Closed(pool) {
			select {
			case <-running.Done():
				return
			case <-time.After(renewAfter):
			}
			limited, cancel := context.WithTimeout(running, renewAfter)
			r.ReadAndReport(limited)
			cancel()
		}
	}()
	return stop, nil
}

// Begin makes the first report, for a process that may not live until the next.
func (r *Reporter) Begin(ctx context.Context) {
	r.name, _ = noteOf(processPrefix, r.self)
	within(ctx, startWait, r.ReadAndReport)
}

func within(ctx context.Context, limit time.Duration, work func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, _ = abandon.Call(ctx, func() (struct{}, error) {
		work(ctx)
		return struct{}{}, nil
	})
}

// ReadAndReport is for a process that has no other note to read.
func (r *Reporter) ReadAndReport(ctx context.Context) {
	if !r.isDenied() {
		_, err := r.Read(ctx)
		r.noteFailure(err)
		r.Report(ctx)
	}
}

// Read gets the notes that the next Report goes by. It returns those of some more names, so that one statement does for all.
func (r *Reporter) Read(ctx context.Context, more ...string) (map[string]cluster.Note, error) {
	r.mu.Lock()
	name := r.name
	r.mu.Unlock()
	notes, err := r.home.On(nil).NotesNamed(ctx, append(more, name, targetsNote)...)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.read = notes
	}
	return notes, err
}

// Report tries the targets of a move if the mover asks for that, and writes the notes that are missing or old.
func (r *Reporter) Report(ctx context.Context) {
	if !r.reporting.TryLock() {
		return
	}
	defer r.reporting.Unlock()
	r.mu.Lock()
	notes, hasRefusals := r.read, len(r.refusals) > 0
	r.read = nil
	r.mu.Unlock()
	if notes == nil || r.isDenied() {
		return
	}
	if asked := notes[targetsNote]; !asked.Written.Equal(r.trial.asked) {
		r.trial = newTrial(asked, r.trial.hasPools || r.trial.To != nil)
	}
	moving := r.cluster != nil && r.trial.Next.Generation > r.cluster.Snapshot().Generation()
	if r.self.Unusable = nil; moving && r.cluster.Follows() {
		r.self.Unusable = r.trial.unusable(ctx, r.cluster)
	}
	if r.self.Asked = 0; r.self.Unusable != nil {
		r.self.Asked = r.trial.asked.UnixMicro()
	}
	name, body := noteOf(processPrefix, r.self)
	r.mu.Lock()
	r.name = name
	r.mu.Unlock()

	// On SQLite a write fails another connection's transaction that has read and not yet written. So there, a note is renewed only
	// while it matters.
	own, matters := notes[name], r.home.Dialect != db.SQLite || moving || !r.hasReported || hasRefusals && r.isQuiet()
	r.hasReported = true
	if isNew := own.Written.IsZero(); matters && (isNew || own.Age.Abs() >= renewAfter) {
		home := r.home.On(nil)
		err := home.SetNote(ctx, name, body)
		for _, prefix := range []string{processPrefix, refusalPrefix} {
			if err == nil && isNew { // only then has the table grown
				err = home.DeleteNotes(ctx, prefix, keptFor)
			}
		}
		r.noteFailure(err)
	}
	if moving || r.isQuiet() {
		r.writeRefusals(ctx)
	}
}

// isQuiet reports whether a write would meet none of this process's transactions on SQLite.
func (r *Reporter) isQuiet() bool {
	return r.home.Dialect != db.SQLite || r.home.Pool.Stats().InUse == 0
}

// Refused notes a statement that a rehearsal has let pass. It does so at once if it can, since the process may be about to end.
func (r *Reporter) Refused(ctx context.Context, caller, shape string) {
	_, build := program()
	r.mu.Lock()
	adds := r.name != "" && len(r.refusals) < maxRefusals
	if adds {
		r.refusals[Refusal{build, caller, shape}] = time.Time{}
	}
	r.mu.Unlock()
	if adds && r.isQuiet() {
		r.Flush(context.WithoutCancel(ctx))
	}
}

// Flush writes the refusals that have had to wait.
func (r *Reporter) Flush(ctx context.Context) { within(ctx, refusalWait, r.writeRefusals) }

func (r *Reporter) writeRefusals(ctx context.Context) {
	var due []Refusal
	r.mu.Lock()
	for refusal, written := range r.refusals {
		if time.Since(written) > renewRefusals {
			due = append(due, refusal)
		}
	}
	r.mu.Unlock()
	for _, refusal := range due {
		name, body := noteOf(refusalPrefix, refusal)
		if r.isDenied() || r.noteFailure(r.home.On(nil).SetNote(ctx, name, body)) {
			return
		}
		r.mu.Lock()
		r.refusals[refusal] = time.Now()
		r.mu.Unlock()
	}
}

// noteFailure reports whether there is one.
func (r *Reporter) noteFailure(err error) bool {
	if db.IsDenied(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.denied = time.Now()
	}
	return err != nil
}

func (r *Reporter) isDenied() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.denied) < deniedFor
}
