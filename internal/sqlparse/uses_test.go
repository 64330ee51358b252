package sqlparse_test

import (
	"slices"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func has(names []sqlparse.TableName, name string) bool {
	return slices.ContainsFunc(names, func(t sqlparse.TableName) bool { return t.Name == name })
}

// summary has a letter for each of these that holds: the table users, a call of f, a setting, and SQL that is built.
func summary(u sqlparse.Uses) (letters string) {
	for i, holds := range []bool{has(u.Tables, "users"), has(u.Calls, "f"), u.Sets, u.Builds} {
		if holds {
			letters += "ufsb"[i : i+1]
		}
	}
	return letters
}

func TestWhatABodyUses(t *testing.T) {
	for d, bodies := range map[db.Dialect]map[string]string{
		db.MySQL: {
			"select count(0) AS `users` from `app`.`audit`":                         "",
			"select `app`.`f`(`u`.`id`) AS `n` from `app`.`users` `u`":              "uf",
			"RETURN (SELECT MAX(id) FROM Users)":                                    "u",
			"BEGIN TRUNCATE users; CALL f; END":                                     "uf",
			"BEGIN DECLARE a, b INT; SET a = 1, b = 2; UPDATE t SET users = 3; END": "",
			"BEGIN DECLARE a INT; SET a = 1, time_zone = '+00:00'; END":             "s",
			"BEGIN DECLARE a SET('x') CHARACTER SET latin1; END":                    "",
			"IF REPLACE(a, 'x', 'y') = '' THEN SET @tenant = 1; END IF":             "s",
			"SELECT id INTO @last FROM t":                                           "s",
			"SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'users'":                    "",
			"BEGIN PREPARE s FROM @text; EXECUTE s; END":                            "b",
			"; ;": "",
		},
		db.Postgres: {
			"BEGIN n := f(1); PERFORM 1 FROM users; END":                          "uf",
			"BEGIN FOR r IN SELECT * FROM users LOOP NULL; END LOOP; END":         "u",
			"INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET users = 1":   "",
			"BEGIN CREATE TABLE t (a int REFERENCES b ON DELETE SET NULL); END":   "",
			"BEGIN PERFORM pg_catalog.set_config('app.tenant', t, true); END":     "s",
			"DECLARE role text; BEGIN SET role TO admin; END":                     "s",
			"BEGIN EXECUTE format('DELETE FROM %I', name); END":                   "b",
			"SELECT set_config('app.users', (SELECT MAX(id) FROM users), 'true')": "us",
		},
		db.SQLite: {
			"CREATE VIEW v AS SELECT users FROM audit": "",
			"CREATE VIEW v AS SELECT 1 FROM [users]":   "u",
			"CREATE VIEW v AS SELECT 1 FROM 'users'":   "u",
		},
	} {
		for body, want := range bodies {
			got := summary(sqlparse.BodyUses(d, body))
			must.True(t, got == want, "%s: got %q, want %q", body, got, want)
		}
	}
}

func TestWhatAStatementUses(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT * FROM f(1), users":              "uf",
		"INSERT INTO f (a) VALUES (1)":           "",
		"CALL app.f()":                           "f",
		"DROP VIEW users":                        "",
		"GRANT EXECUTE ON FUNCTION f() TO users": "",
		"CREATE TABLE t AS SELECT f()":           "f",
		"SELECT 1; TABLE users":                  "u",
		"DO $$ BEGIN SET LOCAL a.b = 1; END $$":  "s",
	} {
		got := summary(sqlparse.Parse(db.Postgres, text).Uses)
		must.True(t, got == want, "%s: got %q, want %q", text, got, want)
	}
}

func TestQuestionsAboutEarlierStatements(t *testing.T) {
	for d, texts := range map[db.Dialect]map[string]sqlparse.Facts{
		db.MySQL: {
			"SELECT Row_Count (), FOUND_ROWS()":                  sqlparse.LastStatement | sqlparse.LastQuery,
			"SELECT @@SESSION.last_insert_id":                    sqlparse.LastNumber,
			"SET @id = LAST_INSERT_ID()":                         sqlparse.LastNumber,
			"SHOW WARNINGS LIMIT 1":                              sqlparse.LastStatement,
			"GET DIAGNOSTICS @n = ROW_COUNT":                     sqlparse.LastStatement,
			"UPDATE t SET n = LAST_INSERT_ID(n + 1)":             0,
			"SELECT row_count, 'ROW_COUNT()' FROM t":             0,
			"INSERT INTO t VALUES (); SELECT LAST_INSERT_ID()":   0,
			"CREATE FUNCTION f() RETURNS INT RETURN ROW_COUNT()": 0,
		},
		db.Postgres: {"SELECT currval('s')": sqlparse.LastNumber, "SELECT nextval('s'), currval('s')": 0},
		db.SQLite: {
			"SELECT changes(), total_changes()":                        sqlparse.LastWrite | sqlparse.AllWrites,
			"INSERT INTO changes (a) VALUES (1)":                       0,
			"INSERT INTO main.changes (a) VALUES (1)":                  0,
			"WITH a AS (SELECT 1), changes (n) AS (SELECT 1) SELECT 1": 0,
		},
	} {
		for text, want := range texts {
			got := sqlparse.Parse(d, text).Asks
			must.True(t, got == want, "%s: got %05b, want %05b", text, got, want)
		}
	}
}

func TestWhichRoutinesMayWrite(t *testing.T) {
	for body, want := range map[string]bool{
		"BEGIN INSERT INTO t VALUES (1); RETURN 1; END": true, "BEGIN CALL other(); END": true, "WITH gone AS (DELETE FROM t RETURNING 1) SELECT 1": true,
		"SELECT 1 FROM t FOR UPDATE": false, "SELECT 1 FROM t FOR NO KEY UPDATE": false, "RETURN REPLACE(name, 'delete', '')": false,
	} {
		must.True(t, sqlparse.MayWrite(db.Postgres, body) == want, "%s", body)
	}
}
