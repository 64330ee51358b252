package online

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A trigger's name belongs to its whole database, so a shadow cannot have its table's triggers. Just before the swap it gets a stand-in
// for each, with the same body, definer and settings. A stand-in runs that body only while it is on the table in use and the original is
// not. So the rename wakes it, and making the original there puts it back to sleep: each write fires exactly one of the two.

// A Trigger is one of the user's, or a fence or a guard.
type Trigger struct {
	Name    string `json:"name"`
	Timing  string `json:"timing"`
	On      string `json:"on"`
	Definer string `json:"definer"`
	// Body is in the Charset in which it was sent.
	Body      []byte `json:"body"`
	Charset   string `json:"charset"`
	Collation string `json:"collation"`
	Mode      string `json:"sql_mode"`

	staleCollation bool
}

var events = []string{"INSERT", "UPDATE", "DELETE"}

// readTriggers returns those of a table, in the order in which they fire.
func readTriggers(ctx context.Context, conn *admin.Conn, t *schema.Table) (triggers []Trigger, err error) {
	if t.Triggers == nil {
		return nil, nil
	}
	collation, err := db.LastRow(ctx, conn, "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?", t.Schema)
	if err == nil {
		err = conn.Exec(ctx, "SET character_set_results = binary")
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, conn.Exec(context.WithoutCancel(ctx), "SET NAMES utf8mb4")) }()
	for _, p := range t.Triggers {
		row, err := db.LastRow(ctx, conn, "SHOW CREATE TRIGGER "+schema.Name{Schema: t.Schema, Table: p.Name}.SQL())
		if err != nil {
			return nil, fmt.Errorf("reading the trigger %s: %w", quote(p.Name), err)
		}
		triggers = append(triggers, Trigger{
			Name: p.Name, Timing: p.Timing, On: p.On, Definer: p.Definer,
			Body: []byte(bodyOf(row[2])), Mode: row[1], Charset: row[3], Collation: row[4], staleCollation: row[5] != collation[0],
		})
	}
	return triggers, nil
}

// bodyOf returns what follows the head of a CREATE TRIGGER.
func bodyOf(create string) string {
	tokens := sqlparse.Tokens(db.MySQL, create)
	last := tokens.Index("each") + 1
	if next := tokens.At(last + 1); (next.Is("follows") || next.Is("precedes")) && !tokens.At(last+2).Is(":") {
		last += 2
	}
	return strings.TrimSpace(create[tokens.At(last).End:])
}

// create returns the statement that puts the trigger on a table, ahead of another unless that is "".
func (t Trigger) create(table, ahead string) string {
	definer := ""
	if at := strings.LastIndexByte(t.Definer, '@'); at >= 0 {
		definer = "DEFINER=" + strings.TrimSuffix(quote(t.Definer[:at])+"@"+quote(t.Definer[at+1:]), "@``") + " " // a role has no host
	}
	if ahead != "" {
		ahead = "PRECEDES " + quote(ahead) + " "
	}
	return fmt.Sprintf("CREATE %sTRIGGER %s %s %s ON %s FOR EACH ROW %s%s", definer, quote(t.Name), t.Timing, t.On, quote(table), ahead, t.Body)
}

// standIn returns that of a trigger of a table.
func (t Trigger) standIn(table string) Trigger {
	original := t.Name
	t.Name = hashed(standInPrefix, original)
	t.Body = fmt.Appendf(nil, "IF (SELECT MAX(trigger_name = %s) FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = %s "+
		"AND trigger_name IN (%[1]s, '%[3]s')) = 0 THEN\n%s\n; END IF", literal(original), literal(table), t.Name, strings.TrimRight(string(t.Body), "; \t\r\n"))
	return t
}

// literal returns a name as a string that means the same in any character set and sql_mode.
func literal(name string) string {
	if plain.MatchString(name) {
		return "'" + name + "'"
	}
	return "_utf8mb4 X'" + hex.EncodeToString([]byte(name)) + "'"
}

// putTriggers gives a table those of some triggers that it lacks, ahead of any that it has. Each is the first of its kind when it is made,
// since only then does MariaDB prepare statements again.
func (c *copier) putTriggers(ctx context.Context, table schema.Name, triggers []Trigger) error {
	for _, t := range slices.Backward(triggers) {
		err := c.putTrigger(ctx, table, t, func(present []schema.Program) string {
			if at := slices.IndexFunc(present, func(p schema.Program) bool { return p.Timing == t.Timing && p.On == t.On }); at >= 0 {
				return present[at].Name
			}
			return ""
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// putTrigger makes one unless it is there. It names no database, so that a dump can be restored under another name.
func (c *copier) putTrigger(ctx context.Context, table schema.Name, t Trigger, ahead func(present []schema.Program) string) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error {
		present, err := table.On(c.Conn).Triggers(ctx)
		if err != nil || slices.ContainsFunc(present, func(p schema.Program) bool { return p.Name == t.Name }) {
			return err
		}
		err = c.Conn.Exec(ctx, "USE "+quote(table.Schema),
			fmt.Sprintf("SET character_set_client = %s, collation_connection = %s, sql_mode = %s", db.MySQLString(t.Charset), db.MySQLString(t.Collation), db.MySQLString(t.Mode)))
		if err == nil {
			err = c.Conn.BrieflyOnTrigger(ctx, wait, t.create(table.Table, ahead(present)))
		}
		return cmp.Or(c.Conn.Exec(ctx, "SET NAMES utf8mb4, sql_mode = '"+copyMode+"'", "USE "+quote(c.Conn.Database)), err)
	})
}

// dropTrigger leaves a trigger of that name alone if it is on another table.
func (c *copier) dropTrigger(ctx context.Context, table schema.Name, name string) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error {
		present, err := table.On(c.Conn).Triggers(ctx)
		if err != nil || !slices.ContainsFunc(present, func(p schema.Program) bool { return p.Name == name }) {
			return err
		}
		return c.Conn.Briefly(ctx, wait, "DROP TRIGGER "+schema.Name{Schema: table.Schema, Table: name}.SQL())
	})
}

func (t *table) standIns() (standIns []Trigger) {
	for _, trigger := range t.member.Triggers {
		standIns = append(standIns, trigger.standIn(t.live.Table))
	}
	return standIns
}

// tryTriggers notes a table's triggers, and shows on its empty shadow that their stand-ins can be made and may run there.
func (c *copier) tryTriggers(ctx context.Context, t *table) (err error) {
	described := c.Catalog.Table(t.live)
	t.member.Triggers, err = ask(ctx, c, func(ctx context.Context) ([]Trigger, error) { return readTriggers(ctx, c.Conn, described) })
	if err != nil || t.member.Triggers == nil {
		return err
	}
	if err := c.putTriggers(ctx, t.shadow, t.standIns()); err != nil {
		return fmt.Errorf("its triggers cannot be made again, so it needs --online=false: %w", err)
	}
	err = c.try(ctx, func(ctx context.Context, _ time.Duration) error {
		made, err := t.shadow.On(c.Conn).Triggers(ctx)
		for i, p := range made {
			if !strings.Contains(p.Body, strings.TrimRight(described.Triggers[i].Body, "; \t\r\n")) {
				return fmt.Errorf("the server does not give the text of the trigger %s exactly, so the table needs --online=false", quote(described.Triggers[i].Name))
			}
		}
		if err != nil {
			return err
		}
		column := quote(t.storedColumns()[0])
		err = c.Conn.Exec(ctx, "BEGIN", t.insert("INSERT", "TRUE")+" LIMIT 1", "UPDATE "+t.shadow.SQL()+" SET "+column+" = "+column, "DELETE FROM "+t.shadow.SQL())
		if db.IsDenied(err) {
			err = fmt.Errorf("the definer of each of its triggers needs TRIGGER on the whole database for as long as the copy takes: %w", err)
		}
		return cmp.Or(err, c.Conn.Exec(ctx, "ROLLBACK"))
	})
	for _, standIn := range t.standIns() {
		err = cmp.Or(err, c.dropTrigger(ctx, t.shadow, standIn.Name))
	}
	return err
}

// restoreTriggers puts the originals in the place of the stand-ins, once the table has been swapped.
func (c *copier) restoreTriggers(ctx context.Context, t *table) error {
	for _, trigger := range t.member.Triggers {
		standIn := trigger.standIn(t.live.Table).Name
		if err := c.dropTrigger(ctx, retiredOf(t.live), trigger.Name); err != nil {
			return err
		}
		if err := c.putTrigger(ctx, t.live, trigger, func([]schema.Program) string { return standIn }); err != nil {
			return err
		}
		if err := c.dropTrigger(ctx, t.live, standIn); err != nil {
			return err
		}
	}
	return nil
}
