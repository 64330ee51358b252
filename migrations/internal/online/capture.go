package online

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// capture gives each table its three triggers, ahead of the user's own, whose writes to a child must find the parent in its shadow. Making
// a trigger waits for the transactions that have written the table, so afterwards no write is missed.
func (c *copier) capture(ctx context.Context) error {
	return c.each(ctx, "capturing the changes of", func(ctx context.Context, t *table) error {
		var triggers []Trigger
		for _, event := range events {
			triggers = append(triggers, Trigger{
				Name: captureName(t.live, event), Timing: "AFTER", On: event, Body: []byte(c.captureBody(t, event)),
				Charset: "utf8mb4", Collation: "utf8mb4_general_ci", Mode: copyMode + ",ANSI_QUOTES",
			})
		}
		if err := c.putTriggers(ctx, t.live, triggers); err != nil {
			return err
		}
		return c.moveChecks(ctx, t, t.live, t.shadow)
	})
}

func captureName(table schema.Name, event string) string {
	return hashed(capturePrefix, table.Table) + "_" + strings.ToLower(event)
}

// name quotes one for a capture trigger. MySQL cannot store a body with a doubled backtick in a name that is not ASCII.
var name = db.Postgres.Quote

// inUTC is for MySQL, which takes a trigger's TIMESTAMP through the writer's local time, where an hour repeats when clocks go back.
// Unlike a SET, the hint ends with its statement even if that fails.
const inUTC = "/*+ SET_VAR(time_zone = '+00:00') */ "

// captureBody reads the mode under a shared lock, so the transaction that changes it comes wholly before or after the writer's.
func (c *copier) captureBody(t *table, event string) string {
	home := ""
	if t.live.Schema != c.Conn.Database {
		home = name(c.Conn.Database) + "."
	}
	log := func(row string, disturbs bool) string {
		number := t.number
		if disturbs {
			number++
		}
		into, values := c.log.Insert(number)
		for _, column := range t.Key {
			values += ", " + row + "." + name(column.Name)
		}
		return "INSERT INTO " + home + into + " VALUES (" + values + ");"
	}
	hint := ""
	if !c.Conn.MariaDB && slices.ContainsFunc(t.Columns, func(c rowcopy.Column) bool { return c.Kind() == "timestamp" }) {
		hint = inUTC
	}
	var logs, mirrors, checks string
	switch event {
	case "INSERT":
		logs, mirrors, checks = log("NEW", true), t.mirrorInsert(hint), t.testChecks()
	case "DELETE":
		logs, mirrors = log("OLD", true), "DELETE "+hint+"FROM "+name(t.shadow.Table)+t.oneRow()+";"
	default:
		logs = fmt.Sprintf("IF %s THEN %s ELSE %s %s END IF;", t.keepsIdentity(), log("NEW", false), log("OLD", true), log("NEW", true))
		mirrors, checks = t.mirrorUpdate(hint, c.Conn.MariaDB), t.testChecks()
	}
	return fmt.Sprintf("BEGIN DECLARE gormflake_mirrors BOOL; %sSELECT mirrors INTO gormflake_mirrors FROM %s%s WHERE id = 1 LOCK IN SHARE MODE; IF gormflake_mirrors THEN %s ELSE %s END IF; END",
		checks, home, modeTable, mirrors, logs)
}

func (t *table) storedColumns() (names []string) {
	for _, c := range t.Columns {
		if !c.Generated {
			names = append(names, c.Name)
		}
	}
	return names
}

func joined(columns []string, separator string, format string) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = fmt.Sprintf(format, name(column))
	}
	return strings.Join(parts, separator)
}

func (t *table) mirrorInsert(hint string) string {
	return fmt.Sprintf("INSERT %sINTO %s (%s) VALUES (%s);", hint, name(t.shadow.Table), joined(t.storedColumns(), ", ", "%s"), joined(t.storedColumns(), ", ", "NEW.%s"))
}

func (t *table) mirrorUpdate(hint string, mariaDB bool) string {
	update := "UPDATE " + hint + name(t.shadow.Table) + " SET " + joined(t.storedColumns(), ", ", "%[1]s = NEW.%[1]s") + t.oneRow() + ";"
	if !mariaDB {
		return update
	}
	// MariaDB also fires for a row that UPDATE IGNORE has skipped. The table then still has as many rows like the old one as its shadow.
	count := func(table string) string {
		return "(SELECT COUNT(*) FROM " + name(table) + " WHERE " + t.isOld(true) + " LOCK IN SHARE MODE)"
	}
	inShadow := "1"
	if !t.member.Unique {
		inShadow = count(t.shadow.Table)
	}
	return "IF " + count(t.live.Table) + " < " + inShadow + " THEN " + update + " END IF;"
}

// oneRow returns the end of a statement that finds the old row. Any of several equal ones will do.
func (t *table) oneRow() string {
	if t.member.Unique {
		return " WHERE " + t.isOld(false)
	}
	return " WHERE " + t.isOld(true) + " LIMIT 1"
}

// isOld returns the condition that a row has the old key, and with whole that it has all the old values.
func (t *table) isOld(whole bool) string {
	terms := []string{"TRUE"}
	for _, c := range t.Key {
		term := "%[1]s = OLD.%[1]s"
		if c.Kind() == "timestamp" { // which is compared in local time, where an hour repeats when clocks go back
			term = "(%[1]s = OLD.%[1]s OR UNIX_TIMESTAMP(OLD.%[1]s) <> UNIX_TIMESTAMP(CAST(OLD.%[1]s AS DATETIME(6)))) AND UNIX_TIMESTAMP(%[1]s) <=> UNIX_TIMESTAMP(OLD.%[1]s)"
		}
		terms = append(terms, fmt.Sprintf(term, name(c.Name)))
	}
	for _, c := range t.Columns {
		if whole && !c.Generated {
			terms = append(terms, exactly(c, "", "OLD."))
		}
	}
	return strings.Join(terms, " AND ")
}

// exactly returns the condition that two rows have the very same value in a column, whatever its collation.
func exactly(c rowcopy.Column, row, other string) string {
	value := "CAST(%s AS BINARY)"
	switch kind := c.Kind(); {
	case kind == "timestamp":
		value = "UNIX_TIMESTAMP(%s)"
	case kind == "float" || kind == "double" || c.IsInteger():
		value = "%s"
	}
	return fmt.Sprintf(value+" <=> "+value, row+name(c.Name), other+name(c.Name))
}

// keepsIdentity returns the condition that an update has changed neither the row's key nor a column that children refer to.
func (t *table) keepsIdentity() string {
	names := slices.Clone(t.member.Columns)
	for _, k := range t.children {
		names = append(names, k.ParentColumns...)
	}
	terms := []string{"TRUE"}
	for _, c := range t.Named(slices.Compact(slices.Sorted(slices.Values(names)))...) {
		terms = append(terms, exactly(c, "OLD.", "NEW."))
	}
	return strings.Join(terms, " AND ")
}

// testChecks returns the statements that stand in for the CHECKs which the table has given up, with the server's own error.
func (t *table) testChecks() (tests string) {
	for _, check := range t.member.namedChecks() {
		condition := sqlparse.Tokens(db.MySQL, check.Clause).Parenthesized("check")
		if strings.Contains(check.Clause[condition[len(condition)-1].End:], "NOT ENFORCED") {
			continue
		}
		text, end := "", condition[0].Start
		for _, token := range condition {
			if token.Kind == sqlparse.QuotedToken {
				text, end = text+check.Clause[end:token.Start]+"NEW."+name(token.Spelling(check.Clause)), token.End
			}
		}
		text += check.Clause[end:condition[len(condition)-1].End]
		tests += fmt.Sprintf("IF NOT %s THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 3819, MESSAGE_TEXT = %s; END IF; ", text, db.MySQLString("Check constraint '"+check.Name+"' is violated."))
	}
	return tests
}
