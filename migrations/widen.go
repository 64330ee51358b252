package migrations

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
)

// A change is everything that one copy of a table does.
type change struct {
	table       *schema.Table
	widen       []*schema.Column
	dropCounter bool
}

func (p planner) changes() (changes []*change, byTable map[schema.Name]*change) {
	byTable = map[schema.Name]*change{}
	of := func(t *schema.Table) *change {
		if byTable[t.Name] == nil {
			byTable[t.Name] = &change{table: t}
			changes = append(changes, byTable[t.Name])
		}
		return byTable[t.Name]
	}
	for _, c := range p.survey.holders {
		if !c.Narrow() {
			continue
		}
		if c.WideType() == "" {
			p.block("%s is %s, and only a person can say what it should become: change it by hand", p.survey.columnName(c), c.Type)
			continue
		}
		of(c.Table).widen = append(of(c.Table).widen, c)
		p.plan.Columns = append(p.plan.Columns, Column{p.survey.tableName(c.Table.Name), c.Name, c.Type, c.TypeOnceWide(), p.survey.reasons[c]})
	}
	for _, k := range p.survey.keys {
		if p.plan.Step == All && k.Table.Counter != nil {
			of(k.Table).dropCounter = true
		}
	}
	return changes, byTable
}

func (p planner) planWiden() {
	for _, table := range p.survey.unseen {
		p.block("%s holds a key, and this account cannot see it", table)
	}
	p.planCleanUp()
	changes, byTable := p.changes()
	if p.config.copiesOnline(p.plan.Step, p.survey.server) {
		p.planOnline(changes)
		p.planRestore(slices.DeleteFunc(slices.Clone(p.survey.foreignKeys), func(k *foreignKey) bool { return !k.pending() }))
		p.planOutdatedTriggers()
	} else {
		p.planOutdatedTriggers()
		p.planBlocking(changes, byTable)
	}
	for _, k := range p.survey.keys {
		// A run may have been killed between a copy and the check of its counter.
		if byTable[k.Table.Name] == nil && k.Table.Counter != nil && k.note != nil && k.state == Widened && k.counter < k.note.Counter {
			p.add(statements("restore the counter of "+p.survey.tableName(k.Table.Name), p.counterZone(k.Table).around(setCounter(k.Table.Name, k.note.Counter))...))
		}
		if p.plan.Step == All && k.Table.Counter == nil {
			p.planLastTriggers(k)
		}
	}
}

// planBlocking copies one table after another. A foreign key is absent from just before the first of its two
// tables is copied until just after the second.
func (p planner) planBlocking(changes []*change, byTable map[schema.Name]*change) {
	// waiting holds, for each foreign key that must go, the copies that it waits for.
	waiting, touching := map[*foreignKey]int{}, map[*change][]*foreignKey{}
	var ready []*foreignKey
	for _, k := range p.survey.foreignKeys {
		for _, c := range slices.Compact([]*change{byTable[k.Child], byTable[k.Parent]}) {
			if c != nil && c.disturbs(k.QualifiedKey) {
				waiting[k]++
				touching[c] = append(touching[c], k)
			}
		}
		if waiting[k] == 0 && k.pending() {
			ready = append(ready, k)
		}
	}

	p.planRestore(ready)
	dropped := map[*foreignKey]bool{}
	for _, c := range changes {
		var drop, restore []*foreignKey
		for _, k := range touching[c] {
			if k.present && !dropped[k] {
				drop, dropped[k] = append(drop, k), true
			}
			waiting[k]--
			if waiting[k] == 0 {
				restore = append(restore, k)
			}
		}
		p.planDrop(drop)
		p.planCopy(c)
		p.planRestore(restore)
		// A later copy may fail, and must not leave this table open to ID 0.
		if c.dropCounter {
			p.planLastTriggers(p.survey.keys[slices.IndexFunc(p.survey.keys, func(k *key) bool { return k.Table == c.table })])
		}
	}
}

// disturbs reports whether a foreign key has to be absent during the copy.
func (c *change) disturbs(k schema.QualifiedKey) bool {
	named := func(table schema.Name, columns []string) bool {
		return table == c.table.Name && slices.ContainsFunc(columns, func(name string) bool { return slices.Contains(c.widen, c.table.Column(name)) })
	}
	return named(k.Child, k.Columns) || named(k.Parent, k.ParentColumns)
}

func setCounter(table schema.Name, counter uint64) string {
	return fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", table.SQL(), counter)
}
