package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/router/topology"
)

// A Schema is a database as a move sees it.
type Schema struct {
	// Name is that by which statements can qualify its tables.
	Name string
	// Tables are the sharded ones, in the order of their names on record.
	Tables []*Table
	// Others are the application's other tables.
	Others []string
	// ForeignKeys are those of all its tables, and those of other schemas that refer to them.
	ForeignKeys []ForeignKey
	Programs    []Program
	// Cautions are things to tell the operator that only this kind of database has.
	Cautions []string

	logColumns []Column
}

// A Table is a sharded table.
type Table struct {
	Placement topology.Table
	// Name is as the database spells it, and Number stands for it in the log.
	Name    string
	Number  int
	Columns []Column
	Indexes []Index
	Bytes   int64
	// Fragile is true if some column can have a value that does not arrive exactly.
	Fragile bool
	// Obstacles say why it cannot be moved.
	Obstacles []string

	// Key is that by which rows are copied and logged: a unique one if there is any, or else the shard key.
	Key []Column
	// Unique and Indexed say what that key is.
	Unique, Indexed bool
	logged          []Column // the log's column for each of the key's
}

// An Index is one of a table's. A part that is an expression or a prefix has no column's name.
type Index struct {
	Name    string
	Columns []string
	Primary bool
	Unique  bool
	// Partial is true if it leaves rows out, and Deferred if it can be checked at the commit.
	Partial, Deferred bool
}

// A ForeignKey is a constraint between two tables. A table of another schema has that before its name.
type ForeignKey struct {
	Name          string   `json:"name"`
	Child         string   `json:"child"`
	Columns       []string `json:"-"`
	Parent        string   `json:"-"`
	ParentColumns []string `json:"-"`
	// OnDelete and OnUpdate are "CASCADE", "SET NULL", "SET DEFAULT", or something that changes no row.
	OnDelete string `json:"-"`
	OnUpdate string `json:"-"`
	// Outside is true if one of the tables is in another schema.
	Outside bool `json:"-"`
	// Definition is what it takes to add it again.
	Definition string `json:"definition"`
}

// ID is what an operator calls it.
func (k ForeignKey) ID() string { return k.Child + "." + k.Name }

// In reports whether a list has the key.
func (k ForeignKey) In(keys []ForeignKey) bool {
	return slices.ContainsFunc(keys, func(other ForeignKey) bool { return other.ID() == k.ID() })
}

func acts(rule string) bool { return rule == "CASCADE" || strings.HasPrefix(rule, "SET ") }

// Acts reports whether a change to a parent can change its children.
func (k ForeignKey) Acts() bool { return acts(k.OnDelete) || acts(k.OnUpdate) }

// The kinds of program.
const (
	View    = "view"
	Routine = "routine"
	Trigger = "trigger"
)

// A Program is SQL that the database keeps.
type Program struct {
	Kind, Name string
	// Table is that of a trigger.
	Table string
	Text  string
	// Bound has the tables that it would follow through a rename, as PostgreSQL's and SQLite's views do.
	Bound []string
}

// Table returns the sharded table of this name, or nil.
func (s *Schema) Table(name string) *Table {
	if at := slices.IndexFunc(s.Tables, func(t *Table) bool { return t.Name == name }); at >= 0 {
		return s.Tables[at]
	}
	return nil
}

// Names returns those of the sharded tables.
func (s *Schema) Names() (names []string) {
	for _, t := range s.Tables {
		names = append(names, t.Name)
	}
	return names
}

// newSchema sorts a database's tables into the sharded ones and the rest.
func newSchema(name string, present []string, sharded []topology.Table) *Schema {
	s := &Schema{Name: name}
	for i, placement := range sharded {
		t := &Table{Placement: placement, Name: placement.Name, Number: i}
		if schema, bare, qualified := strings.Cut(t.Name, "."); qualified {
			t.Name = bare
			t.obstruct("it is on record with the schema %s, and a move takes only tables that are named without one", schema)
		}
		at := slices.Index(present, t.Name)
		if at < 0 {
			at = slices.IndexFunc(present, func(name string) bool { return strings.EqualFold(name, t.Name) })
		}
		if at < 0 {
			t.obstruct("it is on record, and the database has no such table. Create it, or drop it through the router")
		} else {
			t.Name = present[at]
		}
		s.Tables = append(s.Tables, t)
	}
	for _, name := range present {
		if s.Table(name) == nil && !isOwn(name) {
			s.Others = append(s.Others, name)
		}
	}
	return s
}

func isOwn(name string) bool { return strings.HasPrefix(name, "gormflake_") }

func (t *Table) obstruct(format string, args ...any) {
	t.Obstacles = append(t.Obstacles, fmt.Sprintf(format, args...))
}

// addIndexPart adds a column to the last index, or starts the next one with it.
func (t *Table) addIndexPart(index Index, column string) {
	if len(t.Indexes) == 0 || t.Indexes[len(t.Indexes)-1].Name != index.Name {
		t.Indexes = append(t.Indexes, index)
	}
	last := &t.Indexes[len(t.Indexes)-1]
	last.Columns = append(last.Columns, column)
}

// addKeyPart is addIndexPart for a foreign key.
func (s *Schema) addKeyPart(key ForeignKey, column, parentColumn string) {
	if len(s.ForeignKeys) == 0 || s.ForeignKeys[len(s.ForeignKeys)-1].ID() != key.ID() {
		s.ForeignKeys = append(s.ForeignKeys, key)
	}
	last := &s.ForeignKeys[len(s.ForeignKeys)-1]
	last.Columns, last.ParentColumns = append(last.Columns, column), append(last.ParentColumns, parentColumn)
}

// named returns some of the table's columns, or nil if it lacks one.
func (t *Table) named(names ...string) (columns []Column) {
	for _, name := range names {
		at := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 {
			return nil
		}
		columns = append(columns, t.Columns[at])
	}
	return columns
}

// chooseKeys gives each table its key, and the log a column for each. Keys of one type share a column.
func (s *Schema) chooseKeys() {
	for _, t := range s.Tables {
		if len(t.Columns) == 0 {
			continue
		}
		if t.chooseKey(); t.Key == nil {
			t.obstruct("it lacks the column %s, by which the record places its rows", t.Placement.Key.Name)
		}
		for _, c := range t.Key {
			at := slices.IndexFunc(s.logColumns, func(free Column) bool { return free.Type == c.Type && !slices.Contains(t.logged, free) })
			if at < 0 {
				at, c.Name = len(s.logColumns), fmt.Sprint("k", len(s.logColumns)+1)
				s.logColumns = append(s.logColumns, c)
			}
			t.logged = append(t.logged, s.logColumns[at])
		}
	}
}

func (t *Table) chooseKey() {
	t.Key = t.named(t.Placement.Key.Name)
	for _, index := range t.Indexes {
		columns := t.named(index.Columns...)
		// A deferred key cannot tell a copy of a row that is there already.
		identifies := index.Unique && !index.Partial && !index.Deferred && columns != nil &&
			!slices.ContainsFunc(columns, func(c Column) bool { return c.Nullable || c.Generated })
		if identifies && (index.Primary || !t.Unique) {
			t.Key, t.Unique, t.Indexed = columns, true, true
		}
		t.Indexed = t.Indexed || !index.Partial && t.Placement.Key.Is(index.Columns[0])
	}
}

func names(columns []Column) (list []string) {
	for _, c := range columns {
		list = append(list, c.Name)
	}
	return list
}

// logDefinition returns the log's columns for keys, as CREATE TABLE takes them.
func (s *Schema) logDefinition() (list string) {
	for _, c := range s.logColumns {
		list += ", " + c.Name + " " + c.Type + " NULL"
	}
	return list
}

// logInsert returns the start of a statement that adds a table's keys to the log.
func (t *Table) logInsert(log string, mysql bool) (into, first string) {
	if mysql { // AUTO_INCREMENT would make writers wait for each other's INSERT ... SELECT
		return "INSERT INTO " + log + " (seq, tbl, " + strings.Join(names(t.logged), ", ") + ")", fmt.Sprint("UUID_SHORT(), ", t.Number)
	}
	return "INSERT INTO " + log + " (tbl, " + strings.Join(names(t.logged), ", ") + ")", fmt.Sprint(t.Number)
}

// parentsFirst returns some tables, each after those that it refers to.
func (s *Schema) parentsFirst(tables []string) (ordered []string) {
	seen := map[string]bool{}
	var visit func(string)
	visit = func(table string) {
		if seen[table] {
			return
		}
		seen[table] = true
		for _, k := range s.ForeignKeys {
			if k.Child == table {
				visit(k.Parent)
			}
		}
		if slices.Contains(tables, table) {
			ordered = append(ordered, table)
		}
	}
	for _, table := range tables {
		visit(table)
	}
	return ordered
}
