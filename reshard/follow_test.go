package reshard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

type Author struct {
	ID      sqltype.ID `gormflake:"shard"`
	Name    string     `gorm:"size:20"`
	Version int
	Posts   []Post `gorm:"constraint:OnDelete:CASCADE"`
}

type Post struct {
	ID       sqltype.ID
	AuthorID sqltype.ID `gormflake:"shard"`
	Comments []Comment  `gorm:"constraint:OnDelete:CASCADE"`
}

type Comment struct {
	ID     sqltype.ID
	PostID sqltype.ID `gormflake:"shard"`
}

type Setting struct {
	ID   sqltype.ID
	Name string
}

var blogModels = []any{&Author{}, &Post{}, &Comment{}, &Setting{}}

// blog starts an application on GORM, whose pools have one connection each.
func (s *site) blog(config gorm.Config, opts ...gormflake.Option) *gorm.DB {
	s.Helper()
	db := gormtest.Open(s, s.database("home"), config)
	gormtest.Pool(s, db).SetMaxOpenConns(1)
	if s.server == testdb.SQLite {
		opts = append(opts, gormflake.WithPartialCommits())
	}
	must.OK(s, db.Use(gormflake.New(append(opts, gormflake.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		pool := s.database(name).Open(s)
		pool.SetMaxOpenConns(1)
		return pool, nil
	}))...)))
	s.Cleanup(func() { _ = gormflake.Close(db) })
	must.OK(s, db.AutoMigrate(blogModels...))
	return db
}

func authors(from, n sqltype.ID) (list []Author) {
	for id := base + from; id < base+from+n; id++ {
		list = append(list, Author{ID: id, Name: "a", Posts: []Post{{}}})
	}
	return list
}

// firstStatements are what a process may do first after a move. Each works on authors of its own, from a number on.
var firstStatements = map[string]func(s *site, db *gorm.DB, n sqltype.ID){
	"read": func(s *site, db *gorm.DB, _ sqltype.ID) {
		var a Author
		must.OK(s, db.Preload("Posts").First(&a, base+1).Error)
		must.Equal(s, len(a.Posts), 1)
	},
	"row": func(s *site, db *gorm.DB, _ sqltype.ID) {
		var name string
		must.OK(s, db.Raw("SELECT name FROM authors WHERE id = ?", base+3).Row().Scan(&name))
	},
	"fan-out in a transaction": func(s *site, db *gorm.DB, _ sqltype.ID) {
		var n int64
		must.OK(s, db.Transaction(func(tx *gorm.DB) error {
			return tx.Scopes(gormflake.AllShards).Model(&Author{}).Where("id < ?", base+8).Count(&n).Error
		}))
		must.Equal(s, n, 8)
	},
	"batch": func(s *site, db *gorm.DB, n sqltype.ID) {
		result := db.Create(authors(n, 8))
		must.OK(s, result.Error)
		must.Equal(s, result.RowsAffected, 8)
	},
	"no list of columns": func(s *site, db *gorm.DB, n sqltype.ID) {
		must.OK(s, db.Exec("INSERT INTO authors VALUES (?, 'a', 0)", base+n+1).Error)
	},
	"upsert": func(s *site, db *gorm.DB, n sqltype.ID) {
		must.OK(s, db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&[]Author{{ID: base + n + 1}, {ID: base + n + 3}}).Error)
	},
	"update in a savepoint": func(s *site, db *gorm.DB, _ sqltype.ID) {
		must.OK(s, db.Transaction(func(tx *gorm.DB) error {
			return tx.Transaction(func(tx *gorm.DB) error {
				result := tx.Model(&Author{}).Where("id IN ?", []sqltype.ID{base, base + 1, base + 2, base + 3}).Update("version", gorm.Expr("version + 1"))
				must.Equal(s, result.RowsAffected, 4)
				return result.Error
			})
		}))
	},
	"pinned": func(s *site, db *gorm.DB, _ sqltype.ID) {
		pinned, a := gormflake.OnShard(db, base+3), Author{}
		must.OK(s, pinned.Create(&a).Error)
		must.OK(s, pinned.Take(&Author{}, "id IN (SELECT author_id FROM posts WHERE author_id = ?)", base+3).Error)
	},
	"each shard": func(s *site, db *gorm.DB, _ sqltype.ID) {
		must.OK(s, gormflake.EachShard(db, func(n int, tx *gorm.DB) error { return tx.Take(&Author{}, base+sqltype.ID(n)).Error }))
	},
	"migrator": func(s *site, db *gorm.DB, _ sqltype.ID) {
		must.True(s, db.Migrator().HasTable(&Post{}), "the table seems to be missing")
		must.OK(s, db.AutoMigrate(blogModels...))
	},
	"description": func(s *site, db *gorm.DB, _ sqltype.ID) {
		var columns []struct{ Field string }
		if s.server.IsMySQL() {
			must.OK(s, db.Raw("DESCRIBE authors").Scan(&columns).Error)
			must.Equal(s, columns[0].Field, "id")
		}
	},
	"check": func(s *site, db *gorm.DB, _ sqltype.ID) { must.OK(s, gormflake.Check(db, blogModels...)) },
}

func TestFirstStatementAfterAMove(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		processes := map[string]*gorm.DB{}
		for name := range firstStatements {
			processes[name] = s.blog(gorm.Config{PrepareStmt: len(name)%2 == 0, TranslateError: true})
		}
		must.OK(s, processes["read"].Create(authors(0, 8)).Error)
		n := sqltype.ID(0)
		// In the second, a write to several databases is done in one before it meets the move in the next.
		for _, names := range [][2]string{{"home", "a,b"}, {"b", "c,d"}} {
			s.move(names[0], names[1])
			for name, first := range firstStatements {
				s.Log(name)
				n += 128
				first(s, processes[name], n)
			}
		}
		must.Equal(s, s.rows("a,c,d", fmt.Sprint("SELECT version FROM authors WHERE id < ", base+4)), split("2,2,2,2"))
		must.Equal(s, s.verify(), map[string]int64{"authors": 8 + 2*(8+1+2+1), "posts": 8 + 2*8, "comments": 0})
	})
}

func TestTransactionsAndPinsThatAMoveOvertakes(t *testing.T) {
	eachSite(t, testdb.Remote, func(s *site) {
		db, walker := s.blog(gorm.Config{}), s.blog(gorm.Config{})
		must.OK(s, db.Create(authors(0, 4)).Error)
		s.copy("home", "a,b")
		work := func(tx *gorm.DB) error { return tx.Model(&Author{ID: base + 1}).Update("version", 1).Error }
		err := db.Transaction(func(tx *gorm.DB) error {
			must.OK(s, tx.Create(&Setting{Name: "kept"}).Error)
			must.Be(s, gormflake.EachShard(walker, func(_ int, pinned *gorm.DB) error {
				must.OK(s, s.trySwitch())
				return work(pinned)
			}), gormflake.ErrMoved, "EachShard again")
			return work(tx)
		})
		if s.server == testdb.Postgres {
			must.Be(s, err, gormflake.ErrMoved, "run it again")
			must.Equal(s, s.rows("home", "SELECT name FROM settings"), nil)
			err = db.Transaction(work)
		}
		must.OK(s, err)
		must.Equal(s, s.rows("a,b", "SELECT version FROM authors"), split("0,0,0,1"))

		// An error of the application's own stays what it is, and is quick with no free connection.
		err = db.Transaction(func(tx *gorm.DB) error {
			must.OK(s, work(tx))
			return tx.Exec("UPDATE authors SET nothing = 1 WHERE id = ?", base+1).Error
		})
		must.Fail(s, err, "nothing")
		must.True(s, !errors.Is(err, gormflake.ErrMoving) && !errors.Is(err, gormflake.ErrMoved), "%v", err)
		var blamed *shard.DatabaseError
		err = db.Take(&Author{}, "id = ? AND nothing = 1", base+1).Error
		must.True(s, errors.As(err, &blamed) && blamed.Database == 1, "%v", err)
		must.Fail(s, err, "database b: ")
	})
}

func TestNameThatCannotBeOpenedYet(t *testing.T) {
	s := newSite(t, testdb.SQLite).shop(4)
	s.unready = true
	var mu sync.Mutex
	leadsTo := map[string]string{}
	lead := func(a, b string) {
		mu.Lock()
		defer mu.Unlock()
		leadsTo["a"], leadsTo["b"] = a, b
	}
	s.app = must.Get(shardsql.Open(t.Context(), s.pool("home"), shardsql.WithPartialCommits(), shardsql.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		mu.Lock()
		defer mu.Unlock()
		if leadsTo[name] == "" {
			return nil, errors.New("no such name")
		}
		return s.pool(leadsTo[name]), nil
	})))(t)
	s.move("home", "a,b")
	remove := func() error { return must.Err(s.app.Exec("DELETE FROM users WHERE id = ?", base)) }
	must.Be(t, remove(), shardsql.ErrMoving, "database a", "no such name")
	lead("b", "a")
	must.Be(t, remove(), shardsql.ErrPlacementMismatch, "it is recorded as database")
	lead("a", "b")
	must.Eventually(t, "both names to be opened again", func() bool { return remove() == nil })
	must.Equal(t, s.count("users"), 3)
}

// The target answers when the process tries it, and is lost before the process has heard of the cut-over.
func TestTargetThatFailsOverBeforeTheProcessFollows(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.MariaDB).shop(4)
	s.unready = true
	var opened, lost atomic.Bool
	config := must.Get(mysqldriver.ParseDSN(s.database("a").DSN))(t)
	must.OK(t, config.Apply(mysqldriver.BeforeConnect(func(context.Context, *mysqldriver.Config) error {
		if lost.Load() {
			return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return nil
	})))
	first := sql.OpenDB(must.Get(mysqldriver.NewConnector(config))(t))
	first.SetMaxIdleConns(0)
	t.Cleanup(func() { must.OK(t, first.Close()) })
	s.app = must.Get(shardsql.Open(t.Context(), s.pool("home"), shardsql.WithPartialCommits(), shardsql.WithDatabases(func(_ context.Context, name string) (*sql.DB, error) {
		if !opened.Swap(true) {
			return first, nil
		}
		return s.pool(name), nil
	})))(t)
	s.copy("home", "a")
	must.Eventually(t, "the process to try the target", opened.Load)
	must.OK(t, s.trySwitch(at("cutting over", func() { lost.Store(true) })))
	must.Eventually(t, "the target to be opened again", func() bool { return must.Err(s.app.Exec("DELETE FROM users WHERE id = ?", base)) == nil })
	must.Equal(t, s.count("users"), 3)
}

func TestSleeperWhoseDatabasesHaveBeenDropped(t *testing.T) {
	eachSite(t, testdb.MySQLs, func(s *site) {
		s.shop(4).move("home", "a,b")
		must.Equal(s, s.count("users"), 4)
		s.move("a,b", "c")
		for _, name := range split("a,b") {
			s.exec("home", "DROP DATABASE "+s.database(name).Schema)
		}
		s.pool("b").SetMaxIdleConns(0)
		must.Equal(s, s.do("DELETE FROM users WHERE id IN (%d, %d)", base, base+1), 2)
		must.OK(s, s.start().Ping())
	})
}

func TestRehearsalEndsWithTheFirstMove(t *testing.T) {
	s := newSite(t, testdb.SQLite)
	logged := must.CaptureLog(t)
	db := s.blog(gorm.Config{}, gormflake.WithRehearsal())
	unkeyed := func() error { return db.Model(&Author{}).Where("name = 'a'").Update("version", 1).Error }
	must.OK(t, unkeyed())
	must.Contain(t, logged.String(), "would refuse", "follow_test.go")
	s.unready = true
	s.move("home", "a,b")
	must.Be(t, unkeyed(), gormflake.ErrNoShardKey)
}

func TestProcessWithoutTheRouterGetsErrors(t *testing.T) {
	eachSite(t, testdb.Durable, func(s *site) {
		must.OK(s, s.blog(gorm.Config{}).Create(authors(0, 2)).Error)
		stock := gormtest.Open(s, s.database("home"), gorm.Config{PrepareStmt: true})
		attempts := func() []error {
			return []error{
				stock.Find(new([]Author)).Error, stock.Model(&Author{}).Count(new(int64)).Error, stock.Exec("DELETE FROM comments").Error,
				stock.Model(&Author{ID: base}).Update("version", 1).Error, stock.Save(&Comment{ID: 1, PostID: 1}).Error,
			}
		}
		must.OK(s, errors.Join(attempts()[:4]...))
		s.move("home", "a,b")
		must.Get(s.mover().Finish(s.Context()))(s)
		for i, err := range append(attempts(), stock.AutoMigrate(&Comment{})) {
			must.True(s, err != nil, "attempt %d has no error", i)
		}
		must.OK(s, stock.AutoMigrate(&Setting{}))
	})
}

// A tracer is a logger that calls a function after each statement.
type tracer struct {
	logger.Interface
	after func(statement string)
}

func (t tracer) LogMode(logger.LogLevel) logger.Interface { return t }

func (t tracer) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	text, _ := statement()
	t.after(text)
}

// Between the renames and the tombstones, MySQL would let AutoMigrate make an empty table that takes rows which nobody finds.
func TestAutoMigrateAtEachMomentOfACutOver(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.MariaDB}, func(s *site) {
		db := s.blog(gorm.Config{})
		for questions, names := range [][2]string{{"home", "a"}, {"a", "b"}} {
			s.copy(names[0], names[1])
			late := db.Session(&gorm.Session{Logger: tracer{logger.Discard, func(statement string) {
				if !strings.Contains(statement, "information_schema.tables") {
					return
				}
				questions--
				if questions == -1 {
					ctx, stop := context.WithCancel(s.Context())
					must.Be(s, must.Err(s.mover(at("closing the old tables", stop)).Switch(ctx)), context.Canceled)
				}
			}}})
			gormtest.Pool(s, db).SetMaxOpenConns(2)
			_ = late.AutoMigrate(&Author{}) // it may fail, or start again in the new database
			must.True(s, questions < 0, "the cut-over was not run")
			must.OK(s, s.trySwitch()) // which refuses if there is a table in the place of a tombstone
			must.OK(s, db.AutoMigrate(&Author{}))
		}
	})
}
