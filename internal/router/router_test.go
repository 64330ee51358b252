package router

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
)

// twoShards has the sharded table users, the broadcast table plans, and notes in a home database that is no shard.
func twoShards(t *testing.T) *Router {
	pools := make([]*sql.DB, 3)
	for i := range pools {
		pools[i] = testdb.SQLite.New(t).Open(t)
		testdb.Exec(t, pools[i], "CREATE TABLE plans (id BIGINT PRIMARY KEY)", map[bool]string{true: "CREATE TABLE users", false: "CREATE TABLE notes"}[i < 2]+" (id BIGINT PRIMARY KEY)")
	}
	o := Options{Config: cluster.Config{Home: pools[2], Layout: snowflake.Default(), PartialCommits: true}}
	must.OK(t, o.SetShards(pools[:2]))
	r := must.Get(Open(t.Context(), o, new(plan.Advice)))(t)
	for _, table := range []placement.Table{{Name: "users", Key: placement.Column{Name: "id"}}, {Name: "plans", Broadcast: true}} {
		must.Get(Declare(t.Context(), &session.Session{Cluster: r.Cluster}, table))(t)
	}
	return r
}

func destination(t *testing.T, r *Router, s *session.Session, text string) string {
	call, err := r.Route(t.Context(), s, text, nil)
	switch {
	case isRefusal(err):
		return "refused"
	case err != nil:
		return err.Error()
	case call.Databases != nil:
		return fmt.Sprint(len(call.Databases), " databases")
	}
	return call.Database.Name
}

func TestWhereAStatementGoes(t *testing.T) {
	r := twoShards(t)
	alone, inShard1 := &session.Session{Cluster: r.Cluster}, &session.Session{Cluster: r.Cluster, Tx: new(txn.Tx)}
	inShard1.Tx.Init(t.Context(), inShard1.TxOptions(nil))
	defer func() { must.OK(t, inShard1.Tx.Rollback()) }()
	must.Get(inShard1.Conn(t.Context(), r.Snapshot().Owner(1), 0))(t)
	for text, want := range map[string][2]string{
		"SELECT * FROM users WHERE id = 2":       {"0", "0"},
		"SELECT * FROM users WHERE id IN (1, 3)": {"1", "1"},
		"DELETE FROM users WHERE id IN (1, 2)":   {"2 databases", "2 databases"},
		"SELECT * FROM users":                    {"refused", "refused"},
		"INSERT INTO users (id) VALUES (1), (2)": {"refused", "refused"},
		"SELECT * FROM notes":                    {"home", "home"},
		"SELECT * FROM plans":                    {"home", "1"},
		"SELECT * FROM plans, notes":             {"home", "home"},
		"DELETE FROM plans":                      {"home", "home"},
	} {
		got := [2]string{destination(t, r, alone, text), destination(t, r, inShard1, text)}
		must.True(t, got == want, "%s goes to %v, and not to %v", text, got, want)
	}
}

func TestAStatementIsSentAgainOnlyAfterAMove(t *testing.T) {
	r, broken := twoShards(t), errors.New("broken")
	send := func(failures ...error) (sent int, err error) {
		err = r.Send(t.Context(), func(context.Context) (string, error) {
			sent++
			return "", failures[min(sent, len(failures))-1]
		})
		return sent, err
	}
	must.Equal(t, must.Get(send(session.ErrAgain, nil))(t), 2)
	must.Be(t, must.Err(send(broken, nil)), broken)
	sent, err := send(session.ErrAgain)
	must.Be(t, err, cluster.ErrMoving)
	must.Equal(t, sent, session.MaxSends)
}

func TestWhatCommitsByItselfOnMySQL(t *testing.T) {
	for text, want := range map[string]bool{
		"ALTER TABLE t ADD n INT": true, "/* why */ create view v AS SELECT 1": true, "TRUNCATE t": true, "LOCK TABLES t READ": true,
		"CREATE TEMPORARY TABLE t (n INT)": false, "DROP TEMPORARY TABLE t": false, "CALL clean_up()": false, "SELECT 'drop' FROM t": false, "": false,
	} {
		c := Call{Statement: session.Statement{Text: text, Plan: &plan.Plan{Statement: sqlparse.Parse(db.MySQL, text)}}}
		must.True(t, c.commitsByItself() == want, "%q", text)
	}
}

func TestARehearsalLogsNoValues(t *testing.T) {
	must.Equal(t, shapeOf(db.MySQL, "INSERT INTO t /* token */ VALUES (1, 'secret'), (2, ?)"), "INSERT INTO t VALUES (?)")
}
