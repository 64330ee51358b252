package schema

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
)

// answerSettings are the server's settings that change what a statement gives, stores or refuses.
const answerSettings = `'{timezone,datestyle,intervalstyle,timezone_abbreviations,extra_float_digits,bytea_output,lc_monetary,lc_numeric,lc_time,default_text_search_config,
	default_transaction_isolation,default_transaction_read_only,standard_conforming_strings,backslash_quote,array_nulls,transform_null_equals,xmlbinary,xmloption,
	gin_fuzzy_search_limit,row_security,session_replication_role}'::text[]`

// Two scopes of a Default.
const (
	ThisSession   = "the account and address of the mover"
	WholeDatabase = "the database"
)

// Reset_val is what this session would have without its own SET. A role's settings for all databases count if it has a right to the tables.
const pgDefaults = `SELECT key AS name, '' AS scope, value, true AS answers, '' AS statement FROM pg_database d, LATERAL (VALUES ('encoding', pg_encoding_to_char(encoding)::text),
		('lc_collate', datcollate::text), ('lc_ctype', datctype::text), ('icu_rules', to_jsonb(d) ->> 'daticurules'), ('locale', COALESCE(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale')),
		('locale_provider', CASE to_jsonb(d) ->> 'datlocprovider' WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END)) v(key, value) WHERE datname = current_database() AND value IS NOT NULL
	UNION ALL SELECT 'collation_version', '', to_jsonb(d) ->> 'datcollversion', false, '' FROM pg_database d WHERE datname = current_database() AND to_jsonb(d) ->> 'datcollversion' IS NOT NULL
	UNION ALL SELECT lower(name), '` + ThisSession + `', reset_val, true, format('ALTER DATABASE %%s SET %s = %s', name, replace(quote_literal(reset_val), '%', '%%'))
		FROM pg_settings WHERE lower(name) = ANY (` + answerSettings + `)
	UNION ALL SELECT lower(key), COALESCE('the role ' || rolname, '` + WholeDatabase + `'), value, lower(key) = ANY (` + answerSettings + ` || '{search_path,role}') OR key LIKE '%.%',
			format('ALTER %sDATABASE %%s SET %s = %s', 'ROLE ' || replace(quote_ident(rolname), '%', '%%') || ' IN ', key,
				replace(CASE WHEN key IN ('search_path', 'temp_tablespaces') THEN value ELSE quote_literal(value) END, '%', '%%'))
		FROM (SELECT DISTINCT ON (setrole, key) setrole, key, substr(setting, length(key) + 2) AS value FROM pg_db_role_setting, unnest(setconfig) setting, split_part(setting, '=', 1) key
			WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
				OR setdatabase = 0 AND (setrole = 0 OR setrole IN (SELECT oid FROM pg_roles WHERE $1::text::jsonb @> to_jsonb(rolname))) ORDER BY setrole, key, setdatabase DESC) s
		LEFT JOIN pg_roles r ON r.oid = setrole
	UNION ALL SELECT 'default_privileges', format('the new %s of %s', CASE defaclobjtype WHEN 'r' THEN 'tables' WHEN 'S' THEN 'sequences' WHEN 'f' THEN 'routines' ELSE 'types' END, defaclrole::regrole),
			string_agg(item::text, ', ' ORDER BY item::text COLLATE "C"), true, '' FROM pg_default_acl, unnest(defaclacl) item
		WHERE defaclnamespace IN (0, ` + here + `) AND defaclobjtype IN ('r', 'S', 'f', 'T') GROUP BY defaclrole, defaclobjtype
	ORDER BY 1, 2`

// A Default is something that a PostgreSQL database or its server decides for every session that does not say otherwise.
type Default struct {
	// Scope says for whom it holds, and is "" for what CREATE DATABASE fixes.
	Name, Scope, Value string
	// Answers is false if it changes only how fast or how long a statement runs.
	Answers bool
	// Statement sets it, with %s for the database.
	Statement string
}

// Defaults returns those of the connection's database, with all that some roles have there.
func Defaults(ctx context.Context, q db.Querier, roles []string) ([]Default, error) {
	return queryJSON[Default](ctx, q, pgDefaults, roles)
}

const pgNeighbours = chosen + ` SELECT 'whole publication' AS kind, pubname::text AS name, '' AS table FROM pg_publication WHERE puballtables
	UNION SELECT 'whole publication', pubname, '' FROM pg_publication p JOIN pg_depend part ON part.refclassid = p.tableoid AND part.refobjid = p.oid
		JOIN pg_depend d ON d.classid = part.classid AND d.objid = part.objid WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = ` + here + `
	UNION SELECT 'publication', pubname, relname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN chosen c ON c.oid = prrelid
	UNION SELECT 'subscription', (pg_identify_object_as_address('pg_subscription'::regclass, srsubid, 0)).object_names[1], relname FROM pg_subscription_rel JOIN chosen c ON c.oid = srrelid
	UNION SELECT 'security label', provider, relname FROM pg_seclabel JOIN chosen c ON c.oid = objoid AND classoid = 'pg_class'::regclass
	UNION SELECT 'large objects', '', '' WHERE EXISTS (SELECT FROM pg_largeobject_metadata)
	UNION SELECT 'oid column', attname, relname FROM chosen c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 JOIN pg_type t ON t.oid = atttypid
		WHERE 'oid'::regtype IN (t.oid, typbasetype, typelem) AND NOT relispartition
	UNION SELECT 'tablespace', spcname, '' FROM pg_class JOIN pg_tablespace s ON s.oid = reltablespace
		WHERE pg_class.oid IN (SELECT oid FROM chosen UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (SELECT oid FROM chosen))
	UNION SELECT 'policy role', rolname, relname FROM pg_policy JOIN chosen c ON c.oid = polrelid JOIN pg_roles r ON r.oid = ANY (polroles)
	UNION SELECT 'partition index', i.relname, c.relname FROM chosen c JOIN pg_index ON indrelid = c.oid JOIN pg_class i ON i.oid = indexrelid
		WHERE c.relispartition AND NOT i.relispartition AND (indisunique OR indisexclusion)
	ORDER BY 1, 2, 3`

// A Neighbour is something that has to do with PostgreSQL tables, and that pg_depend does not give as their part or their need.
type Neighbour struct {
	// Kind is "whole publication" for one that takes in every new table, "publication", "subscription", "security label",
	// "large objects", "oid column", "tablespace", "policy role", or "partition index" for a unique one that the parent lacks.
	Kind, Name, Table string
}

// Neighbours returns those of some tables of the connection's schema.
func Neighbours(ctx context.Context, q db.Querier, tables []string) ([]Neighbour, error) {
	return queryJSON[Neighbour](ctx, q, pgNeighbours, tables)
}

// Dependents describes what keeps some PostgreSQL tables from being dropped together.
func Dependents(ctx context.Context, q db.Querier, tables []string) (found []string, err error) {
	rows, err := queryJSON[struct{ Description string }](ctx, q, chosen+`, own(class, id) AS (SELECT 'pg_class'::regclass::oid, oid FROM chosen
			UNION SELECT classid, objid FROM own JOIN pg_depend ON refclassid = class AND refobjid = id AND deptype IN ('a', 'i'))
		SELECT DISTINCT COALESCE((SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite WHERE tableoid = classid AND oid = objid), pg_describe_object(classid, objid, objsubid)) AS description
		FROM own JOIN pg_depend ON refclassid = class AND refobjid = id WHERE (classid, objid) NOT IN (SELECT * FROM own) ORDER BY 1`, tables)
	for _, row := range rows {
		found = append(found, row.Description)
	}
	return found, err
}

// Versions returns a text that changes whenever the rows of some PostgreSQL tables may have changed past their triggers: with a
// table's file, a partition or child, a column that was dropped and added again, a trigger that was off for a while, or an enum's label.
func Versions(ctx context.Context, q db.Querier, tables []string) (string, error) {
	rows, err := queryJSON[struct{ Hash string }](ctx, q, chosen+` SELECT encode(sha256(convert_to(COALESCE(string_agg(version, ' ' ORDER BY version), ''), 'UTF8')), 'hex') AS hash FROM (
		SELECT concat_ws('/', oid, relfilenode, relnatts) FROM chosen
		UNION ALL SELECT concat_ws('/', inhrelid, i.xmin) FROM pg_inherits i JOIN chosen ON oid = inhparent
		UNION ALL SELECT concat_ws('/', g.oid, g.xmin) FROM pg_trigger g JOIN chosen c ON c.oid = tgrelid WHERE tgname LIKE 'gormflake\_%'
		UNION ALL SELECT concat_ws('/', e.oid, enumlabel) FROM pg_enum e JOIN pg_type t ON t.oid = enumtypid WHERE typnamespace = `+here+`
			OR ARRAY[t.oid, typarray] && ARRAY(SELECT atttypid FROM pg_attribute JOIN chosen c ON c.oid = attrelid)) v(version)`, tables)
	if err != nil {
		return "", err
	}
	return rows[0].Hash, nil
}
