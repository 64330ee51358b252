package online

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// build makes the shadows, and tries on them whatever could fail later. It touches no table of the application's.
func (c *copier) build(ctx context.Context) error {
	if err := c.dropWorkingTables(ctx); err != nil {
		return err
	}
	if err := c.each(ctx, "making the new table for", c.createShadow); err != nil {
		return err
	}
	err := c.each(ctx, "checking the new table for", func(ctx context.Context, t *table) error {
		var keys []ForeignKey
		for _, k := range t.member.Keys {
			suffix := ownSuffix(k.Name, t.live.Table)
			if k.Name, k.Parent = hashed(sparePrefix, t.live.Table, k.Name), shadowOf(k.Parent); suffix != "" {
				k.Name = t.shadow.Table + suffix
			}
			keys = append(keys, k)
		}
		if err := c.setKeys(ctx, t, t.shadow, keys); err != nil {
			return err
		}
		if err := c.checkShadow(ctx, t); err != nil {
			return err
		}
		return c.tryTriggers(ctx, t)
	})
	if err != nil {
		return err
	}
	return c.exec(ctx, c.log.Create(), "CREATE TABLE "+modeTable+" (id INT NOT NULL PRIMARY KEY, mirrors BOOL NOT NULL) ENGINE=InnoDB", "INSERT INTO "+modeTable+" VALUES (1, FALSE)")
}

// createShadow has the server copy the definition, since SHOW CREATE TABLE loses some characters.
func (c *copier) createShadow(ctx context.Context, t *table) error {
	alter := "ALTER TABLE " + t.shadow.SQL() + " "
	statements := []string{"CREATE TABLE " + t.shadow.SQL() + " LIKE " + t.live.SQL()}
	// MySQL has numbered the CHECKs anew. The named ones get a number for now, which shows whether their text can be trusted.
	var drops, adds []string
	for i, check := range t.member.Checks {
		drops = append(drops, "DROP CHECK "+quote(fmt.Sprint(t.shadow.Table, "_chk_", i+1)))
		adds = append(adds, "ADD CONSTRAINT "+quote(t.checkInShadow(check))+" "+check.Clause)
	}
	for _, clauses := range []string{strings.Join(drops, ", "), t.member.Modify, strings.Join(adds, ", ")} {
		if clauses != "" {
			statements = append(statements, alter+clauses)
		}
	}
	return c.exec(ctx, statements...)
}

func (t *table) checkInShadow(check Check) string {
	return t.shadow.Table + cmp.Or(ownSuffix(check.Name, t.live.Table), hashed("_chk_", check.Name))
}

func (c *copier) showCreate(ctx context.Context, table schema.Name) (*sqlparse.CreateTable, error) {
	return ask(ctx, c, func(ctx context.Context) (*sqlparse.CreateTable, error) { return table.On(c.Conn).ShowCreate(ctx) })
}

// checkShadow refuses one that differs from its table in more than the new columns and the constraints' names.
func (c *copier) checkShadow(ctx context.Context, t *table) error {
	d, err := c.showCreate(ctx, t.shadow)
	if err != nil {
		return err
	}
	texts := func(lines []Line) (texts []string) {
		for _, l := range lines {
			if !slices.Contains(t.member.Modified, l.Name) && !strings.HasPrefix(l.Name, "trigger ") {
				texts = append(texts, l.Text)
			}
		}
		return texts
	}
	want, got := texts(t.member.Outline), texts(outline(d, t.shadow.Table, nil))
	for _, text := range slices.Concat(want, got) {
		if !slices.Contains(want, text) || !slices.Contains(got, text) {
			return fmt.Errorf("the server does not copy this part of its definition exactly, so it needs --online=false: %s", text)
		}
	}
	return nil
}

// setKeys gives a table these foreign keys in place of the member's others, in one statement that changes no row.
func (c *copier) setKeys(ctx context.Context, t *table, table schema.Name, keys []ForeignKey) error {
	return c.tryUnbroken(ctx, func(ctx context.Context, wait time.Duration) error {
		d, err := table.On(c.Conn).ShowCreate(ctx)
		if err != nil {
			return err
		}
		var clauses []string
		for _, k := range t.member.Keys {
			for _, name := range []string{k.Name, hashed(sparePrefix, t.live.Table, k.Name), hashed(loosePrefix, t.live.Table, k.Name)} {
				if d.Constraint(name) != nil && !slices.ContainsFunc(keys, func(wanted ForeignKey) bool { return wanted.Name == name }) {
					clauses = append(clauses, "DROP FOREIGN KEY "+quote(name))
				}
			}
		}
		for _, k := range keys {
			if d.Constraint(k.Name) == nil {
				clauses = append(clauses, k.add())
			}
		}
		if clauses == nil {
			return nil
		}
		// A new key would replace the index that the server has made for the old one. A renamed index counts as the user's own, and stays.
		for _, index := range c.Catalog.Table(t.live).Indexes {
			isFor := func(k ForeignKey) bool { return slices.EqualFunc(index.Columns, k.Columns, strings.EqualFold) }
			if !index.Unique && slices.ContainsFunc(t.member.Keys, isFor) {
				clauses = append(clauses, fmt.Sprintf("RENAME INDEX %s TO %[1]s", quote(index.Name)))
			}
		}
		return c.alter(ctx, wait, t, table, strings.Join(clauses, ", ")+", ALGORITHM=INPLACE")
	})
}

func (k ForeignKey) add() string {
	clause := fmt.Sprintf("ADD CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s (%s)", quote(k.Name), db.MySQL.QuoteAll("", k.Columns), k.Parent.SQL(), db.MySQL.QuoteAll("", k.ParentColumns))
	if k.OnDelete != "" {
		clause += " ON DELETE " + k.OnDelete
	}
	if k.OnUpdate != "" {
		clause += " ON UPDATE " + k.OnUpdate
	}
	return clause
}

func hasConstraint(d *sqlparse.CreateTable, name string) bool {
	return slices.ContainsFunc(d.Items, func(item sqlparse.Run) bool { return item[0].Is("constraint") && item[1].Spelling(d.String()) == name })
}

// moveChecks takes a table's named CHECKs from one of its two tables, and gives them to the other. The capture triggers test them meanwhile.
// Adding one copies the table, with its writes blocked.
func (c *copier) moveChecks(ctx context.Context, t *table, from, to schema.Name) error {
	alter := func(table schema.Name, clauses string) error {
		return c.tryUnbroken(ctx, func(ctx context.Context, wait time.Duration) error { return c.alter(ctx, wait, t, table, clauses) })
	}
	for _, check := range t.member.namedChecks() {
		has, err := c.showCreate(ctx, to)
		if err != nil {
			return err
		} else if hasConstraint(has, check.Name) {
			continue
		}
		add := "ADD CONSTRAINT " + quote(check.Name) + " " + check.Clause
		if numbered := t.checkInShadow(check); hasConstraint(has, numbered) {
			add = "DROP CHECK " + quote(numbered) + ", " + add
		}
		if has, err = c.showCreate(ctx, from); err == nil && hasConstraint(has, check.Name) {
			err = alter(from, "DROP CHECK "+quote(check.Name)+", ALGORITHM=INPLACE")
		}
		if err == nil && to == t.shadow { // which is empty
			err = alter(to, add)
		} else if err == nil {
			err = c.ddl(ctx, "ALTER TABLE "+to.SQL()+" "+add)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) dropWorkingTables(ctx context.Context) error {
	for _, unit := range c.group.units() {
		for _, m := range unit {
			if err := c.ddl(ctx, "DROP TABLE IF EXISTS "+shadowOf(m.Table).SQL()+", "+markOf(m.Table).SQL()); err != nil {
				return err
			}
		}
	}
	return c.ddl(ctx, "DROP TABLE IF EXISTS "+logTable+", "+modeTable)
}
