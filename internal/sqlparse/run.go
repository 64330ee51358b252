package sqlparse

import (
	"slices"
	"strings"
)

// A Run is some tokens in a row. Its methods are for SQL that Parse gives no tree of, such as definitions and the bodies
// of triggers and routines.
type Run []Token

// Name returns the token as a name in lower case, or "" if it cannot be one.
func (t Token) Name() string {
	if !t.IsName() {
		return ""
	}
	return t.Value
}

// IsEquals reports whether the token is = or :=, which in a SET are one.
func (t Token) IsEquals() bool { return t.isAny("=", ":=") }

// At returns the zero token outside the run.
func (s Run) At(i int) Token {
	if i < 0 || i >= len(s) {
		return Token{}
	}
	return s[i]
}

// startsWith reports whether the first tokens are these keywords or symbols.
func (s Run) startsWith(values ...string) bool {
	for i, value := range values {
		if i >= len(s) || !s[i].Is(value) {
			return false
		}
	}
	return true
}

// statements yields the parts between semicolons.
func (s Run) statements(yield func(Run) bool) {
	for len(s) > 0 {
		end := s.Index(";")
		if end < 0 {
			end = len(s)
		}
		if !yield(s[:end]) {
			return
		}
		s = s[min(end+1, len(s)):]
	}
}

// Index returns the place of the first of these keywords or symbols, or -1.
func (s Run) Index(values ...string) int {
	return slices.IndexFunc(s, func(t Token) bool { return t.isAny(values...) })
}

// Has reports whether the run has this keyword or symbol.
func (s Run) Has(value string) bool { return s.Index(value) >= 0 }

// Names reports whether the run has this name, quoted or not.
func (s Run) Names(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(s, func(t Token) bool { return t.IsName() && t.Value == name })
}

// List splits the run at its commas, up to an unmatched ")" or one of the stop words, and returns the rest.
func (s Run) List(stop ...string) (items []Run, rest Run) {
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
		case t.Is(")") || t.isAny(stop...):
			return append(items, s[start:i]), s[i+1:]
		}
	}
	return append(items, s[start:]), nil
}

// Parenthesized returns the parentheses that follow a keyword, with what is in them, or nil.
func (s Run) Parenthesized(keyword string) Run {
	for i, t := range s {
		if t.Is(keyword) && s.At(i+1).Is("(") {
			_, rest := s[i+2:].List()
			return s[i+1 : len(s)-len(rest)]
		}
	}
	return nil
}
