package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/router/cluster"
	"github.com/gormflake/gormflake/internal/schema"
)

// triggersOfTable is how many a move needs on each.
const triggersOfTable = 3

func (e *postgres) IsCapturing(ctx context.Context, s *Schema) (bool, error) {
	present, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, true)
	return !slices.ContainsFunc(s.Tables, func(t *Table) bool { return len(present[t.Name]) != triggersOfTable }), err
}

func (e *postgres) Capture(ctx context.Context, s *Schema, wait time.Duration) error {
	err := e.link.Conn.Exec(ctx, s.Log.Create())
	if err != nil {
		return err
	}
	// The tables' owner may be the one who takes the backups.
	grants, err := db.Values[string](ctx, e.link.Conn, "SELECT format('GRANT SELECT ON %s, %s TO %s', $1::text, pg_get_serial_sequence($1, 'seq'), relowner::regrole) FROM pg_class WHERE oid = $2::regclass",
		LogTable, pgQuote(s.Tables[0].Name))
	if err := cmp.Or(err, e.link.Conn.Exec(ctx, grants...)); err != nil {
		return err
	}
	present, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, false)
	for _, t := range s.Tables {
		if err == nil && present[t.Name] == nil {
			err = e.link.Conn.Briefly(ctx, wait, e.triggers(s, t, wait)...)
		}
	}
	return err
}

// triggers log with the mover's rights, so that applications need none to the log. The functions name nothing that a caller's
// search path could redirect, and fire for a session that replicates too.
func (e *postgres) triggers(s *Schema, t *Table, wait time.Duration) []string {
	const d = db.Postgres
	table := pgQuote(t.Name)
	statements := []string{takeFromVacuum(table, wait)}
	function := func(row string) string { return fmt.Sprintf("%s%d_%s()", capturePrefix, t.Number, row) }
	for _, row := range []string{"old", "new"} {
		into, first := s.Log.Insert(t.Number)
		body := fmt.Sprintf("BEGIN INSERT INTO %s.%s VALUES (%s, %s); RETURN NULL; END", pgQuote(e.link.Conn.Database), into, first, t.LoggedValues(row+"."))
		statements = append(statements, "CREATE OR REPLACE FUNCTION "+function(row)+" RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS "+standardString(body),
			"REVOKE ALL ON FUNCTION "+function(row)+" FROM PUBLIC")
	}
	rekeyed := "WHEN (ROW(" + d.QuoteAll("old.", t.LoggedNames()) + ") IS DISTINCT FROM ROW(" + d.QuoteAll("new.", t.LoggedNames()) + "))"
	for _, trigger := range [triggersOfTable]struct{ name, event, when, row string }{
		{"write", "INSERT OR UPDATE", "", "new"}, {"delete", "DELETE", "", "old"}, {"rekey", "UPDATE", rekeyed, "old"},
	} {
		statements = append(statements,
			fmt.Sprintf("CREATE TRIGGER %s%s AFTER %s ON %s FOR EACH ROW %s EXECUTE FUNCTION %s", capturePrefix, trigger.name, trigger.event, table, trigger.when, function(trigger.row)),
			"ALTER TABLE "+table+" ENABLE ALWAYS TRIGGER "+capturePrefix+trigger.name)
	}
	return statements
}

func (e *postgres) StopCapture(ctx context.Context, wait time.Duration) error {
	present, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, false)
	if err != nil {
		return err
	}
	for table, triggers := range present {
		statements := []string{takeFromVacuum(pgQuote(table), wait)}
		for _, name := range triggers {
			statements = append(statements, "DROP TRIGGER "+name+" ON "+pgQuote(table))
		}
		if err := e.link.Conn.Briefly(ctx, wait, statements...); err != nil {
			return err
		}
	}
	drops, err := db.Values[string](ctx, e.link.Conn, "SELECT 'DROP FUNCTION ' || oid::regprocedure FROM pg_proc WHERE pronamespace = "+here+" AND starts_with(proname, '"+capturePrefix+"')")
	if err != nil {
		return err
	}
	return e.link.Conn.Briefly(ctx, admin.IdleLimit, append(drops, "DROP TABLE IF EXISTS "+LogTable)...)
}

func (e *postgres) DropForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error {
	for _, k := range keys {
		has, err := k.Exists(ctx, e.link.Conn, e.link.Dialect)
		if has {
			err = e.link.Conn.Briefly(ctx, wait, takeFromVacuum(pgQuote(k.Child), wait), "ALTER TABLE "+pgQuote(k.Child)+" DROP CONSTRAINT "+pgQuote(k.Name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *postgres) RestoreForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error {
	for _, k := range keys {
		if err := e.restoreForeignKey(ctx, k, wait); err != nil && !db.IsMissingTable(err) && !errors.Is(err, errOrphans) {
			return err
		}
	}
	return nil
}

var errOrphans = errors.New("some rows have no parent")

// restoreForeignKey checks the rows without holding up writers. The key stays NOT VALID if orphans have come in meanwhile. That of a
// partitioned table cannot be so before PostgreSQL 18. So its partitions get it first, and the table adopts theirs if all are valid.
func (e *postgres) restoreForeignKey(ctx context.Context, k schema.ForeignKey, wait time.Duration) error {
	has, err := k.Exists(ctx, e.link.Conn, e.link.Dialect)
	if err != nil {
		return err
	}
	leaves, err := db.Values[string](ctx, e.link.Conn, "SELECT relname::text FROM pg_partition_tree(to_regclass($1)) JOIN pg_class ON oid = relid WHERE isleaf AND level > 0", pgQuote(k.Child))
	if err != nil || has && leaves != nil {
		return err
	}
	var orphans error
	for _, leaf := range leaves {
		own := k
		own.Child = leaf
		if err := e.restoreForeignKey(ctx, own, wait); errors.Is(err, errOrphans) {
			orphans = err
		} else if err != nil {
			return err
		}
	}
	switch {
	case orphans != nil:
		return orphans
	case leaves != nil:
		return e.link.Conn.Briefly(ctx, wait, addForeignKey(k))
	case !has:
		err = e.link.Conn.Briefly(ctx, wait, strings.TrimSuffix(addForeignKey(k), " NOT VALID")+" NOT VALID")
	}
	if err == nil && !strings.HasSuffix(k.Definition, " NOT VALID") {
		if err = e.link.Conn.Exec(ctx, "ALTER TABLE "+pgQuote(k.Child)+" VALIDATE CONSTRAINT "+pgQuote(k.Name)); db.IsAboutRows(err) {
			return errOrphans
		}
	}
	return err
}

func (*postgres) PrepareLock(context.Context, *Schema, time.Duration) error { return nil }

// Lock takes parents before their children, as most transactions do. One that goes the other way makes it give up, so every
// other attempt tries some other order.
func (e *postgres) Lock(ctx context.Context, s *Schema, wait time.Duration) error {
	order := s.parentsFirst(s.Names())
	e.attempts, e.locked = e.attempts+1, s.withPartitions(s.Names())
	if e.attempts%2 == 0 {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	tables := db.Postgres.QuoteAll("", append(order, LogTable))
	return admin.AsLocked(e.link.Conn.Exec(ctx, "BEGIN", takeFromVacuum(tables+", "+placement.TableName, wait), admin.LocalTimeout("statement_timeout", wait),
		"LOCK TABLE "+placement.TableName+" IN SHARE MODE", "LOCK TABLE "+tables, admin.LocalTimeout("statement_timeout", 0)))
}

func (e *postgres) Unlock(ctx context.Context) error { return e.link.Conn.Exec(ctx, "ROLLBACK") }

// Retire leaves the tombstones too. Their text is no integer, and the error quotes it. A partition goes the way of its table,
// since statements can name it.
func (e *postgres) Retire(ctx context.Context, _ []string) error {
	tables := e.locked
	var statements []string
	for _, r := range renamings(tables) {
		statements = append(statements, "ALTER TABLE "+pgQuote(r.from)+" RENAME TO "+pgQuote(r.to))
	}
	for _, table := range tables {
		statements = append(statements, fmt.Sprintf("CREATE VIEW %s AS SELECT 1 AS %s WHERE '%s'::text::int = 0", pgQuote(table), cluster.TombstoneColumn, movedMessage))
	}
	statements = append(statements, "GRANT SELECT ON "+db.Postgres.QuoteAll("", tables)+" TO PUBLIC") // for all to get that error
	return admin.AsLocked(e.link.Conn.Exec(ctx, strings.Join(statements, "; "), "COMMIT"))
}

func (e *postgres) Unretire(ctx context.Context, _ []string, wait time.Duration) (bool, error) {
	kinds, err := schema.Kinds(ctx, e.link.Conn, e.link.Dialect)
	if err != nil || kinds[cluster.RetiredTable] == "" {
		return false, err
	}
	tables := slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(name string) bool { return kinds[retiredName(name)] != schema.BaseTable })
	statements := []string{"DROP VIEW " + db.Postgres.QuoteAll("", tables)}
	for _, r := range renamings(tables) {
		statements = append(statements, "ALTER TABLE "+pgQuote(r.to)+" RENAME TO "+pgQuote(r.from))
	}
	return true, e.link.Conn.Briefly(ctx, wait, statements...)
}

func (*postgres) CreateTombstones(context.Context, []string, time.Duration) error { return nil }

func (e *postgres) DropRetired(ctx context.Context, tables []string) error {
	dependents, err := schema.Dependents(ctx, e.link.Conn, tables)
	if err != nil {
		return err
	} else if dependents != nil {
		return fmt.Errorf("the old tables are still in use by the %s. Drop or change that in this database, and run finish again", strings.Join(dependents, ", the "))
	}
	return e.link.Conn.Exec(ctx, "DROP TABLE IF EXISTS "+db.Postgres.QuoteAll("", tables))
}
