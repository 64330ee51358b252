package migrations

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/migrations/internal/schema"
)

const referencePart = "(`(?:[^`]|``)+`|[^.=`\\s]+)"

var referenceSyntax = regexp.MustCompile(strings.ReplaceAll(`^\s*(?:N\.)?N\.N\s*=\s*(?:N\.)?N\.N\s*$`, "N", referencePart))

func parseReference(text, database string) (child, parent columnName, err error) {
	parts := referenceSyntax.FindStringSubmatch(text)
	if parts == nil {
		return child, parent, fmt.Errorf("migrations: the reference %q is not of the form child.column=parent.id", text)
	}
	for i, part := range parts {
		if i > 0 && strings.HasPrefix(part, "`") {
			parts[i] = strings.ReplaceAll(part[1:len(part)-1], "``", "`")
		}
	}
	name := func(p []string) columnName {
		return columnName{schema.Name{Schema: cmp.Or(p[0], database), Table: p[1]}, p[2]}
	}
	return name(parts[1:]), name(parts[4:]), nil
}

func (v *survey) column(ctx context.Context, name columnName) (*schema.Column, error) {
	t, err := v.catalog.Table(ctx, name.Name)
	return t.Column(name.Column), err
}

// An edge leads from a column to one that must be as wide.
type edge struct {
	to     columnName
	reason string
}

// findHolders follows foreign keys, confirmed references and triggers from the keys, as far as they lead.
func (v *survey) findHolders(ctx context.Context) error {
	edges := map[columnName][]edge{}
	link := func(from, to columnName, reason string) {
		from.Column = strings.ToLower(from.Column)
		edges[from] = append(edges[from], edge{to, reason})
	}
	var queue []edge
	for _, k := range v.keys {
		queue = append(queue, edge{nameOf(k.Column), "the key"})
	}
	// Both ends of a foreign key need one type, so it leads both ways.
	for _, k := range v.foreignKeys {
		for i := range k.Columns {
			child, parent := columnName{k.Child, k.Columns[i]}, columnName{k.Parent, k.ParentColumns[i]}
			link(parent, child, "foreign key "+readable(k.Name))
			link(child, parent, "foreign key "+readable(k.Name))
			if half, err := v.halfWidened(ctx, k, child, parent); err != nil {
				return err
			} else if half {
				queue = append(queue, edge{child, "an earlier run"})
			}
		}
	}
	if err := v.confirmReferences(ctx); err != nil {
		return err
	}
	for _, reference := range v.confirmed {
		link(reference[1], reference[0], "a confirmed reference")
	}

	for ; len(queue) > 0; queue = queue[1:] {
		c, err := v.column(ctx, queue[0].to)
		switch {
		case err != nil:
			return err
		case c == nil && !v.grants.Allow("SELECT", schema.Name{Schema: queue[0].to.Schema}):
			v.unseen = append(v.unseen, v.tableName(queue[0].to.Name))
		case c == nil || v.reasons[c] != "":
		default:
			v.holders, v.reasons[c] = append(v.holders, c), queue[0].reason
			copies, err := v.triggerCopies(ctx, c)
			if err != nil {
				return err
			}
			queue = append(append(queue, edges[columnName{c.Table.Name, strings.ToLower(c.Name)}]...), copies...)
		}
	}
	return nil
}

// halfWidened reports whether an interrupted run, perhaps of other tables, left a foreign key's ends unequal.
func (v *survey) halfWidened(ctx context.Context, k *foreignKey, child, parent columnName) (bool, error) {
	if k.present {
		return false, nil
	}
	a, errA := v.column(ctx, child)
	b, errB := v.column(ctx, parent)
	return a != nil && b != nil && a.Narrow() != b.Narrow(), cmp.Or(errA, errB)
}

func (v *survey) confirmReferences(ctx context.Context) error {
	for _, n := range v.notes {
		if n.Reference != nil {
			v.confirmed = append(v.confirmed, *n.Reference)
		}
	}
	for _, text := range v.references {
		child, parent, _ := parseReference(text, v.database) // checked by the option
		for _, name := range []columnName{child, parent} {
			if c, err := v.column(ctx, name); c == nil {
				return cmp.Or(err, fmt.Errorf("the reference %s names %s, which does not exist", text, name.sql()))
			}
		}
		v.confirmed = append(v.confirmed, [2]columnName{child, parent})
	}
	return nil
}

// strayReferences returns the given references that lead from none of the keys.
func (v *survey) strayReferences(ctx context.Context) (stray []string) {
	for _, text := range v.references {
		_, parent, _ := parseReference(text, v.database)
		if c, _ := v.column(ctx, parent); v.reasons[c] == "" {
			stray = append(stray, "the reference "+text+" is to a column that is not being migrated: the key goes on the right")
		}
	}
	return stray
}

var wordStart = regexp.MustCompile(`_+|\p{Ll}\p{Lu}`)

// endings returns a name from each of its words on, in lower case and without underscores.
func endings(name string) []string {
	squash := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	all := []string{squash(name)}
	for _, at := range wordStart.FindAllStringIndex(name, -1) {
		_, size := utf8.DecodeRuneInString(name[at[0]:])
		all = append(all, squash(name[at[0]+size:]))
	}
	return all
}

// keysByLikelyName maps the names that a column would have if it held a key, such as "userid", to that key.
func (v *survey) keysByLikelyName() map[string]*key {
	likely := map[string]*key{}
	for _, k := range v.keys {
		table, column := endings(k.Table.Table)[0], endings(k.Name)[0]
		for _, name := range []string{table + column, inflection.Singular(table) + column, inflection.Singular(table) + "id"} {
			likely[name] = k
		}
		if column != "id" {
			likely[column] = k
		}
	}
	return likely
}

func likelyKey(likely map[string]*key, name string) *key {
	for _, ending := range endings(name) {
		if k := likely[ending]; k != nil {
			return k
		}
	}
	return nil
}

func (v *survey) suspects() []Suspect {
	suspects, likely := []Suspect{}, v.keysByLikelyName()
	for _, t := range v.tables {
		for _, c := range t.Columns {
			k := likelyKey(likely, c.Name)
			if k == nil && strings.EqualFold(c.Name, "parent_id") {
				k = likely[endings(t.Table)[0]+"id"]
			}
			if k != nil && c.Narrow() && v.reasons[c] == "" && c != t.Counter && !isScratch(t.Table) {
				suspects = append(suspects, Suspect{v.columnName(c) + "=" + v.columnName(k.Column), c.Type})
			}
		}
	}
	return suspects
}
