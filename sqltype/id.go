// Package sqltype holds the type of a 64-bit key: a BIGINT in SQL, and a decimal string in JSON and
// text, because a JavaScript number keeps only 53 bits.
//
// It imports only the standard library, so models and API types can use it without GORM.
package sqltype

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// ID is a 64-bit key. It knows no bit layout and holds any int64, so keys from before a migration
// pass through unchanged. The zero ID means "not assigned yet".
type ID int64

// maxExactFloat is the first float64 that two integers round to.
const maxExactFloat = 1 << 53

// Int64 returns the ID as a plain integer.
func (id ID) Int64() int64 { return int64(id) }

// String returns the ID in decimal.
func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// GormDataType tells GORM the column type.
func (ID) GormDataType() string { return "bigint" }

// Value implements driver.Valuer. It is always an int64: MySQL can compare a string with a BIGINT as
// a double, which matches neighbouring IDs.
func (id ID) Value() (driver.Value, error) { return int64(id), nil }

// Scan implements sql.Scanner. NULL and values that may have lost digits are errors, and leave the ID
// as it was.
func (id *ID) Scan(src any) error {
	switch v := src.(type) {
	case int64:
		*id = ID(v)
	case float64:
		if v != math.Trunc(v) || math.Abs(v) >= maxExactFloat {
			return fmt.Errorf("sqltype: the float %v is not an exact integer and may have lost digits: keep IDs in a BIGINT column", v)
		}
		*id = ID(v)
	case []byte:
		return id.UnmarshalText(v)
	case string:
		return set(id, v)
	case *ID: // as ent hands back the IDs of a batch
		if v == nil {
			return id.Scan(nil)
		}
		*id = *v
	case nil:
		return errors.New("sqltype: cannot scan NULL into an ID: use sqltype.NullID")
	default:
		return id.scanInteger(src)
	}
	return nil
}

// scanInteger takes an integer of any type. GORM copies a parent's key into a foreign key through Scan, so
// these come from models as well as from drivers.
func (id *ID) scanInteger(src any) error {
	switch v := reflect.ValueOf(src); {
	case v.CanInt():
		*id = ID(v.Int())
	case !v.CanUint():
		return fmt.Errorf("sqltype: cannot scan a %T into an ID", src)
	case v.Uint() > math.MaxInt64:
		return fmt.Errorf("sqltype: %d is out of range for an ID: it would lose digits in an int64", v.Uint())
	default:
		*id = ID(v.Uint())
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) {
	return strconv.AppendInt(make([]byte, 0, maxDigits+1), int64(id), 10), nil
}

// UnmarshalText implements encoding.TextUnmarshaler. It accepts what Parse accepts.
func (id *ID) UnmarshalText(text []byte) error { return set(id, text) }

// MarshalJSON writes the ID as a string.
func (id ID) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, maxDigits+3), '"')
	return append(strconv.AppendInt(out, int64(id), 10), '"'), nil
}

// UnmarshalJSON accepts a decimal string or an integer. As everywhere in encoding/json, null leaves
// the value as it was.
func (id *ID) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if len(data) < 2 || data[0] != '"' || data[len(data)-1] != '"' {
		return set(id, data)
	}
	err := set(id, data[1:len(data)-1])
	if err != nil && len(data) <= maxText {
		// JSON may spell a digit as an escape.
		var text string
		if json.Unmarshal(data, &text) == nil {
			return set(id, text)
		}
	}
	return err
}
