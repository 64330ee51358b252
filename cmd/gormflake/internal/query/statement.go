package query

import (
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/router/plan"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// checkStatement refuses what makes no sense as the only statement of a session.
func checkStatement(s *sqlparse.Statement) error {
	tokens := sqlparse.Tokens(s.Dialect, s.Text)
	for tokens.At(len(tokens) - 1).Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	switch hasBody := tokens.At(0).Is("create") && tokens.Has("begin") && (tokens.Has("trigger") || tokens.Has("procedure") || tokens.Has("function") || tokens.Has("event")); {
	case len(tokens) == 0:
		return errors.New("the statement is empty")
	case tokens.Has(";") && !hasBody:
		return errors.New("the text has several statements: run the command once for each")
	case tokens[0].Is("copy") && tokens.Index("stdin", "stdout") >= 0:
		return errors.New("COPY cannot use the command's input or output: write a SELECT or an INSERT")
	case s.Arguments > 0:
		return errors.New("the statement has a placeholder: write the value in its place")
	}
	switch s.Body.(type) {
	case *sqlparse.Setting, *sqlparse.Savepoint, sqlparse.Control:
		return errors.New("a setting or a transaction would end with the command, which runs one statement. A setting can go in the DSNs")
	}
	return nil
}

// checkReads refuses a statement that is not known to be a read. A read-only transaction alone would not do: MySQL leaves that for
// DDL, and lets it write a file.
func checkReads(p *plan.Plan) error {
	s := p.Statement
	switch s.Body.(type) {
	case nil:
		return fmt.Errorf("the statement may not be a read, since %s. Check its syntax, or pass --write", s.Unreadable)
	case *sqlparse.Query:
		if !p.Writes && !p.Locks {
			return nil
		}
	case sqlparse.Other:
		if sqlparse.Tokens(s.Dialect, s.Text).Index("show", "explain", "describe", "desc") == 0 {
			return nil
		}
		return errors.New("the statement is no SELECT, SHOW, EXPLAIN or DESCRIBE, so it needs --write")
	}
	return errors.New("the statement may change or lock something, so it needs --write")
}
