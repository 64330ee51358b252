package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func (s *site) hasClaims() bool {
	return matches("gormflake_unique|gormflake_marks", strings.Join(s.objects("home"), " "))
}

func TestASplitMakesTheClaims(t *testing.T) {
	eachSite(t, []testdb.Server{testdb.Postgres}, func(s *site) {
		s.exec("home", "CREATE TABLE members (id BIGINT PRIMARY KEY, email VARCHAR(20) UNIQUE, nick VARCHAR(20))", "CREATE UNIQUE INDEX one_nick ON members (lower(nick))")
		s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "members", Key: "id"}))
		const join = "INSERT INTO members (id, email) VALUES (%d, '%s')"
		s.do(join, base, "before")
		must.Fail(s, s.tryCopy("home", "a,b"), "members.one_nick: it cannot hold across databases", "unique=shard")
		s.start(shardsql.WithTables(shardsql.Table{Name: "members", Key: "id", UniquePerShard: []string{"nick"}}))
		must.True(s, !s.hasClaims(), "one database has claims")

		s.copy("home", "a,b")
		s.do(join, base+2, "during")
		holds := func() {
			for n, email := range []string{"before", "during", "past the router"} {
				must.Equal(s, testdb.Value[sqltype.ID](s, s.app, "SELECT id FROM members WHERE email = '"+email+"'"), base+2*sqltype.ID(n))
				must.True(s, db.IsDuplicate(must.Err(s.app.Exec(fmt.Sprintf(join, base+1, email)))), "%s was stored twice", email)
			}
		}
		must.OK(s, s.trySwitch(reshard.WithProgress(func(p reshard.Progress) {
			switch {
			case p.Doing == "cutting over":
				s.exec("home", fmt.Sprintf(join, base+4, "past the router"))
			case strings.HasPrefix(p.Doing, "closing the old tables"): // that row has no claim yet
				holds()
			}
		})))
		holds()
		s.do(join, base+1, "after")
		must.Equal(s, s.verify()["members"], 4)
	})
}

func TestClaimsGoWhenOneDatabaseHasEverySlotAgain(t *testing.T) {
	testdb.Long(t)
	eachSite(t, testdb.Durable, func(s *site) {
		s.club()
		s.copy("home", "a,b")
		must.True(s, s.hasClaims(), "the copy has made no claims")
		s.abort()
		must.True(s, !s.hasClaims(), "the abort has left claims")
		s.do("UPDATE members SET email = 'new' WHERE email = 'm1'")

		s.move("home", "a,b")
		s.move("a,b", "c")
		must.Get(s.mover().Finish(s.Context()))(s)
		must.True(s, !s.hasClaims(), "one shard has claims")
		s.do("UPDATE members SET email = 'newer' WHERE email = 'new'")
		s.move("c", "d,e")
		must.Equal(s, testdb.Value[sqltype.ID](s, s.app, "SELECT id FROM members WHERE email = 'newer'"), base+1)
		s.verify()
	})
}
