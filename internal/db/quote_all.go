package db

import "strings"

// QuoteAll returns a list of identifiers, each quoted and after a prefix such as "NEW.".
func (d Dialect) QuoteAll(prefix string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = prefix + d.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
