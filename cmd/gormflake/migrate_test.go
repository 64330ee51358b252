package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

type outcome struct {
	stdout, stderr string
	err            error
}

func execute(t *testing.T, stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err := run(t.Context(), root, args)
	return outcome{stdout.String(), stderr.String(), err}
}

func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	o := execute(t, stdin, args...)
	must.OK(t, o.err)
	return o.stdout
}

func TestMigrateShowsAndAsks(t *testing.T) {
	testdb.NoStandIn(t)
	database := testdb.MySQL.New(t)
	testdb.Exec(t, database.Open(t), "CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE audit (user_id INT)")
	t.Setenv(dsnVariable, database.DSN)
	decisions, rest, _ := strings.Cut(succeed(t, "", "migrate", "plan", "--table", "users"), "gormflake migrate widen --table users\n")
	must.Contain(t, decisions, "Decide first", "--reference audit.user_id=users.id")
	must.Contain(t, rest, "users.id  int -> bigint", "while writes go on", "of further disk", "Step deploy")
	must.True(t, !strings.Contains(decisions+rest, "CREATE TRIGGER"), "the plan shows SQL unasked: %s", rest)
	must.Contain(t, succeed(t, "", "migrate", "plan", "--sql"), "MODIFY `id` bigint NOT NULL AUTO_INCREMENT;", "CREATE TRIGGER")
	must.Contain(t, succeed(t, "", "migrate", "plan", "--online=false"), "blocks writes")
	var plan overview
	must.OK(t, json.Unmarshal([]byte(succeed(t, "", "migrate", "plan", "--json")), &plan))
	must.Equal(t, fmt.Sprint(len(plan.Steps), plan.Keys[0].State), "3narrow")

	for _, answer := range []string{"", "n\n"} {
		o := execute(t, answer, "migrate", "widen")
		must.Fail(t, o.err, "nothing was changed")
		must.Contain(t, o.stderr, "ALTER TABLE", "Run widen? [y/N]")
	}
	must.Fail(t, execute(t, "", "migrate", "switch", "--yes").err, "widen comes next")
	must.Contain(t, succeed(t, "y\n", "migrate", "widen"), "widen is done", "Next: a deploy")
	must.Contain(t, succeed(t, "", "migrate", "widen"), "nothing to do")
	must.Fail(t, execute(t, "", "migrate", "switch", "--yes").err, "--dismiss audit.user_id")
	must.Contain(t, succeed(t, "", "migrate", "switch", "--yes", "--json", "--dismiss", "audit.user_id"), `"state": "switched"`)
	must.Contain(t, succeed(t, "", "migrate", "status"), "gormflake migrate finish")
	must.Fail(t, execute(t, "", "migrate", "shrink").err, "needs one of the steps")
}

func TestSwitchSaysThatNoPluginHasRun(t *testing.T) {
	const warning = "no plugin seems to have ever run"
	database := testdb.MariaDB.New(t)
	testdb.Exec(t, database.Open(t), "CREATE TABLE users (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
	t.Setenv(dsnVariable, database.DSN)
	must.Contain(t, succeed(t, "", "migrate", "plan"), "Next: a deploy")
	must.Contain(t, succeed(t, "", "migrate", "plan", "--json"), `"deploy_first": true`)
	must.Contain(t, execute(t, "n\n", "migrate", "switch").stderr, warning, "db.Use(gormflake.Plugin)", "Run switch?")

	db := gormtest.Open(t, database, gorm.Config{})
	must.OK(t, db.Use(gormflake.New()))
	must.OK(t, gormflake.Close(db))
	must.Contain(t, succeed(t, "", "migrate", "plan"), "gormflake migrate switch")
	o := execute(t, "y\n", "migrate", "switch")
	must.True(t, o.err == nil && !strings.Contains(o.stderr, warning), "switch gave %v", o)
}

func TestPasswordIsNeverShown(t *testing.T) {
	const password = "hunter2"
	database := testdb.MariaDB.New(t)
	admin, config := database.Open(t), must.Get(mysql.ParseDSN(database.Account(t, "ALL").DSN))(t)
	testdb.Exec(t, admin, "CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "GRANT PROCESS ON *.* TO "+config.User+"@'127.0.0.1'", "ALTER USER "+config.User+"@'127.0.0.1' IDENTIFIED BY '"+password+"'")
	url := fmt.Sprintf("mysql://%s:%s@%s/%s", config.User, password, config.Addr, config.DBName)
	for i, args := range [][]string{{"--dsn", url}, {"--dsn", url + "x"}, {"--dsn", "u:" + password + "@host/db"}, {url}, {"-dsn=" + url}, {"--dsn", url + "?password=" + password + "!"}} {
		o := execute(t, "", append([]string{"migrate", "widen", "--online", "--yes"}, args...)...)
		must.Equal(t, fmt.Sprint(i, o.err == nil, strings.Contains(fmt.Sprint(o), password)), fmt.Sprint(i, i == 0, false))
	}
}

func TestSwitchShowsWhatIsStillNarrow(t *testing.T) {
	database := testdb.MariaDB.New(t)
	testdb.Exec(t, database.Open(t), "CREATE TABLE app_users (id INT AUTO_INCREMENT PRIMARY KEY)",
		"CREATE TABLE notes (author_id INT, subject_id INT, subject_type VARCHAR(30), batch_id INT, `it's id` INT)")
	t.Setenv(dsnVariable, database.DSN)
	succeed(t, "", "migrate", "widen", "--yes")
	must.Contain(t, succeed(t, "", "migrate", "plan"), "Step switch cannot run", "--accept-guesses", "--reference notes.author_id=app_users.id", "--column notes.subject_id")
	succeed(t, "", "migrate", "widen", "--yes", "--accept-guesses")
	_, shown, _ := strings.Cut(execute(t, "n\n", "migrate", "switch").stderr, "UNLOCK TABLES")
	must.Contain(t, shown, "--column notes.batch_id", "--column 'notes.`it'\\''s id`'", "Run switch?")

	succeed(t, "", "migrate", "widen", "--yes", "--column", "notes.batch_id", "--column", "notes.`it's id`")
	o := execute(t, "y\n", "migrate", "switch", "--layout", "javascript")
	must.OK(t, o.err)
	must.True(t, !strings.Contains(o.stderr, "Still narrow"), "switch showed %s", o.stderr)
}
