// Package sqlparse turns the SQL of MySQL, PostgreSQL and SQLite into a tree that keeps its place in the text. It has
// the module's only SQL scanner.
//
// The tree has what routing needs: tables, conditions that compare a column with values, and the clauses that decide
// whether answers can be merged. Any other expression is passed over as opaque. A text that a server might split
// differently, depending on its settings, or whose clauses cannot be delimited, is reported as unreadable.
package sqlparse

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A Span is a part of the text, by its offsets.
type Span struct{ Start, End int }

// A TokenKind says what a token is. The zero kind stands for the end of the text.
type TokenKind uint8

// The kinds of token.
const (
	WordToken   TokenKind = iota + 1 // a keyword or a bare name
	QuotedToken                      // a quoted name
	StringToken                      // on MySQL also in double quotes, which a setting turns into a name
	NumberToken
	MarkToken     // a placeholder
	VariableToken // MySQL's @name and @@name
	SymbolToken
)

// A Token is one word, name, value or symbol.
type Token struct {
	Kind TokenKind
	// Value has no quotes. That of a word or a quoted name is in lower case.
	Value string
	Span
}

// Is reports whether the token is this keyword or symbol.
func (t Token) Is(value string) bool {
	return t.Value == value && (t.Kind == WordToken || t.Kind == SymbolToken)
}

func (t Token) isAny(values ...string) bool {
	return (t.Kind == WordToken || t.Kind == SymbolToken) && slices.Contains(values, t.Value)
}

// IsName reports whether the token can name a table or a column.
func (t Token) IsName() bool { return t.Kind == WordToken || t.Kind == QuotedToken }

// Spelling returns a name as the text has it, in its own case and without quotes.
func (t Token) Spelling(text string) string {
	written := text[t.Start:t.End]
	if t.Kind != QuotedToken || len(written) < 2 {
		return written
	}
	return unquote(written)
}

func unquote(written string) string {
	quote := written[:1]
	return strings.ReplaceAll(written[1:len(written)-1], quote+quote, quote)
}

// Tokens splits a text as a server with its default settings would, and drops the comments. It is for SQL that a
// server has written or accepted, and makes the best of anything else.
func Tokens(d db.Dialect, text string) Run {
	return scanWith(d, text, d == db.MySQL).tokens
}

// Bind rewrites the ? placeholders of one of the module's own queries in the dialect's form.
func Bind(d db.Dialect, query string) string {
	if d != db.Postgres {
		return query
	}
	var out strings.Builder
	copied, n := 0, 0
	for _, t := range Tokens(d, query) {
		if t.Is("?") {
			n++
			out.WriteString(query[copied:t.Start] + d.Placeholder(n))
			copied = t.End
		}
	}
	return out.String() + query[copied:]
}

// SplitName reads the name at the start of a text such as `shop`.`users` AS u, and returns its parts as they are
// spelt, and where it ends. The table is "" if the text starts with no name.
func SplitName(d db.Dialect, text string) (schema, table string, end int) {
	tokens := Tokens(d, text)
	switch {
	case !tokens.At(0).IsName():
		return "", "", 0
	case tokens.At(1).Is(".") && tokens.At(2).IsName():
		return tokens[0].Spelling(text), tokens[2].Spelling(text), tokens[2].End
	}
	return "", tokens[0].Spelling(text), tokens[0].End
}
