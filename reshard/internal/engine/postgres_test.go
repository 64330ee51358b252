package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/schema"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// partitioned returns a source whose orders are in two partitions, and have a key to a home table.
func partitioned(t *testing.T) source {
	t.Parallel()
	s := source{T: t, Database: testdb.Postgres.New(t)}
	testdb.Exec(t, s.Open(t), "CREATE TABLE "+placement.TableName+" (n INT)", "CREATE TYPE mood AS ENUM ('low')", "CREATE TABLE users (id BIGINT PRIMARY KEY, mood mood, last INT)",
		"CREATE TABLE kinds (n INT PRIMARY KEY)", "CREATE TABLE orders (n INT NOT NULL CONSTRAINT kind REFERENCES kinds, user_id BIGINT) PARTITION BY LIST (n)",
		"CREATE TABLE orders_1 PARTITION OF orders FOR VALUES IN (1)", "CREATE TABLE orders_2 PARTITION OF orders FOR VALUES IN (2)", "INSERT INTO kinds VALUES (1)")
	s.link, s.engine = open(t, s.Database)
	s.schema = must.Get(s.engine.Describe(t.Context(), recorded))(t)
	return s
}

func TestPostgresChangesThatFireNoTriggerAreSeen(t *testing.T) {
	s := partitioned(t)
	ctx, application, trigger := t.Context(), s.Open(t), " TRIGGER "+capturePrefix+"write"
	s.capture()
	changes := func(statement string) bool {
		before := must.Get(s.engine.Storage(ctx, s.schema))(t)
		testdb.Exec(t, application, statement)
		return must.Get(s.engine.Storage(ctx, s.schema))(t) != before
	}
	must.True(t, !changes("INSERT INTO orders VALUES (1, 1); ANALYZE orders; GRANT SELECT ON orders TO PUBLIC"), "a plain write counts")
	for _, statement := range []string{
		"TRUNCATE orders_1",
		"ALTER TABLE users ALTER last TYPE INT USING last + 1",
		"ALTER TABLE users DROP last, ADD last INT DEFAULT 5",
		"ALTER TYPE mood RENAME VALUE 'low' TO 'high'",
		"ALTER TABLE users DISABLE" + trigger + "; ALTER TABLE users ENABLE ALWAYS" + trigger,
		"ALTER TABLE orders_1 DISABLE" + trigger + "; ALTER TABLE orders_1 ENABLE ALWAYS" + trigger,
		"ALTER TABLE orders DETACH PARTITION orders_2; ALTER TABLE orders ATTACH PARTITION orders_2 FOR VALUES IN (2)",
		"CREATE TABLE orders_3 PARTITION OF orders FOR VALUES IN (3)",
		"CREATE TABLE heirs () INHERITS (users)",
	} {
		must.True(t, changes(statement), "not seen: %s", statement)
	}
	must.True(t, must.Get(s.engine.IsCapturing(ctx, s.schema))(t), "a trigger is missing")
	testdb.Exec(t, application, "ALTER TABLE orders_2 ENABLE"+trigger)
	must.True(t, !must.Get(s.engine.IsCapturing(ctx, s.schema))(t), "a partition's trigger that a replicating session passes counts")
	must.Contain(t, strings.Join(must.Get(s.engine.Describe(ctx, recorded))(t).Table("users").Obstacles, ""), "inheritance")
}

func TestPartitionsGetBackTheirNamesAndKeys(t *testing.T) {
	s := partitioned(t)
	ctx, application := t.Context(), s.Open(t)
	s.capture()
	s.patiently(func(wait time.Duration) error {
		defer func() { must.OK(t, s.engine.Unlock(ctx)) }()
		if err := s.engine.Lock(ctx, s.schema, wait); err != nil {
			return err
		}
		return s.engine.Retire(ctx, s.schema.Names())
	})
	s.patiently(func(wait time.Duration) error { return must.Err(s.engine.Unretire(ctx, s.schema.Names(), wait)) })
	for _, c := range []struct{ meanwhile, want string }{{"INSERT INTO orders_1 VALUES (1, 1)", "orders true, orders_1 true, orders_2 true"}, {"INSERT INTO orders_2 VALUES (2, 1)", "orders_1 true, orders_2 false"}} {
		s.patiently(func(wait time.Duration) error { return s.engine.DropForeignKeys(ctx, s.schema.ForeignKeys, wait) })
		testdb.Exec(t, application, c.meanwhile)
		for range 2 {
			s.patiently(func(wait time.Duration) error { return s.engine.RestoreForeignKeys(ctx, s.schema.ForeignKeys, wait) })
		}
		must.Equal(t, strings.Join(testdb.Column[string](t, application,
			"SELECT conrelid::regclass || ' ' || convalidated FROM pg_constraint WHERE confrelid = 'kinds'::regclass ORDER BY conrelid"), ", "), c.want)
	}
}

func TestDefaultsThatMeanTheSameAreNoConcern(t *testing.T) {
	zone := func(scope, value string) schema.Default {
		return schema.Default{Name: "timezone", Scope: scope, Value: value, Answers: true, Statement: "ALTER DATABASE %s"}
	}
	session, database := schema.ThisSession, schema.WholeDatabase
	for _, c := range []struct {
		ours, theirs []schema.Default
		want         int
	}{
		{[]schema.Default{zone(session, "Etc/UTC")}, []schema.Default{zone(session, "GMT")}, 0},
		{[]schema.Default{zone(session, "Etc/GMT+1")}, []schema.Default{zone(session, "GMT")}, 1},
		{[]schema.Default{zone(session, "Japan")}, []schema.Default{zone(session, "Japan"), zone(database, "Japan")}, 0},
		// One difference is one concern, though the session shows it too.
		{[]schema.Default{zone(session, "Japan"), zone(database, "Japan")}, []schema.Default{zone(session, "UTC")}, 1},
		{[]schema.Default{zone(session, "UTC")}, []schema.Default{zone(session, "Japan"), zone(database, "Japan")}, 1},
		{[]schema.Default{zone(session, "Cuba"), zone(database, "Cuba")}, []schema.Default{zone(session, "Japan"), zone(database, "Japan")}, 1},
		{[]schema.Default{zone(session, "Cuba"), zone(database, "Japan")}, []schema.Default{zone(session, "Japan"), zone(database, "Japan")}, 1},
		// The mover's address sets the zone, and hides the database's.
		{[]schema.Default{zone(session, "UTC"), zone(database, "Japan")}, []schema.Default{zone(session, "UTC")}, 1},
		{[]schema.Default{zone(session, "UTC")}, []schema.Default{zone(session, "UTC"), zone(database, "Japan")}, 1},
		{[]schema.Default{zone(session, "UTC"), zone(database, "Japan")}, []schema.Default{zone(session, "UTC"), zone(database, "Cuba")}, 1},
		{[]schema.Default{{Name: "lc_ctype", Value: "en_US.UTF-8"}}, []schema.Default{{Name: "lc_ctype", Value: "en_US.utf8"}}, 0},
	} {
		got := compareDefaults(c.ours, c.theirs, "home", "a", "shop")
		must.True(t, len(got) == c.want, "%v against %v gives %v", c.ours, c.theirs, got)
	}
}
