package sqlshape

import "strings"

// clauses are the parts of a SELECT, UPDATE or DELETE, by their first keyword.
type clauses map[string]span

func (s *Statement) splitClauses() clauses {
	found, t := clauses{}, s.tokens
	name, start := t[0].value, 1
	for i, token := range t.outer {
		next, skip := t.at(i+1), 1
		switch {
		case token.isAny("group", "order") && next.is("by") && !t.at(i-1).is("for"):
			skip = 2
		case token.is("from") && !t.at(i-1).is("distinct"),
			token.is("set") && s.Verb == Update && name == "update",
			token.is("for") && next.isAny("update", "share", "no", "key"),
			token.is("lock") && next.is("in"),
			token.isAny("where", "having", "limit", "offset", "fetch", "window", "returning", "into"):
		case token.isAny("union", "intersect", "except"):
			s.Obstacle = "it has a " + strings.ToUpper(token.value)
			continue
		default:
			continue
		}
		if i < start {
			continue
		}
		found[name] = t[start:i]
		name, start = token.value, i+skip
		if _, again := found[name]; again {
			s.Obstacle = "it has two " + strings.ToUpper(name) + " clauses"
		}
		// Some of these words can also be columns. One taken for a clause must not hide an OR.
		if _, afterWhere := found["where"]; afterWhere && t[start:].index("or", "xor", "||") >= 0 && name != "group" && name != "having" {
			s.Obstacle = "it is unclear where its WHERE clause ends"
		}
	}
	found[name] = t[start:]
	return found
}

func (c clauses) has(names ...string) bool {
	for _, name := range names {
		if _, ok := c[name]; ok {
			return true
		}
	}
	return false
}

func (s *Statement) parseClauses() {
	c := s.splitClauses()
	from := c["from"]
	if s.Verb == Update {
		from = c["update"]
		s.parseSet(c["set"])
	}
	plain := s.parseSources(from)
	if !plain || c.has("into") || s.Verb != Select && (len(s.Sources) > 1 || len(c["delete"]) > 0) || s.Verb == Update && c.has("from") {
		s.Obstacle = "its tables are not one table, or for a SELECT a chain of JOIN or LEFT JOIN with ON"
	}
	s.where = c["where"]
	s.Where = s.condition(s.where, 0)
	s.parseMerge(c)
}

func (s *Statement) parseSources(from span) bool {
	source, rest, ok := parseSource(from)
	if !ok {
		return false
	}
	s.Sources, s.source = []Source{source}, from[:len(from)-len(rest)]
	for len(rest) > 0 {
		for rest.at(0).isAny("inner", "left", "outer") {
			rest = rest[1:]
		}
		if !rest.at(0).is("join") {
			return false
		}
		if source, rest, ok = parseSource(rest[1:]); !ok || !rest.at(0).is("on") {
			return false
		}
		end := rest.index(append([]string{","}, joinWords...)...)
		if end < 0 {
			end = len(rest)
		}
		source.Links = s.links(rest[1:end])
		s.Sources, rest = append(s.Sources, source), rest[end:]
	}
	return true
}

var joinWords = []string{"join", "inner", "left", "right", "full", "cross", "natural", "straight_join"}

// parseSource reads "schema.table AS alias USE INDEX (name)", of which only the table is needed.
func parseSource(s span) (source Source, rest span, ok bool) {
	if s.at(1).is(".") {
		s = s[2:]
	}
	if !s.at(0).isName() || s[0].isAny("only", "ignore", "or", "low_priority", "lateral") {
		return source, nil, false
	}
	source.Table, source.Alias, s = s[0].value, s[0].value, s[1:]
	if s.at(0).is("as") {
		s = s[1:]
	}
	if t := s.at(0); t.isName() && !t.isAny(joinWords...) && !t.isAny("on", "using", "use", "force", "ignore") {
		source.Alias, s = t.value, s[1:]
	}
	for s.at(0).isAny("use", "force", "ignore") && s.at(1).isAny("index", "key") && s.at(2).closer > 0 {
		s = s[3+s[2].closer:]
	}
	return source, s, true
}

func (s *Statement) parseSet(set span) {
	s.set = set
	var row []Assignment
	for _, item := range set.split(",") {
		equals := item.index("=")
		column, ok := parseColumn(item[:max(equals, 0)])
		if !ok {
			s.Obstacle = "its SET list is not of the form column = value"
			continue
		}
		row = append(row, Assignment{column.Name, parseValue(item[equals+1:])})
	}
	s.Assignments = [][]Assignment{row}
}

// parseInsert reads INSERT INTO table (columns) VALUES (row), ...
func (s *Statement) parseInsert() {
	const unclear = "it is not of the form INSERT INTO table (columns) VALUES (row)"
	t := s.tokens
	into := t.index("into")
	source, rest, ok := parseSource(t[into+1:])
	if into < 0 || !ok || rest.at(0).closer == 0 || !rest.at(rest[0].closer+1).isAny("values", "value") {
		s.Obstacle = unclear
		return
	}
	s.Sources = []Source{source}
	names, rows := rest[1:rest[0].closer].split(","), rest[rest[0].closer+2:]
	if end := rows.index("on", "as", "returning"); end >= 0 {
		rows = rows[:end]
	}
	for _, row := range rows.split(",") {
		inner, ok := row.inside()
		values := inner.split(",")
		if !ok || len(values) != len(names) {
			s.Obstacle = unclear
			return
		}
		assignments := make([]Assignment, len(names))
		for i, name := range names {
			column, _ := parseColumn(name)
			assignments[i] = Assignment{column.Name, parseValue(values[i])}
		}
		s.Assignments = append(s.Assignments, assignments)
	}
	if into != 1 || t[0].is("replace") || t.index("on") >= 0 {
		s.Obstacle = "it is an upsert in raw SQL, which may meet a row in another database"
	}
}
