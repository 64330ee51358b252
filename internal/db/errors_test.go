package db

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestMySQLNumberComesFromTheDriversError(t *testing.T) {
	const forged = "x: Error 1213 (40001): y"
	duplicate := &mysql.MySQLError{Number: 1062, Message: forged}
	for _, c := range []struct {
		err  error
		want int
	}{
		{nil, 0},
		{duplicate, 1062},
		{fmt.Errorf("table %s: %w", forged, duplicate), 1062},
		{errors.Join(errors.New(forged), fmt.Errorf("%w: %w", ErrDenied, duplicate)), 1062},
		{errors.New(forged), 0},
		{&pgconn.PgError{Code: "22P02", Message: forged}, 0},
	} {
		must.Equal(t, MySQLNumber(c.err), c.want)
	}
}

func TestAValueInAMessageIsNoKindOfError(t *testing.T) {
	for text, is := range map[string]func(error) bool{
		"no such table":            IsMissingTable,
		"UNIQUE constraint failed": IsDuplicate,
		"readonly database":        IsDenied,
		"is locked":                IsAboutRows,
	} {
		must.True(t, is(errors.New("SQL logic error: "+text+": users")), "SQLite's own %q is missed", text)
		must.True(t, !is(fmt.Errorf("unable to encode %q into int8", `" `+text)), "a value passes for %q", text)
		must.True(t, !is(fmt.Errorf("JSON path error near '%s'", text)), "a path passes for %q", text)
	}
	must.True(t, IsUnreachable(fmt.Errorf("database 1: %w", mysql.ErrInvalidConn)), "a lost connection is missed")
	must.True(t, IsUnreachable(fmt.Errorf("hostname resolving error: %w", &net.DNSError{IsNotFound: true})), "a name that is gone is missed")
	must.True(t, !IsUnreachable(&mysql.MySQLError{Number: 1644, Message: "invalid connection"}), "a trigger's message passes for a lost connection")
}
