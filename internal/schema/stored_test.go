package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// The placement record has this JSON, and the names of its entries have a hash of it.
func TestColumnsKeepTheirStoredForm(t *testing.T) {
	const mysql = "id BIGINT PRIMARY KEY, a VARCHAR(9) COLLATE latin1_bin DEFAULT 'NULL', b BINARY(8) DEFAULT NULL, c DECIMAL(5,2) NOT NULL DEFAULT 0, d ENUM('Up') COLLATE ascii_bin DEFAULT 'Up', e CHAR(2) COLLATE ascii_bin DEFAULT ''"
	const mysqlRest = `{"name":"a","type":"varchar(9)","charset":"latin1","collation":"latin1_bin","nullable":true,"defaulted":true},` +
		`{"name":"b","type":"binary(8)","nullable":true},{"name":"c","type":"decimal(5,2)","defaulted":true},` +
		`{"name":"d","type":"enum('Up')","charset":"ascii","collation":"ascii_bin","nullable":true,"defaulted":true},` +
		`{"name":"e","type":"char(2)","charset":"ascii","collation":"ascii_bin","nullable":true,"defaulted":true}]`
	cases := map[testdb.Server][2]string{
		testdb.MySQL:   {mysql, `[{"name":"id","type":"bigint"},` + mysqlRest},
		testdb.MariaDB: {mysql, `[{"name":"id","type":"bigint(20)"},` + mysqlRest},
		testdb.Postgres: {`id BIGINT PRIMARY KEY, a VARCHAR(9) COLLATE "C" DEFAULT 'NULL', b code`, `[{"name":"id","type":"bigint"},` +
			`{"name":"a","type":"character varying(9)","collation":"\"C\"","nullable":true,"defaulted":true},{"name":"b","type":"character(3)","nullable":true,"defaulted":true}]`},
		testdb.SQLite: {"id INTEGER PRIMARY KEY, a VarChar(9) COLLATE NOCASE DEFAULT 'NULL', b DEFAULT NULL", `[{"name":"id","type":"INTEGER"},` +
			`{"name":"a","type":"VarChar(9)","nullable":true,"defaulted":true},{"name":"b","type":"","nullable":true}]`},
	}
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		pool := server.New(t).Open(t)
		if server == testdb.Postgres {
			testdb.Exec(t, pool, "CREATE DOMAIN code AS CHAR(3) DEFAULT 'x'")
		}
		testdb.Exec(t, pool, "CREATE TABLE t ("+cases[server][0]+")")
		found := must.Get(schema.ReadTable(t.Context(), pool, must.Get(db.Detect(t.Context(), pool))(t), "t"))(t)
		must.Equal(t, string(must.Get(json.Marshal(found.Columns))(t)), cases[server][1])
	})
}

// A migration's journal has this JSON.
func TestForeignKeysKeepTheirStoredForm(t *testing.T) {
	key := schema.QualifiedKey{Name: "k", Child: schema.Name{Schema: "a", Table: "c"}, Columns: []string{"p_id"}, Parent: schema.Name{Schema: "b", Table: "p"}, ParentColumns: []string{"id"}}
	must.Equal(t, string(must.Get(json.Marshal(key))(t)),
		`{"name":"k","child":{"schema":"a","table":"c"},"columns":["p_id"],"parent":{"schema":"b","table":"p"},"parent_columns":["id"]}`)
}
