package migrations

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/guess"
	"github.com/gormflake/gormflake/migrations/internal/online"
)

// A survey is the live schema and the journal at one moment, and what follows from them. It holds no
// connection: a surveyor fills it, and a planner only reads it.
type survey struct {
	database   string
	server     server
	taken      time.Time
	catalog    *schema.Catalog
	grants     schema.Grants
	tables     []*schema.Table // of the session's database
	hasJournal bool
	notes      []note
	routines   []schema.Program
	events     []schema.Program
	zones      map[schema.Name]zoneChoice   // of the tables that are to be copied
	examined   map[schema.Name]online.Facts // of those that are to be copied online

	keys             []*key
	foreignKeys      []*foreignKey
	confirmed        [][2]columnName
	confirmedColumns []columnName // that hold a key, with no single parent
	// holders are all columns that hold the keys, in the order found, and reasons says why each does.
	holders []*schema.Column
	reasons map[*schema.Column]string
	sources map[*schema.Column][]*schema.Column // for each holder, those that it takes its values from
	parents map[schema.Name][]schema.Name       // by foreign keys
	unseen  []string                            // tables that hold a key and are hidden from the account

	evidence guess.Evidence
	guesses  []guess.Guess
}

type key struct {
	*schema.Column
	note    *note
	state   State
	counter uint64
	highest uint64
	// outdated are its fence and guard, if they name their database or were being mended when a run was killed.
	outdated []outdatedTrigger
}

type foreignKey struct {
	schema.QualifiedKey
	present bool
	note    *note // set if it has been taken away
}

// pending reports whether a run has taken the key away and not yet accounted for its orphans.
func (k *foreignKey) pending() bool { return k.note != nil && (!k.present || k.note.Slipped == 0) }

// selectKeys finds the keys of these tables, or of all if none is named. A table with no key may be named for the
// sake of a confirmed column, so that a run widens that column and leaves the keys alone.
func (v *survey) selectKeys(tables []string) error {
	noted := map[*schema.Table]*note{}
	for i, n := range v.notes {
		if n.Key != nil {
			noted[v.catalog.Table(n.Key.Name)] = &v.notes[i]
		}
	}
	keyOf := func(t *schema.Table) *key {
		k := &key{Column: t.Counter, note: noted[t]}
		if k.Column == nil && k.note != nil {
			k.Column = t.Column(k.note.Key.Column)
		}
		return k
	}
	named := map[*schema.Table]bool{}
	for _, name := range tables {
		t := v.catalog.Table(schema.Name{Schema: v.database, Table: name})
		if t == nil {
			return fmt.Errorf("the database %s has no table %s that this account can see", v.database, db.MySQL.Quote(name))
		}
		confirmed := slices.ContainsFunc(v.confirmedColumns, func(c columnName) bool { return c.Name == t.Name })
		if keyOf(t).Column == nil && !confirmed {
			return fmt.Errorf("the table %s has no AUTO_INCREMENT column", db.MySQL.Quote(name))
		}
		named[t] = true
	}
	for _, t := range v.tables {
		if k := keyOf(t); k.Column != nil && !isScratch(t.Table) && (len(tables) == 0 || named[t]) {
			v.keys = append(v.keys, k)
		}
	}
	return nil
}

func stateOf(k *key) State {
	fenced, guarded := hasTriggerOrSpare(k.Table, fenceName(k.Table)), hasTriggerOrSpare(k.Table, guardName(k.Table))
	switch {
	case k.Narrow():
		return Narrow
	case k.Table.Counter == nil:
		return Finished
	case fenced && guarded:
		return Interrupted
	case fenced:
		return Switched
	case guarded:
		return RolledBack
	default:
		return Widened
	}
}

// addForeignKeys lists those that the catalog has, and those that the journal says are absent.
func (v *survey) addForeignKeys() {
	byID := map[string]*foreignKey{}
	for _, k := range v.catalog.ForeignKeys {
		if online.IsWorkingTable(k.Child.Table) || online.IsWorkingTable(k.Parent.Table) {
			continue
		}
		byID[k.ID()] = &foreignKey{QualifiedKey: k, present: true}
		v.foreignKeys = append(v.foreignKeys, byID[k.ID()])
	}
	for i, n := range v.notes {
		switch {
		case n.ForeignKey == nil:
		case byID[n.ForeignKey.ID()] != nil:
			byID[n.ForeignKey.ID()].note = &v.notes[i]
		case n.Slipped == 0: // otherwise it came back, and somebody has dropped it since
			v.foreignKeys = append(v.foreignKeys, &foreignKey{QualifiedKey: *n.ForeignKey, note: &v.notes[i]})
		}
	}
	for _, k := range v.foreignKeys {
		v.parents[k.Child] = append(v.parents[k.Child], k.Parent)
	}
}

// parentsOf returns the tables that a table refers to and the account may hold, each before those that refer to it.
func (v *survey) parentsOf(t *schema.Table) []schema.Name {
	return slices.DeleteFunc(schema.ParentsFirst(append([]schema.Name{t.Name}, v.parents[t.Name]...), v.parents), func(name schema.Name) bool {
		return name == t.Name || !v.grants.Allow("RELOAD", schema.Name{}) || !v.grants.Allow("LOCK TABLES", schema.Name{Schema: name.Schema})
	})
}

func (v *survey) keyColumns() []*schema.Column {
	columns := make([]*schema.Column, len(v.keys))
	for i, k := range v.keys {
		columns[i] = k.Column
	}
	return columns
}

func (v *survey) column(name columnName) *schema.Column {
	return v.catalog.Table(name.Name).Column(name.Column)
}

// hidesTriggers reports whether a key's table may have a fence or a guard that the account cannot see.
func (v *survey) hidesTriggers(k *key) bool {
	return k.note != nil && k.note.Fenced && !v.grants.Allow("TRIGGER", k.Table.Name)
}

// unwidened returns a column or foreign key that Widen still has to see to, or "".
func (v *survey) unwidened() string {
	if i := slices.IndexFunc(v.holders, (*schema.Column).Narrow); i >= 0 {
		return v.columnName(v.holders[i]) + " is still " + v.holders[i].Type
	}
	return v.interruption()
}

// interruption returns what an interrupted Widen has left to do besides columns, or "".
func (v *survey) interruption() string {
	if i := slices.IndexFunc(v.foreignKeys, (*foreignKey).pending); i >= 0 {
		return "the foreign key " + v.foreignKeys[i].Name + " has not been restored"
	}
	if i := slices.IndexFunc(v.notes, func(n note) bool { return n.Copied != nil }); i >= 0 {
		return "the online copy of " + v.tableName(*v.notes[i].Copied) + " was interrupted"
	}
	return ""
}

// awaitsPlugin reports whether a key has never been switched, in a database that shows no sign of the plugin. That makes its table of
// leases when it starts, unless it has another way to get its node.
func (v *survey) awaitsPlugin(k *key) bool {
	return (k.state == Narrow || k.state == Widened) && v.catalog.Table(schema.Name{Schema: v.database, Table: leaseTable}) == nil
}

const leaseTable = "gormflake_nodes"

func (v *survey) describeKeys() []Key {
	keys, awaiting := []Key{}, v.awaitingWiden()
	// A column with no single parent may hold any of the keys.
	allAwait := v.interruption() != "" || slices.ContainsFunc(v.confirmedColumns, func(c columnName) bool { return awaiting[v.column(c)] })
	for _, k := range v.keys {
		state := k.state
		next := map[State]Step{Widened: Switch, RolledBack: Switch, Interrupted: Switch, Switched: Finish}[k.state]
		if awaiting[k.Column] || allAwait {
			next = Widen
		}
		if n := v.unfinishedCopy(); n != nil {
			next = n.Step
		}
		if state == Widened && next == Widen {
			state = Narrow
		}
		keys = append(keys, Key{
			Table: k.Table.Table, Column: k.Name, Type: k.Type, State: state, Next: next, DeployFirst: next == Switch && v.awaitsPlugin(k),
			Highest: k.highest, Full: min(float64(k.highest)/float64(db.MySQL.Capacity(k.Type)), 1),
		})
	}
	return keys
}

func (v *survey) checkOrder(step Step) error {
	refuse := func(why string, next Step) error {
		return fmt.Errorf("%w: %s, so %s comes next", ErrOutOfOrder, why, next)
	}
	in := func(states ...State) int {
		return slices.IndexFunc(v.keys, func(k *key) bool { return slices.Contains(states, k.state) })
	}
	switch why, n := v.unwidened(), v.unfinishedCopy(); {
	case n != nil && step != n.Step && step != Abort:
		return fmt.Errorf("%w: %s", ErrOutOfOrder, v.unfinishedAdvice(n))
	case n != nil:
	case step != Switch && step != Rollback && step != Finish:
	case step == Rollback && in(Switched, Interrupted, RolledBack) >= 0:
	case step == Rollback && in(Finished) >= 0:
		return fmt.Errorf("%w: %s is finished, and has no counter to go back to", ErrOutOfOrder, v.keys[in(Finished)].Table.Table)
	case why != "":
		return refuse(why, Widen)
	case step == Rollback && len(v.keys) > 0:
		return refuse("no table has been switched", Switch)
	case step == Finish && in(Widened, RolledBack, Interrupted) >= 0:
		return refuse("the plugin has not taken over "+v.keys[in(Widened, RolledBack, Interrupted)].Table.Table, Switch)
	}
	return nil
}

var plainName = regexp.MustCompile(`^[\w$[:^ascii:]]+$`)

func readable(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return db.MySQL.Quote(name)
}

func (v *survey) tableName(n schema.Name) string {
	if n.Schema == v.database {
		return readable(n.Table)
	}
	return readable(n.Schema) + "." + readable(n.Table)
}

func (v *survey) columnName(c *schema.Column) string {
	return strings.Join([]string{v.tableName(c.Table.Name), readable(c.Name)}, ".")
}
