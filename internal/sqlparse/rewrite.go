package sqlparse

import (
	"slices"
	"strconv"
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
	first, _ := slices.BinarySearchFunc(s.Marks, part.Start, func(m Mark, start int) int { return m.Start - start })
	for _, mark := range s.Marks[first:] {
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
	if w.statement.Dialect != db.Postgres {
		w.used = append(w.used, w.args[argument])
		w.Add("?")
		return
	}
	if w.numbers[argument] == 0 {
		w.used = append(w.used, w.args[argument])
		w.numbers[argument] = len(w.used)
	}
	w.Add("$" + strconv.Itoa(w.numbers[argument]))
}

// Result returns the new statement and its arguments.
func (w *Writer) Result() (string, []any) { return w.out.String(), w.used }

// Value writes a placeholder for one more argument.
func (w *Writer) Value(value any) {
	w.used = append(w.used, value)
	if w.statement.Dialect == db.Postgres {
		w.Add("$" + strconv.Itoa(len(w.used)))
	} else {
		w.Add("?")
	}
}
