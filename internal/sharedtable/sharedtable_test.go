package sharedtable_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
)

// twoRoles returns a new database with a table that both roles write to. Each owns the schema of its name.
func twoRoles(t *testing.T, mayCreateInPublic bool) (admin *sql.DB, roles [2]*sql.DB) {
	name, address := "test_"+strings.ToLower(rand.Text()[:12]), testdb.Address(t, "postgres")
	server := testdb.Database{Server: testdb.Postgres, DSN: address}
	root := server.Open(t)
	testdb.Exec(t, root, "CREATE DATABASE "+name, "CREATE USER "+name+"_a", "CREATE USER "+name+"_b")
	t.Cleanup(func() {
		testdb.Exec(t, root, "DROP DATABASE "+name+" WITH (FORCE)", "DROP USER "+name+"_a, "+name+"_b")
	})
	database := server.With("dbname=" + name)
	admin = database.Open(t)
	testdb.Exec(t, admin, "CREATE TABLE notes (id BIGINT)", "GRANT ALL ON notes TO PUBLIC", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	if mayCreateInPublic {
		testdb.Exec(t, admin, "GRANT CREATE ON SCHEMA public TO PUBLIC")
	}
	for i, role := range []string{name + "_a", name + "_b"} {
		testdb.Exec(t, admin, "CREATE SCHEMA AUTHORIZATION "+role)
		roles[i] = database.With("user=" + role + "&default_transaction_isolation=serializable").Open(t)
	}
	return admin, roles
}

func schemasWith(t *testing.T, admin *sql.DB, table string) []string {
	return testdb.Column[string](t, admin, "SELECT right(schemaname, 2) FROM pg_tables WHERE tablename = $1 ORDER BY 1", table)
}

func list(t *testing.T, db *sql.DB, opts ...sqlstore.Option) error {
	store, err := sqlstore.New(db, opts...)
	if err != nil {
		return err
	}
	return must.Err(store.List(t.Context()))
}

func TestNewStoresMeet(t *testing.T) {
	admin, roles := twoRoles(t, true)
	var group errgroup.Group
	var counters [2]*keygen.Counter
	for i, db := range roles {
		group.Go(func() (err error) {
			err = list(t, db)
			if err == nil {
				counters[i], err = keygen.Segments(t.Context(), db, "orders")
			}
			return err
		})
	}
	must.OK(t, group.Wait())
	must.Equal(t, append(schemasWith(t, admin, "gormflake_nodes"), schemasWith(t, admin, "gormflake_segments")...), []string{"ic", "ic"})
	a, b := must.Get(counters[0].Next(t.Context()))(t), must.Get(counters[1].Next(t.Context()))(t)
	must.True(t, a != b, "both roles got %d", a)
}

func TestTwoTablesAreRefused(t *testing.T) {
	admin, roles := twoRoles(t, true)
	for _, db := range roles {
		testdb.Exec(t, db, must.Get(sqlstore.DDL("postgres"))(t), "CREATE TABLE gormflake_segments (biz_tag TEXT PRIMARY KEY, max_id BIGINT, step INT, format INT)")
	}
	for _, db := range roles {
		must.Fail(t, list(t, db), `_a"."gormflake_nodes"`, `_b"."gormflake_nodes"`, "drop")
		must.Fail(t, must.Err(keygen.Segments(t.Context(), db, "orders")), `_a"."gormflake_segments"`, `_b"."gormflake_segments"`, "max_id")
	}
	own := testdb.Value[string](t, roles[0], "SELECT current_user") + ".gormflake_nodes"
	must.OK(t, list(t, roles[0], sqlstore.WithTable(own)))

	testdb.Exec(t, roles[1], "DROP TABLE gormflake_nodes")
	testdb.Exec(t, admin, regexp.MustCompile(`GRANT .*`).FindString(list(t, roles[1]).Error()))
	for _, db := range roles {
		must.OK(t, list(t, db))
	}
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"_a"})
}

func TestSecondTableOfASuperuserIsRefused(t *testing.T) {
	admin, roles := twoRoles(t, false)
	ddl := must.Get(sqlstore.DDL("postgres"))(t)
	testdb.Exec(t, roles[0], ddl)
	must.OK(t, list(t, roles[0]))
	testdb.Exec(t, admin, ddl)
	for _, db := range []*sql.DB{roles[0], admin} {
		must.Fail(t, list(t, db), `_a"."gormflake_nodes"`, `"public"."gormflake_nodes"`)
	}
}

func TestTablesThatASuperuserMadeForTheRolesAreRefused(t *testing.T) {
	admin, roles := twoRoles(t, false)
	for _, db := range roles {
		role := testdb.Value[string](t, db, "SELECT current_user")
		table := role + ".gormflake_nodes"
		testdb.Exec(t, admin, must.Get(sqlstore.DDL("postgres", sqlstore.WithTable(table)))(t), "GRANT SELECT, INSERT, UPDATE ON "+table+" TO "+role)
	}
	must.Fail(t, list(t, roles[0]), `_a"."gormflake_nodes"`, `_b"."gormflake_nodes"`)
	testdb.Exec(t, admin, "DROP TABLE notes")
	must.OK(t, list(t, roles[0]))
}

func TestSecondRoleIsToldWhatToBeGranted(t *testing.T) {
	admin, roles := twoRoles(t, false)
	must.OK(t, list(t, roles[0]))
	err := list(t, roles[1])
	must.Fail(t, err, "would repeat its IDs")
	testdb.Exec(t, admin, regexp.MustCompile(`GRANT .*`).FindString(err.Error()))
	must.OK(t, list(t, roles[1]))
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"_a"})
}

func TestRolesThatShareNoTableStayApart(t *testing.T) {
	admin, roles := twoRoles(t, false)
	testdb.Exec(t, admin, "DROP TABLE notes")
	for _, db := range append(roles[:], roles[:]...) {
		must.OK(t, list(t, db))
	}
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"_a", "_b"})
}

func TestRightToAnotherTableIsNoUseOfIt(t *testing.T) {
	admin, roles := twoRoles(t, true)
	testdb.Exec(t, admin, "DROP TABLE notes")
	testdb.Exec(t, roles[0], must.Get(sqlstore.DDL("postgres"))(t), "CREATE TABLE notes (id BIGINT)")
	must.OK(t, list(t, roles[1])) // makes one in public, and grants it to the first role
	must.OK(t, list(t, roles[0]))
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"_a", "ic"})
}

func TestSchemasNeedNotBeNamedAfterTheirRoles(t *testing.T) {
	admin, roles := twoRoles(t, false)
	for i, schema := range []string{"billing", "shop"} {
		roles[i].SetMaxOpenConns(1)
		role := testdb.Value[string](t, roles[i], "SELECT current_user")
		testdb.Exec(t, admin, "ALTER SCHEMA "+role+" RENAME TO "+schema)
		testdb.Exec(t, roles[i], "SET search_path = "+schema+", public")
	}
	must.OK(t, list(t, roles[0]))
	must.Fail(t, list(t, roles[1]), "would repeat its IDs", `"billing"."gormflake_nodes"`)
}

func TestSchemasOfASuperuserGetNoTableEach(t *testing.T) {
	for _, path := range []string{"shared, %s", "%s, public"} {
		admin, roles := twoRoles(t, false)
		testdb.Exec(t, admin, "CREATE SCHEMA shared", "GRANT USAGE ON SCHEMA shared TO PUBLIC", "ALTER TABLE notes SET SCHEMA shared")
		for i, schema := range []string{"s1", "s2"} {
			roles[i].SetMaxOpenConns(1)
			role := testdb.Value[string](t, roles[i], "SELECT current_user")
			testdb.Exec(t, admin, "DROP SCHEMA "+role, "CREATE SCHEMA "+schema, "GRANT ALL ON SCHEMA "+schema+" TO "+role)
			testdb.Exec(t, roles[i], "SET search_path = "+fmt.Sprintf(path, schema))
		}
		must.OK(t, list(t, roles[0]))
		refusal := list(t, roles[1])
		must.Fail(t, refusal, "would repeat its IDs", `"s1"."gormflake_nodes"`)

		testdb.Exec(t, roles[1], must.Get(sqlstore.DDL("postgres", sqlstore.WithTable("s2.gormflake_nodes")))(t))
		for _, db := range roles {
			must.Fail(t, list(t, db), `"s1"."gormflake_nodes"`, `"s2"."gormflake_nodes"`)
		}

		testdb.Exec(t, admin, "DROP TABLE s2.gormflake_nodes", regexp.MustCompile(`GRANT .*`).FindString(refusal.Error()))
		must.OK(t, list(t, roles[1]))
		must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"s1"})
	}
}

func TestOneSuperuserWithTwoPathsUsesOneTable(t *testing.T) {
	admin, _ := twoRoles(t, false)
	admin.SetMaxOpenConns(1)
	testdb.Exec(t, admin, "CREATE SCHEMA s1", "CREATE SCHEMA s2", "CREATE SCHEMA s3")
	for _, path := range []string{"public, s1", "public, s2", "s3"} {
		testdb.Exec(t, admin, "SET search_path = "+path)
		must.OK(t, list(t, admin))
	}
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"s1", "s3"})
}

func TestAdministratorOfTwoApplicationsJoinsNothing(t *testing.T) {
	admin, roles := twoRoles(t, false)
	dba := testdb.Value[string](t, admin, "SELECT current_database()") + "_dba"
	testdb.Exec(t, admin, "DROP TABLE notes", "CREATE USER "+dba)
	t.Cleanup(func() { testdb.Exec(t, admin, "DROP USER "+dba) })
	for _, db := range roles {
		testdb.Exec(t, db, "CREATE TABLE notes (id BIGINT)")
		testdb.Exec(t, admin, "GRANT "+testdb.Value[string](t, db, "SELECT current_user")+" TO "+dba)
	}
	for _, db := range append(roles[:], roles[:]...) {
		must.OK(t, list(t, db))
	}
	must.Equal(t, schemasWith(t, admin, "gormflake_nodes"), []string{"_a", "_b"})
}
