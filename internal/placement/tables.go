package placement

import (
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/vschema"
	"github.com/gormflake/gormflake/sqltype"
)

// Tables is what is known of the tables. It never changes.
type Tables struct {
	// Vitess is zero unless they are being handed to Vitess, or have been.
	Vitess Vitess

	// declared has the sharded and the broadcast ones, by their names without a schema.
	declared map[string][]*Table
	// unique and reviews go by the name of a table's entry.
	unique  map[string][]*Unique
	reviews map[string]Review
	// oneShard is true if one database has every slot.
	oneShard bool
	// unclaimed tables are in the shards but on no record, and nothing has said where their rows belong.
	unclaimed map[[2]string]bool
	// common is the schema in which every shard first looks for a table, if they have the same.
	common string
	// searched has every schema in which some database looks for one.
	searched map[string]bool
}

// NewTables returns the tables of databases that look for a bare name in these schemas, one list for each.
func NewTables(paths [][]string, declared ...Table) *Tables {
	ts := &Tables{declared: map[string][]*Table{}, reviews: map[string]Review{}, oneShard: len(paths) == 1, unclaimed: map[[2]string]bool{}, searched: map[string]bool{}}
	for _, path := range paths {
		ts.AddSearched(path)
	}
	if len(paths) > 0 && !slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 || path[0] != paths[0][0] }) {
		ts.common = paths[0][0]
	}
	for _, t := range declared {
		ts.Put(t)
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
		own, _ := SplitName(t.Name)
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
func (ts *Tables) Named(name string) (*Table, Match) { return ts.Find(SplitName(name)) }

// All returns the sharded tables, by name.
func (ts *Tables) All() []*Table { return ts.list(Sharded) }

// Broadcast returns the broadcast tables, by name.
func (ts *Tables) Broadcast() []*Table { return ts.list(Broadcast) }

// Unique returns the indexes of a table that hold across databases. A nil table has none.
func (ts *Tables) Unique(t *Table) []*Unique {
	if t == nil || len(ts.unique) == 0 {
		return nil
	}
	return ts.unique[TableEntry(t.Name)]
}

// WithUnique returns a copy that has these indexes, and no others.
func (ts *Tables) WithUnique(indexes ...*Unique) *Tables {
	next := ts.Clone()
	next.unique = map[string][]*Unique{}
	for _, u := range indexes {
		next.unique[TableEntry(u.Table)] = append(next.unique[TableEntry(u.Table)], u)
	}
	return next
}

// Global returns the indexes of a table that are unique over all its rows. While there is one shard, that includes some without claims.
func (ts *Tables) Global(t *Table) []*Unique {
	claimed := ts.Unique(t)
	if t == nil || !ts.oneShard {
		return claimed
	}
	all := slices.Clip(claimed)
	for _, u := range ts.reviews[TableEntry(t.Name)].Local {
		if !slices.ContainsFunc(claimed, u.Replaces) {
			all = append(all, u)
		}
	}
	return all
}

// Review returns what SetReview was told.
func (ts *Tables) Review(table string) (r Review, found bool) {
	r, found = ts.reviews[TableEntry(table)]
	return r, found
}

// IsUnmet reports whether a table's unique indexes have to be reviewed before it is written. Without a review the record is
// trusted, but that has no indexes while there is one shard.
func (ts *Tables) IsUnmet(t *Table) bool {
	r, found := ts.Review(t.Name)
	return !t.Broadcast && !r.Met && (found || ts.oneShard)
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

// Clone returns a copy that may be changed.
func (ts *Tables) Clone() *Tables {
	return &Tables{ts.Vitess, maps.Clone(ts.declared), ts.unique, maps.Clone(ts.reviews), ts.oneShard, maps.Clone(ts.unclaimed), ts.common, ts.searched}
}

// Put adds a table, or replaces the one of its name.
func (ts *Tables) Put(t Table) {
	ts.remove(t.Name)
	_, name := SplitName(t.Name)
	ts.declared[name] = append(ts.declared[name], &t)
}

func (ts *Tables) remove(table string) {
	schema, name := SplitName(table)
	delete(ts.unclaimed, ts.key(schema, name))
	ts.declared[name] = slices.DeleteFunc(slices.Clone(ts.declared[name]), func(t *Table) bool { return strings.EqualFold(t.Name, table) })
	if len(ts.declared[name]) == 0 {
		delete(ts.declared, name)
	}
}

// MarkUnclaimed notes that nothing says any more where the rows of a table belong.
func (ts *Tables) MarkUnclaimed(table string) {
	ts.remove(table)
	ts.unclaimed[ts.key(SplitName(table))] = true
}

// AddUnclaimed notes a table that the shards have. Its schema is "" for their own.
func (ts *Tables) AddUnclaimed(schema, name string) { ts.unclaimed[[2]string{schema, name}] = true }

// Disown notes that an unclaimed table is the home database's.
func (ts *Tables) Disown(table string) { delete(ts.unclaimed, ts.key(SplitName(table))) }

// AddSearched notes more schemas in which some database looks for a table.
func (ts *Tables) AddSearched(schemas []string) {
	for _, schema := range schemas {
		ts.searched[schema] = true
	}
}

// SetShards is for a cluster in which not every shard has told its schemas.
func (ts *Tables) SetShards(n int) { ts.oneShard = n == 1 }

// SetReview notes what this process has found out about a table's unique indexes.
func (ts *Tables) SetReview(table string, r Review) { ts.reviews[TableEntry(table)] = r }

// Forget drops a table that no database has any more. It stays pending if it is to be made again.
func (ts *Tables) Forget(t *Table, keepPending bool) {
	ts.unique = maps.Clone(ts.unique)
	delete(ts.unique, t.Entry())
	ts.MarkUnclaimed(t.Name)
	if !keepPending {
		delete(ts.reviews, t.Entry())
		return
	}
	ts.reviews[t.Entry()] = Review{Declared: ts.reviews[t.Entry()].Declared}
	ts.Put(Table{Name: t.Name, Key: t.Key, ID: t.ID, Broadcast: t.Broadcast, Pending: true, Untyped: true})
}

// Inherit takes over what was known before a move, with any floor that the new databases' records have raised.
func (ts *Tables) Inherit(old *Tables, recorded []Table) {
	maps.Copy(ts.searched, old.searched)
	ts.Vitess = old.Vitess
	ts.declared, ts.unique, ts.reviews, ts.unclaimed = old.declared, old.unique, old.reviews, old.unclaimed
	for _, t := range recorded {
		if known, _ := ts.Named(t.Name); known != nil {
			t.Floor, t.Strays = max(t.Floor, known.Floor), t.Strays || known.Strays
		}
		ts.Put(t)
	}
}

// MayBeStray reports whether the record allows for a stray with this ID in some table.
func (ts *Tables) MayBeStray(id sqltype.ID) bool {
	for _, named := range ts.declared {
		if slices.ContainsFunc(named, func(t *Table) bool { return t.Covers(id) }) {
			return true
		}
	}
	return false
}

// ForVitess returns a table with its unique indexes, as a VSchema needs it.
func (ts *Tables) ForVitess(t *Table) vschema.Table {
	described := vschema.Table{Name: t.Name, Column: t.VindexColumn(), Reference: t.Broadcast}
	for _, u := range ts.Global(t) {
		described.Unique = append(described.Unique, u.Names())
	}
	return described
}

// Load takes over the broadcast tables, the unique indexes and the handover to Vitess of the home database's record.
func (ts *Tables) Load(home Entries) error {
	broadcast, unique, err := home.Constraints()
	if err != nil {
		return err
	}
	vitess, err := home.Vitess()
	if err != nil {
		return err
	}
	ts.Vitess = vitess
	for name, r := range ts.reviews {
		isGone := func(old *Unique) bool { return !slices.ContainsFunc(unique[name], old.Replaces) }
		if r.Declared.Required != nil && slices.ContainsFunc(ts.unique[name], isGone) { // another process may be about to make it again
			r.Met = false
			ts.reviews[name] = r
		}
	}
	ts.unique = unique
	for _, t := range broadcast {
		ts.Put(t)
	}
	return nil
}

// IsLoaded reports whether Load would change nothing.
func (ts *Tables) IsLoaded(home Entries) bool {
	broadcast, unique, err := home.Constraints()
	isNews := func(t Table) bool {
		known, _ := ts.Named(t.Name)
		return known == nil || known.Pending
	}
	same := func(a, b []*Unique) bool {
		return slices.EqualFunc(a, b, func(a, b *Unique) bool { return a.Claims == b.Claims && a.Ready == b.Ready })
	}
	vitess, damage := home.Vitess()
	return err == nil && damage == nil && vitess == ts.Vitess && !slices.ContainsFunc(broadcast, isNews) && maps.EqualFunc(unique, ts.unique, same)
}
