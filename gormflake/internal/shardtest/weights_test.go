package shardtest

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type Word struct {
	ID   sqltype.ID `gormflake:"shard"`
	Text *string    `gorm:"type:longtext"`
}

// words are a table on four MySQL shards, and the same rows in one database.
type words struct {
	*cluster
	whole *sql.DB
	count int
}

func newWords(t *testing.T) *words {
	testdb.NoStandIn(t)
	// The limit refuses any long answer that does not stream.
	w := &words{cluster: databases(t, testdb.MySQL, setup{}), whole: testdb.MySQL.New(t).Open(t)}
	must.OK(t, w.open(setup{options: []gormflake.Option{gormflake.WithMergeLimit(200)}}, w.shards...))
	must.OK(t, w.db.AutoMigrate(&Word{}))
	testdb.Exec(t, w.whole, "CREATE TABLE words (id BIGINT PRIMARY KEY, text LONGTEXT)")
	return w
}

func (w *words) add(texts ...*string) {
	var rows []Word
	var args []any
	for _, text := range texts {
		w.count++
		rows, args = append(rows, Word{base + sqltype.ID(w.count), text}), append(args, base+sqltype.ID(w.count), text)
	}
	must.OK(w, w.db.Create(&rows).Error)
	must.Get(w.whole.Exec("INSERT INTO words VALUES (?, ?)"+strings.Repeat(", (?, ?)", len(texts)-1), args...))(w)
}

func (w *words) alter(column string) {
	for _, pool := range append(slices.Clone(w.direct), w.whole) {
		testdb.Exec(w, pool, "ALTER TABLE words MODIFY text "+column)
	}
}

// agree compares the IDs that a query gives with one database's, and returns whether a database had to rank its text.
func (w *words) agree(query string) (ranked bool) {
	w.Helper()
	w.taps[0].take()
	var got []sqltype.ID
	must.OK(w, w.all().Raw(query).Scan(&got).Error)
	want := testdb.Column[sqltype.ID](w, w.whole, query)
	must.True(w, slices.Equal(got, want), "%s gives\n%v, and one database\n%v", query, got, want)
	return slices.ContainsFunc(w.taps[0].take(), func(sent string) bool { return strings.Contains(sent, "DENSE_RANK") })
}

func TestTextIsSortedByItsWeights(t *testing.T) {
	t.Parallel()
	w := newWords(t)
	texts := []*string{nil, nil}
	for _, text := range strings.Split("|a|A|á|Á|a |a\t|a\x00|a\u0301|\u200b|ab|áa|ss|ß|st|ch|cz|h|ll|lz|ﬃ|ffi|ﷺﷺ|ああ|あア|アあ|亜|中|阿|😀|10|9", "|") {
		texts = append(texts, &text)
	}
	w.add(texts...)

	const byText = "SELECT id FROM words ORDER BY text, id"
	for _, query := range []string{
		byText, "SELECT id FROM words ORDER BY text DESC, id LIMIT 30 OFFSET 3",
		"SELECT id FROM words ORDER BY CHAR_LENGTH(text), UPPER(text) DESC, text COLLATE utf8mb4_0900_bin, id",
		"SELECT id FROM words ORDER BY text COLLATE utf8mb4_0900_as_ci, id", "SELECT id FROM words ORDER BY text COLLATE utf8mb4_0900_as_cs DESC, id",
		"SELECT id FROM words ORDER BY text COLLATE utf8mb4_ja_0900_as_cs_ks, id", "SELECT id FROM words ORDER BY text COLLATE utf8mb4_zh_0900_as_cs, id",
		"SELECT SQL_BUFFER_RESULT id FROM words ORDER BY LEFT(text, 2) COLLATE utf8mb4_cs_0900_as_cs, id",
		"WITH w AS (SELECT * FROM words) SELECT a.id FROM w a JOIN words b ON b.id = a.id ORDER BY b.text, a.id",
	} {
		must.Equal(t, w.agree(query), false)
	}
	for _, query := range []string{
		"SELECT id FROM words ORDER BY text COLLATE utf8mb4_bin, id", "SELECT id FROM words ORDER BY text, text COLLATE utf8mb4_general_ci DESC, id",
		"SELECT id FROM words GROUP BY id ORDER BY MAX(text), id", "SELECT id FROM words ORDER BY MAX(text) OVER (PARTITION BY id), id",
	} {
		must.Equal(t, w.agree(query), true)
	}

	// The router has learnt the column's collation, which then changes.
	w.alter("LONGTEXT COLLATE utf8mb4_bin")
	must.Equal(t, w.agree(byText), true)
	must.Equal(t, w.agree(byText), true)
	w.alter("CHAR(4) COLLATE utf8mb4_0900_as_cs")
	must.Equal(t, w.agree("SELECT id FROM words ORDER BY text DESC, id"), false)
	w.alter("LONGTEXT")
	w.agree("SELECT id FROM words ORDER BY text DESC, id")

	// These begin alike for longer than max_sort_length, and are more than may be held.
	texts = nil
	for i := range 1200 {
		text := fmt.Sprint(strings.Repeat("x", i%10/9*1100), i*7%1200)
		texts = append(texts, &text)
	}
	w.add(texts...)
	must.Equal(t, w.agree("SELECT id FROM words ORDER BY text, id DESC"), false)
	must.Equal(t, w.agree("SELECT id FROM words WHERE LENGTH(text) > 1000 GROUP BY id ORDER BY MAX(text), id"), true)
}

func TestATextWithNoWeightIsNeverMisplaced(t *testing.T) {
	testdb.Soak(t)
	w := newWords(t)
	packet := testdb.Value[int](t, w.whole, "SELECT @@max_allowed_packet")
	a, b, long := "a", "z", strings.Repeat("m", packet/8)
	w.add(&b, &long, &a)
	// The hint lets the server sort so long a text at all.
	query := fmt.Sprintf("SELECT /*+ SET_VAR(sort_buffer_size = %d) */ id FROM words ORDER BY text, id", 2*packet)
	must.Be(t, w.all().Raw(query).Scan(new([]sqltype.ID)).Error, gormflake.ErrCannotMerge, "longer than")

	// Once rows have been given out, the query cannot be sent again.
	w.add(slices.Repeat([]*string{&a}, 1200)...)
	must.Be(t, w.all().Raw(query+" DESC").Scan(new([]sqltype.ID)).Error, gormflake.ErrCannotMerge, "max_allowed_packet")
}
