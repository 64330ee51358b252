package sqlparse

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// Parse reads one statement. Its time and memory grow in line with the text.
func Parse(d db.Dialect, text string) *Statement {
	scanned := scan(d, text)
	s := &Statement{Dialect: d, Text: text, Marks: scanned.marks, Arguments: scanned.arguments, Named: scanned.named}
	if scanned.overLimit != "" {
		s.Unreadable, s.Opaque = scanned.overLimit, true
		return s
	}
	tokens := scanned.tokens
	for tokens.At(len(tokens) - 1).Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	p := &parser{statement: s, tokens: tokens, failure: scanned.doubt}
	if p.failure == "" {
		s.Body = p.body()
		if p.more() {
			p.unexpected()
		}
	}
	if p.failure != "" {
		s.Body, s.With = nil, nil
		s.Unreadable, s.Opaque = p.failure, scanned.hidden || p.failure == tooDeep
		if scanned.doubt == "" && !tokens.Has(";") && d != db.SQLite {
			text = withoutStrings(text, tokens)
		}
		s.Tables = guessNames(text)
	}
	s.noteEffects(tokens)
	s.noteUses(tokens)
	s.noteFacts(tokens)
	return s
}

// A parser descends through the tokens. At its first fault it jumps to their end, which ends every loop.
type parser struct {
	statement *Statement
	tokens    Run
	at        int
	depth     int
	nested    int // how many subqueries deep it is
	failure   string
	// lists has the places of the parentheses with a comma in them, once one has been asked about.
	lists map[int]bool
}

func (p *parser) is(d db.Dialect) bool { return p.statement.Dialect == d }

func (p *parser) more() bool { return p.at < len(p.tokens) }

// peek returns the token that is so many ahead, or the zero token.
func (p *parser) peek(ahead int) Token { return p.tokens.At(p.at + ahead) }

func (p *parser) take() Token {
	t := p.peek(0)
	if !p.more() {
		p.unexpected()
	}
	p.at = min(p.at+1, len(p.tokens))
	return t
}

// sees reports whether these keywords or symbols come next, one after another.
func (p *parser) sees(values ...string) bool {
	return p.tokens[min(p.at, len(p.tokens)):].startsWith(values...)
}

// accept takes these keywords or symbols if they come next.
func (p *parser) accept(values ...string) bool {
	found := p.sees(values...)
	if found {
		p.at += len(values)
	}
	return found
}

// acceptAny takes the next token if it is one of these.
func (p *parser) acceptAny(values ...string) bool {
	return p.peek(0).isAny(values...) && p.accept(p.peek(0).Value)
}

// skipAny takes tokens for as long as they are among these, and reports whether there were any.
func (p *parser) skipAny(values ...string) bool {
	start := p.at
	for p.peek(0).isAny(values...) {
		p.at++
	}
	return p.at > start
}

func (p *parser) expect(values ...string) {
	if !p.accept(values...) {
		p.unexpected()
	}
}

func (p *parser) unexpected() {
	switch t := p.peek(0); {
	case !p.more():
		p.fail("it ends too soon")
	case t.Is(";"):
		p.fail("it is several statements")
	case t.Kind == WordToken || t.Kind == SymbolToken:
		p.fail(fmt.Sprintf("it cannot be read from %.40q on, at offset %d", t.Value, t.Start))
	default: // a value may be a secret
		p.fail(fmt.Sprintf("it cannot be read from offset %d on", t.Start))
	}
}

func (p *parser) fail(why string) {
	p.failure, p.at = cmp.Or(p.failure, why), len(p.tokens)
}

// descend counts one more level, and is false past the limit. The caller ascends either way.
func (p *parser) descend() bool {
	p.depth++
	if p.depth > MaxDepth {
		p.fail(tooDeep)
	}
	return p.failure == ""
}

func (p *parser) ascend() { p.depth-- }

// from returns the span from a token to the last one taken.
func (p *parser) from(first Token) Span { return Span{first.Start, max(p.peek(-1).End, first.Start)} }

// name takes a name. SQLite, and MySQL under ANSI_QUOTES, accept a string where only a name can stand.
func (p *parser) name() string {
	if t := p.peek(0); !t.IsName() && t.Kind != StringToken {
		p.unexpected()
	}
	return strings.ToLower(p.take().Value)
}

// tableName takes a name with its schema, and notes it.
func (p *parser) tableName() TableName {
	table := TableName{At: p.peek(0).Start, Nested: p.nested > 0}
	table.Name = p.name()
	for p.accept(".") {
		table.Schema, table.Name = table.Name, p.name()
	}
	p.statement.Tables = append(p.statement.Tables, table)
	return table
}

func (p *parser) body() Body {
	switch first := p.peek(0); {
	case first.isAny("select", "with", "(", "insert", "replace", "update", "delete"):
		if setting := p.setConfig(); setting != nil {
			return setting
		}
		p.statement.With = p.with()
		return p.dataStatement(p.statement.With)
	case first.isAny("create", "alter", "drop", "truncate", "rename", "comment", "analyze", "optimize"):
		return p.definition()
	}
	return p.sessionStatement()
}

// dataStatement reads a query, an INSERT, an UPDATE or a DELETE, after its WITH.
func (p *parser) dataStatement(with []With) Body {
	switch first := p.peek(0); {
	case first.isAny("insert", "replace"):
		return p.insert()
	case first.Is("update"):
		return p.update()
	case first.Is("delete"):
		return p.delete()
	}
	return p.query(with)
}

// other passes over a statement, and takes each of its names for a table. The body of a routine is SQL too.
func (p *parser) other() Body {
	p.at = 0
	p.guessRest()
	return Other{}
}

func (p *parser) guessRest() {
	s := p.statement
	for p.more() {
		switch t := p.take(); {
		case t.Kind == StringToken && (s.Text[t.Start] == '$' || p.tokens[0].isAny("do", "prepare", "execute")):
			s.Tables = append(s.Tables, guessNames(t.Value)...)
		case t.IsName() && p.peek(-2).Is(".") && p.peek(-3).IsName():
			s.Tables = append(s.Tables, TableName{Schema: p.peek(-3).Value, Name: t.Value})
		case t.IsName() || t.Kind == StringToken:
			s.Tables = append(s.Tables, TableName{Name: strings.ToLower(t.Value)})
		}
	}
}

// withoutStrings blanks the strings in single quotes, which only SQLite takes for a table's name.
func withoutStrings(text string, tokens Run) string {
	blanked := []byte(text)
	for _, t := range tokens {
		if t.Kind == StringToken && text[t.Start] == '\'' {
			clear(blanked[t.Start:t.End])
		}
	}
	return string(blanked)
}

// guessNames returns every word of a text, and whatever stands between two quotes, once each.
func guessNames(text string) (names []TableName) {
	text = strings.ToLower(strings.ReplaceAll(text, byteOrderMark, " "))
	seen := map[string]bool{}
	for _, isBreak := range []func(rune) bool{
		func(c rune) bool { return c < 0x80 && !isWordByte(byte(c)) },
		func(c rune) bool { return strings.ContainsRune("`\"'[]", c) },
	} {
		for word := range strings.FieldsFuncSeq(text, isBreak) {
			// A version may run into the first word of a comment that the server runs, as in /*!50000users*/.
			for _, name := range []string{word, strings.TrimLeft(word, "0123456789")} {
				if !seen[name] && name != "" {
					seen[name] = true
					names = append(names, TableName{Name: name, Guessed: true})
				}
			}
		}
	}
	return names
}
