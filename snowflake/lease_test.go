package snowflake_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/memstore"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

var errDown = errors.New("the store is down")

func TestGrantsDoubleUpToThePeriod(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := lease(t, new(memstore.Store))
		for _, seconds := range []int{5, 10, 20, 40, 60, 60} {
			grant := time.Duration(seconds) * time.Second
			must.Equal(t, time.Until(g.Stats().LeaseUntil).Round(time.Second), grant)
			time.Sleep(grant/4 + time.Microsecond)
		}
	})
}

func TestReserveCarriesAnOutage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, log, ids := new(memstore.Store), new(must.Log), ascending{t: t}
		g := lease(t, store, logTo(log), snowflake.WithLeasePeriod(200*time.Millisecond))
		store.Fail(errDown, false)
		time.Sleep(time.Hour)

		ids.take(g, 99*4096)
		must.True(t, g.Stats().InReserve, "not in the reserve: %+v", g.Stats())
		must.True(t, !g.Layout().Decode(ids.last).Time.After(g.Stats().LeaseUntil), "stamped outside the grant")
		err := g.Fill(make([]sqltype.ID, 3*4096))
		must.Be(t, err, snowflake.ErrLeaseExpired)
		must.Be(t, err, errDown)

		store.Fail(nil, false)
		time.Sleep(time.Second)
		must.Equal(t, age(g, ids.take(g, 1)), 0)
		must.Contain(t, log.String(), "cannot renew", "stale timestamps", "renewed again")
	})
}

func TestLostRepliesKeepTheNode(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := new(memstore.Store)
		g := lease(t, store)
		granted := g.Stats().LeaseUntil
		store.Fail(errDown, true)
		time.Sleep(10 * time.Second)
		must.Equal(t, g.Stats().LeaseUntil, granted)
		store.Fail(nil, false)
		time.Sleep(2 * time.Second)
		must.True(t, g.Stats().LeaseUntil.After(time.Now()), "not renewed: %+v", g.Stats())
		must.Equal(t, g.Stats().NodesLost, 0)
	})
}

func TestEveryNodeHeld(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, holders := new(memstore.Store), map[int64]*snowflake.Generator{}
		for range 8 {
			g := lease(t, store, withNodeBits(3))
			holders[g.Node()] = g
		}
		must.Equal(t, len(holders), 8)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		must.Be(t, must.Err(snowflake.Lease(ctx, store, withNodeBits(3))), snowflake.ErrNoFreeNode, "0 to 7")

		ids := ascending{t: t}
		ids.take(holders[5], 500*4096) // ahead of the clock
		must.OK(t, holders[5].Close())
		next := lease(t, store, withNodeBits(3))
		must.Equal(t, next.Node(), 5)
		ids.take(next, 1)
	})
}

// cutOff is one generator's connection to a shared store.
type cutOff struct {
	*memstore.Store
	link *memstore.Store
}

func (s cutOff) Now(ctx context.Context) (time.Time, error) { return s.link.Now(ctx) }

func TestNodeGivenAwayWhileItsHolderIsCutOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, link, log := new(memstore.Store), new(memstore.Store), new(must.Log)
		first := lease(t, cutOff{store, link}, withNodeBits(0), logTo(log))
		link.Fail(errDown, false)
		second := lease(t, store, withNodeBits(0))

		ids := ascending{t: t}
		ids.take(first, 1000) // from its reserve
		ids.take(second, 1000)

		link.Fail(nil, false)
		time.Sleep(2 * time.Second)
		err := must.Err(first.Next())
		must.Be(t, err, snowflake.ErrLeaseExpired)
		must.Be(t, err, snowflake.ErrNoFreeNode)
		must.Contain(t, log.String(), "lost the node")

		must.OK(t, second.Close())
		time.Sleep(2 * time.Second)
		ids.take(first, 1000)
	})
}

func TestStoreThatForgets(t *testing.T) {
	for _, backup := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			store, log, ids := new(memstore.Store), new(must.Log), ascending{t: t}
			g := lease(t, store, withNodeBits(1), logTo(log))
			node, records := g.Node(), must.Get(store.List(t.Context()))(t)
			time.Sleep(2 * time.Minute)
			if !backup {
				records = nil
			}
			store.Restore(records...)
			for range 160 {
				ids.take(g, 1)
				time.Sleep(100 * time.Millisecond)
			}
			must.Equal(t, must.Get(snowflake.Holders(t.Context(), store))(t)[0].Node, node)
			must.Equal(t, g.Stats().NodesLost, 1)
			must.Contain(t, log.String(), "forgotten")
		})
	}
}

func TestHoldersDoNotCollideAfterTheStoreForgets(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, nodes := new(memstore.Store), map[*snowflake.Generator]int64{}
		for range 12 {
			g := lease(t, store, withNodeBits(4))
			nodes[g] = g.Node()
			time.Sleep(700 * time.Millisecond)
		}
		store.Restore()
		time.Sleep(time.Minute)
		for g, node := range nodes {
			must.Equal(t, g.Node(), node)
		}
		must.Equal(t, len(must.Get(snowflake.Holders(t.Context(), store))(t)), 12)
	})
}

func TestHolderKeepsItsNodeWhenABackupShowsItsPredecessor(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := new(memstore.Store)
		before := lease(t, store, withNodeBits(1))
		node, backup := before.Node(), must.Get(store.List(t.Context()))(t)
		must.OK(t, before.Close())
		time.Sleep(10 * time.Millisecond)
		lease(t, store, withNodeBits(1), snowflake.WithNodeRange(1-node, 1-node))
		g := lease(t, store, withNodeBits(1))
		store.Restore(backup...)
		time.Sleep(2 * time.Second)
		must.Equal(t, []int64{g.Node(), int64(g.Stats().NodesLost)}, []int64{node, 1})
		must.Equal(t, len(must.Get(snowflake.Holders(t.Context(), store))(t)), 2)
	})
}

// It may have had a successor, which the store has forgotten too.
func TestLapsedHolderLeavesAForgottenNode(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, nodes := new(memstore.Store), map[int64]bool{}
		g := lease(t, store)
		for range 3 {
			nodes[g.Node()] = true
			store.Fail(errors.ErrUnsupported, false)
			time.Sleep(2 * time.Minute)
			store.Restore()
			store.Fail(nil, false)
			time.Sleep(2 * time.Second)
		}
		must.True(t, len(nodes) > 1, "it stayed on node %d", g.Node())
	})
}

func TestHolderLeavesAForgottenNodeThatANewcomerHas(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := new(memstore.Store)
		g := lease(t, store, withNodeBits(1))
		node := g.Node()
		store.Restore()
		lease(t, store, withNodeBits(1), snowflake.WithNodeRange(node, node))
		time.Sleep(2 * time.Second)
		must.Equal(t, g.Node(), 1-node)
	})
}

func TestStoreRefusesAnotherLayoutOrFormat(t *testing.T) {
	store := new(memstore.Store)
	lease(t, store)
	_, err := snowflake.Lease(t.Context(), store, snowflake.WithLayout(snowflake.Twitter()))
	must.Be(t, err, snowflake.ErrLayoutMismatch, "2025-01-01", "2010-11-04")

	store.Restore(snowflake.Record{Node: -1, Version: 1, Format: 2})
	must.Fail(t, must.Err(snowflake.Lease(t.Context(), store)), "format 2", "upgrade")
}

func TestRestartsUnderNewNamesUseUpNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store := new(memstore.Store)
		live := lease(t, store)
		for range 1025 { // each is killed, and leaves its record behind
			link := new(memstore.Store)
			g := lease(t, cutOff{store, link})
			link.Fail(snowflake.ErrClosed, false)
			must.True(t, g.Node() != live.Node(), "a live node was given out")
		}
	})
}

func TestNinthStartAfterEightKills(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, highest := new(memstore.Store), map[int64]sqltype.ID{}
		for range 30 {
			link := new(memstore.Store)
			g := lease(t, cutOff{store, link}, withNodeBits(3))
			link.Fail(snowflake.ErrClosed, false)
			// It dies ahead of the clock, and the record never lags what it issued.
			highest[g.Node()] = (&ascending{t, highest[g.Node()]}).take(g, 50*4096)
			must.True(t, int64(highest[g.Node()])>>15 <= must.Get(store.Get(t.Context(), g.Node()))(t).Until, "the record lags")
		}
	})
}

func TestNodeRange(t *testing.T) {
	store := new(memstore.Store)
	must.Equal(t, lease(t, store, snowflake.WithNodeRange(33, 33)).Node(), 33)
	must.Fail(t, must.Err(snowflake.Lease(t.Context(), store, snowflake.WithNodeRange(5, 1024))), "node 1024 is out of range")
	must.Fail(t, must.Err(snowflake.Lease(t.Context(), store, snowflake.WithNodeRange(5, 4))), "empty")
}
