package sqlparse

import (
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A Writer builds a statement from parts of another. It numbers the placeholders anew, and gathers their arguments.
// What it is not given costs it nothing.
type Writer struct {
	statement *Statement
	args      []any

	out     strings.Builder
	used    []any
	numbers map[int]int // PostgreSQL infers one type for a placeholder, so one that is used twice must stay one
}

// NewWriter returns a writer for a statement and one argument for each of its placeholders.
func NewWriter(s *Statement, args []any) *Writer {
	return &Writer{statement: s, args: args, numbers: map[int]int{}}
}

// Add writes text that has no placeholder.
func (w *Writer) Add(text string) { w.out.WriteString(text) }

// Copy writes a part of the statement.
func (w *Writer) Copy(part Span) {
	s := w.statement
	for _, mark := range s.Marks[s.markAt(part.Start):] {
		if mark.Start >= part.End {
			break
		}
		w.Add(s.Text[part.Start:mark.Start])
		w.placeholder(mark.Argument)
		part.Start = mark.End
	}
	w.Add(s.Text[part.Start:part.End])
}

func (w *Writer) placeholder(argument int) {
	if number, isKnown := w.numbers[argument]; isKnown {
		w.Add(w.statement.Dialect.Placeholder(number))
		return
	}
	w.Value(w.args[argument])
	if w.statement.Dialect == db.Postgres {
		w.numbers[argument] = len(w.used)
	}
}

// Result returns the new statement and its arguments.
func (w *Writer) Result() (string, []any) { return w.out.String(), w.used }

// Value writes a placeholder for one more argument.
func (w *Writer) Value(value any) {
	w.used = append(w.used, value)
	w.Add(w.statement.Dialect.Placeholder(len(w.used)))
}
