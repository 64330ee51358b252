package cells

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// RowNumber is the column of a table that counts its rows from 1.
const RowNumber = "gormflake_row"

// A Column is one of a table that is sent to a database.
type Column struct {
	Name string
	Type Type
	// Computed is true if formulas use it. Otherwise it is only put in order.
	Computed bool
	Use      plan.Use
	// Scale is the digits after the point of a decimal or a time, which a NULL has too.
	Scale int64
	Like  plan.Fragment
	Cells []Cell
}

// Size returns more than the bytes that a cell takes in a table.
func (c Cell) Size() int {
	size := 32
	for _, column := range c {
		switch v := column.(type) {
		case string:
			size += 2 * len(v)
		case []byte:
			size += 2 * len(v)
		}
	}
	return size
}

// Table returns an entry for a FROM clause that has some rows of the columns, with the types and collations that they had, or why
// they cannot be sent. They travel as one argument, in JSON.
func Table(p *plan.Plan, columns []Column, rows []int) (plan.Fragment, error) {
	d := p.Statement.Dialect
	all := make([][]any, len(rows))
	for i, row := range rows {
		all[i] = make([]any, len(columns))
		for at, c := range columns {
			if c.Cells[row][0] == nil {
				continue
			}
			var err error
			if all[i][at], err = encode(d, c, c.Cells[row]); err != nil {
				return nil, err
			}
		}
	}
	encoded, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	if d == db.MySQL {
		return mysqlTable(columns, all, string(encoded))
	}
	argument, list := plan.Argument(string(encoded)), ""
	if d == db.Postgres {
		for at, c := range columns {
			list += ", " + readPostgres(c, at) + " AS " + c.Name
		}
		from := argument.In(" FROM json_array_elements(CAST(CAST({} AS text) AS json)) WITH ORDINALITY j(r, n)) gormflake_values")
		return append(plan.SQL("(SELECT n AS "+RowNumber+list), from...), nil
	}
	// On SQLite, a branch with no rows gives the columns their collations.
	likes := []plan.Fragment{plan.SQL("0 AS " + RowNumber)}
	for at, c := range columns {
		list += fmt.Sprintf(", json_extract(value, '$[%d]')", at)
		likes = append(likes, c.Like.In("+({}) AS "+c.Name))
	}
	empty := p.OverNoRows(plan.Join(likes)).In("(SELECT * FROM ({}) WHERE 0")
	return slices.Concat(empty, plan.SQL(" UNION ALL SELECT key + 1"+list), argument.In(" FROM json_each({}))")), nil
}

// exactColumn returns the column of a cell that says it exactly.
func exactColumn(c Cell) any { return c[min(1, len(c)-1)] }

// encode returns a cell as it stands in the JSON.
func encode(d db.Dialect, column Column, c Cell) (any, error) {
	if d == db.MySQL {
		return encodeMySQL(column, c)
	}
	switch v := exactColumn(c).(type) {
	case float64:
		if d != db.SQLite {
			return strconv.FormatFloat(v, 'g', -1, 64), nil
		}
		if math.IsInf(v, 0) {
			return json.RawMessage(strings.Replace(strings.TrimPrefix(fmt.Sprint(v), "+"), "Inf", "9e999", 1)), nil
		}
		return json.RawMessage(strconv.FormatFloat(v, 'e', -1, 64)), nil
	case []byte:
		if d == db.SQLite {
			return nil, errors.New("it computes with a BLOB: use its hex()")
		}
		return string(v), nil
	case string:
		if !utf8.ValidString(v) || strings.Contains(v, "\x00") {
			return nil, errors.New("it sorts or groups by text that is not valid UTF-8, or has a zero byte: use its hex()")
		}
		return v, nil
	default:
		if d == db.SQLite {
			return v, nil
		}
		return fmt.Sprint(v), nil
	}
}

// readPostgres returns the SQL for a column's values. Even a NULL's cell has the type and the collation.
func readPostgres(c Column, at int) string {
	name, collation := c.Type.Name, ""
	if example := c.Cells[0]; len(example) > 1 {
		name, collation = text(example[2]), text(example[3])
	}
	read := fmt.Sprintf("CAST(r ->> %d AS %s)", at, name)
	if collation != "" && collation != `"default"` {
		read += " COLLATE " + collation
	}
	return read
}
