package cells

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gormflake/gormflake/internal/router/plan"
)

// This file writes the table of values for MySQL and MariaDB.

// mysqlSpelling is the last column of a value that a formula uses: its text in UTF-8, whatever the connection's character set is.
const mysqlSpelling = "CAST(CONVERT(CONCAT({}) USING utf8mb4) AS BINARY)"

// maxWidth is the room that MySQL has for all the values of one row.
const maxWidth = 60_000

var (
	mysqlCollation = regexp.MustCompile(`^(\w+) (\w+) (\d)$`)
	uuid           = regexp.MustCompile(`^[0-9a-f]{8}-`)
	zeroFilled     = regexp.MustCompile(`^0\d`)
)

// The coercibilities, which say whose collation wins where two texts meet.
const (
	explicit = "0"
	none     = "1"
	implicit = "2"
	numeric  = "5"
)

// encodeMySQL returns the text that stands for a cell, or why none does.
func encodeMySQL(column Column, c Cell) (string, error) {
	t, last := column.Type, c[len(c)-1]
	written := text(last)
	switch {
	case t.Form == Ranked && !column.Computed:
		return text(c[1]), nil
	case t.Form == Ranked:
		if last == nil || !utf8.ValidString(written) {
			return "", errors.New("it computes with text that is not valid Unicode: use its HEX")
		}
	case t.Form == Coded && t.Name != "TIME":
		day, _, _ := strings.Cut(written, " ")
		if date, err := time.Parse(time.DateOnly, day); err != nil || date.Year() == 0 {
			return "", fmt.Errorf("it computes with the date %q, which the calendar does not have: leave out such rows, or CAST the column AS CHAR", day)
		}
	case t.Form == Number && zeroFilled.MatchString(written):
		return "", errors.New("it computes with a ZEROFILL number, which would lose its zeros: use the MIN or MAX of its CAST AS CHAR, or AS DECIMAL(M, D)")
	case t.Form == Number && column.Use == plan.AsInteger && isBeyondIntegers(c[0]):
		return "", errors.New("it takes a double of more than 63 bits for an integer: CAST it AS DECIMAL(M, D) inside the aggregate")
	case t.Form == Number && IsNearDecimalLimit(c):
		return "", errors.New(TooManyDigits)
	case t.Form == Number:
		if _, isText := c[0].([]byte); !isText {
			return fmt.Sprint(c[0]), nil
		}
		return text(c[0]), nil
	}
	return written, nil
}

func isBeyondIntegers(value any) bool {
	f, _ := value.(float64)
	return math.Abs(f) >= 1<<63
}

// mysqlTable is Table, given the encoded values and their JSON.
func mysqlTable(columns []Column, all [][]any, encoded string) (plan.Fragment, error) {
	list, declared, total := "", "", 0
	for at, c := range columns {
		width := 1
		for _, row := range all {
			written, _ := row[at].(string)
			width = max(width, utf8.RuneCountInString(written))
		}
		value, typ, err := readMySQL(c, fmt.Sprint("c", at), width, columns)
		if err != nil {
			return nil, err
		}
		if total += width; c.Computed && c.Type.Form == Ranked {
			total += (utf8.UTFMax - 1) * width
		}
		if total > maxWidth {
			return nil, errors.New("the values that it groups or computes by are too long for one row: use their MD5, or their beginning with LEFT")
		}
		list += ", " + value + " AS " + c.Name
		declared += fmt.Sprintf(", c%d %s PATH '$[%[1]d]'", at, typ)
	}
	from := plan.Argument(inASCII(encoded)).In(" FROM JSON_TABLE({}, '$[*]' COLUMNS (n FOR ORDINALITY" + declared + ")) j) gormflake_values")
	return append(plan.SQL("(SELECT n AS "+RowNumber+list), from...), nil
}

// inASCII returns JSON that means the same in any character set of the connection.
func inASCII(encoded string) string {
	var out strings.Builder
	out.Grow(len(encoded))
	for _, r := range encoded {
		if r < utf8.RuneSelf {
			out.WriteByte(byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// readMySQL returns the SQL for the values of one of some columns, and the type of its column in the JSON.
func readMySQL(c Column, column string, width int, all []Column) (value, typ string, err error) {
	varchar := fmt.Sprintf("VARCHAR(%d) CHARACTER SET ", width)
	switch name := c.Type.Name; {
	case c.Type.Form == Ranked:
		value, charset, err := readMySQLText(c, column, all)
		return value, varchar + charset, err
	case name == "NULL":
		return "NULL", "INT", nil
	case name == "DOUBLE", name == "DATE":
		return column, name, nil
	case name == "TIME":
		return column, fmt.Sprintf("TIME(%d)", c.Scale), nil
	case name == "DATETIME", name == "TIMESTAMP":
		return column, fmt.Sprintf("DATETIME(%d)", c.Scale), nil
	case name == "DECIMAL":
		return fmt.Sprintf("CAST(%s AS DECIMAL(65, %d))", column, c.Scale), varchar + "ascii", nil
	case strings.HasPrefix(name, "UNSIGNED"):
		return "CAST(" + column + " AS UNSIGNED)", varchar + "ascii", nil
	}
	return "CAST(" + column + " AS SIGNED)", varchar + "ascii", nil
}

// example returns a column's first cell that is not NULL, if it has one.
func (c Column) example() Cell {
	return c.Cells[max(0, slices.IndexFunc(c.Cells, func(cell Cell) bool { return cell[0] != nil }))]
}

func readMySQLText(c Column, column string, all []Column) (value, charset string, err error) {
	example := c.example()
	parts := mysqlCollation.FindStringSubmatch(text(example[2]))
	if parts == nil {
		return "", "", fmt.Errorf("its text has the unknown collation %q", text(example[2]))
	}
	charset, collation, coercibility := parts[1], parts[2], parts[3]
	hasOther := slices.ContainsFunc(all, func(other Column) bool {
		return other.Type.Form == Ranked && !strings.Contains(text(other.example()[2]), " "+collation+" ")
	})
	// MariaDB's UUID and INET6 pose as text that is made from a number.
	isUUID := coercibility == numeric && uuid.MatchString(text(example[0]))
	switch {
	case isUUID && c.Computed:
		return "", "", errors.New(notCarried("UUID"))
	case isUUID && len(text(example[1])) > 32: // its text, and not its 16 bytes
		return "CAST(CONVERT(UNHEX(" + column + ") USING ascii) AS UUID)", "ascii", nil
	case isUUID:
		return "CAST(UNHEX(" + column + ") AS UUID)", "ascii", nil
	case coercibility == numeric && c.Type.Name == "CHAR":
		return "", "", errors.New("it sorts, groups or computes by a type that the router does not know, such as INET6: CAST that AS CHAR or AS BINARY")
	case !c.Computed:
		return fmt.Sprintf("CONVERT(UNHEX(%s) USING %s) COLLATE %s", column, charset, collation), "ascii", nil
	case !slices.Contains(mysqlCharsets, charset):
		return "", "", fmt.Errorf("it computes with text in the character set %s: CONVERT that USING utf8mb4", charset)
	case coercibility == explicit:
		return column + " COLLATE " + collation, charset, nil
	case coercibility == none, coercibility != implicit && hasOther:
		return "", "", errors.New("it computes with texts of several collations, of which the router cannot tell the one that wins: give them one with COLLATE")
	}
	return column, charset + " COLLATE " + collation, nil // only a column's collation is implicit
}
