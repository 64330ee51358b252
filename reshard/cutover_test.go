package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
)

// For as long as the first attempt has the source locked, a transaction holds the target's copy of the last row in the log.
func TestLockTimeoutDuringACutOverIsTriedAgain(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.MariaDB}, func(s *site) {
		s.shop(1).copy("home", "a")
		var holder *sql.Tx
		met := false
		// Without that setting, the mover waits a second for a row.
		impatient := &trap{orders: orders{Databases: s.databases, Skip: `^SET innodb_lock_wait_timeout = 50$`}, before: func(statement string) {
			switch {
			case strings.HasPrefix(statement, "LOCK TABLES") && !met:
				s.exec("home", "UPDATE users SET n = 7")
				holder = must.Get(s.pool("a").Begin())(s)
				must.Get(holder.Exec(fmt.Sprint("SELECT n FROM users WHERE id = ", base, " FOR UPDATE")))(s)
			case strings.HasPrefix(statement, "DELETE FROM `users`") && holder != nil:
				met = true
			case statement == "UNLOCK TABLES" && holder != nil:
				must.OK(s, holder.Rollback())
				holder = nil
			}
		}}
		home := must.Get(impatient.open(s.Context(), "home"))(s)
		defer home.Close()
		target := must.Get(impatient.open(s.Context(), "a"))(s)
		defer target.Close()
		open := func(context.Context, string) (*sql.DB, error) { return target, nil }
		must.Get(must.Get(reshard.New(home, open, reshard.WithLockPatience(patience)))(s).Switch(s.Context()))(s)
		must.True(s, met, "no attempt has met the lock")
		must.Equal(s, s.rows("a", "SELECT n FROM users"), []string{"7"})
	})
}
