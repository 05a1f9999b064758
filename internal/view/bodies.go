package view

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// ErrStale means that a record changed between the query and the fetch of its
// body. The index has been corrected, so the query should run again.
var ErrStale = errors.New("a record changed while it was being read")

// Bodies returns the cleaned JSON of served entries, in order. It costs one
// store command, or none if all are cached.
func (v *View) Bodies(ctx context.Context, entries []*index.Entry) ([]string, error) {
	bodies := make([]string, len(entries))
	var keys []record.Key
	missing := map[*index.Entry]string{}
	var wanted []*index.Entry
	for i, e := range entries {
		if bodies[i] = v.bodies.get(e); bodies[i] != "" {
			continue
		}
		if _, asked := missing[e]; !asked {
			missing[e], wanted, keys = "", append(wanted, e), append(keys, e.Key())
		}
	}
	rows, err := v.store.Get(ctx, keys)
	if err != nil {
		return nil, err
	}
	var stale []record.Key
	for i, e := range wanted {
		row, _ := rows[i].(record.Record)
		body, err := e.Collection().Schema.Clean(row.Body)
		if row.CID != e.CID() || err != nil {
			stale = append(stale, keys[i])
			continue
		}
		missing[e] = body
		v.bodies.add(e, body)
	}
	if len(stale) > 0 {
		v.advancing.Lock()
		defer v.advancing.Unlock()
		return nil, cmp.Or(v.refresh(ctx, stale), ErrStale)
	}
	for i, e := range entries {
		bodies[i] = cmp.Or(bodies[i], missing[e])
	}
	return bodies, nil
}

// DropCache gives up the cached bodies.
func (v *View) DropCache() {
	v.bodies.mu.Lock()
	defer v.bodies.mu.Unlock()
	v.bodies.lru.Purge()
}

// A cache keeps the most recently used bodies, up to a size. An entry is one
// version of a record, so nothing in it goes stale.
type cache struct {
	mu   sync.Mutex
	lru  *simplelru.LRU[*index.Entry, string]
	room int
}

const cacheOverhead = 160 // bytes for each body

func newCache(size int) *cache {
	c := &cache{room: size}
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ *index.Entry, body string) { c.room += len(body) + cacheOverhead })
	return c
}

func (c *cache) get(e *index.Entry) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := c.lru.Get(e)
	return body
}

func (c *cache) add(e *index.Entry, body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru.Contains(e) {
		return
	}
	c.lru.Add(e, body)
	for c.room -= len(body) + cacheOverhead; c.room < 0 && c.lru.Len() > 0; {
		c.lru.RemoveOldest()
	}
}
