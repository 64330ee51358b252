package committest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/child"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/shard/shardsql"
)

// An outcome is what a writer has been told.
type outcome string

const (
	acknowledged outcome = "acknowledged"
	// conflicted is a failure after which an application tries again.
	conflicted outcome = "conflicted"
	failed     outcome = "failed"
	unknown    outcome = "unknown"
	// died is of a writer that was told nothing.
	died outcome = "died"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return acknowledged
	case db.IsConflict(err):
		return conflicted
	case errors.Is(err, shardsql.ErrOutcomeUnknown):
		return unknown
	}
	return failed
}

// An order is a line of a writer's input.
type order struct {
	Write write
	Fault fault
}

// A report is a line of its output. One with no outcome says that the fault is about to strike.
type report struct {
	Outcome     outcome
	Error, Leak string
	Steps       []step
}

// writerProcess does one write after another, until its input ends.
func writerProcess(args []string) error {
	var c config
	if err := json.Unmarshal([]byte(args[0]), &c); err != nil {
		return err
	}
	a, err := openApp(context.Background(), c)
	if err != nil {
		return err
	}
	orders, reports := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for o := (order{}); orders.Decode(&o) == nil; o = (order{}) {
		ctx, stop := context.WithCancel(context.Background())
		r := &run{fault: o.Fault, cancel: stop, announce: func() { _ = reports.Encode(report{}) }}
		a.run.Store(r)
		err := a.do(ctx, o.Write)
		a.run.Store(nil)
		stop()
		r.stragglers.Lock()
		r.mu.Lock()
		done := report{Outcome: outcomeOf(err), Error: fmt.Sprint(err), Steps: r.steps}
		r.struck = true // a rollback may still be under way
		r.mu.Unlock()
		r.stragglers.Unlock()
		if leak := a.leak.Swap(nil); leak != nil {
			done.Leak = *leak
		}
		if err := reports.Encode(done); err != nil {
			return err
		}
	}
	return nil
}

// A writer is the test's end of such a process. It starts a new one when it needs to.
type writer struct {
	t      *testing.T
	config config

	cmd     *exec.Cmd
	orders  *json.Encoder
	reports chan report
	log     bytes.Buffer
}

func (s *site) writer(f front) *writer {
	w := &writer{t: s.T, config: s.config}
	w.config.Front = f
	s.Cleanup(w.stop)
	return w
}

func (w *writer) start() {
	w.log.Reset()
	cmd := child.Command(w.t, "writer", string(must.Get(json.Marshal(w.config))(w.t)))
	cmd.Stderr = &w.log
	w.orders, w.reports = json.NewEncoder(must.Get(cmd.StdinPipe())(w.t)), make(chan report, 2)
	lines, reports := json.NewDecoder(must.Get(cmd.StdoutPipe())(w.t)), w.reports
	must.OK(w.t, cmd.Start())
	w.cmd = cmd
	go func() {
		defer close(reports)
		for r := (report{}); lines.Decode(&r) == nil; r = (report{}) {
			reports <- r
		}
	}()
}

func (w *writer) stop() {
	if w.cmd != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		w.cmd = nil
	}
}

// send gives an order, and returns the first report.
func (w *writer) send(o order) report {
	if w.cmd == nil {
		w.start()
	}
	_ = w.orders.Encode(o) // the report says if it has died
	return w.receive()
}

// receive returns the next report, and wakes a process that has paused itself.
func (w *writer) receive() report {
	wake, deadline := time.NewTicker(50*time.Millisecond), time.After(2*patience)
	defer wake.Stop()
	for hung := false; ; {
		select {
		case r, alive := <-w.reports:
			if alive {
				return r
			}
			w.stop()
			if log := w.log.String(); hung || bytes.Contains(w.log.Bytes(), []byte("goroutine ")) {
				w.t.Errorf("the writer has hung or crashed:\n%s", log)
			}
			return report{Outcome: died, Error: w.log.String()}
		case <-wake.C:
			_ = w.cmd.Process.Signal(syscall.SIGCONT)
		case <-deadline:
			hung = true
			_ = w.cmd.Process.Signal(syscall.SIGQUIT) // which prints its goroutines
		}
	}
}
