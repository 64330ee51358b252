package sqlparse

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// A CreateTable is the result of MySQL's SHOW CREATE TABLE.
type CreateTable struct {
	text string
	// Items are the columns, indexes and constraints.
	Items []Run
	// Options is what follows them. Partitioning in a versioned comment is included.
	Options Run
}

// ParseCreateTable splits a CREATE TABLE statement.
func ParseCreateTable(text string) *CreateTable {
	d, tokens := &CreateTable{text: text}, Tokens(db.MySQL, text)
	open := tokens.Index("(")
	items, rest := tokens[open+1:].List()
	d.Items = slices.DeleteFunc(items, func(item Run) bool { return len(item) == 0 })
	if len(rest) > 0 {
		d.Options = Tokens(db.MySQL, strings.ReplaceAll(text[rest[0].Start:], "/*!", " "))
	}
	return d
}

// String returns the whole statement.
func (d *CreateTable) String() string { return d.text }

// Text returns an item as it is written, with the comments inside and after it.
func (d *CreateTable) Text(item Run) string {
	end := item[len(item)-1].End
	end += len(trailingComments.FindString(d.text[end:]))
	return d.text[item[0].Start:end]
}

// MySQL writes INVISIBLE and SRID as versioned comments.
var trailingComments = regexp.MustCompile(`^(?s:[ ]*/\*.*?\*/)*`)

// Column returns a column's item, or nil.
func (d *CreateTable) Column(name string) Run { return d.find(name, 0) }

// Constraint returns a named constraint's item, or nil.
func (d *CreateTable) Constraint(name string) Run { return d.find(name, 1) }

func (d *CreateTable) find(name string, at int) Run {
	for _, item := range d.Items {
		if item.At(at).Kind == QuotedToken && item[at].Value == strings.ToLower(name) && (at == 0 || item[0].Is("constraint") && item.At(2).Is("foreign")) {
			return item
		}
	}
	return nil
}

// Retype returns a column's definition with another type, or the same if newType is "", and without
// AUTO_INCREMENT if asked. MODIFY drops whatever it is not told again, so the rest stays to the letter.
func (d *CreateTable) Retype(column Run, newType string, dropCounter bool) string {
	text, base := d.Text(column), column[0].Start
	if i := column.Index("auto_increment"); dropCounter && i > 0 {
		text = text[:column[i].Start-base-1] + text[column[i].End-base:]
	}
	if newType == "" || len(column) < 2 {
		return text
	}
	end := column[1].End
	if i := column.Index(")"); column.At(2).Is("(") && i > 0 {
		end = column[i].End
	}
	return text[:column[1].Start-base] + newType + text[end-base:]
}

// HasCounter reports whether a column has AUTO_INCREMENT.
func (d *CreateTable) HasCounter() bool {
	return slices.ContainsFunc(d.Items, func(item Run) bool { return item.Has("auto_increment") })
}

// Counter returns the table's next AUTO_INCREMENT value. information_schema can be a day behind.
func (d *CreateTable) Counter() uint64 {
	for i, t := range d.Options {
		if t.Is("auto_increment") {
			counter, _ := strconv.ParseUint(d.Options.At(i+2).Value, 10, 64)
			return counter
		}
	}
	return 1
}
