package session

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A column is added in one shard after another, and meanwhile a * gives more columns in some than in others. The answer is then the
// one from before the change: that of the shard with the fewest.

// CompareColumns refuses the last of some replies if its rows cannot be put together with those of the others.
func (c *Statement) CompareColumns(replies []Reply) error {
	last := replies[len(replies)-1]
	for _, other := range slices.Backward(replies[:len(replies)-1]) {
		few, many := other.Answer.Columns, last.Answer.Columns
		if slices.EqualFunc(few, many, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) {
			return nil // that one has been compared with the rest
		} else if len(few) > len(many) {
			few, many = many, few
		}
		// A NATURAL JOIN may have joined by the new column.
		if positionsIn(ColumnTypes(many).Columns(), ColumnTypes(few).Columns()) == nil || c.hasWord("natural") {
			return c.differentColumns(other, last)
		}
	}
	return nil
}

func (c *Statement) differentColumns(a, b Reply) error {
	return fmt.Errorf("%w for the table %s: databases %s and %s have different columns, or have them in a different order. "+
		"Name the columns in the statement, or make the tables the same: gormflake verify shows how they differ",
		plan.ErrCannotMerge, c.Plan.Table.Name, a.Database.Name, b.Database.Name)
}

func (c *Statement) hasWord(words ...string) bool {
	return slices.ContainsFunc(words, sqlparse.Tokens(c.Plan.Statement.Dialect, c.Plan.Statement.Text).Has)
}

// positionsIn returns where a list has some names, in their order. It returns nil if it lacks one, or if a repeated name leaves a choice.
func positionsIn(list, names []string) (positions []int) {
	for at, name := range list {
		if len(positions) < len(names) && name == names[len(positions)] {
			positions = append(positions, at)
		}
	}
	if len(positions) < len(names) {
		return nil
	}
	end := len(list)
	for i, at := range slices.Backward(positions) {
		if slices.Contains(list[at+1:end], names[i]) {
			return nil
		}
		end = at
	}
	return positions
}

// DropAddedColumns leaves replies that have been compared with only the columns that all of them have.
func (c *Statement) DropAddedColumns(replies []Reply) {
	if len(replies) < 2 {
		return
	}
	fewest := slices.MinFunc(replies, func(a, b Reply) int { return len(a.Answer.Columns) - len(b.Answer.Columns) })
	for i, r := range replies {
		if len(r.Answer.Columns) == len(fewest.Answer.Columns) {
			continue
		}
		kept := positionsIn(ColumnTypes(r.Answer.Columns).Columns(), ColumnTypes(fewest.Answer.Columns).Columns())
		replies[i].Answer.Columns, _ = pick(r.Answer.Columns, kept)
		for n, row := range r.Answer.Rows {
			r.Answer.Rows[n], _ = pick(row, kept)
		}
		if r.Cursor != nil {
			r.Cursor.Columns, r.Cursor.narrow = replies[i].Answer.Columns, narrower(kept, c.hasWord("distinct", "distinctrow"), c.differentColumns(fewest, r))
		}
	}
}

// narrower returns a function that keeps some columns of a cursor's rows. Rows that are to be distinct may be so by the other columns
// alone, so they are refused unless they all agree in those.
func narrower(kept []int, distinct bool, refusal error) func([][]any) error {
	var first []any
	return func(rows [][]any) error {
		for n, row := range rows {
			var dropped []any
			if rows[n], dropped = pick(row, kept); first == nil {
				first = dropped
			} else if distinct && !reflect.DeepEqual(dropped, first) {
				return refusal
			}
		}
		return nil
	}
}

// pick parts the items at some rising positions from the rest.
func pick[T any](items []T, positions []int) (picked, rest []T) {
	picked = make([]T, 0, len(positions))
	for at, item := range items {
		if len(picked) < len(positions) && at == positions[len(picked)] {
			picked = append(picked, item)
		} else {
			rest = append(rest, item)
		}
	}
	return picked, rest
}
