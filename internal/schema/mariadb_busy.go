package schema

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/db"
)

// skippedTable is MariaDB's number for a table that it has left out of an answer, because DDL has locked it. It does that rather than wait
// in a session that holds a lock, as a transaction does. SHOW gives it as an error, and information_schema only as a warning.
const skippedTable = 1684

// untilShown repeats a read about the table for as long as the server skips it.
func untilShown[T any](ctx context.Context, h Handle, read func() ([]T, error)) ([]T, error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		found, err := read()
		if db.MySQLNumber(err) != skippedTable && (err != nil || len(found) > 0 || !h.wasSkipped(ctx)) {
			return found, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the definition of %s cannot be read, because a schema change has held it for 30 s", h.Quoted)
		}
	}
}

func (h Handle) wasSkipped(ctx context.Context) bool {
	if _, isPool := h.Conn.(*sql.DB); isPool {
		return false
	}
	warnings, _ := db.Texts(ctx, h.Conn, "SHOW WARNINGS") // MySQL cannot prepare it, and skips no table
	return slices.ContainsFunc(warnings, func(row []string) bool { return number(row[1]) == skippedTable })
}
