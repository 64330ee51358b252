package migrations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A hazard is a way in which a copy can change a row, depending on the session's time zone.
type hazard struct {
	condition string // in SQL, true of a row that would be changed
	harm      string
	// ofDefinition is true if the condition names no column, so that it holds of an empty table too.
	ofDefinition bool
}

// repeatedHours returns the hazards of TIMESTAMPs that do not survive the way through local time.
func repeatedHours(t *schema.Table) (hazards []hazard) {
	for _, c := range t.Columns {
		if c.Kind() == "timestamp" && !c.Virtual {
			hazards = append(hazards, hazard{
				condition: fmt.Sprintf("UNIX_TIMESTAMP(%s) <> UNIX_TIMESTAMP(CAST(%[1]s AS DATETIME(6)))", db.MySQL.Quote(c.Name)),
				harm:      "a value of " + readable(c.Name) + " in the hour that repeats when clocks go back would move",
			})
		}
	}
	return hazards
}

// movingDefaults returns the same hazards for the columns' defaults, which both servers take through local time.
// The definition has been read in UTC.
func movingDefaults(t *schema.Table) (hazards []hazard) {
	for _, c := range t.Columns {
		item := t.Definition.Column(c.Name)
		at := item.Index("default")
		if value := item.At(at + 1); c.Kind() == "timestamp" && at > 0 && value.Kind == sqlparse.StringToken {
			hazards = append(hazards, hazard{
				condition:    fmt.Sprintf("CONVERT_TZ(CONVERT_TZ(%s, '+00:00', @@time_zone), @@time_zone, '+00:00') <> %[1]s", db.MySQLString(value.Value)),
				harm:         "the default of " + readable(c.Name) + " would move",
				ofDefinition: true,
			})
		}
	}
	return hazards
}

// derivedFromLocalTime returns the hazards of the stored generated columns and CHECKs that depend on the time
// zone, and the name of an index that is computed from local time, if there is one.
func derivedFromLocalTime(t *schema.Table) (hazards []hazard, index string) {
	d := t.Definition
	local := map[string]bool{} // the columns that read differently in each zone
	for _, c := range t.Columns {
		local[strings.ToLower(c.Name)] = c.Kind() == "timestamp"
	}
	// A generated column can refer only to the generated columns before it.
	for _, c := range t.Columns {
		expression := d.Column(c.Name).Parenthesized("as")
		if expression == nil || c.Kind() != "timestamp" && !readsLocalTime(expression, local) {
			continue
		}
		local[strings.ToLower(c.Name)] = true
		if !c.Virtual {
			hazards = append(hazards, hazard{
				condition: fmt.Sprintf("NOT (%s <=> %s)", db.MySQL.Quote(c.Name), asStored(d.Text(expression), c)),
				harm:      "the generated column " + readable(c.Name) + " would get other values",
			})
		}
		for _, i := range t.Indexes {
			if c.Virtual && slices.Contains(t.ColumnsOf(i), c) {
				index = i.Name
			}
		}
	}
	for _, item := range d.Items {
		if check := item.Parenthesized("check"); readsLocalTime(check, local) {
			hazards = append(hazards, hazard{condition: "NOT " + d.Text(check), harm: "the CHECK " + d.Text(check) + " would fail"})
		}
		if name, expressions := functionalIndex(item); readsLocalTime(expressions, local) {
			index = name
		}
	}
	return hazards, index
}

// functionalIndex returns the name and the expressions of an item such as KEY `day` ((cast(`at` as date))).
func functionalIndex(item sqlparse.Run) (name string, expressions sqlparse.Run) {
	if item[0].Is("unique") {
		item = item[1:]
	}
	if !item.At(0).Is("key") || !item.At(2).Is("(") {
		return "", nil
	}
	parts, _ := item[3:].List()
	for _, part := range parts {
		if part.At(0).Is("(") {
			expressions = append(expressions, part...)
		}
	}
	return item[1].Value, expressions
}

// readsLocalTime reports whether an expression's value may depend on the time zone. Whether a column is NULL does not.
func readsLocalTime(expression sqlparse.Run, local map[string]bool) bool {
	for i, t := range expression {
		if t.Kind == sqlparse.QuotedToken && local[t.Value] && !expression.At(i+1).Is("is") || t.Is("from_unixtime") || t.Is("unix_timestamp") {
			return true
		}
	}
	return false
}

// asStored returns a generated column's expression with the conversion that it undergoes when it is stored. Unlike a
// value that is sent for an integer, it may have a fraction.
func asStored(expression string, c *schema.Column) string {
	if c.IsInteger() {
		return "CAST(" + expression + " AS DECIMAL(20))"
	}
	return c.AsStored(db.MySQL, expression)
}
