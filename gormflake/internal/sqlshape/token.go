package sqlshape

import (
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

type kind uint8

const (
	word      kind = iota + 1 // a keyword, a bare name or a number
	quoted                    // a quoted name
	text                      // a string
	parameter                 // a placeholder
	symbol
)

type token struct {
	kind       kind
	value      string // in lower case, and without quotes
	start, end int
	argument   int // which one a parameter stands for
	closer     int // of "(": how many tokens on its ")" is
}

func (t token) is(value string) bool { return t.value == value && (t.kind == word || t.kind == symbol) }

func (t token) isAny(values ...string) bool {
	for _, value := range values {
		if t.is(value) {
			return true
		}
	}
	return false
}

func (t token) isName() bool { return t.kind == word || t.kind == quoted }

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z'
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

type lexer struct {
	dialect   dialect.Dialect
	sql       string
	tokens    []token
	open      []int
	arguments int
}

// tokenize is false for text that the server might split differently, depending on its settings.
func tokenize(d dialect.Dialect, sql string) (tokens []token, arguments int, ok bool) {
	l := lexer{dialect: d, sql: sql}
	for at := 0; at < len(sql); {
		if at = l.next(at); at < 0 {
			return nil, 0, false
		}
	}
	for len(l.tokens) > 0 && l.tokens[len(l.tokens)-1].is(";") {
		l.tokens = l.tokens[:len(l.tokens)-1]
	}
	return l.tokens, l.arguments, len(l.open) == 0
}

// next reads what starts at an offset, and returns the offset after it, or -1.
func (l *lexer) next(at int) int {
	rest := l.sql[at:]
	mysql, postgres := l.dialect == dialect.MySQL, l.dialect == dialect.Postgres
	switch c := rest[0]; {
	case c <= ' ':
		return at + 1
	case c == '#' && mysql, strings.HasPrefix(rest, "--") && (!mysql || len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		if strings.Contains(strings.TrimSuffix(line, "\r"), "\r") { // it ends a comment only in PostgreSQL
			return -1
		}
		return at + len(line)
	case strings.HasPrefix(rest, "/*"):
		// MySQL runs what is in /*! */, and PostgreSQL nests comments.
		body, _, closed := strings.Cut(rest[2:], "*/")
		if !closed || strings.HasPrefix(body, "!") || strings.HasPrefix(body, "M!") || strings.Contains(body+"*", "/*") {
			return -1
		}
		return at + len(body) + 4
	case c == '\'', c == '"' && mysql:
		return l.quotedRun(at, text, c)
	case c == '"', c == '`':
		return l.quotedRun(at, quoted, c)
	case c == '[' && l.dialect == dialect.SQLite:
		return l.quotedRun(at, quoted, ']')
	case c == '?' && !postgres:
		if len(rest) > 1 && isDigit(rest[1]) {
			return -1
		}
		l.arguments++
		return l.emit(token{kind: parameter, argument: l.arguments - 1}, at, 1)
	case (c == ':' || c == '@' || c == '$') && l.dialect == dialect.SQLite:
		return -1 // a named parameter
	case isWordByte(c):
		return l.word(at)
	case strings.HasPrefix(rest, "||"):
		return l.emit(token{kind: symbol, value: "||"}, at, 2)
	case c == '(' || c == '[':
		l.open = append(l.open, len(l.tokens))
	case c == ')' || c == ']':
		if len(l.open) == 0 {
			return -1
		}
		opener := l.open[len(l.open)-1]
		l.tokens[opener].closer, l.open = len(l.tokens)-opener, l.open[:len(l.open)-1]
	}
	return l.emit(token{kind: symbol, value: rest[:1]}, at, 1)
}

func (l *lexer) word(at int) int {
	end := at
	for end < len(l.sql) && isWordByte(l.sql[end]) {
		end++
	}
	value := l.sql[at:end]
	switch {
	case value[0] == '$' && l.dialect == dialect.Postgres:
		n, err := strconv.ParseUint(value[1:], 10, 24)
		if err != nil || n == 0 {
			return -1 // a dollar-quoted string
		}
		l.arguments = max(l.arguments, int(n))
		return l.emit(token{kind: parameter, argument: int(n) - 1}, at, len(value))
	case isDigit(value[0]) && strings.Trim(value, "0123456789") != "":
		return -1 // such as 1e1OR, which is a number and a keyword
	}
	return l.emit(token{kind: word, value: strings.ToLower(value)}, at, len(value))
}

func (l *lexer) quotedRun(at int, k kind, quote byte) int {
	for i := at + 1; i < len(l.sql); i++ {
		switch {
		case l.sql[i] != quote:
		case k == text && l.sql[i-1] == '\\' && l.dialect != dialect.SQLite:
			return -1 // whether the backslash escapes the quote is a setting
		case i+1 < len(l.sql) && l.sql[i+1] == quote && quote != ']':
			i++
		default:
			value := strings.ReplaceAll(l.sql[at+1:i], string([]byte{quote, quote}), string(quote))
			return l.emit(token{kind: k, value: strings.ToLower(value)}, at, i+1-at)
		}
	}
	return -1
}

func (l *lexer) emit(t token, at, length int) int {
	t.start, t.end = at, at+length
	l.tokens = append(l.tokens, t)
	return t.end
}

// A span is a run of tokens in which parentheses are balanced.
type span []token

// at returns the zero token outside the span.
func (s span) at(i int) token {
	if i < 0 || i >= len(s) {
		return token{}
	}
	return s[i]
}

// outer yields the tokens that are in no parentheses. A word after a dot is a name, never a keyword.
func (s span) outer(yield func(int, token) bool) {
	for i := 0; i < len(s); i += s[i].closer + 1 {
		t := s[i]
		if t.kind == word && s.at(i-1).is(".") && !s.at(i-2).isNumber() {
			t.kind = quoted
		}
		if !yield(i, t) {
			return
		}
	}
}

func (t token) isNumber() bool { return t.kind == word && isDigit(t.value[0]) }

// index returns the place of the first outer token that is one of these, or -1.
func (s span) index(values ...string) int {
	for i, t := range s.outer {
		if t.isAny(values...) {
			return i
		}
	}
	return -1
}

func (s span) split(separator string) []span {
	var parts []span
	start := 0
	for i, t := range s.outer {
		if t.is(separator) {
			parts, start = append(parts, s[start:i]), i+1
		}
	}
	return append(parts, s[start:])
}

// inside returns what is between the parentheses of a span that is one pair of them.
func (s span) inside() (span, bool) {
	if len(s) < 2 || !s[0].is("(") || s[0].closer != len(s)-1 {
		return nil, false
	}
	return s[1 : len(s)-1], true
}
