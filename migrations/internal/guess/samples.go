package guess

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
)

// These bound what a plan reads in order to guess, however large the tables are.
const (
	sampleRows   = 200 // read from each table
	sampleValues = 16  // of each column, are looked up
	maxParents   = 4   // keys, in which they are looked up
	lookupBatch  = 500 // values in one query; with far more, a server may read the whole index instead
)

// A sample is what the newest rows of a table have in one column. Zero and negative numbers are left out, since
// they stand for "none".
type sample struct {
	values  []uint64 // distinct
	highest uint64
	// text is true if a value is not a whole number.
	text bool
}

func (s *sample) add(cell string) {
	whole, fraction, _ := strings.Cut(cell, ".")
	n, err := strconv.ParseUint(whole, 10, 64)
	switch {
	case cell == "" || strings.HasPrefix(cell, "-"):
	case err != nil || strings.Trim(fraction, "0") != "":
		s.text = true
	case n > 0:
		s.highest = max(s.highest, n)
		if len(s.values) < sampleValues && !slices.Contains(s.values, n) {
			s.values = append(s.values, n)
		}
	}
}

// Evidence is what has been read of the tables' rows. It goes by names, so that it fits a later reading of the schema.
type Evidence struct {
	samples map[columnName]sample
	// stored has, for each key, those of the values looked up in it that it has.
	stored map[columnName]map[uint64]bool
	// highest has each key's highest ID when the samples were taken.
	highest map[columnName]uint64
}

type columnName struct {
	table  schema.Name
	column string
}

func nameOf(c *schema.Column) columnName { return columnName{c.Table.Name, c.Name} }

// Gather samples the columns that may hold a key, and looks their values up in the likely keys. It takes each key's highest ID.
func Gather(ctx context.Context, q db.Querier, f Facts, highest map[*schema.Column]uint64) (Evidence, error) {
	e := Evidence{map[columnName]sample{}, map[columnName]map[uint64]bool{}, map[columnName]uint64{}}
	for _, key := range f.Keys {
		e.highest[nameOf(key)] = highest[key]
	}
	g := newGuesser(f, e)
	for _, t := range f.Tables {
		if err := e.sample(ctx, q, t, g.candidatesOf(t)); err != nil {
			return e, err
		}
	}
	for key, values := range g.lookups() {
		if err := e.lookUp(ctx, q, key, values); err != nil {
			return e, err
		}
	}
	return e, nil
}

func (e Evidence) sample(ctx context.Context, q db.Querier, t *schema.Table, columns []*schema.Column) error {
	if len(columns) == 0 {
		return nil
	}
	names, samples := make([]string, len(columns)), make([]sample, len(columns))
	for i, c := range columns {
		names[i] = db.MySQL.Quote(c.Name)
	}
	// The newest rows refer to the newest parents, which tell one key from another best. Only an order that the
	// primary key gives without a sort is bounded.
	order := ""
	if primary := t.Primary(); primary != nil && t.ColumnsOf(*primary)[0] != nil && t.ColumnsOf(*primary)[0].IsInteger() {
		order = " FORCE INDEX (PRIMARY) ORDER BY " + db.MySQL.Quote(primary.Parts[0].Column) + " DESC"
	}
	err := db.EachText(ctx, q, func(row []string) {
		for i, cell := range row {
			samples[i].add(cell)
		}
	}, fmt.Sprintf("SELECT %s FROM %s%s LIMIT %d", strings.Join(names, ", "), t.SQL(), order, sampleRows))
	// A table that the server will not read, as when it is locked or closed to the account, does not stop a step.
	// Its columns are judged by their names and indexes.
	if err != nil && db.MySQLNumber(err) == 0 {
		return fmt.Errorf("sampling %s: %w", t.SQL(), err)
	}
	for i, c := range columns {
		e.samples[nameOf(c)] = samples[i]
	}
	return nil
}

func (e Evidence) lookUp(ctx context.Context, q db.Querier, key *schema.Column, values []uint64) error {
	stored := map[uint64]bool{}
	e.stored[nameOf(key)] = stored
	// A lookup in a column that leads no index would read the whole table.
	if !slices.ContainsFunc(key.Table.Indexes, func(index schema.Index) bool { return key.Table.ColumnsOf(index)[0] == key }) {
		return nil
	}
	slices.Sort(values)
	for batch := range slices.Chunk(slices.Compact(values), lookupBatch) {
		list := make([]string, len(batch))
		for i, value := range batch {
			list[i] = strconv.FormatUint(value, 10)
		}
		err := db.EachText(ctx, q, func(row []string) {
			id, _ := strconv.ParseUint(row[0], 10, 64) // it is one of those asked for
			stored[id] = true
		}, fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IN (%[3]s) LIMIT %[4]d", db.MySQL.Quote(key.Name), key.Table.SQL(), strings.Join(list, ", "), sampleRows+lookupBatch))
		if err != nil {
			return fmt.Errorf("looking up IDs in %s: %w", key.Table.SQL(), err)
		}
	}
	return nil
}
