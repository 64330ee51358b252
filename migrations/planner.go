package migrations

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
)

// A planner builds one step's plan from a survey. It has no connection, so the plan depends on nothing else. An
// action does its I/O later, on the session that it is given.
type planner struct {
	survey *survey
	config *config
	plan   *Plan
	drafts map[*foreignKey]*note // shared by the actions that drop and restore a key
}

func planStep(v *survey, c *config, step Step) (*Plan, error) {
	plan := &Plan{
		Step: step, Keys: v.describeKeys(), Columns: []Column{}, Copies: []Copy{},
		Warnings: v.warnings(c.layout), Blockers: []string{}, Actions: []Action{},
	}
	plan.Suspects, plan.Leftovers = v.describeGuesses()
	p := planner{survey: v, config: c, plan: plan, drafts: map[*foreignKey]*note{}}
	if !slices.Contains([]Step{Widen, Switch, Rollback, Finish, All, Abort}, step) {
		return nil, fmt.Errorf("migrations: %q is not a step", step)
	}
	if n := v.unfinishedCopy(); n != nil {
		p.planUnfinished(n)
		return plan, nil
	}
	switch step {
	case Abort:
		p.planCleanUp()
		return plan, nil
	case Widen, All:
		p.planWiden()
	case Switch:
		p.planOutdatedTriggers()
		p.planSwitch()
	case Rollback:
		p.planOutdatedTriggers()
		p.planRollback()
	case Finish:
		p.planFinish()
	}
	if step == Switch || step == All {
		p.blockLikelyReferences()
	}
	plan.Blockers = append(plan.Blockers, v.unusedReferences(c.references)...)
	if len(plan.Actions) > 0 {
		p.planJournal()
	}
	return plan, nil
}

// planJournal puts the writing of the journal before every other action.
func (p planner) planJournal() {
	journal := journalOf(p.survey.database)
	p.need(journal, "SELECT", "INSERT", "UPDATE", "DELETE")
	if !p.survey.hasJournal {
		p.need(journal, "CREATE")
	}
	fences := p.plan.Step == Switch || p.plan.Step == All && !p.config.dropFence
	p.plan.Actions = slices.Insert(p.plan.Actions, 0, p.survey.journalAction(fences))
}

func (p planner) add(actions ...Action) { p.plan.Actions = append(p.plan.Actions, actions...) }

func (p planner) warn(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}

func (p planner) block(format string, args ...any) {
	if blocker := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Blockers, blocker) {
		p.plan.Blockers = append(p.plan.Blockers, blocker)
	}
}

// need blocks the plan unless the account has these privileges on a table or a database.
func (p planner) need(on schema.Name, privileges ...string) {
	for _, privilege := range privileges {
		switch {
		case p.survey.grants.Allow(privilege, on):
		case on.Table == "":
			p.block("the account lacks the %s privilege on the database %s", privilege, readable(on.Schema))
		default:
			p.block("the account lacks the %s privilege on %s", privilege, p.survey.tableName(on))
		}
	}
}

// needAlter blocks the plan if the server would refuse to alter a table.
func (p planner) needAlter(t *schema.Table) {
	p.need(t.Name, "ALTER")
	switch rule := p.survey.server.primaryKeyRule; {
	case rule == "" || t.Primary() != nil:
	case !p.survey.server.mariaDB:
		p.block("%s has no primary key, so %s keeps it from being altered: give it one, or give the account SESSION_VARIABLES_ADMIN", p.survey.tableName(t.Name), rule)
	case t.InnoDB && !slices.ContainsFunc(t.Indexes, func(index schema.Index) bool { return servesAsPrimaryKey(t, index) }):
		p.block("%s has no primary key, so %s keeps it from being altered: give it one, or turn that setting off", p.survey.tableName(t.Name), rule)
	}
}

func servesAsPrimaryKey(t *schema.Table, index schema.Index) bool {
	return index.Unique && !slices.ContainsFunc(index.Columns, func(name string) bool { return t.Column(name) == nil || t.Column(name).Nullable })
}

func (p planner) needTriggers(table schema.Name) {
	p.need(table, "TRIGGER", "SELECT")
	if p.survey.lacksSuper() {
		p.block("with the binary log on, a trigger needs log_bin_trust_function_creators = ON, or the privilege SUPER (on MySQL 8.0, SET_USER_ID will do)")
	}
}

// lacksSuper reports whether the server asks for a privilege to create triggers that the account does not have.
func (v *survey) lacksSuper() bool {
	return v.server.triggersNeedSuper && !v.grants.AllowLoggedTriggers(v.server.mariaDB)
}
