package online

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A trigger's name belongs to its whole database, so a shadow cannot have its table's triggers. Just before the swap it gets a stand-in
// for each, with the same body, definer and settings. A stand-in runs that body only while it is on the table in use and the original is
// not. So the rename wakes it, and making the original there puts it back to sleep: each write fires exactly one of the two.

// On MariaDB a stand-in learns both from information_schema.
const mariaDBStandIn = `IF (SELECT MAX(trigger_name = {original}) FROM {both}) = 0 THEN
{body}
; END IF`

// MySQL answers there from the writer's snapshot, which can be older than either change. So the stand-in is awake if the retired table
// exists, and reads from a mark, under a lock, which trigger is being restored. It meets its own mark only if the run was cut off just
// then. Only a snapshot that has the original proves that it was made, so a writer with any other is refused.
const mysqlStandIn = `BEGIN DECLARE gormflake_restoring INT;
BEGIN DECLARE EXIT HANDLER FOR 1146, 1100 BEGIN END; SELECT COUNT(*) INTO gormflake_restoring FROM {retired} WHERE FALSE; END;
IF gormflake_restoring = 0 THEN SELECT restoring INTO gormflake_restoring FROM {mark} WHERE id = 1 LOCK IN SHARE MODE;
IF gormflake_restoring <> {number} THEN
{body}
; ELSEIF (SELECT COUNT(*) FROM {both}) < 2 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1412,
MESSAGE_TEXT = 'gormflake was restoring a trigger: retry the transaction, and if this lasts, run the migration again'; END IF; END IF; END`

// standIns returns one for each of a table's triggers.
func (c *copier) standIns(t *table) (standIns []Trigger) {
	text := mysqlStandIn
	if c.Conn.MariaDB {
		text = mariaDBStandIn
	}
	for i, trigger := range t.member.Triggers {
		original := literal(trigger.Name)
		trigger.Name = hashed(standInPrefix, trigger.Name)
		both := fmt.Sprintf("information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = %s AND trigger_name IN (%s, '%s')",
			literal(t.live.Table), original, trigger.Name)
		trigger.Body = []byte(strings.NewReplacer("{original}", original, "{both}", both, "{retired}", retiredOf(t.live).Table, "{mark}", markOf(t.live).Table,
			"{number}", fmt.Sprint(i), "{body}", strings.TrimRight(string(trigger.Body), "; \t\r\n")).Replace(text))
		standIns = append(standIns, trigger)
	}
	return standIns
}

// literal returns a name as a string that means the same in any character set and sql_mode.
func literal(name string) string {
	if plain.MatchString(name) {
		return "'" + name + "'"
	}
	return "_utf8mb4 X'" + hex.EncodeToString([]byte(name)) + "'"
}

// tryTriggers notes a table's triggers, and shows on its empty shadow that their stand-ins can be made and may run there.
func (c *copier) tryTriggers(ctx context.Context, t *table) (err error) {
	described := c.Catalog.Table(t.live)
	t.member.Triggers, err = ask(ctx, c, func(ctx context.Context) ([]Trigger, error) { return readTriggers(ctx, c.Conn, described) })
	if err != nil || t.member.Triggers == nil {
		return err
	}
	if mark := markOf(t.live).SQL(); !c.Conn.MariaDB {
		if err := c.exec(ctx, "CREATE TABLE "+mark+" (id INT NOT NULL PRIMARY KEY, restoring INT NOT NULL) ENGINE=InnoDB", "INSERT INTO "+mark+" VALUES (1, -1)"); err != nil {
			return err
		}
	}
	if err := c.putTriggers(ctx, t.shadow, c.standIns(t)); err != nil {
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
			err = fmt.Errorf("the definer of each of its triggers needs TRIGGER and SELECT on the whole database for as long as the copy takes: %w", err)
		}
		return cmp.Or(err, c.Conn.Exec(ctx, "ROLLBACK"))
	})
	for _, standIn := range c.standIns(t) {
		err = cmp.Or(err, c.dropTrigger(ctx, t.shadow, standIn.Name))
	}
	return err
}

// restoreTriggers puts the originals in the place of the stand-ins, once the table has been swapped.
func (c *copier) restoreTriggers(ctx context.Context, t *table) error {
	for i, standIn := range c.standIns(t) {
		original := t.member.Triggers[i]
		err := c.dropTrigger(ctx, retiredOf(t.live), original.Name)
		if err == nil && c.Conn.MariaDB {
			err = c.putTrigger(ctx, t.live, original, func([]schema.Program) string { return standIn.Name })
		} else if err == nil {
			err = c.try(ctx, func(ctx context.Context, wait time.Duration) error {
				return c.restoreMarked(ctx, wait, t, i, standIn.Name)
			})
		}
		if err == nil {
			err = c.dropTrigger(ctx, t.live, standIn.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreMarked restores one on MySQL, under a lock that keeps writers from seeing its mark. It is the CREATE that commits the mark, so
// a kill leaves both or neither.
func (c *copier) restoreMarked(ctx context.Context, wait time.Duration, t *table, number int, standIn string) (err error) {
	original, mark := t.member.Triggers[number], markOf(t.live).SQL()
	isMissing := func() (bool, error) {
		present, err := t.live.On(c.Conn).Triggers(ctx)
		return err == nil && !hasTrigger(present, original.Name), err
	}
	if missing, err := isMissing(); !missing {
		return err
	}
	defer func() { err = cmp.Or(c.Conn.UnlockTables(ctx), err) }()
	if err := c.Conn.LockTables(ctx, wait, t.live.SQL()+" WRITE, "+mark+" WRITE"); err != nil {
		return err
	}
	if err = c.Conn.Exec(ctx, "SET autocommit = 0", fmt.Sprint("UPDATE ", mark, " SET restoring = ", number)); err == nil {
		err = c.createTrigger(ctx, wait, t.live, original, standIn)
	}
	if err = cmp.Or(c.Conn.Exec(ctx, "ROLLBACK", "SET autocommit = 1"), err); err == nil {
		return c.Conn.Briefly(ctx, wait, "DROP TRIGGER "+schema.Name{Schema: t.live.Schema, Table: standIn}.SQL())
	}
	if missing, _ := isMissing(); missing { // if that is not known, the mark has to stay
		return cmp.Or(c.Conn.Exec(ctx, "UPDATE "+mark+" SET restoring = -1"), err)
	}
	return err
}
