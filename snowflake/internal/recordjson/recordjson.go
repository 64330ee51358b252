// Package recordjson is the stored form of a lease record in Redis and ZooKeeper.
package recordjson

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/snowflake"
)

// Large numbers are strings, since Redis's Lua has only doubles.
type stored struct {
	Format  int    `json:"format"`
	Node    int64  `json:"node,string"`
	Version int64  `json:"version,string"`
	Layout  string `json:"layout"`
	Until   int64  `json:"until_tick,string"`
	Holder  string `json:"holder"`
	Host    string `json:"host"`
	Process int    `json:"process"`
	Since   int64  `json:"since_ms,string"`
}

// Encode returns a record's stored form.
func Encode(r snowflake.Record) []byte {
	data, _ := json.Marshal(stored{r.Format, r.Node, r.Version, r.Layout, r.Until, r.Holder, r.Host, r.Process, r.Since.UnixMilli()}) // a plain struct cannot fail
	return data
}

// Decode is the inverse of Encode.
func Decode(data []byte) (snowflake.Record, error) {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil || s.Version < 1 {
		return snowflake.Record{}, fmt.Errorf("%.80q is not a lease record", data)
	}
	return snowflake.Record{
		Format: s.Format, Node: s.Node, Version: s.Version, Layout: s.Layout, Until: s.Until,
		Holder: s.Holder, Host: s.Host, Process: s.Process, Since: time.UnixMilli(s.Since).UTC(),
	}, nil
}
