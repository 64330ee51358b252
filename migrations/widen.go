package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrations/internal/schema"
)

// maxIndexBytes is InnoDB's limit with the default row format.
const maxIndexBytes = 3072

// A change is everything that one copy of a table does.
type change struct {
	table       *schema.Table
	widen       []*schema.Column
	dropCounter bool
	online      bool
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
		p.plan.Columns = append(p.plan.Columns, Column{p.survey.tableName(c.Table.Name), c.Name, c.Type, c.WideType(), p.survey.reasons[c]})
	}
	for _, k := range p.survey.keys {
		if p.plan.Step == All && k.Table.Counter != nil {
			of(k.Table).dropCounter = true
		}
	}
	return changes, byTable
}

// planWiden copies one table after another. A foreign key is absent from just before the first of its two
// tables is copied until just after the second.
func (p planner) planWiden() {
	for _, table := range p.survey.unseen {
		p.block("%s holds a key, and this account cannot see it", table)
	}
	p.planCleanUp()
	changes, byTable := p.changes()
	for _, c := range changes {
		c.online = p.canCopyOnline(c.table)
	}
	if slices.ContainsFunc(changes, func(c *change) bool { return c.online }) {
		p.add(Action{Description: "check that " + onlineTool + " can connect", SQL: []string{}, run: tryTool})
	}
	// waiting holds, for each foreign key that must go, the copies that it waits for.
	waiting, touching := map[*foreignKey]int{}, map[*change][]*foreignKey{}
	var ready []*foreignKey
	for _, k := range p.survey.foreignKeys {
		for _, c := range slices.Compact([]*change{byTable[k.Child], byTable[k.Parent]}) {
			if c != nil && c.disturbs(k.ForeignKey) {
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
			if waiting[k]--; waiting[k] == 0 {
				restore = append(restore, k)
			}
		}
		p.planDrop(drop)
		p.planCopy(c)
		p.planRestore(restore)
	}
	for _, k := range p.survey.keys {
		// A run may have been killed between a copy and the check of its counter.
		if byTable[k.Table.Name] == nil && k.Table.Counter != nil && k.note != nil && k.state == Widened && k.counter < k.note.Counter {
			p.add(statements("restore the counter of "+p.survey.tableName(k.Table.Name), setCounter(k.Table.Name, k.note.Counter)))
		}
		if p.plan.Step == All {
			p.planDropTriggers(k.Table, guardName(k.Table))
		}
	}
}

// disturbs reports whether a foreign key has to be absent during the copy.
func (c *change) disturbs(k schema.ForeignKey) bool {
	named := func(table schema.Name, columns []string) bool {
		return table == c.table.Name && slices.ContainsFunc(columns, func(name string) bool { return slices.Contains(c.widen, c.table.Column(name)) })
	}
	return c.online || named(k.Child, k.Columns) || named(k.Parent, k.ParentColumns)
}

func setCounter(table schema.Name, counter uint64) string {
	return fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", table.SQL(), counter)
}

func (p planner) planCopy(c *change) {
	t, d := c.table, c.table.Definition
	p.need(t.Name, "ALTER")
	p.checkIndexSizes(c)
	var clauses, names []string
	for _, column := range t.Columns {
		wide, drop := "", c.dropCounter && column == t.Counter
		if slices.Contains(c.widen, column) {
			wide, names = column.WideType(), append(names, readable(column.Name))
		} else if drop && column.Narrow() { // Finish is being planned ahead of Widen
			wide = column.WideType()
		}
		if wide != "" || drop {
			clauses = append(clauses, "MODIFY "+d.Retype(d.Column(column.Name), wide, drop))
		}
	}
	description := "drop AUTO_INCREMENT from " + p.survey.tableName(t.Name)
	if names != nil {
		description = fmt.Sprintf("widen %s (%s)", p.survey.tableName(t.Name), strings.Join(names, ", "))
	}
	if names != nil && c.dropCounter {
		description += " and drop its AUTO_INCREMENT"
	}

	alter, parents := strings.Join(clauses, ", "), p.survey.parentsOf(t)
	action := Action{Description: description, SQL: []string{"ALTER TABLE " + t.SQL() + " " + alter}, BlocksWrites: !c.online && (names != nil || !p.survey.server.mariaDB)}
	action.run = func(ctx context.Context, s *session) error {
		return s.keepingCounter(ctx, c, func(counter uint64) error {
			if c.online {
				return s.copyOnline(ctx, t, alter, counter)
			}
			if p.plan.Step == Finish {
				return s.dropCounter(ctx, t.Name, parents, action.SQL[0])
			}
			return s.copyTable(ctx, t.Name, action.SQL[0])
		})
	}
	if c.online {
		action.Description += " with pt-online-schema-change"
	}
	p.add(action)
}

func (p planner) checkIndexSizes(c *change) {
	for _, index := range c.table.Indexes {
		bytes := 0
		for i, column := range index.Columns {
			if column != nil {
				bytes += column.IndexBytes(index.Prefix[i], slices.Contains(c.widen, column))
			}
		}
		if bytes > maxIndexBytes {
			p.block("the index %s of %s would grow to %d bytes, past the limit of %d: shorten it first", readable(index.Name), p.survey.tableName(c.table.Name), bytes, maxIndexBytes)
		}
	}
}

// copyTable runs an ALTER that copies. It needs its strongest lock only at the end, where a transaction that
// has merely read the table would waste the whole copy, so each try first makes sure that there is none.
func (s *session) copyTable(ctx context.Context, table schema.Name, alter string) error {
	return s.patiently(ctx, func(ctx context.Context) error {
		_, err := s.conn.ExecContext(ctx, "LOCK TABLES "+table.SQL()+" WRITE")
		if err == nil {
			_, err = s.conn.ExecContext(ctx, "UNLOCK TABLES")
		}
		if err == nil || dialect.IsDenied(err) {
			_, err = s.conn.ExecContext(ctx, alter)
		}
		return err
	})
}

// keepingCounter sets the counter again if the copy lowered it, which would reuse the IDs of deleted rows.
func (s *session) keepingCounter(ctx context.Context, c *change, copyTable func(counter uint64) error) error {
	read := func() (counter uint64, err error) {
		if c.table.Counter == nil || c.dropCounter {
			return 0, nil
		}
		err = s.patiently(ctx, func(ctx context.Context) error {
			d, err := schema.ShowCreate(ctx, s.conn, c.table.Name)
			if err == nil {
				counter = d.Counter()
			}
			return err
		})
		return counter, err
	}
	before, err := read()
	if err == nil {
		err = copyTable(before)
	}
	if err != nil {
		return err
	}
	if after, err := read(); err != nil || after >= before {
		return err
	}
	return s.exec(ctx, setCounter(c.table.Name, before))
}
