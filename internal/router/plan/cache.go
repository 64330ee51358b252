package plan

import (
	"sync"
	"sync/atomic"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A program that writes values into its SQL has no end of texts, so the cache starts again when it has
// taken this much.
const cacheBytes = 1 << 19

// A Cache plans each text once for as long as the tables stay the same. It is safe for concurrent use.
type Cache struct {
	Dialect db.Dialect
	Advice  *Advice

	plans sync.Map
	bytes atomic.Int64
}

// Plan returns the plan of a text.
func (c *Cache) Plan(text string, tables *placement.Tables) *Plan {
	stored, known := c.plans.Load(text)
	if known {
		p := stored.(*Plan)
		if p.Tables != tables {
			p = Make(p.Statement, tables, c.Advice)
			c.plans.Store(text, p)
		}
		return p
	}
	p := Make(sqlparse.Parse(c.Dialect, text), tables, c.Advice)
	if len(text) < cacheBytes/64 {
		if c.bytes.Add(int64(len(text))) > cacheBytes {
			c.plans.Clear()
			c.bytes.Store(0)
		}
		c.plans.Store(text, p)
	}
	return p
}
