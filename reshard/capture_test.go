package reshard_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// writeAllTheTime keeps some transactions of two statements open at every moment, until the function that it returns is called.
func (s *site) writeAllTheTime(statements func(n sqltype.ID) (first, second string)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var writers sync.WaitGroup
	var next atomic.Int64
	write := func() error {
		first, second := statements(sqltype.ID(next.Add(1)))
		tx, err := s.pool("home").Begin()
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // it has nothing to do after the commit
		if _, err := tx.Exec(first); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
		if _, err := tx.Exec(second); err != nil {
			return err
		}
		return tx.Commit()
	}
	for range 3 {
		writers.Go(func() {
			for ctx.Err() == nil {
				if err := write(); err != nil && !db.IsConflict(err) {
					s.Errorf("a writer has failed: %v", err)
					return
				}
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// The tests' account has RELOAD.
func TestTriggersAreMadeInWhicheverOrderWritersGo(t *testing.T) {
	t.Parallel()
	for order, statements := range map[string]func(sqltype.ID) (string, string){
		"parent first": func(n sqltype.ID) (string, string) {
			n += 1000
			return fmt.Sprintf("INSERT INTO users VALUES (%d, 'u%d', 0, 1)", base+n, n), fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", orderOf(n), base+n)
		},
		"child first": func(n sqltype.ID) (string, string) {
			return fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", orderOf(n+1024), base+n%128), fmt.Sprint("UPDATE users SET n = n + 1 WHERE id = ", base+n%128)
		},
	} {
		t.Run(order, func(t *testing.T) {
			eachSite(t, testdb.MySQLs, func(s *site) {
				stop := s.shop(128).writeAllTheTime(statements)
				s.copy("home", "a")
				s.abort()
				stop()
			})
		})
	}
}

func TestPreparedStatementsOutlastTheLog(t *testing.T) {
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.shop(4, "ALTER TABLE orders DROP FOREIGN KEY buyer", "ALTER TABLE orders ADD CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE")
		for n, when := range []string{"AFTER INSERT", "BEFORE UPDATE", "AFTER UPDATE", "BEFORE DELETE", "AFTER DELETE"} {
			s.exec("home", fmt.Sprintf("CREATE TRIGGER own_%d %s ON users FOR EACH ROW SET @fired = 1", n, when))
		}
		conn := must.Get(s.pool("home").Conn(s.Context()))(s)
		defer conn.Close()
		var writes []func() error
		for _, text := range []string{
			"INSERT INTO users VALUES (?, 'new', 0, 1)", "UPDATE users SET n = n + 1 WHERE id = ?", "DELETE FROM users WHERE id = ?",
			"UPDATE items SET order_id = order_id WHERE id = ?", // on a table with no trigger of its own
		} {
			prepared := must.Get(conn.PrepareContext(s.Context(), text))(s)
			writes = append(writes, func() error { return must.Err(prepared.Exec(base + 100)) })
		}
		for _, step := range []func(){func() {}, func() { s.copy("home", "a") }, s.abort} {
			step()
			for _, write := range writes {
				must.OK(s, write())
			}
		}
	})
}
