package tovitess

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/vtgate"
)

// This file writes the triggers by which the databases keep routers and vtgate to one another's rules.

// A trigger is one that a database is to have. When is such as "AFTER INSERT".
type trigger struct{ table, when, body string }

// name changes with the definition, so that the names alone show whether a database has the right triggers.
func (t trigger) name() string {
	return fmt.Sprintf("%s%.8x", schema.VitessTriggerPrefix, sha256.Sum256([]byte(t.table+" "+t.when+" "+t.body)))
}

// create returns the statement. The definer is quoted, or is CURRENT_USER.
func (t trigger) create(definer string) string {
	return fmt.Sprintf("CREATE DEFINER = %s TRIGGER %s %s ON %s FOR EACH ROW BEGIN %s END", definer, t.name(), t.when, db.MySQL.Quote(t.table), t.body)
}

// failIf returns a trigger's statement. MySQL allows the message 128 characters.
func failIf(condition, message string) string {
	return fmt.Sprintf("IF %s THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = %s; END IF; ", condition, db.MySQLString("gormflake: "+message))
}

// sentBy returns the condition that the session has logged in as a user, from any host.
func sentBy(user string) string {
	return "CAST(SUBSTRING_INDEX(USER(), '@', 1) AS BINARY) = " + db.MySQLString(user)
}

// inEach returns a condition on some columns, in which {} stands for the quoted name.
func inEach(columns []string, condition string) string {
	terms := make([]string, len(columns))
	for i, name := range columns {
		terms[i] = strings.ReplaceAll(condition, "{}", db.MySQL.Quote(name))
	}
	return "(" + strings.Join(terms, " AND ") + ")"
}

// claimTriggers let a table of claims be the table of a lookup vindex too. Vitess writes the keyspace ID and no token. A router
// writes the slot, and the keyspace ID where it knows that. Reversing the slot's bits gives its first byte, which is enough to find the shard.
func claimTriggers(u *placement.Unique) []trigger {
	spell := strings.NewReplacer("{slot}", placement.SlotColumn, "{token}", placement.TokenColumn, "{mark}", placement.MarkColumn, "{ksid}", placement.KeyspaceIDColumn).Replace
	reversed := func(number string) string { return "CONV(REVERSE(LPAD(BIN(" + number + "), 8, '0')), 2, 10)" }
	fromSlot := spell("SET NEW.{ksid} = CHAR(" + reversed("NEW.{slot}") + "); ")
	fromKeyspaceID := spell("SET NEW.{slot} = " + reversed("ASCII(NEW.{ksid})") + " & 127, NEW.{token} = -1 - FLOOR(RAND() * 1e18); ")

	// For INSERT IGNORE and upserts, vtgate drops a row without a word unless the entry has just its keyspace ID. A router's entry
	// may not, and a router's DELETE leaves the entry behind. This error is not ignored, and makes vtgate look for the row itself.
	// SELECT INTO takes no lock, which on a missing entry would make two writers deadlock.
	onInsert := spell("DECLARE others INT; IF NEW.{ksid} = '' THEN ") + fromSlot +
		spell("ELSEIF NEW.{token} = 0 THEN SELECT COUNT(*) INTO others FROM "+u.Claims+" c WHERE c.{ksid} <> NEW.{ksid} AND ") + inEach(u.Names(), "c.{} = NEW.{}") + "; " +
		"IF others > 0 THEN SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1062, MESSAGE_TEXT = " + db.MySQLString("Duplicate entry for key '"+u.Index+"'") + "; END IF; " +
		fromKeyspaceID + spell("SET NEW.{mark} = (UNIX_TIMESTAMP() * 1000 << 21) + FLOOR(RAND() * 2e9); END IF;")

	// A router that waits for Vitess's uncommitted rows has a negative token.
	onUpdate := spell("IF NEW.{ksid} <> OLD.{ksid} AND NEW.{token} = OLD.{token} THEN ") + fromKeyspaceID +
		spell("ELSEIF NEW.{ksid} = '' OR NEW.{ksid} = OLD.{ksid} AND NEW.{slot} <> OLD.{slot} THEN ") +
		failIf(spell("NEW.{slot} <> OLD.{slot} AND NEW.{token} > 0"), "this program cannot share unique values with Vitess: upgrade its gormflake") + fromSlot + "END IF;"
	return []trigger{{u.Claims, "BEFORE INSERT", onInsert}, {u.Claims, "BEFORE UPDATE", onUpdate}}
}

// broadcastTriggers refuse Vitess's writes of a broadcast table. They pass a statement that changes nothing, as GORM sends for an association.
func broadcastTriggers(table string, columns []string, account string) []trigger {
	const message = "this is a broadcast table, and its copies would differ. Write it through a router until gormflake vitess finish"
	always := failIf(sentBy(account), message)
	changed := " AND NOT " + inEach(columns, "OLD.{} <=> NEW.{} AND CAST(OLD.{} AS BINARY) <=> CAST(NEW.{} AS BINARY)")
	return []trigger{{table, "AFTER INSERT", always}, {table, "AFTER DELETE", always}, {table, "AFTER UPDATE", failIf(sentBy(account)+changed, message)}}
}

// rowTriggers refuse a row of a sharded table that either side would not find in the shard that has some slots.
func rowTriggers(t *placement.Table, indexes []*placement.Unique, slots placement.Slots, account string) []trigger {
	value := func(c placement.Column) string { return "CAST(NEW." + db.MySQL.Quote(c.Name) + " AS SIGNED)" }
	key, placedBy := value(t.Key), value(placement.Column{Name: t.VindexColumn()})
	checks := failIf("NOT COALESCE("+placedBy+" >= 0, FALSE)", "Vitess cannot place a row whose key is NULL or negative") +
		failIf("("+placedBy+" & 127) NOT IN "+slots.List(), "the row belongs in another shard. Check the tablets' ranges and the VSchema against gormflake vitess prepare")
	if t.HasID() {
		apart := fmt.Sprintf("(%s & 127) <> (%s & 127)", value(t.ID), key)
		if t.Strays {
			apart += fmt.Sprintf(" AND %s > %d", value(t.ID), t.Floor)
		}
		checks += failIf(apart, "the row's ID is in another slot than its shard key. Let the plugin fill the ID, or take it from NextIn")
	}
	onUpdate := checks
	for _, u := range indexes {
		onUpdate += checkUnnoticedChange(u, account)
	}
	return []trigger{{t.Name, "AFTER INSERT", checks}, {t.Name, "AFTER UPDATE", onUpdate}}
}

// checkUnnoticedChange refuses an UPDATE for which vtgate leaves the lookup table alone. It compares the old value with the new in the
// connection's collation, and not in the column's.
func checkUnnoticedChange(u *placement.Unique, account string) string {
	var alike []string
	for _, c := range u.Columns {
		same := "OLD.{} <=> NEW.{}"
		if c.Charset != "" {
			same = "CONVERT(OLD.{} USING utf8mb4) COLLATE " + vtgate.Collation + " <=> CONVERT(NEW.{} USING utf8mb4) COLLATE " + vtgate.Collation
		}
		alike = append(alike, inEach([]string{c.Name}, same))
	}
	if !slices.ContainsFunc(u.Columns, func(c schema.Column) bool { return c.Charset != "" }) {
		return ""
	}
	return failIf(sentBy(account)+" AND NOT "+inEach(u.Names(), "OLD.{} <=> NEW.{}")+" AND "+strings.Join(alike, " AND "),
		"Vitess would miss a change of only case or accents in a unique value. Commit another value in between")
}

// shutTriggers refuse every write of a table but Vitess's. They name no column, so they stand in the way of no schema change.
func shutTriggers(table, account string) []trigger {
	body := failIf("NOT ("+sentBy(account)+")", "the shards have been handed to Vitess. Write through vtgate")
	return []trigger{{table, "BEFORE INSERT", body}, {table, "BEFORE UPDATE", body}, {table, "BEFORE DELETE", body}}
}
