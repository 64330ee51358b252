package schema

import (
	"context"

	"github.com/gormflake/gormflake/internal/db"
)

// The kinds of object that can be made again. Each query gives the catalogue and OID, the keyword and the name by which statements
// refer to the object, its bare name, its statement, the condition that a row of the catalogue is such an object, its owner and its grants.
const (
	// An extension that is in another schema gets that too.
	pgExtensions = `SELECT tableoid AS catalog, oid, 'EXTENSION' AS keyword, quote_ident(extname) AS written, extname AS name, CASE extnamespace WHEN ` + here + ` THEN format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', extname)
			ELSE format('DO %L; CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s CASCADE', format('BEGIN IF to_regnamespace(%L) IS NULL THEN CREATE SCHEMA %s; GRANT USAGE ON SCHEMA %2$s TO PUBLIC; END IF; END',
				extnamespace::regnamespace, extnamespace::regnamespace), extname, extnamespace::regnamespace) END AS statement,
		format('extname = %L', extname) AS same, NULL::oid AS owner, NULL::aclitem[] AS acl FROM pg_extension WHERE extname <> 'plpgsql'`

	pgCollations = `SELECT tableoid, oid, 'COLLATION', quote_ident(collname), collname, format('CREATE COLLATION %I (provider = %s, %s, deterministic = %s%s)', collname,
			CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
			CASE collprovider WHEN 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
				ELSE format('locale = %L', COALESCE(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate::text)) END,
			collisdeterministic::text, ', rules = ' || quote_literal(to_jsonb(c) ->> 'collicurules')),
		format('collname = %L AND pg_collation_is_visible(oid)', collname), collowner, NULL FROM pg_collation c WHERE collnamespace = ` + here

	// A range with a canonical function needs a shell type and C, and is not among these.
	pgTypes = `SELECT tableoid, oid, 'TYPE', quote_ident(typname), typname, CASE typtype
			WHEN 'e' THEN format('CREATE TYPE %I AS ENUM (%s)', typname, (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
			WHEN 'c' THEN format('CREATE TYPE %I AS (%s)', typname, (SELECT string_agg(concat(format('%I %s', attname, format_type(atttypid, atttypmod)),
				CASE WHEN attcollation <> b.typcollation THEN ' COLLATE ' || attcollation::regcollation END), ', ' ORDER BY attnum)
				FROM pg_attribute JOIN pg_type b ON b.oid = atttypid WHERE attrelid = t.typrelid AND NOT attisdropped))
			WHEN 'r' THEN (SELECT format('CREATE TYPE %I AS RANGE (%s)', t.typname, concat_ws(', ', 'subtype = ' || rngsubtype::regtype, 'subtype_diff = ' || NULLIF(rngsubdiff::oid, 0)::regproc,
				'collation = ' || NULLIF(rngcollation, b.typcollation)::regcollation, 'multirange_type_name = ' || (to_jsonb(r) ->> 'rngmultitypid')::oid::regtype,
				(SELECT 'subtype_opclass = ' || CASE WHEN pg_opclass_is_visible(oid) THEN '' ELSE opcnamespace::regnamespace || '.' END || quote_ident(opcname) FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault)))
				FROM pg_range r JOIN pg_type b ON b.oid = rngsubtype WHERE rngtypid = t.oid AND rngcanonical = 0)
			ELSE concat_ws(' ', format('CREATE DOMAIN %I AS %s', typname, format_type(typbasetype, typtypmod)),
				(SELECT 'COLLATE ' || t.typcollation::regcollation FROM pg_type b WHERE b.oid = t.typbasetype AND b.typcollation <> t.typcollation),
				'DEFAULT ' || pg_get_expr(typdefaultbin, 0),
				CASE WHEN typnotnull THEN concat((SELECT format('CONSTRAINT %I ', conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'n' AND conname <> t.typname || '_not_null'), 'NOT NULL') END,
				(SELECT string_agg(format('; ALTER DOMAIN %I ADD CONSTRAINT %I %s', t.typname, conname, pg_get_constraintdef(oid)), '' ORDER BY conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c')) END,
		format('typname = %L AND pg_type_is_visible(oid)', typname), typowner, COALESCE(typacl, acldefault('T', typowner))
		FROM pg_type t WHERE typnamespace = ` + here + ` AND (typtype IN ('e', 'd', 'r') OR (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')`

	pgAggregate = `SELECT format('CREATE AGGREGATE %I(%s) (%s)', proname, COALESCE(NULLIF(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
			'stype = ' || aggtranstype::regtype, 'mstype = ' || NULLIF(aggmtranstype, 0)::regtype, 'sspace = ' || NULLIF(aggtransspace, 0), 'msspace = ' || NULLIF(aggmtransspace, 0),
			(SELECT string_agg(concat(option, ' = ', CASE WHEN NOT pg_function_is_visible(f.oid) THEN f.pronamespace::regnamespace || '.' END, quote_ident(f.proname)), ', ' ORDER BY option)
				FROM unnest('{sfunc,finalfunc,combinefunc,serialfunc,deserialfunc,msfunc,minvfunc,mfinalfunc}'::text[],
					ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn, aggmfinalfn]) o(option, id) JOIN pg_proc f ON f.oid = id),
			'initcond = ' || quote_literal(agginitval), 'minitcond = ' || quote_literal(aggminitval), CASE WHEN aggfinalextra THEN 'finalfunc_extra' END, CASE WHEN aggmfinalextra THEN 'mfinalfunc_extra' END,
			'finalfunc_modify = ' || CASE aggfinalmodify WHEN 'r' THEN 'read_only' WHEN 's' THEN 'shareable' ELSE 'read_write' END,
			'mfinalfunc_modify = ' || CASE aggmfinalmodify WHEN 'r' THEN 'read_only' WHEN 's' THEN 'shareable' ELSE 'read_write' END,
			(SELECT 'sortop = ' || ` + operatorName + ` FROM pg_operator WHERE oid = aggsortop), CASE aggkind WHEN 'h' THEN 'hypothetical' END,
			'parallel = ' || CASE proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END)) FROM pg_aggregate WHERE aggfnoid = p.oid`

	// Nobody may call one with its owner's rights until it has its owner and its grants.
	pgRoutines = `SELECT tableoid, oid, 'ROUTINE', oid::regprocedure::text, proname, CASE prokind WHEN 'a' THEN (` + pgAggregate + `)
			ELSE concat(regexp_replace(pg_get_functiondef(oid), '^(CREATE OR REPLACE \w+ )("([^"]|"")*"|[^.]*)\.', '\1'), CASE WHEN prosecdef THEN format('; REVOKE ALL ON ROUTINE %s FROM PUBLIC', oid::regprocedure) END) END,
		format('proname = %L AND CASE WHEN pg_function_is_visible(oid) THEN oid::regprocedure::text = %L END', proname, oid::regprocedure), proowner, COALESCE(proacl, acldefault('f', proowner))
		FROM pg_proc p WHERE pronamespace = ` + here + ` AND proname NOT LIKE 'gormflake\_%'`

	operatorName = `CASE WHEN pg_operator_is_visible(oid) THEN oprname::text ELSE format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) END`

	// Naming another operator makes an empty one, which its own statement then fills.
	pgOperators = `SELECT tableoid, oid, 'OPERATOR', oid::regoperator::text, oprname, format('CREATE OPERATOR %s (%s)', oprname, concat_ws(', ',
			(SELECT concat('function = ', CASE WHEN NOT pg_function_is_visible(oid) THEN pronamespace::regnamespace || '.' END, quote_ident(proname)) FROM pg_proc WHERE oid = oprcode),
			'leftarg = ' || NULLIF(oprleft, 0)::regtype, 'rightarg = ' || NULLIF(oprright, 0)::regtype, 'restrict = ' || NULLIF(oprrest::oid, 0)::regproc, 'join = ' || NULLIF(oprjoin::oid, 0)::regproc,
			(SELECT 'commutator = ' || ` + operatorName + ` FROM pg_operator WHERE oid = o.oprcom), (SELECT 'negator = ' || ` + operatorName + ` FROM pg_operator WHERE oid = o.oprnegate),
			CASE WHEN oprcanhash THEN 'hashes' END, CASE WHEN oprcanmerge THEN 'merges' END)),
		format('oprname = %L AND oprcode <> 0 AND CASE WHEN pg_operator_is_visible(oid) THEN oid::regoperator::text = %L END', oprname, oid::regoperator), oprowner, NULL
		FROM pg_operator o WHERE oprnamespace = ` + here + ` AND oprcode <> 0`

	pgCasts = `SELECT tableoid, oid, 'CAST', format('(%s AS %s)', castsource::regtype, casttarget::regtype), format('%s:%s', castsource::regtype, casttarget::regtype),
		format('CREATE CAST (%s AS %s) %s%s', castsource::regtype, casttarget::regtype, CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
			CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END),
		format('castsource = to_regtype(%L) AND casttarget = to_regtype(%L)', castsource::regtype, casttarget::regtype), NULL, NULL FROM pg_cast WHERE ` + isOwnCast

	isOwnCast = `oid >= 16384 AND (EXISTS (SELECT FROM pg_type WHERE oid IN (castsource, casttarget) AND typnamespace = ` + here + `)
		OR EXISTS (SELECT FROM pg_proc WHERE oid = castfunc AND pronamespace = ` + here + `) OR castsource < 16384 AND casttarget < 16384 AND castfunc < 16384)`

	pgDictionaries = `SELECT tableoid, oid, 'TEXT SEARCH DICTIONARY', quote_ident(dictname), dictname, format('CREATE TEXT SEARCH DICTIONARY %I (template = %s%s)', dictname,
			(SELECT concat(CASE WHEN NOT pg_ts_template_is_visible(oid) THEN tmplnamespace::regnamespace || '.' END, quote_ident(tmplname)) FROM pg_ts_template WHERE oid = dicttemplate), ', ' || dictinitoption),
		format('dictname = %L AND pg_ts_dict_is_visible(oid)', dictname), dictowner, NULL FROM pg_ts_dict WHERE dictnamespace = ` + here

	pgConfigurations = `SELECT tableoid, oid, 'TEXT SEARCH CONFIGURATION', quote_ident(cfgname), cfgname, concat(format('CREATE TEXT SEARCH CONFIGURATION %I (parser = %s)', cfgname,
			(SELECT concat(CASE WHEN NOT pg_ts_parser_is_visible(oid) THEN prsnamespace::regnamespace || '.' END, quote_ident(prsname)) FROM pg_ts_parser WHERE oid = cfgparser)),
			(SELECT string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %I ADD MAPPING FOR %I WITH %s', cfgname, alias, dictionaries), '' ORDER BY tokid) FROM ts_token_type(cfgparser),
				LATERAL (SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS dictionaries FROM pg_ts_config_map WHERE mapcfg = c.oid AND maptokentype = tokid) m WHERE dictionaries IS NOT NULL)),
		format('cfgname = %L AND pg_ts_config_is_visible(oid)', cfgname), cfgowner, NULL FROM pg_ts_config c WHERE cfgnamespace = ` + here

	// That of an identity column comes with its table. One that a table owns changes hands with it.
	pgSequences = `SELECT c.tableoid, c.oid, 'SEQUENCE', quote_ident(relname), relname, CASE WHEN deptype = 'i' THEN '' ELSE
			format('CREATE %sSEQUENCE %I AS %s %s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, relname, seqtypid::regtype, ` + sequenceOptions + `) END,
		format('oid = to_regclass(%L)', quote_ident(relname)), relowner, COALESCE(relacl, acldefault('s', relowner)) FROM pg_class c JOIN pg_sequence ON seqrelid = c.oid
		LEFT JOIN pg_depend ON classid = c.tableoid AND objid = c.oid AND deptype = 'i' WHERE relnamespace = ` + here + ` AND relname NOT LIKE 'gormflake\_%'`

	pgStatistics = `SELECT tableoid, oid, 'STATISTICS', quote_ident(stxname), stxname, concat(regexp_replace(pg_get_statisticsobjdef(oid), '^(CREATE STATISTICS )("([^"]|"")*"|[^.]*)\.', '\1'),
			CASE WHEN stxstattarget >= 0 THEN format('; ALTER STATISTICS %I SET STATISTICS %s', stxname, stxstattarget) END),
		format('stxname = %L AND pg_statistics_obj_is_visible(oid)', stxname), stxowner, NULL FROM pg_statistic_ext WHERE stxnamespace = ` + here + ` AND stxrelid IN (SELECT oid FROM chosen)`
)

var pgObjects = chosen + `, made AS (` + pgExtensions + ` UNION ALL ` + pgCollations + ` UNION ALL ` + pgTypes + ` UNION ALL ` + pgRoutines + ` UNION ALL ` + pgOperators +
	` UNION ALL ` + pgCasts + ` UNION ALL ` + pgDictionaries + ` UNION ALL ` + pgConfigurations + ` UNION ALL ` + pgSequences + ` UNION ALL ` + pgStatistics + `
		UNION ALL SELECT 'pg_class'::regclass, oid, 'TABLE', quote_ident(relname), relname, ` + pgTable + `, 'false', relowner, COALESCE(relacl, acldefault('r', relowner)) FROM chosen c)
	SELECT catalog || '/' || m.oid AS id, lower(keyword) AS kind, name, written, statement AS create, format('DROP %s IF EXISTS %s', keyword, written) AS drop,
		format('SELECT FROM %s WHERE %s', catalog::regclass, same) AS exists, pg_get_userbyid(owner) AS owner_name,
		(SELECT string_agg(format('COMMENT ON %s IS %L', object, description), '; ' ORDER BY object COLLATE "C") FROM (
			SELECT format('%s %s', keyword, written), description FROM pg_description WHERE objoid = m.oid AND classoid = catalog AND objsubid = 0 AND keyword <> 'EXTENSION'
			UNION ALL SELECT format('COLUMN %s.%I', written, attname), description FROM pg_attribute JOIN pg_description ON objoid = attrelid AND classoid = 'pg_class'::regclass AND objsubid = attnum
				WHERE attrelid = CASE keyword WHEN 'TABLE' THEN m.oid WHEN 'TYPE' THEN (SELECT typrelid FROM pg_type WHERE oid = m.oid) END
			UNION ALL SELECT format('CONSTRAINT %I ON DOMAIN %s', conname, written), obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE contypid = m.oid AND keyword = 'TYPE'
			) c(object, description) WHERE description IS NOT NULL) AS comments,
		keyword = 'TYPE' AND EXISTS (SELECT FROM pg_constraint WHERE contypid = m.oid AND NOT convalidated) AS unchecked,
		keyword = 'ROUTINE' AND EXISTS (SELECT FROM pg_proc WHERE oid = m.oid AND prosecdef) AS definer,
		keyword = 'TABLE' AND NOT '{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}' <@ ARRAY(SELECT privilege_type FROM aclexplode(NULLIF(acl, '{}')) WHERE grantee = owner) AS restricted,
		(SELECT json_agg(json_build_object('role', role, 'statement', statement, 'revoke', undo) ORDER BY step, statement) FROM (
			SELECT 1, 'public', format('REVOKE ALL ON %s %s FROM PUBLIC', keyword, written), '' WHERE acl IS NOT NULL AND NOT EXISTS (SELECT FROM aclexplode(NULLIF(acl, '{}')) WHERE grantee = 0)
			UNION SELECT 1, COALESCE(rolname, 'public'), format('REVOKE %s ON %s %s FROM %s', privilege_type, keyword, written, COALESCE(quote_ident(rolname), 'PUBLIC')), ''
				FROM pg_default_acl CROSS JOIN aclexplode(NULLIF(defaclacl, '{}')) LEFT JOIN pg_roles r ON r.oid = grantee WHERE defaclnamespace IN (0, ` + here + `) AND grantee NOT IN (owner, defaclrole)
				AND defaclobjtype::text = CASE keyword WHEN 'TABLE' THEN 'r' WHEN 'SEQUENCE' THEN 'S' WHEN 'ROUTINE' THEN 'f' WHEN 'TYPE' THEN 'T' END
				AND (grantee, privilege_type) NOT IN (SELECT grantee, privilege_type FROM aclexplode(NULLIF(acl, '{}')))
			UNION ALL SELECT 2, COALESCE(rolname, 'public'), format('GRANT %s ON %s %s TO %s%s', string_agg(privilege_type || columns, ', '), keyword, written, COALESCE(quote_ident(rolname), 'PUBLIC'),
					CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
				format('REVOKE %s ON %s %s FROM %s%s', string_agg(privilege_type || columns, ', '), keyword, written, COALESCE(quote_ident(rolname), 'PUBLIC'), CASE WHEN is_grantable THEN ' CASCADE' END)
				FROM (SELECT '', acl UNION ALL SELECT format(' (%I)', attname), attacl FROM pg_attribute WHERE attrelid = m.oid AND keyword = 'TABLE' AND NOT attisdropped) l(columns, list)
				CROSS JOIN aclexplode(NULLIF(list, '{}')) LEFT JOIN pg_roles r ON r.oid = grantee WHERE grantee <> owner GROUP BY rolname, is_grantable
			UNION ALL SELECT 3, rolname, format('ALTER %s %s OWNER TO %I', keyword, written, rolname), '' FROM pg_roles r WHERE r.oid = owner
				AND (keyword <> 'SEQUENCE' OR NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = m.oid AND refobjid IN (SELECT oid FROM chosen)))
			) g(step, role, statement, undo)) AS rights
	FROM made m WHERE statement IS NOT NULL AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = catalog AND objid = m.oid AND (deptype = 'e' OR deptype = 'i' AND keyword NOT IN ('SEQUENCE', 'TABLE')))
	ORDER BY keyword COLLATE "C", written COLLATE "C"`

// An Object is a table of a PostgreSQL schema, or something that tables may need, with the statements that make it again.
type Object struct {
	// ID is that of its Dependency.
	ID string
	// Kind is its keyword in lower case. Written is its name in a statement, with the types of any arguments.
	Kind, Name, Written string
	// Create is "" for the sequence of an identity column. That of a table makes only its columns.
	Create, Drop string
	// Exists is a query that has a row in a database that has it.
	Exists   string
	Comments string
	// Unchecked is true of a domain with a constraint that is NOT VALID.
	Unchecked bool

	Owner string `json:"owner_name"`
	// Definer is true of a routine that runs with its owner's rights. Restricted is true of a table to which its owner has given up a right.
	Definer, Restricted bool
	// Rights has the owner last, since the account may then no longer grant.
	Rights []Right
}

// A Right is a statement that gives a PostgreSQL role a privilege or an object, or takes away what it would get by default.
type Right struct {
	Role, Statement string
	// Revoke takes a privilege back. It is "" for the other statements.
	Revoke string
}

// Objects returns some tables of the connection's schema, and all its objects of the other kinds that can be made again.
func Objects(ctx context.Context, q db.Querier, tables []string) ([]Object, error) {
	return queryJSON[Object](ctx, q, pgObjects, tables)
}
