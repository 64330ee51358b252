package recordjson

import (
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

const formatOne = `{"format":1,"node":"5","version":"2","layout":"l","until_tick":"9007199254740993","holder":"h","host":"web","process":7,"since_ms":"1000"}`

func TestFormatOne(t *testing.T) {
	r := must.Get(Decode([]byte(formatOne)))(t)
	must.Equal(t, []int64{r.Node, r.Version, r.Until, r.Since.Unix()}, []int64{5, 2, 1<<53 + 1, 1})
	must.Equal(t, string(Encode(r)), formatOne)
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Add([]byte("{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := Decode(data); err == nil {
			must.Equal(t, must.Get(Decode(Encode(r)))(t), r)
		}
	})
}
