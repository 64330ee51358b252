package schema

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// PostgreSQL has no SHOW CREATE TABLE, so this file and postgres_objects.go write the statements that make its objects again.
//
// They do not run pg_dump. A mover is a library with pools, which has no address or password to give a program, and pg_dump has to be
// as new as the server. Its output also names the schema everywhere, and has nothing of what a table needs. The price is a list of
// known kinds, so Dependencies finds whatever is not on it, and scripts/test-schemas compares the outcome with pg_dump's.

// chosen starts a query with the relations of the connection's schema that the JSON array $1 names.
const chosen = `WITH RECURSIVE chosen AS (SELECT * FROM pg_class WHERE relnamespace = ` + here + ` AND relname = ANY (ARRAY(SELECT json_array_elements_text($1::text::json))::name[]))`

// queryJSON reads each row of a query into a struct that has its columns as fields. The lists of names go into the text, as JSON for $1
// and $2: planning takes most of the time, and the server plans a prepared statement only once if it has no parameters.
func queryJSON[Row any](ctx context.Context, q db.Querier, query string, lists ...[]string) (rows []Row, err error) {
	var literals []string
	for i, names := range lists {
		text, _ := json.Marshal(append([]string{}, names...)) // strings cannot fail
		literals = append(literals, fmt.Sprintf("$%d::text", i+1), fmt.Sprintf("convert_from(decode('%x', 'hex'), 'UTF8')", text))
	}
	row, err := db.LastRow(ctx, q, "SELECT COALESCE(json_agg(r), '[]')::text FROM ("+strings.NewReplacer(literals...).Replace(query)+") r")
	if err != nil {
		return nil, err
	}
	return rows, json.Unmarshal([]byte(row[0]), &rows)
}

// comment is the SQL for what follows an object's statement to give it its comment.
func comment(catalog, oid, object string) string {
	return "COALESCE('; COMMENT ON ' || " + object + " || ' IS ' || quote_literal(obj_description(" + oid + ", '" + catalog + "')), '')"
}

// options is the SQL for the text within the brackets of WITH or SET, or NULL. A value can have any character.
func options(prefix, array string) string {
	return "(SELECT string_agg(format('" + prefix + "%I = %L', option_name, option_value), ', ') FROM pg_options_to_table(" + array + "))"
}

// inTablespace is the SQL for what precedes a relation's statement to put it into its tablespace, if the server has that.
func inTablespace(relation string) string {
	return `COALESCE((SELECT format('SELECT set_config(''default_tablespace'', spcname, true) FROM pg_tablespace WHERE spcname = %L; ', spcname)
		FROM pg_tablespace WHERE oid = ` + relation + ".reltablespace), '')"
}

const sequenceOptions = `format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END)`

// pgColumn is the column a of the table c. Since PostgreSQL 18 a NOT NULL is a constraint, which can be NOT VALID.
const pgColumn = `concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod), CASE WHEN attcollation <> typcollation THEN 'COLLATE ' || attcollation::regcollation END,
	CASE WHEN attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s)%s', pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN ' STORED' END)
		WHEN attidentity <> '' THEN (SELECT format('GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seqrelid::regclass, ` + sequenceOptions + `)
			FROM pg_depend JOIN pg_sequence ON seqrelid = objid AND classid = 'pg_class'::regclass WHERE refclassid = classid AND refobjid = c.oid AND refobjsubid = attnum AND deptype = 'i')
		ELSE 'DEFAULT ' || pg_get_expr(adbin, adrelid) END,
	CASE WHEN attnotnull THEN COALESCE((SELECT CASE WHEN convalidated THEN concat('NOT NULL', CASE WHEN connoinherit THEN ' NO INHERIT' END) ELSE '' END
		FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND conkey[1] = attnum), 'NOT NULL') END)`

// pgColumnSettings has a row for each setting of a column of the table or index c.
var pgColumnSettings = `SELECT attnum, attname, setting FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY[
		CASE WHEN attstattarget >= 0 THEN 'STATISTICS ' || attstattarget END,
		CASE WHEN c.relkind IN ('r', 'p') AND attstorage <> typstorage THEN 'STORAGE ' || CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END END,
		CASE WHEN c.relkind IN ('r', 'p') THEN 'COMPRESSION ' || CASE to_jsonb(a) ->> 'attcompression' WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END END,
		CASE WHEN c.relkind IN ('r', 'p') THEN '(' || ` + options("", "attoptions") + ` || ')' END]) setting
	WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND setting IS NOT NULL`

// pgTable makes the table c with nothing but its columns.
var pgTable = `concat(` + inTablespace("c") + `, format('CREATE %sTABLE %I (%s)', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, relname,
		(SELECT string_agg(` + pgColumn + `, ', ' ORDER BY attnum) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)),
	' PARTITION BY ' || pg_get_partkeydef(c.oid), (SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam),
	' WITH (' || NULLIF(concat_ws(', ', ` + options("", "c.reloptions") + `, (SELECT ` + options("toast.", "reloptions") + ` FROM pg_class WHERE oid = c.reltoastrelid)), '') || ')',
	CASE WHEN reloftype <> 0 THEN format('; ALTER TABLE %I OF %s', relname, reloftype::regtype) END,
	(SELECT string_agg(format('; ALTER TABLE %I ALTER %I SET %s', relname, attname, setting), '' ORDER BY attnum, setting) FROM (` + pgColumnSettings + `) s))`

// pgIndexSettings follows the statement of the index c, whose row of pg_index is i.
var pgIndexSettings = `concat(CASE WHEN indisclustered THEN format('; ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, c.relname) END,
	CASE WHEN indisreplident THEN format('; ALTER TABLE ONLY %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, c.relname) END,
	(SELECT string_agg(format('; ALTER INDEX %I ALTER %s SET %s', c.relname, attnum, setting), '' ORDER BY attnum) FROM (` + pgColumnSettings + `) s),
	` + comment("pg_class", "c.oid", "'INDEX ' || quote_ident(c.relname)") + `)`

var constraintComment = comment("pg_constraint", "k.oid", "format('CONSTRAINT %I ON %s', conname, conrelid::regclass)")

// pgParts gives a table, a stage and a statement. Each partition is made as a table of its own, so that all its parts keep their names.
// Attaching it then pairs them with its parent's.
var pgParts = chosen + ` SELECT t.relname AS table, part.* FROM chosen t, LATERAL (
	SELECT CASE WHEN NOT convalidated THEN 'unchecked' ELSE 'constraint' END AS stage, concat(` + inTablespace("c") + `,
			format('ALTER TABLE %I ADD CONSTRAINT %I %s', t.relname, conname, pg_get_constraintdef(k.oid)),
			CASE WHEN contype <> 'x' AND c.relkind = 'i' THEN '; ALTER INDEX ' || quote_ident(c.relname) || ' SET (' || ` + options("", "c.reloptions") + ` || ')' END,
			` + pgIndexSettings + `, ` + constraintComment + `) AS statement,
			format('SELECT FROM pg_constraint WHERE conrelid = %L::regclass AND conname = %L', quote_ident(t.relname), conname) AS exists
		FROM pg_constraint k LEFT JOIN pg_class c ON c.oid = conindid LEFT JOIN pg_index i ON indexrelid = c.oid
		WHERE conrelid = t.oid AND (contype IN ('p', 'u', 'x', 'c') OR contype = 'n' AND NOT convalidated) AND (convalidated OR coninhcount = 0)
	UNION ALL SELECT CASE WHEN indisunique THEN 'constraint' ELSE 'index' END, concat(` + inTablespace("c") + `, pg_get_indexdef(c.oid, 0, true), ` + pgIndexSettings + `,
			(SELECT string_agg(format('; ALTER INDEX %I ATTACH PARTITION %s', c.relname, inhrelid::regclass), '' ORDER BY inhrelid::regclass::text) FROM pg_inherits WHERE inhparent = c.oid AND NOT indisunique)),
			format('SELECT FROM pg_index WHERE indrelid = %L::regclass AND indexrelid = to_regclass(%L)', quote_ident(t.relname), quote_ident(c.relname))
		FROM pg_index i JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = t.oid AND indisvalid
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u', 'x'))
	UNION ALL SELECT 'name', format('DO %L', format('DECLARE given name; BEGIN FOR given IN SELECT conname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
			WHERE conrelid = %L::regclass AND contype = ''n'' AND attname = %L AND conname <> %L LOOP EXECUTE format(''ALTER TABLE %%s RENAME CONSTRAINT %%I TO %%I'', %1$L, given, %3$L); END LOOP; END',
			quote_ident(t.relname), attname, conname)), '' FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
		WHERE conrelid = t.oid AND contype = 'n' AND convalidated AND conname <> format('%s_%s_not_null', t.relname, attname)
	UNION ALL SELECT 'attach', format('ALTER TABLE %s ATTACH PARTITION %I %s', inhparent::regclass, t.relname, pg_get_expr(t.relpartbound, t.oid)), '' FROM pg_inherits WHERE inhrelid = t.oid AND t.relispartition
	UNION ALL SELECT 'trigger', pg_get_triggerdef(g.oid, true), '' FROM pg_trigger g WHERE tgrelid = t.oid AND NOT tgisinternal AND tgparentid = 0 AND tgname NOT LIKE 'gormflake\_%'
	UNION ALL SELECT 'trigger setting', concat(CASE tgenabled WHEN 'D' THEN format('ALTER TABLE ONLY %I DISABLE TRIGGER %I', t.relname, tgname) END,
			` + comment("pg_trigger", "g.oid", "format('TRIGGER %I ON %I', tgname, t.relname)") + `), ''
		FROM pg_trigger g WHERE tgrelid = t.oid AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstrrelid = 0 AND tgconstrindid = 0) AND tgname NOT LIKE 'gormflake\_%'
	UNION ALL SELECT 'setting', concat(format('CREATE POLICY %I ON %I AS %s FOR %s TO %s', policyname, tablename, permissive, cmd,
				(SELECT string_agg(CASE r WHEN 'public' THEN r ELSE quote_ident(r) END, ', ') FROM unnest(roles) r)), ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')',
			` + comment("pg_policy", "y.oid", "format('POLICY %I ON %I', polname, t.relname)") + `), ''
		FROM pg_policy y JOIN pg_policies ON schemaname = current_schema() AND tablename = t.relname AND policyname = polname WHERE polrelid = t.oid
	UNION ALL SELECT 'setting', format('ALTER TABLE ONLY %I %s', t.relname, setting), '' FROM unnest(ARRAY[CASE WHEN t.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
		CASE WHEN t.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END, 'REPLICA IDENTITY ' || CASE t.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END]) setting WHERE setting IS NOT NULL
	UNION ALL SELECT 'setting', format('ALTER SEQUENCE %s OWNED BY %I.%I', objid::regclass, t.relname, attname), '' FROM pg_depend JOIN pg_sequence ON seqrelid = objid AND classid = 'pg_class'::regclass
		JOIN pg_attribute ON attrelid = t.oid AND attnum = refobjsubid WHERE refclassid = classid AND refobjid = t.oid AND deptype = 'a'
	UNION ALL SELECT 'comment', ` + constraintComment + `, format('SELECT WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = %L::regclass AND conname = %L)', quote_ident(t.relname), conname)
		FROM pg_constraint k WHERE conrelid = t.oid AND contype IN ('f', 'n')
	) part WHERE statement <> '' ORDER BY 1, statement COLLATE "C"`

// A Stage says when a part of a PostgreSQL table can be made.
type Stage string

// The stages, in their order.
const (
	// NotNullNames are PostgreSQL 18's. They depend on a table's history, and so differ between equal tables.
	NotNullNames Stage = "name"
	// Constraints include the unique indexes.
	Constraints     Stage = "constraint"
	Attachment      Stage = "attach"
	Triggers        Stage = "trigger"
	TriggerSettings Stage = "trigger setting"
	// Settings include the policies.
	Settings Stage = "setting"
	// SecondaryIndexes are those that are not unique. A partition's come before its parent's.
	SecondaryIndexes Stage = "index"
	// Unchecked are the constraints that old rows may break.
	Unchecked Stage = "unchecked"
	// KeyComments are those on foreign keys and NOT NULL constraints.
	KeyComments Stage = "comment"
)

// A TablePart is something that a PostgreSQL table has besides its columns and foreign keys.
type TablePart struct {
	Table     string
	Stage     Stage
	Statement string
	// Exists is a query that has a row if the statement is needless. The parts that wait for the rows have one.
	Exists string
}

// TableParts returns those of some tables of the connection's schema.
func TableParts(ctx context.Context, q db.Querier, tables []string) ([]TablePart, error) {
	return queryJSON[TablePart](ctx, q, pgParts, tables)
}

// GrantsLike returns the statements that give every role the same rights to the rows of a table as it has to those of another.
func GrantsLike(ctx context.Context, q db.Querier, table, model string) ([]string, error) {
	rows, err := db.Texts(ctx, q, `SELECT format('GRANT %s ON %I TO %s', string_agg(privilege_type, ', '), $1::text, COALESCE(quote_ident(rolname), 'PUBLIC'))
		FROM pg_class c CROSS JOIN aclexplode(COALESCE(relacl, acldefault('r', relowner))) LEFT JOIN pg_roles r ON r.oid = grantee
		WHERE c.oid = to_regclass($2) AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE') GROUP BY rolname`, table, model)
	return slices.Concat(rows...), err
}
