package gormflake_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqltype"
)

func TestCreatedBetween(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, day := openWith(t, server, gormflake.WithLayout(snowflake.Twitter())), time.Date(2020, 5, 1, 0, 0, 0, 0, time.UTC)
		first, last := snowflake.Twitter().Range(day, day.AddDate(0, 0, 1))
		must.OK(t, db.Create([]Note{{first - 1, "a"}, {first, "a"}, {last, "b"}, {last + 1, "b"}}).Error)
		for _, query := range []*gorm.DB{db, db.Where("text = 'a'").Or("text = 'b'"), db.Where("text = 'a'\nOR text = 'b'")} {
			var ids []sqltype.ID
			must.OK(t, query.Model(&Note{}).Scopes(gormflake.CreatedBetween(day, day.AddDate(0, 0, 1))).Order("id").Pluck("id", &ids).Error)
			must.Equal(t, ids, []sqltype.ID{first, last})
		}
	})
}

func TestPaging(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		db, notes := open(t, server, &Note{}), make([]Note, 25)
		must.OK(t, db.Create(&notes).Error)
		for _, page := range []func(sqltype.ID, int) func(*gorm.DB) *gorm.DB{gormflake.PageAfter, gormflake.PageBefore} {
			var all []Note
			for cursor := sqltype.ID(0); len(all) < 25; cursor = all[len(all)-1].ID {
				var rows []Note
				must.OK(t, db.Where("text = ''").Or("text = 'x'").Order("text").Scopes(page(cursor, 10)).Find(&rows).Error)
				must.Equal(t, len(rows), min(10, 25-len(all)))
				all = append(all, rows...)
			}
			must.Equal(t, all, notes)
			slices.Reverse(notes)
		}
	})
}

func TestScopesRefuse(t *testing.T) {
	db := open(t, testdb.Memory, &Note{}, &textKey{})
	must.Fail(t, db.Scopes(gormflake.PageAfter(0, 0)).Find(&[]Note{}).Error, "page size is 0")
	must.Fail(t, db.Scopes(gormflake.PageAfter(0, 1)).Find(&[]textKey{}).Error, "textKey has none")
	must.Fail(t, db.Table("notes").Scopes(gormflake.PageAfter(0, 1)).Find(&[]map[string]any{}).Error, "needs a model")
	must.OK(t, db.Find(&[]Note{}).Error)
}

func TestScopesWithGenerics(t *testing.T) {
	db, notes := open(t, testdb.Memory, &Note{}), make([]Note, 5)
	must.OK(t, db.Create(&notes).Error)
	second := gorm.G[Note](db).Scopes(gormflake.Scope(gormflake.PageAfter(notes[1].ID, 2)))
	for range 2 {
		must.Equal(t, must.Get(second.Find(t.Context()))(t), notes[2:4])
	}
	future := gormflake.Scope(gormflake.CreatedBetween(time.Now().Add(time.Hour), time.Now().Add(2*time.Hour)))
	must.Equal(t, must.Get(gorm.G[Note](db).Scopes(future).Count(t.Context(), "*"))(t), 0)
	must.Equal(t, must.Get(gorm.G[Note](db).Scopes(future).Delete(t.Context()))(t), 0)

	must.Fail(t, must.Err(gorm.G[Note](gormflake.PageAfter(0, 1)(db)).Find(t.Context())), "gormflake.Scope(")
	must.OK(t, db.Error)
}

func TestCreatedBetweenPrunesPartitions(t *testing.T) {
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		db := open(t, server)
		first := func(month time.Month) sqltype.ID {
			start := time.Date(2026, month, 1, 0, 0, 0, 0, time.UTC)
			id, _ := snowflake.Default().Range(start, start.AddDate(0, 1, 0))
			return id
		}
		statements := []string{fmt.Sprintf(`CREATE TABLE notes (id BIGINT PRIMARY KEY, text TEXT) PARTITION BY RANGE (id)
			(PARTITION notes_jan VALUES LESS THAN (%d), PARTITION notes_rest VALUES LESS THAN MAXVALUE)`, first(2)),
			fmt.Sprintf("ALTER TABLE notes REORGANIZE PARTITION notes_rest INTO (PARTITION notes_feb VALUES LESS THAN (%d), PARTITION notes_rest VALUES LESS THAN MAXVALUE)", first(3))}
		if server == testdb.Postgres {
			statements = []string{"CREATE TABLE notes (id BIGINT PRIMARY KEY, text TEXT) PARTITION BY RANGE (id)", "CREATE TABLE notes_rest PARTITION OF notes DEFAULT",
				fmt.Sprintf("CREATE TABLE notes_jan PARTITION OF notes FOR VALUES FROM (%d) TO (%d)", first(1), first(2)),
				fmt.Sprintf("CREATE TABLE notes_feb PARTITION OF notes FOR VALUES FROM (%d) TO (%d)", first(2), first(3))}
		}
		testdb.Exec(t, gormtest.Pool(t, db), statements...)
		must.OK(t, db.AutoMigrate(&Note{}))
		must.OK(t, db.Create([]Note{{ID: first(2) - 1}, {ID: first(2)}, {ID: first(3) - 1}, {ID: first(3)}, {}}).Error)

		february := db.Model(&Note{}).Scopes(gormflake.CreatedBetween(time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))).Session(&gorm.Session{})
		var ids []sqltype.ID
		must.OK(t, february.Order("id").Pluck("id", &ids).Error)
		must.Equal(t, ids, []sqltype.ID{first(2), first(3) - 1})
		var explained []map[string]any
		must.OK(t, db.Raw(map[bool]string{true: "EXPLAIN PARTITIONS ?", false: "EXPLAIN ?"}[server == testdb.MariaDB], february).Scan(&explained).Error)
		text := string(must.Get(json.Marshal(explained))(t))
		must.True(t, strings.Contains(text, "notes_feb") && !strings.Contains(text, "notes_jan") && !strings.Contains(text, "notes_rest"), "%s", text)
	})
}
