package online

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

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
			Body: []byte(sqlparse.TriggerBody(row[2])), Mode: row[1], Charset: row[3], Collation: row[4], staleCollation: row[5] != collation[0],
		})
	}
	return triggers, nil
}

// create returns the statement that puts the trigger on a table, ahead of another unless that is "".
func (t Trigger) create(table, ahead string) string {
	definer := ""
	if strings.Contains(t.Definer, "@") {
		definer = "DEFINER=" + db.MySQLAccount(t.Definer) + " "
	}
	if ahead != "" {
		ahead = "PRECEDES " + quote(ahead) + " "
	}
	return fmt.Sprintf("CREATE %sTRIGGER %s %s %s ON %s FOR EACH ROW %s%s", definer, quote(t.Name), t.Timing, t.On, quote(table), ahead, t.Body)
}

// putTriggers gives a table those of some triggers that it lacks, ahead of any that it has. Each is the first of its kind when it is made,
// since only then does MariaDB prepare statements again.
func (c *copier) putTriggers(ctx context.Context, table schema.Name, triggers []Trigger) error {
	for _, t := range slices.Backward(triggers) {
		err := c.putTrigger(ctx, table, t, func(present []schema.Program) string { return schema.FirstTrigger(present, t.Timing, t.On) })
		if err != nil {
			return err
		}
	}
	return nil
}

// putTrigger makes one unless it is there.
func (c *copier) putTrigger(ctx context.Context, table schema.Name, t Trigger, ahead func(present []schema.Program) string) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error {
		present, err := table.On(c.Conn).Triggers(ctx)
		if err != nil || hasTrigger(present, t.Name) {
			return err
		}
		return c.createTrigger(ctx, wait, table, t, ahead(present))
	})
}

func hasTrigger(triggers []schema.Program, name string) bool {
	return slices.ContainsFunc(triggers, func(p schema.Program) bool { return p.Name == name })
}

// createTrigger makes one in the character set and the sql_mode that it had.
func (c *copier) createTrigger(ctx context.Context, wait time.Duration, table schema.Name, t Trigger, ahead string) error {
	own := fmt.Sprintf("character_set_client = %s, collation_connection = %s, sql_mode = %s", db.MySQLString(t.Charset), db.MySQLString(t.Collation), db.MySQLString(t.Mode))
	return c.Conn.CreateTriggerIn(ctx, table.Schema, wait, own, t.create(table.Table, ahead), "NAMES utf8mb4, sql_mode = '"+copyMode+"'")
}

// dropTrigger leaves a trigger of that name alone if it is on another table.
func (c *copier) dropTrigger(ctx context.Context, table schema.Name, name string) error {
	return c.try(ctx, func(ctx context.Context, wait time.Duration) error {
		present, err := table.On(c.Conn).Triggers(ctx)
		if err != nil || !hasTrigger(present, name) {
			return err
		}
		return c.Conn.Briefly(ctx, wait, "DROP TRIGGER "+schema.Name{Schema: table.Schema, Table: name}.SQL())
	})
}
