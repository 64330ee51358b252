package schema

import (
	"context"
	"strings"

	"github.com/gormflake/gormflake/internal/db"
)

// An AccountRight is one privilege of some MySQL account.
type AccountRight struct {
	// Account is written as a definer is: user@host.
	Account string
	// Kind is TABLE, FUNCTION or PROCEDURE. It is "" for a right to the whole database or server, which has no Object.
	Kind, Object string
	// Column is "" for the whole table.
	Column, Privilege string
}

// AccountRights returns those that hold in the connection's database. Every account has at least one, such as USAGE. Only an account
// that may read the database mysql sees those of others.
func AccountRights(ctx context.Context, q db.Querier) (found []AccountRight, err error) {
	add := func(row []string) {
		account := row[0]
		if strings.HasPrefix(account, "'") {
			account = strings.Replace(account[1:len(account)-1], "'@'", "@", 1)
		}
		privileges := strings.Split(strings.ToUpper(row[4]), ",")
		if row[5] == "YES" {
			privileges = append(privileges, "GRANT")
		}
		for _, privilege := range privileges {
			if privilege == "GRANT" {
				found = append(found, AccountRight{account, row[1], row[2], "", "GRANT OPTION"})
			} else if privilege != "" {
				found = append(found, AccountRight{account, row[1], row[2], row[3], privilege})
			}
		}
	}
	for _, query := range []string{
		"SELECT grantee, '', '', '', privilege_type, is_grantable FROM information_schema.user_privileges",
		"SELECT grantee, '', '', '', privilege_type, is_grantable FROM information_schema.schema_privileges WHERE DATABASE() LIKE table_schema",
		"SELECT grantee, 'TABLE', table_name, '', privilege_type, is_grantable FROM information_schema.table_privileges WHERE table_schema = DATABASE()",
		"SELECT grantee, 'TABLE', table_name, column_name, privilege_type, is_grantable FROM information_schema.column_privileges WHERE table_schema = DATABASE()",
		"SELECT CONCAT(user, '@', host), routine_type, routine_name, '', proc_priv, '' FROM mysql.procs_priv WHERE db = DATABASE()",
	} {
		if err := db.EachText(ctx, q, add, query); err != nil && !db.IsDenied(err) {
			return nil, err
		}
	}
	return found, nil
}
