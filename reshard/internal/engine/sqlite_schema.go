package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/router/sqlparse"
	"github.com/gormflake/gormflake/internal/router/topology"
)

// liteRead gives a literal. The function quote would end a text at its first zero byte.
const liteRead = "CASE typeof(%[1]s) WHEN 'text' THEN 'CAST(' || quote(CAST(%[1]s AS BLOB)) || ' AS TEXT)' " +
	"ELSE CASE quote(%[1]s) WHEN 'Inf' THEN '9e999' WHEN '-Inf' THEN '-9e999' ELSE quote(%[1]s) END END"

func (e *sqlite) Describe(ctx context.Context, sharded []topology.Table) (*Schema, error) {
	present, err := e.tables(ctx)
	if err != nil {
		return nil, err
	}
	s := newSchema("main", present, sharded)
	err = e.link.read(ctx, reading{"SELECT type, name, tbl_name, sql FROM main.sqlite_master WHERE sql IS NOT NULL ORDER BY rowid", func(row []string) {
		switch t := s.Table(row[2]); {
		case isOwn(row[2]):
		case row[0] == "table" && t != nil && strings.HasPrefix(row[3], "CREATE VIRTUAL"):
			t.obstruct("it is a virtual table")
		case row[0] == "table":
			for _, k := range liteForeignKeys(row[1], row[3]) {
				if at := slices.IndexFunc(present, func(name string) bool { return strings.EqualFold(name, k.Parent) }); at >= 0 {
					k.Parent = present[at]
				}
				s.ForeignKeys = append(s.ForeignKeys, k.ForeignKey)
			}
		case row[0] == Trigger:
			s.Programs = append(s.Programs, Program{Kind: Trigger, Name: row[1], Table: row[2], Text: row[3]})
		case row[0] == View:
			s.Programs = append(s.Programs, Program{Kind: View, Name: row[1], Text: row[3]})
		}
	}})
	for _, t := range s.Tables {
		if err == nil {
			err = e.describeTable(ctx, t)
		}
	}
	for i, p := range s.Programs {
		if p.Kind == View {
			s.Programs[i].Bound, _ = s.Reach(dialect.SQLite, p)
		}
	}
	s.chooseKeys()
	for i, k := range s.ForeignKeys {
		if parent := s.Table(k.Parent); k.ParentColumns == nil && parent != nil {
			s.ForeignKeys[i].ParentColumns = names(parent.Key)
		}
	}
	return s, err
}

func (e *sqlite) describeTable(ctx context.Context, t *Table) error {
	name := standardString(t.Name)
	var primary []string
	err := e.link.read(ctx, reading{`SELECT name, type, "notnull", hidden, pk FROM pragma_table_xinfo(` + name + `)`, func(row []string) {
		t.Columns = append(t.Columns, Column{Name: row[0], Type: row[1], Nullable: row[2] == "0", Generated: row[3] != "0", read: liteRead, hash: liteRead})
		if row[4] != "0" {
			primary = append(primary, row[0])
		}
	}}, reading{`SELECT l.name, origin, "unique", partial, COALESCE(i.name, 'an expression') FROM pragma_index_list(` + name + `) l, pragma_index_info(l.name) i ORDER BY 1, seqno`, func(row []string) {
		t.addIndexPart(Index{Name: row[0], Primary: row[1] == "pk", Unique: row[2] == "1", Partial: row[3] == "1"}, row[4])
	}})
	// A primary key that has no index is the rowid, which is never NULL and is counted.
	if len(primary) == 1 && !slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.Primary }) {
		c := &t.Columns[slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == primary[0] })]
		c.Nullable, c.Counter = false, true
		t.addIndexPart(Index{Name: "rowid", Primary: true, Unique: true}, c.Name)
	}
	if err != nil || len(t.Columns) == 0 {
		return err
	}
	sizes := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		sizes[i] = "TOTAL(length(" + liteQuote(c.Name) + "))"
	}
	return e.link.Conn.QueryRowContext(ctx, "SELECT CAST("+strings.Join(sizes, " + ")+" AS INTEGER) FROM "+liteQuote(t.Name)).Scan(&t.Bytes)
}

// Script makes the triggers last, since nothing else can keep them from firing.
func (e *sqlite) Script(ctx context.Context, s *Schema, omit []ForeignKey) (steps []Step, err error) {
	err = e.link.read(ctx, reading{"SELECT type, name, tbl_name, sql FROM main.sqlite_master WHERE sql IS NOT NULL ORDER BY type <> 'table', IIF(type = 'trigger', rowid, name)", func(row []string) {
		step := Step{Name: row[0] + " " + row[1], Do: []string{row[3]}}
		switch {
		case s.Table(row[2]) == nil:
			return
		case row[0] == "table":
			step.Do, step.Undo = []string{withoutForeignKeys(row[1], row[3], omit)}, "DROP TABLE IF EXISTS "+liteQuote(row[1])
		case row[0] == Trigger:
			step.Late, step.Unless = true, "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name = "+standardString(row[1])
		}
		steps = append(steps, step)
	}})
	return steps, err
}

// A liteKey is a foreign key and its place in the text of its table.
type liteKey struct {
	ForeignKey
	sqlparse.Span
}

// liteForeignKeys reads those of a CREATE TABLE, which is the only place that has their names.
func liteForeignKeys(table, create string) (keys []liteKey) {
	tokens := append(sqlparse.Tokens(dialect.SQLite, create), make([]sqlparse.Token, 4)...)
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
			if depth++; depth == 1 {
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
		if k.Name = strings.Join(k.Columns, "_") + "_" + k.Parent; tokens[first-2].Is("constraint") {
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
			if at += 3; rule == "set" || rule == "no" {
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

func withoutForeignKeys(table, create string, omit []ForeignKey) string {
	for _, k := range slices.Backward(liteForeignKeys(table, create)) {
		if k.In(omit) {
			create = create[:k.Start] + create[k.End:]
		}
	}
	return create
}

func (e *sqlite) DropForeignKeys(ctx context.Context, keys []ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k ForeignKey) (string, string) {
		return k.Definition, withoutForeignKeys(k.Child, k.Definition, keys)
	})
}

func (e *sqlite) RestoreForeignKeys(ctx context.Context, keys []ForeignKey, _ time.Duration) error {
	return e.rewrite(ctx, keys, func(k ForeignKey) (string, string) {
		return withoutForeignKeys(k.Child, k.Definition, keys), k.Definition
	})
}

// rewrite edits the text of the keys' tables in place, which is SQLite's documented way to change a constraint that has no
// effect on the stored rows.
func (e *sqlite) rewrite(ctx context.Context, keys []ForeignKey, texts func(ForeignKey) (old, next string)) error {
	if len(keys) == 0 {
		return nil
	}
	return liteLocked(e.link.Transact(ctx, func() error {
		var version int
		if err := e.link.Conn.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version); err != nil {
			return err
		}
		statements := []string{"PRAGMA writable_schema = ON"}
		for _, k := range keys {
			old, next := texts(k)
			statements = append(statements, fmt.Sprintf("UPDATE main.sqlite_master SET sql = %s WHERE name = %s AND sql = %s", standardString(next), standardString(k.Child), standardString(old)))
		}
		err := e.link.Exec(ctx, append(statements, fmt.Sprint("PRAGMA schema_version = ", version+1))...)
		return errors.Join(err, e.link.Exec(ctx, "PRAGMA writable_schema = RESET"))
	}))
}
