package committest

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A script is the statements of a write that meets no fault.
type script []step

// rehearse learns them from the second write, since the first also fills caches.
func (s *site) rehearse(w *writer, kind workload) script {
	s.Helper()
	var r report
	for done, tries := 0, 0; done < 2; tries++ {
		must.True(s, tries < 6, "%s fails with no fault: %s", kind, r.Error)
		next := s.newWrite(kind)
		r = w.send(order{Write: next})
		must.Equal(s, r.Leak, "")
		if s.tell(next, r.Outcome); r.Outcome == acknowledged {
			done++
		}
	}
	must.True(s, !s.hasPrepared(), "a writer that met no fault has left its branches to the resolvers")
	// Only a slow commit has to keep its sessions alive.
	return slices.DeleteFunc(r.Steps, func(one step) bool { return one.Statement == "SELECT " })
}

func (steps script) last(t *testing.T, what string, is func(step) bool) step {
	t.Helper()
	for _, one := range slices.Backward(steps) {
		if is(one) {
			return one
		}
	}
	t.Fatalf("the write has no %s: %+v", what, steps)
	return step{}
}

// decision returns the commit that decides the whole transaction.
func (steps script) decision(t *testing.T) step {
	t.Helper()
	decider := steps.last(t, "decision row", func(s step) bool { return strings.Contains(s.Statement, "INTO gormflake_decisions") }).Database
	return steps.last(t, "deciding commit", func(s step) bool { return s.Database == decider && strings.Contains(s.Statement, "COMMIT") })
}

// decisive returns the faults around the decision, at which every branch is prepared.
func (steps script) decisive(t *testing.T) []fault {
	at := steps.decision(t)
	return []fault{
		{Mishap: kill, Step: at}, {Mishap: kill, Step: at, After: true},
		{Mishap: lose, Step: at}, {Mishap: lose, Step: at, After: true}, {Mishap: straggle, Step: at},
	}
}

// everywhere returns some mishaps at each statement of the commit. A context also ends at each earlier one.
func (steps script) everywhere(mishaps ...mishap) (faults []fault) {
	for _, m := range mishaps {
		for _, at := range steps {
			if at.Phase == working && m != cancel {
				continue
			}
			if m != delay {
				faults = append(faults, fault{Mishap: m, Step: at})
			}
			if m != straggle {
				faults = append(faults, fault{Mishap: m, Step: at, After: true})
			}
		}
	}
	return faults
}

// strike starts a write, and returns when the fault strikes it. On a busy machine a write can fail before it gets there.
func (s *site) strike(w *writer, kind workload, f fault) write {
	s.Helper()
	var r report
	for range 5 {
		next := s.newWrite(kind)
		if r = w.send(order{next, f}); r.Outcome == "" {
			count(figures.faults, f.Mishap)
			return next
		}
		s.tell(next, r.Outcome)
	}
	s.Fatalf("%v: the write never gets there: %+v", f, r)
	return write{}
}

// finish waits for the end of a write that has been struck.
func (s *site) finish(w *writer, struck write, f fault) {
	s.Helper()
	r := w.receive()
	s.tell(struck, r.Outcome)
	must.True(s, r.Leak == "", "%v: %s", f, r.Leak)
	must.True(s, (r.Outcome == died) == (f.Mishap == kill), "%v: the outcome is %q: %s", f, r.Outcome, r.Error)
}

// try has each fault strike a write, while a survivor wants the same rows.
func (s *site) try(w *writer, survivor *app, kind workload, faults ...fault) {
	s.Helper()
	for _, f := range faults {
		struck := s.strike(w, kind, f)
		if f.Mishap == kill || f.Mishap == pause && f.Step.Phase == preparing {
			s.contend(survivor, struck)
			s.settle()
			s.finish(w, struck, f)
		} else {
			s.finish(w, struck, f)
			s.contend(survivor, struck)
		}
		s.check(f, kind)
	}
}

func TestFaultAtEachStep(t *testing.T) {
	eachServer(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		var group sync.WaitGroup
		defer group.Wait()
		for i, kind := range workloads {
			for j, f := range fronts {
				// The short form gives each server every workload and both fronts, and each workload both fronts.
				turn := i + j + slices.Index(testdb.Remote, server)
				if !long && turn%2 == 1 {
					continue
				}
				together(t, &group, string(kind)+"/"+string(f), func(t *testing.T) {
					s := newSite(t, server)
					w, survivor := s.writer(f), s.survivor(fronts[1-j])
					steps := s.rehearse(w, kind)
					faults := steps.everywhere(cancel, lose, straggle, delay, pause, kill)
					if !long {
						faults = append(steps.decisive(t), fault{Mishap: []mishap{pause, pause, delay}[i%3], Step: steps.decision(t), After: i%2 == 1})
					}
					if !long && kind == transfer {
						faults = append(steps.everywhere(cancel), faults...)
					}
					s.try(w, survivor, kind, faults...)
				})
			}
		}
	})
}

func TestPlantedBugsAreCaught(t *testing.T) {
	eachServer(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server)
		w := s.writer(sqlFront)
		kinds := workloads
		if !long {
			kinds = kinds[:1]
		}
		s.survivor(sqlFront)
		// With no decision row, the survivor rolls back the branches of a transaction that has committed.
		for _, kind := range kinds {
			f := fault{Mishap: kill, Step: s.rehearse(w, kind).decision(t), After: true, Drop: "INTO gormflake_decisions"}
			s.finish(w, s.strike(w, kind, f), f)
			s.settle()
			must.Fail(t, s.audit(kind), "is torn")
		}
		if server.IsMySQL() {
			must.Contain(t, w.send(order{s.newWrite(batch), fault{Drop: "SET wait_timeout"}}).Leak, "has gone back to its pool")
		}
	})
}
