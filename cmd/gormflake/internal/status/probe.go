package status

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/twophase"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/reshard"
)

// A probe is what one database has answered.
type probe struct {
	Database
	conn   *cluster.Database
	stored cluster.Stored
	tables []*schema.Table
}

// A wrongError says why a database is not the one that was meant.
type wrongError struct{ error }

// within reads one database in the time that it has, and judges its health.
func (r *reader) within(ctx context.Context, d Database, read func(context.Context, *probe) error) probe {
	found, err := limited(ctx, r.wait, func(ctx context.Context) (*probe, error) {
		p := &probe{Database: d}
		p.Health = OK
		return p, read(ctx, p)
	})
	if found == nil {
		found = &probe{Database: d}
	}
	if err != nil {
		found.Health, found.Cause = healthAfter(err), err.Error()
	}
	return *found
}

func healthAfter(err error) Health {
	switch {
	case errors.Is(err, errSilent), errors.Is(err, context.DeadlineExceeded):
		return Silent
	case errors.Is(err, cluster.ErrNotGiven):
		return NotGiven
	case errors.Is(err, cluster.ErrCopy):
		return Copy
	case errors.Is(err, cluster.ErrReloaded):
		return Reloaded
	case errors.As(err, new(wrongError)), errors.Is(err, cluster.ErrMismatch):
		return Wrong
	case errors.Is(err, twophase.ErrReplica):
		return ReadOnly
	case db.IsUnreachable(err):
		return Down
	}
	return Failing
}

func (p *probe) has(table string) bool {
	return slices.ContainsFunc(p.tables, func(t *schema.Table) bool { return t.Table == table })
}

// readStored reads the catalogue, and the record if there is one.
func (p *probe) readStored(ctx context.Context) (err error) {
	p.tables, err = cluster.Ask(ctx, p.conn.On(nil), func(q db.Querier) ([]*schema.Table, error) {
		if p.conn.Dialect == db.MySQL { // which would give the sizes of up to a day ago. MariaDB has no such cache
			if err := db.ExecAll(ctx, q, "/*!80003 SET SESSION information_schema_stats_expiry = 0 */"); err != nil {
				return nil, err
			}
		}
		return schema.Tables(ctx, q, p.conn.Dialect)
	})
	if err != nil {
		return err
	}
	for _, t := range p.tables {
		p.Bytes += t.Bytes
	}
	if p.stored, err = p.conn.On(nil).Stored(ctx); p.stored.Changing {
		p.Health = Changing
	}
	return err
}

func (p *probe) readHome(ctx context.Context, pool *sql.DB) (err error) {
	if p.conn, err = cluster.Connect(ctx, pool, p.Name); err != nil {
		return err
	}
	if err := p.readStored(ctx); err != nil || p.stored.Record == nil {
		return err
	}
	record := p.stored.Record.Named()
	if err := p.stored.Record.CheckIsHome(); err != nil {
		return wrongError{err}
	}
	if p.conn.Index = record.Database; record.Database != placement.Home {
		p.Name, p.Slots = record.Names[record.Database], record.SlotsOf(record.Database).Len()
	}
	if err := p.conn.On(nil).CheckName(ctx); err != nil {
		return err
	} else if p.Slots == allSlots {
		return p.conn.On(nil).CheckNotReloaded(ctx)
	}
	return p.readDoubts(ctx)
}

// readOther reads a shard or a target, and stops the timer at its first answer.
func (r *reader) readOther(ctx context.Context, p *probe, unanswered *time.Timer) error {
	pool, err := r.open(p.Name)
	if err != nil {
		return err
	} else if pool == nil {
		return cluster.ErrNotGiven
	}
	defer pool.SetMaxIdleConns(0) // 128 databases may share a server
	// Connect would also read the server's settings, which costs MySQL more than all the rest.
	p.conn = &cluster.Database{Name: p.Name, Pool: pool}
	if p.conn.Dialect, err = db.Detect(ctx, pool); err != nil {
		return err
	}
	unanswered.Stop()
	if err := p.readStored(ctx); err != nil {
		return err
	}
	own := p.stored.Record
	switch {
	case own == nil && p.Target && (r.move.Stage == reshard.Preparing || r.move.Stage == reshard.Aborting):
		return nil
	case own == nil:
		return wrongError{placement.ErrNoRecord}
	case !p.Target:
		err = r.record.CheckMember(*own, slices.Index(r.record.Names, p.Name))
	case own.ID != r.record.ID:
		err = errors.New("it belongs to another cluster than the home database")
	case own.NameOf(own.Database) != p.Name:
		err = fmt.Errorf("it is recorded as database %s", own.NameOf(own.Database))
	}
	if err != nil {
		return wrongError{err}
	}
	p.conn.Index = own.Database
	if err := cluster.CheckOriginal(ctx, r.home.conn.On(nil), p.conn.On(nil)); err != nil {
		return err
	}
	if own.Generation < r.record.Generation && r.home.stored.Entry(cluster.MoveEntry) == "" {
		p.Health, p.Cause = Behind, fmt.Sprintf("its record is of generation %d, and the home database's of %d", own.Generation, r.record.Generation)
	}
	return p.readDoubts(ctx)
}

func (p *probe) readDoubts(ctx context.Context) error {
	open, err := twophase.Resolver{Cluster: p.stored.Record.ID}.InDoubt(ctx, p.conn)
	for _, b := range open {
		if time.Since(b.ID.Time()) > twophase.DoubtAfter {
			p.InDoubt = append(p.InDoubt, string(b.ID))
		}
	}
	return err
}
