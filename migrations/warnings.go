package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrations/internal/schema"
	"github.com/gormflake/gormflake/migrations/internal/sqltext"
)

// warnings returns what the ALTERs will accept and the first snowflake may not.
func (v *survey) warnings(ctx context.Context) ([]string, error) {
	found := append([]string{}, v.idsAhead()...)
	for _, c := range v.holders {
		d, err := v.catalog.Definition(ctx, c.Table)
		if err != nil {
			return nil, err
		}
		found = append(found, v.tableWarnings(c, d)...)
	}
	for _, more := range []func(context.Context) ([]string, error){v.triggerWarnings, v.routineWarnings} {
		warnings, err := more(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, warnings...)
	}
	if !v.grants.Allow("SELECT", schema.Name{}) {
		found = append(found, "this account cannot see every database, so a foreign key from another one would be missed, and would stop widen")
	}
	if !v.grants.Allow("RELOAD", schema.Name{}) && len(v.foreignKeys) > 0 {
		found = append(found, "this account lacks RELOAD, so switch, rollback and finish can deadlock transactions that write a parent and then its child")
	}
	if !v.grants.Allow("TRIGGER", schema.Name{Schema: v.database}) {
		found = append(found, "this account lacks TRIGGER on the database, so columns that a trigger copies a key into would be missed")
	}
	return found, nil
}

func (v *survey) idsAhead() (found []string) {
	// Nodes run up to a second ahead, and their clocks differ.
	_, last := v.layout.Range(v.layout.Epoch, time.Now().Add(10*time.Second))
	for _, k := range v.keys {
		if k.highest > uint64(last) {
			found = append(found, fmt.Sprintf("%s has reached %d, which is ahead of the generator's time, so the plugin will refuse to insert there: "+
				"if those IDs are from another epoch, give the plugin and this command that layout", v.columnName(k.Column), k.highest))
		}
	}
	return found
}

func (v *survey) tableWarnings(c *schema.Column, d *sqltext.Definition) (found []string) {
	name := v.columnName(c)
	for _, other := range c.Table.Columns {
		if other.Narrow() && v.reasons[other] == "" && sqltext.Tokenize(other.Expression).Names(c.Name) {
			found = append(found, fmt.Sprintf("the generated column %s is %s and computed from %s, so it may overflow", v.columnName(other), other.Type, name))
		}
	}
	for _, item := range d.Items {
		at := slices.IndexFunc(item, func(t sqltext.Token) bool { return t.Is("check") })
		if at >= 0 && item[at:].Names(c.Name) && boundsAbove(item[at:], strings.ToLower(c.Name)) {
			found = append(found, fmt.Sprintf("a CHECK may limit how high %s goes: %s", name, d.Text(item[at:])))
		}
	}
	if at := slices.IndexFunc(d.Options, func(t sqltext.Token) bool { return t.Is("range") || t.Is("list") }); at > 0 && !d.Options.Has("maxvalue") {
		rest := d.Options[at:]
		if by, _ := rest[slices.IndexFunc(rest, func(t sqltext.Token) bool { return t.Is("(") })+1:].List(); slices.Concat(by...).Names(c.Name) {
			found = append(found, fmt.Sprintf("%s is partitioned by %s with no MAXVALUE, so a snowflake may find no partition", v.tableName(c.Table.Name), readable(c.Name)))
		}
	}
	return found
}

// boundsAbove leaves out only the common checks that set no upper bound: "column > n" and "column <> n".
func boundsAbove(check sqltext.Tokens, column string) bool {
	for i, t := range check {
		next := check.At(i + 1)
		if t.Text == column && !next.Is(">") && !next.Is("is") && (!next.Is("<") || !check.At(i+2).Is(">")) {
			return true
		}
	}
	return false
}

// narrowVariable returns a local variable that is too small for the key that its name suggests.
func narrowVariable(body sqltext.Tokens, likely map[string]*key) string {
	for i := range body {
		if name, kind := body.At(i-1).Text, body[i].Text; strings.HasSuffix(strings.TrimSuffix(kind, "eger"), "int") && schema.Narrow(kind) && likelyKey(likely, name) != nil {
			return name + " " + strings.ToUpper(kind)
		}
	}
	return ""
}

func (v *survey) triggerWarnings(ctx context.Context) (found []string, err error) {
	likely := v.keysByLikelyName()
	for _, t := range v.tables {
		for _, trigger := range ownTriggers(t) {
			if variable := narrowVariable(sqltext.Tokenize(trigger.Body), likely); variable != "" {
				found = append(found, fmt.Sprintf("the trigger %s declares %s", readable(trigger.Name), variable))
			}
			written := map[*schema.Table]bool{} // true if with its key
			for _, w := range writesOf(trigger.Body) {
				to, err := v.target(ctx, t, w)
				if err != nil {
					return nil, err
				}
				if to == nil {
					continue
				}
				if w.inserts {
					written[to.Table] = written[to.Table] || to == to.Table.Counter && !w.value.At(0).Is("null")
				}
				if at := slices.IndexFunc(t.Columns, func(c *schema.Column) bool { return v.reasons[c] != "" && w.value.Names(c.Name) }); at >= 0 && to.Narrow() && v.reasons[to] == "" {
					found = append(found, fmt.Sprintf("the trigger %s computes %s (%s) from %s: if it holds the key, confirm %[2]s=%[4]s", readable(trigger.Name), v.columnName(to), to.Type, v.columnName(t.Columns[at])))
				}
			}
			for _, k := range v.keys {
				if withKey, is := written[k.Table]; is && !withKey {
					found = append(found, fmt.Sprintf("the trigger %s inserts into %s without an ID, which fails once that table is switched: leave it out of the migration", readable(trigger.Name), v.tableName(k.Table.Name)))
				}
			}
		}
	}
	return found, nil
}

func (v *survey) routineWarnings(ctx context.Context) (found []string, err error) {
	likely, bodies := v.keysByLikelyName(), map[string]sqltext.Tokens{}
	err = schema.Each(ctx, v.conn, func(row []string) {
		bodies[row[0]] = sqltext.Tokenize(row[1])
		if variable := narrowVariable(bodies[row[0]], likely); variable != "" {
			found = append(found, fmt.Sprintf("the routine %s declares %s", readable(row[0]), variable))
		}
	}, "SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema = ? ORDER BY routine_name", v.database)
	if err != nil {
		return nil, err
	}
	err = schema.Each(ctx, v.conn, func(row []string) {
		routine, parameter, kind := row[0], row[1], strings.ToLower(row[2])
		if parameter != "" && schema.Narrow(kind) && (likelyKey(likely, parameter) != nil || v.meetsKey(bodies[routine], strings.ToLower(parameter))) {
			found = append(found, fmt.Sprintf("the routine %s takes %s as %s", readable(routine), readable(parameter), kind))
		}
	}, "SELECT specific_name, parameter_name, dtd_identifier FROM information_schema.parameters WHERE specific_schema = ? ORDER BY specific_name, ordinal_position", v.database)
	return found, err
}

// meetsKey reports whether a routine sets a parameter equal to a column that holds a key, or uses one that
// is named like an ID on such a column's table.
func (v *survey) meetsKey(body sqltext.Tokens, parameter string) bool {
	return slices.ContainsFunc(v.holders, func(c *schema.Column) bool {
		if !body.Names(c.Table.Table) {
			return false
		}
		for i, t := range body {
			pair := []string{body.At(i - 1).Text, body.At(i + 1).Text}
			if t.Is("=") && slices.Contains(pair, parameter) && slices.Contains(pair, strings.ToLower(c.Name)) {
				return true
			}
		}
		return strings.HasSuffix(parameter, "id")
	})
}
