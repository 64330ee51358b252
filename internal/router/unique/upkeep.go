package unique

import (
	"context"
	"database/sql"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/sqltype"
)

// An Upkeep checks and mends the claims of one unique index while applications write.
type Upkeep struct {
	session  session.Session
	snapshot *cluster.Snapshot
	sql      plan.ClaimSQL
}

// NewUpkeep returns that of one of a table's indexes.
func NewUpkeep(c *cluster.Cluster, snapshot *cluster.Snapshot, t *placement.Table, u *placement.Unique) Upkeep {
	return Upkeep{session.Session{Cluster: c}, snapshot, plan.StoredClaimSQL(snapshot.Home.Dialect, t, u)}
}

// A Value is what a row or a claim has in the index, as SQL literals, and its slot.
type Value struct {
	Literals []string
	Slot     int
}

func (v Value) tuple() (t plan.Tuple) {
	for _, literal := range v.Literals {
		t = append(t, plan.SQL(literal))
	}
	return t
}

func tuplesOfValues(values []Value) (tuples []plan.Tuple) {
	for _, v := range values {
		tuples = append(tuples, v.tuple())
	}
	return tuples
}

// Stamps returns the claim of each value. A missing one has the slot -1.
func (k Upkeep) Stamps(ctx context.Context, values []Value) (stamps []plan.Stamp, err error) {
	for some := range slices.Chunk(values, comparedAtOnce) {
		tuples := tuplesOfValues(some)
		text, args := k.sql.ReadClaims(tuples, false)
		var found session.Answer
		if err := found.Read(k.snapshot.Home.Pool.QueryContext(ctx, text, args...)); err != nil {
			return nil, k.snapshot.Home.Blame(err)
		}
		for _, s := range storedClaims(tuples, found.Rows) {
			stamps = append(stamps, plan.Stamp{Slot: -1})
			if s != nil {
				stamps[len(stamps)-1] = s.Stamp
			}
		}
	}
	return stamps, nil
}

// Holders returns for each value the slots of some databases in which a row has it.
func (k Upkeep) Holders(ctx context.Context, databases []*cluster.Database, values []Value) (holders []placement.Slots, err error) {
	for some := range slices.Chunk(values, comparedAtOnce) {
		claims := make([]*storedClaim, len(some))
		for i := range claims {
			claims[i] = new(storedClaim)
		}
		text, args := k.sql.ReadRows(tuplesOfValues(some), false)
		found, err := k.session.Ask(ctx, txn.Looks, text, args, databases...)
		if err != nil {
			return nil, err
		}
		noteHolders(claims, found.Rows)
		for _, s := range claims {
			holders = append(holders, s.holders)
		}
	}
	return holders, nil
}

// Unclaimed returns those of some values that a row of a shard has while their claim is locked, and is missing or names another slot.
func (k Upkeep) Unclaimed(ctx context.Context, d *cluster.Database, values []Value) (unclaimed []Value, err error) {
	home := k.snapshot.Home
	for _, v := range values {
		var claim session.Answer
		var holders []placement.Slots
		text, args := k.sql.ReadClaims([]plan.Tuple{v.tuple()}, false)
		// At this level the lock also keeps a missing claim from being made.
		err := home.On(nil).Afresh(ctx, func(tx *sql.Tx) (err error) {
			claim = session.Answer{}
			if err := claim.Read(tx.QueryContext(ctx, text+home.Dialect.PastSnapshot(), args...)); err != nil {
				return home.Blame(err)
			}
			holders, err = k.Holders(ctx, []*cluster.Database{d}, []Value{v})
			return err
		})
		if err != nil {
			return nil, err
		}
		if holders[0].Has(v.Slot) && (len(claim.Rows) == 0 || session.Integer(claim.Rows[0][0]).Int64() != int64(v.Slot)) {
			unclaimed = append(unclaimed, v)
		}
	}
	return unclaimed, nil
}

// Claim claims the values of some rows for their slots, as their writers would have. It returns those that another slot has.
func (k Upkeep) Claim(ctx context.Context, values []Value) (lost []Value, err error) {
	for some := range slices.Chunk(values, claimsAtOnce) {
		var claims []*claim
		err := k.transact(ctx, func(c *claimant) error {
			claims = nil
			for i, v := range some {
				claims = append(claims, &claim{tuple: v.tuple(), slot: v.Slot, row: i})
			}
			return c.take(ctx, claims)
		})
		if err != nil {
			return nil, err
		}
		for _, one := range claims {
			if one.outcome != won {
				lost = append(lost, some[one.row])
			}
		}
	}
	return lost, nil
}

// Stale returns those of some claims whose database has no row with the value just now.
func (k Upkeep) Stale(ctx context.Context, claims []Value) (stale []Value, err error) {
	for _, d := range k.snapshot.Shards {
		named := slices.DeleteFunc(slices.Clone(claims), func(v Value) bool { return k.snapshot.Owner(sqltype.ID(v.Slot)) != d })
		holders, err := k.Holders(ctx, []*cluster.Database{d}, named)
		if err != nil {
			return nil, err
		}
		for i, v := range named {
			if holders[i].Len() == 0 {
				stale = append(stale, v)
			}
		}
	}
	return stale, nil
}

// Sweep removes those of some claims that could be taken over, and returns how many.
func (k Upkeep) Sweep(ctx context.Context, claims []Value) (swept int, err error) {
	atOnce := comparedAtOnce
	if k.snapshot.Tables.Vitess.Stage != "" { // Vitess locks a row before its claim, so holding several could stall writers until a timeout
		atOnce = 1
	}
	for some := range slices.Chunk(claims, atOnce) {
		var free []plan.Tuple
		err := k.transact(ctx, func(c *claimant) error {
			stored, err := c.lock(ctx, tuplesOfValues(some))
			stored = slices.DeleteFunc(stored, func(s *storedClaim) bool { return s == nil })
			if err == nil {
				err = c.findHolders(ctx, stored)
			}
			free = nil
			for _, s := range stored {
				if s.holders.Len() == 0 {
					free = append(free, s.tuple)
				}
			}
			if err != nil || free == nil {
				return err
			}
			return c.exec(c.sql.Delete(free))(ctx)
		})
		if err != nil {
			return swept, err
		}
		swept += len(free)
	}
	return swept, nil
}

// transact runs work again if it has lost against a writer. It asks only the shard that a claim names: a row elsewhere that has no
// claim yet gets its own turn.
func (k Upkeep) transact(ctx context.Context, work func(*claimant) error) error {
	return db.RetryConflicts(ctx, func() error {
		return k.session.Atomically(ctx, func(s session.Session) error {
			c := newClaimant(s, k.snapshot, k.sql)
			c.thorough = false
			if err := s.TakeWriteLock(ctx, k.snapshot.Home, k.sql.Index.Claims); err != nil {
				return err
			}
			return work(c)
		})
	})
}
