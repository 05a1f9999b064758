// Package lru is the daemon's one cache: it keeps what was used most recently,
// up to a total weight.
package lru

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu            sync.Mutex
	items         *simplelru.LRU[K, entry[V]]
	weight, limit int
}

type entry[V any] struct {
	value  V
	weight int
}

// New returns a cache whose values may weigh limit in all. A weight is a size
// in bytes, or one where every value is about as large as the next.
func New[K comparable, V any](limit int) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit}
	evicted := func(_ K, item entry[V]) { c.weight -= item.weight }
	c.items, _ = simplelru.NewLRU(math.MaxInt, evicted) // fails only for a size below one
	return c
}

// Get returns a value, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	item, ok := c.items.Get(key)
	return item.value, ok
}

// Peek returns a value, and does not count that as a use.
func (c *Cache[K, V]) Peek(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	item, ok := c.items.Peek(key)
	return item.value, ok
}

// Add replaces any value under the key, and drops the least
// recently used until the rest fit. The value itself stays, however heavy.
func (c *Cache[K, V]) Add(key K, value V, weight int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(key, value, weight)
}

// Obtain returns a value, after adding the one that create makes if there is none.
func (c *Cache[K, V]) Obtain(key K, weight int, create func() V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if item, ok := c.items.Get(key); ok {
		return item.value
	}
	value := create()
	c.add(key, value, weight)
	return value
}

func (c *Cache[K, V]) add(key K, value V, weight int) {
	c.items.Remove(key)
	c.items.Add(key, entry[V]{value, weight})
	c.weight += weight
	for c.weight > c.limit && c.items.Len() > 1 {
		c.items.RemoveOldest()
	}
}

// Remove drops one value.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items.Remove(key)
}

// Len counts the values.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items.Len()
}
