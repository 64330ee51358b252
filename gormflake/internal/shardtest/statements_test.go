package shardtest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

var statementsFile = flag.String("statements", "testdata/statements.txt", "the cases of TestHardStatements")

// Neighbouring IDs are the same as floats, which is a difference of its own. These are far enough apart.
func userNumber(n int) sqltype.ID { return base + sqltype.ID(n)*(1<<20+1) }

var standIns = strings.NewReplacer("{ann}", userNumber(0).String(), "{bob}", userNumber(1).String(), "{order}", (userNumber(0) + 1<<30).String(),
	"{del}", "\x7f", "{nul}", "\x00", "{cr}", "\r", "{bom}", "\uFEFF")

func createPlainTables(t must.T, tx *gorm.DB) {
	offset := db.Dialect(tx.Dialector.Name()).Quote("offset")
	run := func(text string, args ...any) { must.OK(t, allShards(tx).Exec(text, args...).Error) }
	run("CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20))")
	run("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total INT, " + offset + " INT)")
	run("CREATE TABLE countries (name VARCHAR(20))")
	run("INSERT INTO countries (name) VALUES ('bob'), ('zed')")
	for n, name := range []string{"ann", "bob", "cy", "di", "ed", "flo"} {
		run("INSERT INTO users (id, name) VALUES (?, ?)", userNumber(n), name)
		run("INSERT INTO orders (id, user_id, total, "+offset+") VALUES (?, ?, ?, 0), (?, ?, ?, 1)",
			userNumber(n)+1<<30, userNumber(n), 40-7*n, userNumber(n)+1<<31, userNumber(n), 5*n+1)
	}
}

var plainTables = shardsql.WithTables(shardsql.Table{Name: "users", Key: "id"}, shardsql.Table{Name: "orders", Key: "user_id", ID: "id"})

// answerOf sends a text as it is. The order of the rows counts only where it asks for one.
func answerOf(ctx context.Context, pool gorm.ConnPool, text string) (string, error) {
	rows, err := pool.QueryContext(ctx, text)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	var lines []string
	for rows.Next() {
		cells := make([]any, len(columns))
		for i := range cells {
			cells[i] = new(any)
		}
		if err := rows.Scan(cells...); err != nil {
			return "", err
		}
		line := ""
		for _, cell := range cells {
			value := *cell.(*any)
			if text, isBytes := value.([]byte); isBytes {
				value = string(text)
			}
			line += fmt.Sprint(value, " ")
		}
		lines = append(lines, line)
	}
	if !strings.Contains(text, "ORDER BY") {
		slices.Sort(lines)
	}
	return strings.Join(lines, "\n"), rows.Err()
}

// outcome is answerOf, and for a write also what the tables then hold. The write is rolled back.
func outcome(t must.T, db *gorm.DB, scope scope, text string) (string, error) {
	if strings.Contains(text, "SELECT") && !regexp.MustCompile(`DELETE|INSERT|UPDATE \w+.* SET`).MatchString(text) {
		stmt := scope(db).Statement
		return answerOf(stmt.Context, stmt.ConnPool, text)
	}
	tx := db.Begin()
	defer tx.Rollback()
	stmt := scope(tx).Statement
	answer, err := answerOf(stmt.Context, stmt.ConnPool, text)
	for n := 0; err == nil && n < 6; n++ { // by key, so that a row in the wrong database is missed
		for _, query := range []string{"SELECT * FROM users WHERE id IN (%d, %[1]d + 256)", "SELECT * FROM orders WHERE user_id = %d"} {
			stmt := allShards(tx).Statement
			answer += "\n" + must.Get(answerOf(stmt.Context, stmt.ConnPool, fmt.Sprintf(query, userNumber(n))))(t)
		}
	}
	return answer, err
}

func TestHardStatements(t *testing.T) {
	testdb.Long(t)
	cases := string(must.Get(os.ReadFile(*statementsFile))(t))
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		single := gormtest.Open(t, server.New(t), gorm.Config{})
		createPlainTables(t, single)
		s := setup{homeIsShard0: true} // so that a statement which is wrongly sent home gets an answer
		plugin := databases(t, server, s)
		must.OK(t, plugin.open(s, plugin.shards...))
		viaSQL := plugin.throughSQL(gorm.Config{}, plainTables)
		createPlainTables(t, viaSQL.db)
		one := databases(t, server, rehearsing)
		must.OK(t, one.open(rehearsing, one.home))
		rehearsal := one.throughSQL(gorm.Config{}, plainTables, shardsql.WithRehearsal())
		createPlainTables(t, rehearsal.db)

		unscoped := func(db *gorm.DB) *gorm.DB { return db }
		valid, answered := 0, 0
		for line := range strings.Lines(cases) {
			mark, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			// Older versions of SQLite's driver give endless rows for a comment after the last statement.
			if mark != "+" && mark != "?" || server == testdb.SQLite && strings.Contains(text, "; --") {
				continue
			}
			text = standIns.Replace(text)
			want, wantErr := outcome(t, single, unscoped, text)
			for _, db := range []*gorm.DB{one.db, rehearsal.db} {
				if got, err := outcome(t, db, unscoped, text); (err == nil) != (wantErr == nil) || got != want {
					t.Errorf("%s\nin a rehearsal: got %q, %v\nwant %q, %v", text, got, err, want, wantErr)
				}
			}
			for _, db := range []*gorm.DB{plugin.db, viaSQL.db} {
				for i, scope := range []scope{allShards, unscoped} {
					switch got, err := outcome(t, db, scope, text); {
					case refused(err) && mark == "+" && i == 0 && wantErr == nil:
						t.Errorf("%s\nis refused: %v", text, err)
					case !refused(err) && ((err == nil) != (wantErr == nil) || got != want):
						t.Errorf("%s\ngot  %q, %v\nwant %q, %v", text, got, err, want, wantErr)
					case i == 0 && db == plugin.db && wantErr == nil:
						valid++
						if err == nil {
							answered++
						}
					}
				}
			}
		}
		t.Logf("%d of %d valid statements answered", answered, valid)
		must.True(t, answered > 20, "too few answers to prove anything")
	})
}
