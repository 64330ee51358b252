// Package migrations takes a live MySQL or MariaDB database from AUTO_INCREMENT to snowflake keys.
//
// The steps are [Widen], a deploy of the application with db.Use(gormflake.Plugin), [Switch] and [Finish].
// [Rollback] undoes Switch, and [All] does everything in a maintenance window. Existing rows keep their IDs.
//
// A step is a difference between the live schema and what the step should leave behind, so running it
// again continues it. The only thing that the schema cannot tell is what has been taken away for a while,
// such as a foreign key: that goes into the table gormflake_journal first.
//
// A run first reads the server into a survey. Its plan is made from that alone, and only the plan's actions change
// anything.
//
// Old and new writers must never assign IDs side by side, because one explicit snowflake moves the
// counter to the generator's next ID. So a trigger always refuses one of the two: the fence refuses rows
// without an ID, and the guard, after a rollback, refuses new snowflakes.
package migrations
