package sqlparse

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// TriggerBody returns what follows the head of MySQL's CREATE TRIGGER. FOLLOWS or PRECEDES belongs to the head, unless it is a label.
func TriggerBody(create string) string {
	tokens := Tokens(db.MySQL, create)
	last := tokens.Index("each") + 1
	if tokens.At(last+1).isAny("follows", "precedes") && !tokens.At(last+2).Is(":") {
		last += 2
	}
	return strings.TrimSpace(create[tokens.At(last).End:])
}

// A Write is one value that a trigger stores.
type Write struct {
	Table    TableName // in lower case; zero for the trigger's own row
	Column   string    // "" if the statement lists none
	Position int
	Value    Run
	Inserts  bool
	Row      int // the same for the values of one inserted row
}

// Writes finds the INSERTs, UPDATEs and SETs in the body of a MySQL trigger, routine or event.
func Writes(tokens Run) (writes []Write) {
	var table TableName
	for i, t := range tokens {
		rest := tokens[i+1:]
		switch {
		case (t.Is("insert") || t.Is("replace")) && !rest.At(0).Is("("), t.Is("update") && !tokens.At(i-1).Is("key"):
			for rest.At(0).isAny("into", "ignore", "low_priority", "high_priority", "delayed") {
				rest = rest[1:]
			}
			table = TableName{Name: rest.At(0).Name()}
			if rest.At(1).Is(".") {
				table, rest = TableName{Schema: table.Name, Name: rest.At(2).Name()}, rest[2:]
			}
			for _, w := range writesInto(table, rest[min(1, len(rest)):]) {
				w.Inserts, w.Row = !t.Is("update"), cmp.Or(w.Row, t.End)
				writes = append(writes, w)
			}
		case t.Is("update"): // ON DUPLICATE KEY
			writes = append(writes, assignments(table, rest)...)
		case t.Is("set") && rest.At(0).Is("new"):
			writes = append(writes, assignments(TableName{}, rest)...)
		}
	}
	return writes
}

func writesInto(table TableName, rest Run) (writes []Write) {
	if set := rest[:min(3, len(rest))].Index("set"); set >= 0 {
		return assignments(table, rest[set+1:])
	}
	var columns, values []Run
	if rest.At(0).Is("(") {
		columns, rest = rest[1:].List()
	}
	add := func(row int) {
		for i, value := range values {
			w := Write{Table: table, Position: i, Value: value, Row: row}
			if i < len(columns) {
				w.Column = columns[i].At(len(columns[i]) - 1).Name()
			}
			writes = append(writes, w)
		}
	}
	if rest.At(0).Is("select") {
		values, _ = rest[1:].List("from", ";", "on", "end")
		add(0)
	}
	for first := true; (first && strings.HasPrefix(rest.At(0).Name(), "value") || rest.At(0).Is(",")) && rest.At(1).Is("("); first = false {
		row := rest[1].End
		values, rest = rest[2:].List()
		add(row)
	}
	return writes
}

func assignments(table TableName, rest Run) (writes []Write) {
	items, _ := rest.List("where", ";", "on", "order", "limit", "end")
	for _, item := range items {
		if equals := slices.IndexFunc(item, Token.IsEquals); equals > 0 {
			writes = append(writes, Write{Table: table, Column: item[equals-1].Name(), Value: item[equals+1:]})
		}
	}
	return writes
}

// Copies reports whether a value is NEW.column or OLD.column, and nothing else.
func (w Write) Copies(column string) bool {
	v := w.Value
	return len(v) == 3 && (v[0].Name() == "new" || v[0].Name() == "old") && v[1].Is(".") && v[2].Name() == strings.ToLower(column)
}

// LeftToTheServer reports whether a value would have AUTO_INCREMENT choose one.
func (w Write) LeftToTheServer() bool {
	return len(w.Value) == 0 || len(w.Value) == 1 && (w.Value[0].isAny("null", "default") || w.Value[0].Kind == NumberToken && w.Value[0].Value == "0")
}

// HandsOn reports whether a trigger puts NEW.column or OLD.column in a variable or passes it to a procedure,
// from where it may reach any column.
func HandsOn(body Run, column string) bool {
	written := map[int]bool{}
	for _, w := range Writes(body) {
		for _, t := range w.Value {
			written[t.Start] = true
		}
	}
	passing := false
	for i, t := range body {
		switch {
		case t.isAny("set", "declare", "call", "select"):
			passing = true
		case t.isAny(";", "from", "where", "if", "elseif", "when", "while", "until"):
			passing = false
		case passing && !written[t.Start] && !body.At(i+3).IsEquals() && (Write{Value: body[i:min(i+3, len(body))]}).Copies(column):
			return true
		}
	}
	return false
}

// NamesNew reports whether a trigger's body has NEW.column in it.
func NamesNew(body Run, column string) bool {
	for i, t := range body {
		if t.Name() == "new" && body.At(i+1).Is(".") && body.At(i+2).Name() == strings.ToLower(column) {
			return true
		}
	}
	return false
}

// Calls reports whether a body calls a routine.
func Calls(body Run, routine string) bool {
	for i, t := range body {
		if t.IsName() && t.Value == strings.ToLower(routine) && (body.At(i+1).Is("(") || body.At(i-1).Is("call")) {
			return true
		}
	}
	return false
}

// TablesIn returns the names that stand where a table can. Unlike BodyUses it takes no other name for one, even in a
// statement that cannot be parsed.
func TablesIn(body Run) (found []TableName) {
	expected, inList := false, false
	var outer []bool // inList, outside each open parenthesis
	for i, t := range body {
		switch {
		case expected && t.isAny("low_priority", "high_priority", "delayed", "ignore", "only"):
		case t.isAny("from", "join", "straight_join", "into", "update", "table", "using", "insert", "replace", "truncate"), t.Is("of") && body.At(i-1).Is("type"):
			inList = t.Is("from") || t.Is("update") && !body.At(i-1).Is("key") || inList && t.isAny("join", "straight_join", "using")
			expected = !t.Is("update") || inList
		case t.isAny("where", "set", "select", "values", "group", "order", "limit", "returning", ";"):
			expected, inList = false, false
		case t.Is("("):
			outer = append(outer, inList)
			expected = expected && !body.At(i-1).Is("using")
			inList = inList && expected
		case t.Is(")") && len(outer) > 0:
			expected, inList, outer = false, outer[len(outer)-1], outer[:len(outer)-1]
		case expected && t.IsName() && body.At(i+1).Is("."):
			found, expected = append(found, TableName{Schema: t.Value, Name: body.At(i + 2).Value}), false
		case expected && t.IsName():
			found, expected = append(found, TableName{Name: t.Value}), false
		default:
			expected = inList && t.Is(",")
		}
	}
	return found
}

// WrittenTables returns the names that the writes in a body may change. It takes every table of a joined UPDATE or DELETE for one.
func WrittenTables(body Run) (found []TableName) {
	inTargets := false
	for i, t := range body {
		switch before := body.At(i - 1); {
		case t.isAny("insert", "replace", "update", "delete", "merge", "truncate"):
			// These words also name a trigger's event, a lock, and the second half of an upsert.
			inTargets = inTargets || !before.isAny("before", "after", "of", "or", "for", "key")
		case t.isAny("set", "where", "select", "values", "value", "returning", "(", ";", "then"):
			inTargets = false
		case !inTargets || !t.IsName() || body.At(i+1).Is("."):
		case before.Is("."):
			found = append(found, TableName{Schema: body.At(i - 2).Value, Name: t.Value})
		default:
			found = append(found, TableName{Name: t.Value})
		}
	}
	return found
}
