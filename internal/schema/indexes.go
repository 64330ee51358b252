package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// An Index is one of a table's.
type Index struct {
	Name string
	// Columns has other text than a column's name for an expression or a prefix.
	Columns []string
	// Collations has one for each column on SQLite. On PostgreSQL it has "" unless the index has another than the column.
	Collations []string
	Primary    bool
	Unique     bool
	// Partial is true if it leaves rows out, and Deferred if it can be checked at the commit.
	Partial, Deferred bool
	// NullsCollide is true of PostgreSQL's NULLS NOT DISTINCT.
	NullsCollide bool
	// Condition is that of a partial index, if it is one by a WHERE.
	Condition string
	// Parts has one entry for each of the Columns.
	Parts []Part
	// Written is the name as a statement on PostgreSQL has to write it.
	Written string

	// exclusion is true of PostgreSQL's EXCLUDE constraints, and invalid of its indexes that are not fully built.
	exclusion, invalid bool
	unordered          bool
	// reads has the columns in its definition, once ReadExpressions has looked.
	reads []string
}

// A Part is one column or expression of an index.
type Part struct {
	Column string // "" for an expression
	Prefix int    // how many characters MySQL indexes, if not all
}

// addPart adds a part to the index of this name, and the index to the list if it is new. Label stands for an expression.
func addPart(indexes []Index, index Index, part Part, label, collation string) []Index {
	at := slices.IndexFunc(indexes, func(known Index) bool { return known.Name == index.Name })
	if at < 0 {
		at, indexes = len(indexes), append(indexes, index)
	}
	if part.Prefix > 0 {
		label = fmt.Sprintf("%s(%d)", part.Column, part.Prefix)
	} else if part.Column != "" {
		label = part.Column
	}
	i := &indexes[at]
	i.Parts, i.Columns, i.Collations = append(i.Parts, part), append(i.Columns, label), append(i.Collations, collation)
	return indexes
}

const anExpression = "an expression"

// Indexes returns those of a table that keep an order or are unique, by name.
func Indexes(ctx context.Context, q db.Querier, d db.Dialect, table string) ([]Index, error) {
	found, err := readers[d].indexes(ctx, HandleOf(q, d, table))
	if d != db.MySQL { // which has sorted them by its own collation
		slices.SortFunc(found, func(a, b Index) int { return strings.Compare(a.Name, b.Name) })
	}
	return found, err
}

// Uses returns the columns that it has, whole or in part, and those that ReadExpressions has found.
func (i Index) Uses() []string {
	names := slices.Concat(i.Columns, i.reads)
	for _, part := range i.Parts {
		if part.Prefix > 0 {
			names = append(names, part.Column)
		}
	}
	return names
}

// ReadExpressions finds the columns that the expressions of a table's unique indexes use.
func (t *Table) ReadExpressions(ctx context.Context, q db.Querier, d db.Dialect, table string) error {
	for at := range t.Indexes {
		index := &t.Indexes[at]
		if !index.Unique || !slices.Contains(index.Parts, Part{}) {
			continue
		}
		lines, err := Definition(ctx, q, d, table)
		if err != nil {
			return err
		}
		for _, line := range lines {
			inList, isOwn := false, false
			tokens := sqlparse.Tokens(d, line)
			for i, token := range tokens {
				inList = inList || token.Is("(")
				switch {
				case !token.IsName():
				case i > 0 && (tokens[i-1].Is("index") || tokens[i-1].Is("key")):
					isOwn = strings.EqualFold(token.Spelling(line), index.Name)
				case isOwn && inList && t.Column(token.Spelling(line)) != nil:
					index.reads = append(index.reads, token.Spelling(line))
				}
				if token.Is("where") {
					break
				}
			}
		}
	}
	return nil
}

// NullColumns returns the columns of a condition such as "deleted_at IS NULL", of which AND may join several. It is false for
// a partial index of any other kind.
func (i Index) NullColumns(d db.Dialect) (names []string, ok bool) {
	if !i.Partial {
		return nil, true
	}
	if i.invalid {
		return nil, false
	}
	tokens := slices.DeleteFunc(sqlparse.Tokens(d, i.Condition), func(t sqlparse.Token) bool { return t.Is("(") || t.Is(")") || t.Is("and") })
	for test := range slices.Chunk(tokens, 3) {
		if len(test) < 3 || !test[0].IsName() || !test[1].Is("is") || !test[2].Is("null") {
			return nil, false
		}
		names = append(names, test[0].Spelling(i.Condition))
	}
	return names, names != nil
}
