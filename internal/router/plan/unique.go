package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Claim is what a statement writes to one unique index that holds across databases.
type Claim struct {
	Index *placement.Unique
	// Rows has a cell for each of the index's Columns, and then of its Nulls. An UPDATE has one row.
	Rows [][]Cell
	// Skips is true if a row whose value is taken is passed over, and no error.
	Skips bool
	// Overwrites is true if an upsert gives the value to a stored row that it meets.
	Overwrites bool
}

// A Cell is what a statement puts in one column.
type Cell struct {
	// Kept is true if an UPDATE leaves the column as it is.
	Kept bool
	// Value gives the same in any database. It is nil for NULL, and for a column of which only that counts.
	Value Fragment

	null bool
	// argument is the one that makes it NULL by being NULL, counted from 1.
	argument int
}

// isNull reports whether the statement makes the cell NULL.
func (c Cell) isNull(args []any) bool {
	if c.argument == 0 {
		return c.null
	}
	v := driverValue(args[c.argument-1])
	return !v.IsValid() || v.Kind() == reflect.Slice && v.IsNil()
}

// Stored returns a cell that has been read from a row as a literal.
func Stored(literal string) Cell { return Cell{Value: SQL(literal), null: literal == "NULL"} }

// A Tuple has a value for each of an index's columns.
type Tuple []Fragment

// Tuple returns the value that a row of cells has in the index. It is false if they keep the row out of it, whatever the kept ones are.
func (c *Claim) Tuple(cells []Cell, args []any) (tuple Tuple, indexed bool) {
	for i, cell := range cells {
		isPart := i < len(c.Index.Columns)
		if !cell.Kept && cell.isNull(args) == isPart {
			return nil, false
		} else if isPart {
			tuple = append(tuple, cell.Value)
		}
	}
	return tuple, true
}

// Unknowable returns the refusal of a statement whose effect on an index cannot be known before it runs.
func Unknowable(u *placement.Unique, why string) error {
	return fmt.Errorf("%w: %s is unique, and the router has to know each new value before it is written, but %s", ErrCannotEnforce, u, why)
}

// planClaims finds what an INSERT or an UPDATE writes to such indexes.
func (p *Plan) planClaims() (err error) {
	var written []*placement.Table
	for _, name := range p.written() {
		written = appendNew(written, p.sharded(name))
	}
	for _, t := range written {
		for _, u := range p.Tables.Global(t) {
			before := len(p.Claims)
			switch body := p.Statement.Body.(type) {
			case *sqlparse.Insert:
				err = p.claimInserted(u, body)
				if u.Claims == "" {
					p.local = append(p.local, Claim{Index: u, Skips: skipsOn(u, body)})
				}
			case *sqlparse.Update:
				err = p.claimUpdated(u, body)
			}
			if u.Claims == "" {
				p.Claims, p.Unclaimable = append([]Claim(nil), p.Claims[:before]...), cmp.Or(p.Unclaimable, err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) claimInserted(u *placement.Unique, s *sqlparse.Insert) error {
	if s.Query != nil {
		return Unknowable(u, "the rows come from a query: read them, and insert them with VALUES")
	}
	claim := Claim{Index: u, Rows: make([][]Cell, len(s.Rows)), Skips: skipsOn(u, s)}
	updated := 0
	for i, column := range u.Parts() {
		at := slices.IndexFunc(s.Columns, func(name string) bool { return strings.EqualFold(name, column.Name) })
		for n, row := range s.Rows {
			if len(row.Args) != len(s.Columns) {
				return Unknowable(u, columnsUnnamed)
			}
			var value *sqlparse.Expr
			if at >= 0 {
				value = row.Args[at]
			}
			cell, err := p.cellOf(u, i, value)
			if err != nil {
				return err
			}
			claim.Rows[n] = append(claim.Rows[n], cell)
		}
		for _, a := range s.Updates {
			switch {
			case !strings.EqualFold(a.Column, column.Name) || isUnchanged(a, s.Table.Name):
			case !keepsValue(a, s):
				return Unknowable(u, "the upsert gives a stored row's "+column.Name+" another value than that of the new row")
			default:
				updated |= 1 << i
			}
		}
	}
	if updated != 0 && updated != 1<<len(u.Parts())-1 {
		return Unknowable(u, "the upsert updates only some of the index's columns: update all, or none")
	}
	claim.Overwrites = updated != 0
	p.Claims = append(p.Claims, claim)
	return nil
}

// isUnchanged reports whether an assignment gives a column of a table the value that it has. IF(x, column, column) does, and is how
// the plugin makes a MySQL upsert fail on a repeated ID.
func isUnchanged(a sqlparse.Assignment, table string) bool {
	isColumn := func(e *sqlparse.Expr) bool {
		return e != nil && e.Kind == sqlparse.Column && e.Name == a.Column && (e.Table == "" || e.Table == table)
	}
	if e := a.Value; e != nil && e.Kind == sqlparse.Call && e.Table == "" && e.Name == "if" && len(e.Args) == 3 {
		return isColumn(e.Args[1]) && isColumn(e.Args[2])
	}
	return isColumn(a.Value)
}

// doesNothing reports whether an INSERT only passes over the rows that meet stored ones.
func doesNothing(s *sqlparse.Insert) bool {
	return s.Upsert && !s.Replaces && !slices.ContainsFunc(s.Updates, func(a sqlparse.Assignment) bool { return !isUnchanged(a, s.Table.Name) })
}

func skipsOn(u *placement.Unique, s *sqlparse.Insert) bool {
	if s.Constraint != "" {
		return doesNothing(s) && strings.EqualFold(s.Constraint, u.Index)
	}
	return doesNothing(s) && (s.Targets == nil || slices.ContainsFunc(s.Targets, u.IsOn))
}

// MeetsBy reports whether an INSERT of known rows is an upsert that meets a stored row by a unique index on one column.
func (p *Plan) MeetsBy(column string) bool {
	s := p.Statement.Body.(*sqlparse.Insert)
	isTarget := func(target []string) bool { return len(target) == 1 && strings.EqualFold(target[0], column) }
	return len(p.Rows) == len(s.Rows) && s.Upsert && !s.Replaces && s.Constraint == "" && (s.Targets == nil || slices.ContainsFunc(s.Targets, isTarget))
}

func (p *Plan) claimUpdated(u *placement.Unique, s *sqlparse.Update) error {
	sources := sqlparse.Flatten(s.Sources)
	cells := make([]Cell, len(u.Parts()))
	for i, column := range u.Parts() {
		cells[i].Kept = true
		for _, a := range s.Set {
			if !strings.EqualFold(a.Column, column.Name) || len(sources) == 1 && isUnchanged(a, sources[0].Alias) {
				continue
			}
			if a.Value == nil {
				return Unknowable(u, "the statement sets "+column.Name+" as part of a row or an array")
			}
			var err error
			if cells[i], err = p.cellOf(u, i, a.Value); err != nil {
				return err
			}
		}
	}
	claim := Claim{Index: u, Rows: [][]Cell{cells}}
	if !slices.ContainsFunc(cells, func(c Cell) bool { return !c.Kept }) {
		return nil
	}
	if !slices.ContainsFunc(cells, func(c Cell) bool { return c.argument != 0 }) { // the text alone says whether the rows leave the index
		if _, indexed := claim.Tuple(cells, nil); !indexed {
			return nil
		}
	}
	switch {
	case len(sources) > 1 || p.Statement.With != nil:
		return Unknowable(u, "the statement sets it through a join or a WITH: select the IDs first, and then update by those")
	case s.Modified:
		return Unknowable(u, "the statement passes over a duplicate, or replaces it")
	}
	p.Claims = append(p.Claims, claim)
	return nil
}

// cellOf reads the value for one of an index's parts, which is nil if the statement leaves the column out.
func (p *Plan) cellOf(u *placement.Unique, at int, e *sqlparse.Expr) (Cell, error) {
	column := u.Parts()[at]
	if e == nil || p.isWord(e, "default") {
		if !column.Nullable || column.Defaulted {
			return Cell{}, Unknowable(u, "the statement leaves "+column.Name+" to the column's default: give it a value")
		}
		return Cell{null: true}, nil
	}
	if cell, fixed := p.constantCell(e); fixed {
		return cell, nil
	}
	isClock := p.isWord(e, "current_timestamp") || e.Kind == sqlparse.Call && slices.Contains([]string{"now", "current_timestamp"}, e.Name)
	if at >= len(u.Columns) && isClock {
		return Cell{}, nil
	}
	return Cell{}, Unknowable(u, "the database would compute "+column.Name+": compute it in the application, and pass it as an argument")
}

func (p *Plan) isWord(e *sqlparse.Expr, word string) bool {
	return e.Kind == sqlparse.Column && strings.EqualFold(p.text(e.Span), word)
}

// constantCell reads an expression that has the same value in any database and at any time: an argument or a constant, perhaps with a cast or
// a change of case around it.
func (p *Plan) constantCell(e *sqlparse.Expr) (cell Cell, ok bool) {
	cell.Value = part(e.Span)
	for p.isWrapper(e) {
		e = e.Args[0]
	}
	switch text := p.text(e.Span); {
	case e.Kind == sqlparse.Argument:
		cell.argument = p.Statement.Marks[e.Mark].Argument + 1
	case e.Kind == sqlparse.Null:
		return Cell{null: true}, true
	case e.Kind == sqlparse.Text, e.Kind == sqlparse.Number, p.isWord(e, "true"), p.isWord(e, "false"):
	case e.Kind == sqlparse.Opaque && e.Args == nil && strings.HasSuffix(text, "'") && text[0] != '@': // a string with its type before it
	default:
		return Cell{}, false
	}
	return cell, true
}

// isWrapper reports whether an expression depends on its one operand alone, and is NULL only if that is.
func (p *Plan) isWrapper(e *sqlparse.Expr) bool {
	if len(e.Args) != 1 {
		return false
	}
	before := strings.Trim(p.text(sqlparse.Span{Start: e.Start, End: e.Args[0].Start}), "( ")
	after := strings.Trim(p.text(sqlparse.Span{Start: e.Args[0].End, End: e.End}), ") ")
	switch e.Kind {
	case sqlparse.Integer:
		return true
	case sqlparse.Call:
		return after == "" && slices.Contains([]string{"lower", "upper", "trim"}, strings.ToLower(before))
	case sqlparse.Opaque:
		return before == "" && strings.HasPrefix(after, "::") || before == "-" && after == ""
	}
	return false
}
