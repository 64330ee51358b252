package migrations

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

// Evidence is what has been read of the tables' rows. It goes by names, so that a later survey can use it.
type evidence struct {
	samples map[columnName]sample
	// stored has, for each key, those of the values looked up in it that it has.
	stored map[columnName]map[uint64]bool
	// highest has each key's highest ID when the samples were taken.
	highest map[columnName]uint64
}

// gatherEvidence samples the columns that may hold a key, and looks their values up in the likely keys.
func (r surveyor) gatherEvidence(ctx context.Context) error {
	v := r.survey
	if r.earlier != nil {
		v.evidence = r.earlier.evidence // other rows might lead to other guesses than those that were confirmed
		return nil
	}
	v.evidence = evidence{map[columnName]sample{}, map[columnName]map[uint64]bool{}, map[columnName]uint64{}}
	for _, k := range v.keys {
		v.evidence.highest[nameOf(k.Column)] = k.highest
	}
	g := newGuesser(v)
	for _, t := range v.tables {
		if err := r.sample(ctx, t, g.candidatesOf(t)); err != nil {
			return err
		}
	}
	for key, values := range g.lookups() {
		if err := r.lookUp(ctx, key, values); err != nil {
			return err
		}
	}
	return nil
}

func (r surveyor) sample(ctx context.Context, t *schema.Table, columns []*schema.Column) error {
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
	err := db.EachText(ctx, r.conn, func(row []string) {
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
		r.survey.evidence.samples[nameOf(c)] = samples[i]
	}
	return nil
}

func (r surveyor) lookUp(ctx context.Context, key *schema.Column, values []uint64) error {
	stored := map[uint64]bool{}
	r.survey.evidence.stored[nameOf(key)] = stored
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
		err := db.EachText(ctx, r.conn, func(row []string) {
			id, _ := strconv.ParseUint(row[0], 10, 64) // it is one of those asked for
			stored[id] = true
		}, fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IN (%[3]s) LIMIT %[4]d", db.MySQL.Quote(key.Name), key.Table.SQL(), strings.Join(list, ", "), sampleRows+lookupBatch))
		if err != nil {
			return fmt.Errorf("looking up IDs in %s: %w", key.Table.SQL(), err)
		}
	}
	return nil
}
