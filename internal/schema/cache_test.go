package schema

import (
	"testing"
	"time"

	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestCacheForgets(t *testing.T) {
	var c Cache[int, string]
	get := func(key int) string {
		value, known := c.Get(key)
		must.Equal(t, known, value != "")
		return value
	}
	must.Equal(t, get(0), "")
	for key := range cacheSize + 1 {
		c.Put(key, "new")
	}
	c.entries.Add(1, cached[string]{"old", time.Now().Add(-cacheLasts)})
	must.Equal(t, []string{get(0), get(1), get(2)}, []string{"", "", "new"})
	c.Clear()
	must.Equal(t, get(2), "")
}
