package migrations

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/online"
)

// copiesOnline reports whether a step's copies leave the tables open to writes. MariaDB drops a counter with no copy at all.
func (c *config) copiesOnline(step Step, s server) bool {
	return !c.blocking && (step == Widen || step == Finish && !s.mariaDB)
}

// presentKeys returns the foreign keys that are in force, with their tables' names as the catalog spells them.
func (v *survey) presentKeys() (keys []schema.QualifiedKey) {
	for _, k := range v.foreignKeys {
		if key := k.QualifiedKey; k.present {
			for _, name := range []*schema.Name{&key.Child, &key.Parent} {
				if t := v.catalog.Table(*name); t != nil {
					*name = t.Name
				}
			}
			keys = append(keys, key)
		}
	}
	return keys
}

// examineGroups reads what an online copy has to know of the tables that these steps change, and of all that are tied to those.
func (r surveyor) examineGroups(ctx context.Context) error {
	v := r.survey
	if v.unfinishedCopy() != nil {
		return nil
	}
	var changed []schema.Name
	for _, t := range v.copiedBy(slices.DeleteFunc(slices.Clone(r.steps), func(step Step) bool { return !r.config.copiesOnline(step, v.server) })) {
		changed = append(changed, t.Name)
	}
	v.examined = map[schema.Name]online.Facts{}
	for _, name := range slices.Concat(online.Tied(changed, v.presentKeys())...) {
		err := r.load(ctx, name)
		if t := v.catalog.Table(name); t != nil && err == nil {
			if err = t.ReadDefinition(ctx, r.conn); err == nil {
				v.examined[t.Name], err = online.Examine(ctx, r.conn, t)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// planOnline adds one copy for each group of tables.
func (p planner) planOnline(changes []*change) {
	v, keys := p.survey, p.survey.presentKeys()
	var changed []schema.Name
	byTable := map[schema.Name]*change{}
	for _, c := range changes {
		p.checkIndexSizes(c)
		changed, byTable[c.table.Name] = append(changed, c.table.Name), c
	}
	for _, tables := range online.Tied(changed, keys) {
		group, cost := &online.Group{Stage: online.Building}, Copy{}
		action := Action{SQL: []string{}}
		for _, name := range tables {
			t := v.catalog.Table(name)
			if t == nil {
				p.refuseOnline(name, "is tied to others by a foreign key, and is missing or hidden from this account")
				continue
			}
			p.checkOnline(t)
			m := online.NewMember(t, keys, v.server.mariaDB)
			if c := byTable[name]; c != nil {
				m.Modify, m.Modified = c.clauses(), c.columnNames()
				action.SQL = append(action.SQL, "ALTER TABLE "+t.SQL()+" "+m.Modify)
			}
			m.Rows = v.examined[name].Rows
			group.Members, cost.Tables = append(group.Members, m), append(cost.Tables, v.tableName(name))
			cost.Rows, cost.Bytes = cost.Rows+m.Rows, cost.Bytes+v.examined[name].Bytes
		}
		if len(group.Members) < len(tables) {
			continue
		}
		cost.Stall = group.Stall(v.server.mariaDB)
		p.plan.Copies = append(p.plan.Copies, cost)
		action.Description = "copy " + listed(cost.Tables) + " online"
		action.run = func(ctx context.Context, s *session) error {
			return online.Run(ctx, s.onlineConfig(v, p.plan.Step), group)
		}
		p.add(action)
	}
}

// listed names the first few of some tables.
func listed(tables []string) string {
	const most = 4
	if len(tables) > most {
		return fmt.Sprintf("%s and %d more tables", strings.Join(tables[:most-1], ", "), len(tables)-most+1)
	}
	return strings.Join(tables, ", ")
}

func (p planner) refuseOnline(table schema.Name, why string) {
	p.block("%s cannot be copied online, as it %s. Pass --online=false, which blocks its writes while it is copied. With --table, that can be for some keys only", p.survey.tableName(table), why)
}

// checkOnline blocks the plan unless a table can be copied online, and by this account.
func (p planner) checkOnline(t *schema.Table) {
	v := p.survey
	why := v.examined[t.Name].Obstacle
	if derived, index := derivedFromLocalTime(t); derived != nil || index != "" {
		why = cmp.Or(why, "derives values from local time, which the copy and the writers would compute in different time zones")
	}
	if why != "" {
		p.refuseOnline(t.Name, why)
	}
	if v.server.logsStatements {
		p.block("an online copy cannot be replicated with binlog_format = STATEMENT: set it to ROW, or pass --online=false")
	}
	if v.server.lacksZoneHint {
		p.block("before MySQL 8.0.17 an online copy could move a TIMESTAMP: upgrade the server, or pass --online=false")
	}
	p.needAlter(t)
	p.needTriggers(t.Name)
	p.need(schema.Name{Schema: t.Schema}, "CREATE", "DROP", "ALTER", "SELECT", "INSERT", "UPDATE", "DELETE", "TRIGGER", "LOCK TABLES")
	p.need(schema.Name{Schema: v.database}, "CREATE", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE")
	if !v.server.mariaDB {
		p.need(schema.Name{Schema: t.Schema}, "REFERENCES")
	}
	if !v.grants.Allow("PROCESS", schema.Name{}) {
		p.block("the account lacks the PROCESS privilege, by which an online copy sees open transactions and the foreign keys of hidden databases")
	}
	for _, trigger := range t.Triggers {
		if trigger.Definer != v.server.account && !v.grants.AllowAnyDefiner() {
			p.block("the trigger %s has the definer %s, and an online copy has to make it again: use that account, or one with SUPER, "+
				"SET_ANY_DEFINER (MySQL 8.0: SET_USER_ID; MariaDB: SET USER)", readable(trigger.Name), trigger.Definer)
		}
	}
}

func (s *session) onlineConfig(v *survey, step Step) online.Config {
	journal := journalOf(s.database)
	return online.Config{
		Conn: s.conn, Catalog: v.catalog, Patience: s.config.lockPatience, Pace: s.config.limits, CauseOfWait: s.causeOfWait,
		Save: func(ctx context.Context, g *online.Group) error {
			if g == nil {
				return s.erase(ctx, note{Group: new(online.Group)})
			}
			return s.write(ctx, note{Group: g, Step: step, Journal: &journal})
		},
		Report: func(at online.Progress) {
			s.config.progress(Progress{Done: s.at.Done, Total: s.at.Total, Doing: at.Doing, Waiting: at.Waiting, Rows: at.Rows, TotalRows: at.Total, Rate: at.Rate, Left: at.Left})
		},
	}
}

// unfinishedCopy returns the journal's note of one, or nil.
func (v *survey) unfinishedCopy() *note {
	if at := slices.IndexFunc(v.notes, func(n note) bool { return n.Group != nil }); at >= 0 {
		return &v.notes[at]
	}
	return nil
}

func (v *survey) tablesOf(g *online.Group) (tables []string) {
	for _, m := range g.Members {
		tables = append(tables, v.tableName(m.Table))
	}
	return tables
}

// planUnfinished plans nothing but the end of a copy, since the schema says little until then.
func (p planner) planUnfinished(n *note) {
	v, g := p.survey, n.Group
	tables, end := listed(v.tablesOf(g)), online.Run
	action := Action{Description: "finish the online copy of " + tables, SQL: []string{}}
	switch step := p.plan.Step; {
	case step != Abort && step != n.Step:
		p.block("%s", v.unfinishedAdvice(n))
		return
	case step == Abort && g.IsPastReturn(v.catalog):
		p.block("%v. Run %s, which finishes it", online.ErrPastReturn, n.Step)
		return
	case step == Abort || g.Stage == online.Undoing:
		action.Description, action.BlocksWrites, end = "take back the online copy of "+tables, g.TakesChecks(), online.Undo
		if action.BlocksWrites {
			action.Description += ", and copy each table that has a named CHECK to give that back"
		}
	}
	action.run = func(ctx context.Context, s *session) error { return end(ctx, s.onlineConfig(v, n.Step), g) }
	p.plan.goesOn = p.plan.Step != Abort
	p.add(action)
}

func (v *survey) unfinishedAdvice(n *note) string {
	advice := fmt.Sprintf("the online copy of %s is unfinished: run %s again", listed(v.tablesOf(n.Group)), n.Step)
	if !n.Group.IsPastReturn(v.catalog) {
		advice += ", or abort"
	}
	return advice
}
