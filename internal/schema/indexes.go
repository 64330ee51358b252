package schema

import (
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An Index is one of a table's.
type Index struct {
	Name string
	// Columns has other text than a column's name for an expression or a prefix.
	Columns []string
	// Collations has one for each column on SQLite. On PostgreSQL it has "" unless the index has another than the column.
	Collations []string
	Primary    bool
	Unique     bool
	// Partial is true if it leaves rows out, and Deferred if it can be checked at the commit.
	Partial, Deferred bool
	// NullsCollide is true of PostgreSQL's NULLS NOT DISTINCT.
	NullsCollide bool
	// Condition is that of a partial index, if it is one by a WHERE.
	Condition string
}

// rowID names a primary key of SQLite that has no index. It is never NULL, and is counted.
const rowID = "rowid"

// Each of these gives the fields of an Index, in their order, once for each of its columns.
var indexQueries = map[db.Dialect]string{
	db.MySQL: `SELECT index_name, COALESCE(CONCAT(column_name, '(', sub_part, ')'), column_name, 'an expression'), '', index_name = 'PRIMARY', non_unique = 0, 0, 0, 0, ''
		FROM information_schema.statistics WHERE ` + mysqlTable + ` AND (index_type = 'BTREE' OR non_unique = 0) ORDER BY index_name, seq_in_index`,
	db.Postgres: `SELECT relname, COALESCE(attname, pg_get_indexdef(indexrelid, position::int, true)),
			CASE WHEN indcollation[position - 1] <> attcollation THEN indcollation[position - 1]::regcollation::text END, indisprimary, indisunique OR indisexclusion,
			indpred IS NOT NULL OR indisexclusion OR NOT indisvalid, NOT indimmediate, to_jsonb(i) ->> 'indnullsnotdistinct',
			CASE WHEN indisunique AND indisvalid THEN pg_get_expr(indpred, indrelid) END
		FROM pg_index i JOIN pg_class c ON c.oid = indexrelid CROSS JOIN unnest(indkey) WITH ORDINALITY part(number, position)
		LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE indrelid = to_regclass($1) AND position <= indnkeyatts ORDER BY 1, position`,
	db.SQLite: `SELECT name, part, coll, pk, is_unique, partial, 0, 0, definition FROM (
		SELECT l.name, COALESCE(x.name, 'an expression') AS part, coll, origin = 'pk' AS pk, "unique" AS is_unique, partial,
			(SELECT sql FROM sqlite_master m WHERE m.name = l.name AND partial) AS definition, seqno FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) x WHERE x.key
		UNION ALL SELECT '` + rowID + `', name, 'BINARY', 1, 1, 0, NULL, 0 FROM pragma_table_info(?1) WHERE pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
		) ORDER BY 1, seqno`,
}

// Indexes returns those of a table that keep an order or are unique.
func Indexes(ctx context.Context, q db.Querier, d db.Dialect, table string) (found []Index, err error) {
	rows, err := db.Texts(ctx, q, indexQueries[d]+db.NoLimit, arguments(d, table)...)
	for i, row := range rows {
		if i == 0 || row[0] != rows[i-1][0] {
			index := Index{Name: row[0], Primary: isTrue(row[3]), Unique: isTrue(row[4]), Partial: isTrue(row[5]), Deferred: isTrue(row[6]), NullsCollide: isTrue(row[7]), Condition: row[8]}
			if d == db.SQLite {
				index.Condition = conditionOf(row[8])
			}
			found = append(found, index)
		}
		last := &found[len(found)-1]
		last.Columns, last.Collations = append(last.Columns, row[1]), append(last.Collations, row[2])
	}
	return found, err
}

// conditionOf returns what follows the WHERE of a CREATE INDEX.
func conditionOf(create string) string {
	tokens := sqlparse.Tokens(db.SQLite, create)
	if at := slices.IndexFunc(tokens, func(t sqlparse.Token) bool { return t.Is("where") }); at >= 0 {
		return create[tokens[at].End:]
	}
	return ""
}

// NullColumns returns the columns of a condition such as "deleted_at IS NULL", of which AND may join several. It is false for
// a partial index of any other kind.
func (i Index) NullColumns(d db.Dialect) (names []string, ok bool) {
	if !i.Partial {
		return nil, true
	}
	tokens := slices.DeleteFunc(sqlparse.Tokens(d, i.Condition), func(t sqlparse.Token) bool { return t.Is("(") || t.Is(")") || t.Is("and") })
	for test := range slices.Chunk(tokens, 3) {
		if len(test) < 3 || !test[0].IsName() || !test[1].Is("is") || !test[2].Is("null") {
			return nil, false
		}
		names = append(names, test[0].Spelling(i.Condition))
	}
	return names, names != nil
}
