package engine

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// KeysAtOnce is how many keys one statement names.
const KeysAtOnce = 500

// A Page is some entries of the log. Their numbers say nothing of the order in which they were committed.
type Page struct {
	Numbers []string
	// Keys has each key once, by the number of its table.
	Keys map[int][]Key
}

// ReadLog returns up to limit entries whose number is above after.
func (l Link) ReadLog(ctx context.Context, s *Schema, after string, limit int) (Page, error) {
	page, seen := Page{Keys: map[int][]Key{}}, map[string]bool{}
	query := fmt.Sprintf("SELECT seq, tbl, %s FROM %s WHERE seq > %s ORDER BY seq LIMIT %d", selectList(l.Dialect, s.logColumns), LogTable, after, limit)
	err := l.scan(ctx, query, func(cells []sql.RawBytes) error {
		number, err := strconv.Atoi(string(cells[1]))
		if err != nil || number < 0 || number >= len(s.Tables) {
			return fmt.Errorf("%s has an entry for the unknown table %s", LogTable, cells[1])
		}
		t := s.Tables[number]
		values := make([]sql.RawBytes, len(t.logged))
		for i, c := range t.logged {
			values[i] = cells[2+slices.Index(s.logColumns, c)]
		}
		key := keyOf(t.Key, values)
		if identity := fmt.Sprint(number, key); !seen[identity] {
			seen[identity], page.Keys[number] = true, append(page.Keys[number], key)
		}
		page.Numbers = append(page.Numbers, string(cells[0]))
		return nil
	})
	return page, err
}

// TrimLog deletes exactly the entries of a page. An entry with a lower number may have been committed since it was read.
func (l Link) TrimLog(ctx context.Context, page Page) error {
	statement := "DELETE FROM " + LogTable
	if l.Dialect == db.MySQL { // a scan would wait for writers' entries, and lock the gaps against new ones
		statement = "DELETE " + LogTable + " FROM " + LogTable + " FORCE INDEX (PRIMARY)"
	}
	for numbers := range slices.Chunk(page.Numbers, KeysAtOnce) {
		if err := l.Exec(ctx, statement+" WHERE seq IN ("+strings.Join(numbers, ",")+")"); err != nil {
			return err
		}
	}
	return nil
}

// LeaveToLog adds the keys of the rows that meet a condition to the log. INSERT ... SELECT would lock those rows.
func (l Link) LeaveToLog(ctx context.Context, t *Table, condition string) error {
	into, first := t.logInsert(LogTable, l.Dialect == db.MySQL)
	var entries []string
	err := l.scan(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s", selectList(l.Dialect, t.Key), l.Dialect.Quote(t.Name), condition), func(cells []sql.RawBytes) error {
		entries = append(entries, "("+first+", "+strings.Join(keyOf(t.Key, cells), ", ")+")")
		return nil
	})
	for some := range slices.Chunk(entries, KeysAtOnce) {
		if err == nil {
			err = l.Exec(ctx, into+" VALUES "+strings.Join(some, ","))
		}
	}
	return err
}

// Backlog returns how many entries the log has.
func (l Link) Backlog(ctx context.Context) (entries int64, err error) {
	err = l.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+LogTable).Scan(&entries)
	return entries, err
}
