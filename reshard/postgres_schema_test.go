package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/reshard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestPostgresPlanNamesWhatATargetWouldLack(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres)
	role := s.role()
	s.ownDatabase("home", "")
	locale, want := "", []string(nil)
	if s.hasICU() {
		locale, want = " LOCALE_PROVIDER icu ICU_LOCALE 'sv'", []string{"!setting locale_provider", "!setting locale:"}
	}
	s.ownDatabase("a", "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"+locale)
	home, a := s.database("home").Schema, s.database("a").Schema
	s.exec("a", "CREATE SCHEMA shard", "CREATE TYPE shard.mood AS ENUM ('high', 'low')", "CREATE PUBLICATION theirs FOR ALL TABLES", "ALTER DATABASE "+a+" SET extra_float_digits = 0",
		"CREATE SCHEMA util", "CREATE FUNCTION util.present() RETURNS int RETURN 1")
	s.pools["a"] = s.database("a").With("search_path=shard").Open(t)
	const body = " LANGUAGE plpgsql AS "
	s.shop(1, "ALTER DATABASE "+home+" SET timezone = 'Asia/Tokyo'", "ALTER DATABASE "+home+" SET work_mem = '9MB'", "ALTER ROLE "+role+" IN DATABASE "+home+" SET app.tenant = '5%'",
		"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "+role,
		"CREATE TYPE mood AS ENUM ('low', 'high')", "ALTER TABLE users ADD photo oid, ADD mood mood", "SELECT lo_create(0)",
		"CREATE SCHEMA util", "CREATE FUNCTION util.present() RETURNS int RETURN 1", "CREATE FUNCTION util.absent() RETURNS int RETURN 1", "CREATE TABLE util.log (n int)",
		"CREATE TYPE util.size AS ENUM ()", "ALTER TABLE users ADD size util.size, ADD x int DEFAULT util.present() + util.absent()",
		"CREATE OPERATOR CLASS odd_ops FOR TYPE int USING hash AS OPERATOR 1 =, FUNCTION 1 hashint4(int)", "CREATE INDEX ON users USING hash (n odd_ops)",
		"CREATE FUNCTION inner_most() RETURNS int"+body+"'BEGIN RETURN (SELECT max(id) FROM countries); END'", "CREATE FUNCTION most() RETURNS int"+body+"'BEGIN RETURN inner_most(); END'",
		"ALTER TABLE users ALTER country_id SET DEFAULT most()",
		"CREATE SEQUENCE tickets", "CREATE SEQUENCE unused", "CREATE FUNCTION logs() RETURNS trigger"+body+"$$ BEGIN INSERT INTO util.log VALUES (nextval('tickets')); RETURN NULL; END $$",
		"CREATE TRIGGER logs AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION logs()",
		"CREATE FUNCTION headcount() RETURNS bigint SET search_path = public LANGUAGE sql AS 'SELECT count(*) FROM users'",
		"CREATE FUNCTION anything(q text) RETURNS void"+body+"'BEGIN EXECUTE q; END'",
		"CREATE FUNCTION harmless(users int) RETURNS int LANGUAGE sql AS 'SELECT users + count(*) FROM countries'",
		"CREATE POLICY local ON users USING (country_id IN (SELECT id FROM countries))", "CREATE POLICY few ON orders USING ((SELECT count(*) FROM orders) < 9)", "CREATE POLICY simple ON items USING (id > 0)",
		"CREATE FUNCTION fine(items) RETURNS boolean RETURN true", "ALTER TABLE items ADD ok boolean DEFAULT fine(NULL)", "REVOKE DELETE ON orders FROM postgres",
		"CREATE PUBLICATION everything FOR ALL TABLES", "CREATE PUBLICATION in_schema FOR TABLES IN SCHEMA public", "CREATE PUBLICATION listed FOR TABLE orders", "CREATE PUBLICATION at_home FOR TABLE countries",
		"CREATE FUNCTION listed_last() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM (SELECT 1) one, users'",
		"CREATE FUNCTION in_string() RETURNS text LANGUAGE sql AS $$ SELECT word FROM ts_stat('SELECT to_tsvector(email) FROM users') $$",
		"CREATE TABLE visits (user_id bigint, n int) PARTITION BY LIST (user_id)", "CREATE SEQUENCE laps",
		"CREATE TABLE visits_1 PARTITION OF visits (n DEFAULT nextval('laps'), CONSTRAINT alone UNIQUE (n), CONSTRAINT with_key UNIQUE (n, user_id)) DEFAULT",
		"CREATE TABLE rates (id int PRIMARY KEY)", "CREATE RULE keeps AS ON DELETE TO rates DO INSTEAD NOTHING")
	s.start(shardsql.WithTables(shardsql.Table{Name: "rates", Broadcast: true}, shardsql.Table{Name: "visits", Key: "user_id"}))
	s.pools["home"] = s.database("home").Open(t) // whose sessions have the new settings

	found := "\n" + s.findings("home", "a")
	must.Contain(t, found, `!setting encoding: it is "UTF8" in database home and "LATIN1" in the target a`,
		"!setting timezone", "ALTER DATABASE "+a+" SET TimeZone = 'Asia/Tokyo'", "\nsetting work_mem", "!setting extra_float_digits", "ALTER ROLE "+role+" IN DATABASE "+a+" SET app.tenant = '5%'",
		"!setting default_privileges", "!type mood: the target a has another", "!column users.photo", "!table pg_largeobject",
		"!routine absent: the default value for column x of table users needs the function util.absent()", "!type size", "!operator family odd_ops",
		"!routine inner_most: the moved tables need the function inner_most(), which uses the table countries", "!routine logs: the moved tables need the function logs(), which uses the table util.log",
		"!counter tickets", "!routine headcount: the targets get", "!routine headcount: it names the schema public", "!routine anything: the function anything(text) builds SQL",
		"!policy local: the moved tables need", "!policy few: the targets get", "whose own definition needs it", "!table orders: its owner has given up",
		"!publication everything", "!publication in_schema", "!publication listed", "!publication theirs", "!table rates: it has the rule keeps",
		"!routine listed_last", "!routine in_string", "!counter laps", "!unique index visits_1.alone")
	must.Contain(t, found, want...)
	must.Equal(t, strings.Count(found, "setting timezone"), 1)
	for _, innocent := range split("present,unused,harmless,simple,at_home,with_key") {
		must.True(t, !strings.Contains(found, innocent), "%s is named in:%s", innocent, found)
	}
	found = "\n" + s.findings("home", "a", reshard.WithAccepted("timezone", "headcount", "local", "absent"))
	must.Contain(t, found, "\nsetting timezone", "\nroutine headcount: the targets get", "!policy local", "!routine absent")
}

// payments gives the shop a partitioned table, with a row for each of four users.
func (s *site) payments(more ...string) *site {
	s.shop(4, "CREATE TABLE payments (user_id bigint REFERENCES users ON DELETE CASCADE, year int, country_id int, PRIMARY KEY (user_id, year)) PARTITION BY LIST (year)",
		"CREATE TABLE payments_1 PARTITION OF payments FOR VALUES IN (1)", "CREATE TABLE payments_2 PARTITION OF payments FOR VALUES IN (2)", "INSERT INTO payments SELECT id, 1, 1 FROM users")
	s.exec("home", more...)
	s.app = s.start(shardsql.WithTables(shardsql.Table{Name: "payments", Key: "user_id"}))
	return s
}

func TestPartitionedTableMovesWithWhatItNeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres).payments("CREATE INDEX by_country ON payments (country_id)", "ALTER TABLE payments_2 ADD CONSTRAINT pays_in FOREIGN KEY (country_id) REFERENCES countries",
		"CREATE SEQUENCE tickets", "ALTER SEQUENCE tickets RESTART 8", "CREATE TEXT SEARCH CONFIGURATION prose (COPY = english)",
		"CREATE FUNCTION stamps() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := nextval('tickets') + length(to_tsvector('prose', 'the dogs')); RETURN NEW; END $$",
		"CREATE TRIGGER stamps BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION stamps()",
		"CREATE FUNCTION everybody() RETURNS SETOF users SECURITY DEFINER LANGUAGE sql AS 'SELECT * FROM users'", "REVOKE ALL ON FUNCTION everybody FROM PUBLIC")
	const indexes = "SELECT count(*) FROM pg_indexes WHERE schemaname = current_schema() AND indexname = 'by_country'"
	var early []string
	s.copy("home", "a,b", reshard.WithAccepted("tickets", "everybody"), reshard.WithDroppedForeignKeys("pays_in"), at("building the indexes", func() { early = s.rows("a", indexes) }))
	must.Equal(t, append(early, s.rows("a", indexes)...), split("0,1"))
	s.exec("home", fmt.Sprint("UPDATE payments SET year = 2 WHERE user_id = ", base), fmt.Sprintf("INSERT INTO payments_2 VALUES (%d, 2, 2)", base+1),
		fmt.Sprint("SET session_replication_role = replica; DELETE FROM payments_1 WHERE user_id = ", base+2, "; RESET session_replication_role"))
	const payments = "SELECT tableoid::regclass, * FROM payments"
	want := s.rows("home", payments)
	must.OK(t, s.trySwitch())
	must.Equal(t, s.rows("a,b", payments), want)
	must.Equal(t, s.verify()["payments"], 4)
	must.Fail(t, must.Err(s.pool("home").Exec("SELECT * FROM payments_1")), "has moved")

	s.do("UPDATE users SET n = 0 WHERE id = %d", base)
	must.Equal(t, s.rows("a", "SELECT max(n), has_function_privilege('public', 'everybody()', 'EXECUTE'), (SELECT reltuples FROM pg_class WHERE oid = 'orders'::regclass) FROM everybody()"), []string{"9|false|2"})
	for n := range sqltype.ID(2) {
		must.Get(s.app.ExecContext(shardsql.OnShard(t.Context(), base+n), "CREATE TABLE payments_3 PARTITION OF payments FOR VALUES IN (3)"))(t)
	}
	s.do("INSERT INTO payments (user_id, year) VALUES (%d, 3)", base+1)
	must.Equal(t, s.rows("a,b", "SELECT count(*) FROM payments_3"), split("0,1"))

	must.Fail(t, must.Err(s.mover().Finish(t.Context())), "in use by the function everybody()")
	s.exec("home", "DROP FUNCTION everybody")
	must.Get(s.mover().Finish(t.Context()))(t)
}

func TestPostgresMoveOfTheLastReleaseFinishes(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Postgres).shop(2, countryKey, "ALTER TABLE users ADD CHECK (n > 0) NOT VALID")
	s.copy("home", "a", reshard.WithCrossingForeignKeysDropped())
	s.exec("home", `UPDATE gormflake_placement SET body = (body::jsonb - 'accepted' || '{"shapes": {"0": {"table users": "0123456789ab"}}}')::text WHERE name = 'move'`, "ALTER TABLE orders ADD late int")
	must.Be(t, s.trySwitch(), reshard.ErrDiverged, "(table orders)")
	s.exec("home", "ALTER TABLE orders DROP late")
	must.OK(t, s.trySwitch())
}

// PostgreSQL 18 names a NOT NULL after its column, and keeps that name when the column is renamed.
func TestVerifyPassesOverTheNamesOfNotNull(t *testing.T) {
	testdb.Soak(t)
	s := newSite(t, testdb.Postgres).shop(2)
	s.move("home", "a,b")
	s.exec("a", "ALTER TABLE users ALTER email DROP NOT NULL", "ALTER TABLE users RENAME email TO mail", "ALTER TABLE users ALTER mail SET NOT NULL", "ALTER TABLE users RENAME mail TO email")
	s.verify()
	s.move("a,b", "c")
}

func TestPostgresPlanNamesWhatAnotherServerLacks(t *testing.T) {
	testdb.Soak(t)
	s := newSite(t, testdb.Postgres)
	s.databases["home"] = s.server.NewAt(t, testdb.StartPrivate(t, "postgres").Address)
	s.exec("home", "ALTER SYSTEM SET allow_in_place_tablespaces = on", "ALTER SYSTEM SET timezone = 'Asia/Tokyo'", "SELECT pg_reload_conf()")
	must.Eventually(t, "the new settings", func() bool { return s.rows("home", "SHOW timezone")[0] == "Asia/Tokyo" })
	s.shop(2, "CREATE TABLESPACE fast LOCATION ''", "CREATE INDEX by_n ON users (n) TABLESPACE fast", "ALTER TABLE orders SET TABLESPACE fast", "CREATE ROLE clerk", "CREATE ROLE reader",
		"CREATE FUNCTION lends() RETURNS int SECURITY DEFINER RETURN 1", "ALTER FUNCTION lends OWNER TO clerk", "CREATE POLICY reads ON users TO reader USING (true)")
	must.Contain(t, s.findings("home", "a,b"), "!setting timezone", "!tablespace fast", "!rights clerk", "!routine lends: it runs with the rights of clerk", "!rights reader: a policy of users")
	s.exec("home", "DROP POLICY reads ON users")
	s.databases["b"] = s.server.NewAt(t, strings.Split(s.database("home").DSN, "&search_path")[0])
	delete(s.pools, "b")
	s.move("home", "a,b", reshard.WithAccepted("timezone", "fast", "clerk", "lends"))
	const placed = "SELECT relname FROM pg_class WHERE reltablespace <> 0 AND relnamespace = current_schema()::regnamespace"
	must.Equal(t, [][]string{s.rows("a", placed), s.rows("b", placed)}, [][]string{nil, {"by_n", "orders"}})
}
