package rowcopy

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// nativeHashes are PostgreSQL's own hash functions, for the types whose equal values are the same in every way. They take a
// column and a seed. Partitions are chosen by them, so they stay the same from version to version.
var nativeHashes = map[string]string{
	"smallint":                    "hashint2extended(%s, %d)",
	"integer":                     "hashint4extended(%s, %d)",
	"bigint":                      "hashint8extended(%[1]s, %[2]d + (%[1]s >> 32))", // by itself it folds the two halves into one
	"boolean":                     "hashint4extended(%s::int, %d)",
	"uuid":                        "uuid_hash_extended(%s, %d)",
	"text":                        `hashtextextended(%s COLLATE "C", %d)`,
	"character varying":           `hashtextextended(%s COLLATE "C", %d)`,
	"numeric":                     `hashtextextended(%s::text COLLATE "C", %d)`,
	"timestamp without time zone": "timestamp_hash_extended(%s, %d)",
	"timestamp with time zone":    "timestamp_hash_extended(%s::timestamp, %d)", // the session is in UTC
}

// NativeHashQuery gives the same answer in two PostgreSQL databases if they can be compared with NativeHashes, which takes the
// same encoding and the same byte order.
const NativeHashQuery = `SELECT getdatabaseencoding() || hashtextextended('the order of bytes' COLLATE "C", 1)`

// nativeChecksum is Checksum at a fraction of the cost, since most values need not be turned into text.
func nativeChecksum(columns []Column) string {
	var terms, others []string
	for i, c := range columns {
		name, seed := db.Postgres.Quote(c.Name), 2*i+1
		if hash := nativeHashes[plainType(c)]; hash != "" {
			terms = append(terms, fmt.Sprintf("COALESCE(%s, hashint4extended(0, %d))", fmt.Sprintf(hash, name, seed), -seed))
		} else if c.hash != "" {
			others = append(others, fmt.Sprintf(c.hash, name))
		}
	}
	if others != nil {
		terms = append(terms, `hashtextextended(ROW(`+strings.Join(others, ", ")+`)::text COLLATE "C", 0)`)
	}
	if terms == nil {
		return "0"
	}
	// Columns are joined by XOR and rows by addition, so that values which have changed rows do not cancel out.
	return "SUM(" + strings.Join(terms, " # ") + ")"
}

// plainType returns the name of a PostgreSQL type without its length or precision. That of an array still ends in [].
func plainType(c Column) string {
	before, rest, _ := strings.Cut(c.Type, "(")
	_, after, _ := strings.Cut(rest, ")")
	return before + after
}
