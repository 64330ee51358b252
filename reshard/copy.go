package reshard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/reshard/internal/engine"
)

// Copy begins a move, or continues it from its last chunk. It makes the tables in the targets, copies the rows, catches up
// with the writers and compares checksums. Applications notice nothing but slower writes.
//
// The sources' slots are dealt to the targets in turn, in ascending order, unless WithBalance or WithSlots says otherwise. A move
// keeps the deal that it began with. Once the copy is complete, running it again only catches up and compares again.
func (m *Mover) Copy(ctx context.Context, from, to []string) (*Result, error) {
	return m.change(ctx, func(ctx context.Context, s *session, result *Result) error {
		underWay, err := s.isUnderWay(from, to)
		if err != nil || !underWay && s.isPast(from, to) {
			return err
		}
		if _, err := s.config.limits.LaggingReplica(ctx, s.home.Dialect); err != nil { // refuses a server that is no replica, before anything has changed
			return err
		}
		var g *group
		if underWay {
			g, err = s.resume(ctx)
		} else {
			g, err = s.begin(ctx, from, to)
		}
		if err != nil {
			return err
		}
		result.Changed = s.move.Stage != Copied
		return g.copy(ctx)
	})
}

func (s *session) begin(ctx context.Context, from, to []string) (*group, error) {
	g, plan, err := s.plan(ctx, from, to)
	if err != nil {
		return nil, err
	}
	if err := findings(plan.Findings).refusal(); err != nil {
		return nil, err
	}
	if _, err := s.everyRecord(ctx); err != nil {
		return nil, err
	}
	if err := s.config.confirm(fmt.Sprintf("Copy the rows of %s to %s?", list(plan.From), list(to)), plan); err != nil {
		return nil, err
	}
	if err := g.recordDroppedKeys(ctx); err != nil {
		return nil, err
	}
	return g, s.save(ctx)
}

func (s *session) resume(ctx context.Context) (*group, error) {
	switch happened, err := s.hasHappened(ctx); {
	case err != nil:
		return nil, err
	case s.move.Stage == Aborting:
		return nil, errAborting
	case happened || s.record.Next != nil:
		return nil, refuse("a switch has begun and not ended: run switch again")
	}
	if err := s.checkDeal(); err != nil {
		return nil, err
	}
	g, err := s.group(ctx)
	if err != nil {
		return nil, err
	}
	return g, g.inspect(ctx)
}

var errAborting = refuse("an abort has begun and not ended: run abort again")

func (g *group) copy(ctx context.Context) error {
	if g.move.Stage == Preparing {
		if err := g.makeClaims(ctx); err != nil {
			return err
		}
		if err := g.prepare(ctx); err != nil {
			return err
		}
	}
	if err := g.startLoading(ctx); err != nil {
		return err
	}
	err := g.copyBroadcast(ctx)
	if err == nil {
		err = g.copyRows(ctx)
	}
	if err == nil {
		err = g.buildIndexes(ctx)
	}
	if err == nil {
		err = g.verify(ctx)
	}
	// A changed schema is the better explanation of most errors.
	if changed := g.inspect(ctx); errors.Is(changed, ErrDiverged) || err == nil {
		err = changed
	}
	if err != nil || g.move.Stage == Copied {
		return err
	}
	if err := g.complete(ctx); err != nil {
		return err
	}
	g.move.Filled = map[int]string{}
	for _, d := range g.targets {
		if g.move.Filled[d.Index], err = g.definitions(ctx, d); err != nil {
			return err
		}
	}
	_, _ = g.askToTry(ctx) // the switch asks again, and reports a failure
	return g.advance(ctx, Copied)
}

// startLoading has the targets take rows as they are, unseen by triggers and foreign keys.
func (g *group) startLoading(ctx context.Context) error {
	return g.eachTarget(func(d *database) error { return d.engine.Load(ctx) })
}

// copyRows goes through the tables in the order of their keys, with plain reads. The log makes up for whatever changes meanwhile.
func (g *group) copyRows(ctx context.Context) error {
	at, pace := &g.move.Cursor, admin.NewPacer(g.config.limits.Rate)
	for first := true; at.Source < len(g.sources); first = false {
		src := g.sources[at.Source]
		t, after := src.schema.Tables[at.Table], convertAll[string](at.After)
		if first { // a killed mover may have written part of this chunk
			if err := g.inEachTarget(ctx, g.deletion(src, t, t.Between(after, nil))); err != nil {
				return err
			}
		}
		if err := g.keepMarking(ctx); err != nil {
			return err
		}
		if err := g.waitForReplicas(ctx); err != nil {
			return err
		}
		upTo, rows, err := g.copyChunk(ctx, src, t, after, pace)
		if err != nil {
			return fmt.Errorf("copying %s: %w", t.Name, err)
		}
		at.After, at.Rows = convertAll[[]byte](upTo), at.Rows+rows
		if upTo == nil {
			pace.NewTable()
			at.Table++
			if at.Table == len(g.tables) {
				at.Source, at.Table = at.Source+1, 0
			}
		}
		if err := g.save(ctx); err != nil {
			return err
		}
		headway := pace.Headway(at.Rows, g.move.Rows)
		g.config.progress(Progress{Doing: "copying " + t.Name + " from database " + src.Name, Rows: headway.Rows, Total: headway.Total, Rate: headway.Rate, Left: headway.Left})
	}
	return nil
}

// copyChunk returns the last key of the chunk, or nil at the end of the table.
func (g *group) copyChunk(ctx context.Context, src *source, t *engine.Table, after rowcopy.Key, pace *admin.Pacer) (upTo rowcopy.Key, rows int64, err error) {
	start := time.Now()
	if t.Indexed {
		if upTo, err = t.KeyAt(ctx, src.Conn, t.Between(after, nil), pace.Chunk()-1); err != nil {
			return nil, 0, src.blame(err)
		}
	}
	chunk := t.Between(after, upTo)
	err = src.reading(ctx, src.Dialect == db.Postgres || t.HasLongValues(), func() (err error) {
		rows, err = g.transfer(ctx, src, t, []string{chunk}, pace)
		return err
	})
	// Two rows that were read at different moments can have the same unique value.
	if rowcopy.IsClash(err) && g.isLive() {
		err = src.blame(src.schema.Log.Write(ctx, src.Conn, t.Number, chunk))
	}
	pace.Adapt(time.Since(start))
	return upTo, rows, asClash(err)
}

// convertAll turns a key's literals into those of a cursor, or back.
func convertAll[To, From string | []byte](literals []From) (converted []To) {
	for _, literal := range literals {
		converted = append(converted, To(literal))
	}
	return converted
}

func (s *session) waitForReplicas(ctx context.Context) error {
	return s.config.limits.AwaitReplicas(ctx, s.home.Dialect, func(behind string) { s.config.progress(Progress{Doing: "waiting for " + behind, Waiting: true}) })
}
