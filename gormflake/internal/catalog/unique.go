package catalog

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/db"
)

// A UniqueKey is a primary key or a unique index.
type UniqueKey struct {
	Name    string
	Primary bool

	dialect db.Dialect
	parts   []keyPart
	where   string // the condition of a partial index
}

type keyPart struct {
	column    string // "" for an expression
	prefix    string // how many characters MySQL indexes, if not all
	collation string // SQLite's
	cast      string // the type that a value is rounded to when it is stored
}

const postgresKeys = `SELECT i.indexrelid::regclass::text AS key_name, CASE WHEN i.indisprimary THEN 'pk' END AS origin,
	a.attname AS column_name, pg_get_expr(i.indpred, i.indrelid) AS predicate
	FROM pg_index i CROSS JOIN LATERAL generate_series(0, i.indnkeyatts - 1) AS n
	LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n]
	WHERE i.indrelid = to_regclass($1) AND i.indisunique ORDER BY i.indexrelid, n`

// An INTEGER primary key has no index, so the key comes from the columns.
const sqliteKeys = `SELECT 'PRIMARY' AS key_name, name AS column_name, NULL AS coll, NULL AS definition, -1 AS seq, pk AS seqno
	FROM pragma_table_info(?) WHERE pk > 0
	UNION ALL SELECT l.name, x.name, x.coll, (SELECT sql FROM sqlite_master m WHERE m.name = l.name AND l.partial), l.seq, x.seqno
	FROM pragma_index_list(?) l, pragma_index_xinfo(l.name) x WHERE l."unique" AND x.key AND l.origin <> 'pk'
	ORDER BY seq, seqno`

var partialIndex = regexp.MustCompile(`(?is)\)\s*WHERE\b(.*)$`)

// UniqueKeys reads the table's primary key and unique indexes. For WriteMatch, take them from a Cache.
func (t Table) UniqueKeys(ctx context.Context) ([]UniqueKey, error) {
	var records []record
	var err error
	switch t.Dialect {
	case db.MySQL:
		records, err = t.records(ctx, "SHOW INDEX FROM "+t.Quoted)
	case db.Postgres:
		records, err = t.records(ctx, postgresKeys, t.Quoted)
	case db.SQLite:
		records, err = t.records(ctx, sqliteKeys, t.Name, t.Name)
	default:
		err = fmt.Errorf("the unique indexes of a %s table cannot be read", t.Dialect)
	}
	if err != nil {
		return nil, err
	}
	if len(records) == 0 && t.Dialect == db.MySQL {
		return t.keysOfView(ctx)
	}
	var keys []UniqueKey
	for _, r := range records {
		if r["non_unique"] == "1" {
			continue
		}
		if name := r["key_name"]; len(keys) == 0 || keys[len(keys)-1].Name != name {
			key := UniqueKey{Name: name, Primary: name == "PRIMARY" || r["origin"] == "pk", dialect: t.Dialect, where: r["predicate"]}
			if match := partialIndex.FindStringSubmatch(r["definition"]); match != nil {
				key.where = match[1]
			}
			keys = append(keys, key)
		}
		key := &keys[len(keys)-1]
		key.parts = append(key.parts, keyPart{column: r["column_name"], prefix: r["sub_part"], collation: r["coll"]})
	}
	return keys, nil
}

// AssumedKey returns a key that the application vouches for, where the database shows none.
func (t Table) AssumedKey(columns []string, primary bool) UniqueKey {
	key := UniqueKey{Primary: primary, dialect: t.Dialect}
	for _, column := range columns {
		key.parts = append(key.parts, keyPart{column: column})
	}
	return key
}

// Names returns the key's columns, with "" for an expression.
func (k UniqueKey) Names() []string {
	names := make([]string, len(k.parts))
	for i, part := range k.parts {
		names[i] = part.column
	}
	return names
}

var roundingTypes = regexp.MustCompile(`^(?:date|time|datetime|timestamp|decimal|numeric|float)\b(?:\([\d,]+\))?`)

func (t Table) roundingType(columnType string) string {
	cast := roundingTypes.FindString(columnType)
	switch {
	case cast == "" || t.Dialect == db.SQLite || strings.HasPrefix(cast, "float("):
		return ""
	case t.Dialect == db.Postgres:
		return columnType
	}
	return strings.Replace(cast, "timestamp", "datetime", 1)
}

// WriteMatch writes the condition for the rows that can conflict with these values of the key's columns.
func (k UniqueKey) WriteMatch(query *gorm.Statement, values map[string]any) {
	query.SQL.WriteString("1 = 1")
	for _, part := range k.parts {
		value, known := values[part.column]
		column := k.dialect.Quote(part.column)
		before, after := column+" = ", ""
		switch {
		case part.column == "":
			continue
		case !known:
			query.SQL.WriteString(" AND " + column + " IS NOT NULL")
			continue
		case part.prefix != "":
			after = ", " + part.prefix + ")"
			before = "LEFT(" + column + after + " = LEFT("
		case part.cast != "":
			before, after = before+"CAST(", " AS "+part.cast+")"
		case part.collation != "":
			after = " COLLATE " + k.dialect.Quote(part.collation)
		}
		query.SQL.WriteString(" AND " + before)
		query.AddVar(query, value)
		query.SQL.WriteString(after)
	}
	if k.where != "" {
		query.SQL.WriteString(" AND (" + k.where + "\n)")
	}
}
