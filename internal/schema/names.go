package schema

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// These lists have only names. They open no table, and so wait for no lock.

var kindQueries = map[db.Dialect]string{
	db.MySQL:    "SHOW FULL TABLES",
	db.Postgres: "SELECT relname, CASE relkind WHEN 'v' THEN 'VIEW' END FROM pg_class WHERE relkind IN ('r', 'p', 'v') AND relnamespace = " + here,
	db.SQLite:   "SELECT name, upper(type) FROM main.sqlite_master WHERE type IN ('table', 'view')",
}

// Kinds returns BaseTable or View for each table and view of the connection's schema.
func Kinds(ctx context.Context, q db.Querier, d db.Dialect) (map[string]string, error) {
	kinds := map[string]string{}
	err := db.EachText(ctx, q, func(row []string) {
		kinds[row[0]] = BaseTable
		if row[1] == "VIEW" {
			kinds[row[0]] = View
		}
	}, kindQueries[d])
	return kinds, err
}

var triggerQueries = map[db.Dialect]string{
	db.MySQL: "SELECT event_object_table, trigger_name, 1 FROM information_schema.triggers WHERE event_object_schema = DATABASE()",
	db.Postgres: `SELECT relname, tgname, NOT EXISTS (SELECT FROM pg_trigger WHERE tgname = g.tgname AND tgenabled <> 'A' AND tgrelid IN (WITH RECURSIVE tree(id) AS (SELECT c.oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = id) TABLE tree))
		FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid WHERE tgparentid = 0 AND NOT tgisinternal AND relnamespace = ` + here,
}

// TriggerNames returns the triggers of MySQL or PostgreSQL whose names have a prefix, by their tables. OnlyAlways leaves out
// those of PostgreSQL that are disabled in some sessions or partitions.
func TriggerNames(ctx context.Context, q db.Querier, d db.Dialect, prefix string, onlyAlways bool) (map[string][]string, error) {
	found := map[string][]string{}
	err := db.EachText(ctx, q, func(row []string) {
		if strings.HasPrefix(row[1], prefix) && (isTrue(row[2]) || !onlyAlways) {
			found[row[0]] = append(found[row[0]], row[1])
		}
	}, triggerQueries[d])
	return found, err
}
