package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Schema is a database as a move sees it.
type Schema struct {
	// Name is that by which statements can qualify its tables.
	Name string
	// Tables are the sharded ones, in the order of their names on record.
	Tables []*Table
	// Others are the application's other tables.
	Others []string
	// Copied are those of the Others that are broadcast, and Lacking the broadcast tables that it should have and has not.
	Copied, Lacking []string
	// ForeignKeys are those of all its tables, and those of other schemas that refer to them.
	ForeignKeys []schema.ForeignKey
	Programs    []schema.Program
	// Concerns are what only this kind of database has to tell the operator.
	Concerns []Concern

	// Log is where the keys of the sharded tables' changed rows go.
	Log rowcopy.Log

	hasMarks bool
	// parents has that of each partition. It and the inventory are PostgreSQL's.
	parents   map[string]string
	inventory *inventory
}

// A Concern is something that a move cannot carry, or that it changes. Its texts are those of a finding of the plan.
type Concern struct {
	Kind, Name, Problem, Remedy string
	Weight                      Weight
}

// A Weight says what a concern does to a move.
type Weight int

const (
	// Blocks stops the move.
	Blocks Weight = iota
	// BlocksUnlessAccepted stops it until the operator accepts the concern by its name.
	BlocksUnlessAccepted
	// Informs is for what changes no answer, and loses nothing.
	Informs
)

// caution notes something about the whole database that does not stop a move.
func (s *Schema) caution(problem string) {
	s.Concerns = append(s.Concerns, Concern{Kind: "caution", Problem: problem, Weight: Informs})
}

// A Table is a sharded table.
type Table struct {
	// Switched is true if a migration has put up its fence, so that its counter is no longer in use.
	Switched bool
	// Its name is as the database spells it. Its key is a unique one if there is any, or else the shard key.
	rowcopy.Table
	Placement placement.Table
	// Number stands for it in the log.
	Number  int
	Indexes []schema.Index
	Bytes   int64
	// Obstacles say why it cannot be moved.
	Obstacles []string

	// Unique and Indexed say what its key is.
	Unique, Indexed bool
}

// Table returns the sharded table of this name or with this partition, or nil.
func (s *Schema) Table(name string) *Table {
	name = s.root(name)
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

// Placement returns that of one of its tables, or nil for one that only the home database has.
func (s *Schema) Placement(name string) *placement.Table {
	if t := s.Table(name); t != nil {
		return &t.Placement
	} else if slices.Contains(s.Copied, s.root(name)) {
		return &placement.Table{Name: s.root(name), Broadcast: true}
	}
	return nil
}

// Made returns the tables that a target gets.
func (s *Schema) Made() []string { return slices.Concat(s.Copied, s.Names()) }

// leftOut returns the foreign keys that a target does not get, which includes some of the copied tables' own.
func (s *Schema) leftOut(omit []schema.ForeignKey) []schema.ForeignKey {
	return slices.DeleteFunc(slices.Clone(s.ForeignKeys), func(k schema.ForeignKey) bool {
		return !k.In(omit) && (!slices.Contains(s.Copied, s.root(k.Child)) || slices.Contains(s.Copied, s.root(k.Parent)))
	})
}

// marks returns the steps for the table by which unique indexes hold across databases. One can be turned on during a move.
func (s *Schema) marks(d db.Dialect) []Step {
	steps := []Step{{Name: "table " + placement.MarksTable, Undo: "DROP TABLE IF EXISTS " + placement.MarksTable, Varies: true}}
	if s.hasMarks {
		steps = append(steps, Step{Name: steps[0].Name, Do: []string{placement.CreateMarks(d)}, Late: true, Varies: true})
	}
	return steps
}

// newSchema sorts a database's tables into the sharded ones and the rest.
func newSchema(name string, present []string, recorded []placement.Table) *Schema {
	s := &Schema{Name: name, hasMarks: slices.Contains(present, placement.MarksTable)}
	find := func(name string) int {
		if at := slices.Index(present, name); at >= 0 {
			return at
		}
		return slices.IndexFunc(present, func(other string) bool { return strings.EqualFold(other, name) })
	}
	for _, placement := range recorded {
		if at := find(placement.Name); placement.Broadcast && at >= 0 {
			s.Copied = append(s.Copied, present[at])
			continue
		} else if placement.Broadcast {
			s.Lacking = append(s.Lacking, placement.Name)
			continue
		}
		t := &Table{Table: rowcopy.Table{Name: placement.Name}, Placement: placement, Number: len(s.Tables)}
		if prefix, bare, qualified := strings.Cut(t.Name, "."); qualified {
			t.Name = bare
			t.addObstacle("it is on record with the schema %s, and a move takes only tables that are named without one", prefix)
		}
		if at := find(t.Name); at < 0 {
			t.addObstacle("it is on record, and the database has no such table. Create it, or drop it through the router")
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

func (t *Table) addObstacle(format string, args ...any) {
	t.Obstacles = append(t.Obstacles, fmt.Sprintf(format, args...))
}

const inherits = "it has inheritance, or a partition that is a foreign table or in another schema, which a move cannot reproduce"

// checkStorage notes why a table that is stored so cannot be moved.
func (t *Table) checkStorage(stored schema.Storage) {
	for _, obstacle := range []struct {
		applies bool
		text    string
	}{
		{stored.Versioned, "it is system-versioned, and its history cannot be copied"},
		{!stored.Versioned && stored.Engine != "" && !stored.InnoDB, "its engine is " + stored.Engine + ", and only InnoDB commits a write and its log entry together"},
		{stored.Inherited, inherits},
		{stored.HasRule, "it has a rule, which a move cannot reproduce"},
		{stored.HasReplicaTrigger, "it has a trigger that is enabled for replicas, which would fire again for each copied row"},
		{stored.Virtual, "it is a virtual table"},
	} {
		if obstacle.applies {
			t.addObstacle("%s", obstacle.text)
		}
	}
}

// describe reads a database as a move sees it.
func (l Link) describe(ctx context.Context, name string, recorded []placement.Table) (*Schema, error) {
	tables, err := schema.Tables(ctx, l.Conn, l.Dialect)
	if err != nil {
		return nil, err
	}
	var present []string
	for _, found := range tables {
		present = append(present, found.Table)
	}
	s := newSchema(name, present, recorded)
	s.notePartitions(tables)
	for _, found := range tables {
		if t := s.Table(found.Table); t != nil {
			t.Bytes += found.Bytes
			t.checkStorage(found.Storage)
		} else if s.Placement(found.Table) != nil && found.Inherited {
			s.concern(Blocks, "table", found.Table, inherits, "Change that first")
		}
	}
	if s.Programs, err = schema.Programs(ctx, l.Conn, l.Dialect); err != nil {
		return nil, err
	}
	for _, p := range s.Programs {
		if t := s.Table(p.Table); t != nil && strings.HasPrefix(p.Name, handover.FencePrefix) {
			t.Switched = true
		}
	}
	// The move's own are left out, and so is a migration's fence, which the router makes needless.
	s.Programs = slices.DeleteFunc(s.Programs, func(p schema.Program) bool { return isOwn(p.Name) && p.Bound == nil || isOwn(p.Table) })
	return s, l.readTables(ctx, s)
}

// readTables reads the sharded tables and all foreign keys.
func (l Link) readTables(ctx context.Context, s *Schema) error {
	s.Log = rowcopy.Log{Dialect: l.Dialect, Name: LogTable}
	for _, t := range s.Tables {
		found, err := schema.ReadTable(ctx, l.Conn, l.Dialect, t.Name)
		if err != nil {
			return err
		}
		t.Dialect, t.Columns, t.Indexes = l.Dialect, rowcopy.NewColumns(l.Dialect, found.Columns), found.Indexes
		if len(t.Columns) > 0 {
			t.chooseKey()
		}
		s.Log.Add(&t.Table)
	}
	keys, err := schema.ForeignKeys(ctx, l.Conn, l.Dialect)
	s.ForeignKeys = slices.DeleteFunc(keys, func(k schema.ForeignKey) bool { return isOwn(k.Child) })
	return err
}

// RetiredKeys returns the foreign keys from renamed tables to others. The old rows would keep their parents from being deleted.
func (l Link) RetiredKeys(ctx context.Context) ([]schema.ForeignKey, error) {
	keys, err := schema.ForeignKeys(ctx, l.Conn, l.Dialect)
	return slices.DeleteFunc(keys, func(k schema.ForeignKey) bool {
		return !strings.HasPrefix(k.Child, retiredPrefix) || strings.HasPrefix(k.Parent, retiredPrefix)
	}), err
}

func (t *Table) chooseKey() {
	t.Key = t.Named(t.Placement.Key.Name)
	for _, index := range t.Indexes {
		columns := t.Named(index.Columns...)
		// A deferred key cannot tell a copy of a row that is there already.
		identifies := index.Unique && !index.Partial && !index.Deferred && columns != nil &&
			!slices.ContainsFunc(columns, func(c rowcopy.Column) bool { return c.Nullable || c.Generated })
		if identifies && (index.Primary || !t.Unique) {
			t.Key, t.Unique, t.Indexed = columns, true, true
		}
		t.Indexed = t.Indexed || !index.Partial && t.Placement.Key.Is(index.Columns[0])
	}
	if t.Key == nil {
		t.addObstacle("it lacks the column %s, by which the record places its rows", t.Placement.Key.Name)
	}
}

// parentsFirst returns some tables, each after those that it refers to.
func (s *Schema) parentsFirst(tables []string) []string {
	parents := map[string][]string{}
	for _, k := range s.ForeignKeys {
		parents[k.Child] = append(parents[k.Child], k.Parent)
	}
	return schema.ParentsFirst(tables, parents)
}

// NoSlot is the slot of a row that has no valid key.
const NoSlot = -1

// Labels has a database group the rows by their slots, and report the IDs that are not in their rows' slots.
func (t *Table) Labels() rowcopy.Labels {
	labels := rowcopy.Labels{Group: t.Placement.IfMalformed(t.Dialect, "-1", "COALESCE("+t.Placement.Slot(t.Dialect)+", -1)")}
	if t.Placement.HasID() {
		labels.ID = t.Placement.StrayID(t.Dialect)
	}
	return labels
}

// InSlots returns the condition that a row is in one of some slots.
func (t *Table) InSlots(slots placement.Slots) string {
	return t.Placement.Slot(t.Dialect) + " IN " + slots.List()
}
