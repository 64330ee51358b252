package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// definition checks that DDL which names a sharded table means the same in every shard.
func (p *Plan) definition(d *sqlparse.Definition) (obstacle string) {
	if len(d.Targets) == 0 || slices.ContainsFunc(d.Targets, func(name sqlparse.TableName) bool { return p.sharded(name) == nil }) {
		return "it is DDL for the home database, which does not have all of that table's rows"
	}
	p.Table = p.sharded(d.Targets[0])
	p.Defines = p.Table
	for _, column := range d.Dropped {
		if p.Table.Key.Is(column) || p.Table.ID.Is(column) {
			return "it drops or renames " + column + ", by which rows are found"
		}
	}
	return p.differsByShard(d)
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
	if obstacle := p.differsByShard(d); obstacle != "" {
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
	case d.Renames:
		return "the placement record goes by the table's name, so it cannot be renamed"
	case at >= 0 && d.Object != "trigger":
		return "it refers to " + p.Statement.Tables[at].Name + ", which is in the home database"
	}
	return ""
}
