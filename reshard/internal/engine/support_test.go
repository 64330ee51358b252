package engine

import (
	"errors"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestOldestPostgres(t *testing.T) {
	must.Fail(t, checkPostgresVersion(90624), "PostgreSQL 9, which is too old")
	must.Fail(t, checkPostgresVersion(120022), "PostgreSQL 12, which is too old", "13 or later")
	must.OK(t, checkPostgresVersion(130000))
	must.OK(t, checkPostgresVersion(180001))
}

func TestMySQLPoolerIsKnownByItsSessions(t *testing.T) {
	for name, sessions := range map[string][]int{"one for both": {7, 7, 7}, "in turn": {7, 8}, "changed late": {7, 7, 8, 8, 7, 7, 8, 9}} {
		pool, mock, err := sqlmock.New()
		must.OK(t, err)
		for _, id := range sessions {
			mock.ExpectQuery("SELECT CONNECTION_ID").WillReturnRows(sqlmock.NewRows([]string{"id"}).AddRow(id))
		}
		err = checkSessions(t.Context(), &cluster.Database{Pool: pool, Dialect: db.MySQL})
		must.True(t, errors.Is(err, errPooled), "%s: got %v", name, err)
		must.OK(t, mock.ExpectationsWereMet())
	}
}
