package committest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestFullPoolsStillFreeTheRows(t *testing.T) {
	each, sizes, mishaps := eachServer, []int{1}, []mishap{kill}
	if long { // which takes the time
		each, sizes, mishaps = eachServerAlone, []int{1, 3}, []mishap{kill, pause}
	}
	each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server)
		w := s.writer(gormFront)
		for _, size := range sizes {
			s.config.PoolSize = size
			survivor := s.survivor(sqlFront)
			for i := range 2 * len(mishaps) {
				f := fault{Mishap: mishaps[i/2], Step: s.rehearse(w, transfer).decision(t), After: i%2 == 1}
				struck := s.strike(w, transfer, f)
				since := time.Now()

				// Each pool gets more statements than it has connections, and each of them wants a row of the dead writer's.
				ctx, stop := context.WithTimeout(t.Context(), patience)
				var waiters sync.WaitGroup
				for range size + 2 {
					for _, statement := range []string{
						fmt.Sprintf("UPDATE accounts SET balance = balance WHERE id = %d", struck.transfer().Payer),
						fmt.Sprintf("UPDATE accounts SET balance = balance WHERE id = %d", struck.transfer().Payee),
						fmt.Sprintf("UPDATE transfers SET serial = serial WHERE id = %d", struck.transfer().ID),
					} {
						waiters.Go(func() {
							if _, err := survivor.sql.ExecContext(ctx, statement); err != nil {
								t.Errorf("%v: %s: %v", f, statement, err)
							}
						})
					}
				}
				waiters.Wait()
				stop()
				freed(t, f, since)
				s.finish(w, struck, f)
				s.check(f, transfer)
			}
			for _, pool := range survivor.pools {
				await(t, "a pool to be within its limit", func() bool { return pool.Stats().MaxOpenConnections == size && pool.Stats().OpenConnections <= size })
			}
			survivor.close()
		}
	})
}

// leftRows counts the rows that the protocol has in some databases.
func (s *site) leftRows(table string, names ...string) int {
	return len(column[string](s, "SELECT id FROM "+table, names...))
}

func (s *site) awaitCleanUp() {
	s.Helper()
	await(s.T, "the decision and branch rows to be deleted", func() bool {
		return s.leftRows(twophase.DecisionsTable, "home", "a", "b") == 0 && (!s.server.IsMySQL() || s.leftRows(twophase.BranchesTable, "home", "a", "b") == 0)
	})
}

func TestDecisionIsKeptWhileItsBranchIsDown(t *testing.T) {
	eachServer(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		s := newSite(t, server)
		w, survivor := s.writer(sqlFront), s.survivor(gormFront)
		f := fault{Mishap: kill, Step: s.rehearse(w, batch).decision(t), After: true}
		decider, branch := f.Step.Database, map[string]string{"a": "b", "b": "a"}[f.Step.Database]
		survivor.down.Store(&branch)
		s.finish(w, s.strike(w, batch, f), f)
		needed := column[string](s, "SELECT MAX(id) FROM "+twophase.DecisionsTable, decider)[0]

		// Once a row that nothing needs has gone, the survivor has been cleaning.
		const spent = "000000000000AAAAAAAAAAAAAAAA"
		testdb.Exec(t, s.direct[decider], "INSERT INTO "+twophase.DecisionsTable+" VALUES ('"+spent+"', 1, 'abort', '')")
		await(t, "a clean-up", func() bool { return s.leftRows(twophase.DecisionsTable+" WHERE id = '"+spent+"'", decider) == 0 })
		must.Equal(t, s.leftRows(twophase.DecisionsTable+" WHERE id = '"+needed+"'", decider), 1)
		must.True(t, s.hasPrepared(), "the branch has ended, though no process could reach it")

		survivor.down.Store(nil)
		s.check(f, batch)
		s.awaitCleanUp()
	})
}
