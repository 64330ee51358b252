package rowcopy

import (
	"cmp"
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

// A Log is a table with the keys of the rows that have changed in some other tables, on MySQL or PostgreSQL. The caller's
// triggers write it. It knows those tables by their numbers, which count from 0 in the order in which they were added.
type Log struct {
	Dialect db.Dialect
	Name    string

	tables  []*Table
	columns []Column
	places  [][]int // for each table, where its key's columns are among the log's
}

// Add gives the log a column for each of a table's key. Keys of one type share a column.
func (l *Log) Add(t *Table) {
	var places []int
	for _, c := range t.Key {
		places = append(places, l.place(c, places))
	}
	l.tables, l.places = append(l.tables, t), append(l.places, places)
}

// place returns a column of the log that has another's type and is not taken, and adds one if need be.
func (l *Log) place(c Column, taken []int) int {
	at := 0
	for at < len(l.columns) && (l.columns[at].Declared() != c.Declared() || slices.Contains(taken, at)) {
		at++
	}
	if at == len(l.columns) {
		c.Name = fmt.Sprint("k", at+1)
		l.columns = append(l.columns, c)
	}
	return at
}

// Create returns the statement that makes the log if it is not there.
func (l *Log) Create() string {
	columns := "tbl INT NOT NULL"
	for _, c := range l.columns {
		columns += ", " + c.Name + " " + c.Declared() + " NULL"
	}
	if l.Dialect == db.MySQL {
		return "CREATE TABLE IF NOT EXISTS " + l.Name + " (seq BIGINT UNSIGNED NOT NULL PRIMARY KEY, " + columns + ") ENGINE=InnoDB"
	}
	return "CREATE TABLE IF NOT EXISTS " + l.Name + " (seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, " + columns + ")"
}

// Insert returns the parts of a statement that logs a table's keys: the log's name with its columns, and the values that
// come before a key.
func (l *Log) Insert(number int) (into, first string) {
	columns := "tbl"
	for _, at := range l.places[number] {
		columns += ", " + l.columns[at].Name
	}
	if l.Dialect == db.MySQL { // AUTO_INCREMENT would make writers wait for each other's INSERT ... SELECT
		return l.Name + " (seq, " + columns + ")", fmt.Sprint("UUID_SHORT(), ", number)
	}
	return l.Name + " (" + columns + ")", fmt.Sprint(number)
}

// A Page is some entries of the log. Their numbers say nothing of the order in which they were committed.
type Page struct {
	Numbers []string
	// Keys has each key once, by the number of its table.
	Keys map[int][]Key
}

// Read returns up to limit entries whose number is above after.
func (l *Log) Read(ctx context.Context, q db.Querier, after string, limit int) (Page, error) {
	page, seen := Page{Keys: map[int][]Key{}}, map[string]bool{}
	err := db.EachRow(ctx, q, func(cells []sql.RawBytes) error {
		number, err := strconv.Atoi(string(cells[1]))
		if err != nil || number < 0 || number >= len(l.tables) {
			return fmt.Errorf("%s has an entry for the unknown table %s", l.Name, cells[1])
		}
		var values []sql.RawBytes
		for _, at := range l.places[number] {
			values = append(values, cells[2+at])
		}
		key := keyOf(l.tables[number].logged(), values)
		if identity := fmt.Sprint(number, key); !seen[identity] {
			seen[identity], page.Keys[number] = true, append(page.Keys[number], key)
		}
		page.Numbers = append(page.Numbers, string(cells[0]))
		return nil
	}, fmt.Sprintf("SELECT seq, tbl, %s FROM %s WHERE seq > %s ORDER BY seq LIMIT %d", cmp.Or(selectList(l.Dialect, l.columns), "1"), l.Name, after, limit))
	return page, err
}

// Trim deletes exactly the entries of a page. An entry with a lower number may have been committed since it was read.
func (l *Log) Trim(ctx context.Context, q db.Querier, page Page) error {
	statement := "DELETE FROM " + l.Name
	if l.Dialect == db.MySQL { // a scan would wait for writers' entries, and lock the gaps against new ones
		statement = "DELETE " + l.Name + " FROM " + l.Name + " FORCE INDEX (PRIMARY)"
	}
	for numbers := range slices.Chunk(page.Numbers, KeysAtOnce) {
		if _, err := q.ExecContext(ctx, statement+" WHERE seq IN ("+strings.Join(numbers, ",")+")"); err != nil {
			return err
		}
	}
	return nil
}

// Write logs the keys of a table's rows that meet a condition. INSERT ... SELECT would lock those rows.
func (l *Log) Write(ctx context.Context, q db.Querier, number int, condition string) error {
	into, first := l.Insert(number)
	keys, err := l.tables[number].loggedKeys(ctx, q, condition)
	for some := range slices.Chunk(keys, KeysAtOnce) {
		entries := make([]string, len(some))
		for i, key := range some {
			entries[i] = "(" + first + ", " + strings.Join(key, ", ") + ")"
		}
		if err == nil {
			_, err = q.ExecContext(ctx, "INSERT INTO "+into+" VALUES "+strings.Join(entries, ","))
		}
	}
	return err
}
