package session_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/testkit/fakesession"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

var errDuplicate = &pgconn.PgError{Code: "23505"}

func writeBoth(t *testing.T, f *fakesession.Fake) error {
	s := f.Statement("DELETE FROM users WHERE id IN (1, 2)")
	_, err := s.Each(t.Context(), s.Plan.Split(s.Bound, nil, nil), f.Exec)
	return err
}

func TestAWriteGivesEachDatabaseItsOwnKeysInOneTransaction(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	for i, key := range []string{"2", "1"} {
		f.Shards[i].ExpectBegin()
		f.Shards[i].ExpectExec(`IN \(` + key + `\)`).WillReturnResult(fakesession.Changed(1))
		f.Shards[i].ExpectCommit()
	}
	must.OK(t, writeBoth(t, f))
}

func TestHalfOfAWriteCannotBeCommitted(t *testing.T) {
	f := fakesession.New(t, db.MySQL)
	f.Begin()
	f.Shards[0].ExpectBegin()
	f.Shards[0].ExpectExec("DELETE").WillReturnResult(fakesession.Changed(1))
	f.Shards[0].ExpectRollback()
	f.Shards[1].ExpectBegin()
	f.Shards[1].ExpectExec("DELETE").WillReturnError(errDuplicate)
	f.Shards[1].ExpectRollback()
	must.Be(t, writeBoth(t, f), errDuplicate, "database 1")
	must.Fail(t, f.Tx.Commit(), "only some of its databases")
}

func TestOwnWorkDoesNotWaitForTheSessionsOwnConnection(t *testing.T) {
	f := fakesession.New(t, db.Postgres)
	home := f.Cluster.Snapshot().Home
	home.Pool.SetMaxOpenConns(1)
	f.Begin()
	f.Home.ExpectBegin()
	f.Home.ExpectRollback()
	must.Get(f.Conn(t.Context(), home, txn.Writes))(t)
	must.Equal(t, must.Get(f.RereadIfFree(t.Context()))(t), false)
	must.Equal(t, len(f.AskOutside(t.Context(), []*cluster.Database{home}, nil)), 0)
	must.OK(t, f.AwaitSwitch(t.Context()))
	must.OK(t, f.Tx.Rollback())
}

func TestSendingAgainIsBounded(t *testing.T) {
	must.Be(t, session.LimitSends(session.MaxSends-1, session.ErrAgain), session.ErrAgain)
	last := session.LimitSends(session.MaxSends, session.ErrAgain)
	must.Be(t, last, cluster.ErrMoving)
	must.True(t, !errors.Is(last, session.ErrAgain), "it would be sent once more")
}
