package sqltype_test

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/seeded"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

const big64 = sqltype.ID(636507967185264641)

func Example() {
	type user struct {
		ID      sqltype.ID     `json:"id"`
		Manager sqltype.NullID `json:"manager"`
	}
	out, _ := json.Marshal(user{ID: 636507967185264641})
	fmt.Println(string(out))
	// Output: {"id":"636507967185264641","manager":null}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]sqltype.ID{
		"0": 0, "-1": -1, "00000000000000000000042": 42, "636507967185264641": big64,
		"9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64,
	} {
		must.Equal(t, must.Get(sqltype.Parse(text))(t), want)
	}
	for text, cause := range map[string]string{
		"": "empty", "-": "digits", "+1": "digits", "\t1": "digits", "1_000": "digits", "0x10": "digits", "١": "digits",
		"1.5e18": "lost digits", "1.54182E+18": "lost digits", "1.0": "lost digits",
		"9223372036854775808": "out of range", "-9223372036854775809": "out of range", "36893488147419103233": "out of range",
		strings.Repeat("1", 1<<20): "1048576 bytes",
	} {
		must.Fail(t, must.Err(sqltype.Parse(text)), cause)
	}
}

func TestScan(t *testing.T) {
	for _, src := range []any{int64(big64), uint64(big64), uint(big64), time.Duration(big64), big64, []byte(big64.String()), big64.String()} {
		var id sqltype.ID
		must.OK(t, id.Scan(src))
		must.Equal(t, id, big64)
	}
	id := sqltype.ID(1)
	must.OK(t, id.Scan(float64(1<<53-1)))
	for _, c := range []struct {
		src   any
		cause string
	}{
		{nil, "NullID"}, {uint(1 << 63), "lose digits"}, {uint64(1 << 63), "lose digits"}, {float64(big64), "lost digits"}, {float64(1 << 53), "lost digits"},
		{1.5, "not an exact integer"}, {math.NaN(), "not an exact integer"}, {true, "bool"}, {"abc", `"abc"`},
	} {
		must.Fail(t, id.Scan(c.src), c.cause)
		must.Equal(t, id, 1<<53-1)
	}
	must.Equal(t, must.Get(big64.Value())(t), driver.Value(int64(big64)))
}

func TestScanTakesWhatDriversReturn(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db := server.New(t).Open(t)
		types, mark := []string{"BIGINT", "VARCHAR(20)", "DECIMAL(20,0)"}, "?"
		if server.IsMySQL() {
			types = append(types, "BIGINT UNSIGNED", "BIGINT(25) ZEROFILL")
		} else if server == testdb.Postgres {
			mark = "$1"
		}
		for i, columnType := range types {
			table := fmt.Sprint("t", i)
			testdb.Exec(t, db, fmt.Sprintf("CREATE TABLE %s (id %s, n BIGINT)", table, columnType),
				fmt.Sprintf("INSERT INTO %s VALUES ('%d', %[2]d), (NULL, %d)", table, big64, big64+1))
			// With an argument, MySQL answers in its binary protocol.
			must.Equal(t, testdb.Value[sqltype.ID](t, db, "SELECT id FROM "+table+" WHERE n = "+mark, big64), big64)
			must.Equal(t, testdb.Column[sqltype.NullID](t, db, "SELECT id FROM "+table+" ORDER BY n"), []sqltype.NullID{{ID: big64, Valid: true}, {}})
		}
	})
}

func TestUnmarshalJSON(t *testing.T) {
	type body struct {
		ID   sqltype.ID
		Null sqltype.NullID
	}
	for input, want := range map[string]sqltype.NullID{
		`"123"`: {ID: 123, Valid: true}, `123`: {ID: 123, Valid: true}, `"\u00312"`: {ID: 12, Valid: true},
		`636507967185264641`: {ID: big64, Valid: true}, `null`: {},
	} {
		got := body{Null: sqltype.NullID{ID: 9, Valid: true}}
		must.OK(t, json.Unmarshal(fmt.Appendf(nil, `{"id":%s,"null":%[1]s}`, input), &got))
		must.Equal(t, got, body{want.ID, want})
	}
	for input, cause := range map[string]string{
		`1.5e18`: "lost digits", `"1.5e18"`: "lost digits", `18446744073709551615`: "out of range", `""`: "empty", `true`: "digits", `[1]`: "digits",
	} {
		must.Fail(t, json.Unmarshal([]byte(input), new(sqltype.ID)), cause)
	}
}

func TestJSONSurvivesJavaScript(t *testing.T) {
	type body struct {
		ID    sqltype.ID
		Keys  map[sqltype.ID]bool
		Plain int64
	}
	sent := body{big64, map[sqltype.ID]bool{big64: true}, int64(big64)}
	node := exec.Command(testdb.Program(t, "node"), "-p", "JSON.stringify(JSON.parse(fs.readFileSync(0)))")
	node.Stdin = bytes.NewReader(must.Get(json.Marshal(sent))(t))
	var got body
	must.OK(t, json.Unmarshal(must.Get(node.Output())(t), &got))
	must.Equal(t, got.ID, sent.ID)
	must.Equal(t, got.Keys, sent.Keys)
	must.True(t, got.Plain != sent.Plain, "a plain int64 survived, so this parser proves nothing")
}

func TestRoundTrips(t *testing.T) {
	type body struct {
		ID   sqltype.ID
		Null sqltype.NullID
		Keys map[sqltype.ID]bool
		Both map[sqltype.NullID]bool
	}
	seeded.Check(t, func(t *rapid.T) {
		id := sqltype.ID(rapid.Int64().Draw(t, "id"))
		var null sqltype.NullID
		if rapid.Bool().Draw(t, "valid") {
			null = sqltype.NullID{ID: id, Valid: true}
		}
		must.Equal(t, must.Get(sqltype.Parse(id.String()))(t), id)

		sent, got := body{id, null, map[sqltype.ID]bool{id: true}, map[sqltype.NullID]bool{null: true}}, body{}
		must.OK(t, json.Unmarshal(must.Get(json.Marshal(sent))(t), &got))
		must.Equal(t, got, sent)

		scanned, read := sqltype.NullID{ID: 1, Valid: true}, sqltype.NullID{ID: 1, Valid: true}
		must.OK(t, scanned.Scan(must.Get(null.Value())(t)))
		must.OK(t, read.UnmarshalText(must.Get(null.MarshalText())(t)))
		must.Equal(t, []sqltype.NullID{scanned, read}, []sqltype.NullID{null, null})
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0", "-9223372036854775808", "9223372036854775808", "1e3", "+1", "007"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := sqltype.Parse(text)
		want, wantErr := strconv.ParseInt(text, 10, 64)
		must.Equal(t, err == nil, wantErr == nil && text[0] != '+' && len(text) <= 255)
		must.True(t, err != nil || int64(got) == want, "got %d, want %d", got, want)
		var scanned sqltype.ID
		must.Equal(t, scanned.Scan([]byte(text)) == nil, err == nil)
		must.Equal(t, scanned, got)
	})
}

func FuzzUnmarshalJSON(f *testing.F) {
	for _, seed := range []string{`"1"`, `1`, `null`, `1.5e18`, `"\u0031"`, `"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got sqltype.NullID
		if got.UnmarshalJSON(data) != nil || !got.Valid {
			return
		}
		text := string(data)
		if data[0] == '"' {
			must.OK(t, json.Unmarshal(data, &text))
		}
		want, ok := new(big.Int).SetString(text, 10)
		must.True(t, ok && want.IsInt64() && want.Int64() == got.ID.Int64(), "%q became %d", data, got.ID)
	})
}
