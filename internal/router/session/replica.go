package session

import (
	"context"
	"database/sql"
	"errors"
	"runtime"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/router/trace"
)

// AllowReplicas lets a routed query read replicas, if the application has asked for that and the query does nothing but read rows.
// It reports whether it has. The session of any other statement never reaches one.
func (c *Statement) AllowReplicas(ctx context.Context) bool {
	s, p, d := c.Session, c.Plan, c.Database
	if s.Asked == nil || s.Tx != nil || s.Foreign != nil || s.Link != nil && !s.Link.Idle() || p.Writes || !p.FitsReplica() {
		return false
	}
	if p.Programs != nil {
		if c.Databases != nil {
			d = c.Databases[0]
		}
		programs, err := d.Programs(p.Programs, func(query string, args []any) ([][]string, error) { return c.AskCatalog(ctx, d, query, args) })
		if err != nil || !plan.ProgramsFitReplica(programs) {
			return false
		}
	}
	allowed := *s
	allowed.reading, c.Session = s.Asked, &allowed
	return true
}

// replicaTries bounds the replicas of one database that a read is sent to.
const replicaTries = 3

// FromReplica does a read on a replica of a database, if the session may and one is fresh enough. Unless that is done, the caller
// has to read the primary: a replica's error may come from its lag, as with a new column. The only error is the context's.
func (s *Session) FromReplica(ctx context.Context, d *cluster.Database, read func(Conn) error) (done bool, err error) {
	if s.reading == nil {
		return false, nil
	}
	for range replicaTries {
		server, answering := s.reading.Choose(ctx, d)
		if server == nil {
			break
		}
		conn := &replicaConn{Conn: server.Pool, pool: server.Pool, answering: answering}
		if s.Preparer != nil {
			conn.Conn = s.Preparer.Prepared(server.Database, nil)
		}
		conn.Conn = renewed(conn.Conn, server.Database)
		turn := trace.In(ctx).Visit(d.Name, server.Replica)
		err := turn.End(conn.run(read))
		if err == nil {
			s.reading.Used(d, server.Database)
			return true, nil
		} else if ctx.Err() != nil {
			return true, ctx.Err()
		}
		if db.IsStalePlan(err) {
			server.Renewal.Store(renewals.Add(1))
		}
		if !db.IsSessionEnd(err) && !errors.Is(err, errSilentReplica) {
			break
		}
		server.Lost()
	}
	s.reading.Used(d, nil)
	return false, nil
}

var errSilentReplica = errors.New("the replica has stopped answering")

// A replicaConn ends its query if the replica is found to be silent.
type replicaConn struct {
	Conn
	pool      *sql.DB
	answering context.Context
	// unwatch is set once there is a query. It is false if that has been ended.
	unwatch func() bool
}

// run calls a read that sends one query. Rows that are still open afterwards are left to their own context.
func (c *replicaConn) run(read func(Conn) error) error {
	err := read(c)
	if c.unwatch != nil && !c.unwatch() {
		return errSilentReplica
	}
	return err
}

// QueryContext implements Conn.
func (c *replicaConn) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	watched, cancel := context.WithCancel(ctx)
	c.unwatch = context.AfterFunc(c.answering, cancel)
	rows, err := c.Conn.QueryContext(watched, text, args...)
	if err != nil {
		cancel()
	} else if ctx.Done() != nil { // which would keep its child for as long as it lasts itself. Nothing tells when rows are closed
		runtime.AddCleanup(rows, func(cancel context.CancelFunc) { cancel() }, cancel)
	}
	return rows, err
}
