package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A pinned session may run a statement that the router does not read in full, but not if that could write a unique value without its
// claim, or one copy of a broadcast table alone.

// verbsWithoutWrites are the first words of the statements that the parser passes over, and that write no rows.
var verbsWithoutWrites = []string{"show", "describe", "desc", "explain", "pragma", "create", "alter", "drop", "comment", "grant", "revoke", "lock", "vacuum", "reindex", "check", "checksum"}

// addingVerbs are the words by which a statement can add rows.
var addingVerbs = []string{"insert", "merge", "replace", "copy", "load"}

// refuseHiddenWrites makes a final refusal of such a statement.
func (p *Plan) refuseHiddenWrites() {
	var indexes []*placement.Unique
	for _, t := range p.Sharded {
		indexes = append(indexes, p.Tables.Global(t)...)
	}
	if p.Final || indexes == nil && p.Broadcast == nil {
		return
	}
	why := p.hiddenWrite()
	if why == "" {
		return
	}
	why += ": send one plain INSERT, UPDATE or DELETE at a time"
	if p.Broadcast != nil && (p.hasWord("update", "delete", "truncate") || p.hasWord(addingVerbs...)) {
		p.Refusal, p.Final = cannotCopy(p.Broadcast[0], why), true
	}
	for _, u := range indexes {
		writes := p.hasWord(addingVerbs...) || p.hasWord("update") && slices.ContainsFunc(u.Parts(), func(c schema.Column) bool { return p.hasName(c.Name) })
		if writes && u.Claims == "" {
			p.Unclaimable = Unknowable(u, why)
		} else if writes {
			p.Refusal, p.Final = Unknowable(u, why), true
		}
	}
}

// hasWord also looks inside strings, as which a DO block or a PREPARE has its statements.
func (p *Plan) hasWord(words ...string) bool {
	return slices.ContainsFunc(wordPattern.FindAllString(strings.ToLower(p.Statement.Text), -1), func(word string) bool { return slices.Contains(words, word) })
}

var wordPattern = regexp.MustCompile(`\w+`)

func (p *Plan) hasName(name string) bool {
	return strings.Contains(strings.ToLower(p.Statement.Text), strings.ToLower(name))
}

// hiddenWrite says why a statement may write a table that is not its target, or returns "".
func (p *Plan) hiddenWrite() string {
	switch p.Statement.Body.(type) {
	case nil:
		return p.Statement.Unreadable
	case sqlparse.Other:
		first := p.tokens().At(0)
		if !slices.ContainsFunc(verbsWithoutWrites, first.Is) || first.Is("explain") && p.hasWord("analyze", "analyse") {
			return "the router does not read this kind of statement"
		}
	}
	if slices.ContainsFunc(p.Statement.With, writes) {
		return "it has a write inside a WITH"
	}
	return ""
}
