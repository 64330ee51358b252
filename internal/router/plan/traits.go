package plan

import (
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// traits are the ways in which servers understand the same statement differently.
type traits struct {
	rowIDNames []string // other names for an integer primary key

	bindsByName           bool // an argument may be named, and then stand anywhere
	writesJoinedTables    bool // an UPDATE or a DELETE can change any of its tables, and not only the first
	upsertsByAnyIndex     bool // an upsert takes no target
	insertSkipsGenerated  bool // an INSERT with no list of columns has no value for a generated one, where others have DEFAULT
	insertMayEndEarly     bool // it may also have none for the last columns
	indexHasCollation     bool // an index can have another collation than its column
	hasRowNum             bool // ROWNUM counts the rows so far
	hasSetFunctions       bool // a function in the list can return several rows
	failsOnZeroDivisor    bool // elsewhere the result is NULL
	sortsGroups           bool // groups usually come in the order of their keys
	sortsNullsLast        bool // in ascending order
	extremesLoseCollation bool // a MIN or a MAX is sorted in another collation than it was chosen in
	usingTakesFirst       bool // of several tables that have the column, where others refuse the join
	sortsUnionByParts     bool // a UNION's columns have no type, and the collation of the first part that has one
	groupsWholeTermsOnly  bool // a grouped expression counts as one only where it stands alone

	namesItemsByContent   bool // an item with no alias is named after its function, or a column in it
	quotesKeepCase        bool // a quoted name differs from one with other capitals
	argumentMayBePosition bool // in ORDER BY and GROUP BY, depending on the driver
	aliasesInExpressions  bool // an alias can be part of a term of GROUP BY, HAVING or ORDER BY
	havingPrefersAliases  bool // to a column of the same name
}

var traitsOf = map[db.Dialect]traits{
	db.MySQL: {
		rowIDNames: []string{"_rowid"}, writesJoinedTables: true, upsertsByAnyIndex: true, hasRowNum: true, sortsGroups: true,
		groupsWholeTermsOnly: true, argumentMayBePosition: true, aliasesInExpressions: true, havingPrefersAliases: true,
	},
	db.Postgres: {insertMayEndEarly: true, hasSetFunctions: true, failsOnZeroDivisor: true, sortsNullsLast: true, namesItemsByContent: true, quotesKeepCase: true},
	db.SQLite: {
		rowIDNames: []string{"rowid", "_rowid_"}, bindsByName: true, insertSkipsGenerated: true, indexHasCollation: true, sortsGroups: true,
		usingTakesFirst: true, sortsUnionByParts: true, extremesLoseCollation: true, aliasesInExpressions: true,
	},
}

// isRowID reports whether a column may be another name for the primary key.
func (t traits) isRowID(column string) bool {
	return slices.Contains(t.rowIDNames, strings.ToLower(column))
}
