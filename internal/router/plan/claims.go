package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// ClaimSQL writes the statements about one unique index's values. The databases compare those, never the router.
type ClaimSQL struct {
	Index *placement.Unique
	Table *placement.Table

	plan *Plan
	args Arguments
}

// ClaimSQL returns the writer for an index, with tuples that come from the plan's statement.
func (p *Plan) ClaimSQL(u *placement.Unique, args Arguments) ClaimSQL {
	return ClaimSQL{u, p.Table, p, args}
}

// StoredClaimSQL returns the writer for tuples that have been read from rows.
func StoredClaimSQL(d db.Dialect, t *placement.Table, u *placement.Unique) ClaimSQL {
	return ClaimSQL{Index: u, Table: t, plan: &Plan{Statement: &sqlparse.Statement{Dialect: d}}}
}

func (c ClaimSQL) dialect() db.Dialect { return c.plan.Statement.Dialect }

// SortKey returns text by which values are put in about the same order in every process, and in which equal ones mostly tie.
func (c ClaimSQL) SortKey(t Tuple) string {
	text, args := c.plan.Build(c.args, Join(t))
	if len(args) > 0 {
		text = ""
	}
	for _, arg := range args {
		text += fmt.Sprint(driverValue(arg), " ")
	}
	return strings.ToLower(text)
}

// equals returns the condition that a claim or a row has a value.
func (c ClaimSQL) equals(t Tuple) Fragment {
	terms := make([]Fragment, len(c.Index.Columns))
	for i, column := range c.Index.Columns {
		terms[i] = c.has(column, t[i])
	}
	return joinBy(" AND ", terms).In("({})")
}

func (c ClaimSQL) has(column schema.Column, value Fragment) Fragment {
	d := c.dialect()
	name := d.Quote(column.Name)
	if traitsOf[d].indexHasCollation {
		name += " COLLATE " + column.Collation
	}
	return slices.Concat(SQL(name+" = "), value.In(column.AsStored(d, "{}")))
}

// AndHas returns what to add to a condition, for the rows that have the cells of an UPDATE already. Those put a row in the index.
func (c ClaimSQL) AndHas(cells []Cell) (f Fragment) {
	for i, column := range c.Index.Parts() {
		switch {
		case cells[i].Kept:
		case i < len(c.Index.Columns):
			f = slices.Concat(f, SQL(" AND "), c.has(column, cells[i].Value))
		default:
			f = slices.Concat(f, SQL(" AND "+c.dialect().Quote(column.Name)+" IS NULL"))
		}
	}
	return f
}

// eachEquals returns equals for each of some tuples.
func (c ClaimSQL) eachEquals(tuples []Tuple) (conditions []Fragment) {
	for _, t := range tuples {
		conditions = append(conditions, c.equals(t))
	}
	return conditions
}

// matching returns a query whose rows have some columns, and then for each tuple a 1 if they have that value.
func (c ClaimSQL) matching(columns, table string, tuples []Tuple, end string) (string, []any) {
	list, conditions := []Fragment{SQL(columns)}, c.eachEquals(tuples)
	for _, condition := range conditions {
		list = append(list, condition.In("CASE WHEN {} THEN 1 END"))
	}
	return c.plan.Build(c.args, Join(list).In("SELECT {}"), SQL(" FROM "+table+" WHERE "), joinBy(" OR ", conditions).In("({})"), SQL(end+db.NoLimit))
}

// ReadClaims returns the query for the claims on some values: their slot, token and mark, and a column for each tuple as in matching.
func (c ClaimSQL) ReadClaims(tuples []Tuple, lock bool) (string, []any) {
	text, args := c.matching(placement.SlotColumn+", "+placement.TokenColumn+", "+placement.MarkColumn, c.Index.Claims, tuples, "")
	if lock {
		text += c.dialect().ForUpdate()
	}
	return text, args
}

// ReadRows returns the same query for a shard's rows, with their slot. With latest, it sees past the snapshot of MySQL's transaction.
func (c ClaimSQL) ReadRows(tuples []Tuple, latest bool) (string, []any) {
	d := c.dialect()
	text, args := c.matching(c.Table.Slot(d), d.QuoteTable(c.Table.Name), tuples, c.Indexed())
	if latest {
		text += d.PastSnapshot()
	}
	return text, args
}

// Indexed returns what has to be added to a condition for the rows of a partial index.
func (c ClaimSQL) Indexed() (more string) {
	for _, column := range c.Index.Nulls {
		more += " AND " + c.dialect().Quote(column.Name) + " IS NULL"
	}
	return more
}

// A Stamp is what a claim has besides its value.
type Stamp struct {
	Slot, Token, Mark int64
	// KeyspaceID is that of the row, in hexadecimal. It is written only during a handover to Vitess, where it is known, and never read.
	KeyspaceID string
}

func hasKeyspaceID(s Stamp) bool { return s.KeyspaceID != "" }

// Insert returns the statement that makes claims. With tolerant it passes over those that exist, and affects as many rows as it has
// only if there are none.
func (c ClaimSQL) Insert(tuples []Tuple, stamps []Stamp, tolerant bool) (string, []any) {
	d := c.dialect()
	rows, columns, shared := make([]Fragment, len(tuples)), placement.SlotColumn+", "+placement.TokenColumn+", "+placement.MarkColumn, slices.ContainsFunc(stamps, hasKeyspaceID)
	for i, t := range tuples {
		values := append(slices.Clip(t), Argument(stamps[i].Slot), Argument(stamps[i].Token), Argument(stamps[i].Mark))
		if shared {
			values = append(values, SQL("X'"+stamps[i].KeyspaceID+"'"))
		}
		rows[i] = Join(values).In("({})")
	}
	if shared {
		columns += ", " + placement.KeyspaceIDColumn
	}
	start := fmt.Sprintf("INSERT INTO %s (%s, %s) VALUES ", c.Index.Claims, d.QuoteAll("", c.Index.Names()), columns)
	var end string
	if tolerant && d == db.MySQL { // INSERT IGNORE would take a shared lock, and two writers that both had it would deadlock
		end = fmt.Sprintf(" ON DUPLICATE KEY UPDATE %s = %[1]s + 1", placement.TurnColumn)
	} else if tolerant {
		end = " ON CONFLICT DO NOTHING"
	}
	return c.plan.Build(c.args, SQL(start), Join(rows), SQL(end), c.flush())
}

// flush ends a write of claims. A crash of the home must not lose one whose row has committed.
func (c ClaimSQL) flush() Fragment {
	if c.dialect() != db.Postgres {
		return nil
	}
	return SQL(" RETURNING (" + db.FlushCommit + ")")
}

// Restamp returns the statement that gives stored claims new slots and tokens.
func (c ClaimSQL) Restamp(tuples []Tuple, stamps []Stamp) (string, []any) {
	token := "{}"
	if c.dialect() == db.Postgres { // which would take an argument in a CASE for text
		token = "CAST({} AS bigint)"
	}
	var slots, tokens, keyspaceIDs Fragment
	for i, t := range tuples {
		when := c.equals(t).In(" WHEN {} THEN ")
		slots = append(append(slots, when...), SQL(fmt.Sprint(stamps[i].Slot))...)
		tokens = append(append(tokens, when...), Argument(stamps[i].Token).In(token)...)
		if hasKeyspaceID(stamps[i]) {
			keyspaceIDs = slices.Concat(keyspaceIDs, when, SQL("X'"+stamps[i].KeyspaceID+"'"))
		}
	}
	if keyspaceIDs != nil {
		keyspaceIDs = keyspaceIDs.In(placement.KeyspaceIDColumn + " = CASE{} ELSE " + placement.KeyspaceIDColumn + " END, ")
	}
	return c.plan.Build(c.args, SQL("UPDATE "+c.Index.Claims+" SET "), keyspaceIDs, slots.In(placement.SlotColumn+" = CASE{} END, "), tokens.In(placement.TokenColumn+" = CASE{} END WHERE "), joinBy(" OR ", c.eachEquals(tuples)), c.flush())
}

// Delete returns the statement that removes claims.
func (c ClaimSQL) Delete(tuples []Tuple) (string, []any) {
	return c.plan.Build(c.args, SQL("DELETE FROM "+c.Index.Claims+" WHERE "), joinBy(" OR ", c.eachEquals(tuples)))
}

// LockMarks returns the statement that locks some marks until the end of its transaction.
func LockMarks(d db.Dialect, marks []int64) (text string, args []any) {
	var rows []string
	for _, mark := range slices.Compact(slices.Sorted(slices.Values(marks))) {
		if d == db.Postgres { // whose driver prepares each text once. MySQL's prepares one with arguments every time
			args = append(args, mark)
			rows = append(rows, "("+d.Placeholder(len(args))+")")
		} else {
			rows = append(rows, fmt.Sprintf("(%d)", mark))
		}
	}
	text = "INSERT INTO " + placement.MarksTable + " (mark) VALUES " + strings.Join(rows, ", ")
	if d == db.MySQL {
		return text + " ON DUPLICATE KEY UPDATE mark = mark", args
	}
	return text + " ON CONFLICT (mark) DO UPDATE SET mark = excluded.mark", args
}
