package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/admin"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/rowcopy"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A source is a database with two sharded tables, of which a delete from the first cascades to the second.
type source struct {
	*testing.T
	testdb.Database
	link   Link
	engine Engine
	schema *Schema
}

var recorded = []placement.Table{{Name: "orders", Key: placement.Column{Name: "user_id"}}, {Name: "users", Key: placement.Column{Name: "id"}}}

func open(t *testing.T, d testdb.Database) (Link, Engine) {
	link, e, err := Open(t.Context(), d.Open(t), "test")
	must.OK(t, err)
	t.Cleanup(link.Conn.Close)
	return link, e
}

func eachSource(t *testing.T, servers []testdb.Server, test func(source)) {
	t.Parallel()
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s := source{T: t, Database: server.New(t)}
		testdb.Exec(t, s.Open(t), "CREATE TABLE "+placement.TableName+" (n INT)", "CREATE TABLE users (id BIGINT PRIMARY KEY)",
			"CREATE TABLE orders (n INT NOT NULL UNIQUE, user_id BIGINT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
			"INSERT INTO users VALUES (1), (2)", "INSERT INTO orders VALUES (10, 1), (20, 2)")
		s.link, s.engine = open(t, s.Database)
		s.schema = must.Get(s.engine.Describe(t.Context(), recorded))(t)
		test(s)
	})
}

// patiently repeats an attempt that the other tests' load has made too slow.
func (s source) patiently(attempt func(wait time.Duration) error) {
	s.Helper()
	must.Eventually(s, "the locks", func() bool {
		err := attempt(time.Second)
		if !errors.Is(err, admin.ErrLocked) {
			must.OK(s, err)
		}
		return err == nil
	})
}

func (s source) capture() {
	s.patiently(func(wait time.Duration) error { return s.engine.Capture(s.Context(), s.schema, wait) })
}

func TestScriptMakesTheSameTablesWithoutAKeyThatIsGivenUp(t *testing.T) {
	eachSource(t, testdb.Durable, func(s source) {
		link, target := open(s.T, s.Server.New(s))
		must.OK(s, link.Conn.Exec(s.Context(), "CREATE TABLE "+placement.TableName+" (n INT)"))
		for _, step := range must.Get(s.engine.Script(s.Context(), s.schema, s.schema.ForeignKeys))(s) {
			must.OK(s, link.Conn.Exec(s.Context(), step.Do...))
		}
		made := must.Get(target.Describe(s.Context(), recorded))(s)
		must.Equal(s, []int{len(s.schema.ForeignKeys), len(made.ForeignKeys)}, []int{1, 0})
		for i, key := range []string{"n", "id"} {
			must.Equal(s, made.Tables[i].Columns, s.schema.Tables[i].Columns)
			must.Equal(s, rowcopy.Names(made.Tables[i].Key), []string{key})
		}
	})
}

func TestCaptureLogsWritesAndTheirCascades(t *testing.T) {
	eachSource(t, testdb.Remote, func(s source) {
		ctx, application := s.Context(), s.Open(s)
		s.capture()
		must.True(s, must.Get(s.engine.IsCapturing(ctx, s.schema))(s), "a trigger is missing")
		testdb.Exec(s, application, "INSERT INTO users VALUES (3)", "UPDATE orders SET n = 21 WHERE n = 20", "DELETE FROM users WHERE id = 1")
		var logged []string
		for number, keys := range must.Get(s.schema.Log.Read(ctx, s.link.Conn, "0", 100))(s).Keys {
			for _, key := range keys {
				logged = append(logged, s.schema.Tables[number].Name+" "+strings.Trim(key[0], "'"))
			}
		}
		must.Equal(s, slices.Sorted(slices.Values(logged)), []string{"orders 10", "orders 20", "orders 21", "users 1", "users 3"})

		s.patiently(func(wait time.Duration) error { return s.engine.StopCapture(ctx, wait) })
		must.True(s, !must.Get(s.engine.IsCapturing(ctx, s.schema))(s), "the triggers are still there")
		testdb.Exec(s, application, "DELETE FROM users")
	})
}

func TestRetiringCanBeTakenBack(t *testing.T) {
	eachSource(t, testdb.Durable, func(s source) {
		ctx, application, tables := s.Context(), s.Open(s), s.schema.Names()
		s.capture()
		retire := func(wait time.Duration) error {
			defer func() { must.OK(s, s.engine.Unlock(ctx)) }()
			if err := s.engine.PrepareLock(ctx, s.schema, wait); err != nil {
				return err
			}
			if err := s.engine.Lock(ctx, s.schema, wait); err != nil {
				return err
			}
			return s.engine.Retire(ctx, tables)
		}
		s.patiently(retire)
		s.patiently(func(wait time.Duration) error { return must.Err(s.engine.Unretire(ctx, tables, wait)) })
		must.Equal(s, testdb.Value[int](s, application, "SELECT COUNT(*) FROM users"), 2)

		s.patiently(retire)
		s.patiently(func(wait time.Duration) error { return s.engine.CreateTombstones(ctx, tables, wait) })
		must.True(s, must.Err(application.Exec("SELECT * FROM users")) != nil, "the old table can be read")
		retired := must.Get(s.link.Retired(ctx))(s)
		must.Equal(s, retired, []string{"gormflake_old_orders", "gormflake_old_users", "gormflake_retired"})
		must.OK(s, s.engine.DropRetired(ctx, retired))
		must.Equal(s, len(must.Get(s.link.Retired(ctx))(s)), 0)
	})
}

func TestLongNamesStayApartOnceRetired(t *testing.T) {
	long := strings.Repeat("é", 30)
	first, second := retiredName(long+"a"), retiredName(long+"b")
	must.True(t, first != second && len(first) <= 52 && first == strings.ToValidUTF8(first, ""), "got %q and %q", first, second)
}

func TestCascadePaths(t *testing.T) {
	key := func(child, parent, onDelete string) schema.ForeignKey {
		return schema.ForeignKey{Name: child + "_" + parent, Child: child, Parent: parent, Columns: []string{"parent"}, ParentColumns: []string{"id"}, OnDelete: onDelete}
	}
	s := newSchema("shop", []string{"countries", "cities", "users", "orders", "notes"}, append(recorded[:2:2], placement.Table{Name: "notes"}))
	s.ForeignKeys = []schema.ForeignKey{key("cities", "countries", "CASCADE"), key("users", "cities", "CASCADE"), key("orders", "users", "SET NULL"), key("notes", "orders", "CASCADE")}
	must.Equal(t, s.parentsFirst(s.Names()), []string{"users", "orders", "notes"})

	paths, _ := s.cascades("countries", nil, nil)
	var ends []string
	for _, p := range paths {
		ends = append(ends, fmt.Sprint(p[len(p)-1].Child, len(p)))
	}
	must.Equal(t, ends, []string{"users2", "orders3"}) // an order that loses its user keeps its notes
	must.Equal(t, len(s.Cycles()), 0)

	s.ForeignKeys = append(s.ForeignKeys, key("notes", "notes", "CASCADE"))
	must.Equal(t, s.Cycles(), [][]schema.ForeignKey{s.ForeignKeys[4:]})
}
