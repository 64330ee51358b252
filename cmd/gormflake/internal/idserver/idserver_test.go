package idserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/keygen"
	"github.com/gormflake/gormflake/snowflake"
)

func TestAnswers(t *testing.T) {
	server := New(Config{Generator: must.Get(snowflake.New(1))(t), Token: "right", MaxBatch: 2, Segment: func(_ context.Context, tag string) (*keygen.Counter, error) {
		if tag == "unknown" {
			return nil, keygen.ErrUnknownTag
		}
		return nil, errors.New("the store is down")
	}})
	for _, c := range []struct{ path, token, want string }{
		{"/id", "right", `200 {"id":"`},
		{"/ids?count=2", "right", `200 {"ids":["`},
		{"/ids?count=3", "right", "400 count must be a number from 1 to 2"},
		{"/id", "wrong", "401 "},
		{"/metrics", "", "401 "},
		{"/health", "", `200 {"status":"ok"}`},
		{"/api/segment/get/unknown", "right", "404 "},
		{"/api/segment/get/orders", "right", "503 no ID can be issued now: see the server's log\n"},
	} {
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+c.token)
		server.Handler.ServeHTTP(answer, request)
		must.Contain(t, fmt.Sprint(answer.Code, " ", answer.Body), c.want)
	}
}
