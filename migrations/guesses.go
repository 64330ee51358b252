package migrations

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/shell"
)

// A guess is a narrow column that looks like an ID, and that nothing declares to hold a key.
type guess struct {
	column *schema.Column
	// likely is true if it probably holds one of the keys, and parent is that key if there is just one.
	likely bool
	parent *schema.Column
	reason string
}

// A guesser judges columns by their names, their indexes and the survey's evidence.
type guesser struct {
	survey *survey
	// names also has the counters that are not being migrated, so that their references are not taken for a key's.
	names nameIndex
	// byHighest are the keys, the one with the lowest IDs first.
	byHighest []*schema.Column
	declared  map[*schema.Column]bool // the children of foreign keys
}

func newGuesser(v *survey) guesser {
	g := guesser{survey: v, byHighest: v.keyColumns(), declared: map[*schema.Column]bool{}}
	slices.SortStableFunc(g.byHighest, func(a, b *schema.Column) int { return cmp.Compare(g.highest(a), g.highest(b)) })
	counters := v.keyColumns()
	for _, t := range v.tables {
		if t.Counter != nil && !slices.Contains(g.byHighest, t.Counter) && !isScratch(t.Table) {
			counters = append(counters, t.Counter)
		}
	}
	g.names = indexNames(counters)
	for _, c := range v.holders {
		if g.isKey(c) && !slices.Contains(counters, c) {
			g.names.addTable(c) // its own name, such as user_id, stands for the key that it holds
		}
	}
	for _, k := range v.foreignKeys {
		for _, name := range k.Columns {
			g.declared[v.column(columnName{k.Child, name})] = true
		}
	}
	return g
}

// highest returns a key's highest ID. A primary key that only holds one may have come as far as any.
func (g guesser) highest(key *schema.Column) uint64 {
	highest, measured := g.survey.evidence.highest[nameOf(key)]
	if !measured {
		for _, other := range g.survey.evidence.highest {
			highest = max(highest, other)
		}
	}
	return highest
}

// isKey reports whether a column is being migrated, or is a whole primary key that holds one that is. Other tables refer to either.
func (g guesser) isKey(c *schema.Column) bool {
	_, migrated := g.survey.evidence.highest[nameOf(c)]
	primary := c.Table.Primary()
	return migrated || g.survey.reasons[c] != "" && primary != nil && slices.Equal(c.Table.ColumnsOf(*primary), []*schema.Column{c})
}

// candidatesOf returns a table's narrow columns that are unaccounted for, and whose name or type allows an ID.
func (g guesser) candidatesOf(t *schema.Table) (candidates []*schema.Column) {
	if isScratch(t.Table) || len(g.survey.keys) == 0 {
		return nil
	}
	for _, c := range t.Columns {
		if !c.Narrow() || g.survey.reasons[c] != "" || g.declared[c] || c == t.Counter && g.sharedKey(c) == nil {
			continue
		}
		if namedLikeID(c) || isRoomyInteger(c) || g.names.suggestsKey(c.Name) || g.hintsAtID(c) {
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
	if !isRoomyInteger(c) && !namedLikeID(c) && !g.names.suggestsKey(c.Name) {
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
	highest := g.survey.evidence.samples[nameOf(c)].highest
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
	for _, t := range g.survey.tables {
		for _, c := range g.candidatesOf(t) {
			s := g.survey.evidence.samples[nameOf(c)]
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
		stored, missing := g.survey.evidence.stored[nameOf(key)], 0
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
func (g guesser) judge(c *schema.Column) (guess, bool) {
	v := g.survey
	s := v.evidence.samples[nameOf(c)]
	named, reason := g.byName(c)
	migrated := slices.DeleteFunc(slices.Clone(named), func(key *schema.Column) bool { return !g.isKey(key) })
	_, marked := subjectOf(c.Name)
	typeColumn, pointedTo := typeColumnOf(c), g.byValues(s)
	switch {
	case c == c.Table.Counter:
		return guess{column: c, reason: "a counter of its own, but named after " + v.columnName(g.sharedKey(c))}, true
	case s.text && !namedLikeID(c) && !g.names.suggestsKey(c.Name):
		return guess{}, false
	case s.text:
		return guess{column: c, reason: "named like an ID, but not all its values are whole numbers"}, true
	case len(migrated) > 0:
		return guess{column: c, likely: true, parent: append(g.holding(named, s), migrated...)[0], reason: reason}, true
	case typeColumn != nil && marked:
		return guess{column: c, likely: true, reason: "beside " + readable(typeColumn.Name) + ", so it may refer to any table"}, true
	case len(named) > 0:
		return guess{column: c, reason: "named after " + v.columnName(named[0]) + ", which is not being migrated"}, true
	case pointedTo != nil && (namedLikeID(c) || isIndexed(c)):
		return guess{column: c, likely: true, parent: pointedTo, reason: "by its values"}, true
	case namedLikeID(c) || g.names.named(c.Table.Table, c.Name) != nil:
		return guess{column: c, reason: "named like an ID"}, true
	case g.hintsAtID(c):
		return guess{column: c, reason: "part of its name suggests an ID"}, true
	case isIndexed(c) && s.highest <= g.highest(g.byHighest[len(g.byHighest)-1]):
		return guess{column: c, reason: "an indexed integer"}, true
	case pointedTo != nil && g.reaches(s, pointedTo) && len(s.values) >= sampleValues/2: // a count has few values
		return guess{column: c, reason: "its values are also in " + v.columnName(pointedTo)}, true
	}
	return guess{}, false
}

func (g guesser) guesses() (guesses []guess) {
	for _, t := range g.survey.tables {
		for _, c := range g.candidatesOf(t) {
			if found, ok := g.judge(c); ok {
				guesses = append(guesses, found)
			}
		}
	}
	return guesses
}

// guessReferences fills in the survey's guesses, less the dismissed ones. If the likely ones are accepted, it confirms
// them, apart from those of a type that only a person can widen.
func (r surveyor) guessReferences(ctx context.Context) error {
	v := r.survey
	if err := r.gatherEvidence(ctx); err != nil {
		return err
	}
	dismissed := map[columnName]bool{}
	for _, text := range r.config.dismissed {
		name, _ := parseColumn(text, v.database) // checked by the option
		name, err := r.resolve(ctx, name, "the dismissal of "+text)
		if err != nil {
			return err
		}
		dismissed[name] = true
	}
	// An accepted column may be a primary key, to which further columns refer.
	for {
		v.guesses = slices.DeleteFunc(newGuesser(v).guesses(), func(g guess) bool { return dismissed[nameOf(g.column)] })
		if !r.config.acceptGuesses {
			return nil
		}
		known := len(v.holders)
		v.acceptGuesses()
		if err := r.findHolders(ctx); err != nil || len(v.holders) == known {
			return err
		}
	}
}

func (v *survey) acceptGuesses() {
	for _, g := range v.guesses {
		switch {
		case !g.likely || g.column.WideType() == "":
		case g.parent == nil:
			v.confirmedColumns = append(v.confirmedColumns, nameOf(g.column))
		default:
			v.confirmed = append(v.confirmed, [2]columnName{nameOf(g.column), nameOf(g.parent)})
		}
	}
}

func (v *survey) describeGuesses() ([]Suspect, []Leftover) {
	suspects, leftovers := []Suspect{}, []Leftover{}
	for _, g := range v.guesses {
		name := v.columnName(g.column)
		if g.parent != nil {
			suspects = append(suspects, Suspect{Reference: name + "=" + v.columnName(g.parent), Type: g.column.Type, Reason: g.reason})
		} else {
			leftovers = append(leftovers, Leftover{Column: name, Type: g.column.Type, Reason: g.reason, Likely: g.likely})
		}
	}
	return suspects, leftovers
}

// blockLikelyReferences keeps the plugin from taking over a key while a column that probably holds one is narrow. A lax
// sql_mode would store the column's largest value in place of a snowflake, and so would INSERT IGNORE in any mode.
func (p planner) blockLikelyReferences() {
	v := p.survey
	if !slices.ContainsFunc(v.keys, func(k *key) bool { return k.state != Switched && k.state != Finished }) {
		return
	}
	for _, g := range v.guesses {
		if !g.likely {
			continue
		}
		name := v.columnName(g.column)
		remedy := "widen it with --column " + shell.Word(name)
		if g.column.WideType() == "" {
			remedy = "change its type by hand"
		} else if g.parent != nil {
			remedy = "widen it with --reference " + shell.Word(name+"="+v.columnName(g.parent))
		}
		p.block("%s is %s, too narrow for the key that it seems to hold (%s): %s, or if it holds no key, pass --dismiss %s",
			name, g.column.Type, g.reason, remedy, shell.Word(name))
	}
}
