package rowcopy

import (
	"context"
	"database/sql"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/sqltype"
)

// A Sum stands for some rows, whatever their order.
type Sum struct {
	Rows int64
	Hash string
}

// Sums are those of a table, by the labels of its rows.
type Sums struct {
	ByGroup   map[int]Sum
	HighestID sqltype.NullID
}

func (s *Sums) note(id sqltype.NullID) {
	if id.Valid && (!s.HighestID.Valid || id.ID > s.HighestID.ID) {
		s.HighestID = id
	}
}

// Checksum returns an SQL aggregate that hashes some columns, which may be none. SQLite has no function for it, and gets "".
func Checksum(d db.Dialect, columns []Column) string {
	var parts []string
	for _, c := range columns {
		if c.hash != "" {
			parts = append(parts, fmt.Sprintf(c.hash, d.Quote(c.Name)))
		}
	}
	switch {
	case parts == nil:
		return "0"
	case d == db.MySQL:
		return "SUM(CRC32(CONCAT_WS(',', " + strings.Join(parts, ", ") + ")))"
	case d == db.Postgres:
		return "SUM(('x' || left(md5(convert_to(ROW(" + strings.Join(parts, ", ") + ")::text, 'UTF8')), 12))::bit(48)::bigint)"
	}
	return ""
}

// Sum counts the rows that meet a condition, and hashes some of their columns, which may be none.
func (t *Table) Sum(ctx context.Context, q db.Querier, labels Labels, columns []Column, condition string) (Sums, error) {
	hash := Checksum(t.Dialect, columns)
	if hash == "" {
		return t.sumHere(ctx, q, labels, columns, condition)
	}
	sums := Sums{ByGroup: map[int]Sum{}}
	groupSQL, idSQL := labels.orDefaults()
	err := db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		group, id, err := parseLabels(cells[0], cells[1])
		if err != nil {
			return err
		}
		rows, err := strconv.ParseInt(string(cells[2]), 10, 64)
		sums.ByGroup[group] = Sum{rows, string(cells[3])}
		sums.note(id)
		return err
	}, fmt.Sprintf("SELECT %s, MAX(%s), COUNT(*), %s FROM %s WHERE %s GROUP BY 1", groupSQL, idSQL, hash, t.quoted(), condition))
	return sums, err
}

// sumHere hashes the rows in this process.
func (t *Table) sumHere(ctx context.Context, q db.Querier, labels Labels, columns []Column, condition string) (Sums, error) {
	sums, totals := Sums{ByGroup: map[int]Sum{}}, map[int]uint64{}
	groupSQL, idSQL := labels.orDefaults()
	err := db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		group, id, err := parseLabels(cells[0], cells[1])
		hash := fnv.New64a()
		for _, cell := range cells[2:] {
			fmt.Fprintf(hash, "%s,", cell)
		}
		totals[group] += hash.Sum64()
		sums.ByGroup[group] = Sum{sums.ByGroup[group].Rows + 1, strconv.FormatUint(totals[group], 16)}
		sums.note(id)
		return err
	}, fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %s", groupSQL, idSQL, selectList(t.Dialect, columns), t.quoted(), condition))
	return sums, err
}
