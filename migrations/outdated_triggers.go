package migrations

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// Stored fences and guards may have the name of the database in them. A dump that is restored under
// another name then stops at them, or puts them on the original's tables. Every step replaces those that it finds.
//
// A trigger cannot be changed in place, and a table must never be without it. So a spare with the same body stands in
// while it is dropped and created again, and counts as the trigger if the run is killed in between.

func spareName(trigger string) string {
	return objectName("gormflake_spare_", strings.TrimPrefix(trigger, "gormflake_"))
}

func hasTriggerOrSpare(t *schema.Table, name string) bool {
	return t.HasTrigger(name) || t.HasTrigger(spareName(name))
}

// An outdatedTrigger is a fence or a guard that is to be created again.
type outdatedTrigger struct {
	name string
	// counter is the one in a guard's body.
	counter uint64
}

func (r surveyor) findOutdated(ctx context.Context, t *schema.Table) (found []outdatedTrigger, err error) {
	for _, name := range []string{fenceName(t), guardName(t)} {
		trigger := cmp.Or(t.Trigger(spareName(name)), t.Trigger(name))
		if trigger == nil {
			continue
		}
		if trigger.Name == name {
			// Only this has the text as a dump has it, with the part before the body.
			row, err := db.LastRow(ctx, r.conn, "SHOW CREATE TRIGGER "+schema.Name{Schema: t.Schema, Table: name}.SQL())
			if err != nil {
				return nil, fmt.Errorf("reading the trigger %s: %w", readable(name), err)
			}
			if !namesDatabase(row[2]) {
				continue
			}
		}
		// A guard without a counter is not of our making, and is left alone.
		if counter, ok := guardCounter(trigger.Body); ok || name == fenceName(t) {
			found = append(found, outdatedTrigger{name, counter})
		}
	}
	return found, nil
}

// namesDatabase reports whether a fence or a guard qualifies a name by anything but NEW.
func namesDatabase(trigger string) bool {
	tokens := sqlparse.Tokens(db.MySQL, trigger)
	for i, t := range tokens {
		if t.Is(".") && !tokens.At(i-1).Is("new") {
			return true
		}
	}
	return false
}

func (p planner) planOutdatedTriggers() {
	v := p.survey
	for _, k := range v.keys {
		for _, trigger := range k.outdated {
			// A step that needs no trigger of its own still runs for an account that cannot create one.
			if !p.maySwap(k.Table) && !k.Table.HasTrigger(spareName(trigger.name)) {
				p.warn("the trigger %s names its database, so a dump does not restore under another name: run widen with an account that may create triggers, which mends it", readable(trigger.name))
				continue
			}
			p.planSwap(k.Table, "mend the trigger "+readable(trigger.name)+", which names its database", replaceStatements(k, trigger))
		}
	}
}

func replaceStatements(k *key, trigger outdatedTrigger) []string {
	create := func(name string) []string {
		if trigger.name == fenceName(k.Table) {
			return createFence(k, name)
		}
		return createGuard(k, name, trigger.counter)
	}
	var sql []string
	spare := spareName(trigger.name)
	if !k.Table.HasTrigger(spare) {
		sql = create(spare)
	}
	return slices.Concat(sql, []string{dropTrigger(k.Table, trigger.name)}, create(trigger.name), []string{dropTrigger(k.Table, spare)})
}
