package migrations

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/migrations/internal/guess"
	"github.com/gormflake/gormflake/snowflake"
)

// warnings returns what the ALTERs will accept and the first snowflake may not.
func (v *survey) warnings(layout snowflake.Layout) []string {
	found := append([]string{}, v.idsAhead(layout)...)
	for _, c := range v.holders {
		found = append(found, v.tableWarnings(c)...)
	}
	names := guess.NamesOf(v.keyColumns())
	found = append(found, v.triggerWarnings(names)...)
	found = append(found, v.routineWarnings(names)...)
	if !v.grants.Allow("SELECT", schema.Name{}) {
		found = append(found, "this account cannot see every database, so a foreign key from another one would be missed, and would stop widen")
	}
	if !v.grants.Allow("RELOAD", schema.Name{}) && len(v.foreignKeys) > 0 {
		found = append(found, "this account lacks RELOAD, so switch, rollback and finish can deadlock transactions that write a parent and then its child")
	}
	if !v.grants.Allow("TRIGGER", schema.Name{Schema: v.database}) {
		found = append(found, "this account lacks TRIGGER on the database, so columns that a trigger copies a key into would be missed")
	}
	if !v.grants.Allow("EVENT", schema.Name{Schema: v.database}) {
		found = append(found, "this account lacks EVENT on the database, so an event that inserts without an ID would be missed")
	}
	return found
}

func (v *survey) idsAhead(layout snowflake.Layout) (found []string) {
	// Nodes run up to a second ahead, and their clocks differ.
	_, last := layout.Range(layout.Epoch, v.taken.Add(10*time.Second))
	for _, k := range v.keys {
		if k.highest > uint64(last) {
			found = append(found, fmt.Sprintf("%s has reached %d, which is ahead of the generator's time, so the plugin will refuse to insert there: "+
				"if those IDs are from another epoch, give the plugin and this command that layout", v.columnName(k.Column), k.highest))
		}
	}
	return found
}

func (v *survey) tableWarnings(c *schema.Column) (found []string) {
	name, d := v.columnName(c), c.Table.Definition
	for _, other := range c.Table.Columns {
		if other.Narrow() && v.reasons[other] == "" && sqlparse.Tokens(db.MySQL, other.Expression).Names(c.Name) {
			found = append(found, fmt.Sprintf("the generated column %s is %s and computed from %s, so it may overflow", v.columnName(other), other.Type, name))
		}
	}
	for _, item := range d.Items {
		at := item.Index("check")
		if at >= 0 && item[at:].Names(c.Name) && boundsAbove(item[at:], strings.ToLower(c.Name)) {
			found = append(found, fmt.Sprintf("a CHECK may limit how high %s goes: %s", name, d.Text(item[at:])))
		}
	}
	if at := slices.IndexFunc(d.Options, func(t sqlparse.Token) bool { return t.Is("range") || t.Is("list") }); at > 0 && !d.Options.Has("maxvalue") {
		rest := d.Options[at:]
		if by, _ := rest[slices.IndexFunc(rest, func(t sqlparse.Token) bool { return t.Is("(") })+1:].List(); slices.Concat(by...).Names(c.Name) {
			found = append(found, fmt.Sprintf("%s is partitioned by %s with no MAXVALUE, so a snowflake may find no partition", v.tableName(c.Table.Name), readable(c.Name)))
		}
	}
	return found
}

// boundsAbove leaves out only the common checks that set no upper bound: "column > n" and "column <> n".
func boundsAbove(check sqlparse.Run, column string) bool {
	for i, t := range check {
		next := check.At(i + 1)
		if t.Name() == column && !next.Is(">") && !next.Is("is") && (!next.Is("<") || !check.At(i+2).Is(">")) {
			return true
		}
	}
	return false
}
