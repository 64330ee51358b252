package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/options"
	"github.com/gormflake/gormflake/snowflake"
)

// A Migrator migrates the database that its pool connects to.
type Migrator struct {
	db     *sql.DB
	config config
}

// New returns a migrator. It sends no SQL. Run needs three connections of the pool, which must have no read
// timeout.
func New(db *sql.DB, opts ...Option) (*Migrator, error) {
	if db == nil {
		return nil, errors.New("migrations: the database is nil")
	}
	m := &Migrator{db, config{
		layout: snowflake.Default(), lockPatience: 10 * time.Minute,
		confirm: func(*Plan) error { return nil }, progress: func(Progress) {},
	}}
	if err := options.Apply("migrations", &m.config, opts); err != nil {
		return nil, err
	}
	return m, nil
}

// Plan returns what each step would do, assuming that the steps before it have run. It only reads.
func (m *Migrator) Plan(ctx context.Context, steps ...Step) ([]*Plan, error) {
	return withSession(ctx, m, func(s *session) ([]*Plan, error) {
		v, err := s.surveyFor(ctx, steps, nil)
		var plans []*Plan
		for i := 0; err == nil && i < len(steps); i++ {
			var p *Plan
			p, err = planStep(v, s.config, steps[i])
			plans = append(plans, p)
		}
		return plans, err
	})
}

// Status returns how far the migration has come. It only reads.
func (m *Migrator) Status(ctx context.Context) (*Status, error) {
	return withSession(ctx, m, func(s *session) (*Status, error) {
		status, err := s.status(ctx)
		if err == nil {
			status.Running, err = s.conn.IsLocked(ctx, runLock)
		}
		return status, err
	})
}

// Run carries out a step, or what is left of it. When ctx ends, the running statement is cancelled on the
// server. After an error or a crash, running the step again continues it.
func (m *Migrator) Run(ctx context.Context, step Step) (*Result, error) {
	if limit := m.db.Stats().MaxOpenConnections; limit == 1 || limit == 2 && !m.config.blocking {
		return nil, fmt.Errorf("migrations: Run needs further connections to watch and cancel a statement, and the pool allows %d: allow 3", limit)
	}
	return withSession(ctx, m, func(s *session) (*Result, error) {
		if err := s.lock(ctx); err != nil {
			return nil, err
		}
		result := &Result{Step: step, Actions: []Action{}}
		for goesOn := true; goesOn; {
			p, err := s.planAndCarryOut(ctx, step)
			if err != nil {
				return nil, err
			}
			result.Actions, goesOn = append(result.Actions, p.Actions...), p.goesOn
			result.Warnings, result.Suspects, result.Leftovers = p.Warnings, p.Suspects, p.Leftovers
		}
		status, err := s.status(ctx)
		if err != nil {
			return nil, err
		}
		result.Status = *status
		return result, nil
	})
}

func (s *session) planAndCarryOut(ctx context.Context, step Step) (*Plan, error) {
	v, err := s.surveyFor(ctx, []Step{step}, nil)
	if err == nil {
		err = v.checkOrder(step)
	}
	if err != nil {
		return nil, err
	}
	p, err := planStep(v, s.config, step)
	if err == nil && len(p.Actions)+len(p.Blockers) > 0 {
		err = s.carryOut(ctx, p, v)
	}
	return p, err
}

func (s *session) carryOut(ctx context.Context, p *Plan, planned *survey) error {
	if err := p.blocked(); err != nil {
		return err
	}
	if err := s.config.confirm(p); err != nil {
		return err
	}
	// The question may have waited for a long time, and a stale MODIFY would undo somebody else's change.
	v, err := s.surveyFor(ctx, []Step{p.Step}, planned)
	if err != nil {
		return err
	}
	fresh, err := planStep(v, s.config, p.Step)
	if err != nil {
		return err
	}
	if err := fresh.blocked(); err != nil {
		return err
	}
	if !sameActions(p, fresh) {
		return errors.New("migrations: the schema changed while the plan was being confirmed, and nothing was done: run the step again")
	}

	for i, action := range p.Actions {
		s.at = Progress{Done: i, Total: len(p.Actions), Doing: action.Description}
		s.config.progress(s.at)
		if err := action.run(ctx, s); err != nil {
			return errors.Join(
				fmt.Errorf("migrations: %s stopped at action %d of %d (%s), and continues from there when it is run again: %w", p.Step, i+1, len(p.Actions), action.Description, err),
				s.restoreAfterFailure(ctx))
		}
	}
	s.config.progress(Progress{Done: len(p.Actions), Total: len(p.Actions)})
	return nil
}

func (p *Plan) blocked() error {
	if len(p.Blockers) == 0 {
		return nil
	}
	return fmt.Errorf("%w:\n  %s", ErrBlocked, strings.Join(p.Blockers, "\n  "))
}

// sameActions ignores the numbers in them, since counters move.
func sameActions(a, b *Plan) bool {
	return slices.EqualFunc(a.Actions, b.Actions, func(a, b Action) bool {
		return a.Description == b.Description && (!a.BlocksWrites || slices.Equal(a.SQL, b.SQL))
	})
}

func (s *session) status(ctx context.Context) (*Status, error) {
	v, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	status := &Status{Keys: v.describeKeys(), Copying: []string{}, AbsentForeignKeys: []string{}, Orphans: []Orphans{}, OutdatedTriggers: []string{}}
	if n := v.unfinishedCopy(); n != nil {
		status.Copying = v.tablesOf(n.Group)
	}
	for _, k := range v.keys {
		for _, trigger := range k.outdated {
			status.OutdatedTriggers = append(status.OutdatedTriggers, trigger.name)
		}
	}
	for _, k := range v.foreignKeys {
		if !k.present {
			status.AbsentForeignKeys = append(status.AbsentForeignKeys, v.tableName(k.Child)+"."+k.Name)
		} else if k.note != nil && k.note.Slipped > 0 {
			now, err := s.countOrphans(ctx, k.QualifiedKey)
			if err != nil {
				return nil, err
			}
			if rows := now - k.note.Orphans; rows > 0 {
				status.Orphans = append(status.Orphans, Orphans{v.tableName(k.Child), k.Name, rows, orphanQuery(k.QualifiedKey, "c.*")})
			}
		}
	}
	return status, nil
}
