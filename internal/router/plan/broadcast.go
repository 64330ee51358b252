package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Every database has all of a broadcast table, so a statement can read one wherever it runs. A write runs at home, and the router then
// copies its rows.

// broadcast returns the table of a name that is a broadcast one's, or nil.
func (p *Plan) broadcast(name sqlparse.TableName) *placement.Table {
	if t, match := p.find(name); match == placement.Broadcast {
		return t
	}
	return nil
}

// written returns the tables that an INSERT, an UPDATE or a DELETE may change.
func (p *Plan) written() (names []sqlparse.TableName) {
	var sources []*sqlparse.Source
	aliases := map[string]bool{}
	switch s := p.Statement.Body.(type) {
	case *sqlparse.Insert:
		return []sqlparse.TableName{s.Table}
	case *sqlparse.Update:
		sources = s.Sources
		for _, a := range s.Set {
			aliases[a.Table] = true
		}
	case *sqlparse.Delete:
		sources = s.Sources
		for _, target := range s.Targets {
			aliases[target] = true
		}
	}
	for _, s := range sqlparse.Flatten(sources) {
		if !p.server.writesJoinedTables || len(aliases) == 0 {
			return []sqlparse.TableName{s.Table}
		}
		if aliases[s.Alias] || aliases[""] {
			names = append(names, s.Table)
		}
	}
	return names
}

// planCopies finds the broadcast tables that a statement writes.
func (p *Plan) planCopies() error {
	names := p.written()
	for _, name := range names {
		p.Copies = appendNew(p.Copies, p.broadcast(name))
	}
	if p.Copies != nil && p.Table != nil {
		why := "it also uses the sharded table " + p.Table.Name + ": read what it needs from there first"
		if len(names) > 1 {
			why = "it may set that table's columns beside those of " + p.Table.Name + ": write one table at a time, and put its name before each column"
		}
		return cannotCopy(p.Copies[0], why)
	}
	return nil
}

func cannotCopy(t *placement.Table, why string) error {
	return fmt.Errorf("%w: %s is a broadcast table, whose copies have to get the same rows, and %s", ErrCannotEnforce, t.Name, why)
}

// A Change is what is known of the rows of a broadcast table that a statement writes.
type Change struct {
	// Keys are the values that the rows' integer key can have, or nil for any.
	Keys []int64
	// Inserts is true if each of those keys should have a row afterwards, and Skips if nothing is written where it has one already.
	Inserts, Skips bool
	// Deletes is true if rows may be gone, and DeletesKeys if the statement asks for nothing but that the rows with those keys go.
	Deletes, DeletesKeys bool
}

// ChangeTo returns the statement's Change to a table. The key is its integer primary key, or "" if it has another kind.
func (p *Plan) ChangeTo(key string, args []any) (c Change) {
	isKey := func(name string) bool {
		return key != "" && (strings.EqualFold(name, key) || p.server.isRowID(name))
	}
	var values []*sqlparse.Expr
	switch s := p.Statement.Body.(type) {
	case *sqlparse.Insert:
		c.Inserts, c.Skips = true, doesNothing(s)
		at := slices.IndexFunc(s.Columns, isKey)
		for _, row := range s.Rows {
			if at < 0 || at >= len(row.Args) || s.Upsert && !c.Skips { // that may meet a row with another key
				return c
			}
			values = append(values, row.Args[at])
		}
	case *sqlparse.Update:
		if !slices.ContainsFunc(s.Set, func(a sqlparse.Assignment) bool { return isKey(a.Column) }) {
			values = keyValues(s.Sources, s.Where, isKey)
		}
	case *sqlparse.Delete:
		c.Deletes, values = true, keyValues(s.Sources, s.Where, isKey)
		c.DeletesKeys = values != nil && len(conjuncts(s.Where)) == 1 && s.Limit == nil
	}
	for _, e := range values {
		o := p.valueOf(e).In(args)
		if !o.Known {
			c.Keys, c.DeletesKeys = nil, false
			break
		}
		c.Keys = append(c.Keys, o.ID.Int64())
	}
	c.Keys = slices.Compact(slices.Sorted(slices.Values(c.Keys)))
	return c
}

// keyValues returns those to which a condition limits the key of a statement's one table.
func keyValues(sources []*sqlparse.Source, where *sqlparse.Expr, isKey func(string) bool) []*sqlparse.Expr {
	for _, e := range conjuncts(where) {
		if len(sqlparse.Flatten(sources)) == 1 && (e.Kind == sqlparse.Equal || e.Kind == sqlparse.In) && e.Args[0].Kind == sqlparse.Column && isKey(e.Args[0].Name) {
			return e.Args[1:]
		}
	}
	return nil
}
