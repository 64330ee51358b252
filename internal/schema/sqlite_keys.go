package schema

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

func (sqlite) foreignKeys(ctx context.Context, q db.Querier) (keys []ForeignKey, err error) {
	tables, err := db.Texts(ctx, q, "SELECT name, sql FROM main.sqlite_master WHERE type = 'table' AND sql IS NOT NULL ORDER BY rowid")
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		for _, k := range liteForeignKeys(table[0], table[1]) {
			if at := slices.IndexFunc(tables, func(other []string) bool { return strings.EqualFold(other[0], k.Parent) }); at >= 0 {
				k.Parent = tables[at][0]
			}
			if k.ParentColumns == nil {
				primary, err := db.Texts(ctx, q, "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", k.Parent)
				if err != nil {
					return nil, err
				}
				k.ParentColumns = slices.Concat(primary...)
			}
			keys = append(keys, k.ForeignKey)
		}
	}
	return keys, nil
}

// A liteKey is a foreign key and its place in the text of its table.
type liteKey struct {
	ForeignKey
	sqlparse.Span
}

// liteForeignKeys reads those of a CREATE TABLE, which is the only place that has their names.
func liteForeignKeys(table, create string) (keys []liteKey) {
	tokens := append(sqlparse.Tokens(db.SQLite, create), make([]sqlparse.Token, 4)...)
	spelt := func(t sqlparse.Token) string { return strings.Trim(t.Spelling(create), "'") }
	list := func(open int) (names []string, end int) {
		for end = open + 1; !tokens[end].Is(")"); end++ {
			if !tokens[end].Is(",") {
				names = append(names, spelt(tokens[end]))
			}
		}
		return names, end + 1
	}
	item, depth := 0, 0 // the first token of the column or constraint in hand
	for i, t := range tokens {
		switch {
		case t.Is("("):
			depth++
			if depth == 1 {
				item = i + 1
			}
		case t.Is(")"):
			depth--
		case t.Is(",") && depth == 1:
			item = i + 1
		}
		if !t.Is("references") || depth != 1 {
			continue
		}
		k, first, end := liteKey{ForeignKey: ForeignKey{Child: table, Parent: spelt(tokens[i+1]), Columns: []string{spelt(tokens[item])}, Definition: create}}, i, i+2
		if at := slices.IndexFunc(tokens[item:i], func(t sqlparse.Token) bool { return t.Is("foreign") }); at >= 0 {
			first = item + at
			k.Columns, _ = list(first + 2)
		}
		k.Name = strings.Join(k.Columns, "_") + "_" + k.Parent
		if tokens[first-2].Is("constraint") {
			k.Name, first = spelt(tokens[first-1]), first-2
		}
		if tokens[end].Is("(") {
			k.ParentColumns, end = list(end)
		}
		end = k.readRules(tokens, end)
		if first == item { // with its comma
			first--
		}
		k.Span = sqlparse.Span{Start: tokens[first].Start, End: tokens[end-1].End}
		keys = append(keys, k)
	}
	return keys
}

// readRules reads what follows a reference, and returns where that ends.
func (k *liteKey) readRules(tokens []sqlparse.Token, at int) int {
	for {
		switch t := tokens[at]; {
		case t.Is("on"):
			event, rule := tokens[at+1], tokens[at+2].Value
			at += 3
			if rule == "set" || rule == "no" {
				rule, at = rule+" "+tokens[at].Value, at+1
			}
			if event.Is("delete") {
				k.OnDelete = strings.ToUpper(rule)
			} else {
				k.OnUpdate = strings.ToUpper(rule)
			}
		case t.Is("match"), t.Is("initially"), t.Is("not") && tokens[at+1].Is("deferrable"):
			at += 2
		case t.Is("deferrable"):
			at++
		default:
			return at
		}
	}
}

// WithoutForeignKeys returns a CREATE TABLE of SQLite without some of its foreign keys.
func WithoutForeignKeys(table, create string, omit []ForeignKey) string {
	for _, k := range slices.Backward(liteForeignKeys(table, create)) {
		if k.In(omit) {
			create = create[:k.Start] + create[k.End:]
		}
	}
	return create
}
