package schema

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// VitessTriggerPrefix starts the names of the triggers of a handover to Vitess. They differ by shard, and are in no Definition.
const VitessTriggerPrefix = "gormflake_vitess_"

// Definition returns one line for each column, index, constraint and trigger of a table, in sorted order. Databases that
// have the same table have the same lines, and a missing table has none. With "" for the table, the lines are
// PostgreSQL's types and trigger functions.
func Definition(ctx context.Context, q db.Querier, d db.Dialect, table string) ([]string, error) {
	rows, err := readers[d].definition(ctx, HandleOf(q, d, table))
	if err != nil && !db.IsMissingTable(err) {
		return nil, err
	}
	return slices.Sorted(slices.Values(slices.Concat(rows...))), nil
}

// Fingerprint returns a text that is the same for two databases only if GORM could tell no difference between their tables. It is ""
// for a missing one, and takes one statement.
func Fingerprint(ctx context.Context, q db.Querier, d db.Dialect, table string) (string, error) {
	rows, err := readers[d].fingerprint(ctx, HandleOf(q, d, table))
	if db.IsMissingTable(err) {
		return "", nil
	}
	return PlainDefinition(strings.Join(slices.Concat(rows...), "\n")), err
}

// TableOf returns the table of the index or trigger that has a name in lower case, or "".
func TableOf(ctx context.Context, q db.Querier, d db.Dialect, name string) (string, error) {
	rows, err := readers[d].tableOf(ctx, q, name)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

var (
	counterOption  = regexp.MustCompile(`(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=\d+`)
	impliedCharset = regexp.MustCompile("(`[^`]*`|" + `'(?:[^'\\]|\\.)*')| CHARACTER SET \w+( COLLATE )`) // the first group passes over quotes
)

// PlainDefinition returns MySQL's SHOW CREATE TABLE without what differs between equal tables: the counter, and a character
// set that a collation implies, which is shown only if it was once written.
func PlainDefinition(shown string) string {
	return impliedCharset.ReplaceAllString(counterOption.ReplaceAllString(shown, "$1"), "$1$2")
}
