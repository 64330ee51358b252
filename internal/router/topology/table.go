package topology

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/vschema"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Column is a column that says where a row is.
type Column struct {
	Name string `json:"name"`
	Text bool   `json:"text,omitempty"` // it holds IDs in decimal
}

// Is reports whether there is such a column, and it has this name.
func (c Column) Is(name string) bool { return c.Name != "" && strings.EqualFold(c.Name, name) }

// Number returns the SQL for the column's value as an integer.
func (c Column) Number(d db.Dialect) string {
	switch {
	case !c.Text:
		return d.Quote(c.Name)
	case d == db.MySQL:
		return "CAST(" + d.Quote(c.Name) + " AS SIGNED)"
	}
	return "CAST(" + d.Quote(c.Name) + " AS BIGINT)"
}

// malformed returns the SQL condition that a text column has something other than a decimal ID, or "" for a number column.
// It is NULL for NULL.
func (c Column) malformed(d db.Dialect) string {
	switch name := d.Quote(c.Name); {
	case !c.Text:
		return ""
	case d == db.Postgres: // where a cast of other text fails
		return fmt.Sprintf("CASE WHEN %s !~ '^(0|-{0,1}[1-9][0-9]{0,18})$' THEN TRUE ELSE ABS(CAST(%[1]s AS NUMERIC)) > %d END", name, int64(math.MaxInt64))
	case d == db.MySQL:
		return fmt.Sprintf("CAST(%s AS CHAR) <> CAST(%s AS CHAR)", c.Number(d), name)
	default:
		return fmt.Sprintf("CAST(%s AS TEXT) <> %s", c.Number(d), name)
	}
}

// A Table is a sharded or a broadcast table, and its entry in the record.
type Table struct {
	// Name may be schema.table.
	Name string `json:"name"`
	// Key is the column whose slot places a row.
	Key Column `json:"key,omitzero"`
	// ID is a child's own key, which is generated in Key's slot. Other tables have none.
	ID Column `json:"id,omitzero"`
	// Floor is the highest ID that may be in another slot than its Key.
	Floor sqltype.ID `json:"floor,omitempty"`
	// Strays is true if such IDs were found when the table was adopted.
	Strays bool `json:"strays,omitempty"`
	// Broadcast is true of a table that the home database has, and every shard a copy of. It has no keys.
	Broadcast bool `json:"broadcast,omitempty"`

	// Unique has the columns that a declaration wants to be unique across databases.
	Unique []string `json:"-"`
	// Pending is true of a table that has been declared, and is on no record yet because some shard lacks it.
	Pending bool `json:"-"`
	// Untyped is true if the declaration does not know whether the columns are text.
	Untyped bool `json:"-"`
	// adopted is true if it was on no record when this process started.
	adopted bool
}

// HasID reports whether the table is a child with an ID of its own.
func (t *Table) HasID() bool { return t.ID.Name != "" }

// Locates reports whether a column's slot is always its row's.
func (t *Table) Locates(column string) bool { return t.Key.Is(column) || t.ID.Is(column) && !t.Strays }

func slotOf(number string) string { return fmt.Sprintf("(%s & %d)", number, shard.Slots-1) }

// Slot returns the SQL for a row's slot. A child that has been detached from its parent goes by its own ID.
func (t *Table) Slot(d db.Dialect) string {
	if !t.HasID() {
		return slotOf(t.Key.Number(d))
	}
	return slotOf("COALESCE(" + t.Key.Number(d) + ", " + t.ID.Number(d) + ")")
}

// IfMalformed returns SQL that is then for a row whose key or ID is text but no decimal ID, and otherwise for any other.
func (t *Table) IfMalformed(d db.Dialect, then, otherwise string) string {
	for _, c := range []Column{t.Key, t.ID} {
		if malformed := c.malformed(d); malformed != "" {
			otherwise = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", malformed, then, otherwise)
		}
	}
	return otherwise
}

// IDSlot returns the SQL for the slot of a child's own ID.
func (t *Table) IDSlot(d db.Dialect) string { return slotOf(t.ID.Number(d)) }

// VindexColumn returns the column by which Vitess should place the table. A child's own ID is in its
// parent's slot, and Vitess refuses to update the column, which GORM's Save would do to the parent's key.
func (t *Table) VindexColumn() string {
	if !t.HasID() || t.Strays {
		return t.Key.Name
	}
	return t.ID.Name
}

// ForVitess returns a table with its unique indexes, as a VSchema needs it.
func (ts *Tables) ForVitess(t *Table) vschema.Table {
	described := vschema.Table{Name: t.Name, Column: t.VindexColumn(), Reference: t.Broadcast}
	for _, u := range ts.Unique(t) {
		described.Unique = append(described.Unique, u.Names())
	}
	return described
}

// splitName returns the parts of "table" or "schema.table", in lower case.
func splitName(name string) (schema, table string) {
	name = strings.ToLower(name)
	if schema, table, qualified := strings.Cut(name, "."); qualified {
		return schema, table
	}
	return "", name
}

// Tables is what is known of the tables. It never changes.
type Tables struct {
	// declared has the sharded and the broadcast ones, by their names without a schema.
	declared map[string][]*Table
	// unique and wishes go by the name of a table's entry.
	unique map[string][]*Unique
	wishes map[string]wish
	// unclaimed tables are in the shards but on no record, and nothing has said where their rows belong.
	unclaimed map[[2]string]bool
	// common is the schema in which every shard first looks for a table, if they have the same.
	common string
	// searched has every schema in which some database looks for one.
	searched map[string]bool
}

// A wish is the columns of a table that this process has declared unique. It is met once their indexes are on record.
type wish struct {
	columns []string
	met     bool
}

// NewTables returns the tables of databases that look for a bare name in these schemas, one list for each.
func NewTables(paths [][]string, declared ...Table) *Tables {
	ts := &Tables{declared: map[string][]*Table{}, wishes: map[string]wish{}, unclaimed: map[[2]string]bool{}, searched: map[string]bool{}}
	for _, path := range paths {
		for _, schema := range path {
			ts.searched[schema] = true
		}
	}
	if len(paths) > 0 && !slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 || path[0] != paths[0][0] }) {
		ts.common = paths[0][0]
	}
	for _, t := range declared {
		ts.put(t)
	}
	return ts
}

// A Match says what a name in a statement stands for.
type Match uint8

// The matches.
const (
	AtHome Match = iota
	Sharded
	Broadcast
	// Unsure is for a name that leads to a sharded table in some databases only, by its schema.
	Unsure
	Unclaimed
)

func (t *Table) match() Match {
	if t.Broadcast {
		return Broadcast
	}
	return Sharded
}

// Find looks a table up by its schema, which may be "", and its name, both in lower case.
func (ts *Tables) Find(schema, name string) (*Table, Match) {
	var unsure *Table
	for _, t := range ts.declared[name] {
		own, _ := splitName(t.Name)
		switch other := own + schema; {
		case own == schema, (own == "" || schema == "") && other == ts.common:
			return t, t.match()
		case (own == "" || schema == "") && ts.searched[other]:
			unsure = t
		}
	}
	switch {
	case unsure != nil:
		return unsure, Unsure
	case ts.unclaimed[ts.key(schema, name)] && (schema == "" || ts.searched[schema] || ts.declared[name] != nil):
		return nil, Unclaimed
	}
	return nil, AtHome
}

// Guess is Find for a name whose schema is not known.
func (ts *Tables) Guess(name string) (*Table, Match) {
	if found := ts.declared[name]; found != nil {
		return found[0], found[0].match()
	}
	return ts.Find("", name)
}

// Named is Find for "table" or "schema.table".
func (ts *Tables) Named(name string) (*Table, Match) { return ts.Find(splitName(name)) }

// All returns the sharded tables, by name.
func (ts *Tables) All() []*Table { return ts.list(Sharded) }

// Broadcast returns the broadcast tables, by name.
func (ts *Tables) Broadcast() []*Table { return ts.list(Broadcast) }

// Unique returns the indexes of a table that hold across databases.
func (ts *Tables) Unique(t *Table) []*Unique {
	if len(ts.unique) == 0 {
		return nil
	}
	return ts.unique[tableEntry(t.Name)]
}

// WithUnique returns a copy that has these indexes, and no others.
func (ts *Tables) WithUnique(indexes ...*Unique) *Tables {
	next := ts.clone()
	next.unique = map[string][]*Unique{}
	for _, u := range indexes {
		next.unique[tableEntry(u.Table)] = append(next.unique[tableEntry(u.Table)], u)
	}
	return next
}

// IsUnmet reports whether a table has been declared with unique columns whose indexes are not on record yet.
func (ts *Tables) IsUnmet(t *Table) bool {
	if len(ts.wishes) == 0 {
		return false
	}
	w := ts.wishes[tableEntry(t.Name)]
	return w.columns != nil && !w.met
}

func (ts *Tables) list(match Match) []*Table {
	all := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(ts.declared))...), func(t *Table) bool { return t.match() != match })
	slices.SortFunc(all, func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (ts *Tables) key(schema, name string) [2]string {
	if ts.searched[schema] {
		schema = ""
	}
	return [2]string{schema, name}
}

// The rest changes a copy that no snapshot has yet.

func (ts *Tables) clone() *Tables {
	return &Tables{maps.Clone(ts.declared), ts.unique, maps.Clone(ts.wishes), maps.Clone(ts.unclaimed), ts.common, ts.searched}
}

func (ts *Tables) put(t Table) {
	ts.remove(t.Name)
	_, name := splitName(t.Name)
	ts.declared[name] = append(ts.declared[name], &t)
}

func (ts *Tables) remove(table string) {
	schema, name := splitName(table)
	delete(ts.unclaimed, ts.key(schema, name))
	ts.declared[name] = slices.DeleteFunc(slices.Clone(ts.declared[name]), func(t *Table) bool { return strings.EqualFold(t.Name, table) })
	if len(ts.declared[name]) == 0 {
		delete(ts.declared, name)
	}
}

func (ts *Tables) markUnclaimed(table string) {
	ts.remove(table)
	ts.unclaimed[ts.key(splitName(table))] = true
}

// inherit takes over what was known before a move, with any floor that the new databases' records have raised.
func (ts *Tables) inherit(old *Tables, recorded []Table) {
	maps.Copy(ts.searched, old.searched)
	ts.declared, ts.unique, ts.wishes, ts.unclaimed = old.declared, old.unique, old.wishes, old.unclaimed
	for _, t := range recorded {
		if known, _ := ts.Named(t.Name); known != nil {
			t.Floor, t.Strays = max(t.Floor, known.Floor), t.Strays || known.Strays
		}
		ts.put(t)
	}
}
