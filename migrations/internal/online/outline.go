package online

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Line is one part of a table's definition, in a form that renaming the table or its parents does not change.
type Line struct {
	// Name is that of a column, a constraint or a trigger.
	Name string `json:"name,omitempty"`
	Text string `json:"text"`
}

func outline(d *sqlparse.CreateTable, table string, triggers []schema.Program) (lines []Line) {
	for _, item := range d.Items {
		switch {
		case item[0].Kind == sqlparse.QuotedToken:
			lines = append(lines, Line{item[0].Spelling(d.String()), d.Text(item)})
		case !item[0].Is("constraint"):
			lines = append(lines, Line{Text: d.Text(item)})
		default:
			name, text := item[1].Spelling(d.String()), d.Text(item[2:])
			if item.At(2).Is("foreign") {
				onDelete, onUpdate := schema.Rules(item)
				text = d.Text(item[2:item.Index("references")]) + " " + onDelete + ", " + onUpdate
			}
			lines = append(lines, Line{constraintLine(name, table), text})
		}
	}
	var options []string
	for i := 0; i < len(d.Options); i++ {
		if d.Options[i].Is("auto_increment") {
			i += 2
		} else {
			options = append(options, d.Options[i].Value)
		}
	}
	lines = append(lines, Line{Text: strings.Join(options, " ")})
	for _, t := range triggers {
		if !strings.HasPrefix(t.Name, capturePrefix) {
			lines = append(lines, Line{"trigger " + t.Name, hashed("", t.Timing, t.On, t.Definer, t.Body)})
		}
	}
	return lines
}

func constraintLine(name, table string) string {
	return "constraint " + cmp.Or(ownSuffix(name, table), name)
}

// ErrChanged says that somebody has changed a table in a way that its shadow has not followed.
var ErrChanged = errors.New("has been changed during its copy")

// checkUnchanged compares some members with what has been noted of them. If one has other files now, as after TRUNCATE or OPTIMIZE, its
// rows decide.
func (c *copier) checkUnchanged(ctx context.Context, members []*Member) error {
	storage, err := c.readStorage(ctx)
	if err != nil {
		return err
	}
	for _, m := range members {
		if same, err := c.hasOutline(ctx, m, m.Table); err != nil {
			return err
		} else if !same {
			return fmt.Errorf("the definition of %s %w", m.Table.SQL(), ErrChanged)
		}
		now := storage(m.Table)
		if now == m.Storage {
			continue
		}
		equal := false
		if c.group.Stage == Swapping {
			if equal, err = c.verifyTable(ctx, c.tables[m]); err != nil {
				return err
			}
		}
		if !equal {
			return fmt.Errorf("%s %w, by TRUNCATE or the like", m.Table.SQL(), ErrChanged)
		}
		m.Storage = now
		if err := c.Save(ctx, c.group); err != nil {
			return err
		}
	}
	return c.checkReferrers(ctx, members, func(m *Member) schema.Name { return m.Table })
}

// hasOutline reports whether a table is as its member was, but for what the copy itself has done to it.
func (c *copier) hasOutline(ctx context.Context, m *Member, table schema.Name) (bool, error) {
	d, err := table.On(c.Conn).ShowCreate(ctx)
	if db.IsMissingTable(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	triggers, err := table.On(c.Conn).Triggers(ctx)
	taken := map[string]bool{}
	for _, check := range m.namedChecks() {
		taken[constraintLine(check.Name, m.Table.Table)] = true
	}
	for _, k := range m.Keys {
		taken[constraintLine(k.Name, m.Table.Table)] = c.group.Stage == Swapping && k.refuses()
	}
	isOurs := func(l Line) bool { return taken[l.Name] || strings.HasPrefix(l.Name, "constraint "+loosePrefix) }
	return slices.Equal(slices.DeleteFunc(outline(d, table.Table, triggers), isOurs), slices.DeleteFunc(slices.Clone(m.Outline), isOurs)), err
}

// inDictionary matches a table's name there, and those of its partitions. Any character but the plain ones may be encoded.
func inDictionary(table schema.Name) *regexp.Regexp {
	pattern := func(name string) string {
		return unusual.ReplaceAllStringFunc(name, func(char string) string {
			if len(char) == 1 {
				return fmt.Sprintf("(%s|@%04x)", regexp.QuoteMeta(char), char[0])
			}
			return "(" + char + "|@..|@....)"
		})
	}
	return regexp.MustCompile("^" + pattern(table.Schema) + "/" + pattern(table.Table) + "(@@@)?(#[pP]#.*)?$")
}

var unusual = regexp.MustCompile(`\W`)

// readStorage returns a function that gives InnoDB's numbers for a table's files.
func (c *copier) readStorage(ctx context.Context) (func(schema.Name) string, error) {
	rows, err := db.Texts(ctx, c.Conn, "SELECT name, table_id FROM "+c.Conn.InnoDBList("tables")+" ORDER BY table_id")
	return func(table schema.Name) (numbers string) {
		name := inDictionary(table)
		for _, row := range rows {
			if name.MatchString(row[0]) {
				numbers += row[1] + " "
			}
		}
		return numbers
	}, err
}

// checkReferrers refuses a foreign key that leads into the group from outside. It would follow its parent into retirement.
func (c *copier) checkReferrers(ctx context.Context, members []*Member, parent func(*Member) schema.Name) error {
	keys, err := db.Texts(ctx, c.Conn, "SELECT for_name, ref_name FROM "+c.Conn.InnoDBList("foreign"))
	var inside []*regexp.Regexp
	for _, m := range c.group.Members {
		inside = append(inside, inDictionary(m.Table), inDictionary(retiredOf(m.Table)))
	}
	for _, m := range members {
		name := inDictionary(parent(m))
		for _, k := range keys {
			if name.MatchString(k[1]) && !slices.ContainsFunc(inside, func(member *regexp.Regexp) bool { return member.MatchString(k[0]) }) {
				return fmt.Errorf("%s %w: a foreign key of %s refers to it, which is new or which this account cannot see", m.Table.SQL(), ErrChanged, k[0])
			}
		}
	}
	return err
}
