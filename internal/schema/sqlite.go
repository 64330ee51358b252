package schema

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

type sqlite struct{}

// rowID names a primary key that has no index. It is never NULL, and is counted.
const (
	rowID   = "rowid"
	isRowID = "(pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk'))"
)

// RowIDQuery returns a query for the name of the column that is a SQLite table's rowid. It takes the SQL for the table's name.
func RowIDQuery(table string) string {
	return strings.ReplaceAll("SELECT name FROM pragma_table_info(?1) WHERE "+isRowID, "?1", table)
}

func (sqlite) columns(ctx context.Context, h Handle) (found []*Column, err error) {
	err = db.EachText(ctx, h.Conn, func(row []string) { found = append(found, columnOf(row)) },
		`SELECT name, type, '', NOT "notnull" AND NOT `+isRowID+`, upper(dflt_value) <> 'NULL', hidden <> 0, `+isRowID+`, pk > 0, 1 FROM pragma_table_xinfo(?1)`, h.Name)
	return found, err
}

func (sqlite) indexes(ctx context.Context, h Handle) (found []Index, err error) {
	err = db.EachText(ctx, h.Conn, func(row []string) {
		index := Index{Name: row[2], Primary: isTrue(row[3]), Unique: isTrue(row[4]), Partial: isTrue(row[5]), Condition: conditionOf(row[6])}
		found = addPart(found, index, Part{Column: row[0]}, anExpression, row[1])
	}, `SELECT x.name, coll, l.name, origin = 'pk', "unique", partial, (SELECT sql FROM sqlite_master m WHERE m.name = l.name AND partial), seq, seqno
			FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) x WHERE x.key
		UNION ALL SELECT name, 'BINARY', '`+rowID+`', 1, 1, 0, NULL, -1, 0 FROM pragma_table_info(?1) WHERE `+isRowID+` ORDER BY 4 DESC, 8, 9`, h.Name)
	return found, err
}

// conditionOf returns what follows the WHERE of a CREATE INDEX.
func conditionOf(create string) string {
	tokens := sqlparse.Tokens(db.SQLite, create)
	if at := tokens.Index("where"); at >= 0 {
		return create[tokens[at].End:]
	}
	return ""
}

func (sqlite) changesItself(ctx context.Context, h Handle) (bool, error) {
	row, err := db.LastRow(ctx, h.Conn, "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE", h.Name)
	return row != nil, err
}

func (sqlite) definition(ctx context.Context, h Handle) ([][]string, error) {
	return db.Texts(ctx, h.Conn, `SELECT 'column ' || name || ' ' || type || CASE WHEN "notnull" THEN ' NOT NULL' ELSE '' END || COALESCE(' DEFAULT ' || dflt_value, '')
		FROM pragma_table_xinfo(?1) UNION ALL SELECT COALESCE(sql, name) FROM sqlite_master WHERE lower(tbl_name) = ?1 AND type <> 'table'`, strings.ToLower(h.Name))
}

func (sqlite) fingerprint(ctx context.Context, h Handle) ([][]string, error) {
	return db.Texts(ctx, h.Conn, "SELECT sql FROM sqlite_master WHERE lower(tbl_name) = ? ORDER BY name", strings.ToLower(h.Name))
}

func (sqlite) tableOf(ctx context.Context, q db.Querier, name string) ([][]string, error) {
	return db.Texts(ctx, q, "SELECT tbl_name FROM sqlite_master WHERE lower(name) = ?", name)
}

func (sqlite) tables(ctx context.Context, q db.Querier) (found []*Table, err error) {
	err = db.EachText(ctx, q, func(row []string) {
		found = append(found, &Table{Name: Name{"main", row[0]}, Storage: Storage{Virtual: strings.HasPrefix(row[1], "CREATE VIRTUAL")}})
	}, `SELECT name, sql FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY 1`)
	return found, err
}

// itsTable is the table of a row m of sqlite_master. A trigger has that name in whatever case it was written.
const itsTable = "(SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view') AND name = m.tbl_name COLLATE NOCASE)"

func (sqlite) programs(ctx context.Context, q db.Querier) (found []Program, err error) {
	err = db.EachText(ctx, q, func(row []string) {
		found = append(found, Program{Kind: row[0], Name: row[1], Table: row[2], Body: row[3]})
	},
		"SELECT type, name, CASE type WHEN 'trigger' THEN "+itsTable+" END, sql FROM main.sqlite_master m WHERE type IN ('trigger', 'view') ORDER BY rowid")
	return found, err
}

// A SQLiteObject is a table, an index, a view or a trigger, with the statement that made it.
type SQLiteObject struct{ Kind, Name, Table, Create string }

// SQLiteObjects returns the tables first, and the triggers in the order in which they were made.
func SQLiteObjects(ctx context.Context, q db.Querier) (found []SQLiteObject, err error) {
	err = db.EachText(ctx, q, func(row []string) { found = append(found, SQLiteObject{row[0], row[1], row[2], row[3]}) },
		"SELECT type, name, "+itsTable+", sql FROM main.sqlite_master m WHERE sql IS NOT NULL ORDER BY type <> 'table', IIF(type = 'trigger', rowid, name)")
	return found, err
}

func (sqlite) lookup(Lookup) (string, []any) {
	return "SELECT 'view', name, sql, '' FROM sqlite_master WHERE type = 'view'", nil
}
