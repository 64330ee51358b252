package idfile

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

func read(text, column string) (ids []sqltype.ID, err error) {
	err = Read(strings.NewReader(text), column, func(cell string) error {
		id, err := sqltype.Parse(cell)
		ids = append(ids, id)
		return err
	})
	return ids, err
}

var forms = [][2]string{
	{"11\n22", ""},
	{"\ufeff11\r\n\r\n 22 \r\n", ""},
	{"11\r22\r", ""},
	{"```\n11\n22\n```\n", ""},
	{"\xff\xfe1\x001\x00\n\x002\x002\x00", ""},
	{"user_id\n\"11\"\n'22\n", ""},
	{"Users, as of 2026-01-01\n\nname;ID\n\"a;\nb\";11\n;;\nc;=\"22\"\n", ""},
	{"# users\nname,id\n#1,11\n# a remark\n#2,22\n", ""},
	{"id\tname\n11\t\"a\nb\"\n22\tc\n", ""},
	{"id,name\n# by Ada, Monday\n11,a\n22,b\n", ""},
	{"a\t11\nb\t22\n", "2"},
	{"n,user id\n1,11\n2,22\n", "User ID"},
	{"+----+---+\n| id | n |\n+----+---+\n| 11 | \" |\n| 22 | b |\n+----+---+\n2 rows in set (0.00 sec)\n", ""},
}

func TestForms(t *testing.T) {
	for _, form := range forms {
		ids, err := read(form[0], form[1])
		must.True(t, err == nil && len(ids) == 2 && ids[0] == 11 && ids[1] == 22, "%q: got %v, %v", form[0], ids, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, cause := range map[string]string{
		"id\n1\n1.54182E+18":                   "line 3: sqltype: 1.54182E+18 is a floating-point number and may have lost digits",
		"1,54182E+18":                          "lost digits",
		"1\n" + strings.Repeat("2", MaxLine+1): "line 2: it is longer",
		"1\nTotal\n":                           "line 2",
		"id\n1,541,815":                        "line 2: it has 3 cells",
		"a,b\n1,2":                             "--column",
		"id,n\n1,\"x\n2,y":                     "never closed",
		"name,qty,id,note\nb,c,7,11,":          "line 2: it has 5 cells",
		"| n | qty | id |\n| a|b | 7 | 11 |":   "line 2: it has 6 cells",
		"262158663861780516 # first\n22":       "line 1: it seems to have an ID",
		"id\tname\n11\t\"big\n22\t12\" nail\n": "line 3: it may be a row",
		"id\n":                                 "no IDs",
	} {
		must.Fail(t, must.Err(read(text, "")), cause)
	}
}

func TestRoundingIsToldFromChance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	file := func(rows int, id func(tick int64) string) string {
		lines := make([]string, rows)
		for i := range lines {
			lines[i] = id(60_000_000_000 + random.Int64N(1e9))
		}
		return strings.Join(lines, "\n")
	}
	snowflake := func(tick int64) int64 { return tick<<22 | random.Int64N(1<<22) }
	for name, id := range map[string]func(int64) string{
		"snowflakes":       func(tick int64) string { return fmt.Sprint(snowflake(tick)) },
		"all even":         func(tick int64) string { return fmt.Sprint(snowflake(tick) &^ 255) },
		"on whole seconds": func(tick int64) string { return fmt.Sprint(tick / 1000 * 1000 << 22) },
		"of 16 digits":     func(tick int64) string { return fmt.Sprint(snowflake(tick) / 100) },
		"of sequence 0":    func(tick int64) string { return fmt.Sprint(snowflake(tick) &^ 4095) },
		"of low sequences": func(tick int64) string { return fmt.Sprint(snowflake(tick)&^4095 | random.Int64N(33)) },
		"of node 32, last": func(tick int64) string { return fmt.Sprint(snowflake(tick)&^0xffff | 32) },
		"short and round":  func(tick int64) string { return fmt.Sprint(tick * 1000) },
	} {
		for _, rows := range []int{1, 3, 10, 100, 10_000} {
			_, err := read(file(rows, id), "")
			must.True(t, err == nil, "%d IDs, %s: %v", rows, name, err)
		}
	}
	for cause, id := range map[string]func(int64) string{
		"first 15 digits": func(tick int64) string { return fmt.Sprint(snowflake(tick) / 1000 * 10) },
		"a spreadsheet":   func(tick int64) string { return fmt.Sprintf(`"%d"`, snowflake(tick)/1000*1000) },
		"floating-point":  func(tick int64) string { return fmt.Sprint(int64(float64(snowflake(tick)))) },
		"first 53 bits":   func(tick int64) string { return fmt.Sprint(int64(float64(snowflake(tick * 30)))) },
		"JavaScript":      func(tick int64) string { return strconv.FormatFloat(float64(snowflake(tick)), 'f', -1, 64) },
	} {
		must.Fail(t, must.Err(read(file(50, id), "")), "rounded", cause)
	}
	long := func(tick int64) string { return strconv.FormatFloat(float64(snowflake(tick*30)), 'f', -1, 64) }
	must.Fail(t, must.Err(read(file(10_000, long), "")), "rounded by JavaScript")
}

func FuzzRead(f *testing.F) {
	for _, form := range forms {
		f.Add(form[0], form[1])
	}
	f.Fuzz(func(t *testing.T, text, column string) {
		ids, err := read(text, column)
		must.True(t, err != nil || len(ids) > 0, "no IDs and no error")
	})
}
