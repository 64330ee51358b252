// Package guess finds the columns of a MySQL database that seem to hold a key, where no foreign key says so. It judges by
// names, indexes and a small sample of rows.
package guess

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
)

// Facts are what is known for certain.
type Facts struct {
	// Tables are the application's, and Keys the columns that are being migrated.
	Tables []*schema.Table
	Keys   []*schema.Column
	// Holders are all columns that are known to hold those keys, and Declared the children of foreign keys.
	Holders, Declared []*schema.Column
	// Label and Quote write a column with its table, and a bare name, for a person.
	Label func(*schema.Column) string
	Quote func(string) string
}

// A Guess is a narrow column that looks like an ID, and that nothing declares to hold a key.
type Guess struct {
	Column *schema.Column
	// Likely is true if it probably holds one of the keys, and Parent is that key if there is just one.
	Likely bool
	Parent *schema.Column
	Reason string
}

// A guesser judges columns by their names, their indexes and the evidence.
type guesser struct {
	facts    Facts
	evidence Evidence
	// names also has the counters that are not being migrated, so that their references are not taken for a key's.
	names Names
	// byHighest are the keys, the one with the lowest IDs first.
	byHighest       []*schema.Column
	holds, declared map[*schema.Column]bool
}

func setOf(columns []*schema.Column) map[*schema.Column]bool {
	set := map[*schema.Column]bool{}
	for _, c := range columns {
		set[c] = true
	}
	return set
}

func newGuesser(f Facts, e Evidence) guesser {
	g := guesser{facts: f, evidence: e, byHighest: slices.Clone(f.Keys), holds: setOf(f.Holders), declared: setOf(f.Declared)}
	slices.SortStableFunc(g.byHighest, func(a, b *schema.Column) int { return cmp.Compare(g.highest(a), g.highest(b)) })
	counters := slices.Clone(f.Keys)
	for _, t := range f.Tables {
		if t.Counter != nil && !slices.Contains(f.Keys, t.Counter) {
			counters = append(counters, t.Counter)
		}
	}
	g.names = NamesOf(counters)
	for _, c := range f.Holders {
		if g.isKey(c) && !slices.Contains(counters, c) {
			g.names.addTable(c) // its own name, such as user_id, stands for the key that it holds
		}
	}
	return g
}

// highest returns a key's highest ID. A primary key that only holds one may have come as far as any.
func (g guesser) highest(key *schema.Column) uint64 {
	highest, measured := g.evidence.highest[nameOf(key)]
	if !measured {
		for _, other := range g.evidence.highest {
			highest = max(highest, other)
		}
	}
	return highest
}

// isKey reports whether a column is being migrated, or is a whole primary key that holds one that is. Other tables refer to either.
func (g guesser) isKey(c *schema.Column) bool {
	_, migrated := g.evidence.highest[nameOf(c)]
	primary := c.Table.Primary()
	return migrated || g.holds[c] && primary != nil && slices.Equal(c.Table.ColumnsOf(*primary), []*schema.Column{c})
}

// candidatesOf returns a table's narrow columns that are unaccounted for, and whose name or type allows an ID.
func (g guesser) candidatesOf(t *schema.Table) (candidates []*schema.Column) {
	if len(g.facts.Keys) == 0 {
		return nil
	}
	for _, c := range t.Columns {
		if !c.Narrow() || g.holds[c] || g.declared[c] || c == t.Counter && g.sharedKey(c) == nil {
			continue
		}
		if namedLikeID(c) || isRoomyInteger(c) || g.names.SuggestsKey(c.Name) || g.hintsAtID(c) {
			candidates = append(candidates, c)
		}
	}
	return candidates
}

// sharedKey returns the key that a counter outside the migration is named after, as profiles.user_id is, or nil.
func (g guesser) sharedKey(counter *schema.Column) *schema.Column {
	subject, _ := subjectOf(counter.Name)
	for _, key := range closest(counter.Table.Table, g.names.byTable[strings.Join(subject, "")], true) {
		if g.isKey(key) {
			return key
		}
	}
	return nil
}

// hintsAtID reports whether any part of a column's name suggests an ID. That is enough to list the column, and too
// little to guess its parent.
func (g guesser) hintsAtID(c *schema.Column) bool {
	words := wordsOf(c.Name)
	isText := c.Kind() == "char" || c.Kind() == "varchar"
	switch {
	case len(words) == 0:
		return false
	case hasAny(words, "id", "ids", "fk", "pk"):
		return true
	case isText: // user_name and ticket_subject are not IDs
		return namesRole(words) || g.names.mentionsTable(words[len(words)-1:])
	case !c.IsInteger() || hasAny(words, measures...):
		return false
	case g.names.mentionsTable(words):
		return true
	}
	last := words[len(words)-1]
	return isRoomyInteger(c) && (hasAny(words, roles...) || hasAny(words, people...) || hasAny(words, pointers...) ||
		slices.Contains(prepositions, last) || joinedPreposition.MatchString(last) || strings.HasPrefix(words[0], "id") || typeColumnOf(c) != nil)
}

func namedLikeID(c *schema.Column) bool {
	subject, marked := subjectOf(c.Name)
	return marked || c.IsInteger() && (namesRole(subject) || namesParent(subject))
}

// A TINYINT is a flag or a status, unless its name says otherwise.
func isRoomyInteger(c *schema.Column) bool { return c.IsInteger() && c.Kind() != "tinyint" }

func namesRole(subject []string) bool {
	return len(subject) > 0 && slices.Contains(roles, subject[len(subject)-1])
}

func namesParent(subject []string) bool {
	return len(subject) > 0 && slices.Contains([]string{"parent", "p"}, subject[len(subject)-1])
}

func isIndexed(c *schema.Column) bool {
	return slices.ContainsFunc(c.Table.Indexes, func(index schema.Index) bool { return slices.Contains(c.Table.ColumnsOf(index), c) })
}

// typeColumnOf returns subject_type for subject_id, or nil. Such a pair can refer to any table.
func typeColumnOf(c *schema.Column) *schema.Column {
	subject, _ := subjectOf(c.Name)
	if len(subject) == 0 {
		return nil
	}
	for _, other := range c.Table.Columns {
		suffix, has := strings.CutPrefix(strings.Join(wordsOf(other.Name), ""), strings.Join(subject, ""))
		if has && slices.Contains([]string{"type", "typeid", "class", "kind", "model", "table"}, suffix) {
			return other
		}
	}
	return nil
}

// byName returns the keys that a column's name suggests, and why. A name that does not say "ID" is believed only of
// keys that have come as far as the column's values.
func (g guesser) byName(c *schema.Column) (keys []*schema.Column, reason string) {
	subject, marked := subjectOf(c.Name)
	if !isRoomyInteger(c) && !namedLikeID(c) && !g.names.SuggestsKey(c.Name) {
		return nil, "" // a flag or a text called "status" is only a hint
	}
	keys, reason = g.names.named(c.Table.Table, c.Name), "by its name"
	switch {
	case keys != nil:
	case namesParent(subject):
		keys = slices.DeleteFunc(slices.Clone(c.Table.Columns), func(own *schema.Column) bool { return !g.isKey(own) })
	case namesRole(subject):
		keys, reason = g.names.ofPeople(c.Table.Table), "named for a person"
	}
	highest := g.evidence.samples[nameOf(c)].highest
	keys = slices.DeleteFunc(slices.Clone(keys), func(key *schema.Column) bool { return !marked && g.isKey(key) && g.highest(key) < highest })
	return keys, reason
}

// byRange returns the keys that have come as far as a column's values, the closest first.
func (g guesser) byRange(s sample) []*schema.Column {
	const fewest = 3 // values that say anything
	if s.text || len(s.values) < fewest {
		return nil
	}
	at, _ := slices.BinarySearchFunc(g.byHighest, s.highest, func(key *schema.Column, id uint64) int { return cmp.Compare(g.highest(key), id) })
	return g.byHighest[at:]
}

func firstFew(keys []*schema.Column) []*schema.Column { return keys[:min(len(keys), maxParents)] }

// lookups returns the values that are to be looked up in each key: those of the columns that a name does not settle.
func (g guesser) lookups() map[*schema.Column][]uint64 {
	lookups := map[*schema.Column][]uint64{}
	for _, t := range g.facts.Tables {
		for _, c := range g.candidatesOf(t) {
			s := g.evidence.samples[nameOf(c)]
			keys, _ := g.byName(c)
			if len(keys) == 1 || len(s.values) == 0 {
				continue
			}
			if len(keys) == 0 {
				keys = g.byRange(s)
			}
			for _, key := range firstFew(keys) {
				if g.isKey(key) {
					lookups[key] = append(lookups[key], s.values...)
				}
			}
		}
	}
	return lookups
}

// holding returns those of the first few keys that have nearly all of a sample's values. Some parents may be deleted.
func (g guesser) holding(keys []*schema.Column, s sample) (holding []*schema.Column) {
	for _, key := range firstFew(keys) {
		stored, missing := g.evidence.stored[nameOf(key)], 0
		for _, value := range s.values {
			if !stored[value] {
				missing++
			}
		}
		if len(s.values) > 0 && missing <= len(s.values)/8 {
			holding = append(holding, key)
		}
	}
	return holding
}

// byValues returns the one key that a sample's values point to, or nil. Small numbers are in every table, so among
// several keys it takes the only one whose upper half they reach.
func (g guesser) byValues(s sample) *schema.Column {
	inRange := g.byRange(s)
	holding := g.holding(inRange, s)
	if len(holding) != 1 || len(inRange) > maxParents {
		holding = slices.DeleteFunc(holding, func(key *schema.Column) bool { return !g.reaches(s, key) })
	}
	if len(holding) != 1 {
		return nil
	}
	return holding[0]
}

func (g guesser) reaches(s sample, key *schema.Column) bool { return s.highest >= g.highest(key)/2 }

// judge returns false for a column that does not look like an ID.
func (g guesser) judge(c *schema.Column) (Guess, bool) {
	s := g.evidence.samples[nameOf(c)]
	named, reason := g.byName(c)
	migrated := slices.DeleteFunc(slices.Clone(named), func(key *schema.Column) bool { return !g.isKey(key) })
	_, marked := subjectOf(c.Name)
	typeColumn, pointedTo := typeColumnOf(c), g.byValues(s)
	switch {
	case c == c.Table.Counter:
		return Guess{Column: c, Reason: "a counter of its own, but named after " + g.facts.Label(g.sharedKey(c))}, true
	case s.text && !namedLikeID(c) && !g.names.SuggestsKey(c.Name):
		return Guess{}, false
	case s.text:
		return Guess{Column: c, Reason: "named like an ID, but not all its values are whole numbers"}, true
	case len(migrated) > 0:
		return Guess{Column: c, Likely: true, Parent: append(g.holding(named, s), migrated...)[0], Reason: reason}, true
	case typeColumn != nil && marked:
		return Guess{Column: c, Likely: true, Reason: "beside " + g.facts.Quote(typeColumn.Name) + ", so it may refer to any table"}, true
	case len(named) > 0:
		return Guess{Column: c, Reason: "named after " + g.facts.Label(named[0]) + ", which is not being migrated"}, true
	case pointedTo != nil && (namedLikeID(c) || isIndexed(c)):
		return Guess{Column: c, Likely: true, Parent: pointedTo, Reason: "by its values"}, true
	case namedLikeID(c) || g.names.named(c.Table.Table, c.Name) != nil:
		return Guess{Column: c, Reason: "named like an ID"}, true
	case g.hintsAtID(c):
		return Guess{Column: c, Reason: "part of its name suggests an ID"}, true
	case isIndexed(c) && s.highest <= g.highest(g.byHighest[len(g.byHighest)-1]):
		return Guess{Column: c, Reason: "an indexed integer"}, true
	case pointedTo != nil && g.reaches(s, pointedTo) && len(s.values) >= sampleValues/2: // a count has few values
		return Guess{Column: c, Reason: "its values are also in " + g.facts.Label(pointedTo)}, true
	}
	return Guess{}, false
}

// Find returns the guesses, in the order of the tables and their columns.
func Find(f Facts, e Evidence) (guesses []Guess) {
	g := newGuesser(f, e)
	for _, t := range g.facts.Tables {
		for _, c := range g.candidatesOf(t) {
			if found, ok := g.judge(c); ok {
				guesses = append(guesses, found)
			}
		}
	}
	return guesses
}
