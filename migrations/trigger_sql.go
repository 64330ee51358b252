package migrations

import (
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/schema"
)

func fenceName(t *schema.Table) string { return objectName(handover.FencePrefix, t.Table) }
func guardName(t *schema.Table) string { return objectName(handover.GuardPrefix, t.Table) }

// objectName keeps a name within MySQL's 64 characters.
func objectName(prefix, table string) string {
	if name := []rune(prefix + table); len(name) > 64 {
		return fmt.Sprintf("%s_%.4x", string(name[:55]), sha256.Sum256([]byte(table)))
	}
	return prefix + table
}

// createTrigger returns the statements that put a trigger on a key's table. Its body is given the names of the
// table and the column.
//
// The statement names no database, and relies on the session's. A dump keeps a trigger's text, and must not reach
// back into this database when it is restored under another name.
//
// MySQL cannot store a body with a doubled backtick in a name that is not ASCII, so a name with a backtick goes in
// double quotes.
func createTrigger(k *key, name string, body func(table, column string) string) []string {
	head := fmt.Sprintf("CREATE TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW ", db.MySQL.Quote(name), db.MySQL.Quote(k.Table.Table))
	if !strings.Contains(k.Table.Table+k.Name, "`") {
		return []string{head + body(db.MySQL.Quote(k.Table.Table), db.MySQL.Quote(k.Name))}
	}
	quote := db.Postgres.Quote
	return []string{"SET sql_mode = '" + admin.SQLMode + ",ANSI_QUOTES'", head + body(quote(k.Table.Table), quote(k.Name)), "SET sql_mode = '" + admin.SQLMode + "'"}
}

func createFence(k *key, name string) []string {
	return createTrigger(k, name, func(_, column string) string {
		return fmt.Sprintf("IF NEW.%[1]s IS NULL OR NEW.%[1]s = 0 THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = %s; END IF",
			column, handover.FenceNumber, db.MySQLString(handover.FenceText+k.Table.Table))
	})
}

// guardMargin is how many IDs the counter may have given out since a transaction's snapshot.
const guardMargin = 2048

// createGuard returns the trigger that refuses new snowflakes. GORM saves associations as upserts with their
// stored IDs, so it lets through a row that exists, or that the counter may have given out since the
// transaction's snapshot. SELECT INTO reads that snapshot, where a subquery would lock the end of the table.
func createGuard(k *key, name string, counter uint64) []string {
	return createTrigger(k, name, func(table, column string) string {
		return fmt.Sprintf("BEGIN DECLARE gormflake_found, gormflake_highest BIGINT UNSIGNED; "+
			"IF NEW.%[2]s > %[3]d THEN SELECT COUNT(*) INTO gormflake_found FROM %[1]s WHERE %[2]s = NEW.%[2]s; "+
			"SELECT GREATEST(COALESCE(MAX(%[2]s), 0), %[4]d) INTO gormflake_highest FROM %[1]s; "+
			"IF gormflake_found = 0 AND NEW.%[2]s NOT BETWEEN %[4]d AND gormflake_highest + %[7]d THEN "+
			"SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = %[5]d, MESSAGE_TEXT = %[6]s; END IF; END IF; END",
			table, column, uint64(math.MaxUint32), counter, handover.GuardNumber, db.MySQLString(handover.GuardText+k.Table.Table), guardMargin)
	})
}

var guardCounterSyntax = regexp.MustCompile(`, 0\), (\d+)\) INTO gormflake_highest`)

// guardCounter returns the counter that createGuard wrote into a body.
func guardCounter(body string) (counter uint64, ok bool) {
	match := guardCounterSyntax.FindStringSubmatch(body)
	if match == nil {
		return 0, false
	}
	counter, err := strconv.ParseUint(match[1], 10, 64)
	return counter, err == nil
}

func dropTrigger(t *schema.Table, name string) string {
	return "DROP TRIGGER IF EXISTS " + schema.Name{Schema: t.Schema, Table: name}.SQL()
}

// underLock returns statements that run while their table is locked. A trigger is always created before the one that it
// replaces is dropped, so that a kill in between leaves both, which refuse every insert, and never neither.
func underLock(table schema.Name, statements ...string) []string {
	return slices.Concat([]string{"LOCK TABLES " + table.SQL() + " WRITE"}, statements, []string{"UNLOCK TABLES"})
}
