package broadcast_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/broadcast"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/testkit/fakesession"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestAWriteThatCannotReachTheCopiesIsRefusedAheadOfTheHome(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	f.SingleDatabase = true
	must.Be(t, must.Err(broadcast.Write(t.Context(), f.Statement("DELETE FROM plans"), f.Exec, new(broadcast.Memory))), txn.ErrSecondDatabase)
}

func TestNothingIsWrittenWithoutTheLock(t *testing.T) {
	f, denied := fakesession.New(t, db.Postgres), &pgconn.PgError{Code: "42501"}
	f.Home.ExpectBegin()
	f.Home.ExpectQuery("UPDATE " + placement.TableName).WillReturnError(denied)
	f.Home.ExpectRollback()
	must.Be(t, must.Err(broadcast.Write(t.Context(), f.Statement("DELETE FROM plans"), f.Exec, new(broadcast.Memory))), denied)
}

func TestCopiesAreAskedUntilAllHaveEveryWrite(t *testing.T) {
	f, memory := fakesession.New(t, db.SQLite), new(broadcast.Memory)
	for _, count := range []string{"4", "3", "4"} {
		f.Shards[0].ExpectQuery("SELECT body").WillReturnRows(fakesession.Rows(1, "4"))
		f.Shards[1].ExpectQuery("SELECT body").WillReturnRows(fakesession.Rows(1, count))
	}
	var missed []bool
	for _, table := range []string{"plans", "plans", "prices", "prices", "prices"} {
		missed = append(missed, memory.HasMissedWrites(t.Context(), f.Session, table, 4))
	}
	must.Equal(t, missed, []bool{false, false, true, false, false})
}
