package sqlparse

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// The limits of a statement. They are above those that the servers set by default.
const (
	MaxBytes  = 64 << 20
	MaxTokens = 4_000_000
	MaxDepth  = 2_000

	// maxArguments is above the number of arguments that any server takes.
	maxArguments = 1 << 20
)

const byteOrderMark = "\uFEFF"

// A Mark is one placeholder.
type Mark struct {
	Span
	// Argument counts from 0.
	Argument int
}

// markAt returns the place in Marks of the first placeholder at or after an offset.
func (s *Statement) markAt(offset int) int {
	at, _ := slices.BinarySearchFunc(s.Marks, offset, func(m Mark, offset int) int { return m.Start - offset })
	return at
}

// A scanner splits one text. It goes on after a fault, so that Tokens can make the best of it.
type scanner struct {
	dialect     db.Dialect
	text        string
	backslashes bool // a backslash escapes the next character of a string

	tokens    Run
	marks     []Mark
	arguments int
	named     map[string]int // SQLite's named placeholders, without their sign
	depth     int

	// count is the number of tokens so far. A scanner that only counts keeps the first few of them, and the last.
	count      int
	onlyCounts bool

	doubt     string // why a server might split the text differently
	overLimit string // which limit the text is past
	hidden    bool   // a name is spelt in escapes
	broken    bool   // every server refuses the text before it runs any of it
	semicolon bool
	escapes   bool // the tokens depend on backslashes
}

// scan splits a text for routing. Whether a backslash escapes a quote is a setting of the server, so where that
// matters both ways are tried. If one of them leaves no valid SQL, the other is the only one that can run.
func scan(d db.Dialect, text string) *scanner {
	usual := scanWith(d, text, d == db.MySQL)
	if !usual.escapes || usual.overLimit != "" {
		return usual
	}
	other := scanWith(d, text, !usual.backslashes)
	switch {
	case other.broken, slices.EqualFunc(usual.tokens, other.tokens, func(a, b Token) bool { return a.Span == b.Span }):
	case usual.broken:
		return other
	default:
		usual.suspect("where one of its strings ends depends on whether the server takes a backslash for an escape")
	}
	return usual
}

const (
	// longText is the length from which the tokens are counted first, so that a text past a limit takes no memory, and another no more than it needs.
	longText  = 1 << 16
	fewTokens = 1 << 12
)

func scanWith(d db.Dialect, text string, backslashes bool) *scanner {
	s := &scanner{dialect: d, text: text, backslashes: backslashes}
	if len(text) >= longText {
		counter := *s
		counter.onlyCounts = true
		if counter.run().overLimit != "" {
			return &counter
		}
		s.tokens = make(Run, 0, counter.count)
	}
	return s.run()
}

func (s *scanner) run() *scanner {
	text := s.text
	if len(text) > MaxBytes {
		s.overLimit = fmt.Sprintf("it is longer than the limit of %d MiB", MaxBytes>>20)
	}
	for at := 0; at < len(text) && s.overLimit == ""; {
		at = s.next(at)
	}
	if s.depth != 0 {
		s.invalid("its parentheses do not match")
	}
	return s
}

func (s *scanner) suspect(why string) { s.doubt = cmp.Or(s.doubt, why) }

func (s *scanner) invalid(why string) {
	s.broken = s.broken || s.doubt == "" && !s.semicolon
	s.suspect(why)
}

func (s *scanner) emit(kind TokenKind, value string, start, end int) int {
	if s.onlyCounts && len(s.tokens) == fewTokens {
		s.tokens = s.tokens[:fewTokens-1]
	}
	s.tokens, s.count = append(s.tokens, Token{kind, value, Span{start, end}}), s.count+1
	if s.count > MaxTokens {
		s.overLimit = fmt.Sprintf("it has more than the limit of %d tokens", MaxTokens)
	}
	return end
}

// lower returns a name in lower case. Counting can do without that, but for the E before PostgreSQL's strings.
func (s *scanner) lower(name string) string {
	if s.onlyCounts && s.count >= fewTokens && name != "E" {
		return name
	}
	return strings.ToLower(name)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z'
}

func isSpace(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }

// byteAt returns a space beyond the end of the text.
func (s *scanner) byteAt(at int) byte {
	if at < len(s.text) {
		return s.text[at]
	}
	return ' '
}

func (s *scanner) skip(at int, matches func(byte) bool) int {
	for at < len(s.text) && matches(s.text[at]) {
		at++
	}
	return at
}

// next reads what starts at an offset, and returns the offset after it.
func (s *scanner) next(at int) int {
	c, following := s.text[at], s.byteAt(at+1)
	mysql, postgres, sqlite := s.dialect == db.MySQL, s.dialect == db.Postgres, s.dialect == db.SQLite
	switch {
	case isSpace(c):
		return at + 1
	case c < ' ' || c == 0x7f:
		s.suspect("it has a control character")
		return at + 1
	case c == '#' && mysql, c == '-' && following == '-' && (!mysql || isSpace(s.byteAt(at+2))):
		return s.lineComment(at)
	case c == '/' && following == '*':
		return s.blockComment(at)
	case c == '\'', c == '"' && mysql:
		return s.quoted(StringToken, at, at, s.backslashes)
	case c == '"', c == '`' && !postgres, c == '[' && sqlite:
		return s.quoted(QuotedToken, at, at, false)
	case c == '?' && !postgres, sqlite && (c == ':' || c == '@' || c == '$'), c == '$' && postgres && isDigit(following):
		return s.placeholder(at)
	case c == '$' && postgres:
		return s.dollarQuoted(at)
	case c == '@' && mysql:
		end := s.skip(at, func(c byte) bool { return c == '@' || c == '.' || isWordByte(c) })
		return s.emit(VariableToken, s.lower(s.text[at:end]), at, end)
	case isDigit(c), c == '.' && isDigit(following) && !s.followsName(at):
		return s.number(at)
	case isWordByte(c):
		return s.word(at)
	}
	return s.symbol(at)
}

func (s *scanner) followsName(at int) bool {
	last := s.tokens.At(len(s.tokens) - 1)
	return last.End == at && last.IsName()
}

func (s *scanner) symbol(at int) int {
	switch pair := s.text[at:min(at+2, len(s.text))]; pair {
	case "||", "&&", "::", ":=", "==":
		return s.emit(SymbolToken, pair, at, at+2)
	}
	switch s.text[at] {
	case '(', '[', '{':
		s.depth++
		if s.depth > MaxDepth {
			s.overLimit = tooDeep
		}
	case ')', ']', '}':
		s.depth--
		if s.depth < 0 {
			s.invalid("its parentheses do not match")
		}
	case ';':
		s.semicolon = true
	case '\\':
		if s.byteAt(at+1) == 'N' {
			s.suspect(`it has \N, which some servers take for NULL`)
		} else {
			s.invalid("it has a backslash outside a string")
		}
	}
	return s.emit(SymbolToken, s.text[at:at+1], at, at+1)
}

var tooDeep = fmt.Sprintf("it is nested deeper than the limit of %d levels", MaxDepth)

func (s *scanner) lineComment(at int) int {
	end := s.skip(at, func(c byte) bool { return c != '\n' && (c != '\r' || s.dialect != db.Postgres) })
	if strings.Contains(s.text[at:end], "\x00") {
		s.suspect("it has a control character")
	}
	return end
}

func (s *scanner) blockComment(start int) int {
	body := s.text[start+2:]
	if s.dialect == db.MySQL && (strings.HasPrefix(body, "!") || strings.HasPrefix(body, "M!")) {
		s.suspect("it has a comment that some servers run")
	}
	for at, depth := start+2, 1; at < len(s.text); at++ {
		switch pair := s.text[at:min(at+2, len(s.text))]; {
		case pair[0] == 0:
			s.suspect("it has a control character")
		case pair == "*/" && depth == 1:
			return at + 2
		case pair == "*/":
			at, depth = at+1, depth-1
		case pair == "/*" && s.dialect == db.Postgres:
			at, depth = at+1, depth+1
		}
	}
	s.suspect("one of its comments does not end")
	return len(s.text)
}

func (s *scanner) word(at int) int {
	end := s.skip(at, isWordByte)
	value, following := s.lower(s.text[at:end]), s.byteAt(end)
	switch postgres := s.dialect == db.Postgres; {
	case strings.HasPrefix(value, byteOrderMark): // SQLite takes it for a space
		s.suspect("it has a byte order mark")
	case postgres && value == "e" && following == '\'':
		return s.quoted(StringToken, at, end, true)
	case postgres && value == "u" && following == '&' && s.byteAt(end+1) == '"':
		s.hidden = true
		s.suspect("it spells a name in Unicode escapes")
	}
	return s.emit(WordToken, value, at, end)
}

func (s *scanner) number(at int) int {
	end := s.skip(at, isDigit)
	if s.byteAt(end) == '.' {
		end = s.skip(end+1, isDigit)
	}
	if exponent := end + 1; s.byteAt(end)|0x20 == 'e' {
		if sign := s.byteAt(exponent); sign == '+' || sign == '-' {
			exponent++
		}
		if isDigit(s.byteAt(exponent)) {
			end = s.skip(exponent, isDigit)
		}
	}
	if !isWordByte(s.byteAt(end)) {
		return s.emit(NumberToken, s.text[at:end], at, end)
	}
	end = s.skip(end, isWordByte)
	value := s.lower(s.text[at:end])
	if digits, isHex := strings.CutPrefix(value, "0x"); isHex && strings.Trim(digits, "0123456789abcdef") == "" {
		return s.emit(NumberToken, value, at, end)
	}
	// Servers disagree on whether 1e1OR is a name, or a number and a keyword.
	s.suspect("a number runs into a word")
	return s.emit(WordToken, value, at, end)
}

// quoted reads a string or a name that starts at start, and has its opening quote at open.
func (s *scanner) quoted(kind TokenKind, start, open int, backslashes bool) int {
	closer := s.text[open]
	if closer == '[' {
		closer = ']'
	}
	bySetting := kind == StringToken && start == open && s.dialect != db.SQLite
	for at := open + 1; at < len(s.text); at++ {
		switch c := s.text[at]; {
		case c == '\\':
			s.escapes = s.escapes || bySetting
			if backslashes {
				at++
			}
		case c == 0 && s.dialect != db.MySQL:
			s.suspect("it has a control character")
		case c != closer:
		case s.byteAt(at+1) == closer && closer != ']':
			at++
		case kind == QuotedToken:
			return s.emit(kind, s.lower(unquote(s.text[open:at+1])), start, at+1)
		default:
			return s.emit(kind, s.text[open+1:at], start, at+1)
		}
	}
	s.invalid("one of its quotes does not end")
	return len(s.text)
}

func (s *scanner) dollarQuoted(at int) int {
	tagEnd := s.skip(at+1, func(c byte) bool { return c != '$' && isWordByte(c) })
	if s.byteAt(tagEnd) == '$' {
		tag := s.text[at : tagEnd+1]
		if body, _, closed := strings.Cut(s.text[tagEnd+1:], tag); closed {
			return s.emit(StringToken, body, at, at+len(body)+2*len(tag))
		}
	}
	s.invalid("one of its quotes does not end")
	return len(s.text)
}

// placeholder reads ?, ?1, $1 and SQLite's :name, @name and $name.
func (s *scanner) placeholder(at int) int {
	end, argument := at+1, s.arguments
	if s.dialect != db.MySQL {
		end = s.skip(end, isWordByte)
	}
	if s.onlyCounts {
		return s.emit(MarkToken, "", at, end)
	}
	name, number := s.text[at+1:end], 0
	if name != "" {
		number, _ = strconv.Atoi(name) // what is no number, or too great, is out of range below
	}
	numbered := number >= 1 && number <= maxArguments
	switch {
	case s.dialect == db.SQLite && s.text[at] != '?':
		argument = s.namedArgument(name)
		if numbered && number != argument+1 {
			s.suspect("SQLite's drivers disagree on $1 and $2 when they are out of order, so write ?1 and ?2")
		} else if following := s.byteAt(end); name == "" || following == '(' || following == ':' {
			s.suspect("it has an unusual placeholder")
		}
	case numbered:
		argument = number - 1
	case name != "":
		s.suspect("it has an unusual placeholder")
	}
	s.arguments = max(s.arguments, argument+1)
	s.marks = append(s.marks, Mark{Span{at, end}, argument})
	return s.emit(MarkToken, "", at, end)
}

// namedArgument numbers a name as SQLite does, by where it first appears.
func (s *scanner) namedArgument(name string) int {
	if s.named == nil {
		s.named = map[string]int{}
	}
	if _, known := s.named[name]; !known {
		s.named[name] = s.arguments
	}
	return s.named[name]
}
