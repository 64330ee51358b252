package shardsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
)

// statements holds the texts that are prepared on any connection of the pool.
type statements struct {
	mu     sync.Mutex
	byText map[string]*prepared
}

// A prepared is one text. It is prepared in a database when it first goes there whole.
type prepared struct {
	text  string
	users int // guarded by statements.mu

	inDatabase sync.Map // *cluster.Database to *sql.Stmt
}

func (s *statements) open(text string) *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byText == nil {
		s.byText = map[string]*prepared{}
	}
	if s.byText[text] == nil {
		s.byText[text] = &prepared{text: text}
	}
	s.byText[text].users++
	return s.byText[text]
}

func (s *statements) close(p *prepared) (err error) {
	s.mu.Lock()
	p.users--
	last := p.users == 0
	if last {
		delete(s.byText, p.text)
	}
	s.mu.Unlock()
	if !last {
		return nil
	}
	for _, stmt := range p.inDatabase.Range {
		err = errors.Join(err, stmt.(*sql.Stmt).Close())
	}
	return err
}

// Prepared implements session.Preparer.
func (p *prepared) Prepared(d *cluster.Database, tx *sql.Tx) session.Conn {
	if tx != nil {
		return preparedConn{tx, p, d, tx}
	}
	return preparedConn{d.Pool, p, d, nil}
}

// A preparedConn sends the prepared text through its statement in one database, and any other as it is.
type preparedConn struct {
	session.Conn
	prepared *prepared
	database *cluster.Database
	tx       *sql.Tx
}

// statement returns nil where there is none. A transaction makes none, since that would need a second connection.
func (c preparedConn) statement(ctx context.Context, text string) (*sql.Stmt, error) {
	stored, known := c.prepared.inDatabase.Load(c.database)
	switch {
	case text != c.prepared.text || c.tx != nil && !known:
		return nil, nil
	case c.tx != nil:
		return c.tx.StmtContext(ctx, stored.(*sql.Stmt)), nil
	case known:
		return stored.(*sql.Stmt), nil
	}
	stmt, err := c.database.Pool.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	stored, known = c.prepared.inDatabase.LoadOrStore(c.database, stmt)
	if known {
		return stored.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (c preparedConn) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	switch stmt, err := c.statement(ctx, text); {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.ExecContext(ctx, args...)
	}
	return c.Conn.ExecContext(ctx, text, args...)
}

func (c preparedConn) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	switch stmt, err := c.statement(ctx, text); {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.QueryContext(ctx, args...)
	}
	return c.Conn.QueryContext(ctx, text, args...)
}

// A statement is a prepared text on one connection. It is routed anew for each set of arguments.
type statement struct {
	conn     *conn
	prepared *prepared
}

func (c *conn) Prepare(text string) (driver.Stmt, error) {
	return statement{c, c.statements.open(text)}, nil
}

func (s statement) Close() error { return s.conn.statements.close(s.prepared) }
func (statement) NumInput() int  { return -1 }

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.prepared, s.prepared.text, args)
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, s.prepared, s.prepared.text, args)
}

// database/sql calls these two only for a statement that lacks the two above.

func (statement) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (statement) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
