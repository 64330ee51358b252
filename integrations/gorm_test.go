package integrations

import (
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// The main module asks for a GORM that does not have these yet.
func TestAssociationsOfGenerics(t *testing.T) {
	type Post struct {
		ID       sqltype.ID
		AuthorID sqltype.ID `gormflake:"shard"`
		Views    int
	}
	type Author struct {
		ID    sqltype.ID `gormflake:"shard"`
		Posts []Post
	}
	testdb.Each(t, testdb.Remote, func(t *testing.T, server testdb.Server) {
		db, authors := gormtest.Open(t, server.New(t), gorm.Config{}), []Author{{ID: 1 << 56, Posts: []Post{{Views: 1}}}, {ID: 1<<56 + 1, Posts: []Post{{Views: 2}}}}
		must.OK(t, db.Use(gormflake.New(gormflake.WithNode(1), gormflake.WithShards(server.New(t).Open(t), server.New(t).Open(t)))))
		must.OK(t, db.AutoMigrate(&Author{}, &Post{}))
		must.OK(t, db.Create(&authors).Error)
		for i, op := range []clause.Association{
			{Association: "Posts", Type: clause.OpUpdate, Set: []clause.Assignment{{Column: clause.Column{Name: "views"}, Value: 7}}},
			{Association: "Posts", Type: clause.OpDelete},
		} {
			must.Get(gorm.G[Author](db).Where("id = ?", authors[i].ID).Set(op).Update(t.Context()))(t)
		}
		left := must.Get(gorm.G[Post](db).Scopes(gormflake.Scope(gormflake.AllShards), gormflake.Scope(gormflake.PageAfter(0, 10))).Find(t.Context()))(t)
		must.Equal(t, left, []Post{{authors[0].Posts[0].ID, authors[0].ID, 7}})
	})
}
