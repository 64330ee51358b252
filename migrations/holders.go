package migrations

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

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
	for _, name := range v.confirmedColumns {
		starts = append(starts, edge{to: name, reason: "a confirmed column"})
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
