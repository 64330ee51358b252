package schema

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// Narrow reports whether a MySQL type cannot hold every snowflake.
func Narrow(columnType string) bool { return db.MySQL.Capacity(columnType) < math.MaxInt64 }

// Narrow reports whether the column cannot hold every snowflake.
func (c Column) Narrow() bool { return Narrow(c.Type) }

var typeSyntax = regexp.MustCompile(`^([a-z]*)(\((\d+)(?:,(\d+))?\))?`)

// WideType returns what replaces the name and size of a narrow type, or "" for one that a person must change.
func (c Column) WideType() string {
	parts := typeSyntax.FindStringSubmatch(c.Type)
	switch parts[1] {
	case "tinyint", "smallint", "mediumint", "int":
		if strings.Contains(c.Type, "zerofill") {
			return "bigint" + parts[2] // the width decides how it is padded
		}
		return "bigint"
	case "char", "varchar", "varbinary":
		return parts[1] + "(20)"
	case "decimal":
		scale, _ := strconv.Atoi(parts[4])
		return fmt.Sprintf("decimal(%d,%d)", 19+scale, scale)
	}
	return ""
}

// TypeOnceWide returns the whole type after widening, with attributes such as "unsigned".
func (c Column) TypeOnceWide() string {
	return c.WideType() + c.Type[len(typeSyntax.FindString(c.Type)):]
}

var fixedSizes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8, "float": 4, "double": 8, "date": 3, "timestamp": 4, "datetime": 5}

// IndexBytes returns at least how many bytes the column takes in an index, as it is or once it is widened.
func (c Column) IndexBytes(prefix int, widened bool) int {
	length := cmp.Or(prefix, c.length)
	switch {
	case c.length == 0 && widened:
		return 8
	case c.length == 0:
		return fixedSizes[c.Kind()]
	case strings.HasPrefix(c.Type, "enum") || strings.HasPrefix(c.Type, "set"):
		return 1
	case widened && prefix == 0:
		length = 20
	}
	return length * (c.octets / c.length)
}
