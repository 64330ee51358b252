package plan

import (
	"slices"

	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/sqltype"
)

// An INSERT with no list of columns is given one, and is then planned as any other. The values that the router has placed its rows
// by are thus those that the keys get, even if the table changes meanwhile.

// LacksColumns reports whether the statement gives a sharded table VALUES, and does not say for which columns.
func (p *Plan) LacksColumns() bool {
	s, inserts := p.Statement.Body.(*sqlparse.Insert)
	return inserts && s.Columns == nil && len(s.Rows) > 0 && len(s.Rows[0].Args) > 0 && p.Table != nil && p.sharded(s.Table) == p.Table
}

// LikelyKey returns the greatest integer in the first row of such a statement, which is most often one of its keys.
func (p *Plan) LikelyKey(passed []any) (id sqltype.ID) {
	args, err := p.Bind(passed)
	if err != nil {
		return 0
	}
	for _, e := range p.Statement.Body.(*sqlparse.Insert).Rows[0].Args {
		if o := p.valueOf(e).In(args.Values); o.Known {
			id = max(id, o.ID)
		}
	}
	return id
}

// WithColumns returns its text with the list that the server would assume, given the table's columns. It returns "" if the values do not fit those.
func (p *Plan) WithColumns(columns []*schema.Column) string {
	s := p.Statement.Body.(*sqlparse.Insert)
	var names []string
	for _, c := range columns {
		if !c.Invisible && (!c.Generated || !p.server.insertSkipsGenerated) {
			names = append(names, c.Name)
		}
	}
	if p.server.insertMayEndEarly {
		names = names[:min(len(names), len(s.Rows[0].Args))]
	}
	if slices.ContainsFunc(s.Rows, func(row *sqlparse.Expr) bool { return len(row.Args) != len(names) }) {
		return ""
	}
	text := p.Statement.Text
	return text[:s.List.Start] + " (" + p.Statement.Dialect.QuoteAll("", names) + ")" + text[s.List.End:]
}
