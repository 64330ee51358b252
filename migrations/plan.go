package migrations

import (
	"context"
	"errors"
	"time"
)

// A Step is one stage of a migration.
type Step string

// The steps.
const (
	// Widen makes the keys, and every column that holds one, BIGINT. The database still assigns IDs.
	Widen Step = "widen"
	// Switch puts up the fence, and the plugin takes over.
	Switch Step = "switch"
	// Rollback replaces the fence with the guard, and the plugin steps back.
	Rollback Step = "rollback"
	// Finish drops AUTO_INCREMENT.
	Finish Step = "finish"
	// All is Widen and Finish in one copy of each table, for when nothing is writing. It leaves the fence up.
	All Step = "all"
	// Abort takes back an online copy that is unfinished, unless it has swapped a table already.
	Abort Step = "abort"
)

// A State is how far a key has come.
type State string

// The states.
const (
	// Narrow is a key that Widen is not done with: it may be BIGINT, while a column that holds it is not.
	Narrow     State = "narrow"
	Widened    State = "widened"
	Switched   State = "switched"
	RolledBack State = "rolled back"
	Finished   State = "finished"
	// Interrupted is a key between Switch and Rollback. It takes no inserts until one of them is run.
	Interrupted State = "interrupted"
)

// These errors come wrapped with details; test for them with errors.Is. Run returns them before any change.
var (
	// ErrOutOfOrder is returned for a step whose turn has not come, with the step that is next.
	ErrOutOfOrder = errors.New("migrations: the step is out of order")
	// ErrBlocked is returned for a plan that has Blockers.
	ErrBlocked = errors.New("migrations: the step cannot run")
	// ErrBusy is returned while another migration of the database is running.
	ErrBusy = errors.New("migrations: another migration is running")
)

// A Plan is what a step will do. Tables in another database have its name before theirs.
type Plan struct {
	Step Step  `json:"step"`
	Keys []Key `json:"keys"`
	// Columns are those that are still to be widened.
	Columns []Column `json:"columns"`
	// Suspects may hold a key, by their names, indexes and values. They are left alone unless WithReferences
	// names them, or WithAcceptedGuesses is given. They block Switch and All unless WithDismissed names them.
	Suspects []Suspect `json:"suspects"`
	// Leftovers are all other narrow columns that look like IDs.
	Leftovers []Leftover `json:"leftovers"`
	// Warnings are what may break at the first snowflake, and what the plan could not see.
	Warnings []string `json:"warnings"`
	// Blockers, such as missing privileges, keep the step from running.
	Blockers []string `json:"blockers"`
	// Copies are the online ones, with what each costs.
	Copies  []Copy   `json:"copies"`
	Actions []Action `json:"actions"`

	// goesOn is true if the step has to be planned again once these actions are done.
	goesOn bool
}

// A Copy is the online copy of a group of tables that foreign keys tie together. Its figures are estimates.
type Copy struct {
	Tables []string `json:"tables"`
	Rows   int64    `json:"rows"`
	// Bytes is the size of the tables. The copy needs as much disk again, and a little more for the wider columns.
	Bytes int64 `json:"bytes"`
	// Stall is the longest that a write should have to wait.
	Stall time.Duration `json:"stall_ns"`
}

// A Key is an AUTO_INCREMENT column, or one that was.
type Key struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	Type   string `json:"type"`
	State  State  `json:"state"`
	// Next is the step that comes next, or "" after Finish.
	Next Step `json:"next"`
	// DeployFirst is true if Next is Switch and no plugin is known to have run, so that the deploy has to come first.
	DeployFirst bool `json:"deploy_first"`
	// Highest is the highest ID that is stored or that the counter has passed.
	Highest uint64 `json:"highest,string"`
	// Full is how much of the type's range that is, from 0 to 1.
	Full float64 `json:"full"`
}

// A Column is one that must be widened.
type Column struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason"`
}

// A Suspect is a likely reference that no foreign key declares.
type Suspect struct {
	// Reference confirms it, when passed to WithReferences.
	Reference string `json:"reference"`
	Type      string `json:"type"`
	Reason    string `json:"reason"`
}

// A Leftover is a narrow column that looks like an ID, and for which no single parent was found.
type Leftover struct {
	// Column has it widened, when passed to WithColumns.
	Column string `json:"column"`
	Type   string `json:"type"`
	Reason string `json:"reason"`
	// Likely is true if it probably refers to several tables. It is then treated as a Suspect is.
	Likely bool `json:"likely"`
}

// An Action is one change to one table.
type Action struct {
	Description string `json:"description"`
	// SQL are its statements, in a session with foreign_key_checks off, time_zone = '+00:00' and
	// sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'. An online copy has the ALTERs whose effect it has.
	SQL []string `json:"sql"`
	// BlocksWrites is true if the table takes no writes for as long as it is being copied.
	BlocksWrites bool `json:"blocks_writes"`

	run func(context.Context, *session) error
}

// Orphans are rows whose foreign key came to point at nothing while it was absent. They are never deleted.
type Orphans struct {
	Table      string `json:"table"`
	ForeignKey string `json:"foreign_key"`
	Rows       int64  `json:"rows"`
	// Query lists them, with any that the table had before.
	Query string `json:"query"`
}

// A Status is how far a migration has come.
type Status struct {
	Keys []Key `json:"keys"`
	// Copying are the tables of an online copy that is unfinished.
	Copying []string `json:"copying"`
	// AbsentForeignKeys were dropped by a Widen that has not finished. Running it again adds them back.
	AbsentForeignKeys []string  `json:"absent_foreign_keys"`
	Orphans           []Orphans `json:"orphans"`
	// OutdatedTriggers name their database, so a dump does not restore under another name. Any step mends them.
	OutdatedTriggers []string `json:"outdated_triggers"`
	// Running is true while another migration of the database is at work.
	Running bool `json:"running"`
}

// A Result is what Run did, and where that leaves the migration.
type Result struct {
	Step Step `json:"step"`
	// Actions is empty if the step had been done already.
	Actions  []Action `json:"actions"`
	Warnings []string `json:"warnings"`
	// Suspects and Leftovers are the plan's: they look like IDs, and are still narrow.
	Suspects  []Suspect  `json:"suspects"`
	Leftovers []Leftover `json:"leftovers"`
	Status
}
