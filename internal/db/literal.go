package db

import "strings"

// MySQLString returns a string literal, for a session that has backslash escapes.
func MySQLString(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// MySQLAccount quotes user@host. MariaDB's roles have no host.
func MySQLAccount(account string) string {
	at := strings.LastIndex(account, "@")
	if at < 0 || at == len(account)-1 {
		return MySQL.Quote(strings.TrimSuffix(account, "@"))
	}
	return MySQL.Quote(account[:at]) + "@" + MySQL.Quote(account[at+1:])
}
