package migrations_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/migrations"
)

func TestSoakMigrationVanishesUnderALockAndComesBack(t *testing.T) {
	testdb.Soak(t)
	eachServer(t, func(s *site) {
		s.exec("CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE c (id INT PRIMARY KEY, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))",
			"INSERT INTO p VALUES (1)", "INSERT INTO c VALUES (1, 1)")
		var locking atomic.Int64
		var gone atomic.Bool
		vanished, back, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		comeBack := sync.OnceFunc(func() { close(back) })
		defer comeBack()
		proxy := &testdb.Proxy{Meddle: func(connection int64, fromClient bool, packet string) bool {
			if strings.Contains(packet, "LOCK TABLES `") {
				locking.Store(connection)
			} else if !fromClient && locking.Load() == connection && !gone.Swap(true) {
				close(vanished)
			}
			if gone.Load() {
				<-back
			}
			return true
		}}
		first := must.Get(migrations.New(proxy.Before(s, s.Database).Open(s)))(s)
		go func() { ended <- must.Err(first.Run(s.Context(), migrations.Widen)) }()
		<-vanished
		s.exec("INSERT INTO p VALUES (2)", "INSERT INTO c VALUES (2, 2)")
		must.Eventually(s, "a successor to widen the tables", func() bool { return s.online().try(migrations.Widen) == nil })
		widened := s.describe()
		comeBack()
		must.Fail(s, <-ended, "connection to the server is lost")
		s.same(s.describe(), widened)
		must.Equal(s, s.columnType("c", "p_id"), "bigint")
		must.Equal(s, s.rows("SELECT p_id FROM c ORDER BY 1"), []string{"1", "2"})
	})
}
