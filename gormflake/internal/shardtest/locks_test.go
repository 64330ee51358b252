package shardtest

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

const lockCountry = "SELECT id FROM countries WHERE id = 1 FOR UPDATE"

// addYear raises a user's age in two statements, so that only a lock elsewhere keeps the update from being lost.
func addYear(tx *gorm.DB, id sqltype.ID) error {
	var age int
	if err := tx.Raw("SELECT age FROM users WHERE id = ?", id).Scan(&age).Error; err != nil {
		return err
	}
	return tx.Exec("UPDATE users SET age = ? WHERE id = ?", age+1, id).Error
}

func execAll(tx *gorm.DB, statements []string) (err error) {
	for _, statement := range statements {
		err = errors.Join(err, tx.Exec(statement).Error)
	}
	return err
}

func TestALockIsHeldUntilTheWritesHaveCommitted(t *testing.T) {
	const rename = "UPDATE countries SET name = 'other' WHERE id = 1"
	onBothFronts(t, testdb.Remote, setup{homeIsShard0: true, partial: true}, func(c *cluster) {
		ids := c.addUsers(4)
		must.OK(c, c.db.Create(&Country{ID: 1}).Error)
		ways := [][]string{ // to take a lock in database 0
			{lockCountry},
			{lockCountry, rename},
			{rename},
			{fmt.Sprintf("SELECT id FROM users WHERE id IN (%d, %d) FOR UPDATE", ids[0], ids[1])},
			{fmt.Sprintf("SELECT id FROM users WHERE id = %d", ids[2]), lockCountry, rename},
			{lockCountry, rename, fmt.Sprintf("SELECT id FROM users WHERE id = %d FOR UPDATE", ids[2])},
		}
		if c.db.Name() == "postgres" {
			ways = append(ways, []string{"SELECT pg_advisory_xact_lock(7)"})
		}
		for done, statements := range ways {
			stored := -1
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
				c.taps[2].on("COMMIT", func() {
					_, err := c.direct[0].Exec("SELECT 1 FROM countries FOR UPDATE NOWAIT")
					_, other := c.direct[0].Exec("SELECT 1 FROM users FOR UPDATE NOWAIT")
					if err != nil || other != nil || c.db.Name() == "postgres" && !testdb.Value[bool](c, c.direct[0], "SELECT pg_try_advisory_xact_lock(7)") {
						stored = testdb.Value[int](c, c.direct[2], "SELECT age FROM users")
					}
				})
				return errors.Join(execAll(tx, statements), addYear(tx, ids[2]))
			}))
			must.True(c, stored == done, "the lock of %q was free before the write had committed", statements)
		}
	})
}

// No statement here asks for a lock at home, and each transaction has one there all the same.
func TestALockThatWasNotAskedForIsHeldToo(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{homeIsShard0: true, partial: true}, func(c *cluster) {
		ids := c.addUsers(8)
		must.OK(c, c.db.Create(&Country{ID: 1}).Error)
		function := "CREATE FUNCTION take_lock() RETURNS int READS SQL DATA BEGIN DECLARE n int; SELECT 1 INTO n FROM countries WHERE id = 1 FOR UPDATE; RETURN n; END"
		if c.db.Name() == "postgres" {
			function = "CREATE FUNCTION take_lock() RETURNS int LANGUAGE sql AS 'SELECT 1 FROM countries WHERE id = 1 FOR UPDATE'"
		}
		must.OK(c, c.db.Exec(function).Error)
		const rename = "UPDATE countries SET name = CONCAT(name, '.') WHERE id = 1"
		read, write := fmt.Sprint("SELECT age FROM users WHERE id = ", ids[2]), fmt.Sprint("UPDATE users SET age = age + 1 WHERE id = ", ids[2])
		const nextAge = "(SELECT MAX(u.age) + 1 FROM users u WHERE u.id = ?)"
		run := func(statements ...string) func(*gorm.DB) error {
			return func(tx *gorm.DB) error { return execAll(tx, statements) }
		}
		ways := map[string]func(*gorm.DB) error{
			"another row is locked":   run(rename, fmt.Sprintf("SELECT id FROM users WHERE id = %d FOR UPDATE", ids[6]), read, write),
			"a function has the lock": run("SELECT take_lock()", read, write, "INSERT INTO countries (id) VALUES (2)"),
			"the shard comes first":   run(write, rename, read, write, "SELECT name FROM countries"),
			"an INSERT reads": func(tx *gorm.DB) error {
				return errors.Join(run(rename)(tx), tx.Exec("INSERT INTO users (id, age) VALUES (?, "+nextAge+")", ids[2]+1280, ids[2]).Error)
			},
			"a Create reads": func(tx *gorm.DB) error {
				return errors.Join(run(rename)(tx), tx.Table("users").Create(map[string]any{"id": ids[2] + 2560, "age": gorm.Expr(nextAge, ids[2])}).Error)
			},
		}
		for name, work := range ways {
			var held error
			must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
				c.taps[2].on("COMMIT", func() { _, held = c.direct[0].Exec("SELECT 1 FROM countries WHERE id = 1 FOR UPDATE NOWAIT") })
				return work(tx)
			}))
			must.True(c, held != nil, "%s: the lock was free before the shard had committed", name)
		}
	})
}

func TestCurrvalAfterInsertsInTwoDatabases(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		if c.db.Name() != "postgres" {
			c.Skip("only PostgreSQL has currval")
		}
		must.OK(c, c.db.Exec("CREATE TABLE memos (id serial)").Error)
		must.OK(c, c.db.Transaction(func(tx *gorm.DB) error {
			var id int
			ask := func() error { return tx.Raw("SELECT currval('memos_id_seq')").Scan(&id).Error }
			must.OK(c, errors.Join(tx.Exec("INSERT INTO memos DEFAULT VALUES").Error, ask(), tx.Create(&User{ID: base + 1}).Error))
			must.Equal(c, id, 1)
			must.Be(c, ask(), gormflake.ErrNoShardKey, "have gone to several databases", "Ask before writing to a second one")
			return nil
		}))
	})
}

func TestNoUpdateIsLostUnderALockAtHome(t *testing.T) {
	const workers, rounds = 4, 25
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		c.add(c.db, 1)
		must.OK(c, c.db.Create(&Country{ID: 1}).Error)
		var group errgroup.Group
		for range workers {
			group.Go(func() (err error) {
				for i := 0; err == nil && i < rounds; i++ {
					err = c.db.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.Exec(lockCountry).Error, addYear(tx, base+1)) })
				}
				return err
			})
		}
		must.OK(c, group.Wait())
		must.Equal(c, testdb.Value[int](c, c.direct[1], "SELECT age FROM users"), workers*rounds)
	})
}

func TestNothingCommitsOnceTheLockHasGoneWithItsConnection(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{homeIsShard0: true}, func(c *cluster) {
		ids := c.addUsers(2)
		ask, kill := "SELECT CONNECTION_ID()", "KILL %d"
		if c.db.Name() == "postgres" {
			ask, kill = "SELECT pg_backend_pid()", "SELECT pg_terminate_backend(%d, 30000)"
		}
		for _, statements := range [][]string{{lockCountry}, {lockCountry, "INSERT INTO countries (id) VALUES (2)"}} {
			must.Fail(c, c.db.Transaction(func(tx *gorm.DB) error {
				var session int
				must.OK(c, errors.Join(execAll(tx, statements), tx.Raw(ask).Scan(&session).Error, addYear(tx, ids[1])))
				testdb.Exec(c, c.direct[0], fmt.Sprintf(kill, session))
				return nil
			}), "database 0")
			must.Equal(c, testdb.Value[int](c, c.direct[1], "SELECT age FROM users"), 0)
		}
	})
}

// In turn, claims and broadcast rows have to commit at home first, which lets go of every lock there.
func TestALockAtHomeThatCannotBeHeldIsRefused(t *testing.T) {
	t.Parallel()
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := clusterOf(t, server, setup{partial: true}, append([]any{&Member{}, &Plan{}}, models...)...)
		c.add(c.db, 1)
		locks := []string{lockCountry, "SELECT COUNT(*) FROM (" + lockCountry + ") locked"}
		if c.db.Name() == "postgres" {
			locks = append(locks, "SELECT pg_catalog.pg_advisory_xact_lock(7)")
		}
		next := base + 1
		join := func(tx *gorm.DB) error {
			next += 4
			return tx.Exec("INSERT INTO members (id, email) VALUES (?, ?)", next, next.String()).Error
		}
		addPlan := func(tx *gorm.DB) error { return tx.Exec("INSERT INTO plans (price) VALUES (1)").Error }
		addYearTo1 := func(tx *gorm.DB) error { return addYear(tx, base+1) }
		read := func(tx *gorm.DB) error { return tx.Take(&User{}, base+1).Error }
		lockOther := func(tx *gorm.DB) error { return tx.Exec("SELECT id FROM users WHERE id = ? FOR UPDATE", base+5).Error }
		addYearLocked := func(tx *gorm.DB) error {
			var age int
			must.OK(t, tx.Raw("SELECT age FROM users WHERE id = ? FOR UPDATE", base+1).Scan(&age).Error)
			return tx.Exec("UPDATE users SET age = ? WHERE id = ?", age+1, base+1).Error
		}
		for _, db := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db} {
			under := func(lock string, steps ...func(*gorm.DB) error) error {
				return db.Transaction(func(tx *gorm.DB) error {
					must.OK(t, tx.Exec(lock).Error)
					for _, step := range steps {
						must.OK(t, step(tx))
					}
					return nil
				})
			}
			for _, lock := range locks {
				must.Be(t, under(lock, addYearTo1, join), gormflake.ErrCannotEnforce, "database 1", "FOR UPDATE")
				must.Be(t, under(lock, addPlan, addYearTo1), gormflake.ErrCannotEnforce, "database 1", "FOR UPDATE")
			}
			must.Be(t, under(lockCountry, lockOther, addYearTo1, join), gormflake.ErrCannotEnforce, "database 1", "only with FOR UPDATE")
			must.OK(t, under(lockCountry, addYearLocked, join)) // as the error advises
			must.OK(t, under(lockCountry, join, read))
			must.OK(t, under(lockCountry, read, addPlan))
		}
		must.Equal(t, []int{testdb.Value[int](t, c.direct[1], "SELECT age FROM users"), c.inPlace("members", "id"), c.copiesOf("plans")}, []int{2, 4, 2})
	})
}

func TestCommitWithRowsLeftOpen(t *testing.T) {
	onBothFronts(t, testdb.Remote, setup{}, func(c *cluster) {
		ids := c.addUsers(8)
		tx := c.db.Begin()
		must.OK(c, addYear(tx, ids[1]))
		rows := must.Get(tx.Raw("SELECT id FROM users WHERE id IN ?", []sqltype.ID{ids[2], ids[6]}).Rows())(c)
		defer rows.Close()
		must.True(c, rows.Next(), "no row: %v", rows.Err())
		must.OK(c, tx.Commit().Error)
		must.Equal(c, testdb.Value[int](c, c.direct[1], "SELECT MAX(age) FROM users"), 1)
	})
}
