// Package handover holds the two errors by which a migration's triggers tell the plugin who assigns IDs.
// Triggers keep their text, so both messages are stored formats.
package handover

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
