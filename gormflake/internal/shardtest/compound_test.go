package shardtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type Writer struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:30;uniqueIndex"`
	Score int
}

type Essay struct {
	WriterID sqltype.ID `gormflake:"shard"`
	ID       sqltype.ID
	Title    string  `gorm:"size:50"`
	Price    float64 `gorm:"type:decimal(9,2)"`
	Written  time.Time
}

type Genre struct {
	ID   sqltype.ID `gormflake:"broadcast"`
	Name string     `gorm:"size:10"`
}

// keyedCompounds need no AllShards, and the others do. @0 to @7 are arguments with the writers' IDs. The order of the rows counts.
var (
	keyedCompounds = []string{
		"SELECT id, w.email, c.score FROM writers w JOIN writers b USING (id) LEFT JOIN writers c USING (id) WHERE id = @1",
		"SELECT COUNT(*) FROM essays a JOIN essays b USING (writer_id) JOIN essays c USING (writer_id) WHERE writer_id IN (@2, @3)",
		"SELECT EXISTS (SELECT 1 FROM writers WHERE email = 'w3')",
		"SELECT EXISTS (SELECT 1 FROM writers WHERE email = 'none') AS found",
		"SELECT NOT EXISTS (SELECT 1 FROM writers w JOIN essays e ON e.writer_id = w.id WHERE w.email = 'w2' AND price > 1 LIMIT 1)",
		"SELECT COUNT(*) AS n FROM (SELECT DISTINCT title FROM essays WHERE writer_id IN (@1, @2, @3)) t",
		"SELECT COUNT(*) FROM (SELECT id FROM writers WHERE email IN ('w1', 'w2', 'w3') LIMIT 2) t",
		"SELECT score FROM writers WHERE id = @3 UNION ALL SELECT SUM(price) FROM essays WHERE writer_id = @2 UNION ALL SELECT NULL UNION ALL SELECT score FROM writers WHERE email = 'w1'",
		"SELECT COUNT(*) FROM essays WHERE writer_id = @2 UNION ALL SELECT COUNT(*) FROM writers WHERE email = 'none' UNION ALL SELECT COUNT(*) FROM essays WHERE writer_id = @1",
		"SELECT email FROM writers WHERE id = @3 OR id = 0 UNION ALL SELECT name FROM genres UNION ALL SELECT email FROM writers WHERE id = @0 LIMIT 3 OFFSET 1",
		"SELECT * FROM essays WHERE writer_id = @1 UNION ALL SELECT * FROM essays WHERE writer_id IN (@2, @3) ORDER BY written DESC, title, id LIMIT 6",
		"SELECT w.id, e.id FROM writers w JOIN essays e ON e.writer_id = w.id WHERE w.id = @4 UNION ALL SELECT id, id FROM writers WHERE id = @1",
		"!sqlite (SELECT id FROM essays WHERE writer_id = @3 ORDER BY id DESC LIMIT 1) UNION ALL (SELECT id FROM essays WHERE writer_id = @2 ORDER BY id LIMIT 1 OFFSET 1)",
		"!sqlite SELECT COUNT(*) FROM ((SELECT id FROM essays WHERE writer_id = @3 LIMIT 2) UNION ALL (SELECT id FROM writers WHERE id = @2)) t",
		"mysql SELECT score AS v FROM writers WHERE id IN (@1, @2, @7) UNION ALL SELECT written FROM essays WHERE writer_id = @4 ORDER BY v",
	}
	spreadCompounds = []string{
		"SELECT id, c.email FROM writers a JOIN writers b USING (id) JOIN writers c USING (id) ORDER BY id",
		"SELECT COUNT(*) FROM (SELECT DISTINCT title FROM essays) t",
		"SELECT COUNT(1) AS n FROM (SELECT title, SUM(price) AS s FROM essays GROUP BY title HAVING COUNT(*) > 6 ORDER BY s DESC) t LIMIT 1",
		"SELECT COUNT(*) FROM (SELECT * FROM essays ORDER BY title LIMIT 10 OFFSET 15) t",
		"SELECT COUNT(*) FROM (SELECT MAX(price) AS m FROM essays WHERE price < 0) t",
		"SELECT COUNT(*) FROM (SELECT DISTINCT title FROM essays WHERE price < 0) t",
		"WITH dear AS (SELECT * FROM essays WHERE price > 1 AND writer_id <> @1) SELECT COUNT(*) FROM (SELECT DISTINCT price FROM dear) t",
		"SELECT COUNT(*) FROM (SELECT id FROM writers UNION ALL SELECT id FROM essays UNION ALL SELECT id FROM genres) t",
		"SELECT 'writer' AS kind, email AS label, id FROM writers UNION ALL SELECT 'essay', title, id FROM essays ORDER BY label DESC, kind, 3 LIMIT 12 OFFSET 5",
		"SELECT UPPER(email) AS u FROM writers UNION ALL SELECT title FROM essays WHERE writer_id = @3 ORDER BY u DESC",
		"SELECT score AS n FROM writers UNION ALL SELECT price FROM essays UNION ALL SELECT 7 ORDER BY 1",
		"WITH good AS (SELECT id FROM writers WHERE score > 20) SELECT id FROM good UNION ALL SELECT DISTINCT writer_id FROM essays WHERE writer_id IS NOT NULL ORDER BY id DESC",
	}
	refusedCompounds = []string{
		"SELECT email FROM writers UNION SELECT title FROM essays",
		"SELECT id FROM writers WHERE id = @1 UNION ALL SELECT id FROM writers WHERE id = @2 EXCEPT SELECT 1",
		"SELECT COUNT(*) FROM writers UNION ALL SELECT COUNT(*) FROM essays",
		"SELECT id FROM writers WHERE id = @1 UNION ALL SELECT id FROM at_home",
		"SELECT MAX(id) FROM (SELECT id FROM writers UNION ALL SELECT id FROM essays) t",
		"SELECT COUNT(*) FROM (SELECT id FROM writers UNION SELECT id FROM essays) t",
		"SELECT COUNT(*) FROM (SELECT DISTINCT title FROM essays) t WHERE title > 'a'",
	}
)

// describeAnswer returns a query's columns with their types, and its rows in their order.
func describeAnswer(t *testing.T, db *gorm.DB, text string) (string, error) {
	ids := map[string]any{}
	for n := range 8 {
		ids[fmt.Sprint(n)] = base + sqltype.ID(n)
	}
	query := db.Raw(text)
	if strings.Contains(text, "@") {
		query = db.Raw(text, ids)
	}
	rows, err := query.Rows()
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var out strings.Builder
	var cells []any
	for _, column := range must.Get(rows.ColumnTypes())(t) {
		fmt.Fprint(&out, column.Name(), " ", column.DatabaseTypeName(), "; ")
		cells = append(cells, new(any))
	}
	for rows.Next() {
		must.OK(t, rows.Scan(cells...))
		for _, cell := range cells {
			fmt.Fprintf(&out, "%#v ", *cell.(*any))
		}
		out.WriteString("\n")
	}
	return out.String(), rows.Err()
}

func TestCompoundStatementsAnswerAsOneDatabaseDoes(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c, single := databases(t, server, setup{}), gormtest.Open(t, server.New(t), gorm.Config{})
		must.OK(t, c.open(setup{}, c.shards...))
		for _, db := range []*gorm.DB{single, c.db} {
			must.OK(t, db.AutoMigrate(&Writer{}, &Essay{}, &Genre{}))
			must.OK(t, db.Exec("CREATE TABLE at_home (id BIGINT)").Error)
			must.OK(t, db.Exec("INSERT INTO genres VALUES (1, 'verse')").Error)
		}
		fronts := []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db}
		for n := range 8 {
			id, values, args := base+sqltype.ID(n), "", []any{}
			for k := range n%4 + 1 {
				values += ", (?, ?, ?, ?, ?)"
				args = append(args, id, id+sqltype.ID(128*(k+1)), []string{"b", "c", "a"}[(n+k)%3], float64(n*k)/4, time.Date(2025, 1, 1+(n+k)%5, 0, 0, 0, 0, time.UTC))
			}
			for _, db := range []*gorm.DB{single, fronts[n%2]} {
				must.OK(t, db.Exec("INSERT INTO writers VALUES (?, ?, ?)", id, fmt.Sprint("w", n), n*9).Error)
				must.OK(t, db.Exec("INSERT INTO essays VALUES"+values[1:], args...).Error)
			}
		}
		must.Equal(t, []int{c.inPlace("writers", "id"), c.inPlace("essays", "writer_id")}, []int{8, 20})

		for i, text := range slices.Concat(keyedCompounds, spreadCompounds) {
			text, notSQLite := strings.CutPrefix(text, "!sqlite ")
			text, onlyMySQL := strings.CutPrefix(text, "mysql ")
			if notSQLite && server == testdb.SQLite || onlyMySQL && !server.IsMySQL() {
				continue
			}
			want := must.Get(describeAnswer(t, single, text))(t)
			for _, db := range fronts {
				if i >= len(keyedCompounds) {
					_, err := describeAnswer(t, db, text)
					must.Be(t, err, gormflake.ErrNoShardKey, "AllShards")
					db = allShards(db)
				}
				if got, err := describeAnswer(t, db, text); got != want || err != nil {
					t.Errorf("%s\ngot  %q, %v\nwant %q", text, got, err, want)
				}
			}
		}
		for i, text := range refusedCompounds {
			_, err := describeAnswer(t, allShards(fronts[i%2]), text)
			must.Be(t, err, gormflake.ErrCannotMerge)
		}
		checkDescriptions(c, fronts)
		checkInsertsWithoutColumns(c, fronts)
	})
}

func checkDescriptions(c *cluster, fronts []*gorm.DB) {
	var texts []string
	single := gormtest.Open(c, c.shards[0], gorm.Config{})
	if server := c.home.Server; server.IsMySQL() {
		texts = []string{"DESCRIBE essays", "DESC genres", "SHOW FULL COLUMNS FROM essays LIKE 't%'", "SHOW CREATE TABLE essays", "SHOW INDEX FROM essays WHERE Key_name IN ('none')"}
	} else if server == testdb.SQLite {
		texts = []string{"PRAGMA table_info(essays)", "PRAGMA index_list('writers')"}
	}
	for _, text := range texts {
		want := must.Get(describeAnswer(c.T, single, text))(c)
		for _, db := range append(fronts, allShards(c.db), gormflake.OnShard(c.db, base+1)) {
			if got, err := describeAnswer(c.T, db, text); got != want || err != nil {
				c.Errorf("%s\ngot  %q, %v\nwant %q", text, got, err, want)
			}
		}
	}
}

// An INTEGER PRIMARY KEY has no collation, so that of the second part counts. Only the first front has the model that says so.
func TestUnionIsNotSortedByTheCollationOfARowID(t *testing.T) {
	t.Parallel()
	type Ticket struct {
		Number   int64      `gorm:"primaryKey;autoIncrement:false"`
		WriterID sqltype.ID `gormflake:"shard"`
		Title    string     `gorm:"type:text COLLATE NOCASE"`
	}
	c := clusterOf(t, testdb.SQLite, setup{}, &Ticket{})
	must.OK(c, c.db.Create([]Ticket{{1, base, "B"}, {2, base + 1, "a"}}).Error)
	for _, db := range []*gorm.DB{c.throughSQL(gorm.Config{}).db, c.db} {
		var got []string
		union := func(first, second string) error {
			return allShards(db).Raw("SELECT " + first + " FROM tickets UNION ALL SELECT " + second + " FROM tickets ORDER BY 1 DESC LIMIT 2").Scan(&got).Error
		}
		must.Be(c, union("number", "title"), gormflake.ErrCannotMerge, "number + 0")
		must.OK(c, union("number + 0", "title"))
		must.Equal(c, got, []string{"B", "a"})
		must.OK(c, union("title", "number"))
		must.Equal(c, got, []string{"B", "a"})
		must.OK(c, union("number", "LENGTH(title)"))
	}
}

// checkInsertsWithoutColumns changes the table behind the router's back.
func checkInsertsWithoutColumns(c *cluster, fronts []*gorm.DB) {
	server := c.home.Server
	must.Fail(c, fronts[0].Exec("INSERT INTO writers VALUES (?, 'w1', 0)", base+10).Error, "idx_writers_email")
	must.Fail(c, fronts[1].Exec("INSERT INTO writers VALUES (?, 'x', 0, 0)", base+10).Error, "one value or item for each column")
	must.Be(c, gormflake.OnShard(c.db, base).Exec("INSERT INTO essays VALUES (?, ?, 'a', 0, NULL)", base+1, base+1+1280).Error, gormflake.ErrWrongShard)

	change, row := "ALTER TABLE writers ADD twice INT GENERATED ALWAYS AS (score * 2) STORED", "(%d, 'x%[1]d', 21, DEFAULT)"
	switch {
	case server == testdb.SQLite:
		change, row = strings.Replace(change, "STORED", "VIRTUAL", 1), "(%d, 'x%[1]d', 21)"
	case server.IsMySQL():
		change, row = change+", ADD unseen INT INVISIBLE FIRST, MODIFY score BIGINT AFTER unseen", "(21, %d, 'x%[1]d', DEFAULT)"
	}
	for _, pool := range c.direct {
		testdb.Exec(c, pool, change)
	}
	for i, db := range fronts {
		id := base + sqltype.ID(20+2*i)
		must.OK(c, db.Transaction(func(tx *gorm.DB) error {
			return allShards(tx).Exec("INSERT INTO writers VALUES " + fmt.Sprintf(row, id) + ", " + fmt.Sprintf(row, id+1)).Error
		}))
		var twice int
		must.OK(c, db.Raw("SELECT twice FROM writers WHERE email = ?", fmt.Sprintf("x%d", id+1)).Scan(&twice).Error)
		must.Equal(c, twice, 42)
	}
	must.Equal(c, c.inPlace("writers", "id"), 12)
}
