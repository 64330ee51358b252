package unique_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/unique"
	"github.com/gormflake/gormflake/internal/testkit/fakesession"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const insert = "INSERT INTO members (id, email) VALUES (1, 'a')"

func TestAClaimCommitsBeforeItsRow(t *testing.T) {
	f, lost := fakesession.New(t, db.Postgres), errors.New("lost")
	f.Home.ExpectBegin()
	f.Home.ExpectExec("INSERT INTO claims").WillReturnResult(fakesession.Changed(1))
	f.Home.ExpectCommit().WillReturnError(lost)
	f.Shards[1].ExpectBegin()
	f.Shards[1].ExpectExec("marks").WillReturnResult(fakesession.Changed(1))
	f.Shards[1].ExpectExec("INSERT INTO members").WillReturnResult(fakesession.Changed(1))
	f.Shards[1].ExpectRollback()
	must.Be(t, must.Err(unique.Write(t.Context(), f.Statement(insert), f.Exec)), lost)
}

func TestAValueThatAnotherShardHasGetsTheDatabasesOwnError(t *testing.T) {
	f, duplicate := fakesession.New(t, db.Postgres), &pgconn.PgError{Code: "23505"}
	const slot, token, mark = 2, 7, 9
	f.Home.ExpectBegin()
	f.Home.ExpectExec("INSERT INTO claims").WillReturnResult(fakesession.Changed(0))
	f.Home.ExpectQuery("FROM claims .* FOR UPDATE").WillReturnRows(fakesession.Rows(4, slot, token, mark, 1))
	f.Shards[0].ExpectBegin()
	f.Shards[0].ExpectExec("marks").WillReturnResult(fakesession.Changed(1))
	f.Shards[0].ExpectQuery("members").WillReturnRows(fakesession.Rows(2, slot, 1))
	f.Shards[0].ExpectCommit()
	f.Home.ExpectExec("INSERT INTO claims").WillReturnError(duplicate)
	f.Home.ExpectRollback()
	must.Be(t, must.Err(unique.Write(t.Context(), f.Statement(insert), f.Exec)), duplicate)
}

func TestAValueLeadsToTheSlotOfItsClaim(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	f.Home.ExpectQuery("FROM claims").WithArgs("a").WillReturnRows(fakesession.Rows(1, 5))
	must.Equal(t, must.Get(unique.LookUp(t.Context(), f.Statement("SELECT id FROM members WHERE email = $1", "a")))(t), placement.SlotOf(5))
}
