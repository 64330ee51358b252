package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A trigger is one that a move needs on a table.
type trigger struct{ name, timing, on, body string }

// triggers returns those of a table, which need not be a sharded one: a cascade can start anywhere.
func (s *Schema) triggers(table string) (triggers []trigger) {
	var referenced []string
	for _, k := range s.ForeignKeys {
		if k.Parent == table {
			referenced = append(referenced, k.ParentColumns...)
		}
	}
	deleted, _ := s.cascades(table, nil, nil)
	updated, _ := s.cascades(table, append([]string{}, referenced...), nil)
	bodies := map[string][]string{
		"BEFORE DELETE": s.logCascades(deleted, "OLD", false),
		"BEFORE UPDATE": s.logCascades(updated, "OLD", true),
		"AFTER UPDATE":  s.logCascades(updated, "NEW", true), // a child's own key may have changed with its parent's
	}
	if t := s.Table(table); t != nil {
		into, first := s.Log.Insert(t.Number)
		log := func(row string) string {
			return "INSERT INTO " + into + " VALUES (" + first + ", " + t.LoggedValues(row+".") + ")"
		}
		bodies["AFTER INSERT"], bodies["AFTER DELETE"] = []string{log("NEW")}, []string{log("OLD")}
		bodies["AFTER UPDATE"] = append(bodies["AFTER UPDATE"], log("NEW"), "IF "+differs(t.LoggedNames())+" THEN "+log("OLD")+"; END IF")
	}
	for _, when := range slices.Sorted(maps.Keys(bodies)) {
		if body := strings.Join(bodies[when], "; "); body != "" {
			if strings.Contains(body, lockVariable) {
				body = "DECLARE " + lockVariable + " BIGINT; " + body
			}
			name := fmt.Sprintf("%s%.6x_%s", capturePrefix, sha256.Sum256([]byte(table)), strings.ToLower(strings.ReplaceAll(when, " ", "_")))
			timing, on, _ := strings.Cut(when, " ")
			triggers = append(triggers, trigger{name, timing, on, "BEGIN " + body + "; END"})
		}
	}
	return triggers
}

// createTrigger returns the statement that makes one. MariaDB prepares a statement again only if a new trigger is the first of its kind, and
// otherwise fails it for want of the log. The one before an update has to see the row as the table's own triggers leave it, so it stays
// last. The one after an update is made earlier, and names the same tables.
func (e *mysql) createTrigger(present []schema.Program, table string, t trigger) string {
	order := ""
	first := schema.FirstTrigger(present, t.timing, t.on)
	if e.link.Conn.MariaDB && first != "" && t.timing+" "+t.on != "BEFORE UPDATE" {
		order = "PRECEDES " + quote(first) + " "
	}
	return fmt.Sprintf("CREATE TRIGGER %s %s %s ON %s FOR EACH ROW %s%s", t.name, t.timing, t.on, quote(table), order, t.body)
}

// missingTriggers returns those that would complete the capture, by table.
func (e *mysql) missingTriggers(ctx context.Context, s *Schema) (map[string][]trigger, error) {
	present, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, false)
	missing := map[string][]trigger{}
	for _, table := range slices.Concat(s.Names(), s.Others) {
		for _, t := range s.triggers(table) {
			if !slices.Contains(present[table], t.name) {
				missing[table] = append(missing[table], t)
			}
		}
	}
	return missing, err
}

func (e *mysql) IsCapturing(ctx context.Context, s *Schema) (bool, error) {
	missing, err := e.missingTriggers(ctx, s)
	return len(missing) == 0, err
}

func (e *mysql) Capture(ctx context.Context, s *Schema, wait time.Duration) error {
	err := cmp.Or(e.createLastView(ctx, s), e.link.Conn.Exec(ctx, s.Log.Create()))
	if err != nil {
		return err
	}
	missing, err := e.missingTriggers(ctx, s)
	if err != nil {
		return err
	}
	statements := map[string][]string{}
	for table, triggers := range missing {
		present, err := schema.Name{Schema: e.link.Conn.Database, Table: table}.On(e.link.Conn).Triggers(ctx)
		if err != nil {
			return err
		}
		for _, t := range triggers {
			statements[table] = append(statements[table], e.createTrigger(present, table, t))
		}
	}
	return e.behindGates(ctx, s, statements, wait)
}

func (e *mysql) StopCapture(ctx context.Context, wait time.Duration) error {
	drops, err := schema.TriggerNames(ctx, e.link.Conn, e.link.Dialect, capturePrefix, false)
	if err != nil {
		return err
	}
	if err := e.dropTriggers(ctx, drops, wait); err != nil {
		return err
	}
	kinds, err := schema.Kinds(ctx, e.link.Conn, e.link.Dialect)
	if err != nil {
		return err
	}
	views := slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(name string) bool { return !strings.HasPrefix(name, capturePrefix) })
	if len(views) > 0 {
		if err := e.link.Conn.Exec(ctx, "DROP VIEW "+db.MySQL.QuoteAll("", views)); err != nil {
			return err
		}
	}
	return cmp.Or(e.dropLastView(ctx), e.link.Conn.Briefly(ctx, wait, "DROP TABLE IF EXISTS "+LogTable))
}

// dropTriggers takes the names of triggers by their tables.
func (e *mysql) dropTriggers(ctx context.Context, triggers map[string][]string, wait time.Duration) error {
	if len(triggers) == 0 {
		return nil
	}
	for _, names := range triggers {
		for i := range names {
			names[i] = "DROP TRIGGER IF EXISTS " + quote(names[i])
		}
	}
	s, err := e.Describe(ctx, nil)
	if err != nil {
		return err
	}
	return e.behindGates(ctx, s, triggers, wait)
}

// behindGates runs DDL, table by table, while the writers of each one's parents are stopped. Most transactions begin at a parent, and so
// meet no deadlock. Those that begin at the child hold it while they wait at the gate, so after a failure the next attempt has no gates.
func (e *mysql) behindGates(ctx context.Context, s *Schema, statements map[string][]string, wait time.Duration) error {
	for _, table := range slices.Sorted(maps.Keys(statements)) {
		var gates []schema.Name
		if e.grants.Allow("RELOAD", schema.Name{}) && e.failedBehindGates != table {
			gates = e.parentsOf(s, table)
		}
		e.failedBehindGates = ""
		err := e.link.Conn.BehindGates(ctx, gates, wait, func() error {
			for _, statement := range statements[table] {
				if err := e.link.Conn.BrieflyOnTrigger(ctx, wait, statement); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			if gates != nil {
				e.failedBehindGates = table
			}
			return err
		}
	}
	return nil
}

// parentsOf returns the other tables that one refers to, each after its own parents.
func (e *mysql) parentsOf(s *Schema, table string) (parents []schema.Name) {
	var names []string
	for _, k := range s.ForeignKeys {
		if !k.Outside && k.Child == table && k.Parent != table {
			names = append(names, k.Parent)
		}
	}
	for _, name := range s.parentsFirst(names) {
		parents = append(parents, schema.Name{Schema: e.link.Conn.Database, Table: name})
	}
	return parents
}

// alterKeys leaves it to MySQL to give up, after a second. If the statement were interrupted, that server could stop following the table's other keys.
func (e *mysql) alterKeys(ctx context.Context, wait time.Duration, statement string) error {
	if e.link.Conn.MariaDB {
		return e.link.Conn.Briefly(ctx, wait, statement)
	}
	return e.link.Conn.WithinASecond(ctx, statement)
}

func (e *mysql) DropForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error {
	for _, k := range keys {
		has, err := k.Exists(ctx, e.link.Conn, e.link.Dialect)
		if has {
			err = e.alterKeys(ctx, wait, "ALTER TABLE "+quote(k.Child)+" DROP FOREIGN KEY "+quote(k.Name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *mysql) RestoreForeignKeys(ctx context.Context, keys []schema.ForeignKey, wait time.Duration) error {
	for _, k := range keys {
		has, err := k.Exists(ctx, e.link.Conn, e.link.Dialect)
		if err == nil && !has {
			err = e.alterKeys(ctx, wait, "ALTER TABLE "+quote(k.Child)+" ADD "+k.Definition)
		}
		if err != nil && !db.IsMissingTable(err) {
			return err
		}
	}
	return nil
}
