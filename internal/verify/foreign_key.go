package verify

import (
	"fmt"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Reference is a foreign key with the placement of its two tables. That of a table in the home database is nil.
type Reference struct {
	schema.ForeignKey
	From, To *placement.Table
}

// IsForHome reports whether only the home database can have the key, and that is enough: a broadcast table is written there.
// A cascade would not reach the copies.
func (r Reference) IsForHome() bool {
	return r.From != nil && r.From.Broadcast && r.To == nil && !r.Acts()
}

// Crossing returns the finding on the key, if a row and its parent can be in different databases.
func (r Reference) Crossing() (Violation, bool) {
	why, remedy := r.whyApart()
	f := Violation{"foreign key", r.ID(), "it would cross databases, because " + why, remedy}
	if r.Acts() && r.From != nil && r.From.Broadcast {
		f.Problem, f.Remedy = f.Problem+", so its cascade cannot reach the copies", f.Remedy+", and do there what the cascade does"
	} else if r.Acts() {
		f.Problem, f.Remedy = f.Problem+", so its cascade stops too", f.Remedy+", and do there what the cascade does"
	}
	return f, why != ""
}

const checkYourself = "Check the reference in the application"

func (r Reference) whyApart() (why, remedy string) {
	copied := func(table string) string {
		return "If " + table + ` is small, tag its key gormflake:"broadcast", or give its shardsql.Table Broadcast. Otherwise check the reference in the application`
	}
	switch child, parent := r.From, r.To; {
	case child == nil && parent == nil, parent != nil && parent.Broadcast, r.IsForHome():
		return "", ""
	case child == nil:
		return r.Child + " is in the home database, and " + r.Parent + " is sharded", "Shard " + r.Child + " too, or check the reference in the application"
	case parent == nil && child.Broadcast:
		return r.Child + " is copied to every shard, and " + r.Parent + " is in the home database", copied(r.Parent)
	case parent == nil:
		return r.Child + " is sharded, and " + r.Parent + " is in the home database", copied(r.Parent)
	case child.Broadcast:
		return r.Child + " is copied to every shard, and " + r.Parent + " is sharded", checkYourself
	}
	why, remedy = "the rows of "+r.Child+" are placed by "+r.From.Key.Name+", which need not lead to the row of "+r.Parent, checkYourself
	for i, column := range r.Columns {
		switch {
		case !r.From.Locates(column):
		case r.To.Locates(r.ParentColumns[i]):
			return "", ""
		case r.To.ID.Is(r.ParentColumns[i]):
			why = "rows of " + r.Parent + " have kept IDs from before a migration, which do not lead to their database, and " + r.Child + " is placed by those"
			remedy = GrandchildRemedy(r.Child, r.To)
		}
	}
	return why, remedy
}

// GrandchildRemedy says how to keep a table's rows with parents that have old IDs.
func GrandchildRemedy(child string, parent *placement.Table) string {
	return fmt.Sprintf("To keep them together, give %s a column %s, fill it, and make it the shard key: see \"Changing a shard key\" in docs/sharding.md", child, parent.Key.Name)
}
