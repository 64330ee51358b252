package shardtest

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// shapes are the queries of TestShapesAnswerAsOneDatabaseDoes. A word in braces stands for one of its choices, and for the same one
// wherever it comes again. Every order is complete, since ties are open on one database too.
var shapes = []string{
	// In one database.
	"SELECT id FROM orders WHERE user_id = {user} AND total >= (SELECT AVG(total) FROM orders WHERE user_id = {user})",
	"WITH own AS (SELECT * FROM orders WHERE user_id = {user}) SELECT id, {key} FROM own",
	"SELECT name FROM users WHERE id = {user} UNION ALL SELECT status FROM orders WHERE user_id = {user}",
	"SELECT id, RANK() OVER (ORDER BY total) FROM orders WHERE user_id = {user} ORDER BY id",
	"SELECT u.name, o.id FROM users u, orders o WHERE o.user_id = u.id AND u.id = {user}",
	"SELECT a.id, b.id FROM orders a CROSS JOIN orders b WHERE a.user_id = {user} AND b.user_id = a.user_id",
	// Local to each shard key.
	"SELECT o.id, u.name FROM users u {join} orders o ON o.user_id = u.id ORDER BY u.name{way}, u.id, o.id{page}",
	"SELECT id FROM users u WHERE {not} EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.id AND {filter}) ORDER BY name{way}, id{page}",
	"SELECT COUNT(*) FROM users WHERE id IN (SELECT user_id FROM orders WHERE {filter})",
	"SELECT id, (SELECT COUNT(*) FROM orders o WHERE o.user_id = users.id) AS n FROM users ORDER BY n{way}, id{page}",
	"SELECT user_id, {aggregate} AS a FROM orders WHERE {filter} GROUP BY user_id ORDER BY a{way}, user_id{page}",
	"SELECT id, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY {key}, id) AS n FROM orders ORDER BY n, id{way}{page}",
	"SELECT id FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY {key}, id) AS n FROM orders) t WHERE n <= 2 ORDER BY id{way}",
	"SELECT n, COUNT(*) FROM (SELECT user_id, COUNT(*) AS n FROM orders WHERE {filter} GROUP BY user_id) t GROUP BY n ORDER BY n{way}",
	// Orders and pages.
	"SELECT * FROM orders WHERE {filter} ORDER BY {key}{way}, id{page}",
	"SELECT id FROM orders ORDER BY {key}{way}, {key2}{way2}, id DESC{page}",
	"SELECT id, {key} AS k FROM orders WHERE {filter} ORDER BY k{way}, 1{page}",
	"SELECT {key}, id FROM orders ORDER BY 1{way}, 2{page}",
	"SELECT id, {scalar} FROM orders WHERE {filter}",
	// Aggregates and groups.
	"SELECT {aggregate}, {aggregate2} FROM orders WHERE {filter}",
	"SELECT COUNT(DISTINCT user_id), COUNT(DISTINCT {key}), {aggregate} FROM orders WHERE placed IS NULL",
	"SELECT {group}, {extreme}(status) FROM orders WHERE {filter} GROUP BY {group}",
	"SELECT big, ratio, {extreme}(status) AS a FROM orders WHERE status IN ('E', '_', 'z', '9') GROUP BY big, ratio ORDER BY a{way}, big, ratio",
	"SELECT {group}, {aggregate} FROM orders WHERE {filter} GROUP BY {group}",
	"SELECT {group}, {aggregate} AS a FROM orders GROUP BY {group} ORDER BY a{way}, 1{page}",
	"SELECT {group} AS g, COUNT(*) FROM orders WHERE {filter} GROUP BY 1 HAVING {having} ORDER BY g{way}{page}",
	"SELECT status, big, {aggregate} FROM orders GROUP BY status, big ORDER BY COUNT(*){way}, status, big{page}",
	"SELECT u.name, {aggregate} FROM users u JOIN orders ON user_id = u.id GROUP BY u.name",
	"SELECT DISTINCT {group} FROM orders WHERE {filter} ORDER BY 1{way}{page}",
	"SELECT DISTINCT status, ratio FROM orders",
}

// beyondTheRouter are shapes that only a SQL engine could answer.
var beyondTheRouter = []string{
	"SELECT a.id, b.id FROM orders a JOIN orders b ON a.total = b.total",
	"SELECT id, SUM(total) OVER () FROM orders",
	"SELECT id FROM orders WHERE total > (SELECT AVG(total) FROM orders)",
}

var choices = map[string][]string{
	"user":   {"3", "6", userNumber(1).String(), userNumber(6).String()},
	"key":    {"status", "total", "big", "ratio", "placed", "LOWER(status)", "total * -2", "COALESCE(status, 'b')", "LENGTH(status)", "user_id"},
	"group":  {"status", "total", "big", "ratio", "paid", "user_id % 3", "UPPER(status)", "CASE WHEN total > 5 THEN 'much' ELSE 'little' END"},
	"scalar": {"UPPER(status)", "ABS(total)", "COALESCE(ratio, 0) + 1", "NULLIF(status, 'a')"},
	"aggregate": {
		"COUNT(*)", "COUNT(status)", "SUM(total)", "SUM(big)", "SUM(ratio)", "MIN(total)", "MAX(big)", "MIN(paid)",
		"MAX(paid)", "AVG(total)", "AVG(ratio)", "AVG(LENGTH(status))", "COUNT(DISTINCT status)", "COUNT(DISTINCT user_id)", "SUM(DISTINCT total)",
		"COALESCE(SUM(total), 0)", "MAX(total) - MIN(total)", "ROUND(AVG(total), 1)", "SUM(CASE WHEN status = 'a' THEN 1 ELSE 0 END)",
	},
	"having":  {"COUNT(*) > 3", "SUM(total) > 10", "MAX(status) > 'c'", "AVG(ratio) < 1 OR MAX(total) IS NULL"},
	"filter":  {"1 = 1", "total > 3", "status = 'a'", "ratio IS NULL", "total > 1000"},
	"extreme": {"MIN", "MAX"},
	"join":    {"JOIN", "LEFT JOIN"},
	"not":     {"", "NOT"},
	"way":     {"", " DESC"},
	"page":    {"", " LIMIT 1", " LIMIT 7", " LIMIT 5 OFFSET 3", " LIMIT 20 OFFSET 70"},
}

var choice = regexp.MustCompile(`\{[a-z]+2?\}`)

func oneOf(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func filledIn(r *rand.Rand, shape string) string {
	chosen := map[string]string{}
	return choice.ReplaceAllStringFunc(shape, func(word string) string {
		if _, ok := chosen[word]; !ok {
			chosen[word] = oneOf(r, choices[strings.Trim(word, "{2}")]...)
		}
		return chosen[word]
	})
}

// fillAwkwardly gives each pool its share of the same rows. Half of the users and their orders have IDs from before a migration.
func fillAwkwardly(t *testing.T, server testdb.Server, databases ...testdb.Database) {
	text, moment, zone := "VARCHAR(20)", "TIMESTAMP(3) NULL", ""
	switch server {
	case testdb.SQLite:
		text, moment = "TEXT COLLATE NOCASE", "DATETIME"
	case testdb.Postgres:
		moment, zone = "TIMESTAMPTZ", "+00"
	}
	scripts := make([][]string, len(databases))
	r := rand.New(rand.NewPCG(1, 1))
	word := func() string {
		return oneOf(r, "NULL", "''", "'a'", "'A'", "'a '", "'ä'", "'b'", "'B'", "'é'", "'E'", "'z'", "'_'", "'10'", "'9'")
	}
	for n := range 16 {
		user := sqltype.ID(n + 1)
		if n >= 8 {
			user = userNumber(n - 8)
		}
		script := &scripts[int(user)%len(scripts)]
		*script = append(*script, fmt.Sprintf("INSERT INTO users VALUES (%d, %s)", user, word()))
		for k := range r.IntN(12) {
			id := sqltype.ID(n*20 + k + 1)
			if n >= 8 {
				id = user + sqltype.ID(k+1)<<30
			}
			// Berlin's clocks show 02:30 at the first two of these.
			placed := oneOf(r, "'2025-10-26 00:30:00"+zone+"'", "'2025-10-26 01:30:00"+zone+"'", "'2025-10-26 01:10:00.125"+zone+"'", "'1999-12-31 23:59:59"+zone+"'", "NULL")
			paid := placed
			if server.IsMySQL() { // whose groups and extremes in that hour depend on the index that it takes
				paid = strings.Replace(placed, "10-26", "10-27", 1)
			}
			*script = append(*script, fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, %s, %s, %s, %s, %s, %s)", id, user, word(),
				oneOf(r, "NULL", "0", "-2.25", "9.5", "10", "10.25", "100.75"), oneOf(r, "NULL", "1", "9007199254740993", "9007199254740992", "9223372036854775807"),
				oneOf(r, "NULL", "0.5", "-0.125", "1024"), placed, paid))
		}
	}
	for i, d := range databases {
		if server.IsMySQL() {
			d = d.With("time_zone=%27%2B00:00%27")
		}
		testdb.Exec(t, d.Open(t), slices.Concat([]string{
			"CREATE TABLE users (id BIGINT PRIMARY KEY, name " + text + ")",
			"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, status " + text + ", total DECIMAL(9, 2), big BIGINT, ratio DOUBLE PRECISION, placed " + moment + ", paid " + moment + ")",
		}, scripts[i])...)
	}
}

// inBerlin returns databases whose clocks repeat an hour.
func inBerlin(t *testing.T, server testdb.Server, n int) (all []testdb.Database) {
	create := func() testdb.Database { return server.New(t) }
	if server == testdb.Postgres {
		create = func() testdb.Database { return server.New(t).With("timezone=Europe/Berlin") }
	} else if server.IsMySQL() {
		private := server.StartInZone(t, "CET-1CEST,M3.5.0,M10.5.0/3")
		create = func() testdb.Database { return server.NewAt(t, private.Address) }
	}
	for range n {
		all = append(all, create())
	}
	return all
}

// folded hides which of some equal texts stands for its group, which is open on one database too.
func folded(server testdb.Server, text, answer string) string {
	if server == testdb.Postgres || !regexp.MustCompile(`GROUP BY|DISTINCT|MIN\(|MAX\(`).MatchString(text) {
		return answer
	}
	answer = strings.ToLower(answer)
	if server.IsMySQL() {
		answer = strings.NewReplacer("ä", "a", "é", "e").Replace(answer)
	}
	if server == testdb.MariaDB {
		answer = strings.ReplaceAll(answer, "a  ", "a ")
	}
	lines := strings.Split(answer, "\n")
	if !strings.Contains(text, "ORDER BY") {
		slices.Sort(lines)
	}
	return strings.Join(lines, "\n")
}

func TestShapesAnswerAsOneDatabaseDoes(t *testing.T) {
	testdb.Long(t)
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		all, s := inBerlin(t, server, 5), setup{}
		fillAwkwardly(t, server, all[4])
		fillAwkwardly(t, server, all[:4]...)
		plugin := &cluster{T: t, home: all[0], shards: all[:4], direct: []*sql.DB{all[0].Open(t)}}
		single := gormtest.Open(t, all[4], gorm.Config{})
		must.OK(t, plugin.open(s, plugin.shards...))
		viaSQL := plugin.throughSQL(gorm.Config{}, plainTables)
		must.OK(t, plugin.open(s, plugin.shards...)) // which now finds the tables on record
		fronts := []*gorm.DB{plugin.db, viaSQL.db}

		r := rand.New(rand.NewPCG(*seed, 0))
		for i := range *operations / 2 {
			text := filledIn(r, shapes[i%len(shapes)])
			want, wantErr := outcome(t, single, func(db *gorm.DB) *gorm.DB { return db }, text)
			if wantErr != nil { // SQLite has no sums beyond 64 bits
				must.Fail(t, wantErr, "overflow")
			}
			got, err := outcome(t, fronts[r.IntN(2)], allShards, text)
			if refused(err) || (err == nil) != (wantErr == nil) || err == nil && folded(server, text, got) != folded(server, text, want) {
				t.Errorf("%s\ngot  %q, %v\nwant %q, %v", text, got, err, want, wantErr)
			}
		}
		for _, text := range beyondTheRouter {
			for _, db := range fronts {
				_, err := outcome(t, db, allShards, text)
				must.True(t, refused(err), "%s: %v", text, err)
				must.Fail(t, err, "Vitess")
			}
		}
		if server.IsMySQL() {
			for i := range all {
				all[i] = all[i].With("time_zone=%27%2B00:00%27")
			}
			plugin.home = all[0]
			must.OK(t, plugin.open(s, all[:4]...))
			checkRepeatedHour(t, server, fronts[0], plugin.db)
		}
	})
}

func TestEnumsSortByTheirNumbers(t *testing.T) {
	onBothFronts(t, []testdb.Server{testdb.MySQL, testdb.MariaDB}, setup{}, func(c *cluster) {
		c.seed(4)
		must.OK(c, c.all().Exec("ALTER TABLE users ADD size ENUM('small', 'medium', 'large')").Error)
		must.OK(c, c.all().Exec("UPDATE users SET size = 3 - age % 3").Error)
		var sizes []string
		must.OK(c, c.all().Table("users").Order("size").Pluck("size", &sizes).Error)
		must.Equal(c, sizes, []string{"small", "medium", "large", "large"})
		for _, group := range []string{"id", "age"} {
			must.Be(c, c.all().Table("users").Group(group).Order("MAX(size)").Pluck("MAX(size)", &sizes).Error, gormflake.ErrCannotMerge, "ENUM")
			must.OK(c, c.all().Table("users").Group(group).Order("MAX(size + 0)").Pluck("MAX(size)", &sizes).Error)
			must.Equal(c, sizes, []string{"small", "medium", "large", "large"})
		}
	})
}

func TestFirstAndLastByATextKey(t *testing.T) {
	type Coupon struct {
		Code   string     `gorm:"primaryKey;size:20"`
		UserID sqltype.ID `gormflake:"shard"`
	}
	eachCluster(t, func(c *cluster) {
		must.OK(c, c.db.AutoMigrate(&Coupon{}))
		must.OK(c, c.db.Create([]Coupon{{"m", base}, {"z", base + 1}, {"b", base + 2}, {"k", base + 3}}).Error)
		var first, last Coupon
		must.OK(c, c.all().First(&first).Error)
		must.OK(c, c.all().Last(&last).Error)
		must.Equal(c, []string{first.Code, last.Code}, []string{"b", "z"})
	})
}

// checkRepeatedHour gives the users 1, 2 and 3 Berlin's 02:40, then its second 02:10 and its second 02:40.
func checkRepeatedHour(t *testing.T, server testdb.Server, berlin, utc *gorm.DB) {
	must.OK(t, allShards(utc).Exec("ALTER TABLE users ADD seen TIMESTAMP NULL, ADD KEY (seen)").Error)
	for id, seen := range []string{"26 00:40", "26 01:10", "26 01:40", "26 02:00", "25 23:59"} {
		must.OK(t, utc.Exec("UPDATE users SET seen = ? WHERE id = ?", "2025-10-"+seen, id+1).Error)
	}
	check := func(db *gorm.DB, text, want string) {
		var answer []string
		if err := allShards(db).Raw(text).Scan(&answer).Error; want == "" {
			must.Be(t, err, gormflake.ErrCannotMerge, "an hour that the time zone repeats")
		} else if got := strings.Join(answer, " "); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %q, %v\nwant %q", text, got, err, want)
		}
	}
	const latest, groups = "SELECT MAX(seen) FROM users WHERE id IN ", "SELECT COUNT(*) FROM users WHERE id IN (1, 2, 3) GROUP BY "
	for text, want := range map[string][2]string{ // on MySQL and on MariaDB, and empty for a refusal
		latest + "(1, 2)":                 {"", "02:10"},
		latest + "(1, 2) GROUP BY id > 0": {"", ""},
		latest + "(1, 2, 4)":              {"03:00", "03:00"},
		latest + "(2, 5)":                 {"02:10", "02:10"},
		latest + "(1, 3)":                 {"02:40", "02:40"},
		"SELECT MIN(seen) FROM users":     {"01:59", "01:59"},
		"SELECT UNIX_TIMESTAMP(MAX(seen)) FROM users WHERE id < 3":          {"", ""},
		"SELECT MAX(UNIX_TIMESTAMP(seen)) FROM users WHERE id < 3":          {"1761441000", "1761441000"},
		"SELECT COUNT(*) FROM users WHERE id IN (1, 2, 6, 7) GROUP BY seen": {"2 1 1", "2 1 1"},
		groups + "seen":                   {"", "1 1 1"},
		groups + "CAST(seen AS DATETIME)": {"1 2", "1 2"},
	} {
		check(berlin, text, want[slices.Index(testdb.MySQLs, server)])
	}
	check(utc, latest+"(1, 2)", "01:10")
	check(utc, groups+"seen", "1 1 1")
}
