package migrations

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrations/internal/schema"
)

// A planner builds one step's plan from a survey.
type planner struct {
	*survey
	*Plan
	drafts map[*foreignKey]*note // shared by the actions that drop and restore a key
}

func (v *survey) plan(ctx context.Context, step Step) (*Plan, error) {
	var p planner
	err := v.patiently(ctx, func(ctx context.Context) (err error) {
		p = planner{v, &Plan{Step: step, Keys: v.describeKeys(), Columns: []Column{}, Suspects: v.suspects(), Blockers: []string{}, Actions: []Action{}}, map[*foreignKey]*note{}}
		if p.Warnings, err = v.warnings(ctx); err != nil {
			return err
		}
		return p.fill(ctx)
	})
	if err != nil {
		return nil, fmt.Errorf("migrations: %w", err)
	}
	return p.Plan, nil
}

func (p planner) fill(ctx context.Context) (err error) {
	switch p.Step {
	case Widen, All:
		err = p.planWiden(ctx)
	case Switch:
		p.planSwitch()
	case Rollback:
		p.planRollback()
	case Finish:
		err = p.planFinish(ctx)
	default:
		return fmt.Errorf("%q is not a step", p.Step)
	}
	p.Blockers = append(p.Blockers, p.strayReferences(ctx)...)
	if err != nil || len(p.Actions) == 0 {
		return err
	}
	p.need(p.journal(), "SELECT", "INSERT", "UPDATE", "DELETE")
	if !p.hasJournal {
		p.need(p.journal(), "CREATE")
	}
	journal, err := p.journalAction(ctx, p.Step)
	p.Actions = slices.Insert(p.Actions, 0, journal)
	return err
}

func (p planner) add(actions ...Action) { p.Actions = append(p.Actions, actions...) }

func (p planner) block(format string, args ...any) {
	if blocker := fmt.Sprintf(format, args...); !slices.Contains(p.Blockers, blocker) {
		p.Blockers = append(p.Blockers, blocker)
	}
}

// need blocks the plan unless the account has these privileges on a table or a database.
func (p planner) need(on schema.Name, privileges ...string) {
	for _, privilege := range privileges {
		switch {
		case p.grants.Allow(privilege, on):
		case on.Table == "":
			p.block("the account lacks the %s privilege on the database %s", privilege, readable(on.Schema))
		default:
			p.block("the account lacks the %s privilege on %s", privilege, p.tableName(on))
		}
	}
}

func (p planner) needTriggers(t *schema.Table) {
	p.need(t.Name, "TRIGGER", "SELECT")
	if p.triggersNeedSuper && !p.grants.Allow("SUPER", schema.Name{}) {
		p.block("with the binary log on, a trigger needs the SUPER privilege or log_bin_trust_function_creators = ON")
	}
}
