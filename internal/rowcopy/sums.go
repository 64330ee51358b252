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
	group, id := labels.orDefaults()
	hash := Checksum(t.Dialect, columns)
	if t.NativeHashes {
		hash = nativeChecksum(columns)
	}
	query := fmt.Sprintf("SELECT %s, MAX(%s), COUNT(*), %s FROM %s WHERE %s GROUP BY 1", group, id, hash, t.quoted(), condition)
	if hash == "" { // each row then comes by itself, and is hashed in this process
		query = fmt.Sprintf("SELECT %s, %s, 1, %s FROM %s WHERE %s", group, id, selectList(t.Dialect, columns), t.quoted(), condition)
	}
	sums, totals := Sums{ByGroup: map[int]Sum{}}, map[int]uint64{}
	err := db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		group, id, err := parseLabels(cells[0], cells[1])
		if err != nil {
			return err
		}
		if id.Valid && (!sums.HighestID.Valid || id.ID > sums.HighestID.ID) {
			sums.HighestID = id
		}
		rows, err := strconv.ParseInt(string(cells[2]), 10, 64)
		sum := Sum{sums.ByGroup[group].Rows + rows, string(cells[3])}
		if hash == "" {
			totals[group] += hashRow(cells[3:])
			sum.Hash = strconv.FormatUint(totals[group], 16)
		}
		sums.ByGroup[group] = sum
		return err
	}, query)
	return sums, err
}

// Sizes returns how many bytes the rows' values have, by the rows' groups.
func (t *Table) Sizes(ctx context.Context, q db.Querier, labels Labels) (map[int]int64, error) {
	size := map[db.Dialect]string{db.MySQL: "LENGTH(%s)", db.Postgres: "pg_column_size(%s)::bigint", db.SQLite: "length(CAST(%s AS BLOB))"}[t.Dialect]
	terms := []string{"0"}
	for _, c := range t.Columns {
		if !c.Virtual {
			terms = append(terms, fmt.Sprintf("COALESCE("+size+", 0)", t.Dialect.Quote(c.Name)))
		}
	}
	group, _ := labels.orDefaults()
	sizes := map[int]int64{}
	err := db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		group, _, err := parseLabels(cells[0], nil)
		if err == nil {
			sizes[group], err = strconv.ParseInt(string(cells[1]), 10, 64)
		}
		return err
	}, fmt.Sprintf("SELECT %s, SUM(%s) FROM %s GROUP BY 1", group, strings.Join(terms, " + "), t.quoted()))
	return sizes, err
}

func hashRow(cells []sql.RawBytes) uint64 {
	hash := fnv.New64a()
	for _, cell := range cells {
		fmt.Fprintf(hash, "%s,", cell)
	}
	return hash.Sum64()
}
