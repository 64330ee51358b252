package committest

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// A mishap is what goes wrong at a statement.
type mishap string

const (
	kill  mishap = "kill"
	pause mishap = "pause"
	// lose breaks the connection.
	lose mishap = "lose"
	// straggle breaks it for the client, and the statement still reaches the server later.
	straggle mishap = "straggle"
	// delay holds one connection up for longer than its server waits.
	delay  mishap = "delay"
	cancel mishap = "cancel"
	// crash kills a server. No trap does that.
	crash mishap = "crash"
)

// A phase is how far a write has come.
type phase int

const (
	working phase = iota
	committing
	// preparing lasts to the end. From here on a paused writer has to lose its rows. Until then it keeps them, as on one database.
	preparing
)

var (
	startsCommit  = regexp.MustCompile(`\bwait_timeout|idle_in_transaction|INTO gormflake_decisions|^` + driverCommit)
	startsPrepare = regexp.MustCompile(`INTO gormflake_branches|\bPREPARE\b`)
	particulars   = regexp.MustCompile(`'[^']*'|\d+`)
)

// A step is one statement of a write. Its name is the same in every run, though databases work in parallel.
type step struct {
	Database, Statement string
	Repeat              int
	Phase               phase
}

// A fault strikes once, before a statement is sent or after its reply has come.
type fault struct {
	Mishap mishap
	After  bool
	// Step is where. Without one, it is the Nth statement of the commit.
	Step step
	Nth  int
	// Drop matches statements that the trap only pretends to send, to plant a bug.
	Drop string
}

func (f fault) String() string {
	return fmt.Sprintf("%s %s %q in %s", f.Mishap, map[bool]string{false: "before", true: "after"}[f.After], f.Step.Statement, f.Step.Database)
}

// A run is one write under a trap.
type run struct {
	fault    fault
	cancel   context.CancelFunc
	announce func()

	mu       sync.Mutex
	phase    phase
	steps    []step
	inCommit int
	struck   bool
	// stragglers is held for reading by a statement that is still on its way.
	stragglers sync.RWMutex
}

// note adds a step, and reports whether the fault strikes there.
func (r *run) note(database, statement string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if startsPrepare.MatchString(statement) {
		r.phase = preparing
	} else if r.phase == working && startsCommit.MatchString(statement) {
		r.phase = committing
	}
	s := step{Database: database, Statement: particulars.ReplaceAllString(statement, ""), Phase: r.phase}
	for _, earlier := range r.steps {
		if earlier.Database == s.Database && earlier.Statement == s.Statement && earlier.Phase == s.Phase {
			s.Repeat++
		}
	}
	r.steps = append(r.steps, s)
	if r.phase != working {
		r.inCommit++
	}
	strikes := !r.struck && (s == r.fault.Step || r.fault.Nth > 0 && r.inCommit == r.fault.Nth)
	r.struck = r.struck || strikes
	return strikes
}

// pass sends a statement, or does to it what the fault says.
func (r *run) pass(ctx context.Context, c *trapConn, statement string, send func(context.Context) error) (err error) {
	if r.fault.Drop != "" && strings.Contains(statement, r.fault.Drop) {
		return nil
	}
	if strings.Contains(statement, "gormflake resolver") || !r.note(c.name, statement) {
		return send(ctx)
	}
	if r.fault.After {
		err = send(ctx)
	}
	r.announce()
	switch r.fault.Mishap {
	case kill:
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // the test sees if it has not
		select {}
	case pause:
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // as above
		time.Sleep(20 * time.Millisecond)              // the signal takes a moment
	case delay:
		time.Sleep(db.IdleLimit + 500*time.Millisecond)
	case cancel:
		r.cancel()
		time.Sleep(time.Millisecond) // for those who watch the context
	case lose:
		c.lost = true
		_ = c.fullConn.Close()
		return io.ErrUnexpectedEOF
	case straggle:
		c.lost = true
		r.stragglers.RLock()
		time.AfterFunc(300*time.Millisecond, func() {
			defer r.stragglers.RUnlock()
			ctx, stop := context.WithTimeout(context.Background(), patience)
			defer stop()
			_ = send(ctx) // nobody hears the reply
			_ = c.fullConn.Close()
		})
		return io.ErrUnexpectedEOF
	}
	if r.fault.After {
		return err
	}
	return send(ctx)
}
