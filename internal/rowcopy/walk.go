package rowcopy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// A Walk goes along an index in short statements, so that none holds a snapshot or a lock for long. It works on any connection,
// whatever its settings.
type Walk struct {
	Dialect db.Dialect
	Table   string
	// Columns are the index's, or its first few.
	Columns []schema.Column
	// Size is how many rows one statement reads.
	Size int
}

// keys returns the SQL by which the columns are sorted and compared, which has to agree.
func (w Walk) keys() (keys []string) {
	for _, c := range w.Columns {
		key := w.Dialect.Quote(c.Name)
		if w.Dialect == db.SQLite && c.Collation != "" {
			key += " COLLATE " + c.Collation
		} else if kind := c.Kind(); w.Dialect == db.MySQL && (kind == "enum" || kind == "set") { // which sort by their numbers
			key = "CONCAT(" + key + ")"
		}
		keys = append(keys, key)
	}
	return keys
}

// notNull returns the condition that no column is NULL.
func (w Walk) notNull() string {
	terms := make([]string, len(w.Columns))
	for i, c := range w.Columns {
		terms[i] = w.Dialect.Quote(c.Name) + " IS NOT NULL"
	}
	return strings.Join(terms, " AND ")
}

// Values calls visit with each chunk of the rows that meet a condition and have no NULL in the columns. A row has the value of
// the SQL in label, and then the columns' literals. Rows that repeat the last values of a chunk are passed over.
func (w Walk) Values(ctx context.Context, q db.Querier, label, condition string, visit func(rows [][]string) error) error {
	keys := w.keys()
	for after := w.notNull(); ; {
		found, err := db.Texts(ctx, q, fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s AND %s ORDER BY %s LIMIT %d",
			label, literals(w.Dialect, w.Columns), w.Dialect.QuoteTable(w.Table), condition, after, strings.Join(keys, ", "), w.Size))
		if err != nil || found == nil {
			return err
		}
		after = w.notNull() + " AND " + beyond(keys, found[len(found)-1][1:])
		if err := visit(found); err != nil || len(found) < w.Size {
			return err
		}
	}
}

// Counts returns the values that the columns have among the rows that meet a condition, but for those with a NULL. Each comes
// as its number of rows, and then the columns' literals.
func (w Walk) Counts(ctx context.Context, q db.Querier, condition string) ([][]string, error) {
	names := make([]string, len(w.Columns))
	for i, c := range w.Columns {
		names[i] = c.Name
	}
	return db.Texts(ctx, q, fmt.Sprintf("SELECT COUNT(*), %s FROM %s WHERE %s AND %s GROUP BY %s%s",
		literals(w.Dialect, w.Columns), w.Dialect.QuoteTable(w.Table), condition, w.notNull(), w.Dialect.QuoteAll("", names), db.NoLimit))
}

// Ranges calls visit with conditions on the first column, of which every row meets exactly one. The last is that it is NULL.
func (w Walk) Ranges(ctx context.Context, q db.Querier, visit func(condition string) error) error {
	w.Columns = w.Columns[:1]
	column, key := w.Dialect.Quote(w.Columns[0].Name), w.keys()[0]
	for after := w.notNull(); ; {
		// The rows that are passed over need no literals.
		found, err := db.Texts(ctx, q, fmt.Sprintf("SELECT %s FROM (SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT 1 OFFSET %d) picked LIMIT 1",
			literals(w.Dialect, w.Columns), column, w.Dialect.QuoteTable(w.Table), after, key, w.Size-1))
		if err != nil {
			return err
		} else if found == nil {
			return errors.Join(visit(after), visit(column+" IS NULL"))
		}
		if err := visit(after + " AND " + key + " <= " + found[0][0]); err != nil {
			return err
		}
		after = beyond([]string{key}, found[0])
	}
}

// beyond returns the condition that some columns come after some values, in a form for which every database uses the index.
func beyond(keys, literals []string) string {
	if len(keys) == 1 {
		return keys[0] + " > " + literals[0]
	}
	return fmt.Sprintf("%s >= %s AND (%[1]s > %[2]s OR %s)", keys[0], literals[0], beyond(keys[1:], literals[1:]))
}
