package db

import "strings"

// MySQLString returns a string literal, for a session that has backslash escapes.
func MySQLString(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
