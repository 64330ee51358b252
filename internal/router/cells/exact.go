package cells

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/plan"
)

// This file lists the types whose values are known to be the same when they come back to a database. Any other is refused.

// mysqlCarried are the types that a formula can use on MySQL and MariaDB, also when they are UNSIGNED.
var mysqlCarried = strings.Fields(`TINYINT SMALLINT MEDIUMINT INT BIGINT DECIMAL DOUBLE DATE DATETIME TIMESTAMP TIME NULL
	CHAR VARCHAR TINYTEXT TEXT MEDIUMTEXT LONGTEXT`)

var mysqlTimes = strings.Fields("DATE DATETIME TIMESTAMP TIME")

// mysqlCharsets are those whose text is the same after a trip through Unicode.
var mysqlCharsets = strings.Fields("utf8mb4 utf8mb3 utf8 ascii latin1 ucs2 utf16 utf32")

// postgresRanked are PostgreSQL's own types that have an order, and read their text back as the same value. pgx knows some by their
// numbers only: money, timetz, macaddr8 and pg_lsn.
var postgresRanked = strings.Fields(`TEXT VARCHAR BPCHAR CHAR NAME TIME TIMETZ 1266 INTERVAL MONEY 790 BIT VARBIT INET CIDR MACADDR MACADDR8 774 PG_LSN 3220
	JSONB OID TSVECTOR INT4RANGE INT8RANGE NUMRANGE DATERANGE TSRANGE TSTZRANGE
	_INT2 _INT4 _INT8 _NUMERIC _FLOAT4 _FLOAT8 _BOOL _DATE _TIMESTAMP _TIMESTAMPTZ _UUID _TEXT _VARCHAR _BPCHAR`)

// firstOwnType is the least number of a type that a PostgreSQL database has defined itself, such as an enum or citext.
const firstOwnType = 16384

// hasExactText reports whether a PostgreSQL type is sent as its text. A database's own types are, as in its dumps. lib/pq has no name for those.
func hasExactText(name string) bool {
	number, _ := strconv.Atoi(name)
	return name == "" || number >= firstOwnType || slices.Contains(postgresRanked, name)
}

// Obstacle says why a key of this type cannot be merged exactly, and what to write instead. It is empty if it can.
func (t Type) Obstacle(d db.Dialect, k plan.Key) string {
	switch {
	case t.Name == "RECORD":
		return "it sorts or groups by a row of values: list them one by one, without the parentheses"
	case t.Form == Unsortable:
		return "it sorts, groups or computes by a value of the type " + t.Name + ": cast that to a number or to text"
	case k.Added && t.Name == "INTERVAL":
		return "it adds up intervals: add up their EXTRACT(EPOCH FROM ...) instead"
	case k.Added && t.Name == roundedDouble:
		return "it adds up floats that have a fixed number of digits, which each database would round: CAST them AS DECIMAL(M, D) inside the aggregate"
	case k.Added && t.Form != Number && t.Form != Dynamic:
		return "it adds up values of the type " + t.Name + ": cast them to numbers"
	case k.Quotient && t.Name == "DECIMAL" && (k.Added || k.Computed):
		return "it adds up or computes with a quotient, of which the server gives out fewer digits than it would use: write ROUND(a / b, 6), or divide outside the aggregate"
	case k.Computed && d == db.MySQL && !slices.Contains(mysqlCarried, strings.TrimPrefix(t.Name, "UNSIGNED ")):
		return notCarried(t.Name)
	case k.Use == plan.AsTime && !slices.Contains(mysqlTimes, t.Name):
		return "it takes a value of the type " + t.Name + " for a time: CAST it AS DATETIME or TIME inside the aggregate"
	case k.Use == plan.AsInteger && t.Form == Coded && t.Name != "DATE":
		return "it takes a value of the type " + t.Name + " for an integer, which the server rounds in several ways: CAST it inside the aggregate"
	case k.Distinct && t.Name == "BIT" && d == db.MySQL:
		return "it selects DISTINCT bits, which the server gives as bytes or as digits depending on its plan: add 0 to them"
	}
	return ""
}

func notCarried(name string) string {
	return "it computes with an aggregate and a value of the type " + name + ", which cannot be sent back as it was: use the MIN or MAX of its CAST AS DECIMAL(M, D), SIGNED or CHAR, or of its HEX"
}

// HidesArgument reports whether an aggregate that a formula uses may have this type although its argument's cannot be carried.
func (t Type) HidesArgument(d db.Dialect, k plan.Key) bool {
	return d == db.MySQL && k.Computed && k.Argument != nil && (k.Extreme && t.Form == Ranked || k.Added && t.Name == "DECIMAL")
}

// ArgumentObstacle is Obstacle for the type of such an argument.
func ArgumentObstacle(k plan.Key, name string) string {
	switch {
	case k.Extreme && (name == "ENUM" || name == "SET"):
		return notCarried(name)
	case k.Added && slices.Contains(mysqlTimes, name):
		return "it computes with a sum of the type " + name + ": add up their UNIX_TIMESTAMP or TIME_TO_SEC instead"
	}
	return ""
}

// TooManyDigits is the obstacle of a value that IsNearDecimalLimit.
const TooManyDigits = "it adds up or computes with a decimal of more than 55 digits, near the limit at which the server cuts them: ROUND it, or CAST it AS DOUBLE"

// IsNearDecimalLimit reports whether a MySQL number leaves little room below 65 digits.
func IsNearDecimalLimit(c Cell) bool {
	written, _ := c[0].([]byte)
	return len(written) > len("-.")+55
}

// IsImpossibleDate reports whether a cell is a MySQL date such as 31 February, which the server's own groups and extremes turn into
// zero or NULL, depending on its plan. The zero date is none.
func (t Type) IsImpossibleDate(c Cell) bool {
	if t.Form != Coded || t.Name != "DATE" && t.Name != "DATETIME" || c[1] == nil {
		return false
	}
	var n int64
	switch v := number(c[1]).(type) {
	case int64:
		n = v
	case fixed:
		n = v.whole
	}
	if t.Name == "DATETIME" {
		n /= 1_000_000
	}
	year, month, day := int(n/10_000), time.Month(n/100%100), int(n%100)
	return n != 0 && (year == 0 || time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Month() != month)
}
