package integrations

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/99designs/gqlgen/graphql/handler"
	"github.com/99designs/gqlgen/graphql/handler/transport"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/gin-gonic/gin"

	"github.com/gormflake/gormflake/integrations/graph"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

// call sends a GET, or a POST if there is a body.
func call(h http.Handler, path, body string) string {
	request, response := httptest.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	h.ServeHTTP(response, request)
	return fmt.Sprint(response.Code, " ", response.Body)
}

func (c *cluster) emailOf(id sqltype.ID) string {
	return testdb.Value[string](c, c.db, "SELECT email FROM users WHERE id = $1", id)
}

func TestGin(t *testing.T) {
	c := newCluster(t, testdb.Postgres, "")
	ids := c.seed()
	type query struct {
		User   sqltype.ID     `form:"user" binding:"required"`
		Editor sqltype.NullID `form:"editor" binding:"omitempty,gt=0"`
	}
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.GET("/", func(g *gin.Context) {
		var q query
		if g.BindQuery(&q) == nil {
			g.JSON(http.StatusOK, gin.H{"email": c.emailOf(q.User), "editor": q.Editor})
		}
	})
	user := "/?user=" + ids[2].String()
	must.Equal(t, call(router, user+"&editor=", ""), `200 {"editor":null,"email":"c"}`)
	must.Equal(t, call(router, user+"&editor=7", ""), `200 {"editor":"7","email":"c"}`)
	for _, path := range []string{user + "&editor=-1", user + "&editor=1e3", "/?user=", "/?user=x"} {
		must.Equal(t, call(router, path, ""), "400 ")
	}
}

// PathID is an ID in a path or a query, which huma would otherwise parse as a number and then check as a string.
type PathID struct{ sqltype.ID }

func TestHuma(t *testing.T) {
	c, mux := newCluster(t, testdb.Postgres, ""), http.NewServeMux()
	ids := c.seed()
	config := huma.DefaultConfig("Posts", "1")
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[sqltype.NullID](), reflect.TypeFor[*string]())
	type body struct {
		User   sqltype.ID     `json:"user"`
		Editor sqltype.NullID `json:"editor"`
	}
	type input struct {
		ID   PathID `path:"id"`
		Body body
	}
	huma.Post(humago.New(mux, config), "/users/{id}", func(_ context.Context, in *input) (*struct{ Body body }, error) {
		must.Equal(t, c.emailOf(in.ID.ID), "b")
		return &struct{ Body body }{in.Body}, nil
	})
	for _, editor := range []string{"null", `"7"`} {
		sent := fmt.Sprintf(`"user":"%d","editor":%s}`, ids[0], editor)
		must.Contain(t, call(mux, "/users/"+ids[1].String(), "{"+sent), "200 ", sent)
	}
	must.Contain(t, call(mux, "/users/1.5e18", `{"user":"1","editor":null}`), "422 ", "lost digits")
}

type resolver struct{ *cluster }

func (r resolver) Query() graph.QueryResolver { return r }

func (r resolver) Post(ctx context.Context, id sqltype.ID) (*graph.Post, error) {
	var p graph.Post
	return &p, r.db.QueryRowContext(ctx, "SELECT id, editor_id FROM posts WHERE id = $1", id).Scan(&p.ID, &p.Editor)
}

func TestGqlgen(t *testing.T) {
	c := newCluster(t, testdb.Postgres, "")
	user := c.seed()[3]
	post := c.idIn(user)
	must.Get(c.db.Exec("INSERT INTO posts (id, user_id, title) VALUES ($1, $2, '')", post, user))(t)
	server := handler.New(graph.NewExecutableSchema(graph.Config{Resolvers: resolver{c}}))
	server.AddTransport(transport.POST{})
	for _, request := range []map[string]any{
		{"query": fmt.Sprintf(`{post(id: "%d") {id editor}}`, post)},
		{"query": fmt.Sprintf(`{post(id: %d) {id editor}}`, post)},
		{"query": `query($id: ID!) {post(id: $id) {id editor}}`, "variables": map[string]int64{"id": post.Int64()}},
	} {
		must.Equal(t, call(server, "/", string(must.Get(json.Marshal(request))(t))), fmt.Sprintf(`200 {"data":{"post":{"id":"%d","editor":null}}}`, post))
	}
}
