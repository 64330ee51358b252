package admin

import (
	"errors"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

var recent = Versions{MySQL: [3]int{8, 0, 22}, MariaDB: [3]int{10, 6, 0}, Postgres: 13}

func TestUnsupported(t *testing.T) {
	const mariaDB, galera = "10.11.19-MariaDB-0+deb12u1", "/usr/lib/galera/libgalera_smm.so"
	for _, c := range []struct{ version, wsrepOn, provider, singlePrimary, want string }{
		{version: "5.7.20", want: `"5.7.20", which is too old. Upgrade it to MySQL 8.0.22 or later`},
		{version: "5.7.44-48-log", want: "too old"},
		{version: "8.0.3-rc", want: "too old"},
		{version: "8.0.21", want: "too old"},
		{version: "", want: "too old"},
		{version: "8.0.22"},
		{version: "8.4.2"},
		{version: "9.0.1-commercial"},
		{version: "10.5.27-MariaDB-log", want: "Upgrade it to MariaDB 10.6.0 or later"},
		{version: "10.6.0-MariaDB"},
		{version: "11.4.2-MariaDB"},
		{version: mariaDB, wsrepOn: "OFF", provider: "none"},
		{version: mariaDB, wsrepOn: "OFF", provider: galera},
		{version: mariaDB, wsrepOn: "ON", provider: galera, want: "Galera"},
		{version: "8.0.36-28.1", provider: galera, want: "Galera"},
		{version: "8.0.36-28.1", provider: "NONE"},
		{version: "8.4.2", singlePrimary: "ON"},
		{version: "8.4.2", singlePrimary: "OFF", want: "multi-primary"},
	} {
		got := ""
		err := checkMySQL(map[string]string{"version": c.version, "wsrep_on": c.wsrepOn, "wsrep_provider": c.provider, "group_replication_single_primary_mode": c.singlePrimary}, recent)
		if err != nil {
			got = err.Error()
		}
		must.True(t, (got == "") == (c.want == ""), "%+v: got %q", c, got)
		must.Contain(t, got, c.want)
	}
}

func TestOldestPostgres(t *testing.T) {
	must.Fail(t, checkPostgres(90624, recent), "PostgreSQL 9, which is too old")
	must.Fail(t, checkPostgres(120022, recent), "PostgreSQL 12, which is too old", "13 or later")
	must.OK(t, checkPostgres(130000, recent))
	must.OK(t, checkPostgres(180001, recent))
}

func TestMySQLPoolerIsKnownByItsSessions(t *testing.T) {
	for name, sessions := range map[string][]int{"one for both": {7, 7, 7}, "in turn": {7, 8}, "changed late": {7, 7, 8, 8, 7, 7, 8, 9}} {
		pool, mock, err := sqlmock.New()
		must.OK(t, err)
		for _, id := range sessions {
			mock.ExpectQuery("SELECT CONNECTION_ID").WillReturnRows(sqlmock.NewRows([]string{"id"}).AddRow(id))
		}
		err = checkSessions(t.Context(), pool, db.MySQL)
		must.True(t, errors.Is(err, errPooled), "%s: got %v", name, err)
		must.OK(t, mock.ExpectationsWereMet())
	}
}
