package txn

import (
	"cmp"
	"context"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
)

// add begins the transaction in a further database.
func (t *Tx) add(ctx context.Context, d *cluster.Database, use Use) (*part, error) {
	if t.confined != nil && t.confined != d {
		return nil, confinedError(t.confined.Name, d.Name)
	}
	t.parts = append(t.parts, part{member: &member{database: d}, aside: true})
	p := &t.parts[len(t.parts)-1]
	err := t.span(ctx)
	if err == nil {
		err = t.begin(ctx, p, use)
	}
	if err == nil {
		err = t.guard.admit(p.member)
		for i := 0; err == nil && i < len(t.history); i++ {
			err = t.history[i].run(ctx, p.tx)
		}
		if err != nil {
			_ = p.rollback() // err is the cause
		}
	}
	if err != nil {
		t.guard.forget(p.member)
		t.parts = t.parts[:len(t.parts)-1]
		return nil, d.Blame(err)
	}
	return p, nil
}

// span readies a transaction whose last part is not its first.
func (t *Tx) span(ctx context.Context) error {
	if len(t.parts) == 1 {
		return nil
	}
	newest := t.parts[len(t.parts)-1].database
	if newest.WasSilent() {
		return Conflict(errSilent)
	}
	for i := range t.parts {
		if p := &t.parts[i]; i == 0 || p.database == newest {
			t.guard.watch(p.database)
			if t.mayPrepare() {
				p.obstacle = p.database.CannotPrepare(ctx)
			}
		}
	}
	return nil
}

// begin starts a part. It gets a context of its own, since the transaction's must not end it once the commits have begun.
func (t *Tx) begin(ctx context.Context, p *part, use Use) error {
	own := t.ctx
	if t.ctx.Done() != nil || ctx.Done() != nil || len(t.parts) > 1 {
		own, p.cancel = context.WithCancel(context.WithoutCancel(t.ctx))
		defer context.AfterFunc(t.ctx, p.cancel)()
		if ctx.Done() != t.ctx.Done() {
			defer context.AfterFunc(ctx, p.cancel)()
		}
	}
	if err := cmp.Or(ctx.Err(), t.ctx.Err()); err != nil {
		return err
	}
	stopWaiting := func() bool { return true }
	if limit := t.connectionLimit(p.database); limit != 0 {
		stopWaiting = time.AfterFunc(limit, p.cancel).Stop
	}
	defer stopWaiting()
	err := p.connect(own, t.opts.Link, func() (err error) {
		stopWaiting()
		if err := t.awaitPeers(own, p, use, p.conn); err != nil {
			db.Discard(p.conn)
			return err
		}
		if len(t.parts) > 1 && t.mayPrepare() && p.obstacle == "" && p.database.Dialect == db.MySQL {
			p.tx, err = startXA(own, p.member, twophase.Branch{ID: t.name(), Database: p.database}.XID(), t.opts.SQL)
		} else {
			p.tx, err = p.conn.BeginTx(own, t.opts.SQL)
		}
		return err
	})
	switch {
	case own.Err() != nil && err == nil:
		_ = p.rollback() // the context is the cause
		fallthrough
	case own.Err() != nil:
		return cmp.Or(ctx.Err(), t.ctx.Err(), errNoConnection)
	case err == nil && t.ctx.Done() != nil:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.detach = context.AfterFunc(t.ctx, p.abort)
	}
	return err
}
