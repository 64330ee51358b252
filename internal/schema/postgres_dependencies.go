package schema

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
)

// pgText is the SQL that the object f keeps as text, of whose names pg_depend knows nothing.
const pgText = `CASE f.class
	WHEN 'pg_proc'::regclass THEN (SELECT concat_ws('; ', prosrc, array_to_string(proconfig, '; ')) FROM pg_proc WHERE oid = f.id AND prolang NOT IN (12, 13))
	WHEN 'pg_trigger'::regclass THEN (SELECT replace(encode(tgargs, 'escape'), '\000', '; ') FROM pg_trigger WHERE oid = f.id)
	WHEN 'pg_policy'::regclass THEN (SELECT concat_ws('; ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE oid = f.id)
	WHEN 'pg_attrdef'::regclass THEN (SELECT substring(pg_get_expr(adbin, adrelid) FROM '.*::text\)::reg.*') FROM pg_attrdef WHERE oid = f.id) END`

// pgMentioned has the objects that a word of that text may stand for: those on the search path, and those of a schema that the text names too.
const pgMentioned = `SELECT o.class, o.id, 't' FROM (SELECT array_agg(word::name) AS words, array_agg(word::name) FILTER (WHERE called) AS calls FROM (
		SELECT DISTINCT COALESCE(m[1], lower(m[2])) AS word, m[3] IS NOT NULL AS called FROM regexp_matches(` + pgText + `, '(?:"([^"''\n]+)"|([\w$]*\w))(\s*\()?', 'g') m) w) w, LATERAL (
		SELECT tableoid, oid, pronamespace FROM pg_proc WHERE proname = ANY (calls)
		UNION ALL SELECT tableoid, oid, relnamespace FROM pg_class WHERE relname = ANY (words) AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
		UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type WHERE typname = ANY (words) AND (typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')
		UNION ALL SELECT tableoid, oid, collnamespace FROM pg_collation WHERE collname = ANY (words)
		UNION ALL SELECT tableoid, oid, cfgnamespace FROM pg_ts_config WHERE cfgname = ANY (words)
		UNION ALL SELECT tableoid, oid, dictnamespace FROM pg_ts_dict WHERE dictname = ANY (words)) o(class, id, namespace)
	WHERE words IS NOT NULL AND o.id >= 16384 AND (SELECT nspname FROM pg_namespace WHERE oid = namespace) = ANY (words || current_schemas(false))`

// pgDependencies starts at the chosen tables and at the schema's other objects, and goes on to what each one needs and to its parts. It
// stops at other tables and at an extension's members. It leaves out foreign keys, publications, and the triggers that stay behind.
const pgDependencies = chosen + `, walk(source, class, id, how) AS (
		SELECT '', 'pg_class'::regclass::oid, oid, '' FROM chosen
		UNION SELECT '', classid, objid, '' FROM pg_depend d WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ` + here + `
			AND classid IN ('pg_type'::regclass, 'pg_proc'::regclass, 'pg_operator'::regclass, 'pg_collation'::regclass, 'pg_ts_config'::regclass, 'pg_ts_dict'::regclass)
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = d.classid AND objid = d.objid AND deptype = 'e')
			AND NOT EXISTS (SELECT FROM pg_proc WHERE tableoid = classid AND oid = objid AND proname LIKE 'gormflake\_%')
		UNION SELECT '', tableoid, oid, '' FROM pg_extension
		UNION SELECT '', tableoid, oid, '' FROM pg_cast WHERE ` + isOwnCast + `
		UNION SELECT f.class || '/' || f.id, next.* FROM walk f, LATERAL (SELECT EXISTS (SELECT FROM pg_depend WHERE classid = f.class AND objid = f.id AND deptype = 'e') AS member,
				EXISTS (SELECT FROM pg_class WHERE tableoid = f.class AND oid = f.id AND relkind IN ('r', 'p', 'v', 'm', 'f') AND oid NOT IN (SELECT oid FROM chosen)) AS stays OFFSET 0) f_is, LATERAL (
			SELECT refclassid, refobjid, deptype::text FROM pg_depend WHERE classid = f.class AND objid = f.id AND refclassid <> 'pg_namespace'::regclass
				AND CASE WHEN member OR stays THEN deptype = 'e' ELSE true END
			UNION ALL SELECT classid, objid, '' FROM pg_depend WHERE refclassid = f.class AND refobjid = f.id AND deptype IN ('a', 'i') AND NOT member AND NOT stays
				AND classid <> 'pg_publication_rel'::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE tableoid = classid AND oid = objid AND contype = 'f')
				AND NOT EXISTS (SELECT FROM pg_trigger WHERE tableoid = classid AND oid = objid
					AND (tgname LIKE 'gormflake\_%' OR tgrelid NOT IN (SELECT oid FROM chosen WHERE $2::text::jsonb @> to_jsonb(relname))))
			UNION ALL SELECT * FROM (` + pgMentioned + `) m WHERE NOT member) next)
	SELECT f.class || '/' || f.id AS id, named.type AS kind, COALESCE(named.schema, '') AS schema, pg_describe_object(f.class, f.id, 0) AS description,
		COALESCE((SELECT typname::text FROM pg_type WHERE tableoid = f.class AND oid = f.id), address.object_names[cardinality(address.object_names)]) AS name,
		format('SELECT pg_get_object_address(%L, ARRAY[%s]::text[], %L)', address.type, (SELECT string_agg(CASE WHEN n = cardinality(address.object_names) - 1 AND name = current_schema() THEN 'current_schema()'
			WHEN named.type = 'type' AND named.schema = quote_ident(current_schema()) THEN quote_literal(f.id::regtype) ELSE quote_literal(name) END, ', ' ORDER BY n)
			FROM unnest(address.object_names) WITH ORDINALITY a(name, n)), address.object_args) AS address,
		` + pgText + ` AS text, EXISTS (SELECT FROM pg_proc WHERE tableoid = f.class AND oid = f.id AND prorettype = 'trigger'::regtype) AS forTrigger,
		(SELECT json_agg(json_build_object('id', class || '/' || id, 'how', how) ORDER BY class, id) FROM walk WHERE source = f.class || '/' || f.id AND how <> '') AS uses
	FROM (SELECT DISTINCT class, id FROM walk) f, pg_identify_object(f.class, f.id, 0) named, pg_identify_object_as_address(f.class, f.id, 0) address
	ORDER BY pg_describe_object(f.class, f.id, 0) COLLATE "C"`

// A Dependency is any object of PostgreSQL's that some tables have or need, or that their schema has.
type Dependency struct {
	ID string
	// Kind and Description are in PostgreSQL's words, such as "default value" and "default value for column n of table users".
	Kind, Schema, Name, Description string
	// Address is a query that fails in a database that has no such object.
	Address string
	// Text is the SQL that it keeps as text, such as a routine's body.
	Text string
	// ForTrigger is true of a trigger's function.
	ForTrigger bool
	Uses       []Use
}

// A Use leads from one Dependency to another.
type Use struct {
	ID string
	// How is a deptype of pg_depend, or Mentioned.
	How string
}

// Mentioned says of a use that the text has the other's name, which may also stand for something else.
const Mentioned = "t"

// Dependencies returns all that some tables of the connection's schema have and need, of whatever kind. Triggers count only on some of them.
func Dependencies(ctx context.Context, q db.Querier, tables, withTriggers []string) ([]Dependency, error) {
	return queryJSON[Dependency](ctx, q, pgDependencies, tables, withTriggers)
}
