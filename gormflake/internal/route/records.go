package route

import (
	"context"
	"errors"
	"time"
)

// rereadAfter is how long the router trusts that a table is on no record.
const rereadAfter = time.Minute

func (r *Router) lockTables(ctx context.Context) error {
	select {
	case r.adopting <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Router) unlockTables() { <-r.adopting }

// aside returns the context for work on the records, which takes connections of its own. The session may
// be holding the last one.
func (v *view) aside(ctx context.Context) (context.Context, context.CancelFunc) {
	if v.foreign != nil || v.tx != nil && v.tx.started() {
		return context.WithTimeout(ctx, connectionWait)
	}
	return ctx, func() {}
}

// reread adds the tables that other processes have adopted. It reads the home database's record, which the
// statement was about to go to.
func (v *view) reread(ctx context.Context) error {
	r := v.router
	home := r.Databases[r.Home]
	if stats := home.Pool.Stats(); stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections {
		return nil // the session may hold that connection itself
	}
	ctx, cancel := v.aside(ctx)
	defer cancel()
	tables, err := home.Tables(ctx)
	for _, t := range tables {
		if known := r.table(t.Name); known != nil && known.Strays == t.Strays {
			continue
		}
		if err := r.lockTables(ctx); err != nil {
			return err
		}
		r.changeTables(func(set *tableSet) { set.add(t) })
		r.unlockTables()
	}
	return home.Blame(err)
}

// markStrays records that a table's own IDs no longer say where its rows are, which ends joins by them.
func (v *view) markStrays(ctx context.Context, t *table) error {
	r := v.router
	if t.id == "" || r.table(t.Name).Strays {
		return nil
	}
	ctx, cancel := v.aside(ctx)
	defer cancel()
	if err := r.lockTables(ctx); err != nil {
		return err
	}
	defer r.unlockTables()
	if err := r.MarkStrays(ctx, t.Table); err != nil {
		return errors.Join(errors.New("gormflake: recording that "+t.Name+" has IDs from before a migration"), err)
	}
	marked := t.Table
	marked.Strays = true
	r.changeTables(func(set *tableSet) { set.add(marked) })
	return nil
}
