// Package idfile reads IDs as people have them: one a line or a column of CSV, quoted, under a title and a
// header, or in the table that the mysql client draws. It holds one line at a time.
package idfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the longest line, in bytes.
const MaxLine = 64 << 10

var (
	decoration = regexp.MustCompile(`^(?:[-+=|:\s]*|[,;\s"]*|` + "```" + `\w*|sep=.|\(\d+ rows?\)|\d+ rows? in set.*)$`)
	longNumber = regexp.MustCompile(`\d{15}`)
	numberLike = regexp.MustCompile(`^[-+]?\d`)
)

type reader struct {
	column    string
	use       func(string) error
	separator rune
	index     int // -1 until the column is known
	width     int
	started   bool
	header    []string
	rounding  rounding
}

// Read calls use with each ID's text. The column is a header's name, a number from 1, or "" for the only
// column or the one named id. An error of use ends the reading, and gains the line's number.
// IDs that have been rounded are an error once all have been read.
func Read(in io.Reader, column string, use func(string) error) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, MaxLine)
	lines.Split(splitLines)
	r, number, record := reader{column: column, use: use, index: -1}, 0, ""
	for lines.Scan() {
		number++
		// The mysql client quotes nothing, so its tabs can look like a cell that runs over several lines.
		if r.separator == '\t' && r.index >= 0 && record != "" && min(strings.Count(record, "\t"), strings.Count(lines.Text(), "\t"))+1 >= r.width {
			return fmt.Errorf("line %d: it may be a row, or part of a cell whose quote opens above it: export the IDs alone, or as CSV", number)
		}
		record += lines.Text()
		if r.runsOn(record) {
			record += " "
			continue
		}
		if err := r.line(record); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		record = ""
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: it is longer than %d bytes", number+1, MaxLine)
	case err != nil:
		return err
	case record != "":
		return fmt.Errorf("line %d: a quote is never closed", number)
	case !r.started:
		return errors.New("the input has no IDs")
	}
	return r.rounding.check()
}

// found passes on a row's ID.
func (r *reader) found(text string) error {
	r.started = true
	r.rounding.add(text)
	return r.use(text)
}

// runsOn reports whether a record ends inside a quoted cell.
func (r *reader) runsOn(record string) bool {
	separator := string(r.separator)
	return strings.Count(record, `"`)%2 == 1 && strings.Contains(separator+record, separator+`"`) && separator != "|" && len(record) < MaxLine
}

// isComment tells a comment from a row whose first cell starts with #.
func (r *reader) isComment(line string) bool {
	if !strings.HasPrefix(strings.TrimSpace(line), "#") {
		return false
	}
	if r.index < 0 {
		cells, _ := split(line, separatorOf(line))
		return len(cells) < 2 || !slices.ContainsFunc(cells, longNumber.MatchString)
	}
	cells, _ := split(line, r.separator)
	return r.index == 0 || r.index >= len(cells) || !looksLikeID(cells[r.index])
}

// splitLines takes LF, CRLF and a lone CR.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	i := bytes.IndexAny(data, "\r\n")
	if i < 0 || data[i] == '\n' || i+1 == len(data) || data[i+1] == '\n' {
		return bufio.ScanLines(data, atEOF)
	}
	return i + 1, data[:i], nil
}

func (r *reader) line(line string) error {
	if decoration.MatchString(strings.TrimSpace(line)) || r.isComment(line) {
		return nil
	}
	if r.index < 0 {
		r.separator = separatorOf(line)
	}
	cells, err := split(line, r.separator)
	if err != nil {
		return err
	}
	if r.index < 0 {
		return r.preamble(cells)
	}
	if r.header != nil && slices.Equal(cells, r.header) { // two exports, one after the other
		return nil
	}
	// An unquoted separator, as in 1,541,815, would shift the cells. Only the first is safe from one before it.
	if r.index >= len(cells) || slices.ContainsFunc(cells[min(r.width, len(cells)):], func(cell string) bool { return cell != "" || r.index > 0 }) {
		return fmt.Errorf("it has %d cells, and the first row has %d", len(cells), r.width)
	}
	return r.found(cells[r.index])
}

// preamble reads a line before the column is known: a title, a header, or the first row.
func (r *reader) preamble(cells []string) error {
	r.width = len(cells)
	if at := slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(cell, cmp.Or(r.column, "id")) }); at >= 0 && !numberLike.MatchString(cells[at]) {
		r.index, r.header = at, cells
		return nil
	}
	filled := slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" })
	at, err := strconv.Atoi(r.column)
	switch isRow := slices.ContainsFunc(cells, looksLikeID); {
	case err == nil && at >= 1 && at <= len(cells) && looksLikeID(cells[at-1]):
		r.index = at - 1
	case !isRow && slices.ContainsFunc(cells, longNumber.MatchString):
		return errors.New("it seems to have an ID, with other text in the same cell")
	case !isRow:
		r.header = cells
		return nil
	case r.column != "":
		return fmt.Errorf("there is no column %q with IDs: the header has %q", r.column, r.header)
	case len(filled) > 1:
		return fmt.Errorf("there are %d columns, and none is named id: choose one with --column, by its name or number (the header has %q)", len(filled), r.header)
	default:
		r.index = slices.Index(cells, filled[0])
	}
	return r.found(cells[r.index])
}

var idLike = regexp.MustCompile(`^(?:[-+]?\d[\w.,+-]*|[\da-fA-F-]{24,36})$`)

func looksLikeID(cell string) bool { return idLike.MatchString(cell) && !isoDate.MatchString(cell) }

var (
	isoDate    = regexp.MustCompile(`^\d{4}-\d\d-\d\d(?:$|T)`)
	quotedText = regexp.MustCompile(`"[^"]*"`)
	// A spreadsheet in some locales writes a rounded ID as 1,54182E+18.
	decimalComma = regexp.MustCompile(`^\d,\d+[eE]\+\d+$`)
)

func separatorOf(line string) rune {
	bare := quotedText.ReplaceAllString(line, "")
	for _, separator := range "\t|;" {
		if strings.ContainsRune(bare, separator) {
			return separator
		}
	}
	return ','
}

func split(line string, separator rune) ([]string, error) {
	cells := strings.Split(line, string(separator))
	if decimalComma.MatchString(line) {
		cells = []string{line}
	} else if strings.Contains(line, `"`) && separator != '|' {
		reader := csv.NewReader(strings.NewReader(strings.TrimRight(line, " ")))
		reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, true, separator != '\t'
		var err error
		if cells, err = reader.Read(); err != nil {
			return nil, err
		}
	}
	for i, cell := range cells {
		// ="1" and '1 are how people keep a spreadsheet from rounding.
		cells[i] = strings.TrimSpace(strings.Trim(strings.TrimPrefix(strings.TrimSpace(cell), "="), "\"'`\ufeff"))
	}
	return cells, nil
}
