package shardtest

import (
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// A forum in which a reply lives with its thread, and so away from its author.
type (
	Poster struct {
		ID      sqltype.ID `gormflake:"shard"`
		Email   string     `gorm:"size:50;uniqueIndex"`
		Threads []Thread   `gorm:"constraint:OnDelete:CASCADE"`
		Replies []Reply    `gorm:"constraint:OnDelete:CASCADE"`
	}
	Thread struct {
		ID       sqltype.ID
		PosterID sqltype.ID `gormflake:"shard" gorm:"uniqueIndex:slug"`
		Slug     string     `gorm:"size:50;uniqueIndex:slug"`
		BoardID  *uint
		Board    *Board
	}
	Reply struct {
		ID       sqltype.ID
		ThreadID sqltype.ID `gormflake:"shard"`
		PosterID sqltype.ID
	}
	Board struct{ gorm.Model }
)

var forum = []any{&Poster{}, &Thread{}, &Reply{}, &Board{}}

// audited returns the kind and the name of each finding, and all of their text.
func audited(t *testing.T, db *gorm.DB, models ...any) (names []string, text string) {
	t.Helper()
	for _, f := range must.Get(gormflake.Audit(db, models...))(t) {
		must.True(t, f.Problem != "" && f.Remedy != "", "%+v", f)
		names, text = append(names, f.Kind+" "+f.Name), text+f.String()+"\n"
	}
	return names, text
}

func TestAuditAndAutoMigrateSayWhatIsLeftOut(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		log := must.CaptureLog(t)
		c := clusterOf(t, server, keyless, forum...)
		earlier := c.db
		must.OK(t, c.open(setup{}, c.shards...))
		must.OK(t, c.db.Migrator().CreateConstraint(&Poster{}, "Threads"))
		must.OK(t, earlier.AutoMigrate(forum...))
		must.Equal(t, strings.Count(log.String(), "AutoMigrate"), 0)

		audited(t, c.db, forum...) // pgx must not keep the tables' columns
		testdb.Exec(t, c.direct[2], "ALTER TABLE replies ADD COLUMN extra INT")
		for _, tap := range c.taps {
			tap.fail("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER")
		}
		names, text := audited(t, c.db, forum...)
		must.Equal(t, names, []string{"foreign key threads.fk_threads_board", "table replies", "foreign key replies.fk_posters_replies"})
		must.Contain(t, text, `If boards is small, tag its key gormflake:"broadcast"`, "it is not made", "its cascade stops too", "in database 2", "extra")
	})
}

func TestAuditOfOneDatabase(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		db := gormtest.Open(t, server.New(t), gorm.Config{})
		must.OK(t, db.Use(gormflake.New(gormflake.WithNode(1))))
		_, text := audited(t, db, forum...)
		must.Contain(t, text, "table boards: the table is missing")
		must.OK(t, db.AutoMigrate(forum...))
		names, text := audited(t, db, forum...)
		must.Equal(t, len(names), 2)
		must.Contain(t, text, "replies.fk_posters_replies: it would cross databases", "threads.fk_threads_board: it would cross", "Then drop the key")
		must.OK(t, db.AutoMigrate(append(library, &Member{})...))
		names, _ = audited(t, db, append(library, &Member{})...)
		must.Equal(t, names, nil)
	})
}

func TestAuditOfColumnsAndCounters(t *testing.T) {
	type Visit struct {
		ID       sqltype.ID
		PosterID uint
		Referrer sqltype.NullID
		Seconds  int
	}
	db := gormtest.Open(t, testdb.MySQL.New(t), gorm.Config{DisableForeignKeyConstraintWhenMigrating: true})
	must.OK(t, db.Use(gormflake.New(gormflake.WithNode(1))))
	testdb.Exec(t, gormtest.Pool(t, db),
		"CREATE TABLE posters (id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(50))",
		"CREATE TABLE threads (id BIGINT PRIMARY KEY, poster_id INT, slug VARCHAR(50), board_id INT, UNIQUE (poster_id, slug))",
		"CREATE TABLE visits (id INT PRIMARY KEY, poster_id INT, referrer INT, seconds INT)",
		"CREATE TABLE boards (id BIGINT UNSIGNED PRIMARY KEY)")
	names, text := audited(t, db, &Poster{}, &Thread{}, &Visit{}, &Board{})
	must.Equal(t, fmt.Sprint(names), "[unique index posters.idx_posters_email counter posters.id "+
		"foreign key threads.fk_posters_threads foreign key threads.fk_threads_board column threads.poster_id "+
		"column visits.id column visits.poster_id column visits.referrer model boards.id]")
	must.Contain(t, text, "--reference threads.poster_id=posters.id", "still has AUTO_INCREMENT", "the table does not have it", "gets the ID 0")
}
