package shardtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/sqlparse"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

type Member struct {
	ID        sqltype.ID `gormflake:"shard"`
	Email     string     `gorm:"size:50;uniqueIndex" gormflake:"unique"`
	Team      *int       `gorm:"uniqueIndex:seat"`
	Seat      *string    `gorm:"size:10;uniqueIndex:seat" gormflake:"unique"`
	Note      string
	DeletedAt gorm.DeletedAt
}

// UntaggedMember is the same model without its tags.
type UntaggedMember struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:50;uniqueIndex:idx_members_email"`
	Team  *int       `gorm:"uniqueIndex:seat"`
	Seat  *string    `gorm:"size:10;uniqueIndex:seat"`
	Note  string

	DeletedAt gorm.DeletedAt
}

func (UntaggedMember) TableName() string { return "members" }

var translating = gorm.Config{TranslateError: true}

func pointerTo[T any](value T) *T { return &value }

// clusterOf is newCluster for other models.
func clusterOf(t *testing.T, server testdb.Server, s setup, models ...any) *cluster {
	t.Helper()
	c := databases(t, server, s)
	must.OK(t, c.open(s, c.shards...))
	must.OK(t, c.db.AutoMigrate(models...))
	return c
}

func eachClusterOf(t *testing.T, s setup, models []any, test func(c *cluster)) {
	t.Parallel()
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		test(clusterOf(t, server, s, models...))
	})
}

func eachMembership(t *testing.T, test func(c *cluster)) {
	eachClusterOf(t, setup{config: translating}, []any{&Member{}}, test)
}

func (c *cluster) join(n sqltype.ID, email string) error {
	return c.db.Create(&Member{ID: base + n, Email: email}).Error
}

func (c *cluster) members() (found []Member) {
	c.Helper()
	must.OK(c, c.all().Unscoped().Omit("deleted_at").Order("id").Find(&found).Error)
	return found
}

// memberStep runs a statement, which is the same for the same random numbers. Few values make most of them collide.
func memberStep(r *rand.Rand, db *gorm.DB) (string, *gorm.DB) {
	id := func() sqltype.ID { return base + sqltype.ID(r.IntN(12)) }
	email := func() string {
		return []string{"a", "A", "b", "b ", "é", "e", "c'", `d\`, "f", "g", "h", "😀"}[r.IntN(12)]
	}
	member := func() Member {
		m := Member{ID: id(), Email: email(), Note: fmt.Sprint(r.Int())}
		if r.IntN(3) > 0 {
			m.Team = pointerTo(r.IntN(2))
		}
		if r.IntN(3) > 0 {
			m.Seat = pointerTo(email())
		}
		return m
	}
	batch := func() *[]Member { return &[]Member{member(), member(), member()} }
	model := db.Model(&Member{})
	switch r.IntN(18) {
	case 0, 1:
		return "create", db.Create(pointerTo(member()))
	case 2:
		return "batch", db.Create(batch())
	case 3:
		return "do nothing", db.Clauses(clause.OnConflict{DoNothing: true}).Create(batch())
	case 4:
		return "update all columns", db.Select("*").Updates(pointerTo(member()))
	case 5:
		return "update by key", model.Where("id = ?", id()).Update("email", email())
	case 6:
		return "update by value", model.Where("email = ?", email()).Update("email", email())
	case 7:
		return "update a part", model.Where("id IN ?", []sqltype.ID{id(), id(), id()}).Update("team", r.IntN(3))
	case 8:
		return "update several", model.Scopes(allShards).Where("team = ?", r.IntN(2)).Update("seat", email())
	case 9:
		return "clear", model.Where("id = ?", id()).Update("seat", nil)
	case 10:
		return "soft delete", db.Delete(&Member{}, "email = ?", email())
	case 11, 12:
		return "delete", db.Unscoped().Delete(&Member{}, "email IN ?", []string{email(), email()})
	case 13:
		return "first or create", db.Attrs(Member{ID: id()}).FirstOrCreate(&Member{}, Member{Email: email()})
	case 15:
		// MySQL would also meet a row by its value, which in a cluster may be elsewhere.
		if db.Name() != "mysql" {
			return "upsert by ID", db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns([]string{"note"})}).Create(pointerTo(member()))
		}
	case 16:
		value := email()
		return "update to the same", model.Where("email = ?", value).Updates(Member{Email: value, Note: fmt.Sprint(r.Int())})
	case 14:
		return "look up a pair", db.Find(&[]Member{}, "team = ? AND seat = ?", r.IntN(2), email())
	}
	return "look up", db.Find(&[]Member{}, "email = ? OR email = ?", email(), email())
}

func TestUniqueValuesBehaveAsInOneDatabase(t *testing.T) {
	t.Parallel()
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		for seed, front := range []string{"gorm", "shardsql"} {
			t.Run(front, func(t *testing.T) {
				t.Parallel()
				c := clusterOf(t, server, setup{homeIsShard0: front == "gorm", config: translating}, &Member{})
				plugin := c.db
				if front == "shardsql" {
					c = c.throughSQL(translating)
				}
				one := &cluster{T: t, db: gormtest.Open(t, server.New(t), translating)}
				must.OK(t, one.db.AutoMigrate(&Member{}))
				duplicates := 0
				for step := range uint64(200) {
					name, want := memberStep(rand.New(rand.NewPCG(uint64(seed), step)), one.db)
					_, got := memberStep(rand.New(rand.NewPCG(uint64(seed), step)), c.db)
					if want.Error != nil {
						must.Be(t, want.Error, gorm.ErrDuplicatedKey)
						must.True(t, errors.Is(got.Error, gorm.ErrDuplicatedKey) || db.IsDuplicate(got.Error), "step %d, %s: got %v, want a duplicate", step, name, got.Error)
						duplicates++
					} else {
						// GORM miscounts the rows of RETURNING when some are passed over.
						must.True(t, got.Error == nil && (got.RowsAffected == want.RowsAffected || name == "do nothing"), "step %d, %s: got %d rows and %v, want %d", step, name, got.RowsAffected, got.Error, want.RowsAffected)
					}
					if step%4 == 3 {
						must.Equal(t, c.members(), one.members())
					}
				}
				must.True(t, duplicates > 20, "only %d duplicates", duplicates)
				must.OK(t, gormflake.Repair(plugin))
			})
		}
	})
}

func TestLookUpAsksTheHomeAndOneShard(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, errors.Join(c.join(1, "one"), c.join(2, "two")))
		for _, front := range []*cluster{c, c.throughSQL(gorm.Config{})} {
			var m Member
			c.taps[3].fail("") // a database that is down
			must.Equal(c, c.asked(func() { must.OK(c, front.db.Take(&m, "email = ?", "two").Error) }), []int{2})
			must.Equal(c, m.ID, base+2)
			must.Be(c, front.db.Take(&Member{}, "email = ?", "three").Error, gorm.ErrRecordNotFound)
			must.Be(c, front.db.Take(&Member{}, "seat = ?", "a").Error, gormflake.ErrNoShardKey)
		}
	})
}

func TestTheLoserGetsTheDriversError(t *testing.T) {
	eachClusterOf(t, setup{}, []any{&Member{}}, func(c *cluster) {
		must.OK(c, c.join(1, "taken"))
		local, loser := c.join(129, "taken"), Member{Email: "taken"}
		must.True(c, db.IsDuplicate(local), "%v", local)
		must.Equal(c, fmt.Sprintf("%T", c.join(2, "taken")), fmt.Sprintf("%T", local))
		must.True(c, db.IsDuplicate(c.db.Create(&loser).Error) && loser.ID == 0, "the loser has kept the ID %d", loser.ID)
		must.True(c, db.IsDuplicate(c.db.Model(&Member{}).Create(map[string]any{"email": "taken"}).Error), "a map has got in")
		must.True(c, db.IsDuplicate(gormflake.OnShard(c.db, base+2).Exec("INSERT INTO members (id, email) VALUES (?, 'taken')", base+2).Error), "a pinned INSERT has got in")
		must.Equal(c, c.inPlace("members", "id"), 1)
	})
}

func TestSkippedRowsGetTheIDsOfTheStoredOnes(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, errors.Join(c.join(1, "one"), c.join(2, "two")))
		list := []Member{{Email: "one"}, {Email: "new"}, {Email: "two"}, {Email: "new"}, {Email: "new"}}
		must.OK(c, c.db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoNothing: true}).Create(&list).Error)
		made := c.members()[2].ID
		must.Equal(c, []sqltype.ID{list[0].ID, list[1].ID, list[2].ID, list[3].ID, list[4].ID}, []sqltype.ID{base + 1, made, base + 2, made, made})

		list[0].Email, list[2].Note = "uno", "saved"
		must.OK(c, c.db.Save(list[:3]).Error)
		must.OK(c, c.db.Save(&Member{ID: base + 3, Email: "one"}).Error)
		must.Be(c, c.db.Save(&Member{ID: base + 3, Email: "uno"}).Error, gorm.ErrDuplicatedKey)
		must.Be(c, c.db.Save(&Member{ID: base + 4, Email: "uno"}).Error, gorm.ErrDuplicatedKey)
		must.Equal(c, c.inPlace("members", "id"), 4)
	})
}

func TestUnknowableValuesAreRefused(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, c.join(1, "one"))
		for _, db := range []*gorm.DB{c.db, gormflake.OnShard(c.db, base+1)} {
			must.Be(c, db.Model(&Member{ID: base + 1}).Update("email", gorm.Expr("note")).Error, gormflake.ErrCannotEnforce, "compute it in the application")
			must.Be(c, db.Exec("INSERT INTO members (id, email) SELECT id + 128, note FROM members WHERE id = ?", base+1).Error, gormflake.ErrCannotEnforce, "from a query")
			must.Be(c, db.Model(&Member{}).Create(map[string]any{"id": base + 129, "email": gorm.Expr("CURRENT_TIMESTAMP")}).Error, gormflake.ErrCannotEnforce)
		}
		byEmail := clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"note"})}
		must.Be(c, c.db.Clauses(byEmail).Create(&Member{Email: "one"}).Error, gormflake.ErrWrongShard)
		must.Equal(c, c.members(), []Member{{ID: base + 1, Email: "one"}})
	})
}

func TestClaimsFollowTheirTransaction(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.Be(c, c.db.Transaction(func(tx *gorm.DB) error {
			must.OK(c, tx.Create(&Member{ID: base + 1, Email: "one"}).Error)
			must.OK(c, tx.Take(&Member{}, "email = ?", "one").Error)
			must.Be(c, tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&Member{ID: base + 2, Email: "one"}).Error }), gorm.ErrDuplicatedKey)
			must.OK(c, tx.Create(&Member{ID: base + 2, Email: "two"}).Error)
			return errInjected
		}), errInjected)
		must.OK(c, c.join(3, "one"))

		// The home has committed a claim, and the shard fails to commit its row.
		c.taps[1].fail("COMMIT", "XA COMMIT")
		must.Be(c, c.join(1, "two"), errInjected)
		c.taps[1].fail()
		must.Be(c, c.db.Take(&Member{}, "email = ?", "two").Error, gorm.ErrRecordNotFound)
		must.OK(c, c.join(2, "two"))

		must.OK(c, c.open(setup{options: []gormflake.Option{gormflake.WithSingleDatabaseTransactions()}}, c.shards...))
		must.OK(c, c.join(1, "three"))
		must.Equal(c, c.inPlace("members", "id"), 3)
	})
}

func TestAUniqueFieldIsTurnedOnForStoredRows(t *testing.T) {
	eachClusterOf(t, setup{}, []any{&UntaggedMember{}}, func(c *cluster) {
		loose := c.throughSQL(gorm.Config{}, shardsql.WithTables(shardsql.Table{Name: "members", Key: "id", UniquePerShard: []string{"email"}}))
		for n, email := range []string{"one", "two", "twin", "twin"} {
			must.OK(c, loose.db.Create(&UntaggedMember{ID: base + sqltype.ID(n), Email: email}).Error)
		}
		must.OK(c, c.open(setup{config: translating}, c.shards...))
		must.OK(c, gormflake.Check(c.db, &Member{}))
		must.Be(c, c.join(5, "one"), gorm.ErrDuplicatedKey)
		var twins []Member
		must.OK(c, c.db.Find(&twins, "email = ?", "twin").Error)
		must.Equal(c, len(twins), 2)
		must.Contain(c, fmt.Sprint(gormflake.Audit(c.db, &Member{})), "members.idx_members_email: it is being turned on")

		must.Fail(c, gormflake.Repair(c.db), "have the same email (1)", "twin", "in databases 2 and 3")
		must.Equal(c, len(c.asked(func() { c.db.Take(&Member{}, "email = ?", "two") })), 4)
		must.OK(c, c.db.Model(&twins[0]).Update("email", "single").Error)
		must.OK(c, gormflake.Repair(c.db))
		for n, email := range []string{"one", "two"} {
			must.Equal(c, c.asked(func() { must.OK(c, c.db.Take(&Member{}, "email = ?", email).Error) }), []int{n})
		}
		must.OK(c, c.db.Take(&Member{}, "email = ?", "twin").Error)
		must.Equal(c, must.Get(gormflake.Audit(c.db, &Member{}))(c), nil)

		// The record decides, so a model without the tag keeps to it too.
		must.OK(c, c.open(setup{config: translating}, c.shards...))
		must.Be(c, c.db.Create(&UntaggedMember{ID: base + 7, Email: "one"}).Error, gorm.ErrDuplicatedKey)
	})
}

type WiderMember struct {
	ID    sqltype.ID `gormflake:"shard"`
	Email string     `gorm:"size:100;uniqueIndex:idx_members_email" gormflake:"unique"`
}

func (WiderMember) TableName() string { return "members" }

func TestClaimsFollowTheirIndex(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		other, long := c.throughSQL(translating), fmt.Sprintf("%070d", 1)
		must.OK(c, c.join(1, "one"))
		must.OK(c, c.db.AutoMigrate(&WiderMember{}))
		must.OK(c, errors.Join(other.join(2, long), c.join(3, long+"x")))
		must.Be(c, other.join(4, "one"), gorm.ErrDuplicatedKey)
		must.Be(c, c.join(4, long), gorm.ErrDuplicatedKey)

		must.OK(c, c.db.Migrator().DropIndex(&Member{}, "idx_members_email"))
		must.OK(c, errors.Join(other.join(4, "one"), c.join(5, "one")))
		must.OK(c, c.db.Migrator().DropTable(&Member{}))
		for _, table := range must.Get(c.db.Migrator().GetTables())(c) {
			must.True(c, slices.Contains([]string{"gormflake_placement", "gormflake_nodes", "gormflake_notes", "gormflake_decisions", "gormflake_branches"}, table), "%s is left", table)
		}
	})
}

func TestSoftDeletesFreeAValueUnderAPartialIndex(t *testing.T) {
	type Account struct {
		ID        sqltype.ID `gormflake:"shard"`
		Email     string     `gorm:"uniqueIndex:,where:deleted_at IS NULL" gormflake:"unique"`
		DeletedAt gorm.DeletedAt
	}
	testdb.Each(t, []testdb.Server{testdb.SQLite, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		c := clusterOf(t, server, setup{config: translating}, &Account{})
		first, second := Account{ID: base + 1, Email: "a"}, Account{ID: base + 2, Email: "a"}
		must.OK(t, c.db.Create(&first).Error)
		must.Be(t, c.db.Create(&second).Error, gorm.ErrDuplicatedKey)
		must.OK(t, c.db.Delete(&first).Error)
		must.OK(t, c.db.Create(&second).Error)
		must.Be(t, c.db.Unscoped().Model(&first).Update("deleted_at", nil).Error, gorm.ErrDuplicatedKey)
		must.Equal(t, c.asked(func() { must.OK(t, c.db.Take(&Account{}, "email = ?", "a").Error) }), []int{2})
		must.Be(t, c.db.Unscoped().Find(&[]Account{}, "email = ?", "a").Error, gormflake.ErrNoShardKey)
	})
}

func TestValuesCollideInTheirIndexesOwnWay(t *testing.T) {
	for _, test := range []struct {
		server                 testdb.Server
		column, index, options string
		first, same, other     any
	}{
		{testdb.MySQL, "VARCHAR(9) COLLATE utf8mb4_bin", "v", "", "a", "a ", "A"},
		{testdb.MySQL, "VARCHAR(9) CHARACTER SET latin1", "v", "", "é", "É", "ø"},
		{testdb.MariaDB, "VARCHAR(9) CHARACTER SET latin1", "v", "interpolateParams=true", "é", "É", "ø"},
		{testdb.MySQL, "VARCHAR(3)", "v", "sql_mode=''", "abcd", "abce", "abd"},
		{testdb.MySQL, "DATETIME", "v", "sql_select_limit=1", "2026-01-01 00:00:00.2", "2026-01-01 00:00:00.3", "2026-01-01 00:00:01"},
		{testdb.MariaDB, "VARBINARY(4)", "v", "clientFoundRows=true", []byte{0, 255}, []byte{0, 255}, []byte{0, 255, 0}},
		{testdb.MariaDB, "DECIMAL(5,1)", "v", "autocommit=0", "1.01", 1, 1.1},
		{testdb.Postgres, "numeric(5,1)", "v", "", "1.01", 1, 1.1},
		{testdb.Postgres, "uuid", "v", "default_query_exec_mode=simple_protocol", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{testdb.SQLite, "TEXT", "v COLLATE NOCASE", "", "a", "A", "b"},
		{testdb.SQLite, "INTEGER", "v", "", 1, "1", "x"},
	} {
		t.Run(fmt.Sprint(test.server, " ", test.column), func(t *testing.T) {
			t.Parallel()
			c := databases(t, test.server, setup{})
			home, shards := c.home.With(test.options).Open(t), c.direct[:0:0]
			for _, shard := range c.shards {
				shards = append(shards, shard.With(test.options).Open(t))
			}
			for _, pool := range c.direct {
				testdb.Exec(t, pool, "CREATE TABLE things (id BIGINT PRIMARY KEY, v "+test.column+")", "CREATE UNIQUE INDEX one_v ON things ("+test.index+")")
			}
			pool := c.openSQL(home, shardsql.WithShards(shards...), shardsql.WithTables(shardsql.Table{Name: "things", Key: "id", Unique: []string{"v"}}))
			insert := func(n sqltype.ID, v any) error {
				return must.Err(pool.ExecContext(t.Context(), sqlparse.Bind(db.Dialect(gormtest.Dialector(test.server, nil).Name()), "INSERT INTO things (id, v) VALUES (?, ?)"), base+n, v))
			}
			must.OK(t, insert(1, test.first))
			must.True(t, db.IsDuplicate(insert(2, test.same)), "%v is not taken", test.same)
			must.OK(t, errors.Join(insert(2, test.other), insert(3, nil), insert(4, nil)))
		})
	}
}

func TestIndexesThatCannotHoldAreRefusedAtTheStart(t *testing.T) {
	type Unindexed struct {
		ID   sqltype.ID `gormflake:"shard"`
		Name string     `gormflake:"unique"`
	}
	type Conditional struct {
		ID   sqltype.ID `gormflake:"shard"`
		Name string     `gorm:"uniqueIndex:,where:name <> ''"`
	}
	c := clusterOf(t, testdb.SQLite, setup{})
	must.Fail(t, c.db.AutoMigrate(&Unindexed{}), "unindexeds.name is declared unique", `gorm:"uniqueIndex"`)
	must.Fail(t, c.db.Create(&Unindexed{}).Error, "declared unique")
	must.Be(t, c.db.AutoMigrate(&Conditional{}), gormflake.ErrCannotEnforce, "leaves rows out")
	must.Be(t, c.db.Create(&Conditional{}).Error, gormflake.ErrCannotEnforce)
}

func TestAPinDoesNotLetAnUnreadWritePass(t *testing.T) {
	c := clusterOf(t, testdb.Postgres, setup{}, &Member{}, &Plan{})
	pinned := gormflake.OnShard(c.db, base+1)
	for _, text := range []string{
		"WITH x AS (UPDATE members SET email = 'a' RETURNING 1) SELECT * FROM x",
		"WITH x AS (INSERT INTO members (id, email) VALUES (1, 'a')) SELECT 1",
		"MERGE INTO members USING (SELECT 1) s ON true WHEN MATCHED THEN UPDATE SET email = 'a'",
		"UPDATE members SET note = ''; UPDATE members SET email = 'a'",
		"DO $$ BEGIN UPDATE members SET email = 'a'; END $$",
		"WITH x AS (UPDATE plans SET price = 7) UPDATE members SET note = 'a'",
		"DELETE FROM plans; SELECT 1",
	} {
		must.Be(t, pinned.Exec(text).Error, gormflake.ErrCannotEnforce, "one plain INSERT")
	}
	must.OK(t, pinned.Exec("WITH x AS (DELETE FROM members RETURNING id) UPDATE members SET note = 'a' WHERE id NOT IN (SELECT id FROM x)").Error)
}

func TestAnIndexThatAToolMakesAgainStillHolds(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, c.join(1, "one"))
		tool := c.throughSQL(gorm.Config{})
		must.OK(c, tool.all().Migrator().DropIndex(&Member{}, "idx_members_email"))
		must.Fail(c, c.join(2, "one"), "declared unique")
		must.OK(c, c.db.Take(&Member{}, base+1).Error)
		must.OK(c, tool.all().Exec("CREATE UNIQUE INDEX idx_members_email ON members (email)").Error)
		must.Be(c, c.join(2, "one"), gorm.ErrDuplicatedKey)
		must.OK(c, gormflake.Repair(c.db))
	})
}

func TestAnUpsertByIDClaimsOnlyWhatItWrites(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, errors.Join(c.join(1, "one"), c.join(2, "two"), c.join(3, "")))
		notes := c.db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns([]string{"note"})}).Session(&gorm.Session{})
		must.OK(c, notes.Create(&[]Member{{ID: base + 1, Note: "x"}, {ID: base + 2, Note: "y"}}).Error)
		must.Be(c, notes.Create(&[]Member{{ID: base + 1, Note: "z"}, {ID: base + 4}}).Error, gorm.ErrDuplicatedKey)
		must.Equal(c, c.members(), []Member{{ID: base + 1, Email: "one", Note: "x"}, {ID: base + 2, Email: "two", Note: "y"}, {ID: base + 3}})
		if c.home.Server == testdb.Postgres {
			must.Be(c, c.db.Clauses(clause.OnConflict{OnConstraint: "members_pkey", DoNothing: true}).Create(&Member{ID: base + 4, Email: "one"}).Error, gorm.ErrDuplicatedKey)
		}
	})
}

func TestSavesNeedOneConnectionToEachDatabase(t *testing.T) {
	eachMembership(t, func(c *cluster) {
		must.OK(c, errors.Join(c.join(1, "one"), c.join(5, "taken"), c.join(9, "freed"), c.db.Unscoped().Delete(&Member{ID: base + 9}).Error))
		home := gormtest.Pool(c, c.db)
		for _, pool := range append(c.pools(), home) {
			pool.SetMaxOpenConns(1)
		}
		save := func(email string) error {
			return c.db.Transaction(func(tx *gorm.DB) error {
				var m Member
				must.OK(c, tx.Take(&m, base+1).Error)
				m.Email, m.Note = email, m.Note+"+" // MySQL counts no row if nothing changes, and Save then upserts
				return tx.Save(&m).Error
			})
		}
		must.Be(c, save("taken"), gorm.ErrDuplicatedKey)
		must.OK(c, save("freed"))
		held := must.Get(home.Conn(c.Context()))(c) // an unchanged value does not need the home
		must.OK(c, errors.Join(save("freed"), held.Close()))
	})
}

// If the home forgot a claim in a crash, its row would be lost to look-ups, and another could take its value.
func TestClaimsAreFlushedBeforeTheirRowsCommit(t *testing.T) {
	t.Parallel()
	c := databases(t, testdb.Postgres, setup{})
	c.home = c.home.With("synchronous_commit=off")
	must.OK(t, c.open(setup{}, c.shards...))
	must.OK(t, c.db.AutoMigrate(&UntaggedMember{}))
	home := c.home.Open(t)
	testdb.RequireFlush(t, home, testdb.Value[string](t, home, "SELECT table_name FROM information_schema.columns WHERE table_schema = current_schema() AND table_name LIKE 'gormflake%' AND column_name = 'email'"))
	for _, id := range []sqltype.ID{base + 1, base + 2} { // the second takes the claim over
		member := UntaggedMember{ID: id, Email: "one"}
		must.OK(t, c.db.Create(&member).Error)
		must.OK(t, c.db.Unscoped().Delete(&member).Error)
	}
}
