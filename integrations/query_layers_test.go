package integrations

import (
	"database/sql"
	"testing"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/jmoiron/sqlx"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gormflake/gormflake/integrations/ent"
	"github.com/gormflake/gormflake/integrations/ent/user"
	"github.com/gormflake/gormflake/integrations/store"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/shard/shardsql"
	"github.com/gormflake/gormflake/sqltype"
)

func TestSqlx(t *testing.T) {
	type user struct {
		ID    sqltype.ID
		Email string
	}
	eachCluster(t, func(c *cluster, server testdb.Server) {
		db, driverName := c.db, server.Driver()
		x := sqlx.NewDb(db, driverName) // "mysql" or "pgx", for the placeholders
		users := []user{{c.idIn(0), "a"}, {c.idIn(1), "b"}, {c.idIn(1), "c"}}
		must.Get(x.NamedExec("INSERT INTO users (id, email) VALUES (:id, :email)", users))(c)
		must.Equal(c, c.counts("users"), []int{1, 2, 0, 0})

		query, args, err := sqlx.In("SELECT * FROM users WHERE id IN (?) ORDER BY email", []sqltype.ID{users[0].ID, users[1].ID})
		must.OK(c, err)
		var found []user
		must.OK(c, x.Select(&found, x.Rebind(query), args...))
		must.Equal(c, found, users[:2])
		must.OK(c, x.Get(&found[0], x.Rebind("SELECT * FROM users WHERE email = ?"), "c"))
		must.Equal(c, found[0], users[2])
	})
}

func TestSqlc(t *testing.T) {
	c, ctx := newCluster(t, testdb.Postgres, ""), t.Context()
	editor, queries := sqltype.NullID{ID: c.seed()[0], Valid: true}, store.New(c.db)
	tx := must.Get(c.db.BeginTx(ctx, nil))(t)
	author := must.Get(queries.WithTx(tx).CreateUser(ctx, store.CreateUserParams{ID: c.idIn(2), Email: "aa"}))(t)
	post := store.CreatePostParams{ID: c.idIn(author.ID), UserID: author.ID, Title: "Hello", EditorID: editor}
	must.OK(t, queries.WithTx(tx).CreatePost(ctx, post))
	must.OK(t, tx.Commit())
	must.Equal(t, c.counts("posts"), []int{0, 0, 1, 0})
	must.Equal(t, must.Get(queries.UserByEmail(ctx, "aa"))(t), author)
	must.Equal(t, must.Get(queries.Byline(ctx, post.ID))(t), store.BylineRow{Email: "aa", Title: "Hello", EditorID: editor})
	must.Equal(t, must.Get(queries.Emails(shardsql.AllShards(ctx), 3))(t), []string{"a", "aa", "b"})
}

func TestEnt(t *testing.T) {
	eachCluster(t, func(c *cluster, server testdb.Server) {
		ctx, db, dialect := c.Context(), c.db, map[bool]string{true: "mysql", false: "postgres"}[server.IsMySQL()]
		client := ent.NewClient(ent.Driver(entsql.OpenDB(dialect, db)))
		users := must.Get(client.User.CreateBulk(client.User.Create().SetID(c.idIn(1)).SetEmail("a"), client.User.Create().SetID(c.idIn(2)).SetEmail("b")).Save(ctx))(c)
		post := must.Get(client.Post.Create().SetID(c.idIn(users[1].ID)).SetUser(users[1]).SetTitle("Hello").Save(ctx))(c)
		must.Equal(c, c.counts("posts"), []int{0, 0, 1, 0})
		must.True(c, ent.IsConstraintError(client.User.Create().SetID(c.idIn(3)).SetEmail("a").Exec(ctx)), "a duplicate has got in")

		must.OK(c, users[1].Update().SetEmail("c").Exec(ctx))
		found := must.Get(client.User.Query().Where(user.Email("c")).WithPosts().Only(ctx))(c)
		must.Equal(c, found.Edges.Posts[0].ID, post.ID)
		must.Equal(c, must.Get(post.QueryUser().Only(ctx))(c).ID, found.ID)
		must.Equal(c, must.Get(client.User.Query().Where(user.HasPosts()).Count(shardsql.AllShards(ctx)))(c), 1)
		must.OK(c, client.Post.DeleteOne(post).Exec(ctx))
	})
}

func TestBun(t *testing.T) {
	type User struct {
		ID    sqltype.ID `bun:",pk"`
		Email string
	}
	type Post struct {
		ID       sqltype.ID `bun:",pk"`
		UserID   sqltype.ID
		User     *User `bun:"rel:belongs-to"`
		Title    string
		EditorID sqltype.NullID `bun:",type:bigint"`
	}
	c, ctx := newCluster(t, testdb.Postgres, ""), t.Context()
	db := bun.NewDB(c.db, pgdialect.New())
	must.Get(db.NewDropTable().Model(new(Post)).Exec(shardsql.AllShards(ctx)))(t)
	must.Get(db.NewCreateTable().Model(new(Post)).Exec(shardsql.AllShards(ctx)))(t)
	must.Equal(t, testdb.Column[string](t, c.shards[1], "SELECT DISTINCT data_type FROM information_schema.columns WHERE table_schema = current_schema() AND table_name IN ('users', 'posts') AND column_name LIKE '%id'"), []string{"bigint"})

	users := []User{{c.idIn(1), "a"}, {c.idIn(2), "b"}}
	must.Get(db.NewInsert().Model(&users).Exec(ctx))(t)
	posts := []Post{{ID: c.idIn(1), UserID: users[0].ID}, {ID: c.idIn(2), UserID: users[1].ID, EditorID: sqltype.NullID{ID: users[0].ID, Valid: true}}}
	must.Get(db.NewInsert().Model(&posts).Exec(ctx))(t)
	must.Equal(t, c.counts("posts"), []int{0, 1, 1, 0})
	for i, want := range posts {
		want.Title, want.User = "Hello", &users[i]
		must.Get(db.NewUpdate().Model(&want).WherePK().Exec(ctx))(t)
		found := Post{ID: want.ID}
		must.OK(t, db.NewSelect().Model(&found).Relation("User").WherePK().Scan(ctx))
		must.Equal(t, found, want)
	}
	must.Be(t, db.NewSelect().Model(new(User)).Where("email = ?", "c").Scan(ctx), sql.ErrNoRows)
	must.Equal(t, must.Get(db.NewSelect().Model(new(Post)).Count(shardsql.AllShards(ctx)))(t), 2)
}
