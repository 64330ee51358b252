package reshard_test

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

func TestARightRevokedAfterTheCopyIsGoneFromTheTargets(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		var account string
		schema := "current_schema"
		if s.server.IsMySQL() {
			account, schema = s.newAccount("USAGE"), "DATABASE()"
		} else {
			account = s.role()
		}
		s.shop(2, "GRANT SELECT, UPDATE, DELETE ON users TO "+account, "GRANT SELECT ON orders TO "+account+" WITH GRANT OPTION")
		s.copy("home", "a")
		s.exec("a", "GRANT INSERT ON items TO "+account) // the operator's own
		s.exec("home", "REVOKE UPDATE ON users FROM "+account, "REVOKE SELECT ON orders FROM "+account)
		must.OK(s, s.trySwitch())
		rights := s.rows("a", "SELECT CONCAT(table_name, ' ', privilege_type) FROM information_schema.table_privileges WHERE table_schema = "+schema+
			" AND grantee <> 'postgres' AND privilege_type <> 'USAGE' AND table_name NOT LIKE 'gormflake%' ORDER BY 1")
		must.Equal(s, rights, []string{"items INSERT", "users DELETE", "users SELECT"})
	})
}
