package guess

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/jinzhu/inflection"

	"github.com/gormflake/gormflake/internal/schema"
)

// A word ends at anything but a letter or a digit, and before a capital that follows a small letter.
var wordSyntax = regexp.MustCompile(`\p{Lu}+[\p{Ll}\p{Lo}\p{M}\d]*|[\p{Ll}\p{Lo}\p{M}\d]+`)

// wordsOf splits a name such as "mainUser_id" into words in lower case.
func wordsOf(name string) []string {
	words := wordSyntax.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

var (
	// idWords mark a column as an ID when they end its name, and the first two also when they start it.
	idWords = []string{"id", "fk", "ref"}
	// notIDs end in "id" by chance.
	notIDs = regexp.MustCompile(`(paid|valid|void|uuid|guid|^grid|^bid|^aid|hybrid|liquid|fluid|solid|rapid|humid|android|covid|^acid)$`)
	// people are what tables of people are called, the likeliest first.
	people = []string{"user", "account", "member", "staff", "employee", "person", "admin", "agent", "customer"}
	// roles end the names of columns that refer to people.
	roles = []string{
		"by", "actor", "agent", "approver", "assignee", "author", "buyer", "creator", "editor", "follower", "inviter", "manager", "moderator",
		"modifier", "operator", "owner", "receiver", "recipient", "reporter", "requester", "reviewer", "seller", "sender", "u", "updater", "uploader",
	}
	// pointers are words in the names of columns that lead to another row.
	pointers = []string{"key", "ref", "parent", "root", "prev", "previous", "next", "source", "target", "poster", "watcher", "closer", "who"}
	// prepositions end names such as assigned_to and duplicate_of, and joinedPreposition is for createdby.
	prepositions      = []string{"to", "of", "into", "from", "for", "with"}
	joinedPreposition = regexp.MustCompile(`ed(by|to|into|from)$`)
	// measures are words in the names of numbers that are about a table's rows, and do not identify one.
	measures = []string{"count", "total", "max", "min", "limit", "is", "has", "at", "time", "date"}
)

func hasAny(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

// subjectOf returns the words that say what a column refers to, and whether its name marks it as an ID. For
// "old_node_id", "id_old_node" and "old_nodeid" they are "old" and "node".
func subjectOf(column string) (subject []string, marked bool) {
	words := wordsOf(strings.TrimRight(column, "0123456789_"))
	if len(words) == 0 {
		return nil, false
	}
	last := len(words) - 1
	switch {
	case slices.Contains(idWords, words[last]):
		return words[:last], true
	case slices.Contains(idWords[:2], words[0]):
		return words[1:], true
	case strings.HasSuffix(words[last], "id") && !notIDs.MatchString(words[last]):
		words[last] = strings.TrimSuffix(words[last], "id")
		return words, true
	}
	return words, false
}

// Names finds the keys that a name suggests.
type Names struct {
	// byTable has each key under every ending of its table's name: app_users under "appuser" and "user".
	byTable map[string][]namedKey
	// byColumn has the keys whose own name says more than "id".
	byColumn map[string][]*schema.Column
}

type namedKey struct {
	column *schema.Column
	prefix []string // the words of the table's name before the ending, in the singular
	plural bool
}

// NamesOf indexes some keys by their names and those of their tables.
func NamesOf(keys []*schema.Column) Names {
	index := Names{map[string][]namedKey{}, map[string][]*schema.Column{}}
	for _, c := range keys {
		index.addTable(c)
		if name := strings.Join(wordsOf(c.Name), ""); name != "id" {
			index.byColumn[name] = append(index.byColumn[name], c)
		}
	}
	return index
}

// addTable lists a key under its table's name.
func (x Names) addTable(c *schema.Column) {
	words := wordsOf(c.Table.Table)
	singular := singulars(words)
	for i := range words {
		stem := strings.Join(words[i:len(words)-1], "")
		one, many := stem+singular[len(words)-1], stem+words[len(words)-1]
		x.byTable[one] = append(x.byTable[one], namedKey{c, singular[:i], false})
		if many != one {
			x.byTable[many] = append(x.byTable[many], namedKey{c, singular[:i], true})
		}
	}
}

func singulars(words []string) []string {
	singular := make([]string, len(words))
	for i, word := range words {
		singular[i] = inflection.Singular(word)
	}
	return singular
}

// named returns the keys that a column of this table is named after: several if they fit equally well. The longest
// ending of the name that fits anything decides.
func (x Names) named(table, column string) []*schema.Column {
	words := wordsOf(column)
	subject, marked := subjectOf(column)
	for i := range words {
		if keys := x.byColumn[strings.Join(words[i:], "")]; keys != nil {
			return keys
		}
		if i >= len(subject) {
			break
		}
		if keys := closest(table, x.byTable[strings.Join(subject[i:], "")], marked); keys != nil {
			return keys
		}
	}
	return nil
}

// SuggestsKey reports whether a variable or a parameter is named as the ID of one of the keys.
func (x Names) SuggestsKey(name string) bool {
	_, marked := subjectOf(name)
	return x.named("", name) != nil && (marked || x.byColumn[strings.Join(wordsOf(name), "")] != nil)
}

// mentionsTable reports whether one of the words ends the name of a table, in the singular.
func (x Names) mentionsTable(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.ContainsFunc(x.byTable[word], func(k namedKey) bool { return !k.plural })
	})
}

// ofPeople returns the keys of the tables that seem to hold people.
func (x Names) ofPeople(table string) (keys []*schema.Column) {
	for _, name := range people {
		keys = append(keys, closest(table, x.byTable[name], false)...)
	}
	return keys
}

// closest prefers the tables whose prefix a column's own table shares. In desk_tickets, status_id is likelier to
// mean desk_ticket_statuses than desk_statuses, and that is likelier than desk_task_statuses.
func closest(table string, keys []namedKey, takePlurals bool) (best []*schema.Column) {
	if len(keys) == 0 {
		return nil
	}
	own, bestScore := strings.Join(wordsOf(table), ""), math.MinInt
	for _, k := range keys {
		if k.plural && !takePlurals { // max_users is a count
			continue
		}
		score := 0
		for _, word := range k.prefix {
			if strings.Contains(own, strings.TrimSuffix(word, "y")) { // as "category" is in "categories"
				score++
			} else {
				score -= 10
			}
		}
		if score > bestScore {
			best, bestScore = nil, score
		}
		if score == bestScore {
			best = append(best, k.column)
		}
	}
	return best
}
