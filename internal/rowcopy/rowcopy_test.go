package rowcopy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

const rowCount = 12

// A pair is a table with awkward values and a key of two columns, and an empty one like it in another database.
type pair struct {
	*testing.T
	server         testdb.Server
	source, target *admin.Conn
	table          *rowcopy.Table
	// show is a query that gives every value exactly, by other means than the package's.
	show string
}

func eachPair(t *testing.T, servers []testdb.Server, test func(pair)) {
	t.Parallel()
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		dialect, types, show := db.SQLite, "x REAL, b BLOB", "hex(word), quote(x), quote(b)"
		words, bytes := []string{"it''s", `a\b`, "NULL", "😀"}, []string{"x'00ff275c'", "x''", "NULL"}
		if server.IsMySQL() {
			dialect, types, show, words[1] = db.MySQL, "x FLOAT, b BLOB", "HEX(word), x * 1e0, b IS NULL, HEX(b)", `a\\b`
		} else if server == testdb.Postgres {
			dialect, types, show, bytes = db.Postgres, "x real, b bytea", "word, float4send(x)::text, b::text", []string{`'\x00ff275c'`, "''", "NULL"}
		}
		open := func() *admin.Conn {
			conn := must.Get(admin.Open(t.Context(), server.New(t).Open(t), dialect, admin.Versions{}))(t)
			t.Cleanup(conn.Close)
			must.OK(t, conn.Exec(t.Context(), "CREATE TABLE things (n INT NOT NULL, word VARCHAR(9) NOT NULL, "+types+
				", twice INT GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY (word, n))"))
			return conn
		}
		p := pair{T: t, server: server, source: open(), target: open(), show: "SELECT n, twice, " + show + " FROM things ORDER BY n"}
		for n := range rowCount {
			x := []string{"1.2345678", "16777217", "0.1e0 + 0.2e0", "NULL", "-3.4e38"}[n%5]
			must.OK(t, p.source.Exec(t.Context(), fmt.Sprintf("INSERT INTO things (n, word, x, b) VALUES (%d, '%s', %s, %s)", n, words[n%4], x, bytes[n%3])))
		}
		p.table = must.Get(rowcopy.Open(t.Context(), p.source, dialect, "things"))(t)
		test(p)
	})
}

func (p pair) shown(conn *admin.Conn) [][]string {
	return must.Get(db.Texts(p.Context(), conn, p.show))(p)
}

// transfer copies the rows that meet a condition, and returns their keys.
func (p pair) transfer(condition string) (keys []rowcopy.Key) {
	var batch rowcopy.Batch
	must.OK(p, p.table.ReadRows(p.Context(), p.source, rowcopy.Labels{}, condition, func(row *rowcopy.Row) error {
		keys = append(keys, row.Key())
		batch.Add(row)
		return nil
	}))
	if keys != nil {
		must.OK(p, batch.Insert(p.Context(), p.target))
	}
	return keys
}

func TestChunksCarryEveryRowOnceAndExactly(t *testing.T) {
	eachPair(t, testdb.Durable, func(p pair) {
		var sizes []int
		var keys []rowcopy.Key
		for after := rowcopy.Key(nil); sizes == nil || after != nil; {
			upTo := must.Get(p.table.KeyAt(p.Context(), p.source, p.table.Between(after, nil), 4))(p)
			chunk := p.transfer(p.table.Between(after, upTo))
			sizes, keys, after = append(sizes, len(chunk)), append(keys, chunk...), upTo
		}
		must.Equal(p, sizes, []int{5, 5, 2})
		must.Equal(p, p.shown(p.target), p.shown(p.source))

		must.OK(p, p.target.Exec(p.Context(), "DELETE FROM things WHERE "+p.table.Matching(keys[1:])))
		must.Equal(p, len(p.shown(p.target)), 1)
	})
}

func TestSumsShowEachChange(t *testing.T) {
	eachPair(t, testdb.Durable, func(p pair) {
		labels := rowcopy.Labels{Group: "n % 2", ID: "CASE WHEN n < 11 THEN n END"}
		sum := func(conn *admin.Conn) rowcopy.Sums {
			return must.Get(p.table.Sum(p.Context(), conn, labels, p.table.Columns, "1 = 1"))(p)
		}
		want := sum(p.source)
		must.Equal(p, []int64{want.ByGroup[0].Rows, want.ByGroup[1].Rows}, []int64{6, 6})
		must.Equal(p, want.HighestID, sqltype.NullID{ID: 10, Valid: true})
		for _, change := range []string{"x = 1.2345679 + 1e-7 WHERE n = 0", "x = 0 WHERE n = 8", "b = NULL WHERE n = 4", "word = 'null' WHERE n = 2"} {
			must.OK(p, p.target.Exec(p.Context(), "DELETE FROM things"))
			p.transfer("1 = 1")
			must.Equal(p, sum(p.target), want)
			must.OK(p, p.target.Exec(p.Context(), "UPDATE things SET "+change))
			got := sum(p.target).ByGroup
			must.True(p, got[0] != want.ByGroup[0] && got[1] == want.ByGroup[1], "%s: got %v, and the source has %v", change, got, want.ByGroup)
		}
	})
}

func TestCopyMendsWhatDiffers(t *testing.T) {
	eachPair(t, testdb.Durable, func(p pair) {
		ctx := p.Context()
		truth := must.Get(p.table.Read(ctx, p.source, rowcopy.Scope{}))(p)
		mend := func(extras rowcopy.Action) (found []rowcopy.Difference, err error) {
			err = p.target.Transact(ctx, func() (err error) {
				found, err = p.table.Copy(ctx, p.target, truth, rowcopy.Always(extras))
				return err
			})
			return found, err
		}
		must.Equal(p, len(must.Get(mend(rowcopy.Refuse))(p)), rowCount)
		must.Equal(p, p.shown(p.target), p.shown(p.source))

		must.OK(p, p.target.Exec(ctx, "DELETE FROM things WHERE n = 1", "UPDATE things SET x = 7 WHERE n = 2", "INSERT INTO things (n, word) VALUES (99, 'extra')"))
		damaged := p.shown(p.target)
		must.Be(p, must.Err(mend(rowcopy.Refuse)), rowcopy.ErrExtraRows)
		must.Equal(p, p.shown(p.target), damaged)
		must.Equal(p, len(must.Get(mend(rowcopy.Keep))(p)), 2)
		must.Equal(p, p.shown(p.target), append(p.shown(p.source), damaged[len(damaged)-1]))
		must.Equal(p, len(must.Get(mend(rowcopy.Delete))(p)), 1)
		must.Equal(p, p.shown(p.target), p.shown(p.source))

		must.OK(p, p.source.Exec(ctx, "CREATE TABLE heap (n INT)"))
		must.Be(p, must.Err(rowcopy.Open(ctx, p.source, p.table.Dialect, "heap")), db.ErrCannotEnforce, "primary key")
		must.True(p, must.Get(rowcopy.Open(ctx, p.source, p.table.Dialect, "absent"))(p) == nil, "a table that is not there was opened")
	})
}

func TestLogGivesEachKeyOnceAndLosesNoLaterEntry(t *testing.T) {
	eachPair(t, testdb.Remote, func(p pair) {
		ctx, log, byNumber := p.Context(), rowcopy.Log{Dialect: p.table.Dialect, Name: "changes"}, *p.table
		byNumber.Key = byNumber.Named("n")
		log.Add(p.table)
		log.Add(&byNumber)
		must.OK(p, p.source.Exec(ctx, log.Create()))
		for _, number := range []int{0, 0, 1} {
			must.OK(p, log.Write(ctx, p.source, number, "n < 4"))
		}
		page := must.Get(log.Read(ctx, p.source, "0", 100))(p)
		must.Equal(p, []int{len(page.Numbers), len(page.Keys[0])}, []int{12, 4})
		must.Equal(p, slices.Sorted(slices.Values(slices.Concat(p.transfer(p.table.Matching(page.Keys[0]))...))), slices.Sorted(slices.Values(slices.Concat(page.Keys[0]...))))
		must.Equal(p, p.shown(p.target), p.shown(p.source)[:4])

		must.OK(p, log.Write(ctx, p.source, 1, "n = 7"))
		must.OK(p, log.Trim(ctx, p.source, page))
		left := must.Get(log.Read(ctx, p.source, "0", 100))(p).Keys
		must.True(p, len(left) == 1 && len(left[1]) == 1 && strings.Trim(left[1][0][0], "'") == "7", "the log has %v", left)
	})
}

func TestWalksMeetEveryRow(t *testing.T) {
	eachPair(t, testdb.Durable, func(p pair) {
		along := func(size int, names ...string) rowcopy.Walk {
			w := rowcopy.Walk{Dialect: p.table.Dialect, Table: "things", Size: size}
			for _, c := range p.table.Named(names...) {
				w.Columns = append(w.Columns, c.Column)
			}
			return w
		}
		var labels []string
		must.OK(p, along(2, "word", "n").Values(p.Context(), p.source, "n", "n <> 5", func(rows [][]string) error {
			must.True(p, len(rows) <= 2, "a chunk has %d rows", len(rows))
			for _, row := range rows {
				labels = append(labels, row[0])
			}
			return nil
		}))
		must.Equal(p, labels, slices.Concat(must.Get(db.Texts(p.Context(), p.source, "SELECT n FROM things WHERE n <> 5 ORDER BY word, n"))(p)...))

		for column, want := range map[string][]int{"n": {2, 2, 2, 2, 2, 2, 0, 0}, "word": {3, 3, 3, 3, 0, 0}, "b": {4, 4, 0, 4}} {
			var sizes []int
			must.OK(p, along(2, column).Ranges(p.Context(), p.source, func(condition string) error {
				rows, err := db.Texts(p.Context(), p.source, "SELECT n FROM things WHERE "+condition)
				sizes = append(sizes, len(rows))
				return err
			}))
			must.Equal(p, sizes, want)
		}
	})
}
