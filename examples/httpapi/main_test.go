package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

const client = `
const url = process.argv[1] + "/tasks";
const post = async task => (await fetch(url, {method: "POST", body: JSON.stringify(task)})).json();
const get = async path => (await fetch(url + path)).json();
(async () => {
	const parent = await post({title: "parent"});
	const child = await post({title: "child", parentId: parent.id});
	const found = await get("/" + (await get("/" + child.id)).parentId);
	console.log(found.title, (await get("?after=" + parent.id)).map(task => task.title).join());
})();`

func TestJavaScriptClient(t *testing.T) {
	server := httptest.NewServer(must.Get(inMemory())(t))
	defer server.Close()
	out := must.Get(exec.Command(testdb.Program(t, "node"), "-e", client, server.URL).Output())(t)
	must.Equal(t, string(out), "parent child\n")
}

func TestRequestBodies(t *testing.T) {
	handler := must.Get(inMemory())(t)
	for body, want := range map[string]string{
		`{"id":123,"parentId":123}`: `"parentId":"123"`, `{"id":null,"parentId":null}`: `"parentId":null`, `{"parentId":1.5e18}`: "lost digits",
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/tasks", strings.NewReader(body)))
		must.Contain(t, response.Body.String(), want)
	}
}

func TestAStoppedShardShowsInHealthAndMetrics(t *testing.T) {
	server := testdb.StartPrivate(t, "postgres")
	shards := []*sql.DB{testdb.Postgres.New(t).Open(t), testdb.Database{Server: testdb.Postgres, DSN: server.Address}.Open(t)}
	handler := must.Get(newHandler(gormtest.Dialector(testdb.Postgres, shards[0]), shards))(t)
	get := func(path string) string {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		return fmt.Sprint(response.Code, " ", response.Body)
	}
	must.Equal(t, get("/health"), "200 ok\n")
	must.Contain(t, get("/metrics"), `gormflake_statement_errors_total{database="1"} 0`)

	server.Kill()
	must.Equal(t, get("/health"), "503 database 1 is down\n")
	must.Contain(t, get("/tasks/1")+get("/tasks/2"), "500 internal error", "404 no such task")
	must.Contain(t, get("/metrics"), `gormflake_statement_errors_total{database="1"} 1`, `gormflake_statement_errors_total{database="0"} 0`)
}
