// Package online changes the columns of MySQL tables while they are written, with their foreign keys, CHECKs and triggers in force.
//
// Tables that foreign keys tie together are a group. Each gets a shadow with the new columns, whose keys refer to the other shadows.
// Capture triggers log the rows that change while the shadows are filled. Then one transaction empties the log and has those triggers
// mirror each write instead. From that moment a table and its shadow are equal, so they can change names at any time, children first.
// docs/internals.md has the argument, and these are its finer steps.
//
// A cascade fires no trigger, so the copy follows each deleted or renumbered row down its foreign keys.
//
// A trigger's name belongs to its whole database, so a shadow gets a stand-in for each of the user's just before the swap. A stand-in
// runs only while it is on the table in use and the original is not, so each write fires exactly one of the two. MySQL cannot rename a
// CHECK. There the shadow takes its name at the start, and the triggers test its condition.
//
// Before each swap the table's definition, triggers and files are compared with those at the start. After DDL or TRUNCATE the copy is
// taken back, or stops if other tables have been swapped. DDL that begins after that check can still come before the rename, so the
// retired table is compared too, and kept if it differs. An ALTER or a RENAME is never interrupted: MySQL could then stop following a
// foreign key, and MariaDB could lose a table.
package online

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Group is a copy as the journal has it. Its members are in the order in which they are copied: parents first.
type Group struct {
	Members []*Member `json:"members"`
	Stage   Stage     `json:"stage"`
}

// A Stage says what a run does next. Each can be begun again from its start.
type Stage string

// The stages, in their order. Undoing can follow any of them until the first table has been swapped.
const (
	Building  Stage = "build"
	Capturing Stage = "capture"
	Copying   Stage = "copy"
	Syncing   Stage = "sync"
	Swapping  Stage = "swap"
	Tidying   Stage = "tidy"
	Undoing   Stage = "undo"
)

// A Member is one table of a group, as it was when the copy was planned.
type Member struct {
	Table schema.Name `json:"table"`
	// Modify has the clauses that give it the new columns, and Modified their names. A table that is only tied to others has neither.
	Modify   string   `json:"modify,omitempty"`
	Modified []string `json:"modified,omitempty"`
	// Rows is an estimate.
	Rows int64 `json:"rows"`

	// Index is the one by whose Columns its rows are found. Without one, all rows count as having the same key.
	Index   string   `json:"index,omitempty"`
	Columns []string `json:"columns,omitempty"`
	Unique  bool     `json:"unique,omitempty"`

	Keys     []ForeignKey `json:"foreign_keys,omitempty"`
	Checks   []Check      `json:"checks,omitempty"`
	Triggers []Trigger    `json:"triggers,omitempty"`
	// Outline and Storage show whether somebody has altered or emptied it since.
	Outline []Line `json:"outline"`
	Storage string `json:"storage,omitempty"`
	// Compared is true once the retired table has been compared with those, and Kept if it differed.
	Compared bool `json:"compared,omitempty"`
	Kept     bool `json:"kept,omitempty"`
}

// A ForeignKey is one of a member's own.
type ForeignKey struct {
	schema.QualifiedKey
	// OnDelete and OnUpdate are "" where the definition does not say.
	OnDelete string `json:"on_delete,omitempty"`
	OnUpdate string `json:"on_update,omitempty"`
}

func (k ForeignKey) acts() bool { return schema.Acts(k.OnDelete) || schema.Acts(k.OnUpdate) }

// A Check is one of MySQL's, whose names belong to the whole database. A copy takes MariaDB's along like columns.
type Check struct {
	Name string `json:"name"`
	// Clause is what follows the name.
	Clause string `json:"clause"`
}

// The working tables that a group has once. They are in the migration's own database.
const (
	modeTable = "gormflake_copy_mode"
	logTable  = "gormflake_copy_log"
)

// These start the names of the other working objects. They end in a hash, which leaves room for the server's own suffixes.
const (
	shadowPrefix  = "gormflake_new_"
	retiredPrefix = "gormflake_was_"
	keptPrefix    = "gormflake_kept_"
	capturePrefix = "gormflake_copy_"
	standInPrefix = "gormflake_for_"
	markPrefix    = "gormflake_now_"
	sparePrefix   = "gormflake_key_"
	loosePrefix   = "gormflake_lax_"
)

func hashed(prefix string, names ...string) string {
	return fmt.Sprintf("%s%.6x", prefix, sha256.Sum256([]byte(strings.Join(names, "\x00"))))
}

func shadowOf(table schema.Name) schema.Name {
	return schema.Name{Schema: table.Schema, Table: hashed(shadowPrefix, table.Table)}
}

func retiredOf(table schema.Name) schema.Name {
	return schema.Name{Schema: table.Schema, Table: hashed(retiredPrefix, table.Table)}
}

// keptOf returns the name under which a retired table outlasts the copy. Another copy of the table has another.
func keptOf(m *Member) schema.Name {
	return schema.Name{Schema: m.Table.Schema, Table: hashed(keptPrefix, m.Table.Table, m.Storage)}
}

// markOf returns the table that tells a table's stand-ins on MySQL which trigger is being restored.
func markOf(table schema.Name) schema.Name {
	return schema.Name{Schema: table.Schema, Table: hashed(markPrefix, table.Table)}
}

// IsWorkingTable reports whether a table is a shadow, or one that its shadow has replaced.
func IsWorkingTable(table string) bool {
	return strings.HasPrefix(table, shadowPrefix) || strings.HasPrefix(table, retiredPrefix)
}

// ownSuffix returns the end of a constraint's name if the server renames that together with its table, and otherwise "".
func ownSuffix(constraint, table string) string {
	if suffix, has := strings.CutPrefix(constraint, table); has && (strings.HasPrefix(suffix, "_ibfk_") || strings.HasPrefix(suffix, "_chk_")) {
		return suffix
	}
	return ""
}

// namedChecks returns those whose names the shadow has to take from the table, since MySQL cannot rename one.
func (m *Member) namedChecks() []Check {
	return slices.DeleteFunc(slices.Clone(m.Checks), func(c Check) bool { return ownSuffix(c.Name, m.Table.Table) != "" })
}

// TakesChecks reports whether undoing the copy may take a blocking one, to give a table its CHECKs back.
func (g *Group) TakesChecks() bool {
	return g.Stage != Building && slices.ContainsFunc(g.Members, func(m *Member) bool { return len(m.namedChecks()) > 0 })
}

// IsPastReturn reports whether a table has been swapped. The catalog has the members' databases.
func (g *Group) IsPastReturn(catalog *schema.Catalog) bool {
	return g.Stage == Tidying || slices.ContainsFunc(g.Members, func(m *Member) bool { return catalog.Table(retiredOf(m.Table)) != nil })
}

// Tied returns some tables in groups, each with every table that a chain of foreign keys ties to it, parents first.
func Tied(tables []schema.Name, keys []schema.QualifiedKey) (groups [][]schema.Name) {
	parents, related, seen := map[schema.Name][]schema.Name{}, map[schema.Name][]schema.Name{}, map[schema.Name]bool{}
	for _, k := range keys {
		parents[k.Child] = append(parents[k.Child], k.Parent)
		related[k.Child], related[k.Parent] = append(related[k.Child], k.Parent), append(related[k.Parent], k.Child)
	}
	for _, table := range tables {
		if group := reach(table, related, seen); group != nil {
			groups = append(groups, schema.ParentsFirst(group, parents))
		}
	}
	return groups
}

// reach returns a table and those that some edges lead to from there, but for any that have been seen.
func reach(from schema.Name, edges map[schema.Name][]schema.Name, seen map[schema.Name]bool) (found []schema.Name) {
	for queue := []schema.Name{from}; len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]], found, queue = true, append(found, queue[0]), append(queue, edges[queue[0]]...)
		}
	}
	return found
}

// units returns the members in the order of their swaps: children first, and those together that refer to each other in a circle.
func (g *Group) units() (units [][]*Member) {
	parents := map[schema.Name][]schema.Name{}
	for _, m := range g.Members {
		for _, k := range m.Keys {
			parents[m.Table] = append(parents[m.Table], k.Parent)
		}
	}
	above := map[*Member][]schema.Name{} // itself too
	for _, m := range g.Members {
		above[m] = reach(m.Table, parents, map[schema.Name]bool{})
	}
	// A child has more tables above it than any parent outside its circle.
	for _, m := range slices.SortedStableFunc(slices.Values(g.Members), func(a, b *Member) int { return len(above[b]) - len(above[a]) }) {
		inCircle := func(unit []*Member) bool {
			return slices.Contains(above[m], unit[0].Table) && slices.Contains(above[unit[0]], m.Table)
		}
		if at := slices.IndexFunc(units, inCircle); at >= 0 {
			units[at] = append(units[at], m)
		} else {
			units = append(units, []*Member{m})
		}
	}
	return units
}

// NewMember describes a table that has its Definition. Its triggers are read when the copy begins.
func NewMember(t *schema.Table, keys []schema.QualifiedKey, mariaDB bool) *Member {
	d := t.Definition
	m := &Member{Table: t.Name, Outline: outline(d, t.Table, t.Triggers)}
	if index := keyIndex(t); index != nil {
		m.Index, m.Columns, m.Unique = index.Name, index.Columns, index.Unique
	}
	for _, k := range keys {
		if k.Child == t.Name {
			onDelete, onUpdate := schema.Rules(d.Constraint(k.Name))
			m.Keys = append(m.Keys, ForeignKey{k, onDelete, onUpdate})
		}
	}
	for _, item := range d.Items {
		if item[0].Is("constraint") && item.At(2).Is("check") && !mariaDB {
			m.Checks = append(m.Checks, Check{item[1].Spelling(d.String()), d.Text(item[2:])})
		}
	}
	return m
}

// keyIndex returns the best index whose whole columns are stored and never NULL, or nil. Of one that is not unique, the first few will do.
func keyIndex(t *schema.Table) (best *schema.Index) {
	rank := func(index *schema.Index) int {
		switch {
		case index == nil || len(index.Columns) == 0:
			return 0
		case index.Primary && index.Unique:
			return 1000
		case index.Unique:
			return 999
		}
		return len(index.Columns)
	}
	for _, index := range t.Indexes {
		usable := schema.Index{Name: index.Name, Primary: index.Primary}
		for i, c := range t.ColumnsOf(index) {
			if c == nil || c.Nullable || c.Virtual || index.Parts[i].Prefix > 0 {
				break
			}
			usable.Columns = append(usable.Columns, c.Name)
		}
		usable.Unique = index.Unique && len(usable.Columns) == len(index.Parts)
		if rank(&usable) > rank(best) && !isIgnored(t.Definition, index.Name) {
			best = &usable
		}
	}
	return best
}

// isIgnored reports whether the server keeps an index from its queries.
func isIgnored(d *sqlparse.CreateTable, index string) bool {
	return slices.ContainsFunc(d.Items, func(item sqlparse.Run) bool {
		at := item.Index("key")
		return at >= 0 && item.At(at+1).Value == strings.ToLower(index) && (item.Has("ignored") || strings.Contains(d.Text(item), "INVISIBLE */"))
	})
}

var quote = db.MySQL.Quote
