package cells

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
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
	// Scale is a decimal's digits after the point, which a NULL has too.
	Scale int64
	Like  plan.Fragment
	Cells []Cell
}

// maxWidth is the room that MySQL has for all the values of one row.
const maxWidth = 60_000

// Table returns an entry for a FROM clause that has some values, with the types and collations that they had, or why they cannot
// be sent. They travel as one argument, in JSON.
func Table(p *plan.Plan, rows int, columns []Column) (plan.Fragment, error) {
	d := p.Statement.Dialect
	var list, declared string // the select list, and MySQL's columns of the JSON
	likes := []plan.Fragment{plan.SQL("0 AS " + RowNumber)}
	all, total := make([][]any, rows), 0
	for i := range all {
		all[i] = make([]any, len(columns))
	}
	for at, c := range columns {
		width, example := 1, Cell(nil)
		for i, cell := range c.Cells {
			if cell[0] == nil {
				continue
			}
			value, err := encode(d, c.Type, cell)
			if err != nil {
				return nil, err
			}
			if written, _ := value.(string); example == nil || scale(written) > scale(text(exactColumn(example))) {
				example = cell
			}
			all[i][at], width = value, max(width, len(fmt.Sprint(value)))
		}
		value, err := read(d, c, example, at)
		total += width
		if err == nil && total > maxWidth && d == db.MySQL {
			err = fmt.Errorf("the values that it groups or computes by are longer than %d bytes", maxWidth/2)
		}
		if err != nil {
			return nil, err
		}
		list += ", " + value + " AS " + c.Name
		declared += fmt.Sprintf(", c%d VARCHAR(%d) CHARACTER SET ascii PATH '$[%[1]d]'", at, width)
		likes = append(likes, c.Like.In("+({}) AS "+c.Name))
	}
	encoded, err := json.Marshal(all)
	argument := plan.Argument(string(encoded))
	switch numbered := plan.SQL("(SELECT n AS " + RowNumber + list); d {
	case db.MySQL:
		return append(numbered, argument.In(" FROM JSON_TABLE({}, '$[*]' COLUMNS (n FOR ORDINALITY"+declared+")) j) gormflake_values")...), err
	case db.Postgres:
		return append(numbered, argument.In(" FROM json_array_elements(CAST(CAST({} AS text) AS json)) WITH ORDINALITY j(r, n)) gormflake_values")...), err
	}
	// On SQLite, a branch with no rows gives the columns their collations.
	empty := p.OverNoRows(plan.Join(likes)).In("(SELECT * FROM ({}) WHERE 0")
	return slices.Concat(empty, plan.SQL(" UNION ALL SELECT key + 1"+list), argument.In(" FROM json_each({}))")), err
}

// exactColumn returns the column of a cell that says it exactly.
func exactColumn(c Cell) any { return c[min(1, len(c)-1)] }

// encode returns a cell as it stands in the JSON.
func encode(d db.Dialect, typ Type, c Cell) (any, error) {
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
			return nil, errors.New("it computes with a BLOB")
		} else if typ.Form == Bytes && d == db.MySQL {
			return hex.EncodeToString(v), nil
		}
		return string(v), nil
	case string:
		if !utf8.ValidString(v) || strings.Contains(v, "\x00") {
			return nil, errors.New("it sorts or groups by text that is not valid UTF-8, or has a zero byte")
		}
		return v, nil
	default:
		if d == db.SQLite {
			return v, nil
		}
		return fmt.Sprint(v), nil
	}
}

var (
	mysqlCollation = regexp.MustCompile(`^(\w+) (\w+) (\d)$`)
	uuid           = regexp.MustCompile(`^[0-9a-f]{8}-`)
)

// read returns the SQL for a column's values, of which there is an example unless all are NULL.
func read(d db.Dialect, c Column, example Cell, at int) (string, error) {
	switch d {
	case db.SQLite:
		return fmt.Sprintf("json_extract(value, '$[%d]')", at), nil
	case db.Postgres:
		name, collation := cmp.Or(c.Type.Name, "text"), ""
		if len(example) > 1 {
			name, collation = text(example[2]), text(example[3])
		} else if _, isOID := strconv.Atoi(name); isOID == nil {
			name = "text"
		}
		read := fmt.Sprintf("CAST(r ->> %d AS %s)", at, name)
		if collation != "" && collation != `"default"` {
			read += " COLLATE " + collation
		}
		return read, nil
	}
	return readMySQL(c, example, fmt.Sprint("c", at))
}

func readMySQL(c Column, example Cell, column string) (string, error) {
	typ := c.Type
	if example == nil {
		example = Cell{nil, nil, "utf8mb4 utf8mb4_bin 2"}
	}
	digits := scale(text(exactColumn(example)))
	if typ.Name == "DECIMAL" {
		digits = max(int(c.Scale), scale(text(example[0])))
	}
	decimal := fmt.Sprintf("CAST(%s AS DECIMAL(65, %d))", column, digits)
	switch name := typ.Name; {
	case typ.Form == Ranked:
		parts := mysqlCollation.FindStringSubmatch(text(example[2]))
		if parts == nil {
			return "", fmt.Errorf("its text has the unknown collation %q", text(example[2]))
		}
		// MariaDB's UUID and INET6 pose as text that is made from a number.
		if written := text(example[0]); parts[3] == "5" && uuid.MatchString(written) {
			if len(text(example[1])) > 32 { // its text, and not its 16 bytes
				return "CAST(CONVERT(UNHEX(" + column + ") USING ascii) AS UUID)", nil
			}
			return "CAST(UNHEX(" + column + ") AS UUID)", nil
		} else if parts[3] == "5" && name == "CHAR" {
			return "", errors.New("it sorts or groups by a type that the router does not know, such as INET6")
		}
		return fmt.Sprintf("CONVERT(UNHEX(%s) USING %s) COLLATE %s", column, parts[1], parts[2]), nil
	case typ.Form == Bytes:
		return "UNHEX(" + column + ")", nil
	case name == "DOUBLE" || name == "FLOAT":
		return "CAST(" + column + " AS DOUBLE)", nil
	case name == "DECIMAL":
		return decimal, nil
	case name == "DATE":
		return "CAST(" + decimal + " AS DATE)", nil
	case name == "DATETIME" || name == "TIME":
		return fmt.Sprintf("CAST(%s AS %s(%d))", decimal, name, digits), nil
	case name == "TIMESTAMP":
		return "FROM_UNIXTIME(" + decimal + ")", nil
	case name == "BIT" || strings.HasPrefix(name, "UNSIGNED"):
		return "CAST(" + column + " AS UNSIGNED)", nil
	case typ.Form == Number:
		return "CAST(" + column + " AS SIGNED)", nil
	}
	return "", fmt.Errorf("it computes with an aggregate and a value of the type %s", typ.Name)
}
