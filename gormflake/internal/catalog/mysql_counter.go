package catalog

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/handover"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Counter is what MySQL shows of a table that has AUTO_INCREMENT.
type Counter struct {
	// Table has the counter. For a view it is the table under it, or "" if the account cannot see which that is.
	Table string
	// Next is the ID that the counter would give now.
	Next uint64
	// Fenced and Guarded say which of a migration's triggers are there. MySQL shows triggers only to an account with TRIGGER.
	Fenced, Guarded bool
	// Migrating is true of an unused counter whose table is in a migration's journal.
	Migrating bool
	// RowsDepend is true if a row may need those before it in a statement: the table refers to itself, or has a trigger of its own.
	RowsDepend bool
	// Unique is true if the table has a unique index besides its primary key.
	Unique bool
}

// Under the sql_mode ANSI or NO_TABLE_OPTIONS, a definition has no such line. The counter is left out while it is 1.
var tableOptions = regexp.MustCompile(`(?m)^\).* ENGINE=\w+(?: AUTO_INCREMENT=(\d+))?`)

// Counter describes the AUTO_INCREMENT of a MySQL table's column.
func (t Table) Counter(ctx context.Context, column string) (Counter, error) {
	owner, err := t.Owner(ctx, column)
	if err != nil {
		return Counter{}, err
	}
	if owner.Name == "" {
		next, err := t.aboveHighest(ctx, column)
		return Counter{Next: next, RowsDepend: true}, err
	}
	c := Counter{Table: owner.Name}
	triggers, err := owner.Triggers(ctx)
	if err != nil {
		return c, err
	}
	for _, trigger := range triggers {
		if trigger.On != "INSERT" {
			continue
		}
		name := trigger.Name
		c.Fenced = c.Fenced || strings.HasPrefix(name, handover.FencePrefix)
		c.Guarded = c.Guarded || strings.HasPrefix(name, handover.GuardPrefix)
		c.RowsDepend = c.RowsDepend || !strings.HasPrefix(name, "gormflake_")
	}

	// The definition has the counter as it is now, where MySQL's information_schema can be a day behind.
	shown, err := owner.ShowCreate(ctx)
	if err != nil && !db.IsDenied(err) {
		return c, err
	}
	var definition string
	if shown != nil {
		definition = shown.String()
	}
	c.RowsDepend = c.RowsDepend || definition == "" || refersTo(definition, owner.Name)
	c.Unique = strings.Contains(definition, "UNIQUE KEY")
	if options := tableOptions.FindStringSubmatch(definition); options != nil {
		c.Next, _ = strconv.ParseUint(cmp.Or(options[1], "1"), 10, 64)
	} else if c.Next, err = t.estimateCounter(ctx, owner, column); err != nil {
		return c, err
	}
	if c.Next == 1 {
		c.Migrating, err = isInJournal(ctx, owner)
	}
	return c, err
}

// estimateCounter returns the least that a counter can be, for a session that is not shown it.
func (t Table) estimateCounter(ctx context.Context, owner schema.Handle, column string) (uint64, error) {
	remembered, listed, err := owner.ListedCounter(ctx)
	if err != nil || !listed {
		return 1, err
	}
	next, err := t.aboveHighest(ctx, column)
	return max(remembered, next), err
}

// isInJournal reports whether a step of a migration has noted the table's key.
func isInJournal(ctx context.Context, h schema.Handle) (bool, error) {
	database, table, _ := sqlparse.SplitName(h.Dialect, h.Quoted)
	journal, inDatabase, args := handover.Journal, "DATABASE()", []any(nil)
	if database != "" {
		journal, inDatabase, args = h.Dialect.Quote(database)+"."+journal, "?", []any{database}
	}
	note, err := db.LastRow(ctx, h.Conn, "SELECT name FROM "+journal+" WHERE JSON_UNQUOTE(JSON_EXTRACT(body, '$.key.schema')) = "+inDatabase+
		" AND JSON_UNQUOTE(JSON_EXTRACT(body, '$.key.table')) = ?", append(args, table)...)
	if db.IsMissingTable(err) || db.IsDenied(err) {
		return false, nil
	}
	return note != nil, err
}

// aboveHighest returns the least that a column's counter can be.
func (t Table) aboveHighest(ctx context.Context, column string) (uint64, error) {
	text, err := t.Highest(ctx, column)
	if db.IsDenied(err) {
		err = nil
	}
	highest, _ := strconv.ParseUint(text, 10, 64) // none in an empty table
	return highest + 1, err
}

// refersTo reports whether a definition has a foreign key to a table of this name, however the session quotes names.
func refersTo(definition, table string) bool {
	unquoted := strings.NewReplacer("`", "", `"`, "")
	return strings.Contains(strings.ToLower(unquoted.Replace(definition)), strings.ToLower(" references "+unquoted.Replace(table)+" ("))
}
