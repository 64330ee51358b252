package sqltype_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"strings"
	"testing"
	"text/template"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/sqltype"
)

func TestParameters(t *testing.T) {
	id, null := sqltype.ID(7), sqltype.NullID{ID: 7, Valid: true}
	must.OK(t, id.UnmarshalParam(""))
	must.OK(t, null.UnmarshalParam(""))
	must.True(t, id == 0 && null == sqltype.NullID{}, "%v and %#v", id, null)
	must.OK(t, null.UnmarshalParam("9007199254740993"))
	must.Equal(t, null, sqltype.NullID{ID: 1<<53 + 1, Valid: true})
	must.Fail(t, id.UnmarshalParam("1e18"))
}

func TestGraphQLValues(t *testing.T) {
	for _, value := range []any{"7", json.Number("7"), 7, int64(7), 7.0} {
		var null sqltype.NullID
		must.OK(t, null.UnmarshalGQL(value))
		must.Equal(t, null, sqltype.NullID{ID: 7, Valid: true})
	}
	for _, value := range []any{nil, 1e18, json.Number("1e18"), true, "x"} {
		must.Fail(t, new(sqltype.ID).UnmarshalGQL(value))
	}
	null := sqltype.NullID{ID: 7, Valid: true}
	must.OK(t, null.UnmarshalGQL(nil))
	var out strings.Builder
	null.MarshalGQL(&out)
	sqltype.ID(7).MarshalGQL(&out)
	must.Equal(t, out.String(), `null"7"`)
}

func TestTemplatesPrintTheID(t *testing.T) {
	var out strings.Builder
	must.OK(t, template.Must(template.New("").Parse("{{range .}}[{{.}}]{{end}}")).Execute(&out, []sqltype.NullID{{ID: 7, Valid: true}, {}}))
	must.Equal(t, out.String(), "[7][]")
}

func TestGobStillReadsPlainIntegers(t *testing.T) {
	var stored bytes.Buffer
	must.OK(t, gob.NewEncoder(&stored).Encode(int64(7)))
	var id sqltype.ID
	must.OK(t, gob.NewDecoder(&stored).Decode(&id))
	must.Equal(t, id, 7)
}
