package plan

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A Fragment is SQL that is made of parts of the statement, which may have placeholders, and of other text.
type Fragment []piece

// A piece is some text, and after it a part of the statement or a new placeholder.
type piece struct {
	span  sqlparse.Span
	text  string
	value driver.Value // for a new placeholder
	// term is one of a UNION's order, counted from 1, for which each part has an expression of its own.
	term int
}

// SQL returns a fragment that is only text.
func SQL(text string) Fragment { return Fragment{{text: text}} }

// Argument returns a fragment that is the placeholder of one more argument.
func Argument[T int64 | string](value T) Fragment { return Fragment{{value: value}} }

func part(span sqlparse.Span) Fragment { return Fragment{{span: span}} }

// In puts the fragment in the place of each {} of a template.
func (f Fragment) In(template string) (filled Fragment) {
	for i, text := range strings.Split(template, "{}") {
		if i > 0 {
			filled = append(filled, f...)
		}
		filled = append(filled, piece{text: text})
	}
	return filled
}

// Join returns fragments with commas between them.
func Join(list []Fragment) Fragment { return joinBy(", ", list) }

func joinBy(separator string, list []Fragment) (joined Fragment) {
	for i, f := range list {
		if i > 0 {
			joined = append(joined, piece{text: separator})
		}
		joined = append(joined, f...)
	}
	return joined
}

func (f Fragment) write(w *sqlparse.Writer) {
	for _, p := range f {
		w.Add(p.text)
		if p.value != nil {
			w.Value(p.value)
		} else if p.span.End > 0 {
			w.Copy(p.span)
		}
	}
}

// rewritten returns an expression with some of its parts replaced. It asks replace about each part, from the outside in, and
// goes on inside a part for which that returns nil.
func rewritten(e *sqlparse.Expr, replace func(*sqlparse.Expr) Fragment) Fragment {
	return appendRewritten(nil, e, replace)
}

func appendRewritten(f Fragment, e *sqlparse.Expr, replace func(*sqlparse.Expr) Fragment) Fragment {
	if other := replace(e); other != nil {
		return append(f, other...)
	}
	at := e.Start
	for _, arg := range e.Args {
		if arg.End > arg.Start {
			f = append(f, piece{span: sqlparse.Span{Start: at, End: arg.Start}})
			f, at = appendRewritten(f, arg, replace), arg.End
		}
	}
	return append(f, piece{span: sqlparse.Span{Start: at, End: e.End}})
}

// Build returns a statement of the router's own, with those of the application's arguments that its parts use.
func (p *Plan) Build(args Arguments, parts ...Fragment) (string, []any) {
	w := sqlparse.NewWriter(p.Statement, args.Values)
	for _, f := range parts {
		f.write(w)
	}
	return p.finish(w, len(p.Statement.Text), args)
}

// OverNoRows returns a query that has the statement's tables, none of their rows, and another list.
func (p *Plan) OverNoRows(list Fragment) Fragment {
	q := p.Statement.Body.(*sqlparse.Query)
	s := q.Selects[0]
	with := part(sqlparse.Span{End: s.Start})
	var from Fragment
	if u := p.Union; u != nil && u.wraps {
		from = part(sqlparse.Span{Start: s.Start, End: q.Start}).In("FROM ({}) " + unionName)
	} else {
		if u != nil {
			s = cmp.Or(u.collates, u.Parts[0].Select)
		}
		end := s.Items[len(s.Items)-1].End
		from = part(sqlparse.Span{Start: end, End: max(s.FromEnd, end)})
	}
	return slices.Concat(with, list.In("SELECT {} "), from, SQL(" WHERE 1 = 0"))
}
