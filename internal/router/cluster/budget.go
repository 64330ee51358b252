package cluster

import (
	"fmt"
	"log/slog"
)

// A transaction takes its databases in one order, so a batch for all of them needs only one connection to each. More writers then
// wait their turn at the first pool that is full.

// checkBudget refuses one that leaves a database no connection, or the home only one. Leases and records are written there too.
func checkBudget(budget int, s *Snapshot) error {
	if needed := len(s.Databases()) + 1; budget != 0 && budget < needed {
		return fmt.Errorf("gormflake: a budget of %d connections is too small for %d databases: it has to be at least %d", budget, needed-1, needed)
	}
	return nil
}

// shareBudget gives each pool an equal part, and the home database's what is left. Those of retired databases keep no idle connection.
func (c *Cluster) shareBudget(s *Snapshot, before []*Database) {
	if c.budget == 0 {
		return
	}
	if err := checkBudget(c.budget, s); err != nil { // a move cannot be refused
		slog.Warn("gormflake: the connection budget is exceeded", "error", err)
	}
	for _, d := range before {
		if d != s.Home && !s.IsShard(d) {
			d.Pool.SetMaxIdleConns(0)
		}
	}
	share := max(1, (c.budget-1)/len(s.Databases()))
	for _, d := range s.Copies() {
		d.Pool.SetMaxOpenConns(share)
	}
	s.Home.Pool.SetMaxOpenConns(max(2, c.budget-share*len(s.Copies())))
}
