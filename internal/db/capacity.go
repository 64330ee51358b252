package db

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

var typeSyntax = regexp.MustCompile(`^([a-z]+(?: varying| precision)?)(?:\((\d+)(?:, ?(\d+))?\))?`)

// Capacity returns the highest integer up to which a column type holds every integer exactly. A type
// that it does not know is trusted.
func (d Dialect) Capacity(columnType string) int64 {
	if d == SQLite {
		// Only the affinity counts, and of those only REAL loses digits.
		if IsFloat(columnType) && !strings.Contains(columnType, "int") {
			return 1 << 53
		}
		return math.MaxInt64
	}
	parts := typeSyntax.FindStringSubmatch(columnType)
	if parts == nil {
		return math.MaxInt64
	}
	bits := 0
	switch parts[1] {
	case "tinyint":
		bits = 7
	case "smallint":
		bits = 15
	case "mediumint":
		bits = 23
	case "int", "integer":
		bits = 31
	case "float", "real":
		return 1 << 24
	case "double", "double precision":
		return 1 << 53
	case "decimal", "numeric", "char", "varchar", "binary", "varbinary", "character", "character varying":
		length, err := strconv.Atoi(parts[2])
		scale, _ := strconv.Atoi(parts[3])
		if digits := length - scale; err == nil && digits < 19 {
			highest, _ := strconv.ParseInt("0"+strings.Repeat("9", max(digits, 0)), 10, 64)
			return highest
		}
	}
	if bits == 0 {
		return math.MaxInt64
	}
	if strings.Contains(columnType, "unsigned") {
		bits++
	}
	return 1<<bits - 1
}

// IsFloat reports whether a column type rounds a number that it cannot hold.
func IsFloat(columnType string) bool {
	return strings.Contains(columnType, "real") || strings.Contains(columnType, "floa") || strings.Contains(columnType, "doub")
}
