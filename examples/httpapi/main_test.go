package main

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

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
	server := httptest.NewServer(must.Get(newHandler())(t))
	defer server.Close()
	out := must.Get(exec.Command(testdb.Program(t, "node"), "-e", client, server.URL).Output())(t)
	must.Equal(t, string(out), "parent child\n")
}

func TestRequestBodies(t *testing.T) {
	handler := must.Get(newHandler())(t)
	for body, want := range map[string]string{
		`{"id":123,"parentId":123}`: `"parentId":"123"`, `{"id":null,"parentId":null}`: `"parentId":null`, `{"parentId":1.5e18}`: "lost digits",
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/tasks", strings.NewReader(body)))
		must.Contain(t, response.Body.String(), want)
	}
}
