package sqltype

import (
	"encoding/json"
	"errors"
	"io"
)

// This file has the methods that frameworks look for by name. There is no MarshalBinary, which go-redis asks for, because gob would
// then no longer read the IDs that it has stored.

// UnmarshalParam reads a parameter for gin and echo. An empty one is the zero ID, as it is for any integer there.
func (id *ID) UnmarshalParam(param string) error {
	if param == "" {
		*id = 0
		return nil
	}
	return set(id, param)
}

// UnmarshalParam reads a parameter for gin and echo. An empty one is an absent ID.
func (n *NullID) UnmarshalParam(param string) error { return n.UnmarshalText([]byte(param)) }

// MarshalGQL writes a string, as a scalar of gqlgen.
func (id ID) MarshalGQL(w io.Writer) { NullID{id, true}.MarshalGQL(w) }

// MarshalGQL writes a string or null, as a scalar of gqlgen.
func (n NullID) MarshalGQL(w io.Writer) {
	text, _ := n.MarshalJSON() // it has no error to give
	_, _ = w.Write(text)       // gqlgen takes none
}

// UnmarshalGQL reads a decimal string or an integer, as a scalar of gqlgen.
func (id *ID) UnmarshalGQL(value any) error {
	if number, ok := value.(json.Number); ok {
		return set(id, number.String())
	} else if value == nil {
		return errors.New("sqltype: an ID cannot be null: use sqltype.NullID")
	}
	return id.Scan(value)
}

// UnmarshalGQL is that of ID, and takes null too.
func (n *NullID) UnmarshalGQL(value any) error {
	if value == nil {
		return n.Scan(nil)
	}
	return n.validUnless(n.ID.UnmarshalGQL(value))
}

// ValidatorValue gives go-playground/validator the integer, or nil for an absent ID.
func (n NullID) ValidatorValue() any {
	if !n.Valid {
		return nil
	}
	return n.ID.Int64()
}
