package schema

import (
	"context"
	"slices"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

type postgres struct{}

// here is the OID of the connection's schema.
const here = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

// notOfExtension is the SQL condition that no extension has made the object with an OID.
func notOfExtension(oid string) string {
	return "NOT EXISTS (SELECT FROM pg_depend WHERE objid = " + oid + " AND deptype = 'e')"
}

// collationName is the SQL for a cast to regcollation. The plugin also reads columns and indexes from servers that are too old for that.
func collationName(oid string) string {
	return `(SELECT CASE WHEN pg_collation_is_visible(co.oid) THEN '' ELSE collnamespace::regnamespace || '.' END || quote_ident(collname)
		FROM pg_collation co WHERE co.oid = ` + oid + ")"
}

func (postgres) columns(ctx context.Context, h Handle) (found []*Column, err error) {
	err = db.EachText(ctx, h.Conn, func(row []string) { found = append(found, columnOf(row)) }, `WITH RECURSIVE under(number, type, modifier) AS (
			SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
			UNION ALL SELECT number, typbasetype, typtypmod FROM under JOIN pg_type ON oid = type AND typtype = 'd')
		SELECT attname, format_type(type, modifier), CASE WHEN attcollation <> base.typcollation THEN `+collationName("attcollation")+` END, NOT attnotnull,
			adbin IS NOT NULL OR own.typdefaultbin IS NOT NULL, to_jsonb(a) ->> 'attgenerated' <> '',
			attidentity <> '' OR COALESCE(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false), false, has_column_privilege(attrelid, attnum, 'SELECT')
		FROM under JOIN pg_type base ON base.oid = type AND base.typtype <> 'd' JOIN pg_attribute a ON attrelid = to_regclass($1) AND attnum = number
		JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum ORDER BY attnum`, h.Quoted)
	return found, err
}

func (postgres) indexes(ctx context.Context, h Handle) (found []Index, err error) {
	err = db.EachText(ctx, h.Conn, func(row []string) {
		index := Index{
			Name: row[3], Written: row[4], Primary: isTrue(row[5]), Unique: isTrue(row[6]), Partial: isTrue(row[7]), Deferred: isTrue(row[8]),
			NullsCollide: isTrue(row[9]), Condition: row[10], exclusion: isTrue(row[11]), invalid: isTrue(row[12]),
		}
		found = addPart(found, index, Part{Column: row[0]}, row[1], row[2])
	}, `SELECT attname, CASE WHEN attname IS NULL THEN pg_get_indexdef(indexrelid, position::int, true) END,
			CASE WHEN indcollation[position - 1] <> attcollation THEN `+collationName("indcollation[position - 1]")+` END,
			relname, quote_ident(relname), indisprimary, indisunique OR indisexclusion, indpred IS NOT NULL OR indisexclusion OR NOT indisvalid, NOT indimmediate,
			to_jsonb(i) ->> 'indnullsnotdistinct', CASE WHEN indisunique THEN pg_get_expr(indpred, indrelid) END, indisexclusion AND NOT indisunique, NOT indisvalid
		FROM pg_index i JOIN pg_class c ON c.oid = indexrelid CROSS JOIN unnest(indkey) WITH ORDINALITY part(number, position)
		LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE indrelid = to_regclass($1) AND position <= indnkeyatts ORDER BY indexrelid, position`, h.Quoted)
	return found, err
}

func (postgres) changesItself(ctx context.Context, h Handle) (bool, error) {
	row, err := db.LastRow(ctx, h.Conn, "SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal", h.Quoted)
	return row != nil, err
}

// HidesRows reports whether PostgreSQL's row security keeps some of a table's rows from this account.
func HidesRows(ctx context.Context, q db.Querier, d db.Dialect, name string) (bool, error) {
	if d != db.Postgres {
		return false, nil
	}
	row, err := db.LastRow(ctx, q, "SELECT row_security_active(to_regclass($1)::oid)", d.QuoteTable(name))
	return err == nil && isTrue(row[0]), err
}

const (
	postgresTable = `SELECT concat_ws(' ', 'column', attname, format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END, pg_get_expr(adbin, adrelid))
		FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
		UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid, 0, true), CASE WHEN NOT indisvalid THEN 'INVALID' END) FROM pg_index WHERE indrelid = to_regclass($1)
		UNION ALL SELECT concat_ws(' ', 'constraint', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = to_regclass($1)
		UNION ALL SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal
		UNION ALL SELECT 'policy ' || polname FROM pg_policy WHERE polrelid = to_regclass($1)
		UNION ALL SELECT 'row level security' FROM pg_class WHERE oid = to_regclass($1) AND relrowsecurity`
	postgresTypes = `SELECT concat_ws(' ', 'type', typname, enumlabel, attname) FROM pg_type t LEFT JOIN pg_enum ON enumtypid = t.oid
		LEFT JOIN pg_class c ON c.oid = typrelid LEFT JOIN pg_attribute ON attrelid = c.oid
		WHERE typnamespace >= 2200 AND pg_type_is_visible(t.oid) AND (typtype IN ('e', 'd', 'r') OR relkind = 'c')
		UNION ALL SELECT 'function ' || proname FROM pg_proc WHERE pg_function_is_visible(oid) AND prorettype = 'trigger'::regtype
		UNION ALL SELECT 'collation ' || collname FROM pg_collation WHERE oid >= 16384 AND pg_collation_is_visible(oid)
		UNION ALL SELECT 'extension ' || extname FROM pg_extension`
)

func (postgres) definition(ctx context.Context, h Handle) ([][]string, error) {
	if h.Name == "" {
		return db.Texts(ctx, h.Conn, postgresTypes)
	}
	return db.Texts(ctx, h.Conn, postgresTable, h.Quoted)
}

func (postgres) fingerprint(ctx context.Context, h Handle) ([][]string, error) {
	return db.Texts(ctx, h.Conn, postgresTable+` UNION ALL SELECT concat_ws(' ', attname, attidentity::text, col_description(attrelid, attnum))
		FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY 1`, h.Quoted)
}

func (postgres) tableOf(ctx context.Context, q db.Querier, name string) ([][]string, error) {
	return db.Texts(ctx, q, `SELECT t.relname::text FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
		WHERE lower(i.relname) = $1 AND pg_table_is_visible(i.oid)`, name)
}

func (postgres) tables(ctx context.Context, q db.Querier) (found []*Table, err error) {
	err = db.EachText(ctx, q, func(row []string) {
		storage := Storage{Bytes: number(row[2]), Inherited: isTrue(row[3]), HasRule: isTrue(row[4]), HasReplicaTrigger: isTrue(row[5]), PartitionOf: row[6]}
		found = append(found, &Table{Name: Name{row[0], row[1]}, Storage: storage})
	}, `SELECT current_schema(), relname, pg_total_relation_size(oid),
			EXISTS (SELECT FROM pg_inherits JOIN pg_class k ON k.oid = inhrelid JOIN pg_class p ON p.oid = inhparent
				WHERE c.oid IN (inhrelid, inhparent) AND (NOT k.relispartition OR k.relkind = 'f' OR k.relnamespace <> p.relnamespace)),
			EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid), EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R') AND tgname NOT LIKE 'gormflake\_%'),
			(SELECT p.relname FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = c.oid AND c.relispartition AND p.relnamespace = c.relnamespace)
		FROM pg_class c WHERE relkind IN ('r', 'p') AND relnamespace = `+here+` AND `+notOfExtension("c.oid")+` ORDER BY 2`)
	return found, err
}

func (postgres) foreignKeys(ctx context.Context, q db.Querier) (keys []ForeignKey, err error) {
	name := func(c string) string {
		return "CASE WHEN " + c + ".relnamespace = " + here + " THEN " + c + ".relname::text ELSE " + c + ".relnamespace::regnamespace || '.' || " + c + ".relname END"
	}
	parts, err := db.Texts(ctx, q, `SELECT conname, `+name("c")+`, `+name("p")+`, confdeltype::text, confupdtype::text, c.relnamespace <> p.relnamespace, pg_get_constraintdef(k.oid), ca.attname, pa.attname
		FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY part(own, other, position)
		JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = own JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = other
		WHERE contype = 'f' AND conparentid = 0 AND `+here+` IN (c.relnamespace, p.relnamespace) ORDER BY 2, 1, position`)
	rules := map[string]string{"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
	for _, row := range parts {
		key := ForeignKey{Name: row[0], Child: row[1], Parent: row[2], OnDelete: rules[row[3]], OnUpdate: rules[row[4]], Outside: row[5] == "true", Definition: row[6]}
		keys = withPart(keys, key, row[7], row[8])
	}
	return keys, err
}

func (postgres) programs(ctx context.Context, q db.Querier) (found []Program, err error) {
	for _, query := range []string{
		`SELECT 'trigger', tgname, relname, quote_ident(proname) || '() ' || prosrc FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid
			WHERE NOT tgisinternal AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = g.tableoid AND objid = g.oid AND deptype = 'P') AND relnamespace = ` + here + ` ORDER BY 3, 2`,
		`SELECT 'routine', proname, '', string_agg(prosrc, '; ') FROM pg_proc p WHERE pronamespace = ` + here + ` AND ` + notOfExtension("p.oid") + ` GROUP BY 2 ORDER BY 2`,
	} {
		add := func(row []string) {
			found = append(found, Program{Kind: row[0], Name: row[1], Table: row[2], Body: row[3]})
		}
		if err := db.EachText(ctx, q, add, query); err != nil {
			return nil, err
		}
	}
	// What has a table's OID, and not its name: views, functions with a standard body, and the policies of other tables.
	err = db.EachText(ctx, q, func(row []string) {
		if last := len(found) - 1; last < 0 || found[last].Bound == nil || found[last].Name != row[1] || found[last].Table != row[3] {
			found = append(found, Program{Kind: row[0], Name: row[1], Table: row[3]})
		}
		last := &found[len(found)-1]
		last.Bound = append(last.Bound, row[2])
	}, `SELECT DISTINCT CASE classid WHEN 'pg_rewrite'::regclass THEN 'view' WHEN 'pg_proc'::regclass THEN 'routine' ELSE 'policy' END,
			COALESCE(ev_class::regclass::text, proname, polname), t.relname, (SELECT relname FROM pg_class WHERE oid = polrelid AND relnamespace = t.relnamespace)
		FROM pg_depend JOIN pg_class t ON t.oid = refobjid AND refclassid = 'pg_class'::regclass
		LEFT JOIN pg_rewrite r ON r.oid = objid AND classid = 'pg_rewrite'::regclass LEFT JOIN pg_proc f ON f.oid = objid AND classid = 'pg_proc'::regclass
		LEFT JOIN pg_policy y ON y.oid = objid AND classid = 'pg_policy'::regclass
		WHERE t.relnamespace = `+here+` AND t.relkind IN ('r', 'p') AND (ev_class <> t.oid OR f.oid IS NOT NULL OR polrelid <> t.oid) ORDER BY 1, 2, 4, 3`)
	return found, err
}

// Redirects reports whether PostgreSQL may store an INSERT's rows without counting them, as a rule does, or the trigger of a table
// that others inherit from.
func (h Handle) Redirects(ctx context.Context) bool {
	if h.Dialect != db.Postgres {
		return false
	}
	row, _ := db.LastRow(ctx, h.Conn, "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r' AND (relhassubclass OR relhasrules)", h.Quoted)
	return row != nil
}

// lookup leaves out an extension's routines, which know nothing of the application's tables.
func (postgres) lookup(l Lookup) (string, []any) {
	var inSchema string
	if l.Schema == "" {
		inSchema = "%s = ANY (current_schemas(false))"
	}
	named, args := l.condition(inSchema)
	query := `SELECT 'view', relname::text, pg_get_viewdef(c.oid), '' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('v', 'm') AND nspname NOT IN ('pg_catalog', 'information_schema') AND ` + named("nspname", "relname") + ` UNION ALL
		SELECT 'routine', proname::text, CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END,
			(SELECT replace(substr(setting, 13), '"$user"', format('%I, %I', current_user, pg_get_userbyid(proowner)))
			FROM unnest(proconfig) setting WHERE setting LIKE 'search_path=%')
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
		WHERE lanname NOT IN ('c', 'internal') AND nspname <> 'pg_catalog' AND ` + named("nspname", "proname") + `
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')`
	return sqlparse.Bind(db.Postgres, query), slices.Repeat(args, 2)
}
