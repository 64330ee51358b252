package migrations

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// noteFor returns the journal's note of a foreign key, making it if the key has not been taken away yet.
// It returns nil, and blocks the plan, if the key cannot be read.
func (p planner) noteFor(k *foreignKey) (*note, *schema.Table) {
	child := p.survey.catalog.Table(k.Child)
	if child == nil && k.note != nil {
		p.block("the foreign key %s is absent from %s, which this account cannot see. If that table was dropped, run: %s", readable(k.Name), p.survey.tableName(k.Child), eraseSQL(p.survey.database, *k.note))
		return nil, nil
	} else if child == nil {
		p.block("the foreign key %s is on %s, which this account cannot see", readable(k.Name), p.survey.tableName(k.Child))
		return nil, nil
	}
	p.needAlter(child)
	p.need(k.Child, "SELECT")
	p.need(k.Parent, "SELECT")
	if !p.survey.server.mariaDB {
		p.need(k.Parent, "REFERENCES")
	}
	if n := p.drafts[k]; n != nil {
		return n, child
	}
	n := &note{ForeignKey: &k.QualifiedKey}
	if k.note != nil {
		*n = *k.note
	}
	if k.present {
		d := child.Definition
		clause := d.Constraint(k.Name)
		if clause == nil {
			p.block("SHOW CREATE TABLE %s does not have the foreign key %s", k.Child.SQL(), readable(k.Name))
			return nil, nil
		}
		n.Definition = d.Text(clause)
	}
	p.drafts[k] = n
	return n, child
}

func (p planner) planDrop(keys []*foreignKey) {
	for _, k := range keys {
		n, child := p.noteFor(k)
		if n == nil {
			continue
		}
		alter := "ALTER TABLE " + k.Child.SQL() + " DROP FOREIGN KEY " + db.MySQL.Quote(k.Name)
		// Adding the key again would replace the index that the server made for it, under another name. A
		// renamed index counts as the user's own, and stays.
		for _, index := range child.Indexes {
			if !index.Unique && slices.EqualFunc(child.ColumnsOf(index), k.Columns, func(c *schema.Column, name string) bool { return c == child.Column(name) }) {
				alter += fmt.Sprintf(", RENAME INDEX %s TO %[1]s", db.MySQL.Quote(index.Name))
			}
		}
		counted, guards := k.note != nil, p.survey.keyGuards(k)
		for _, g := range guards {
			p.needTriggers(g.table)
		}
		p.add(Action{Description: fmt.Sprintf("note and drop the foreign key %s of %s, and refuse the writes that it would act on", readable(k.Name), p.survey.tableName(k.Child)), SQL: []string{alter},
			run: func(ctx context.Context, s *session) (err error) {
				n.Slipped = 0
				if !counted {
					n.Orphans, err = s.countOrphans(ctx, k.QualifiedKey)
				}
				if err == nil {
					err = s.write(ctx, *n)
				}
				for i := 0; err == nil && i < len(guards); i++ {
					err = s.putKeyGuard(ctx, guards[i])
				}
				if err == nil {
					err = s.alterKeys(ctx, alter)
				}
				return err
			}})
	}
}

func (p planner) planRestore(keys []*foreignKey) {
	for _, k := range keys {
		absent := !k.present || p.drafts[k] != nil
		n, _ := p.noteFor(k)
		if n == nil {
			continue
		}
		action := Action{Description: fmt.Sprintf("restore the foreign key %s of %s, and count its orphans", readable(k.Name), p.survey.tableName(k.Child)), SQL: []string{}}
		if absent {
			action.SQL = []string{addForeignKey(*n)}
		}
		action.run = func(ctx context.Context, s *session) error {
			if err := s.alterKeys(ctx, action.SQL...); err != nil {
				return err
			}
			if err := s.dropKeyGuards(ctx, k.QualifiedKey, p.survey.keyGuards(k)); err != nil {
				return err
			}
			now, err := s.countOrphans(ctx, k.QualifiedKey)
			if err != nil {
				return err
			}
			n.Slipped = now - n.Orphans
			if n.Slipped > 0 {
				return s.write(ctx, *n)
			}
			return s.erase(ctx, *n)
		}
		p.add(action)
	}
}

// alterKeys is exec for ALTERs of foreign keys, which are short and must not be interrupted: MySQL could stop following the table's other keys.
func (s *session) alterKeys(ctx context.Context, statements ...string) error {
	return s.retrying(ctx, func() error { return s.conn.Exec(context.WithoutCancel(ctx), statements...) })
}

func addForeignKey(n note) string {
	return "ALTER TABLE " + n.ForeignKey.Child.SQL() + " ADD " + n.Definition
}

// orphanQuery uses an outer join. For NOT EXISTS, MySQL first copies the parent's keys to a temporary table, and takes twice as long.
func orphanQuery(k schema.QualifiedKey, list string) string {
	var set, equal []string
	for i, column := range k.Columns {
		set = append(set, "c."+db.MySQL.Quote(column)+" IS NOT NULL")
		equal = append(equal, "p."+db.MySQL.Quote(k.ParentColumns[i])+" = c."+db.MySQL.Quote(column))
	}
	return fmt.Sprintf("SELECT %s FROM %s c LEFT JOIN %s p ON %s WHERE %s AND p.%s IS NULL",
		list, k.Child.SQL(), k.Parent.SQL(), strings.Join(equal, " AND "), strings.Join(set, " AND "), db.MySQL.Quote(k.ParentColumns[0]))
}

func (s *session) countOrphans(ctx context.Context, k schema.QualifiedKey) (int64, error) {
	return s.count(ctx, orphanQuery(k, "COUNT(*)"))
}

// restoreAfterFailure puts back, after a failure or a cancellation, the absent foreign keys whose two ends still match.
// It returns an error that names the rest.
func (s *session) restoreAfterFailure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// The failure may have come under a lock, or between a change of a setting and its undoing.
	var v *survey
	err := cmp.Or(s.exec(ctx, "UNLOCK TABLES"), s.conn.Pin(ctx))
	if err == nil {
		v, err = s.survey(ctx)
	}
	if err != nil {
		return fmt.Errorf("foreign keys may be absent until the step is run again: %w", err)
	}
	var absent []string
	for _, k := range v.foreignKeys {
		if !k.pending() {
			continue
		}
		// With its checks off, MariaDB would accept unequal ends.
		unequal := false
		for i := range k.Columns {
			unequal = unequal || v.halfWidened(k, i)
		}
		if !k.present && (unequal || s.alterKeys(ctx, addForeignKey(*k.note)) != nil) {
			absent = append(absent, v.tableName(k.Child)+"."+readable(k.Name))
		} else {
			_ = s.dropKeyGuards(ctx, k.QualifiedKey, v.keyGuards(k)) // the next run does so too
		}
	}
	if absent == nil {
		return nil
	}
	return fmt.Errorf("these foreign keys are absent until the step is run again, and the writes that they would act on are refused: %s. The table %s has their definitions", strings.Join(absent, ", "), journalTable)
}
