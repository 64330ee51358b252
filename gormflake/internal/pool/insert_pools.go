package pool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/router/session"
	"github.com/gormflake/gormflake/internal/router/txn"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A shardInsert is the pool of an INSERT whose rows have been placed, and of the look-ups around it.
type shardInsert struct {
	gorm.ConnPool
	view     *view
	database *cluster.Database
	// suspect is the last error, if a move may be behind it. GORM can translate it beyond recognition.
	suspect error
	last    error
	// skipped, if set, is a statement whose INSERT is answered without being sent. The look-ups around it are sent.
	skipped *gorm.Statement
}

func (s *shardInsert) saw(err error) {
	s.last = cmp.Or(err, s.last)
	switch {
	case err == nil:
	case session.MayBeMove(err):
		s.suspect = err
	case s.suspect == nil || !db.HasState(err): // PostgreSQL only repeats that it has aborted
		s.view.Saw(s.database, s.suspect)
		s.view.Saw(s.database, err)
		s.suspect = nil
	}
}

// Database tells the catalogue which database its answers are about.
func (s *shardInsert) Database() int { return s.database.Index }

// InTransaction tells an upsert whether it reads from a snapshot.
func (s *shardInsert) InTransaction() bool {
	var conn session.Conn = s.ConnPool
	if renewed, is := conn.(session.Renewed); is {
		conn = renewed.Conn
	}
	_, ok := conn.(gorm.TxCommitter)
	return ok
}

func (s *shardInsert) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if s.skipped != nil && text == s.skipped.SQL.String() {
		return driver.RowsAffected(0), nil
	}
	if err := s.check(ctx, text, args); err != nil {
		return nil, err
	}
	result, err := s.ConnPool.ExecContext(ctx, text, args...)
	s.ran(text)
	s.saw(err)
	return result, err
}

func (s *shardInsert) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if s.skipped != nil && text == s.skipped.SQL.String() {
		return session.NoRows(ctx)
	}
	if err := s.check(ctx, text, args); err != nil {
		return nil, err
	}
	rows, err := s.ConnPool.QueryContext(ctx, text, args...)
	if s.view.Tx != nil && err == nil {
		s.view.Tx.HandOut(s.database, rows)
	}
	s.ran(text)
	s.saw(err)
	return rows, err
}

// ran tells the session of the INSERT, or of a look-up around it.
func (s *shardInsert) ran(text string) {
	if isInsert(text) {
		s.view.Ran(s.database, sqlparse.InsertFacts)
	} else {
		s.view.Looked(s.database)
	}
}

// isInsert tells the INSERT, which a plugin may have put a comment before, from the look-ups.
func isInsert(text string) bool { return strings.Contains(text, "INTO ") }

// check judges the expressions among the INSERT's values.
func (s *shardInsert) check(ctx context.Context, text string, args []any) error {
	if !isInsert(text) {
		return nil
	}
	engine, subquery := s.view.router.engine, hasSelect(text)
	if subquery && s.view.Tx != nil {
		if err := s.view.Tx.ReadInWrite(ctx, s.database, txn.Reads); err != nil {
			return err
		}
	}
	if subquery && s.view.Pinned == nil {
		err := engine.Plan(text).CheckSubqueries(engine.Snapshot().SlotsOf(s.database), args)
		if err != nil && !engine.RehearsalAllows(ctx, err, text) {
			return err
		}
	}
	if !subquery && !hasCall(text) && !engine.Rehearses() {
		return nil
	}
	return engine.CheckInsert(ctx, &s.view.Session, s.database, s.ConnPool, text)
}

// hasSelect spares most INSERTs, which can be long, from being parsed.
func hasSelect(text string) bool {
	for i := 0; i+6 <= len(text); i++ {
		if text[i]|0x20 == 's' && strings.EqualFold(text[i:i+6], "select") {
			return true
		}
	}
	return false
}

// hasCall does the same. It reports whether a text may call a function or read a variable.
func hasCall(text string) bool {
	for before := range strings.SplitAfterSeq(text, "(") {
		before, opens := strings.CutSuffix(before, "(")
		before = strings.TrimRight(before, " \t\n")
		if opens && !strings.HasSuffix(before, ",") && !strings.HasSuffix(before, "VALUES") && !strings.HasSuffix(before, "CONFLICT") && !strings.HasPrefix(before, "INSERT") {
			return true
		}
	}
	return strings.Contains(text, "@@")
}

// A homeInsert is the pool of an INSERT into a table that is not sharded.
type homeInsert struct{ *view }

// InTransaction tells an upsert whether it reads from a snapshot.
func (h *homeInsert) InTransaction() bool { return h.Tx != nil || h.Foreign != nil }
