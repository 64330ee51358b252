// Package sqltext reads and writes the bits of MySQL's syntax that a migration needs.
package sqltext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Quote returns an identifier in backticks.
func Quote(name string) string { return db.MySQL.Quote(name) }

// String returns a string literal, for a session that has backslash escapes.
func String(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// A Token is a word, a quoted name, a string or a symbol.
type Token struct {
	// Text is in lower case, and a name has no backticks. A string keeps its quotes.
	Text       string
	Quoted     bool
	Start, End int
}

// Is reports whether the token is this keyword or symbol.
func (t Token) Is(text string) bool { return !t.Quoted && t.Text == text }

// Tokens is a run of tokens.
type Tokens []Token

// Tokenize splits SQL, and drops its comments.
func Tokenize(sql string) Tokens {
	var tokens Tokens
	for _, t := range sqlparse.Tokens(db.MySQL, sql) {
		token := Token{Text: t.Value, Quoted: t.Kind == sqlparse.QuotedToken, Start: t.Start, End: t.End}
		if t.Kind == sqlparse.StringToken || t.Kind == sqlparse.MarkToken {
			token.Text = strings.ToLower(sql[t.Start:t.End])
		} else if t.Is(":=") { // in a SET the two are one
			token.Text = "="
		}
		tokens = append(tokens, token)
	}
	return tokens
}

// At returns the zero token outside the run.
func (s Tokens) At(i int) Token {
	if i < 0 || i >= len(s) {
		return Token{}
	}
	return s[i]
}

// Has reports whether the run has this keyword or symbol.
func (s Tokens) Has(text string) bool {
	return slices.ContainsFunc(s, func(t Token) bool { return t.Is(text) })
}

// Names reports whether the run has this name, quoted or not.
func (s Tokens) Names(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(s, func(t Token) bool { return t.Text == name })
}

// List splits the run at its commas, up to an unmatched ")" or one of the stop words, and returns the rest.
func (s Tokens) List(stop ...string) (items []Tokens, rest Tokens) {
	var closers []string // of the parentheses and CASEs that are open
	start := 0
	for i, t := range s {
		switch depth := len(closers); {
		case s.At(i-1).Is(".") && (t.Is("case") || t.Is("end")): // a name, even if it is a keyword
		case t.Is("("):
			closers = append(closers, ")")
		case t.Is("case") && !s.At(i-1).Is("end"):
			closers = append(closers, "end")
		case depth > 0 && t.Is(closers[depth-1]):
			closers = closers[:depth-1]
		case depth > 0:
		case t.Is(","):
			items, start = append(items, s[start:i]), i+1
		case t.Is(")") || slices.ContainsFunc(stop, t.Is):
			return append(items, s[start:i]), s[i+1:]
		}
	}
	return append(items, s[start:]), nil
}

// Parenthesized returns the parentheses that follow a keyword, with what is in them, or nil.
func (s Tokens) Parenthesized(keyword string) Tokens {
	for i, t := range s {
		if t.Is(keyword) && s.At(i+1).Is("(") {
			_, rest := s[i+2:].List()
			return s[i+1 : len(s)-len(rest)]
		}
	}
	return nil
}

// A Definition is the result of SHOW CREATE TABLE.
type Definition struct {
	text string
	// Items are the columns, indexes and constraints.
	Items []Tokens
	// Options is what follows them. Partitioning in a versioned comment is included.
	Options Tokens
}

// ParseDefinition splits a CREATE TABLE statement.
func ParseDefinition(text string) *Definition {
	d, tokens := &Definition{text: text}, Tokenize(text)
	open := slices.IndexFunc(tokens, func(t Token) bool { return t.Is("(") })
	items, rest := tokens[open+1:].List()
	d.Items = slices.DeleteFunc(items, func(item Tokens) bool { return len(item) == 0 })
	if len(rest) > 0 {
		d.Options = Tokenize(strings.ReplaceAll(text[rest[0].Start:], "/*!", " "))
	}
	return d
}

// Text returns an item as it is written, with the comments inside and after it.
func (d *Definition) Text(item Tokens) string {
	end := item[len(item)-1].End
	end += len(trailingComments.FindString(d.text[end:]))
	return d.text[item[0].Start:end]
}

// MySQL writes INVISIBLE and SRID as versioned comments.
var trailingComments = regexp.MustCompile(`^(?s:[ ]*/\*.*?\*/)*`)

// Column returns a column's item, or nil.
func (d *Definition) Column(name string) Tokens { return d.find(name, 0) }

// Constraint returns a named constraint's item, or nil.
func (d *Definition) Constraint(name string) Tokens { return d.find(name, 1) }

func (d *Definition) find(name string, at int) Tokens {
	for _, item := range d.Items {
		if item.At(at).Quoted && item[at].Text == strings.ToLower(name) && (at == 0 || item[0].Is("constraint") && item.At(2).Is("foreign")) {
			return item
		}
	}
	return nil
}

// Retype returns a column's definition with another type, or the same if newType is "", and without
// AUTO_INCREMENT if asked. MODIFY drops whatever it is not told again, so the rest stays to the letter.
func (d *Definition) Retype(column Tokens, newType string, dropCounter bool) string {
	text, base := d.Text(column), column[0].Start
	if i := slices.IndexFunc(column, func(t Token) bool { return t.Is("auto_increment") }); dropCounter && i > 0 {
		text = text[:column[i].Start-base-1] + text[column[i].End-base:]
	}
	if newType == "" || len(column) < 2 {
		return text
	}
	end := column[1].End
	if i := slices.IndexFunc(column, func(t Token) bool { return t.Is(")") }); column.At(2).Is("(") && i > 0 {
		end = column[i].End
	}
	return text[:column[1].Start-base] + newType + text[end-base:]
}

// Counter returns the table's next AUTO_INCREMENT value. information_schema can be a day behind.
func (d *Definition) Counter() uint64 {
	for i, t := range d.Options {
		if t.Is("auto_increment") {
			counter, _ := strconv.ParseUint(d.Options.At(i+2).Text, 10, 64)
			return counter
		}
	}
	return 1
}
