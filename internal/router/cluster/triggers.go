package cluster

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A TriggerError names a trigger that writes a broadcast table. The router does not see that write, so it stays in one database.
type TriggerError struct{ Trigger, On, Writes string }

func (e TriggerError) Error() string {
	return fmt.Sprintf("the trigger %s on %s writes the broadcast table %s, whose copies would then differ. Do its work in the application, and drop it", e.Trigger, e.On, e.Writes)
}

// Unwrap makes it a kind of ErrCannotEnforce.
func (TriggerError) Unwrap() error { return placement.ErrCannotEnforce }

// CheckTrigger refuses a trigger that writes a broadcast table other than its own, by itself or through routines among these programs.
func CheckTrigger(d db.Dialect, trigger schema.Program, programs []schema.Program, tables *placement.Tables) error {
	if trigger.Kind != schema.Trigger {
		return nil
	}
	for _, p := range trigger.WithRoutines(d, programs) {
		for _, name := range sqlparse.WrittenTables(sqlparse.Tokens(d, p.Body)) {
			if t, _ := tables.Find(name.Schema, name.Name); t != nil && t.Broadcast && !strings.EqualFold(name.Name, trigger.Table) {
				return TriggerError{trigger.Name, trigger.Table, t.Name}
			}
		}
	}
	return nil
}

// CheckTriggers is CheckTrigger for each of a database's programs.
func CheckTriggers(d db.Dialect, programs []schema.Program, tables *placement.Tables) error {
	for _, p := range programs {
		if err := CheckTrigger(d, p, programs, tables); err != nil {
			return err
		}
	}
	return nil
}

// Knowing returns just these tables, under the names by which the database's own SQL reaches them.
func (d *Database) Knowing(tables ...placement.Table) *placement.Tables {
	return placement.NewTables([][]string{d.schemas}, tables...)
}
