package schema

import (
	"context"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// mysqlParts are the catalogue's views of a table: the columns that define something, the view, and its columns for the
// schema and, if it has one, for the table.
var mysqlParts = []struct{ columns, view, schema, table string }{
	{"engine, table_collation, create_options, table_comment", "tables", "table_schema", "table_name"},
	{"ordinal_position, column_name, column_type, is_nullable, QUOTE(column_default), extra, collation_name, generation_expression, column_comment", "columns", "table_schema", "table_name"},
	{"index_name, non_unique, seq_in_index, column_name, sub_part, collation, index_type", "statistics", "table_schema", "table_name"},
	{"constraint_name, ordinal_position, column_name, referenced_column_name", "key_column_usage", "table_schema", "table_name"},
	{"constraint_name, check_clause", "check_constraints", "constraint_schema", ""},
	{"partition_name, subpartition_name, partition_expression, partition_description", "partitions", "table_schema", "table_name"},
	{"constraint_name, referenced_table_name, update_rule, delete_rule", "referential_constraints", "constraint_schema", "table_name"},
	{"trigger_name, created", "triggers", "event_object_schema", "event_object_table"},
}

// Definitions returns lines that change when one of some tables of the connection's schema is altered. It asks a server once,
// however many tables there are. The lines are to be compared only with those of another call.
func Definitions(ctx context.Context, q db.Querier, d db.Dialect, tables []string) (lines []string, err error) {
	switch d {
	case db.Postgres:
		names := make([]string, len(tables))
		for i, table := range tables {
			names[i] = "('" + strings.ReplaceAll(d.Quote(table), "'", "''") + "')"
		}
		lines, err = db.Values[string](ctx, q, "SELECT concat(asked, ' ', line) FROM (VALUES "+strings.Join(names, ", ")+") wanted (asked), LATERAL ("+
			strings.ReplaceAll(postgresTable, "$1", "asked")+") found (line)")
	case db.MySQL:
		var names, queries []string
		for _, table := range tables {
			names = append(names, db.MySQLString(table))
		}
		for _, p := range mysqlParts {
			where := p.schema + " = DATABASE()"
			if p.table != "" {
				p.columns, where = p.table+", "+p.columns, where+" AND "+p.table+" IN ("+strings.Join(names, ", ")+")"
			}
			queries = append(queries, "SELECT CAST(CONCAT_WS(' ', "+p.columns+") AS BINARY) FROM information_schema."+p.view+" WHERE "+where)
		}
		lines, err = db.Values[string](ctx, q, strings.Join(queries, " UNION ALL ")+db.NoLimit)
	default:
		lines, err = db.Values[string](ctx, q, "SELECT COALESCE(sql, name) FROM sqlite_master")
	}
	slices.Sort(lines)
	return lines, err
}
