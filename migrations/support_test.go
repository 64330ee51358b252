package migrations_test

import (
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/migrations"
)

// Each server is refused before any statement that the mock does not list, so before any lock or DDL.
func TestUnsupportedServersAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		version, variable, value string
		pooled                   bool
	}{
		"Galera":               {version: "11.4.2-MariaDB", variable: "wsrep_provider", value: "libgalera_smm.so"},
		"multi-primary":        {version: "8.0.11", variable: "group_replication_single_primary_mode", value: "OFF"},
		"MySQL 8.0.0 or later": {version: "5.7.44"},
		"pooler":               {version: "8.4.2", pooled: true},
	} {
		pool, mock, err := sqlmock.New()
		must.OK(t, err)
		must.Get(pool.Conn(t.Context()))(t) // the mock ends with its last connection
		mock.ExpectQuery("SELECT version").WillReturnRows(sqlmock.NewRows([]string{"version"}).AddRow(c.version))
		mock.ExpectQuery("sql_mode").WillReturnRows(sqlmock.NewRows([]string{"a", "b", "c", "d"}).AddRow("", "", "SYSTEM", "SYSTEM"))
		session := func(id int) {
			mock.ExpectQuery("CONNECTION_ID").WillReturnRows(sqlmock.NewRows([]string{"id"}).AddRow(id))
		}
		if c.pooled {
			for range 3 {
				session(7)
			}
		} else {
			for turn := range 20 {
				session(7 + turn/2%2)
			}
			mock.ExpectExec("SET wait_timeout").WillReturnResult(sqlmock.NewResult(0, 0))
			session(9)
			mock.ExpectExec("SET NAMES").WillReturnResult(sqlmock.NewResult(0, 0))
			mock.ExpectQuery("SHOW GLOBAL VARIABLES").WillReturnRows(sqlmock.NewRows([]string{"name", "value"}).AddRow("version", c.version).AddRow(c.variable, c.value))
		}
		must.Fail(t, must.Err(must.Get(migrations.New(pool))(t).Run(t.Context(), migrations.Widen)), "cannot be migrated", want)
		must.OK(t, mock.ExpectationsWereMet())
	}
}
