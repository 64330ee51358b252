package rowprint

import (
	"bufio"
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	// A table is printed in pages of about so many bytes of cells. Each is measured first, and no column ever gets narrower.
	pageBytes = 1 << 20
	// cellBytes is what a cell takes besides its text.
	cellBytes = 32
	// maxWidth keeps one long value from pushing every row's later columns off the screen.
	maxWidth = 80
)

type cell struct {
	text   string
	width  int
	number bool
}

type table struct {
	out    *bufio.Writer
	widths []int
	page   []cell // row after row
	size   int
}

// Table prints aligned columns under their names. Its last line has the number of rows, or says that some are missing.
func Table(w io.Writer, rows *sql.Rows) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	t := table{out: bufio.NewWriter(w), widths: make([]int, len(names))}
	for i, name := range names {
		t.add(i, value{text, name})
	}
	count := 0
	err = eachRow(rows, func(row []value) error {
		for i, v := range row {
			t.add(i, v)
		}
		if count++; t.size < pageBytes {
			return nil
		}
		return t.printPage()
	})
	if err != nil && count == 0 {
		return err
	}
	_ = t.printPage() // the writer keeps its error
	switch {
	case err != nil:
		fmt.Fprintln(t.out, "(INCOMPLETE: the query failed here)")
	case count == 1:
		fmt.Fprintln(t.out, "(1 row)")
	default:
		fmt.Fprintf(t.out, "(%d rows)\n", count)
	}
	return cmp.Or(err, t.out.Flush())
}

func (t *table) add(column int, v value) {
	shown := show(v)
	c := cell{shown, widthOf(shown), v.kind == literal || v.kind == exact}
	t.page, t.size = append(t.page, c), t.size+len(shown)+cellBytes
	t.widths[column] = max(t.widths[column], min(c.width, maxWidth))
}

func (t *table) printPage() error {
	var line []byte
	for i, c := range t.page {
		column := i % len(t.widths)
		if padding := strings.Repeat(" ", max(t.widths[column]-c.width, 0)); c.number {
			line = append(append(line, padding...), c.text...)
		} else {
			line = append(append(line, c.text...), padding...)
		}
		if line = append(line, "  "...); column == len(t.widths)-1 {
			_, _ = t.out.Write(append(bytes.TrimRight(line, " "), '\n')) // the writer keeps its error
			line = line[:0]
		}
	}
	t.page, t.size = t.page[:0], 0
	return t.out.Flush()
}

// show quotes the text that could be taken for something else, or is not safe to print.
func show(v value) string {
	switch s := v.text; {
	case v.kind == null:
		return "NULL"
	case v.kind == binary:
		return "0x" + v.hex()
	case s == "" || s == "NULL" || s[0] == '"' || s != strings.TrimSpace(s) || !utf8.ValidString(s) || strings.ContainsFunc(s, isHidden):
		return strconv.QuoteToGraphic(s)
	}
	return v.text
}

// widthOf returns how many columns of a terminal a text takes.
func widthOf(s string) (n int) {
	for _, r := range s {
		if r < utf8.RuneSelf {
			n++
		} else if k := width.LookupRune(r).Kind(); k == width.EastAsianWide || k == width.EastAsianFullwidth {
			n += 2
		} else if !unicode.In(r, unicode.Mn, unicode.Me) {
			n++
		}
	}
	return n
}
