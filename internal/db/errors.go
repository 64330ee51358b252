package db

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// find returns the first error that matches, of err and those that it wraps, or nil.
func find(err error, matches func(error) bool) error {
	if err == nil || matches(err) {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			if found := find(cause, matches); found != nil {
				return found
			}
		}
	}
	return find(errors.Unwrap(err), matches)
}

// MySQLNumber returns the number of a MySQL server's error, or 0. It goes by the driver's type and never by a message, which can
// quote a user's value. That type has no method for its number, and importing it would link the driver into every program.
func MySQLNumber(err error) int {
	number := func(err error) reflect.Value {
		if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct && v.Type().Name() == "MySQLError" {
			return v.FieldByName("Number")
		}
		return reflect.Value{}
	}
	if found := find(err, func(err error) bool { return number(err).CanUint() }); found != nil {
		return int(number(found).Uint())
	}
	return 0
}

// sqlState returns the SQLSTATE of a PostgreSQL server's error, or "".
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// HasState reports whether an error is a PostgreSQL server's.
func HasState(err error) bool { return sqlState(err) != "" }

// IsUngrouped reports whether a server has found a column beside an aggregate.
func IsUngrouped(err error) bool { return kind{[]int{1140}, []string{"42803"}, nil}.matches(err) }

// IsOutOfRange reports whether a server could not compute with a value, such as on an overflow or a division by zero.
func IsOutOfRange(err error) bool {
	return kind{[]int{1210, 1690, 3020, 3854}, []string{"22003", "22008", "22012", "2201E", "2201F"}, nil}.matches(err)
}

// A kind of error, as each dialect spells it.
type kind struct {
	mysql    []int
	postgres []string
	sqlite   []string
}

func (k kind) matches(err error) bool {
	if err == nil {
		return false
	}
	if number := MySQLNumber(err); number != 0 {
		return slices.Contains(k.mysql, number)
	}
	if state := sqlState(err); state != "" {
		return slices.Contains(k.postgres, state)
	}
	// SQLite's drivers share no type, and have one code for most errors. So their own words decide, without the values that they quote.
	message := quoted.ReplaceAllString(err.Error(), "")
	return slices.ContainsFunc(k.sqlite, func(text string) bool { return strings.Contains(message, text) })
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'`)

// IsMissingTable reports whether a statement named a table that does not exist.
func IsMissingTable(err error) bool {
	return kind{[]int{1146}, []string{"42P01"}, []string{"no such table"}}.matches(err)
}

// IsDuplicate reports whether a write broke a unique key.
func IsDuplicate(err error) bool {
	return kind{[]int{1062}, []string{"23505"}, []string{"UNIQUE constraint failed"}}.matches(err)
}

// IsExcluded reports whether a write broke one of PostgreSQL's exclusion constraints.
func IsExcluded(err error) bool { return sqlState(err) == "23P01" }

// IsViolation reports whether a write broke a unique or a foreign key.
func IsViolation(err error) bool {
	return IsDuplicate(err) || kind{[]int{1451, 1452}, []string{"23503", "23001"}, []string{"FOREIGN KEY constraint failed"}}.matches(err)
}

// ErrConflict is wrapped by the error of a wait across databases that the router has ended.
var ErrConflict = errors.New("gormflake: the transaction was rolled back everywhere, and can be run again")

// IsConflict reports whether a transaction was undone because of another.
func IsConflict(err error) bool {
	return errors.Is(err, ErrConflict) || kind{[]int{1213, 1020}, []string{"40001", "40P01"}, nil}.matches(err)
}

// ErrDenied is wrapped by an error about a missing privilege that was found without the server's refusal.
var ErrDenied = errors.New("permission denied")

// IsDenied reports whether the account lacks a privilege, or the server or file is read-only.
func IsDenied(err error) bool {
	return errors.Is(err, ErrDenied) || kind{
		[]int{1044, 1142, 1143, 1290, 1792, 1836},
		[]string{"42501", "25006"},
		[]string{"readonly database", "unable to open database file"},
	}.matches(err)
}

// IsRejection reports whether the database itself refused a statement, which then changed nothing. An
// error that leaves the outcome open, such as a broken connection or a killed session, is not one.
func IsRejection(err error) bool {
	if number := MySQLNumber(err); number != 0 {
		lostConnection := number >= 1152 && number <= 1161 || number >= 2000 && number < 3000
		// Shutdown, a proxy's unknown error, a failed commit, and the kinds of kill.
		return !lostConnection && !slices.Contains([]int{1053, 1105, 1180, 1317, 1927, 4031}, number)
	}
	if state := sqlState(err); len(state) == 5 {
		return !slices.Contains([]string{"08", "57", "58", "XX"}, state[:2]) && state != "40003"
	}
	// SQLite runs in the process, so its own errors are always certain.
	for ; err != nil; err = errors.Unwrap(err) {
		if strings.Contains(fmt.Sprintf("%T", err), "sqlite") {
			return true
		}
	}
	return false
}

// IsAboutRows reports whether a statement has failed over its values or other transactions, and so has found its tables.
func IsAboutRows(err error) bool {
	if state := sqlState(err); len(state) == 5 {
		return slices.Contains([]string{"23", "25", "40", "P0"}, state[:2]) || state == "55P03" || state == "57014"
	}
	mysql := []int{1020, 1048, 1062, 1205, 1213, 1264, 1364, 1406, 1451, 1452, 1644, 3572, 3819, 4025}
	return kind{mysql, nil, []string{"constraint failed", "is locked"}}.matches(err)
}

// ErrUnconnected is the router's own error for a database to which it has no connection.
var ErrUnconnected = errors.New("it has not been reached")

// IsUnreachable reports whether a connection could not be made, or was lost.
func IsUnreachable(err error) bool {
	if err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return false
	}
	var failed *net.OpError
	lostByMySQL := func(err error) bool { return err.Error() == "invalid connection" }
	return errors.As(err, &failed) || IsUnconnected(err) || errors.Is(err, io.ErrUnexpectedEOF) ||
		find(err, lostByMySQL) != nil || strings.HasPrefix(sqlState(err), "57P")
}

// IsSessionEnd reports whether a statement's error shows that its session is over, be it by the server's own decision.
func IsSessionEnd(err error) bool {
	return IsUnreachable(err) || errors.Is(err, io.EOF) || kind{[]int{1053, 1927, 4031}, []string{"25P03"}, nil}.matches(err)
}

// IsUnconnected reports whether a statement failed for want of a connection, and so was never sent.
func IsUnconnected(err error) bool {
	var failed *net.OpError
	var unresolved *net.DNSError // pgx looks a name up before it dials
	return errors.As(err, &failed) && failed.Op == "dial" || errors.As(err, &unresolved) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, ErrUnconnected)
}

// IsMissingRole reports whether a GRANT or REVOKE names a role that PostgreSQL does not have.
func IsMissingRole(err error) bool { return sqlState(err) == "42704" }

// IsMissingDatabase reports whether a connection was asked of a database that does not exist.
func IsMissingDatabase(err error) bool { return kind{[]int{1049}, []string{"3D000"}, nil}.matches(err) }

// IsOutdated reports whether MySQL has given up preparing a statement again, because its tables kept changing. It has not run.
func IsOutdated(err error) bool { return MySQLNumber(err) == 1615 }

// IsStalePlan reports whether PostgreSQL has refused a prepared statement because its columns have changed. It has not run. The state is that
// of any missing feature and the message may be translated, so this goes by the server's function, which both pgx and lib/pq report.
func IsStalePlan(err error) bool {
	return sqlState(err) == "0A000" && find(err, func(err error) bool {
		v := reflect.Indirect(reflect.ValueOf(err))
		return v.Kind() == reflect.Struct && v.FieldByName("Routine").String() == "RevalidateCachedQuery"
	}) != nil
}
