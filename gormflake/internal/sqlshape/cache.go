package sqlshape

import (
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/dialect"
)

// A program that writes values into its SQL has no end of texts, so the cache starts again when it has
// taken this much.
const cacheBytes = 1 << 19

// A Cache parses each text once. It is safe for concurrent use.
type Cache struct {
	Dialect dialect.Dialect

	statements sync.Map
	bytes      atomic.Int64
}

// Parse returns the shape of a statement.
func (c *Cache) Parse(sql string) *Statement {
	if s, ok := c.statements.Load(sql); ok {
		return s.(*Statement)
	}
	s := Parse(c.Dialect, sql)
	if len(sql) < cacheBytes/64 {
		if c.bytes.Add(int64(len(sql))) > cacheBytes {
			c.statements.Clear()
			c.bytes.Store(0)
		}
		c.statements.Store(sql, s)
	}
	return s
}
