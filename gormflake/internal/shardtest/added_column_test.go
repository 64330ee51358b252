package shardtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// A Lamp's table gains columns.
type Lamp struct {
	ID    sqltype.ID `gormflake:"shard"`
	Watts int
}

// withLamps gives a test both fronts of a cluster with the lamps 1 to 4, whose watts are 9 to 6.
func withLamps(t *testing.T, servers []testdb.Server, test func(c *cluster, fronts []*gorm.DB)) {
	testdb.Each(t, servers, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s := setup{homeIsShard0: true}
		c := databases(t, server, s)
		must.OK(t, c.open(s, c.shards...))
		must.OK(t, c.db.AutoMigrate(&Lamp{}))
		must.OK(t, c.db.Create([]Lamp{{1, 9}, {2, 8}, {3, 7}, {4, 6}}).Error)
		test(c, []*gorm.DB{c.db, c.throughSQL(gorm.Config{}).db})
	})
}

// answerLine returns the columns and the rows of an answer as one line.
func answerLine(db *gorm.DB, query string, args ...any) (string, error) {
	rows, err := db.Raw(query, args...).Rows()
	if err != nil {
		return "", err
	}
	defer rows.Close()
	names, err := rows.Columns()
	line := strings.Join(names, " ")
	for err == nil && rows.Next() {
		values, targets := make([]int, len(names)), make([]any, len(names))
		for i := range values {
			targets[i] = &values[i]
		}
		if err = rows.Scan(targets...); err == nil {
			line += fmt.Sprint(" ", values)
		}
	}
	if err != nil {
		return "", err
	}
	return line, rows.Err()
}

func TestColumnAddedShardByShardFailsNoStatement(t *testing.T) {
	withLamps(t, testdb.Durable, func(c *cluster, fronts []*gorm.DB) {
		for _, db := range fronts {
			fronts = append(fronts, db.Session(&gorm.Session{PrepareStmt: true}))
		}
		ids := []int{1, 2, 3, 4}
		check := func(added, value string) {
			answers := func(db *gorm.DB, want, query string, args ...any) {
				c.Helper()
				must.Equal(c, must.Get(answerLine(db, query, args...))(c), strings.NewReplacer("+", added, "~", value).Replace(want))
			}
			for _, db := range fronts {
				var lamps []Lamp
				must.OK(c, db.Order("watts").Limit(3).Find(&lamps, ids).Error)
				must.Equal(c, lamps, []Lamp{{4, 6}, {3, 7}, {2, 8}})
				var lamp Lamp
				must.OK(c, db.First(&lamp, 2).Error)
				must.Equal(c, lamp, Lamp{2, 8})
				answers(db, "id watts+ id watts+ [4 6~ 4 6~] [3 7~ 3 7~]", "SELECT * FROM lamps a JOIN lamps b ON a.id = b.id WHERE a.id IN ? ORDER BY a.watts LIMIT 2", ids)
				answers(db, "id watts+ [1 9~] [2 8~] [3 7~] [4 6~]", "SELECT DISTINCT * FROM lamps WHERE id IN ? ORDER BY id", ids)
				if !c.home.Server.IsMySQL() {
					answers(db, "id watts+ [4 6~] [1 9~] [2 8~] [3 7~]", "UPDATE lamps SET watts = watts WHERE id IN ? RETURNING *", ids)
				}
				if c.home.Server != testdb.SQLite {
					must.OK(c, db.Transaction(func(tx *gorm.DB) error {
						answers(tx, "id watts+ [1 9~] [2 8~] [3 7~] [4 6~]", "SELECT * FROM lamps WHERE id IN ? FOR UPDATE", ids)
						return nil
					}))
				}
			}
		}
		for _, shard := range []int{2, 0, 3, 1} {
			check("", "")
			testdb.Exec(c, c.direct[shard], "ALTER TABLE lamps ADD lumens INT DEFAULT 50")
		}
		check(" lumens", " 50")
	})
}

func TestStalePreparedStatementsAreRenewed(t *testing.T) {
	withLamps(t, postgres, func(c *cluster, fronts []*gorm.DB) {
		for n, db := range fronts {
			change := func(name string) { testdb.Exec(c, c.direct[1], fmt.Sprintf("ALTER TABLE lamps ADD %s%d INT", name, n)) }
			create := func() {
				must.OK(c, db.Clauses(clause.Returning{}).Create(&[]Lamp{{ID: 8}, {ID: 9}}).Error)
				must.Equal(c, db.Delete(&Lamp{}, []int{8, 9}).RowsAffected, 2)
			}
			create()
			change("a")
			create()

			// The shard's part has earlier work, which the error has undone.
			dim := func(tx *gorm.DB) error {
				return errors.Join(tx.Exec("UPDATE lamps SET watts = watts - 1 WHERE id = 1").Error, tx.First(&Lamp{}, 1).Error)
			}
			must.OK(c, db.Transaction(dim))
			change("b")
			if err := db.Transaction(dim); err != nil { // it may also get a connection that has prepared nothing
				must.Fail(c, err, "cached plan")
				must.OK(c, db.Transaction(dim))
			}
			must.Equal(c, c.number(db, "SELECT watts FROM lamps WHERE id = 1"), 7-2*n)
		}
	})
}

func TestOnlyAddedColumnsAreLeftOut(t *testing.T) {
	withLamps(t, []testdb.Server{testdb.MariaDB}, func(c *cluster, fronts []*gorm.DB) {
		refused := func(query string) {
			c.Helper()
			for _, db := range fronts {
				must.Be(c, must.Err(answerLine(allShards(db), query)), gormflake.ErrCannotMerge, "different columns")
			}
		}
		// Shard 1 has more rows than are read ahead.
		testdb.Exec(c, c.direct[1], "ALTER TABLE lamps ADD a INT FIRST, ADD b INT AFTER id", "INSERT INTO lamps (a, id, watts) SELECT seq, seq, 0 FROM seq_5_to_2401_step_4")
		testdb.Exec(c, c.direct[2], "ALTER TABLE lamps ADD a INT FIRST")
		for _, db := range fronts {
			all := must.Get(answerLine(allShards(db), "SELECT * FROM lamps"))(c)
			must.True(c, strings.HasPrefix(all, "id watts [1 9] [2 8] [3 7] [4 6] [5 0] [9 0]") && strings.HasSuffix(all, "[2401 0]"), "got %s", all)
		}
		refused("SELECT DISTINCT * FROM lamps")
		refused("SELECT 1 AS a, lamps.* FROM lamps")

		testdb.Exec(c, c.direct[3], "ALTER TABLE lamps ADD other INT")
		refused("SELECT * FROM lamps")
		refused("DELETE FROM lamps RETURNING *")
		must.Equal(c, c.inPlace("lamps", "id"), 604)

		testdb.Exec(c, c.direct[3], "ALTER TABLE lamps DROP other, MODIFY watts BIGINT FIRST")
		refused("SELECT * FROM lamps")
	})
}
