package rowprint

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestEachValueIsToldFromTheOthers(t *testing.T) {
	for _, c := range []struct {
		typeName    string
		cell        any
		table, json string
	}{
		{"VARCHAR", []byte("é 日本"), "é 日本", `"é 日本"`},
		{"VARCHAR", []byte(""), `""`, `""`},
		{"VARCHAR", []byte(`"NULL"`), `"\"NULL\""`, `"\"NULL\""`},
		{"VARCHAR", []byte("a "), `"a "`, `"a "`},
		{"VARCHAR", []byte("a\x9b"), `"a\x9b"`, `{"hex":"619b"}`},
		{"TEXT", "\u2066\U000e0001\t", `"\u2066\U000e0001\t"`, `"\u2066\udb40\udc01\u0009"`},
		{"BLOB", []byte("a"), "0x61", `{"hex":"61"}`},
		{"BIT", "101", "101", `"101"`},
		{"INT", int64(-7), "-7", "-7"},
		{"", int64(1 << 53), "9007199254740992", `"9007199254740992"`},
		{"UNSIGNED BIGINT", uint64(1<<64 - 1), "18446744073709551615", `"18446744073709551615"`},
		{"FLOAT", float32(0.1), "0.1", "0.1"},
		{"DOUBLE", 1e300, "1e+300", "1e+300"},
	} {
		scanned := column{typeName: c.typeName, kind: kindOf(c.typeName)}
		must.OK(t, scanned.Scan(c.cell))
		must.Equal(t, show(scanned.value), c.table)
		must.Equal(t, string(appendJSON(nil, scanned.value)), c.json)
	}
	must.Equal(t, widthOf("e\u0301日本"), 5)
	must.Equal(t, Escape("\"a\"\\\n\x9b\u202e"), `"a"\\n\x9b\u202e`)
}

func TestNoColumnIsLostToAnotherOfItsName(t *testing.T) {
	must.Equal(t, keysOf([]string{"id", "id", "id_2", "id"}), []string{"id", "id_3", "id_2", "id_4"})
}
