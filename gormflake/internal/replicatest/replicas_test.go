package replicatest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/metrics"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

type User struct {
	ID        sqltype.ID `gormflake:"shard"`
	Name      string     `gorm:"size:50"`
	Email     string     `gorm:"size:50;uniqueIndex"`
	Age       int
	CountryID *sqltype.ID
	Country   *Country `gorm:"constraint:-"`
	Orders    []Order
}

type Order struct {
	ID     sqltype.ID
	UserID sqltype.ID `gormflake:"shard" gorm:"index"`
	Name   string     `gorm:"size:50"`
}

type Country struct {
	ID    sqltype.ID
	Name  string `gorm:"size:50"`
	Users []User `gorm:"constraint:-"`
}

// base is a snowflake in slot 0.
const base = sqltype.ID(1 << 56)

func use(t *testing.T, db *gorm.DB, options ...gormflake.Option) {
	t.Helper()
	must.OK(t, db.Use(gormflake.New(options...)))
	t.Cleanup(func() { _ = gormflake.Close(db) })
}

// fill makes two users in different shards, each with an order. Every name is "primary".
func fill(t *testing.T, db *gorm.DB) {
	t.Helper()
	must.OK(t, db.AutoMigrate(&User{}, &Order{}, &Country{}))
	country := Country{ID: base, Name: "primary"}
	for i := range sqltype.ID(2) {
		country.Users = append(country.Users, User{ID: base + i, Name: "primary", Email: i.String(), Orders: []Order{{Name: "primary"}}})
	}
	must.OK(t, db.Create(&country).Error)
}

// mirror returns a database that passes for a replica once follow has been called. It has copies of some tables, in which every name is "replica".
func mirror(t *testing.T, primary testdb.Database, tables ...string) testdb.Database {
	t.Helper()
	d := primary.Server.New(t)
	pool := d.Open(t)
	for _, table := range tables {
		testdb.Exec(t, pool, fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM %s.%[1]s", table, primary.Schema), "UPDATE "+table+" SET name = 'replica'")
	}
	return d
}

// follow waits for the primary to have notes, and shows them in the replica.
func follow(t *testing.T, primary testdb.Database, replica *sql.DB) {
	t.Helper()
	must.Eventually(t, "the notes", func() bool {
		return must.Err(replica.Exec("CREATE VIEW gormflake_notes AS SELECT * FROM "+primary.Schema+".gormflake_notes")) == nil
	})
}

// A read returns the names that it has found.
type read func() string

func names(t *testing.T, query func(*[]User) *gorm.DB) read {
	return func() string {
		t.Helper()
		var users []User
		must.OK(t, query(&users).Error)
		var found []string
		for _, u := range users {
			found = append(found, u.Name)
			for _, o := range u.Orders {
				found = append(found, "order:"+o.Name)
			}
			if u.Country != nil {
				found = append(found, "country:"+u.Country.Name)
			}
		}
		return strings.Join(found, " ")
	}
}

func scanned(t *testing.T, row func() *sql.Row) read {
	return func() (name string) {
		t.Helper()
		must.OK(t, row().Scan(&name))
		return name
	}
}

// comesTo waits for an answer, since a slow machine can make any replica look silent for a while.
func (r read) comesTo(t *testing.T, want string) {
	t.Helper()
	must.Eventually(t, want, func() bool { return r() == want })
}

// checkPrimaryOnly runs the statements that no replica may answer.
func checkPrimaryOnly(t *testing.T, db *gorm.DB) {
	t.Helper()
	lagging := db.Scopes(gormflake.Replica(time.Hour)).Session(&gorm.Session{})
	for what, query := range map[string]func(*[]User) *gorm.DB{
		"no scope":       func(u *[]User) *gorm.DB { return db.Find(u, base) },
		"no lag":         func(u *[]User) *gorm.DB { return db.Scopes(gormflake.Replica(0)).Find(u, base) },
		"a negative lag": func(u *[]User) *gorm.DB { return lagging.Scopes(gormflake.Replica(-1)).Find(u, base) },
		"a lock":         func(u *[]User) *gorm.DB { return lagging.Clauses(clause.Locking{Strength: "UPDATE"}).Find(u, base) },
		"a routine that writes": func(u *[]User) *gorm.DB {
			return lagging.Where("touch() = 1").Find(u, base)
		},
		"a transaction": func(u *[]User) *gorm.DB {
			tx := lagging.Begin()
			defer tx.Rollback()
			return tx.Scopes(gormflake.Replica(time.Hour)).Find(u, base)
		},
		"FirstOrCreate": func(u *[]User) *gorm.DB {
			*u = make([]User, 1)
			return lagging.FirstOrCreate(&(*u)[0], User{ID: base})
		},
	} {
		must.Equal(t, what+": "+names(t, query)(), what+": primary")
	}
	if db.Name() == "postgres" {
		must.Equal(t, names(t, func(u *[]User) *gorm.DB {
			return lagging.Raw("UPDATE users SET age = 1 WHERE id = ? RETURNING name", base).Find(u)
		})(), "primary")
	}
}

func makeTouch(t *testing.T, databases ...testdb.Database) {
	t.Helper()
	for _, d := range databases {
		create := "CREATE FUNCTION touch() RETURNS INT LANGUAGE sql AS 'DELETE FROM touched; SELECT 1'"
		if d.Server.IsMySQL() {
			create = "CREATE FUNCTION touch() RETURNS INT DETERMINISTIC BEGIN DELETE FROM touched; RETURN 1; END"
		}
		testdb.Exec(t, d.Open(t), "CREATE TABLE touched (n INT)", create)
	}
}

func TestWithoutShards(t *testing.T) {
	t.Parallel()
	testdb.Each(t, []testdb.Server{testdb.MySQL, testdb.Postgres}, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		primary, collector := server.New(t), metrics.New()
		var pools atomic.Pointer[[]*sql.DB]
		open := func(_ context.Context, name string) ([]*sql.DB, error) {
			if name != "home" {
				return nil, errors.New("no such database")
			}
			return *pools.Load(), nil
		}
		db := gormtest.Open(t, primary, gorm.Config{PrepareStmt: server == testdb.MySQL})
		use(t, db, gormflake.WithReplicas(open), gormflake.WithTracer(collector))
		fill(t, db)
		copied, stranger := mirror(t, primary, "users", "orders", "countries"), mirror(t, primary, "users")
		makeTouch(t, primary, copied)
		testdb.Exec(t, stranger.Open(t), "UPDATE users SET name = 'stranger'",
			"CREATE TABLE gormflake_notes (name TEXT, body TEXT)", "INSERT INTO gormflake_notes VALUES ('lag:1000', 'A B')")
		var proxy testdb.Proxy
		replica := copied.Open(t)
		list := []*sql.DB{nil, stranger.Open(t), proxy.Before(t, copied).Open(t)}
		if server == testdb.MySQL {
			list = append(list, copied.With("autocommit=0").Open(t))
		}
		pools.Store(&list)

		lagging := db.Scopes(gormflake.Replica(time.Hour)).Session(&gorm.Session{})
		byKey := names(t, func(u *[]User) *gorm.DB { return lagging.Preload("Orders").Preload("Country").Find(u, base) })
		const fromPrimary, fromReplica = "primary order:primary country:primary", "replica order:replica country:replica"
		must.Equal(t, byKey(), fromPrimary)
		follow(t, primary, replica)
		byKey.comesTo(t, fromReplica)
		scanned(t, func() *sql.Row { return lagging.Model(&User{}).Select("name").Row() }).comesTo(t, "replica")
		read(func() string {
			return must.Get(gorm.G[User](db).Scopes(gormflake.Scope(gormflake.Replica(time.Hour))).First(t.Context()))(t).Name
		}).comesTo(t, "replica")
		checkPrimaryOnly(t, db)

		front := must.Get(shardsql.Open(t.Context(), primary.Open(t), shardsql.WithReplicas(open)))(t)
		defer front.Close()
		bySQL := func(maxLag time.Duration) read {
			return scanned(t, func() *sql.Row {
				return front.QueryRowContext(shardsql.Replica(t.Context(), maxLag), "SELECT name FROM users")
			})
		}
		bySQL(time.Hour).comesTo(t, "replica")
		bySQL(500*time.Millisecond).comesTo(t, "replica")

		// A column that has not reached the replica.
		testdb.Exec(t, primary.Open(t), "ALTER TABLE touched ADD note INT")
		must.Equal(t, scanned(t, func() *sql.Row { return lagging.Raw("SELECT name FROM users LEFT JOIN touched ON note = 1").Row() })(), "primary")

		// It stops, which only the short bound notices.
		testdb.Exec(t, replica, "CREATE TABLE frozen AS SELECT * FROM gormflake_notes", "CREATE OR REPLACE VIEW gormflake_notes AS SELECT * FROM frozen")
		time.Sleep(500 * time.Millisecond)
		must.Equal(t, bySQL(500*time.Millisecond)(), "primary")
		byKey.comesTo(t, fromReplica)

		proxy.Swallows.Store(true)
		must.Equal(t, byKey(), fromPrimary)

		registry := prometheus.NewRegistry()
		registry.MustRegister(collector)
		var counted []string
		for _, family := range must.Get(registry.Gather())(t) {
			for _, m := range family.GetMetric() {
				if family.GetName() == "gormflake_replica_reads_total" {
					counted = append(counted, m.GetLabel()[0].GetValue()+"/"+m.GetLabel()[1].GetValue())
				}
			}
		}
		must.Equal(t, counted, []string{"home/3"})
	})
}

func TestWithShards(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres
	primaries := map[string]testdb.Database{"home": server.New(t), "0": server.New(t), "1": server.New(t)}
	var replicas atomic.Pointer[map[string]*sql.DB]
	open := func(_ context.Context, name string) ([]*sql.DB, error) {
		return []*sql.DB{(*replicas.Load())[name]}, nil
	}
	shards := []*sql.DB{primaries["0"].Open(t), primaries["1"].Open(t)}
	db := gormtest.Open(t, primaries["home"], gorm.Config{})
	use(t, db, gormflake.WithShards(shards...), gormflake.WithReplicas(open))
	fill(t, db)
	const oldID = 5 // which leads to shard 1
	testdb.Exec(t, shards[0], fmt.Sprintf("UPDATE orders SET id = %d", oldID))
	pools := map[string]*sql.DB{}
	for name, d := range primaries {
		tables := []string{"users", "orders"}
		if name == "home" {
			tables = []string{"countries"}
		}
		copied := mirror(t, d, tables...)
		makeTouch(t, d, copied)
		pools[name] = copied.Open(t)
	}
	replicas.Store(&pools)
	front := must.Get(shardsql.Open(t.Context(), primaries["home"].Open(t), shardsql.WithShards(shards...), shardsql.WithReplicas(open)))(t)
	defer front.Close()

	lagging := db.Scopes(gormflake.Replica(time.Hour)).Session(&gorm.Session{})
	all := names(t, func(u *[]User) *gorm.DB {
		return lagging.Scopes(gormflake.AllShards).Preload("Orders").Order("name, id").Find(u)
	})
	country := scanned(t, func() *sql.Row { return lagging.Model(&Country{}).Select("name").Row() })
	must.Equal(t, all()+" "+country(), "primary order:primary primary order:primary primary")
	for name, d := range primaries {
		follow(t, d, pools[name])
	}
	all.comesTo(t, "replica order:replica replica order:replica")
	country.comesTo(t, "replica")
	checkPrimaryOnly(t, db)
	scanned(t, func() *sql.Row { return lagging.Raw("SELECT name FROM orders WHERE id = ?", oldID).Row() }).comesTo(t, "replica")
	read(func() string {
		var n int64
		must.OK(t, lagging.Scopes(gormflake.AllShards).Table("(?) t", db.Model(&User{}).Distinct("email").Where("name = 'replica'")).Count(&n).Error)
		return strconv.FormatInt(n, 10)
	}).comesTo(t, "2")

	// The home's replica may be older than the shard's, and lack the country.
	names(t, func(u *[]User) *gorm.DB { return lagging.Preload("Country").Preload("Orders").Find(u, base) }).comesTo(t, "replica order:replica country:primary")

	ctx := shardsql.Replica(t.Context(), time.Hour)
	statement := must.Get(front.PrepareContext(ctx, "SELECT name FROM users WHERE email = $1"))(t)
	defer statement.Close()
	scanned(t, func() *sql.Row { return statement.QueryRowContext(ctx, "1") }).comesTo(t, "replica")
	tx := must.Get(front.BeginTx(ctx, nil))(t)
	must.Equal(t, scanned(t, func() *sql.Row { return tx.QueryRowContext(ctx, "SELECT name FROM users WHERE id = $1", base) })(), "primary")
	must.OK(t, tx.Rollback())

	// A value goes to a row in the other shard, whose replica does not have it yet.
	byEmail := func(emails ...string) read {
		return names(t, func(u *[]User) *gorm.DB { return lagging.Preload("Orders").Where("email IN ?", emails).Find(u) })
	}
	byEmail("0").comesTo(t, "replica order:replica")
	must.OK(t, db.Model(&User{ID: base}).Update("email", "2").Error)
	must.OK(t, db.Model(&User{ID: base + 1}).Update("email", "0").Error)
	must.Equal(t, slices.Compact([]string{byEmail("0")(), byEmail("0", "1")()}), []string{"primary order:primary"})
}

func TestMissingReplicas(t *testing.T) {
	t.Parallel()
	database := testdb.SQLite.New(t)
	must.Fail(t, gormtest.Open(t, database, gorm.Config{}).Use(gormflake.New(gormflake.WithReplicas(nil))), "WithReplicas needs a function")
	must.Fail(t, must.Err(shardsql.Open(t.Context(), database.Open(t), shardsql.WithReplicas(nil))), "WithReplicas needs a function")
	for _, options := range [][]gormflake.Option{
		nil,
		{gormflake.WithReplicas(func(context.Context, string) ([]*sql.DB, error) { return nil, nil })},
		{gormflake.WithReplicas(func(context.Context, string) ([]*sql.DB, error) { return nil, errors.New("no address") })},
	} {
		db := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
		use(t, db, options...)
		fill(t, db)
		must.Equal(t, names(t, func(u *[]User) *gorm.DB { return db.Scopes(gormflake.Replica(time.Second)).Find(u, base) })(), "primary")
		must.Equal(t, db.Migrator().HasTable("gormflake_notes"), false)
	}
}
