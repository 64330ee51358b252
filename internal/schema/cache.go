package schema

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// cacheLasts is how long a database's word is trusted, since another process may change the schema.
	cacheLasts = time.Minute
	// cacheSize bounds the memory of an application that uses ever new names.
	cacheSize = 10_000
)

// A Cache has what a database has lately said of the names that were used last. The zero value is empty, and it has no timer.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[K, cached[V]]
}

type cached[V any] struct {
	value V
	read  time.Time
}

// Get returns a value, unless it is missing or has expired.
func (c *Cache[K, V]) Get(key K) (value V, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		return value, false
	}
	if entry, has := c.entries.Get(key); has && time.Since(entry.read) < cacheLasts {
		return entry.value, true
	}
	return value, false
}

// Put keeps a value that has just been read.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries, _ = simplelru.NewLRU[K, cached[V]](cacheSize, nil) // it fails only for a size below 1
	}
	c.entries.Add(key, cached[V]{value, time.Now()})
}

// Clear forgets everything.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = nil
}
