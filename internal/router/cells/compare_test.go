package cells_test

import (
	"cmp"
	"math"
	"testing"

	"github.com/gormflake/gormflake/internal/router/cells"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

var number = cells.Type{Form: cells.Number}

func TestNumbersOfAnyFormCompareExactly(t *testing.T) {
	rising := []any{"-Infinity", "-1.5", int64(-1), "0.0000000001", "0.1", 0.1, float64(1 << 53), int64(1<<53 + 1), []byte("9007199254740993.5"), math.Inf(1), "NaN"}
	for i, a := range rising {
		for j, b := range rising {
			got := cells.Compare(number.Value(cells.Cell{a}), number.Value(cells.Cell{b}))
			must.True(t, cmp.Compare(got, 0) == cmp.Compare(i, j), "%v against %v is %d", a, b, got)
		}
	}
}

func TestASumKeepsTheDriversForm(t *testing.T) {
	for _, c := range [][3]any{
		{int64(2), int64(3), int64(5)},
		{nil, int64(3), int64(3)},
		{"0.10", "-0.205", "-0.105"},
		{[]byte("9223372036854775807"), []byte("1"), []byte("9223372036854775808")},
		{"Infinity", "1", "Infinity"},
	} {
		must.Equal(t, must.Get(number.Add(cells.Cell{c[0]}, cells.Cell{c[1]}))(t), cells.Cell{c[2]})
	}
	must.Be(t, must.Err(number.Add(cells.Cell{int64(math.MaxInt64)}, cells.Cell{int64(1)})), cells.ErrOverflow)
}

func TestWeightsAreUsedOnlyWhereTheyAreKnownToBeExact(t *testing.T) {
	for version, known := range map[string]bool{"8.0.33": true, "8.4.2-log": true, "9.1.0": true, "8.0.17": false, "8.0.11-TiDB-v8.5.0": false, "11.4.5-MariaDB": false} {
		must.Equal(t, cells.HasWeights(version, "utf8mb4_0900_ai_ci"), known)
	}
	for collation, known := range map[string]bool{"utf8mb4_de_pb_0900_as_cs": true, "utf8mb4_0900_bin": true, "utf8mb4_bin": false, "utf8mb4_unicode_ci": false, "utf8mb4_0900_bin'": false} {
		must.Equal(t, cells.HasWeights("8.4.2", collation), known)
	}
}
