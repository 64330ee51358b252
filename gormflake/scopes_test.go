package gormflake_test

import (
	"slices"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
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
