package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/router/sqlparse"
)

// definition checks that DDL which names a sharded table means the same in every shard.
func (p *Plan) definition(d *sqlparse.Definition) (obstacle string) {
	atHome := func(name sqlparse.TableName) bool { return p.sharded(name) == nil }
	switch {
	case len(d.Targets) == 0 || slices.ContainsFunc(d.Targets, atHome):
		return "it is DDL for the home database, which does not have all of that table's rows"
	case d.Copies:
		return "each database would fill the table from its own rows"
	case d.Renames:
		return "the placement record goes by the table's name, so it cannot be renamed"
	}
	p.Table = p.sharded(d.Targets[0])
	// The body of a trigger is not read closely enough to tell its tables.
	if at := slices.IndexFunc(p.Statement.Tables, atHome); at >= 0 && d.Object != "trigger" {
		return "it refers to " + p.Statement.Tables[at].Name + ", which is in the home database"
	}
	for _, column := range d.Dropped {
		if p.Table.Key.Is(column) || p.Table.ID.Is(column) {
			return "it drops or renames " + column + ", by which rows are found"
		}
	}
	return ""
}
