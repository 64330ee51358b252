package migrations

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

var (
	// The tool splits its arguments at commas and parses SHOW CREATE TABLE by lines. InnoDB's dictionary encodes a $.
	toolName   = regexp.MustCompile(`^\w+$`)
	toolColumn = regexp.MustCompile(`^[\w$ ]+$`)
	// It walks the primary key by values that it has read as text, which must compare as the index sorts.
	toolKeyType = regexp.MustCompile(`^(\w*int|decimal|(var)?(char|binary)|date(time)?|timestamp|year)\b`)
	// It takes a column for a generated one, and leaves it out, if it finds this word even in a comment.
	toolGenerated = regexp.MustCompile(`(?i)\bgenerated\b`)
)

// canCopyOnline reports whether the copy can be handed to the tool, and warns if only the table prevents that.
func (p planner) canCopyOnline(t *schema.Table) bool {
	if p.config.online == nil || p.plan.Step != Widen {
		return false
	}
	if !p.survey.hasTool {
		p.block("%s is not installed: Debian has it in percona-toolkit", onlineTool)
	}
	if obstacle := cmp.Or(onlineObstacle(t), p.survey.zones[t.Name].onlineObstacle); obstacle != "" {
		p.warn("%s %s, so it is copied with writes blocked", p.survey.tableName(t.Name), obstacle)
		return false
	}
	if p.survey.server.encrypted && p.config.online.Socket == "" {
		p.block("this connection uses TLS, and %s would connect without it: reach the server through its socket or a tunnel, or widen without --online", onlineTool)
	}
	if !p.survey.grants.Allow("PROCESS", schema.Name{}) {
		p.block("the account lacks the PROCESS privilege, by which an online copy finds foreign keys from other databases")
	}
	p.needTriggers(t)
	p.need(schema.Name{Schema: t.Schema}, "CREATE", "DROP", "ALTER", "SELECT", "INSERT", "UPDATE", "DELETE", "LOCK TABLES")
	return true
}

// onlineObstacle says why the tool would fail on a table or change it, or returns "".
func onlineObstacle(t *schema.Table) string {
	d := t.Definition
	primary := t.Primary()
	switch {
	case primary == nil:
		return "has no primary key"
	case !toolName.MatchString(t.Schema+t.Table) || slices.ContainsFunc(t.Columns, func(c *schema.Column) bool { return !toolColumn.MatchString(c.Name) }):
		return "has names that " + onlineTool + " cannot take"
	case !t.InnoDB || d.Options.Has("versioning"):
		return "is not a plain InnoDB table"
	case slices.ContainsFunc(t.ColumnsOf(*primary), func(c *schema.Column) bool { return c == nil || !toolKeyType.MatchString(c.Type) }):
		return "has a primary key of a type that " + onlineTool + " cannot walk"
	case slices.ContainsFunc(t.Triggers, func(trigger schema.Program) bool { return !isCopyTrigger(trigger) }):
		return "has triggers, which " + onlineTool + " would fire wrongly as it moved them"
	case slices.ContainsFunc(d.Items, func(item sqlparse.Run) bool { return item[0].Is("constraint") && item.At(2).Is("check") }):
		return "has a CHECK constraint, which " + onlineTool + " would rename"
	}
	for _, c := range t.Columns {
		item := d.Column(c.Name)
		if item == nil {
			continue
		}
		if c.Expression == "" && toolGenerated.MatchString(d.Text(item)) {
			return "has the word \"generated\" in the column " + readable(c.Name) + ", which " + onlineTool + " would then leave out"
		}
		// The copy is made from SHOW CREATE TABLE, which has "?" for a character of four bytes.
		for i, token := range item {
			if token.Kind == sqlparse.StringToken && strings.Contains(token.Value, "?") && !item.At(i-1).Is("comment") {
				return "may have characters in the definition of " + readable(c.Name) + " that " + onlineTool + " would lose"
			}
		}
	}
	return ""
}
