// Package sharedtable finds the one table in which all of a database's processes have to meet, such as the
// leases or a counter.
//
// PostgreSQL looks for a bare table name in the role's own schema first. Two roles that each own a schema would
// therefore each create a table, and issue the same IDs into the tables that they share. So the table is placed by these rules:
//
//  1. A table that the search path already leads to stays in use. It is refused if another schema has a second one, and a user of
//     that one can insert into some table that this role can.
//  2. A search path of one schema, other than public, that a superuser owns is taken as a choice of the place, and is not refused.
//  3. Otherwise the role uses the table in public, in another role's schema, or wherever a role that writes the same tables has it.
//     If it has no right to, and both roles can insert into some table, the error has the GRANT to run.
//  4. A new table goes in the last schema of the path where the role may create one. Unless that is its own, the other roles that
//     own a schema are granted SELECT, INSERT and UPDATE.
package sharedtable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// ErrTwoTables is wrapped by Locate's refusal of a table that has a rival. The caller knows how to join the two.
var ErrTwoTables = errors.New("roles that write to the same tables would repeat each other's IDs")

// lockKey names the advisory lock under which one role at a time creates the table.
const lockKey = 0x676f726d666c616b // "gormflak"

// Locate returns the table that a name stands for, as a statement should write it. Only a bare name on PostgreSQL
// needs any SQL. There it may create the table, by the statement that create returns for a quoted name.
func Locate(ctx context.Context, pool *sql.DB, d db.Dialect, name string, create func(quoted string) string) (string, error) {
	quoted := d.QuoteTable(name)
	if d != db.Postgres || strings.Contains(name, ".") {
		return quoted, nil
	}
	err := db.Transact(ctx, pool, func(tx *sql.Tx) error {
		// A later statement must see the table of the role that held the lock before.
		if _, err := tx.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
		chosen, err := find(ctx, tx, name)
		if chosen != nil && !chosen.hasTable {
			if _, err := tx.ExecContext(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", lockKey)); err != nil {
				return err
			}
			chosen, err = find(ctx, tx, name)
		}
		if chosen == nil {
			return err
		}
		quoted = chosen.quote(name)
		if chosen.hasTable {
			return nil
		}
		if _, err := tx.ExecContext(ctx, create(quoted)); err != nil || chosen.personal {
			return err
		}
		return share(ctx, tx, quoted)
	})
	return quoted, err
}

// find returns the schema for the table, or nil to leave its name to the search path.
func find(ctx context.Context, tx *sql.Tx, table string) (*schema, error) {
	schemas, role, err := readSchemas(ctx, tx, table)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(schemas, table, role)
	if chosen == nil || isOwnChoice(searchPath(schemas)) {
		return chosen, err
	}
	if rival := first(schemas, func(s *schema) bool { return s.rival && s != chosen }); rival != nil {
		return nil, fmt.Errorf("%w, since the database has both %s and %s", ErrTwoTables, chosen.quote(table), rival.quote(table))
	}
	return chosen, nil
}

// A schema is one place where the table is or could be, as this role sees it.
type schema struct {
	name      string
	position  int  // in the search path, from 1, or 0 if it is not there
	personal  bool // it has the name of a role, or an ordinary role owns it, so that the paths of others may lack it
	own       bool // it has the name of this role
	mayCreate bool
	hasTable  bool
	usable    bool // this role may read and write the table
	rival     bool // a user of the table and this role can both insert into some other table
}

func (s *schema) quote(table string) string {
	return db.Postgres.Quote(s.name) + "." + db.Postgres.Quote(table)
}

// A table's users are its owner and the other roles that may update it, with two exceptions:
//   - A superuser may update every table. It counts for one that it owns in public. For one that it owns elsewhere, it counts if
//     it is this role and its path has a second schema, with tables and no such table, as a shared one would be.
//   - A role that only inherits the right is an administrator if it also inherits this role, or the right to a second such table.
const schemasQuery = `SELECT current_user::text, n.nspname::text, COALESCE(array_position(current_schemas(false), n.nspname), 0),
	p.personal, n.nspname = current_user, has_schema_privilege(n.oid, 'CREATE'), c.oid IS NOT NULL,
	COALESCE(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
		AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE'), false),
	c.oid IS NOT NULL AND EXISTS (SELECT FROM pg_roles u WHERE CASE
			WHEN u.oid = c.relowner THEN NOT u.rolsuper OR n.nspname = 'public' OR u.rolname = current_user AND cardinality(current_schemas(false)) > 1
				AND EXISTS (SELECT FROM pg_tables t WHERE t.schemaname = ANY (current_schemas(false)) AND t.tablename NOT LIKE 'gormflake\_%'
					AND NOT EXISTS (SELECT FROM pg_tables o WHERE o.schemaname = t.schemaname AND o.tablename = $1))
			WHEN u.rolsuper OR u.rolname = current_user OR u.rolname LIKE 'pg\_%' THEN false
			WHEN NOT (has_schema_privilege(u.oid, n.oid, 'USAGE') AND has_table_privilege(u.oid, c.oid, 'UPDATE')) THEN false
			WHEN EXISTS (SELECT FROM aclexplode(c.relacl) WHERE grantee IN (u.oid, 0) AND privilege_type = 'UPDATE') THEN true
			ELSE NOT pg_has_role(u.oid, current_user, 'USAGE')
				AND NOT EXISTS (SELECT FROM pg_class o WHERE o.relname = $1 AND o.oid <> c.oid AND has_table_privilege(u.oid, o.oid, 'UPDATE')) END
		AND EXISTS (SELECT FROM pg_class t WHERE t.relkind IN ('r', 'p') AND t.oid >= 16384 AND t.relname NOT LIKE 'gormflake\_%'
			AND has_table_privilege(t.oid, 'INSERT') AND has_table_privilege(u.oid, t.oid, 'INSERT')))
	FROM pg_namespace n CROSS JOIN LATERAL (SELECT n.nspname <> 'public' AND EXISTS (SELECT FROM pg_roles r
		WHERE r.rolname = n.nspname OR r.oid = n.nspowner AND NOT r.rolsuper) AS personal) p
	LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $1
	WHERE n.nspname = ANY (current_schemas(false)) OR c.oid IS NOT NULL
	ORDER BY NULLIF(array_position(current_schemas(false), n.nspname), 0) NULLS LAST, c.oid`

// readSchemas returns those of the search path, in its order, and then those in which another role has the table.
func readSchemas(ctx context.Context, tx *sql.Tx, table string) (schemas []*schema, role string, err error) {
	err = db.ScanRows(ctx, tx, func(rows *sql.Rows) error {
		s := new(schema)
		schemas = append(schemas, s)
		return rows.Scan(&role, &s.name, &s.position, &s.personal, &s.own, &s.mayCreate, &s.hasTable, &s.usable, &s.rival)
	}, schemasQuery, table)
	return schemas, role, err
}

func first(schemas []*schema, matches func(*schema) bool) *schema {
	if i := slices.IndexFunc(schemas, matches); i >= 0 {
		return schemas[i]
	}
	return nil
}

func searchPath(schemas []*schema) []*schema {
	return slices.DeleteFunc(slices.Clone(schemas), func(s *schema) bool { return s.position == 0 })
}

// isOwnChoice reports whether a path is one schema that all roles can have, and so the application's own choice of a place.
func isOwnChoice(path []*schema) bool {
	return len(path) == 1 && !path[0].personal && path[0].name != "public"
}

func choose(schemas []*schema, table, role string) (*schema, error) {
	path := searchPath(schemas)
	if len(path) == 0 {
		return nil, nil
	}
	// The table that the name already leads to stays in use.
	if visible := first(path, func(s *schema) bool { return s.hasTable }); visible != nil {
		return visible, nil
	}
	if isOwnChoice(path) {
		return nil, nil
	}
	// A table in any other schema may be another application's own choice, and is left to it.
	if existing := first(schemas, func(s *schema) bool { return s.usable && (s.personal || s.name == "public" || s.rival) }); existing != nil {
		return existing, nil
	}
	if rival := first(schemas, func(s *schema) bool { return s.rival }); rival != nil {
		q := db.Postgres.Quote
		return nil, fmt.Errorf("%w: another role that writes to the same tables uses %s, and a second such table would repeat its IDs. "+
			"If their IDs may repeat each other's, create a table like it in this role's schema. Otherwise run: GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT, INSERT, UPDATE ON %[2]s TO %[4]s", db.ErrDenied, rival.quote(table), q(rival.name), q(role))
	}
	// The end of a path is what roles have in common, and is usually public.
	slices.Reverse(path)
	return first(path, func(s *schema) bool { return s.mayCreate }), nil
}

// share lets the other roles that own a schema use a new table, since each would otherwise have made its own.
func share(ctx context.Context, tx *sql.Tx, quoted string) error {
	var roles sql.NullString
	err := tx.QueryRowContext(ctx, `SELECT string_agg(DISTINCT quote_ident(r.rolname), ', ') FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
		WHERE NOT r.rolsuper AND r.rolname <> current_user AND r.rolname NOT LIKE 'pg\_%'`).Scan(&roles)
	if err != nil || !roles.Valid {
		return err
	}
	_, err = tx.ExecContext(ctx, "GRANT SELECT, INSERT, UPDATE ON "+quoted+" TO "+roles.String)
	return err
}
