package dsn

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const placeholder = "{name}"

var plainName = regexp.MustCompile(`^\w+$`)

// IsName reports whether a text can be the name of a database in a cluster.
func IsName(text string) bool { return plainName.MatchString(text) }

// A Pattern is one DSN for many databases, with {name} where they differ.
type Pattern string

// Check refuses a pattern that would give every database the same address.
func (p Pattern) Check() error {
	if !strings.Contains(string(p), placeholder) {
		return errors.New("it needs " + placeholder + " where the databases differ, as in mysql://app@db.internal/shop_" + placeholder)
	}
	return nil
}

// For returns the DSN of one database. Names come from stored records too, so it refuses any that could change the host or add an option.
func (p Pattern) For(name string) (string, error) {
	if !IsName(name) {
		return "", fmt.Errorf("%q cannot stand for %s, since a name has only letters, digits and underscores", name, placeholder)
	}
	return strings.ReplaceAll(string(p), placeholder, name), p.Check()
}
