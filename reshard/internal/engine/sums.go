package engine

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

// A Sum stands for the rows of one slot, whatever their order.
type Sum struct {
	Rows int64
	Hash string
}

// Sums are those of a table.
type Sums struct {
	// BySlot may have NoSlot.
	BySlot map[int]Sum
	// Stray is the highest ID that is not in its row's slot.
	Stray sqltype.NullID
}

func (s *Sums) note(stray sqltype.NullID) {
	if stray.Valid && (!s.Stray.Valid || stray.ID > s.Stray.ID) {
		s.Stray = stray
	}
}

// Sum counts the rows that meet a condition, and hashes some of their columns, which may be none.
func (l Link) Sum(ctx context.Context, t *Table, columns []Column, condition string) (Sums, error) {
	d, sums := l.Dialect, Sums{BySlot: map[int]Sum{}}
	var parts []string
	for _, c := range columns {
		if c.hash != "" {
			parts = append(parts, fmt.Sprintf(c.hash, d.Quote(c.Name)))
		}
	}
	hash := "0"
	switch {
	case parts == nil:
	case d == db.MySQL:
		hash = "SUM(CRC32(CONCAT_WS(',', " + strings.Join(parts, ", ") + ")))"
	case d == db.Postgres:
		hash = "SUM(('x' || left(md5(convert_to(ROW(" + strings.Join(parts, ", ") + ")::text, 'UTF8')), 12))::bit(48)::bigint)"
	default:
		return l.sumHere(ctx, t, columns, condition)
	}
	query := fmt.Sprintf("SELECT %s, MAX(%s), COUNT(*), %s FROM %s WHERE %s GROUP BY 1", t.slotSQL(d), t.straySQL(d), hash, d.Quote(t.Name), condition)
	err := l.scan(ctx, query, func(cells []sql.RawBytes) error {
		slot, stray, err := parsePlace(cells[0], cells[1])
		if err != nil {
			return err
		}
		rows, err := strconv.ParseInt(string(cells[2]), 10, 64)
		sums.BySlot[slot] = Sum{rows, string(cells[3])}
		sums.note(stray)
		return err
	})
	return sums, err
}

// sumHere hashes the rows in this process, for SQLite, which has no function for it.
func (l Link) sumHere(ctx context.Context, t *Table, columns []Column, condition string) (Sums, error) {
	d, sums, totals := l.Dialect, Sums{BySlot: map[int]Sum{}}, map[int]uint64{}
	query := fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %s", t.slotSQL(d), t.straySQL(d), selectList(d, columns), d.Quote(t.Name), condition)
	err := l.scan(ctx, query, func(cells []sql.RawBytes) error {
		slot, stray, err := parsePlace(cells[0], cells[1])
		hash := fnv.New64a()
		for _, cell := range cells[2:] {
			fmt.Fprintf(hash, "%s,", cell)
		}
		totals[slot] += hash.Sum64()
		sums.BySlot[slot] = Sum{sums.BySlot[slot].Rows + 1, strconv.FormatUint(totals[slot], 16)}
		sums.note(stray)
		return err
	})
	return sums, err
}
