package shardtest

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

// claimed returns the indexes on the home's record.
func (c *cluster) claimed() (names []string) {
	for _, body := range testdb.Column[string](c, c.home.Open(c.T), "SELECT body FROM gormflake_placement WHERE name LIKE 'unique:%'") {
		u := must.Get(placement.Decode[placement.Unique](body))(c)
		names = append(names, u.String()+map[bool]string{false: " not ready"}[u.Ready])
	}
	slices.Sort(names)
	return names
}

func (c *cluster) inEveryShard(statements ...string) {
	for _, pool := range c.direct {
		testdb.Exec(c, pool, statements...)
	}
}

func TestUniqueIndexesHoldWithNoTag(t *testing.T) {
	type Device struct {
		Serial  int64      `gorm:"primaryKey;autoIncrement:false"`
		OwnerID sqltype.ID `gormflake:"shard" gorm:"uniqueIndex:by_label"`
		Label   string     `gorm:"size:20;uniqueIndex:by_label"`
		Mac     string     `gorm:"size:20;unique"`
		Ticket  int64      `gorm:"uniqueIndex" gormflake:"auto"`
		Digest  string     `gorm:"size:20;uniqueIndex" gormflake:"unique=shard"`
	}
	eachClusterOf(t, setup{config: translating}, []any{&Device{}}, func(c *cluster) {
		must.Equal(c, c.claimed(), []string{"devices (mac)", "devices (serial)"})
		must.OK(c, c.db.Create(&Device{Serial: 1, OwnerID: base, Mac: "a"}).Error)
		// The other front declares nothing, and goes by the record.
		for n, front := range []*gorm.DB{c.db, c.throughSQL(translating).db} {
			owner, serial := base+1+sqltype.ID(n), int64(2+n)
			must.Be(c, front.Create(&Device{Serial: 1, OwnerID: owner, Mac: "b", Ticket: 1}).Error, gorm.ErrDuplicatedKey)
			must.Be(c, front.Create(&Device{Serial: serial, OwnerID: owner, Mac: "a", Ticket: 1}).Error, gorm.ErrDuplicatedKey)
			must.OK(c, front.Create(&Device{Serial: serial, OwnerID: owner, Mac: fmt.Sprint(n), Ticket: serial}).Error)
			must.Equal(c, c.asked(func() { must.OK(c, front.Take(&Device{}, 1).Error) }), []int{0})
		}
		must.OK(c, gormflake.Repair(c.db))
		must.Equal(c, c.claimed(), []string{"devices (mac)", "devices (serial)"})
		vschema := string(must.Get(gormflake.VSchema(c.db, &Device{}))(c))
		must.True(c, strings.Contains(vschema, "devices_mac_lookup") && !strings.Contains(vschema, "digest") && !strings.Contains(vschema, "ticket"), "%s", vschema)
	})
}

func TestJoinTablesAndGeneratedKeysNeedNoClaims(t *testing.T) {
	t.Parallel()
	must.Equal(t, newCluster(t, testdb.SQLite, setup{}).claimed(), nil)
}

func TestShardSQLEnforcesWhatTheTablesDeclare(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := databases(t, server, setup{})
		c.inEveryShard("CREATE TABLE notes (id BIGINT PRIMARY KEY, owner BIGINT, slug VARCHAR(9), UNIQUE (id, slug))",
			"CREATE TABLE seats (hall INT, seat INT, owner BIGINT, name VARCHAR(9), code VARCHAR(9), PRIMARY KEY (hall, seat))", "CREATE UNIQUE INDEX one_name ON seats ((lower(name)))")
		seats := shardsql.Table{Name: "seats", Key: "owner"}
		options := func() []shardsql.Option {
			return []shardsql.Option{shardsql.WithShards(c.direct...), shardsql.WithPartialCommits(), shardsql.WithTables(shardsql.Table{Name: "notes", Key: "owner"}, seats)}
		}
		must.Be(t, must.Err(shardsql.Open(t.Context(), c.home.Open(t), options()...)), shardsql.ErrCannotEnforce, "one_name", "UniquePerShard")
		seats.UniquePerShard = []string{"name"}
		pool := c.openSQL(c.home.Open(t), options()...)
		must.Equal(t, c.claimed(), []string{"seats (hall, seat)"})
		book := func(seat int, owner sqltype.ID, code string) error {
			return must.Err(pool.Exec(fmt.Sprintf("INSERT INTO seats (hall, seat, owner, name, code) VALUES (1, %d, %d, 'same', '%s')", seat, base+owner, code)))
		}
		must.OK(t, errors.Join(book(1, 0, "a"), book(2, 1, "b")))
		must.True(t, db.IsDuplicate(book(1, 2, "c")), "a primary key was stored twice")

		must.OK(t, must.Err(pool.ExecContext(shardsql.AllShards(t.Context()), "CREATE UNIQUE INDEX one_code ON seats (code)")))
		must.True(t, db.IsDuplicate(book(3, 2, "a")), "a code was stored twice")
	})
}

func TestAnIndexIsGivenUpAndTakenBackByName(t *testing.T) {
	type Loose struct {
		ID    sqltype.ID
		Email string `gormflake:"unique=shard"`
	}
	t.Parallel()
	c := clusterOf(t, testdb.SQLite, setup{config: translating}, &UntaggedMember{})
	must.OK(t, c.db.Table("members").AutoMigrate(&Loose{})) // only the record says that its table is sharded
	must.OK(t, c.open(setup{config: translating}, c.shards...))
	must.OK(t, gormflake.Check(c.db, &UntaggedMember{}))
	must.Equal(t, c.claimed(), []string{"members (team, seat)"})
	must.OK(t, c.db.Create(&[]UntaggedMember{{ID: base, Email: "twin"}, {ID: base + 1, Email: "twin"}}).Error)
	must.Be(t, c.join(2, "twin"), gorm.ErrDuplicatedKey)
	must.Equal(t, c.claimed(), []string{"members (email) not ready", "members (team, seat)"})
}

// asEarlierRelease leaves the record as one that knew nothing of untagged indexes would have.
func (c *cluster) asEarlierRelease() {
	for _, pool := range append(c.direct[:4:4], c.home.Open(c.T)) {
		testdb.Exec(c, pool, "DELETE FROM gormflake_placement WHERE name LIKE 'unique%'")
	}
}

func TestAnEarlierReleasesIndexesAreTurnedOn(t *testing.T) {
	t.Parallel()
	c := clusterOf(t, testdb.SQLite, setup{config: translating}, &UntaggedMember{})
	must.OK(t, c.db.Create(&UntaggedMember{ID: base, Email: "one"}).Error)
	c.asEarlierRelease()
	// A process that declares nothing reads as before, and records the indexes at its first write.
	tool := c.throughSQL(translating)
	must.OK(t, tool.db.Take(&UntaggedMember{}, base).Error)
	must.Equal(t, c.claimed(), nil)
	must.Be(t, tool.join(1, "one"), gorm.ErrDuplicatedKey)
	must.OK(t, gormflake.Repair(c.db))
	must.Equal(t, c.claimed(), []string{"members (email)", "members (team, seat)"})

	c.asEarlierRelease()
	must.Fail(t, gormflake.Repair(c.db), "adopted by an earlier release")
	must.Equal(t, c.claimed(), []string{"members (email) not ready", "members (team, seat) not ready"})
	must.OK(t, gormflake.Repair(c.db))

	c.inEveryShard("CREATE UNIQUE INDEX by_hand ON members (note)", "CREATE UNIQUE INDEX unfit ON members (upper(email))")
	must.Fail(t, gormflake.Repair(c.db), "members.unfit: it cannot hold")
	must.Equal(t, c.claimed(), []string{"members (email)", "members (note)", "members (team, seat)"})
	tool = c.throughSQL(translating)
	must.OK(t, tool.db.Take(&UntaggedMember{}, base).Error)
	must.Be(t, tool.join(2, "two"), gormflake.ErrCannotEnforce, "unique=shard")
}

func TestAnAccountThatCannotCreateTablesWaitsForARepair(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := clusterOf(t, server, setup{config: translating}, &UntaggedMember{})
		must.OK(t, c.db.Create(&UntaggedMember{ID: base, Email: "one"}).Error)
		c.asEarlierRelease()
		const rights = "SELECT, INSERT, UPDATE, DELETE"
		var shards []*sql.DB
		for _, d := range c.shards {
			shards = append(shards, d.Account(t, rights).Open(t))
		}
		app := gormtest.Open(t, c.home.Account(t, rights), translating)
		must.OK(t, app.Use(c.plugin(gormflake.WithShards(shards...))))
		t.Cleanup(func() { _ = gormflake.Close(app) })
		must.OK(t, app.Take(&UntaggedMember{}, base).Error)
		must.Fail(t, app.Create(&UntaggedMember{ID: base + 1, Email: "one"}).Error, "verify --repair with an account that may create tables")

		must.OK(t, gormflake.Repair(c.db))
		must.Be(t, app.Create(&UntaggedMember{ID: base + 1, Email: "one"}).Error, gorm.ErrDuplicatedKey)
		must.OK(t, app.Create(&UntaggedMember{ID: base + 1, Email: "two"}).Error)
	})
}

func TestASlowProcessKeepsAnothersNewIndexOnRecord(t *testing.T) {
	t.Parallel()
	c := clusterOf(t, testdb.Postgres, setup{}, &UntaggedMember{})
	other := c.openSQL(c.home.Open(t), shardsql.WithShards(c.direct...))
	// The index comes just after the first process has read the table's indexes.
	c.taps[0].slow(regexp.MustCompile("row_security_active"), func() {
		c.taps[0].slow(regexp.MustCompile("^COMMIT"), func() {
			must.OK(t, must.Err(other.ExecContext(shardsql.AllShards(t.Context()), "CREATE UNIQUE INDEX one_note ON members (note)")))
		})
	})
	must.OK(t, c.all().Exec("ALTER TABLE members ADD age INT").Error)
	must.Equal(t, c.claimed(), []string{"members (email)", "members (note) not ready", "members (team, seat)"})
}

func TestOneDatabasePaysNothingForItsIndexes(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.MySQL}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		c := databases(t, server, setup{homeIsShard0: true})
		must.OK(t, c.open(setup{config: translating}, c.shards[0]))
		must.OK(t, c.db.AutoMigrate(&Member{}))
		must.True(t, !strings.Contains(fmt.Sprint(c.db.Migrator().GetTables()), "gormflake_unique") && !c.db.Migrator().HasTable(placement.MarksTable), "there are claims")
		for n, front := range []*gorm.DB{c.db, c.throughSQL(translating).db} {
			id, email := base+2*sqltype.ID(n), fmt.Sprint("m", n)
			c.taps[0].take()
			must.OK(t, front.Create(&UntaggedMember{ID: id, Email: email}).Error)
			must.OK(t, front.Take(&UntaggedMember{}, "email = ?", email).Error)
			must.OK(t, front.Clauses(clause.OnConflict{DoNothing: true}).Create(&UntaggedMember{ID: id + 1, Email: email}).Error)
			must.Be(t, front.Create(&UntaggedMember{ID: id + 1, Email: email}).Error, gorm.ErrDuplicatedKey)
			must.OK(t, front.Exec("UPDATE members SET email = UPPER(email) WHERE id = ?", id).Error)
			sent := strings.Join(c.taps[0].take(), "\n")
			must.True(t, !strings.Contains(sent, "gormflake_unique") && !strings.Contains(sent, placement.MarksTable), "%s", sent)
		}
		must.Equal(t, c.claimed(), nil)
	})
}

func TestARehearsalLogsTheWritesThatClaimsWouldRefuse(t *testing.T) {
	c := databases(t, testdb.SQLite, rehearsing)
	must.OK(t, c.open(rehearsing, c.home))
	must.OK(t, c.db.AutoMigrate(&UntaggedMember{}))
	log := must.CaptureLog(t)
	for n, front := range []*gorm.DB{c.db, c.throughSQL(gorm.Config{}, shardsql.WithRehearsal()).db} {
		id, email := base+2*sqltype.ID(n), fmt.Sprint("m", n)
		must.OK(t, front.Create(&UntaggedMember{ID: id, Email: email}).Error)
		must.OK(t, front.Take(&UntaggedMember{}, "email = ?", email).Error)
		must.OK(t, front.Exec("UPDATE members SET email = email || '!' WHERE id = ?", id).Error)
		must.OK(t, front.Model(&UntaggedMember{}).Create(map[string]any{"id": id + 1, "email": gorm.Expr("? || '+'", email)}).Error)
		must.Equal(t, []int{strings.Count(log.String(), wouldRefuse), strings.Count(log.String(), "would compute email")}, []int{2*n + 2, 2*n + 2})
	}
}
