package cells

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Value is a cell as it is compared: nil, an int64, a float64, a fixed, a *big.Rat, a Rank or a []byte.
type Value any

// A Rank is the place of a text among others. Equal ones have the same.
type Rank int64

// A fixed is a whole number plus a fraction of few digits, such as a time. It compares much faster than a fraction.
type fixed struct{ whole, billionths int64 }

func parseFixed(written string) (fixed, bool) {
	whole, fraction, _ := strings.Cut(written, ".")
	if len(fraction) > 9 {
		return fixed{}, false
	}
	w, wholeErr := strconv.ParseUint(whole, 10, 63)
	f, fractionErr := strconv.ParseUint(fraction+"000000000"[len(fraction):], 10, 63)
	return fixed{int64(w), int64(f)}, wholeErr == nil && fractionErr == nil
}

// Value returns a cell that needs no rank.
func (t Type) Value(c Cell) Value {
	switch raw := c[0]; {
	case raw == nil:
		return nil
	case t.Form == Coded:
		return number(c[1])
	case t.Form == Weighted:
		weight, _ := c[1].([]byte)
		return weight
	case t.Form == Bytes:
		return []byte(text(raw))
	case t.Form == Dynamic:
		return raw
	}
	return number(c[0])
}

func number(raw any) Value {
	switch v := raw.(type) {
	case nil, int64, float64:
		return v
	case float32:
		return float64(v)
	case time.Time:
		return fixed{v.Unix(), int64(v.Nanosecond())} // PostgreSQL has more microseconds than an int64
	case bool:
		if v {
			return int64(1)
		}
		return int64(0)
	}
	written := text(raw)
	if written == "" {
		written = fmt.Sprint(raw)
	}
	if n, ok := parseFixed(written); ok {
		return n
	}
	if exact, ok := new(big.Rat).SetString(written); ok {
		return exact
	}
	special, _ := strconv.ParseFloat(written, 64) // NaN or an infinity
	return special
}

// class puts SQLite's kinds of value in their order. A key of any other database has only one.
func class(v Value) int {
	switch v.(type) {
	case Rank:
		return 1
	case []byte:
		return 2
	}
	return 0
}

// Compare orders two values, neither of which is nil.
func Compare(a, b Value) int {
	switch x := a.(type) {
	case int64:
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	case fixed:
		if y, ok := b.(fixed); ok {
			return cmp.Or(cmp.Compare(x.whole, y.whole), cmp.Compare(x.billionths, y.billionths))
		}
	case Rank:
		if y, ok := b.(Rank); ok {
			return cmp.Compare(x, y)
		}
	case []byte:
		if y, ok := b.([]byte); ok {
			return bytes.Compare(x, y)
		}
	}
	if order := cmp.Or(class(a)-class(b), nonFinite(a)-nonFinite(b)); order != 0 || nonFinite(a) != 0 {
		return order
	}
	return exact(a).Cmp(exact(b))
}

// nonFinite is 0 for a finite number. PostgreSQL puts NaN above infinity.
func nonFinite(v Value) int {
	switch f, _ := v.(float64); {
	case math.IsNaN(f):
		return 2
	case math.IsInf(f, 0):
		return cmp.Compare(f, 0)
	}
	return 0
}

func exact(v Value) *big.Rat {
	switch n := v.(type) {
	case int64:
		return new(big.Rat).SetInt64(n)
	case float64:
		return new(big.Rat).SetFloat64(n)
	case fixed:
		return new(big.Rat).Add(big.NewRat(n.whole, 1), big.NewRat(n.billionths, 1e9))
	}
	return v.(*big.Rat)
}

// ErrOverflow is what the servers say of a sum that has no room.
var ErrOverflow = errors.New("the sum overflows its type")

// Add returns the sum of two parts' counts or sums, in the form that the driver gives.
func (t Type) Add(a, b Cell) (Cell, error) {
	if a[0] == nil {
		return b, nil
	} else if b[0] == nil {
		return a, nil
	}
	sum := slices.Clone(a)
	x, y := number(a[0]), number(b[0])
	_, isText := a[0].(string)
	_, isBytes := a[0].([]byte)
	_, xFloat := x.(float64)
	_, yFloat := y.(float64)
	switch {
	case xFloat || yFloat:
		total := approximate(x) + approximate(y)
		if t.Name == "FLOAT4" {
			total = float64(float32(total))
		}
		if math.IsInf(total, 0) && nonFinite(x) == 0 && nonFinite(y) == 0 && t.Form != Dynamic {
			return nil, ErrOverflow
		}
		sum[0] = total
		if isText {
			sum[0] = strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(fmt.Sprint(sum[0]))
		}
	case isText || isBytes:
		written := new(big.Rat).Add(exact(x), exact(y)).FloatString(max(scale(text(a[0])), scale(text(b[0]))))
		sum[0] = written
		if isBytes {
			sum[0] = []byte(written)
		}
	default:
		total := new(big.Rat).Add(exact(x), exact(y)).Num()
		if !total.IsInt64() {
			return nil, ErrOverflow
		}
		sum[0] = total.Int64()
	}
	if len(sum) > 1 {
		sum[1] = sum[0]
	}
	return sum, nil
}

// Total returns a sum that has had all its parts added. SQLite has NULL for one of both infinities, which a part gives as NaN.
func (t Type) Total(sum Cell) Cell {
	if f, _ := sum[0].(float64); t.Form == Dynamic && (math.IsNaN(f) || sum[0] == "NaN") {
		return Cell{nil}
	}
	return sum
}

func approximate(v Value) float64 {
	f, isFloat := v.(float64)
	if !isFloat {
		f, _ = exact(v).Float64()
	}
	return f
}

// scale returns how many digits a decimal has after its point.
func scale(written string) int {
	_, fraction, _ := strings.Cut(written, ".")
	return len(fraction)
}
