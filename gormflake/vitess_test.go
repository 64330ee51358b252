package gormflake_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/sqlstore"
	"github.com/gormflake/gormflake/sqltype"
)

// A gate stands in for vtgate, with the keyspaces app and home in one MySQL database. It has a query in place of each
// statement that only vtgate knows. scripts/test-vitess has the real one.
type gate struct {
	driver.Connector
	answers map[string]string
}

type gateConn struct {
	driver.Conn
	answers map[string]string
}

func (g gate) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := g.Connector.Connect(ctx)
	return gateConn{conn, g.answers}, err
}

func (c gateConn) Prepare(query string) (driver.Stmt, error) {
	query = strings.NewReplacer("`app`.", "", "`home`.", "").Replace(query)
	if answer, known := c.answers[query]; known {
		query = answer
	} else if strings.HasPrefix(query, "VEXPLAIN") || strings.HasPrefix(query, "SHOW VSCHEMA") {
		return nil, fmt.Errorf("table in %q not found", query)
	}
	return c.Conn.Prepare(query)
}

const (
	askServer  = "SELECT VERSION(), @@version_comment, DATABASE()"
	askShards  = "SHOW VITESS_SHARDS"
	askTables  = "SHOW TABLES FROM `app`"
	askRecord  = "VEXPLAIN PLAN SELECT 1 FROM `gormflake_placement`"
	askLeases  = "VEXPLAIN PLAN SELECT 1 FROM `gormflake_nodes`"
	askParcels = "SHOW VSCHEMA VINDEXES ON `parcels`"
	askLetters = "SHOW VSCHEMA VINDEXES ON `letters`"
	inHome     = `SELECT '{"Keyspace": {"Name": "home"}}'`
	inShards   = `SELECT '{"Keyspace": {"Name": "app"}}'`
)

func placedBy(column string) string { return "SELECT '" + column + "', '', 'reverse_bits', '', ''" }

// openGate announces a version without "Vitess". Changes replace its answers.
func openGate(t *testing.T, database testdb.Database, changes map[string]string) *sql.DB {
	answers := map[string]string{
		askServer: "SELECT '8.4.0', 'Version: 24.0.4 (Git revision 0 branch main)', 'app@primary'",
		askShards: "SELECT 'app/-80' UNION SELECT 'app/80-' UNION SELECT 'home/0'",
		askTables: "SELECT 'gormflake_placement'",
		askRecord: inHome, askLeases: inHome, askParcels: placedBy("id"), askLetters: placedBy("user_id"),
	}
	maps.Copy(answers, changes)
	pool := sql.OpenDB(gate{must.Get(mysqldriver.NewConnector(must.Get(mysqldriver.ParseDSN(database.DSN))(t)))(t), answers})
	t.Cleanup(func() { pool.Close() })
	return pool
}

// Parcel has only IDs in its users' slots, and Letter has old ones.
type (
	Parcel struct {
		ID     sqltype.ID
		UserID *sqltype.ID `gormflake:"shard"`
		Note   string
	}
	Letter struct {
		ID     sqltype.ID
		UserID sqltype.ID `gormflake:"shard"`
		Note   string
	}
)

func TestPlainPluginOnAdoptedShards(t *testing.T) {
	t.Parallel()
	database := testdb.MySQL.New(t)
	home := database.Open(t)
	start := func(changes map[string]string, opts ...gormflake.Option) (*gorm.DB, error) {
		dialector := mysql.New(mysql.Config{Conn: openGate(t, database, changes), SkipInitializeWithVersion: true})
		db := must.Get(gorm.Open(dialector, &gorm.Config{Logger: logger.Discard}))(t)
		return db, db.Use(gormflake.New(opts...))
	}
	record := func(name, body string) {
		must.Get(home.ExecContext(t.Context(), "REPLACE INTO gormflake_placement VALUES (?, 2, ?)", name, body))(t)
	}
	testdb.Exec(t, home, "CREATE TABLE gormflake_placement (name VARCHAR(191) PRIMARY KEY, format INT, body TEXT)",
		"CREATE TABLE parcels (id BIGINT PRIMARY KEY, user_id BIGINT, note TEXT)", "CREATE TABLE letters LIKE parcels", "INSERT INTO letters VALUES (5000, 7, '')")
	owners := make([]int, shard.Slots)
	owners[1] = 1
	record(placement.ClusterEntry, placement.Encode(placement.Record{Generation: 1, State: placement.Active, Database: placement.Home, Layout: snowflake.Default().String(), Owners: owners}))
	for _, name := range []string{"parcels", "letters"} {
		record(placement.TableEntry(name), placement.Encode(placement.Table{
			Name: name, Key: placement.Column{Name: "user_id"}, ID: placement.Column{Name: "id"}, Floor: 1 << 40, Strays: name == "letters"}))
	}
	must.Be(t, must.Err(start(nil)), gormflake.ErrPlacementMismatch, "gormflake vitess prepare")
	must.Fail(t, must.Err(snowflake.Lease(t.Context(), must.Get(sqlstore.New(openGate(t, database, nil)))(t))), "gormflake vitess prepare")

	record(placement.VitessEntry, placement.Encode(placement.Vitess{Keyspace: "app", HomeKeyspace: "home", Stage: placement.Prepared}))
	db := must.Get(start(nil))(t)
	must.Equal(t, testdb.Value[string](t, home, "SELECT body FROM gormflake_placement WHERE name = 'lease_store'"), must.Get(gormflake.Generator(db))(t).Stats().Store)
	must.Fail(t, must.Err(gormflake.VSchema(db, &Parcel{})), "prepared for Vitess")

	t.Run("starts", func(t *testing.T) {
		for want, changes := range map[string]map[string]string{
			"no routing rule from app.gormflake_placement": {askRecord: inShards},
			"no routing rule from app.gormflake_nodes":     {askLeases: inShards},
			"a second lease table":                         {askTables: "SELECT 'gormflake_nodes'"},
			"its old IDs do not say":                       {askLetters: placedBy("id")},
			"places parcels by reverse_bits of note":       {askParcels: placedBy("note")},
		} {
			must.Be(t, must.Err(start(changes)), gormflake.ErrPlacementMismatch, want)
		}
		other := must.Get(sqlstore.New(home, sqlstore.WithTable("other_nodes")))(t)
		must.Be(t, must.Err(start(nil, gormflake.WithStore(other))), gormflake.ErrPlacementMismatch, "this process leases from")
		must.Be(t, must.Err(start(nil, gormflake.WithNode(3))), gormflake.ErrPlacementMismatch, "has a fixed node")
		atHome := map[string]string{askServer: "SELECT '8.4.0-Vitess', '', 'home'"}
		must.Be(t, must.Err(start(atHome, gormflake.WithNode(3))), gormflake.ErrPlacementMismatch, "has a fixed node")
		must.Be(t, must.Get(start(atHome))(t).Create(&Letter{UserID: 7}).Error, gormflake.ErrWrongShard, "keyspace app")
		layout := snowflake.Default()
		layout.Epoch = layout.Epoch.AddDate(-1, 0, 0)
		must.Be(t, must.Err(start(nil, gormflake.WithLayout(layout))), gormflake.ErrPlacementMismatch, "layout")
		must.Fail(t, must.Err(start(map[string]string{askServer: "SELECT '8.4.0-Vitess', '', 'app:-80'"})), "name only the keyspace")
		must.Fail(t, must.Err(start(map[string]string{askServer: "SELECT '8.4.0-Vitess', '', NULL"})), "names none of")
		must.Fail(t, must.Err(start(nil, gormflake.WithShards(home))), "vtgate places")
		must.Fail(t, must.Err(shardsql.Open(t.Context(), openGate(t, database, nil), shardsql.WithShards(home))), "without shardsql")

		straight := gormtest.Open(t, database, gorm.Config{})
		must.OK(t, straight.Use(gormflake.Plugin))
		must.Be(t, straight.Create(&Letter{UserID: 7}).Error, gormflake.ErrWrongShard)
		must.Fail(t, must.Err(gormflake.VSchema(straight, &Letter{})), "was not given the shards")
	})

	t.Run("keys", func(t *testing.T) {
		user, neighbour := sqltype.ID(7), sqltype.ID(7+shard.Slots)
		parcel, upsert := Parcel{UserID: &user}, clause.OnConflict{UpdateAll: true}
		must.OK(t, db.Create(&parcel).Error)
		for name, refused := range map[string]*gorm.DB{
			"a given ID":            db.Create(&Parcel{ID: parcel.ID + 1, UserID: &user}),
			"a new old ID":          db.Create(&Letter{ID: 5001, UserID: 7}),
			"a stored old ID":       db.Clauses(upsert).Create(&Letter{ID: 5000, UserID: 8}),
			"an update":             db.Model(&Parcel{ID: parcel.ID}).Update("user_id", 8),
			"an update without key": db.Model(&Parcel{}).Where("note = ''").Update("user_id", 8),
			"a formula":             db.Exec("UPDATE app.parcels SET user_id = user_id + 1 WHERE id = ?", parcel.ID),
			"a join":                db.Exec("UPDATE parcels p JOIN letters l ON l.note = p.note SET p.user_id = 8"),
			"an old row's ID":       db.Exec("UPDATE letters SET id = 5002 WHERE id = 5000"),
			"a raw row":             db.Exec("INSERT INTO parcels (id, user_id) VALUES (7, 7), (9, 7)"),
			"a row without columns": db.Exec("INSERT INTO parcels VALUES (9, 7, '')"),
			"an upsert":             db.Exec("INSERT INTO parcels (id, user_id) VALUES (?, 7) ON DUPLICATE KEY UPDATE user_id = 8", parcel.ID),
			"two statements":        db.Exec("SELECT 1; UPDATE parcels SET user_id = 8"),
		} {
			t.Run(name, func(t *testing.T) { must.Be(t, refused.Error, gormflake.ErrWrongShard) })
		}
		parcel.UserID, parcel.Note = &neighbour, "saved"
		must.OK(t, db.Save(&parcel).Error)
		must.OK(t, db.Clauses(upsert).Create(&Letter{ID: 5000, UserID: 7, Note: "saved"}).Error)
		must.OK(t, db.Exec("UPDATE parcels p JOIN letters l ON l.note = p.note SET p.note = 'joined'").Error)
		must.Equal(t, testdb.Column[string](t, home, "SELECT CONCAT(user_id, note) FROM parcels UNION ALL SELECT CONCAT(user_id, note) FROM letters"), []string{"135joined", "7saved"})
		must.OK(t, db.Model(&parcel).Update("user_id", nil).Error)
	})

	t.Run("lookups", func(t *testing.T) {
		testdb.Exec(t, home, "CREATE TABLE badges (id BIGINT PRIMARY KEY, code VARCHAR(9) COLLATE utf8mb4_bin UNIQUE, kind VARCHAR(9) COLLATE utf8mb4_bin)", "INSERT INTO badges VALUES (1, 'a', 'a')")
		db := must.Get(start(map[string]string{"SHOW VSCHEMA VINDEXES ON `badges`": placedBy("id") +
			" UNION SELECT 'code', 'by_code', 'consistent_lookup_unique', '', 'badges' UNION SELECT 'kind', 'by_kind', 'consistent_lookup', '', 'badges'"}))(t)
		must.Be(t, db.Exec("UPDATE badges SET code = ? WHERE id = ?", "A", 1).Error, gormflake.ErrCannotEnforce, "only case or accents")
		must.OK(t, db.Exec("UPDATE badges SET code = 'b'").Error)
		upsert := func(id int, code string) error {
			return db.Table("badges").Clauses(clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"kind"})}).Create(map[string]any{"id": id, "code": code, "kind": "a"}).Error
		}
		must.OK(t, errors.Join(upsert(2, "c"), upsert(2, "c")))
		must.Be(t, upsert(3, "b"), gorm.ErrDuplicatedKey)
	})

	t.Run("split slots", func(t *testing.T) {
		testdb.Exec(t, home, "CREATE TABLE shards (name VARCHAR(20))", "INSERT INTO shards VALUES ('app/-80'), ('app/80-'), ('home/0')")
		db, user := must.Get(start(map[string]string{askShards: "SELECT name FROM shards"}))(t), sqltype.ID(7)
		must.OK(t, db.Create(&Parcel{UserID: &user}).Error)
		testdb.Exec(t, home, "UPDATE shards SET name = REPLACE(name, '80', '01')")
		must.Eventually(t, "a running plugin to notice", func() bool { return db.Create(&Parcel{UserID: &user}).Error != nil })
		must.Be(t, db.Create(&Parcel{UserID: &user}).Error, gormflake.ErrWrongShard, "shard -01 has only part of a slot")
		must.OK(t, db.Create(&Letter{UserID: user}).Error)
	})

	testdb.Exec(t, home, `UPDATE gormflake_placement SET body = REPLACE(body, '"database":-1', '"database":1')`)
	must.Be(t, gormtest.Open(t, database, gorm.Config{}).Use(gormflake.Plugin), gormflake.ErrPlacementMismatch, "is a shard")
}

func TestVSchemaGoesByTheStoredTables(t *testing.T) {
	t.Parallel()
	db := gormtest.Open(t, testdb.Memory.New(t), gorm.Config{})
	must.OK(t, db.Use(gormflake.Plugin))
	must.OK(t, db.AutoMigrate(&Parcel{}, &Letter{}))
	testdb.Exec(t, gormtest.Pool(t, db), "INSERT INTO letters VALUES (5000, 7, '')", "INSERT INTO parcels VALUES (135, 7, '')", "CREATE UNIQUE INDEX by_hand ON parcels (note)")
	must.Contain(t, strings.Join(strings.Fields(string(must.Get(gormflake.VSchema(db, &Parcel{}, &Letter{}))(t))), ""),
		`"letters":{"column_vindexes":[{"column":"user_id","name":"reverse_bits"}]}`,
		`"parcels":{"column_vindexes":[{"column":"id","name":"reverse_bits"},{"columns":["note"],"name":"parcels_note_lookup"}]}`)
}

func TestVSchemaRefusesThreeShards(t *testing.T) {
	t.Parallel()
	owners := make([]int, shard.Slots)
	for slot := range owners {
		owners[slot] = slot % 3
	}
	pools := []*sql.DB{testdb.SQLite.New(t).Open(t), testdb.SQLite.New(t).Open(t), testdb.SQLite.New(t).Open(t)}
	three := must.Get(shard.NewCluster(must.Get(shard.NewMap(owners))(t), pools...))(t)
	db := gormtest.Open(t, testdb.SQLite.New(t), gorm.Config{})
	must.OK(t, db.Use(gormflake.New(gormflake.WithCluster(three), gormflake.WithPartialCommits())))
	defer gormflake.Close(db)
	must.Fail(t, must.Err(gormflake.VSchema(db, &Parcel{})), "one key range", "gormflake reshard")
}
