package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// definition checks that DDL which names a sharded table means the same in every shard.
func (p *Plan) definition(d *sqlparse.Definition) error {
	if len(d.Targets) == 0 || slices.ContainsFunc(d.Targets, func(name sqlparse.TableName) bool { return p.sharded(name) == nil }) {
		return p.NoKey("it is DDL for the home database, which does not have all of that table's rows")
	}
	p.Table = p.sharded(d.Targets[0])
	p.Defines = p.Table
	for _, column := range d.Dropped {
		if p.Table.Key.Is(column) || p.Table.ID.Is(column) {
			return NameOnRecord(p.Tables, p.Table, column)
		}
	}
	if d.Renames {
		return NameOnRecord(p.Tables, p.Table, "")
	} else if obstacle := p.differsByShard(d); obstacle != "" {
		return p.NoKey(obstacle)
	}
	return nil
}

// NameOnRecord returns the refusal of a change that takes away the name of a key column, or for "" that of the table.
func NameOnRecord(tables *placement.Tables, t *placement.Table, column string) error {
	if err := tables.Vitess.Refuse("rename " + t.Name + ", or take a key column from it,"); err != nil {
		return err
	}
	kind, why := ErrNoShardKey, "the placement record goes by the table's name, so it cannot be renamed through the router"
	if column != "" {
		why = "it drops or renames " + column + ", by which rows are found"
	} else if t.Broadcast {
		kind = ErrCannotEnforce
	}
	entries := []string{strings.ReplaceAll(t.Entry(), "'", "''")}
	if !t.Broadcast {
		entries = append(entries, strings.ReplaceAll(placement.RulesEntry(t.Name), "'", "''"))
	}
	for _, u := range tables.Unique(t) {
		entries = append(entries, u.Entry())
	}
	return fmt.Errorf("%w for the table %s: %s. Stop the applications. With a plain SQL client, make the change in each database that has the table, "+
		"and run this in every database, the home too: DELETE FROM %s WHERE name IN ('%s'). Then start the applications with the new names, and run gormflake verify --repair",
		kind, t.Name, why, placement.TableName, strings.Join(entries, "', '"))
}

// copiedDefinition is definition for DDL that names a broadcast table, and no sharded one. Its triggers stay at home, where its
// rows are written.
func (p *Plan) copiedDefinition(d *sqlparse.Definition) error {
	isBroadcast := func(name sqlparse.TableName) bool { return p.broadcast(name) != nil }
	at := slices.IndexFunc(d.Targets, isBroadcast)
	if at < 0 || d.Object == "trigger" {
		return nil
	}
	p.Defines = p.broadcast(d.Targets[at])
	if d.Renames {
		return NameOnRecord(p.Tables, p.Defines, "")
	} else if obstacle := p.differsByShard(d); obstacle != "" {
		return cannotCopy(p.Defines, obstacle)
	}
	return nil
}

func (p *Plan) differsByShard(d *sqlparse.Definition) (obstacle string) {
	atHome := func(name sqlparse.TableName) bool { return p.sharded(name) == nil && p.broadcast(name) == nil }
	// The body of a trigger is not read closely enough to tell its tables.
	switch at := slices.IndexFunc(p.Statement.Tables, atHome); {
	case d.Copies:
		return "each database would fill the table from its own rows"
	case at >= 0 && d.Object != "trigger":
		return "it refers to " + p.Statement.Tables[at].Name + ", which is in the home database"
	}
	return ""
}
