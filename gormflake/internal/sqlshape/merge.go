package sqlshape

// Merge says how a statement's answers from several databases make one.
type Merge struct {
	// Unmergeable says why they do not.
	Unmergeable string
	// Count is true if the answer is one COUNT, to be added up.
	Count bool
	// Ordered is true if there is an ORDER BY. Order is its first term, if that is a plain column.
	Ordered    bool
	Order      Column
	Descending bool
	// Limit is nil if there is none.
	Limit *Value

	order            span // the text of Order
	listEnd, limitAt int  // offsets in the text
}

func (s *Statement) parseMerge(c clauses) {
	if s.Verb != Select {
		if c.has("limit", "order") {
			s.Unmergeable = "each database would apply its LIMIT"
		}
		return
	}
	list, limit := c["select"], c["limit"]
	if len(list) == 0 {
		s.Obstacle = "it selects nothing"
		return
	}
	s.listEnd = list[len(list)-1].end
	s.parseOrder(c, list)
	if value := parseValue(limit); value.Kind != Expression {
		s.Limit = &value
		for i, t := range s.tokens {
			if t.start == limit[0].start {
				s.limitAt = s.tokens[i-1].start
			}
		}
	}

	distinct := list.index("distinct", "distinctrow") >= 0
	if list[0].is("count") && list.at(1).closer > 0 {
		argument, alias := list[2:1+list[1].closer], list[2+list[1].closer:]
		s.Count = argument.index("distinct") < 0 && (len(alias) == 0 || len(alias) == 2 && alias[0].is("as"))
	}
	switch {
	case c.has("group", "having", "window"):
		s.Unmergeable = "a group can have rows in several databases"
	case c.has("offset", "fetch") || c.has("limit") && s.Limit == nil:
		s.Unmergeable = "an OFFSET would fetch every skipped row from each database: page by ID instead"
	case distinct:
		s.Unmergeable = "DISTINCT would hold within each database only"
	case !s.Count && (list.index("(") >= 0 || c["order"].index("(") >= 0):
		s.Unmergeable = "it calls a function, which may be an aggregate: only a lone COUNT is added up"
	}
}

func (s *Statement) parseOrder(c clauses, list span) {
	if s.Ordered = c.has("order"); !s.Ordered {
		return
	}
	term := c["order"].split(",")[0]
	if last := term.at(len(term) - 1); last.isAny("asc", "desc") {
		term, s.Descending = term[:len(term)-1], last.is("desc")
	}
	column, ok := parseColumn(term)
	if !ok {
		return
	}
	// A bare name in ORDER BY means an item of the list first, which may be an alias or another table's.
	for _, item := range list.split(",") {
		if column.Table != "" || item.at(len(item)-1).value != column.Name {
			continue
		}
		if _, plain := parseColumn(item); !plain {
			return
		}
	}
	s.Order, s.order = column, term
}
