package shardtest

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// A Token has an ID from before a migration.
type Token struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard"`
	Uses   int
}

// withTokens runs a test on four shards through each front. The tokens 5 and 6 are in shard 1, 7 in shard 2, and 8 in shard 0.
func withTokens(t *testing.T, config gorm.Config, test func(c *cluster)) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		s := setup{homeIsShard0: true, config: config}
		c := databases(t, server, s)
		must.OK(t, c.open(s, c.shards...))
		must.OK(t, c.db.AutoMigrate(&Token{}))
		testdb.Exec(t, c.direct[0], "INSERT INTO tokens VALUES (8, 4, 0)")
		testdb.Exec(t, c.direct[1], "INSERT INTO tokens VALUES (5, 1, 0), (6, 1, 0)")
		testdb.Exec(t, c.direct[2], "INSERT INTO tokens VALUES (7, 2, 0)")
		for front, through := range map[string]cluster{"gorm": *c, "shardsql": *c.throughSQL(config)} {
			t.Run(front, func(t *testing.T) {
				through.T = t
				test(&through)
			})
		}
	})
}

func TestRowFoundByAnOldIDIsAnAnswerInAnOutage(t *testing.T) {
	withTokens(t, gorm.Config{}, func(c *cluster) {
		ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
		defer cancel()
		db := c.db.WithContext(ctx)
		finds := func(db *gorm.DB) error {
			var token Token
			err := db.First(&token, 6).Error
			must.True(c, err != nil || token.UserID == 1, "found %v", token)
			return err
		}
		must.Be(c, db.First(&Token{}, 9).Error, gorm.ErrRecordNotFound)

		c.taps[2].fail("") // every statement
		must.OK(c, finds(db))
		var ids []int
		must.OK(c, db.Model(&Token{}).Where("id IN ?", []int{8, 5, 5}).Order("id DESC").Pluck("id", &ids).Error)
		must.Equal(c, ids, []int{8, 5})
		must.Equal(c, c.number(db, "SELECT COUNT(*) FROM tokens WHERE id = 6 OR user_id = 4"), 2)
		must.Be(c, db.First(&Token{}, "id = 6 AND uses > 0").Error, gorm.ErrRecordNotFound)
		must.OK(c, db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(finds(tx.Clauses(clause.Locking{Strength: "UPDATE"})), finds(tx), tx.First(&Token{}, 8).Error)
		}))
		for _, err := range []error{
			db.First(&Token{}, 7).Error, db.First(&Token{}, 9).Error, db.Find(&[]Token{}, []int{6, 7}).Error,
			db.Find(&[]Token{}, "id = 6 OR user_id = 2").Error,
			db.Transaction(func(tx *gorm.DB) error { return tx.First(&Token{}, 7).Error }),
		} {
			var blamed *shard.DatabaseError
			must.True(c, errors.As(err, &blamed) && blamed.Database == 2, "got %v", err)
		}
		c.taps[2].fail()

		// The silent shard does not even heed the context.
		c.taps[2].slow(regexp.MustCompile("tokens"), func() { <-ctx.Done() })
		must.OK(c, finds(db))
		must.OK(c, ctx.Err())
		c.taps[2].slow(nil, nil)

		// Other connections still see the row where it was.
		tx := db.Begin()
		defer tx.Rollback()
		must.OK(c, onShard(tx, 1).Exec("DELETE FROM tokens WHERE user_id = 1").Error)
		must.OK(c, onShard(tx, 2).Exec("INSERT INTO tokens (id, user_id, uses) VALUES (6, 2, 0)").Error)
		var token Token
		must.OK(c, tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&token, 6).Error)
		must.Equal(c, token.UserID, 2)
	})
}
