package ddl

import (
	"slices"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// CheckVitess refuses DDL for a database that would make the VSchema wrong during a handover. Afterwards would be too late, since
// DDL cannot be undone.
func CheckVitess(s *cluster.Snapshot, database *cluster.Database, d *sqlparse.Definition, text string) error {
	tables := s.Tables
	if tables.Vitess.Stage == "" {
		return nil
	}
	for _, target := range d.Targets {
		var change string
		switch t, _ := tables.Find(target.Schema, target.Name); {
		case t != nil && !t.Pending:
			change = unfollowedChange(d, sqlparse.Tokens(database.Dialect, text), t, tables.Unique(t))
		case d.Verb == "create" && d.Object == "table" && (t != nil || s.IsShard(database)):
			change = "add " + target.Name + " to the shards"
		}
		if change != "" {
			return tables.Vitess.Refuse(change)
		}
	}
	return nil
}

// unfollowedChange says what a statement may do to a table that Vitess would have to know, or returns "". It goes by the words alone.
func unfollowedChange(d *sqlparse.Definition, text sqlparse.Run, t *placement.Table, indexes []*placement.Unique) string {
	says := func(words ...string) bool { return slices.ContainsFunc(words, text.Has) }
	switch {
	case d.Object == "table" && (d.Verb == "drop" || d.Renames):
		return "drop or rename " + t.Name
	case d.Verb != "alter" && d.Object != "index":
		return ""
	case t.Broadcast && d.Verb == "alter": // its triggers name every column
		return "alter the broadcast table " + t.Name
	case !t.Broadcast && says("unique", "primary"):
		return "change the unique indexes of " + t.Name
	}
	for _, u := range indexes {
		if says("convert") || says("drop", "modify", "change", "rename") && slices.ContainsFunc(append(u.Names(), u.Index), text.Names) {
			return "change the unique index on " + u.String()
		}
	}
	return ""
}
