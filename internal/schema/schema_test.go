package schema_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A shop is a database with one of each thing that a reader knows.
type shop struct {
	*testing.T
	testdb.Database
	pool    *sql.DB
	dialect db.Dialect
}

func eachShop(t *testing.T, servers []testdb.Server, test func(shop)) {
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s := shop{T: t, Database: server.New(t)}
		s.pool = s.Open(t)
		s.dialect = must.Get(db.Detect(t.Context(), s.pool))(t)
		s.exec("CREATE TABLE users (id "+s.pick("BIGINT AUTO_INCREMENT", "BIGSERIAL", "INTEGER")+" PRIMARY KEY, ~E?mail~ VARCHAR(20) NOT NULL, age INT DEFAULT 7, twice INT GENERATED ALWAYS AS (age * 2) STORED)",
			"CREATE UNIQUE INDEX by_mail ON users (~E?mail~, age)", "CREATE INDEX a_plain ON users (age)",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
			"CREATE VIEW people AS SELECT id AS person, ~E?mail~, age FROM users")
		if s.dialect == db.Postgres {
			s.exec("CREATE FUNCTION clean() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders WHERE id = NEW.id; RETURN NEW; END'")
		}
		const body = "BEGIN DELETE FROM orders WHERE id = NEW.id; END"
		s.exec("CREATE TRIGGER cleaner AFTER INSERT ON users FOR EACH ROW " + s.pick(body, "EXECUTE FUNCTION clean()", body))
		test(s)
	})
}

func (s shop) pick(mysql, postgres, sqlite string) string {
	return map[db.Dialect]string{db.MySQL: mysql, db.Postgres: postgres, db.SQLite: sqlite}[s.dialect]
}

// exec takes ~ for the quote around a name.
func (s shop) exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		testdb.Exec(s, s.pool, strings.ReplaceAll(statement, "~", s.pick("`", `"`, `"`)))
	}
}

func (s shop) table(name string) *schema.Table {
	found := must.Get(schema.ReadTable(s.Context(), s.pool, s.dialect, name))(s)
	return &found
}

func lines[T any](items []T, line func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, line(item))
	}
	return all
}

func TestReaders(t *testing.T) {
	eachShop(t, testdb.Durable, func(s shop) {
		ctx, users := s.Context(), s.table("users")
		must.Equal(s, lines(users.Columns, func(c *schema.Column) string {
			return fmt.Sprint(c.Name, " ", c.IsInteger(), c.Nullable, c.Counter, c.Generated, c.Readable)
		}), []string{"id true false true false true", "E?mail false false false false true", "age true true false false true", "twice true true false true true"})
		must.Equal(s, users.ColumnsOf(*users.Primary()), users.Columns[:1])
		must.Equal(s, lines(users.Indexes[:2], func(i schema.Index) string { return fmt.Sprint(i.Name, i.Columns, i.Unique) }), []string{"a_plain[age] false", "by_mail[E?mail age] true"})

		must.Equal(s, lines(must.Get(schema.Tables(ctx, s.pool, s.dialect))(s), func(t *schema.Table) string { return t.Table }), []string{"orders", "users"})
		must.Equal(s, lines(must.Get(schema.ForeignKeys(ctx, s.pool, s.dialect))(s), func(k schema.ForeignKey) string {
			return fmt.Sprint(k.ID(), k.Columns, k.Parent, k.ParentColumns, k.OnDelete, k.Outside)
		}), []string{"orders.buyer[user_id]users[id]CASCADEfalse"})

		programs := lines(must.Get(schema.Programs(ctx, s.pool, s.dialect))(s), func(p schema.Program) string {
			return fmt.Sprint(p.Kind, " ", p.Name, " ", p.Table, " ", sqlparse.Tokens(s.dialect, p.Body).Names("orders"))
		})
		must.True(s, slices.Contains(programs, "trigger cleaner users true") && slices.Contains(programs, "view people  false"), "the programs are %q", programs)
		looked := must.Get(schema.Lookup{Names: []string{"people", "nothing"}}.Programs(s.dialect, func(query string, args []any) ([][]string, error) {
			return db.Texts(ctx, s.pool, query, args...)
		}))(s)
		view := looked[len(looked)-1]
		must.True(s, view.Kind == schema.View && sqlparse.Tokens(s.dialect, view.Body).Names("users"), "the lookup found %v", looked)
		must.Equal(s, must.Get(schema.ChangesItself(ctx, s.pool, s.dialect, "users"))(s), s.dialect != db.MySQL)
		must.Equal(s, must.Get(schema.TableOf(ctx, s.pool, s.dialect, s.pick("cleaner", "by_mail", "by_mail")))(s), "users")

		// The counter is no part of a definition, and an index is.
		describe := func() string {
			return fmt.Sprint(must.Get(schema.Definition(ctx, s.pool, s.dialect, "users"))(s), must.Get(schema.Fingerprint(ctx, s.pool, s.dialect, "users"))(s))
		}
		before := describe()
		must.Contain(s, before, "cleaner", "by_mail")
		s.exec("INSERT INTO users (~E?mail~) VALUES ('a')")
		must.Equal(s, describe(), before)
		s.exec("CREATE UNIQUE INDEX partly ON users " + s.pick("(~E?mail~(3))", "(lower(~E?mail~)) WHERE age IS NULL", "(lower(~E?mail~)) WHERE age IS NULL"))
		must.Contain(s, describe(), "partly")

		indexes := s.table("users").Indexes
		partly := indexes[slices.IndexFunc(indexes, func(i schema.Index) bool { return i.Name == "partly" })]
		nulls, _ := partly.NullColumns(s.dialect)
		must.Equal(s, fmt.Sprint(partly.Parts, nulls), s.pick("[{E?mail 3}] []", "[{ 0}] [age]", "[{ 0}] [age]"))
	})
}

func TestMissingTableLeavesATransactionAlive(t *testing.T) {
	eachShop(t, testdb.Durable, func(s shop) {
		ctx, tx := s.Context(), must.Get(s.pool.Begin())(s)
		must.Equal(s, must.Get(schema.ReadTable(ctx, tx, s.dialect, "no such"))(s), schema.Table{})
		must.Equal(s, len(must.Get(schema.Definition(ctx, tx, s.dialect, "no such"))(s)), 0)
		must.Equal(s, must.Get(schema.Fingerprint(ctx, tx, s.dialect, "no such"))(s), "")
		must.Equal(s, must.Get(schema.HidesRows(ctx, tx, s.dialect, "no such"))(s), false)
		must.OK(s, tx.Commit())
	})
}

func TestAsStoredFindsWhatWasStored(t *testing.T) {
	values := map[db.Dialect]map[string]string{
		db.MySQL: {
			"BINARY(8)": "ab", "CHAR(5)": "ab  ", "VARCHAR(3)": "äb   ", "DECIMAL(5,2) UNSIGNED": "1.006", "FLOAT": "0.1", "FLOAT(5,1)": "0.26", "DOUBLE(5,1)": "0.26",
			"DATETIME": "2026-01-02 03:04:05.7", "TIMESTAMP(1) NULL": "2026-01-02 03:04:05.77", "DATE": "2026-01-02 03:04:05", "BIGINT": "262158663861780516",
		},
		db.Postgres: {"NUMERIC(5,2)": "1.006", "REAL": "0.1", "TIMESTAMP(0)": "2026-01-02 03:04:05.7", "VARCHAR(3)": "äb   ", "CHAR(5)": "ab"},
		db.SQLite:   {"INTEGER": "12", "DECIMAL(5,2)": "1.006", "VARCHAR(1)": "äb "},
	}
	eachShop(t, testdb.Durable, func(s shop) {
		for columnType, value := range values[s.dialect] {
			s.exec("CREATE TABLE one (v "+columnType+")", "INSERT INTO one VALUES ('"+value+"')")
			query := "SELECT COUNT(*) FROM one WHERE v = " + s.table("one").Column("v").AsStored(s.dialect, "'"+value+"'")
			must.True(s, testdb.Value[int](s, s.pool, query) == 1, "%s finds no %s", query, columnType)
			s.exec("DROP TABLE one")
		}
	})
}

func TestCatalogOfAMySQLServer(t *testing.T) {
	eachShop(t, testdb.MySQLs, func(s shop) {
		s.exec("CREATE PROCEDURE note(who INT) DO who")
		catalog := must.Get(schema.ReadCatalog(s.Context(), s.pool, false))(s)
		must.OK(s, catalog.Load(s.Context(), s.pool, s.Schema))
		users := catalog.Find(schema.Name{Schema: s.Schema, Table: "USERS"})
		must.Equal(s, len(catalog.Tables(s.Schema)), 2)
		must.True(s, users.InnoDB && users.Counter == users.Column("ID") && users.Counter.Table == users && users.HasTrigger("cleaner"), "users is %+v", users)
		must.Equal(s, []bool{users.Counter.Narrow(), users.Column("age").Narrow()}, []bool{false, true})
		must.True(s, slices.ContainsFunc(catalog.ForeignKeys, func(k schema.QualifiedKey) bool { return k.Name == "buyer" && k.Parent == users.Name }), "the foreign key is missing")
		routines := must.Get(schema.Routines(s.Context(), s.pool, s.Schema))(s)
		must.Contain(s, fmt.Sprint(routines[0].Name, routines[0].Parameters), "note[{who int")
	})
}

func TestWhatAStatementMeets(t *testing.T) {
	eachShop(t, testdb.Durable, func(s shop) {
		keys := func(h schema.Handle) []string {
			return lines(must.Get(h.UniqueKeys(s.Context()))(s), func(i schema.Index) string { return fmt.Sprint(i.Columns, i.Primary) })
		}
		columns := func(h schema.Handle) []string {
			return lines(must.Get(h.Columns(s.Context()))(s), func(c *schema.Column) string { return fmt.Sprint(c.Name, " ", c.Counter, c.Readable) })
		}
		conn := must.Get(s.pool.Conn(s.Context()))(s)
		defer conn.Close()
		must.Get(conn.ExecContext(s.Context(), "CREATE TEMPORARY TABLE brief (n INT UNIQUE)"))(s)
		on := func(table string) schema.Handle { return schema.HandleOf(conn, s.dialect, table) }
		must.Equal(s, keys(on("users")), []string{"[id] true", "[E?mail age] false"})
		must.Equal(s, append(keys(on("brief")), columns(on("brief"))...), []string{"[n] false", "n false true"})
		must.Equal(s, columns(on("no such")), nil)

		if s.dialect != db.SQLite {
			writer := schema.HandleOf(s.Account(s.T, "INSERT").Open(s), s.dialect, "users")
			must.Equal(s, columns(writer)[:2], []string{"id true false", "E?mail false false"})
		}
		if s.dialect == db.MySQL {
			must.Equal(s, keys(on("people")), []string{"[person] true", "[E?mail age] false"})
			must.Equal(s, columns(on("people")), []string{"person true true", "E?mail false true", "age false true"})
			must.Equal(s, must.Get(on("people").Owner(s.Context(), "Person"))(s).Name, "users")
		}
	})
}

// MariaDB does not wait for DDL in a session that holds a lock. SHOW fails there, and information_schema leaves the table out.
func TestATransactionWaitsForATableThatIsBeingChanged(t *testing.T) {
	eachShop(t, []testdb.Server{testdb.MariaDB}, func(s shop) {
		ctx := s.Context()
		reads := map[string]func(schema.Handle) (int, error){
			"columns": func(h schema.Handle) (int, error) { return count(h.Columns(ctx)) },
			"keys":    func(h schema.Handle) (int, error) { return count(h.UniqueKeys(ctx)) },
			"indexes": func(h schema.Handle) (int, error) { return count(schema.Indexes(ctx, h.Conn, h.Dialect, h.Name)) },
			"table": func(h schema.Handle) (int, error) {
				found, err := schema.ReadTable(ctx, h.Conn, h.Dialect, h.Name)
				return len(found.Columns), err
			},
		}
		// The statement keeps the table locked until the test lets it end.
		holder, name := must.Get(s.pool.Conn(ctx))(s), db.MySQLString(s.Schema)
		defer holder.Close()
		must.OK(s, db.ExecAll(ctx, holder, "DO GET_LOCK("+name+", 0)"))
		var all sync.WaitGroup
		defer all.Wait()
		all.Go(func() {
			if err := db.ExecAll(ctx, s.pool, "CREATE TABLE busy (id INT PRIMARY KEY) SELECT GET_LOCK("+name+", 60) id"); err != nil {
				s.Error(err)
			}
		})
		must.Eventually(s, "the DDL", func() bool {
			return testdb.Value[int](s, s.pool, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'") == 1
		})
		for what, read := range reads {
			tx := must.Get(s.pool.Begin())(s)
			must.OK(s, db.ExecAll(ctx, tx, "SELECT 1 FROM orders"))
			all.Go(func() {
				if n, err := read(schema.HandleOf(tx, s.dialect, "busy")); errors.Join(err, tx.Rollback()) != nil || n != 1 {
					s.Errorf("%s: got %d and %v, want 1", what, n, err)
				}
			})
		}
		time.Sleep(100 * time.Millisecond) // for them to meet it
		must.OK(s, db.ExecAll(ctx, holder, "DO RELEASE_LOCK("+name+")"))
	})
}

func count[T any](found []T, err error) (int, error) { return len(found), err }
