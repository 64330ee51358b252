package sqltype

import "database/sql/driver"

// NullID is an ID that may be absent: NULL in SQL, null in JSON, and empty as text.
type NullID struct {
	ID    ID
	Valid bool
}

// String returns the ID in decimal, or "" if it is absent.
func (n NullID) String() string {
	if !n.Valid {
		return ""
	}
	return n.ID.String()
}

// GormDataType tells GORM the column type.
func (n NullID) GormDataType() string { return n.ID.GormDataType() }

// Value implements driver.Valuer.
func (n NullID) Value() (driver.Value, error) {
	if !n.Valid {
		return nil, nil
	}
	return n.ID.Value()
}

// Scan implements sql.Scanner.
func (n *NullID) Scan(src any) error {
	if src == nil {
		*n = NullID{}
		return nil
	}
	return n.validUnless(n.ID.Scan(src))
}

// MarshalText implements encoding.TextMarshaler.
func (n NullID) MarshalText() ([]byte, error) {
	if !n.Valid {
		return []byte{}, nil
	}
	return n.ID.MarshalText()
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *NullID) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*n = NullID{}
		return nil
	}
	return n.validUnless(n.ID.UnmarshalText(text))
}

// MarshalJSON writes a string, or null.
func (n NullID) MarshalJSON() ([]byte, error) {
	if !n.Valid {
		return []byte("null"), nil
	}
	return n.ID.MarshalJSON()
}

// UnmarshalJSON accepts a decimal string, an integer or null. The empty string, which is how an absent
// ID reads as a map key, counts as null.
func (n *NullID) UnmarshalJSON(data []byte) error {
	if string(data) == "null" || string(data) == `""` {
		*n = NullID{}
		return nil
	}
	return n.validUnless(n.ID.UnmarshalJSON(data))
}

func (n *NullID) validUnless(err error) error {
	if err == nil {
		n.Valid = true
	}
	return err
}
