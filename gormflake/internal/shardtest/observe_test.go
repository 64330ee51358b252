package shardtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

// A recorder is a tracer that keeps a line for each statement.
type recorder struct {
	mu    sync.Mutex
	lines []string
}

type startedKey struct{}

func (*recorder) TraceStart(ctx context.Context) context.Context {
	return context.WithValue(ctx, startedKey{}, true)
}

func (r *recorder) TraceEnd(ctx context.Context, t shard.Trace) {
	var names []string
	for _, v := range t.Visits {
		if v.Start.IsZero() || v.Duration <= 0 || v.Duration > t.Duration {
			names = append(names, "mistimed")
		}
		names = append(names, v.Database+map[bool]string{true: "!"}[v.Err != nil])
	}
	verb, _, _ := strings.Cut(t.SQL, " ")
	line := fmt.Sprint(verb, slices.Compact(slices.Sorted(slices.Values(names))))
	for _, flag := range []struct {
		word string
		is   bool
	}{{" merged", t.Merged}, {" refused", t.Refused}, {" failed", t.Err != nil}, {" unstarted", ctx.Value(startedKey{}) == nil}} {
		if flag.is {
			line += flag.word
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *recorder) take() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines, r.lines = r.lines, nil
	return lines
}

func TestTracesShowWhereEachStatementWent(t *testing.T) {
	traces := new(recorder)
	c := clusterOf(t, testdb.Postgres, setup{options: []gormflake.Option{gormflake.WithTracer(traces)}}, &User{}, &Member{}, &Plan{})
	for n, front := range []*cluster{c, c.throughSQL(gorm.Config{}, shardsql.WithTracer(traces))} {
		id := base + 128*sqltype.ID(n)
		must.OK(t, front.db.Create(&Plan{Name: fmt.Sprint("first", n)}).Error) // the plugin reads the table's columns once
		traces.take()
		front.db.Create(&User{ID: id + 1})
		front.db.Create(&[]User{{ID: id + 2}, {ID: id + 3}})
		front.db.Create(&User{ID: id + 1})
		front.db.Find(&[]User{}, id+2)
		front.db.Find(&[]User{})
		front.all().Find(&[]User{})
		front.db.Create(&Member{ID: id + 1, Email: fmt.Sprint(n)})
		front.db.Find(&[]Member{}, "email = ?", fmt.Sprint(n))
		front.db.Exec("UPDATE plans SET price = price + 1")
		c.taps[2].fail("BEGIN")
		front.db.Delete(&User{ID: id + 2})
		c.taps[2].fail()
		must.Equal(t, traces.take(), []string{
			"INSERT[1]", "INSERT[2 3]", "INSERT[1!] failed", "SELECT[2]", "SELECT[] refused failed", "SELECT[0 1 2 3] merged",
			"INSERT[1 home]", "SELECT[1 home]", "UPDATE[0 1 2 3 home]", "UPDATE[2!] failed",
		})
	}
}

func TestPingSeesEachDatabaseAndTheLease(t *testing.T) {
	t.Parallel()
	server := testdb.StartPrivate(t, "postgres")
	c := databases(t, testdb.Postgres, setup{})
	c.shards[2] = testdb.Database{Server: testdb.Postgres, DSN: server.Address}
	var pools []*sql.DB
	for _, database := range c.shards {
		pools = append(pools, database.Open(t))
	}
	db := gormtest.Open(t, c.home, gorm.Config{})
	must.OK(t, db.Use(gormflake.New(gormflake.WithShards(pools...))))
	routed := must.Get(shardsql.Open(t.Context(), c.home.Open(t), shardsql.WithShards(pools...)))(t)
	defer routed.Close()
	leased := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{})
	must.OK(t, leased.Use(gormflake.New(gormflake.WithStore(must.Get(sqlstore.New(pools[2]))(t)))))
	defer func() { _ = gormflake.Close(leased) }()
	must.OK(t, errors.Join(gormflake.Ping(t.Context(), db), routed.Ping(), gormflake.Ping(t.Context(), leased)))

	server.Kill()
	for _, err := range []error{gormflake.Ping(t.Context(), db), routed.Ping()} {
		var blamed *shard.DatabaseError
		must.True(t, errors.As(err, &blamed) && blamed.Database == 2, "%v", err)
	}
	must.Fail(t, gormflake.Ping(t.Context(), leased), "the lease")
	must.OK(t, gormflake.Close(db))
	must.Fail(t, gormflake.Ping(t.Context(), db), "database 2", "the lease")
}

type Hooked struct {
	ID sqltype.ID `gormflake:"shard"`
}

// BeforeCreate makes a table, as an application with one for each month does.
func (*Hooked) BeforeCreate(tx *gorm.DB) error { return tx.AutoMigrate(&Tag{}) }

func TestOtherPluginsSeeTheOriginalDialectorAndTheSQL(t *testing.T) {
	c := clusterOf(t, testdb.MySQL, setup{config: gorm.Config{SkipDefaultTransaction: true}}, &User{}, &Order{}, &Hooked{})
	var seen []string
	look := func(db *gorm.DB) {
		verb, _, _ := strings.Cut(db.Statement.SQL.String(), " ")
		seen = append(seen, fmt.Sprintf("%T %s", db.Dialector, verb))
	}
	callbacks := c.db.Callback()
	must.OK(t, errors.Join(callbacks.Create().Before("gorm:create").Register("before", look), callbacks.Create().After("gorm:create").Register("after", look),
		callbacks.Query().After("gorm:query").Register("after", look), callbacks.Raw().After("gorm:raw").Register("after", look)))
	result := c.db.Create(&[]User{{ID: base}, {ID: base + 1}})
	must.OK(t, errors.Join(result.Error, c.db.Take(&User{}, base).Error, c.db.Exec("DO 1").Error))
	must.Equal(t, seen, []string{"*mysql.Dialector ", "*mysql.Dialector INSERT", "*mysql.Dialector SELECT", "*mysql.Dialector DO"})
	must.Equal(t, result.Dialector, c.db.Dialector)

	must.OK(t, c.db.Migrator().DropTable(&Tag{}))
	must.OK(t, c.db.Create(&Hooked{}).Error)
	must.Equal(t, testdb.Value[string](t, c.home.Open(t), "SELECT extra FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'tags' AND column_name = 'id'"), "")
}

func TestLogsNameTheCaller(t *testing.T) {
	var out strings.Builder
	c := clusterOf(t, testdb.SQLite, setup{})
	plain := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{})
	must.OK(t, plain.Use(gormflake.Plugin))
	for _, db := range []*gorm.DB{c.db, plain} {
		db = db.Session(&gorm.Session{Logger: logger.New(log.New(&out, "", 0), logger.Config{LogLevel: logger.Info})})
		must.OK(t, db.AutoMigrate(models...))
		users := []User{{ID: base, Tags: []Tag{{Name: "a"}}}, {ID: base + 1}}
		must.OK(t, db.Create(&users).Error)
		must.OK(t, db.Preload("Orders").Take(&User{}, base).Error)
		must.OK(t, db.Model(&users[0]).Association("Tags").Find(&[]Tag{}))
	}
	must.Contain(t, out.String(), "CREATE TABLE `users`", "INSERT INTO `users`", "FROM `orders`")
	for line := range strings.Lines(out.String()) {
		must.True(t, strings.HasPrefix(line, "[") || strings.Contains(line, "observe_test.go:"), "a log line names another place: %q", line)
	}
}
