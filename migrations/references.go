package migrations

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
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

// An edge leads from a column to one that must be as wide.
type edge struct {
	to     columnName
	reason string
	from   *schema.Column // set once it has been reached
}

// findHolders follows foreign keys, confirmed references and triggers from the keys, as far as they lead.
func (r surveyor) findHolders(ctx context.Context) error {
	v := r.survey
	v.holders, v.unseen = nil, nil
	v.reasons, v.sources = map[*schema.Column]string{}, map[*schema.Column][]*schema.Column{}
	queue, edges := v.declaredEdges()
	for ; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if err := r.load(ctx, next.to.Name); err != nil {
			return err
		}
		c := v.column(next.to)
		if c == nil {
			if !v.grants.Allow("SELECT", schema.Name{Schema: next.to.Schema}) {
				v.unseen = append(v.unseen, v.tableName(next.to.Name))
			}
			continue
		}
		if next.from != nil {
			v.sources[c] = append(v.sources[c], next.from)
		}
		if v.reasons[c] != "" {
			continue
		}
		v.holders, v.reasons[c] = append(v.holders, c), next.reason
		if err := r.loadTriggerTargets(ctx, c.Table); err != nil {
			return err
		}
		for _, onward := range slices.Concat(edges[columnName{c.Table.Name, strings.ToLower(c.Name)}], v.triggerCopies(c)) {
			onward.from = c
			queue = append(queue, onward)
		}
	}
	return nil
}

// awaitingWiden returns the holders that are narrow, and those whose values reach a narrow one.
func (v *survey) awaitingWiden() map[*schema.Column]bool {
	found := map[*schema.Column]bool{}
	var visit func(*schema.Column)
	visit = func(c *schema.Column) {
		if !found[c] {
			found[c] = true
			for _, source := range v.sources[c] {
				visit(source)
			}
		}
	}
	for _, c := range v.holders {
		if c.Narrow() {
			visit(c)
		}
	}
	return found
}

// declaredEdges returns the columns to start from, and the edges of foreign keys and confirmed references. Those
// are listed under the column that they lead from, with its name in lower case.
func (v *survey) declaredEdges() (starts []edge, edges map[columnName][]edge) {
	edges = map[columnName][]edge{}
	link := func(from, to columnName, reason string) {
		from.Column = strings.ToLower(from.Column)
		edges[from] = append(edges[from], edge{to: to, reason: reason})
	}
	for _, k := range v.keys {
		starts = append(starts, edge{to: nameOf(k.Column), reason: "the key"})
	}
	// Both ends of a foreign key need one type, so it leads both ways.
	for _, k := range v.foreignKeys {
		for i := range k.Columns {
			child, parent := columnName{k.Child, k.Columns[i]}, columnName{k.Parent, k.ParentColumns[i]}
			link(parent, child, "foreign key "+readable(k.Name))
			link(child, parent, "foreign key "+readable(k.Name))
			if v.halfWidened(k, i) {
				starts = append(starts, edge{to: child, reason: "an earlier run"})
			}
		}
	}
	for _, reference := range v.confirmed {
		link(reference[1], reference[0], "a confirmed reference")
	}
	return starts, edges
}

// halfWidened reports whether an interrupted run, perhaps of other tables, left the ends of a foreign key's
// column unequal.
func (v *survey) halfWidened(k *foreignKey, column int) bool {
	if k.present {
		return false
	}
	child, parent := v.column(columnName{k.Child, k.Columns[column]}), v.column(columnName{k.Parent, k.ParentColumns[column]})
	return child != nil && parent != nil && child.Narrow() != parent.Narrow()
}

func (r surveyor) confirmReferences(ctx context.Context) error {
	v := r.survey
	for _, n := range v.notes {
		if n.Reference != nil {
			v.confirmed = append(v.confirmed, *n.Reference)
		}
	}
	for _, text := range r.config.references {
		child, parent, _ := parseReference(text, v.database) // checked by the option
		reference := [2]columnName{child, parent}
		for i, name := range reference {
			if err := r.load(ctx, name.Name); err != nil {
				return err
			}
			c := v.column(name)
			if c == nil {
				return fmt.Errorf("the reference %s names %s, which does not exist", text, name.sql())
			}
			reference[i] = nameOf(c) // in the server's spelling
		}
		v.confirmed = append(v.confirmed, reference)
	}
	return nil
}

// strayReferences returns the given references that lead from none of the keys.
func (v *survey) strayReferences(references []string) (stray []string) {
	for _, text := range references {
		_, parent, _ := parseReference(text, v.database)
		if v.reasons[v.column(parent)] == "" {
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
