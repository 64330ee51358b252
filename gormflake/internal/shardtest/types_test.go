package shardtest

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
)

var onlyTypes = flag.String("types", "", "a pattern for the column types that the matrix of types is limited to")

// driverOptions are added to the DSN. The first of each driver is its usual one.
var driverOptions = map[string][]string{
	"mysql": {
		"parseTime=true", "parseTime=false", "sql_mode=CONCAT(@@sql_mode,',ANSI_QUOTES')&columnsWithAlias=true",
		"interpolateParams=true", "loc=Asia%2FTokyo&time_zone=%27%2B09:00%27",
	},
	"pgx": {
		"default_query_exec_mode=cache_statement", "default_query_exec_mode=cache_describe", "default_query_exec_mode=describe_exec",
		"default_query_exec_mode=exec", "default_query_exec_mode=simple_protocol&timezone=Europe/Berlin",
	},
	"sqlite3": {"_loc=UTC", "_loc=Asia/Tokyo"},
}

// answeredShare is the least percentage of the valid statements that the whole matrix has to answer.
var answeredShare = map[testdb.Server]float64{testdb.MySQL: 62.5, testdb.MariaDB: 61.5, testdb.Postgres: 81.3, testdb.SQLite: 84.1}

// thingsRows is the size of the table. Its groups 0 to 4 have values, and its group 5 has none.
const thingsRows = 30

// fillThings makes the table in some databases, and gives each its share of the rows.
func fillThings(t *testing.T, columns []columnType, databases ...testdb.Database) {
	server := databases[0].Server
	create, rows := "CREATE TABLE things (id BIGINT PRIMARY KEY, g INT", make([][]string, len(databases))
	for _, c := range columns {
		create += ", " + c.declared
	}
	r := rand.New(rand.NewPCG(1, 1))
	for n := range thingsRows {
		group := n * n / 160 // so that their sizes differ
		row := fmt.Sprintf("(%d, %d", n+1, group)
		for _, c := range columns {
			values := append(strings.Split(c.values, " | "), "NULL")
			switch {
			case group == 5:
				row += ", NULL"
			case n < len(values):
				row += ", " + values[n]
			default:
				row += ", " + oneOf(r, values...)
			}
		}
		rows[(n+1)%len(rows)] = append(rows[(n+1)%len(rows)], row+")")
	}
	for i, d := range databases {
		if server.IsMySQL() {
			d = d.With("sql_mode=ALLOW_INVALID_DATES")
		} else if server == testdb.Postgres {
			testdb.Exec(t, d.Open(t), postgresOwnTypes...)
		}
		testdb.Exec(t, d.Open(t), create+")", "INSERT INTO things VALUES "+strings.Join(rows[i], ", "))
	}
}

// twins are one database and four shards that have the same rows.
type twins struct{ single, sharded *sql.DB }

func openTwins(t *testing.T, all []testdb.Database, options string) twins {
	var pools []*sql.DB
	for _, d := range all {
		pools = append(pools, d.With(options).Open(t))
	}
	c := &cluster{T: t, home: all[0]}
	return twins{pools[4], c.openSQL(pools[0], shardsql.WithShards(pools[:4]...), thingsTable)}
}

var thingsTable = shardsql.WithTables(shardsql.Table{Name: "things", Key: "id"})

// cellsOf returns an answer's names and then its values.
func cellsOf(ctx context.Context, db *sql.DB, text string, args ...any) ([]string, error) {
	rows, err := db.QueryContext(shardsql.AllShards(ctx), text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all, err := rows.Columns()
	row, into := make([]sql.NullString, len(all)), make([]any, len(all))
	for i := range row {
		into[i] = &row[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(into...)
		for _, v := range row {
			all = append(all, map[bool]string{true: v.String, false: "<NULL>"}[v.Valid])
		}
	}
	return all, errors.Join(err, rows.Err())
}

// A typedQuery is one cell of the matrix.
type typedQuery struct {
	text, declared string
	args           []any
	mustAnswer     bool
	// tolerance is the share by which a sum of floats may differ, since that depends on the order of its terms.
	tolerance float64
}

func (q typedQuery) agrees(got, want string) bool {
	x, errX := strconv.ParseFloat(got, 64)
	y, errY := strconv.ParseFloat(want, 64)
	return got == want || q.tolerance > 0 && errX == nil && errY == nil && math.Abs(x-y) <= q.tolerance*math.Abs(y)
}

var (
	addsUp  = regexp.MustCompile(`SUM|AVG`)
	isFloat = regexp.MustCompile(`(?i)float|double|real|char|text|binary|blob|json|enum|set`) // MySQL adds up text as doubles
	isTime  = regexp.MustCompile(`DATE|TIME`)
	operand = regexp.MustCompile(`\{(M..\(@\)|@)\}`)
)

// matrix returns every place for every type, and the columns that they need.
func matrix(server testdb.Server) (queries []typedQuery, columns []columnType) {
	places := slices.Concat(dashboards, otherPlaces)
	for _, e := range slices.Concat(expressions, ownExpressions[server.Driver()]) {
		for _, around := range aroundExpressions {
			places = append(places, operand.ReplaceAllStringFunc(around, func(value string) string {
				if value == "{@}" { // it is the aggregate that makes this the router's to work out
					return "CASE WHEN COUNT(*) > 0 THEN " + strings.ReplaceAll(e, "#", "@") + " END, " + strings.ReplaceAll(strings.Replace(e, "0", "COUNT(*)", 1), "#", "COALESCE(@, MAX(@))")
				}
				return strings.ReplaceAll(e, "#", strings.Trim(value, "{}"))
			}))
		}
	}
	for _, beside := range []string{"@ + COUNT(*)", "CONCAT(@, COUNT(*))", "@ || COUNT(*)", "COALESCE(@, MAX(@))", "CASE WHEN COUNT(*) > 0 THEN @ END"} {
		places = append(places, "SELECT MIN(id), "+beside+" FROM things GROUP BY @ ORDER BY 1")
	}
	for i, c := range typesOf(server) {
		name, values := fmt.Sprint("c", i), strings.Split(c.values, " | ")
		columns = append(columns, columnType{declared: name + " " + c.declared, values: c.values})
		if !regexp.MustCompile(*onlyTypes).MatchString(c.declared) {
			continue
		}
		for at, place := range places {
			q := typedQuery{declared: c.declared, mustAnswer: c.ordinary && at < len(dashboards) && (!isTime.MatchString(c.declared) || !addsUp.MatchString(place))}
			q.text = strings.NewReplacer("@", name, "{first}", values[0], "{second}", values[1]).Replace(place)
			switch {
			case isServersFault(server, c, place):
				continue
			case !addsUp.MatchString(place):
			case c.declared == "real":
				q.tolerance = 1e-6
			case server == testdb.SQLite || isFloat.MatchString(c.declared):
				q.tolerance = 1e-14
			}
			queries = append(queries, q)
		}
	}
	return queries, columns
}

// withArgument gives each query one, for which MySQL's driver goes over to its binary protocol.
func withArgument(server testdb.Server, queries []typedQuery) []typedQuery {
	condition := "FROM things WHERE id <> ?"
	if server == testdb.Postgres {
		condition = "FROM things WHERE id <> $1"
	}
	queries, replacer := slices.Clone(queries), strings.NewReplacer("FROM things WHERE", condition+" AND", "FROM things", condition)
	for i, q := range queries {
		queries[i].text, queries[i].args = replacer.Replace(q.text), []any{0}
	}
	return queries
}

// compare runs some queries on both, and returns the percentage of the valid ones that the shards answer.
func (w twins) compare(t *testing.T, queries []typedQuery) float64 {
	var invalid, refusals, answered, different, raw int
	for _, q := range queries {
		want, wantErr := cellsOf(t.Context(), w.single, q.text, q.args...)
		if wantErr != nil {
			invalid++
			continue
		}
		switch got, err := cellsOf(t.Context(), w.sharded, q.text, q.args...); {
		case refused(err):
			refusals++
			if q.mustAnswer {
				t.Errorf("refused for %s: %s\n%v", q.declared, q.text, err)
			}
		case err != nil:
			raw++
			t.Errorf("raw error for %s: %s\n%v", q.declared, q.text, err)
		case !slices.EqualFunc(got, want, q.agrees):
			different++
			t.Errorf("different for %s: %s\ngot  %q\nwant %q", q.declared, q.text, got, want)
		default:
			answered++
		}
	}
	share := 100 * float64(answered) / float64(len(queries)-invalid)
	t.Logf("%d valid statements: %d answered (%.2f%%), %d refused, %d different, %d raw errors", len(queries)-invalid, answered, share, refusals, different, raw)
	return share
}

func (w twins) checkKnownCases(t *testing.T, server testdb.Server) {
	for _, c := range knownCases {
		if c.drivers != "" && !strings.Contains(c.drivers, server.Driver()) {
			continue
		}
		want, wantErr := cellsOf(t.Context(), w.single, c.text)
		got, err := cellsOf(t.Context(), w.sharded, c.text)
		if refused(err) && strings.Contains(err.Error(), "beyond 9999") { // in pgx's modes that read text
			continue
		}
		if c.advice == "" && (errors.Join(err, wantErr) != nil || !slices.Equal(got, want)) || c.advice != "" && (!refused(err) || !strings.Contains(err.Error(), c.advice)) {
			t.Errorf("%s\ngot  %q, %v\nwant %q, %v, or the advice %q", c.text, got, err, want, wantErr, c.advice)
		}
	}
}

// checkRandomOrder draws from one row in a shard and seven in another. A fair draw fails this once in 10^8 runs.
func (w twins) checkRandomOrder(t *testing.T, server testdb.Server) {
	text, lonely := "SELECT id FROM things WHERE id = 1 OR id % 4 = 0 ORDER BY RANDOM() LIMIT 1", 0
	if server.IsMySQL() {
		text = strings.Replace(text, "RANDOM", "RAND", 1)
	}
	for range 100 {
		if must.Get(cellsOf(t.Context(), w.sharded, text))(t)[1] == "1" {
			lonely++
		}
	}
	must.True(t, lonely < 36, "one row of 8 came first in %d of 100 draws", lonely)
}

func TestEveryTypeMergesExactlyOrIsRefused(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		queries, columns := matrix(server)
		columns = slices.Concat(columns, knownColumns[server.Driver()], []columnType{{declared: "word VARCHAR(20)", values: someWords}})
		all := []testdb.Database{server.New(t), server.New(t), server.New(t), server.New(t), server.New(t)}
		fillThings(t, columns, all[:4]...)
		fillThings(t, columns, all[4])
		for i, options := range driverOptions[server.Driver()] {
			t.Run(fmt.Sprint("options", i), func(t *testing.T) {
				if i > 0 && !strings.Contains(options, "ANSI_QUOTES") {
					testdb.Soak(t)
				}
				w, queries := openTwins(t, all, options), queries
				if i%2 == 1 {
					queries = withArgument(server, queries)
				}
				t.Run("known", func(t *testing.T) {
					w.checkKnownCases(t, server)
					w.checkRandomOrder(t, server)
				})
				t.Run("slice", func(t *testing.T) {
					r, some := rand.New(rand.NewPCG(*seed, uint64(i))), make([]typedQuery, min(len(queries), *operations/15))
					for n := range some {
						some[n] = queries[r.IntN(len(queries))]
					}
					w.compare(t, some)
				})
				t.Run("whole", func(t *testing.T) {
					testdb.Soak(t)
					share := w.compare(t, queries)
					must.True(t, *onlyTypes != "" || share >= answeredShare[server], "%.2f%% are answered, and %.2f%% were", share, answeredShare[server])
				})
			})
		}
	})
}

// The texts are more than MariaDB's default packet takes, both as an order and as the values of a formula.
func TestAMergeLargerThanAPacketIsExact(t *testing.T) {
	testdb.Soak(t)
	server := testdb.MariaDB
	all := []testdb.Database{server.New(t), server.New(t), server.New(t), server.New(t), server.New(t)}
	for i, d := range all {
		testdb.Exec(t, d.Open(t), "CREATE TABLE things (id BIGINT PRIMARY KEY, word VARCHAR(100))", fmt.Sprintf(
			"INSERT INTO things SELECT seq, IF(seq %% 99 = 0, NULL, RPAD(IF(seq > 90000, UPPER(MD5(seq - 90000)), MD5(seq)), 100, 'x')) FROM seq_1_to_95000 WHERE %d IN (4, seq %% 4)", i))
	}
	openTwins(t, all, "parseTime=true").compare(t, []typedQuery{
		{text: "SELECT id FROM things ORDER BY word DESC, id", mustAnswer: true},
		{text: "SELECT MIN(id), COUNT(*) + 1 FROM things GROUP BY word HAVING MIN(id) % 7 > 0 ORDER BY REVERSE(MAX(word)), 1", mustAnswer: true},
	})
}
