package schema

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// mysql reads MySQL and MariaDB. Its queries of information_schema give their first cells as SHOW does, so that one function reads either.
type mysql struct{}

// where returns the condition that information_schema's columns for a database and a table name the handle's. Vitess
// understands no other form.
func (h Handle) where(schema, table string) (condition string, args []any) {
	database, name, _ := sqlparse.SplitName(db.MySQL, h.Quoted)
	if database == "" {
		return schema + " = DATABASE() AND " + table + " = ?", []any{name}
	}
	return schema + " = ? AND " + table + " = ?", []any{database, name}
}

// eachColumn reads the result of SHOW FULL COLUMNS, or of mysqlColumns, which also gives each column's table.
func eachColumn(ctx context.Context, q db.Querier, each func(table string, c *Column), query string, args ...any) error {
	return db.EachRow(ctx, q, func(cells []sql.NullString) error {
		row := make([]string, max(len(cells), 14))
		for i, cell := range cells {
			row[i] = cell.String
		}
		extra := strings.ToLower(row[6])
		virtual := strings.Contains(extra, "virtual")
		each(row[9], &Column{
			Name: row[0], Type: row[1], Collation: row[2], Nullable: row[3] == "YES", Primary: row[4] == "PRI", Defaulted: cells[5].Valid, defaultsToZero: row[5] == "0",
			Counter: strings.Contains(extra, "auto_increment"), Stamped: strings.Contains(extra, "on update"), Invisible: strings.Contains(extra, "invisible"),
			Virtual: virtual, Generated: virtual || strings.Contains(extra, "stored generated") || row[11] != "", Readable: strings.Contains(row[7], "select"),
			Charset: row[10], Expression: row[11], length: int(number(row[12])), octets: int(number(row[13])),
		})
		return nil
	}, query, args...)
}

func mysqlColumns(where string) string {
	return `SELECT column_name, column_type, collation_name, is_nullable, column_key,
			IF(column_default = 'NULL' AND VERSION() LIKE '%MariaDB%', NULL, column_default), extra, privileges, '',
			table_name, character_set_name, generation_expression, character_maximum_length, character_octet_length
		FROM information_schema.columns WHERE ` + where + " ORDER BY ordinal_position" + db.NoLimit
}

func (mysql) columns(ctx context.Context, h Handle) (found []*Column, err error) {
	where, args := h.where("table_schema", "table_name")
	return h.readColumns(ctx, mysqlColumns(where), args...)
}

func (h Handle) readColumns(ctx context.Context, query string, args ...any) ([]*Column, error) {
	return untilShown(ctx, h, func() (found []*Column, err error) {
		err = eachColumn(ctx, h.Conn, func(_ string, c *Column) { found = append(found, c) }, query, args...)
		return found, err
	})
}

const mysqlIndexes = "SELECT table_name, non_unique, index_name, seq_in_index, column_name, '', '', sub_part, '', '', index_type FROM information_schema.statistics WHERE "

// addMySQLPart reads a row of SHOW INDEX or of mysqlIndexes.
func addMySQLPart(indexes []Index, row []string) []Index {
	index := Index{Name: row[2], Primary: row[2] == "PRIMARY", Unique: row[1] == "0", unordered: row[10] != "BTREE"}
	return addPart(indexes, index, Part{row[4], int(number(row[7]))}, anExpression, "")
}

func (mysql) indexes(ctx context.Context, h Handle) (found []Index, err error) {
	where, args := h.where("table_schema", "table_name")
	found, err = h.readIndexes(ctx, mysqlIndexes+where+" ORDER BY index_name, seq_in_index"+db.NoLimit, args...)
	return slices.DeleteFunc(found, func(index Index) bool { return index.unordered && !index.Unique }), err
}

func (h Handle) readIndexes(ctx context.Context, query string, args ...any) ([]Index, error) {
	return untilShown(ctx, h, func() (found []Index, err error) {
		err = db.EachText(ctx, h.Conn, func(row []string) { found = addMySQLPart(found, row) }, query, args...)
		return found, err
	})
}

// showColumns also knows temporary tables, and the counter under a view.
func showColumns(ctx context.Context, h Handle) (found []*Column, err error) {
	found, err = h.readColumns(ctx, "SHOW FULL COLUMNS FROM "+h.Quoted)
	if db.IsDenied(err) { // as it is to an account that may only insert
		found, err = mysql{}.columns(ctx, h)
	}
	if db.IsMissingTable(err) {
		return nil, nil
	}
	if err == nil && found != nil && !slices.ContainsFunc(found, func(c *Column) bool { return c.Primary }) { // a view shows no key
		err = h.findCounterOfView(ctx, found)
	}
	return found, err
}

// showIndexes also knows temporary tables, and the keys under a view.
func showIndexes(ctx context.Context, h Handle) (found []Index, err error) {
	found, err = h.readIndexes(ctx, "SHOW INDEX FROM "+h.Quoted)
	if err == nil && found == nil {
		return h.keysOfView(ctx)
	}
	return found, err
}

// Transactional reports whether a statement that fails on the table leaves none of its rows behind.
func (h Handle) Transactional(ctx context.Context) bool {
	if h.Dialect != db.MySQL {
		return true
	}
	where, args := h.where("table_schema", "table_name")
	row, err := db.LastRow(ctx, h.Conn, "SELECT e.transactions FROM information_schema.tables JOIN information_schema.engines e USING (engine) WHERE "+where, args...)
	return err == nil && (row == nil || row[0] == "YES") // a view has no engine
}

// ListedCounter returns a MySQL table's next AUTO_INCREMENT value as information_schema has it, which can be a day behind. It is 0
// for an unused counter, and listed is false if the table is not there.
func (h Handle) ListedCounter(ctx context.Context) (next uint64, listed bool, err error) {
	where, args := h.where("table_schema", "table_name")
	row, err := db.LastRow(ctx, h.Conn, "SELECT auto_increment FROM information_schema.tables WHERE "+where, args...)
	if row != nil {
		next, _ = strconv.ParseUint(row[0], 10, 64)
	}
	return next, row != nil, err
}

// Size returns the server's estimates for a MySQL table.
func (h Handle) Size(ctx context.Context) (rows, bytes int64, err error) {
	where, args := h.where("table_schema", "table_name")
	row, err := db.LastRow(ctx, h.Conn, "SELECT table_rows, data_length + index_length FROM information_schema.tables WHERE "+where, args...)
	if row == nil {
		return 0, 0, err
	}
	return number(row[0]), number(row[1]), err
}

// changesItself is false, since MySQL allows no trigger to.
func (mysql) changesItself(context.Context, Handle) (bool, error) { return false, nil }

// ShowCreate reads a MySQL table's definition.
func (h Handle) ShowCreate(ctx context.Context) (*sqlparse.CreateTable, error) {
	row, err := db.LastRow(ctx, h.Conn, "SHOW CREATE TABLE "+h.Quoted)
	if err == nil && row == nil {
		err = sql.ErrNoRows
	}
	if err != nil {
		return nil, fmt.Errorf("reading the definition of %s: %w", h.Quoted, err)
	}
	return sqlparse.ParseCreateTable(row[1]), nil
}

func (mysql) fingerprint(ctx context.Context, h Handle) ([][]string, error) {
	return db.Texts(ctx, h.Conn, "SHOW CREATE TABLE "+h.Quoted)
}

func (m mysql) definition(ctx context.Context, h Handle) (rows [][]string, err error) {
	shown, err := m.fingerprint(ctx, h)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(PlainDefinition(shown[0][1])) {
		rows = append(rows, []string{strings.Trim(line, " ,\n")})
	}
	triggers, err := Handle{Conn: h.Conn, Quoted: db.MySQL.Quote(shown[0][0])}.Triggers(ctx) // by the server's spelling
	for _, trigger := range triggers {
		if !strings.HasPrefix(trigger.Name, VitessTriggerPrefix) {
			rows = append(rows, []string{"trigger " + trigger.Name})
		}
	}
	return rows, err
}

func (mysql) tableOf(ctx context.Context, q db.Querier, name string) ([][]string, error) {
	return db.Texts(ctx, q, "SELECT event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND LOWER(trigger_name) = ?", name)
}

func (mysql) tables(ctx context.Context, q db.Querier) ([]*Table, error) {
	return mysqlTables(ctx, q, "data_length + index_length", "DATABASE()")
}

// mysqlTables takes the SQL for a table's size, since the server has to open each table to tell it.
func mysqlTables(ctx context.Context, q db.Querier, bytes, database string, args ...any) (found []*Table, err error) {
	err = db.EachText(ctx, q, func(row []string) {
		found = append(found, &Table{Name: Name{row[0], row[1]}, Storage: Storage{
			Engine: row[2], InnoDB: row[2] == "InnoDB", Merge: strings.EqualFold(row[2], "MRG_MyISAM"), Versioned: row[3] != "BASE TABLE", Bytes: number(row[4]),
		}})
	}, "SELECT table_schema, table_name, engine, table_type, "+bytes+" FROM information_schema.tables WHERE table_schema = "+database+
		" AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY table_name", args...)
	return found, err
}

// mysqlKeyParts gives each column of the foreign keys, and whether the child and the parent are in the connection's database.
func mysqlKeyParts(where string) string {
	return `SELECT constraint_name, table_schema, table_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name,
			table_schema = DATABASE(), referenced_table_schema = DATABASE()
		FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL` + where + `
		ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), constraint_name, ordinal_position` + db.NoLimit
}

func (mysql) foreignKeys(ctx context.Context, q db.Querier) (keys []ForeignKey, err error) {
	name := func(database, table, isHere string) string {
		if isTrue(isHere) {
			return table
		}
		return database + "." + table
	}
	err = db.EachText(ctx, q, func(row []string) {
		key := ForeignKey{Name: row[0], Child: name(row[1], row[2], row[7]), Parent: name(row[4], row[5], row[8]), Outside: row[7] != row[8]}
		keys = withPart(keys, key, row[3], row[6])
	}, mysqlKeyParts(" AND DATABASE() IN (table_schema, referenced_table_schema)"))
	if err != nil {
		return nil, err
	}
	rules, err := db.Texts(ctx, q, "SELECT table_name, constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"+db.NoLimit)
	for _, row := range rules {
		if at := slices.IndexFunc(keys, func(k ForeignKey) bool { return k.Child == row[0] && k.Name == row[1] }); at >= 0 {
			keys[at].OnDelete, keys[at].OnUpdate = row[2], row[3]
		}
	}
	return keys, err
}

// mysqlPrograms has for each kind the query, its column for the database, and its order.
var mysqlPrograms = map[string]struct{ query, schema, order string }{
	Trigger: {"event_object_schema, trigger_name, action_statement, definer, event_object_table, action_timing, event_manipulation, '' FROM information_schema.triggers",
		"event_object_schema", "event_object_table, action_timing, event_manipulation, action_order"},
	View:    {"table_schema, table_name, view_definition, definer, '', '', '', '' FROM information_schema.views", "table_schema", "2"},
	Routine: {"routine_schema, routine_name, routine_definition, definer, '', '', '', routine_type FROM information_schema.routines", "routine_schema", "2, 8"},
	Event:   {"event_schema, event_name, event_definition, definer, '', '', '', '' FROM information_schema.events", "event_schema", "1, 2"},
}

func readMySQLPrograms(ctx context.Context, q db.Querier, kind, where string, args ...any) (found []Program, err error) {
	err = db.EachText(ctx, q, func(row []string) {
		found = append(found, Program{Kind: kind, Schema: row[0], Name: row[1], Body: row[2], Definer: row[3], Table: row[4], Timing: row[5], On: row[6], Form: row[7]})
	}, "SELECT "+mysqlPrograms[kind].query+" WHERE "+where+" ORDER BY "+mysqlPrograms[kind].order, args...)
	return found, err
}

func (mysql) programs(ctx context.Context, q db.Querier) (all []Program, err error) {
	for _, kind := range []string{Trigger, View, Routine, Event} {
		found, err := readMySQLPrograms(ctx, q, kind, mysqlPrograms[kind].schema+" = DATABASE()")
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// Triggers returns those of a MySQL table. The server shows them only to an account with TRIGGER.
func (h Handle) Triggers(ctx context.Context) ([]Program, error) {
	where, args := h.where("event_object_schema", "event_object_table")
	return untilShown(ctx, h, func() ([]Program, error) { return readMySQLPrograms(ctx, h.Conn, Trigger, where, args...) })
}

// Events returns those of every database of a MySQL server.
func Events(ctx context.Context, q db.Querier) ([]Program, error) {
	return readMySQLPrograms(ctx, q, Event, "TRUE")
}

// Routines returns those of a MySQL database, with their parameters.
func Routines(ctx context.Context, q db.Querier, database string) ([]Program, error) {
	routines, err := readMySQLPrograms(ctx, q, Routine, "routine_schema = ?", database)
	if err != nil {
		return nil, err
	}
	err = db.EachText(ctx, q, func(row []string) {
		if at := slices.IndexFunc(routines, func(r Program) bool { return r.Name == row[0] && r.Form == row[1] }); at >= 0 {
			routines[at].Parameters = append(routines[at].Parameters, Parameter{row[2], strings.ToLower(row[3])})
		}
	}, "SELECT specific_name, routine_type, parameter_name, dtd_identifier FROM information_schema.parameters WHERE specific_schema = ? ORDER BY ordinal_position", database)
	return routines, err
}

func (mysql) lookup(l Lookup) (string, []any) {
	var inSchema string
	if l.Schema == "" || l.Own {
		inSchema = "%s = DATABASE()"
	}
	named, args := l.condition(inSchema)
	query := `SELECT 'table', CONVERT(table_name USING utf8mb4), '', '' FROM information_schema.tables
		WHERE ` + named("table_schema", "table_name") + ` UNION ALL
		SELECT 'view', CONVERT(table_name USING utf8mb4), CONVERT(view_definition USING utf8mb4), '' FROM information_schema.views
		WHERE ` + named("table_schema", "table_name") + ` UNION ALL
		SELECT 'routine', CONVERT(routine_name USING utf8mb4), CONVERT(CONCAT('DECLARE ', COALESCE((
			SELECT GROUP_CONCAT(parameter_name) FROM information_schema.parameters p
			WHERE p.specific_schema = r.routine_schema AND p.specific_name = r.specific_name), ''), '; ', routine_definition) USING utf8mb4), ''
		FROM information_schema.routines r WHERE ` + named("routine_schema", "routine_name")
	return query + db.NoLimit, slices.Repeat(args, 3)
}
