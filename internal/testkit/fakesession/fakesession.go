// Package fakesession gives the tests of the router's operators a session whose databases only follow a script.
package fakesession

import (
	"database/sql"
	"database/sql/driver"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/snowflake"
)

// A Fake is a session on two shards and a home database. Its tables are users, members with a unique email, and
// the broadcast table plans. The test fails unless each database has had all that its script expects.
type Fake struct {
	*session.Session
	Home   sqlmock.Sqlmock
	Shards [2]sqlmock.Sqlmock

	t *testing.T
}

// New returns a session with no transaction, whose databases pass for those of a dialect.
func New(t *testing.T, dialect db.Dialect) *Fake {
	// Real databases hold the records for as long as it takes to open the cluster.
	open := func() *sql.DB { return testdb.SQLite.New(t).With("_sync=0").Open(t) }
	shards := must.Get(shard.NewCluster(must.Get(shard.Modulo(2))(t), open(), open()))(t)
	c := must.Get(cluster.Open(t.Context(), cluster.Config{Cluster: shards, Home: open(), Layout: snowflake.Default(), PartialCommits: true}))(t)
	f, snapshot := &Fake{Session: &session.Session{Cluster: c, All: true}, t: t}, c.Snapshot()
	for i, script := range []*sqlmock.Sqlmock{&f.Shards[0], &f.Shards[1], &f.Home} {
		d := snapshot.Databases()[i]
		var err error
		d.Pool, *script, err = sqlmock.New()
		must.OK(t, err)
		d.Dialect = dialect
		t.Cleanup(func() {
			must.OK(t, d.Blame((*script).ExpectationsWereMet()))
			_ = d.Pool.Close() // no script expects it
		})
	}
	id := placement.Column{Name: "id"}
	for _, table := range []placement.Table{{Name: "users", Key: id}, {Name: "members", Key: id}, {Name: "plans", Broadcast: true}} {
		snapshot.Tables.Put(table)
	}
	snapshot.Tables = snapshot.Tables.WithUnique(&placement.Unique{Table: "members", Claims: "claims", Columns: []schema.Column{{Name: "email", Type: "text"}}, Ready: true})
	return f
}

// Begin puts the session in a transaction.
func (f *Fake) Begin() {
	f.Tx = new(txn.Tx)
	f.Tx.Init(f.t.Context(), f.TxOptions(nil))
}

// Statement plans a text, and gives it the databases of its keys, or both shards if it has none.
func (f *Fake) Statement(text string, args ...any) session.Statement {
	s := session.Statement{Session: f.Session, Snapshot: f.Cluster.Snapshot(), Text: text, Args: args}
	s.Plan = plan.Make(sqlparse.Parse(s.Snapshot.Home.Dialect, text), s.Snapshot.Tables, new(plan.Advice))
	must.OK(f.t, s.Plan.Refusal)
	s.Bound, s.Database = must.Get(s.Plan.Bind(args))(f.t), s.Snapshot.Home
	if _, defines := s.Plan.Step.(plan.Definition); defines || s.Plan.Table == nil {
		return s
	}
	s.Slots, s.Keyed = s.Plan.Keys.Slots(s.Bound.Values)
	if s.Plan.Rows != nil {
		s.NewRows = &session.NewRows{Session: f.Session, Snapshot: s.Snapshot, Table: s.Plan.Table}
		for _, row := range s.Plan.Rows {
			must.OK(f.t, s.NewRows.Add(row.In(s.Bound.Values)))
		}
		s.Slots = s.NewRows.Slots()
	}
	if s.Database = s.Snapshot.SoleOwner(s.Slots); s.Database == nil {
		s.Databases = s.Snapshot.Owners(s.Slots)
	}
	return s
}

// Exec is a session.Sender that asks for no rows.
func (f *Fake) Exec(r *session.Reply, conn session.Conn, text string, args []any) (err error) {
	r.Result, err = conn.ExecContext(f.t.Context(), text, args...)
	return err
}

// Rows returns an answer with some values, row after row, in so many columns.
func Rows(columns int, values ...driver.Value) *sqlmock.Rows {
	definitions := make([]*sqlmock.Column, columns)
	for i := range definitions {
		definitions[i] = sqlmock.NewColumn("value").OfType("INT8", int64(0))
	}
	rows := sqlmock.NewRowsWithColumnDefinition(definitions...)
	for ; len(values) > 0; values = values[columns:] {
		rows.AddRow(values[:columns]...)
	}
	return rows
}

// Changed returns the result of a write.
func Changed(rows int64) driver.Result { return sqlmock.NewResult(0, rows) }
