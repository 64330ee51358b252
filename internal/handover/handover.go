// Package handover holds the two errors by which a migration's triggers tell the plugin who assigns IDs.
// Triggers keep their text, so both messages are stored formats.
package handover

import (
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

const (
	// FenceNumber is MySQL's own error for a column that has no value and no default.
	FenceNumber = 1364
	// FenceText starts the fence's message, and the table's name ends it.
	FenceText = "gormflake fence v1: the application must supply the ID of "

	// Journal is the table in which a migration notes its keys.
	Journal = "gormflake_journal"

	// FencePrefix starts the fence's name.
	FencePrefix = "gormflake_fence_"
	// GuardPrefix starts the guard's name.
	GuardPrefix = "gormflake_guard_"

	// GuardNumber is MySQL's error for a SIGNAL.
	GuardNumber = 1644
	// GuardText starts the guard's message, and the table's name ends it.
	GuardText = "gormflake guard v1: the database must assign the ID of "
)

// IsFence reports whether the fence refused an insert for leaving its ID to the database.
func IsFence(err error, table string) bool {
	return db.MySQLNumber(err) == FenceNumber && endsIn(err, FenceText+table)
}

// LacksDefault reports whether an insert was refused as it is for a column that no longer has AUTO_INCREMENT.
// The message names no table, so it may be about one that a trigger writes.
func LacksDefault(err error, column string) bool {
	return db.MySQLNumber(err) == FenceNumber && endsIn(err, "Field '"+column+"' doesn't have a default value")
}

// IsGuard reports whether an insert was refused for bringing a new snowflake.
func IsGuard(err error, table string) bool {
	return db.MySQLNumber(err) == GuardNumber && endsIn(err, GuardText+table)
}

func endsIn(err error, text string) bool {
	return strings.HasSuffix(strings.ToLower(err.Error()), strings.ToLower(text))
}
