package engine

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An inventory is what PostgreSQL tables are and need. Each thing in it is carried, or asked of the targets, or a concern.
type inventory struct {
	// carried is in an order in which it can be made, and has the tables.
	carried []carried
	// own has gormflake's tables, which the targets get in other ways, with the same rights.
	own []schema.Object
	// required has what a move cannot make, and the targets must have.
	required []link
	// texts has those of the carried things' parts that keep SQL as text.
	texts      []*schema.Dependency
	neighbours []schema.Neighbour
}

type carried struct {
	schema.Object
	// needed is false for what comes along only because the router keeps a schema's types and routines in every shard.
	needed bool
}

// A link leads from an object, or a part of one, to another whole object.
type link struct {
	from, to *schema.Dependency
	// mentioned is true if only a text says so, which can be mistaken.
	mentioned bool
}

func (l link) weight() Weight {
	if l.mentioned {
		return BlocksUnlessAccepted
	}
	return Blocks
}

// A graph has PostgreSQL's objects by their IDs.
type graph struct {
	schema  *Schema
	nodes   map[string]*schema.Dependency
	objects map[string]schema.Object
	// parts has each whole object with its parts, as a table has its defaults, indexes and triggers.
	parts map[string][]*schema.Dependency
	// needed has what the moved tables lead to.
	needed map[string]bool
}

// knownParts are the kinds of a table's parts that the script makes, or that come with those.
var knownParts = []string{"table", "toast table", "type", "index", "sequence", "default value", "table constraint", "trigger", "policy"}

// takeInventory sorts out a schema's objects, and notes its concerns.
func takeInventory(s *Schema, objects []schema.Object, dependencies []schema.Dependency) *inventory {
	g := graph{s, map[string]*schema.Dependency{}, map[string]schema.Object{}, map[string][]*schema.Dependency{}, map[string]bool{}}
	found := &inventory{}
	for i, d := range dependencies {
		g.nodes[d.ID] = &dependencies[i]
	}
	objects = slices.DeleteFunc(objects, func(o schema.Object) bool {
		if o.Kind == "table" && isOwn(o.Name) {
			found.own = append(found.own, o)
		}
		return g.nodes[o.ID] == nil
	})
	for _, o := range objects {
		g.objects[o.ID] = o
	}
	for i, d := range dependencies {
		whole := g.whole(&dependencies[i]).ID
		g.parts[whole] = append(g.parts[whole], g.nodes[d.ID])
	}
	for _, o := range objects {
		if o.Kind == "table" || o.Kind == "statistics" || o.Kind == "sequence" && slices.ContainsFunc(g.nodes[o.ID].Uses, func(u schema.Use) bool { return g.objects[u.ID].Kind == "table" }) {
			g.need(g.nodes[o.ID], found)
		}
	}
	visited := map[string]state{}
	for _, tables := range []bool{false, true} { // what a table's trigger or policy needs is then there before it
		for _, o := range objects {
			if (o.Kind == "table") == tables {
				g.carry(o.ID, visited, found)
			}
		}
	}
	for _, d := range dependencies {
		if visited[d.ID] == made || g.needed[d.ID] {
			for _, part := range g.parts[d.ID] {
				g.judge(part, found)
			}
		}
	}
	return found
}

// whole returns what an object is a part of, or the object itself.
func (g graph) whole(d *schema.Dependency) *schema.Dependency {
	if _, known := g.objects[d.ID]; known {
		return d
	}
	for _, how := range []string{"e", "i", "a"} { // an extension's member, an internal part, and what is dropped with another
		for _, use := range d.Uses {
			if use.How == how && use.ID != d.ID && (how != "a" || d.Kind != "sequence") {
				return g.whole(g.nodes[use.ID])
			}
		}
	}
	return d
}

func isTableLike(d *schema.Dependency) bool {
	return slices.Contains([]string{"table", "view", "materialized view", "foreign table"}, d.Kind)
}

// stays reports whether an object has rows that the targets do not get.
func (g graph) stays(d *schema.Dependency) bool { return isTableLike(d) && g.objects[d.ID].ID == "" }

// links returns those of one part. A table's name in a text counts only where a table can stand, or before %TYPE.
func (g graph) links(part *schema.Dependency) (links []link) {
	tokens := sqlparse.Tokens(db.Postgres, part.Text)
	for _, use := range part.Uses {
		l := link{part, g.whole(g.nodes[use.ID]), use.How == schema.Mentioned}
		switch {
		case l.mentioned && isTableLike(l.to) && !reads(tokens, l.to) && (!g.stays(l.to) || !copiesType(tokens, l.to)):
		case !l.mentioned && (l.to == g.whole(part) || part.Kind == "sequence" && isTableLike(l.to)):
		default:
			links = append(links, l)
		}
	}
	return links
}

// reads errs towards yes. It takes a name after any comma that follows a FROM or USING for a table, and looks into strings that are queries.
func reads(tokens sqlparse.Run, table *schema.Dependency) bool {
	inList := false
	for i, t := range tokens {
		inList = t.Is("from") || t.Is("using") || inList && !t.Is(";")
		if before := tokens.At(i - 1); inList && t.IsName() && strings.EqualFold(t.Value, table.Name) && !tokens.At(i+1).Is(".") && (before.Is(",") || before.Is(".") && tokens.At(i-3).Is(",")) {
			return true
		}
		if t.Kind == sqlparse.StringToken {
			if query := sqlparse.Tokens(db.Postgres, t.Value); (query.At(0).Is("select") || query.At(0).Is("with")) && reads(query, table) {
				return true
			}
		}
	}
	return plainlyReads(tokens, table)
}

func plainlyReads(tokens sqlparse.Run, table *schema.Dependency) bool {
	return slices.ContainsFunc(sqlparse.TablesIn(tokens), func(named sqlparse.TableName) bool {
		return strings.EqualFold(named.Name, table.Name) && (named.Schema == "" || strings.EqualFold(named.Schema, strings.Trim(table.Schema, `"`)))
	})
}

func copiesType(tokens sqlparse.Run, table *schema.Dependency) bool {
	for i, t := range tokens {
		if t.IsName() && strings.EqualFold(t.Value, table.Name) && (tokens.At(i+2).Is("rowtype") || tokens.At(i+3).Is("%") && tokens.At(i+4).Is("type")) {
			return true
		}
	}
	return false
}

// need marks an object, and all that it leads to.
func (g graph) need(d *schema.Dependency, found *inventory) {
	if g.needed[d.ID] {
		return
	}
	g.needed[d.ID] = true
	for _, part := range g.parts[d.ID] {
		for _, l := range g.links(part) {
			if g.stays(l.to) || l.to.Kind == "extension" && l.to.Name == "plpgsql" {
				continue
			}
			if _, known := g.objects[l.to.ID]; !known {
				found.required = append(found.required, l)
			}
			g.need(l.to, found)
		}
	}
}

type state int

const (
	unseen state = iota
	entered
	made
	leftOut
)

// carry adds an object after those that its statement needs, unless one of them stays behind. It reports whether a target can have it.
func (g graph) carry(id string, visited map[string]state, found *inventory) bool {
	o, known := g.objects[id]
	switch {
	case !known:
		return !g.stays(g.nodes[id])
	case visited[id] == entered && g.needed[id]:
		g.schema.concern(Blocks, o.Kind, o.Name, "it needs something whose own definition needs it, so a move can make neither first", "Break that circle for the time of the move")
	case visited[id] == unseen:
		visited[id] = entered
		possible := o.Kind != "sequence" || g.needed[id]
		for _, part := range g.parts[id] {
			if o.Kind == "table" && part.ID != id && part.Kind != "default value" { // the other parts are made after all tables
				continue
			}
			for _, l := range g.links(part) {
				possible = (l.mentioned || g.carry(l.to.ID, visited, found)) && possible
			}
		}
		visited[id] = leftOut
		if possible {
			visited[id], found.carried = made, append(found.carried, carried{o, g.needed[id]})
		}
	}
	return visited[id] == made
}

// judge notes how a part of something that the targets get, or that they use, would not work there as it does here.
func (g graph) judge(part *schema.Dependency, found *inventory) {
	s, whole := g.schema, g.whole(part)
	kind, name := kindAndName(part, whole)
	if g.objects[whole.ID].Kind == "table" && !slices.Contains(knownParts, part.Kind) {
		s.concern(Blocks, "table", whole.Name, "it has the "+part.Description+", which a move cannot reproduce", "Drop that for the time of the move")
	}
	if g.objects[part.ID].Restricted {
		s.concern(BlocksUnlessAccepted, kind, name, "its owner has given up a right to it, and has them all in the targets", "Revoke it in each target after the switch")
	}
	if g.objects[part.ID].Unchecked && g.needed[part.ID] {
		s.concern(BlocksUnlessAccepted, kind, name, "it has a constraint that is NOT VALID, and the copy stops at a value that breaks it", "Validate the constraint, or drop it for the time of the move")
	}
	if part.Text != "" && g.objects[whole.ID].ID != "" {
		found.texts = append(found.texts, part)
	}
	var sharded []string
	tokens := sqlparse.Tokens(db.Postgres, part.Text)
	opaque := slices.ContainsFunc(tokens, func(t sqlparse.Token) bool { return t.Is("execute") })
	for _, l := range g.links(part) {
		switch {
		case g.objects[l.to.ID].Kind == "table":
			asTrigger := part.ForTrigger && (plainlyReads(tokens, l.to) || !g.needed[whole.ID]) // which is judged as on any server
			if l.mentioned && s.Table(l.to.Name) != nil && !asTrigger {
				sharded = append(sharded, l.to.Name)
			}
		case l.to.Kind == "extension" && slices.ContainsFunc(part.Uses, func(u schema.Use) bool { return g.nodes[u.ID].Kind == "language" && g.nodes[u.ID].Name != "plpgsql" }):
			opaque = true
		case !g.needed[whole.ID]: // it fails in a shard, and says what it lacks
		case g.stays(l.to):
			s.concern(l.weight(), kind, name, "the moved tables need the "+part.Description+", which uses the "+l.to.Description+", and that stays in this database",
				"Make that a broadcast table, or do the work in the application")
		case l.to.Kind == "sequence" && (part.Kind != "default value" || l.mentioned || !s.hasCounter(whole.Name)):
			s.concern(BlocksUnlessAccepted, "counter", l.to.Name, "the "+part.Description+" uses this sequence. Each target would count on its own from where it stands at the switch, and repeat the others' numbers",
				"Take the numbers from the application")
		}
	}
	if sharded != nil {
		s.concern(BlocksUnlessAccepted, kind, name, "the targets get the "+part.Description+", which uses "+strings.Join(slices.Compact(slices.Sorted(slices.Values(sharded))), ", ")+" and will see the rows of its own database only",
			"Do its work in the application, unless it touches only rows with one shard key")
	}
	if opaque && kind == schema.Routine && (g.needed[whole.ID] || !part.ForTrigger) {
		s.concern(BlocksUnlessAccepted, kind, name, "the "+part.Description+" builds SQL at run time, so the plan cannot tell which tables it uses. In a target it will see the rows of that database only",
			"Make sure that it uses no home table, and only rows with one shard key")
	}
}

// hasCounter reports whether a default's sequence is left to the checks that every server has: those of a sharded table's own columns.
// A broadcast table's rows are numbered at home.
func (s *Schema) hasCounter(table string) bool {
	t := s.Table(table)
	return t == nil || slices.ContainsFunc(t.Columns, func(c rowcopy.Column) bool { return c.Counter })
}

// kindAndName returns those of a finding about a part.
func kindAndName(part, whole *schema.Dependency) (kind, name string) {
	switch part.Kind {
	case "function", "procedure", "aggregate":
		return schema.Routine, part.Name
	case schema.Policy, schema.Trigger:
		return part.Kind, part.Name
	}
	return whole.Kind, whole.Name
}

func (s *Schema) concern(weight Weight, kind, name, problem, remedy string) {
	s.Concerns = append(s.Concerns, Concern{kind, name, problem, remedy, weight})
}
