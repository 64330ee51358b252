package plan

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gormflake/gormflake/internal/db"
	"github.com/gormflake/gormflake/internal/placement"
	"github.com/gormflake/gormflake/internal/sqlparse"
)

// A program that writes values into its SQL has no end of texts, so the cache keeps only this much of them,
// and drops those that were used longest ago.
const cacheBytes = 1 << 19

// A Cache plans each text once for as long as the tables stay the same. It is safe for concurrent use.
type Cache struct {
	Dialect db.Dialect
	Advice  *Advice

	mu    sync.Mutex
	plans *simplelru.LRU[string, *Plan]
	bytes int
}

// Plan returns the plan of a text.
func (c *Cache) Plan(text string, tables *placement.Tables) *Plan {
	p := c.get(text)
	switch {
	case p == nil:
		p = Make(sqlparse.Parse(c.Dialect, text), tables, c.Advice)
	case p.Tables != tables:
		p = Make(p.Statement, tables, c.Advice)
	default:
		return p
	}
	if len(text) < cacheBytes/64 {
		c.put(text, p)
	}
	return p
}

func (c *Cache) get(text string) *Plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans == nil {
		c.plans, _ = simplelru.NewLRU(cacheBytes, func(text string, _ *Plan) { c.bytes -= len(text) }) // it fails only for a size below 1
	}
	p, _ := c.plans.Get(text)
	return p
}

func (c *Cache) put(text string, p *Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.plans.Contains(text) {
		c.bytes += len(text)
	}
	c.plans.Add(text, p)
	for c.bytes > cacheBytes {
		c.plans.RemoveOldest()
	}
}
