package network

import (
	"context"
	"errors"
	"sync"
	"time"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

const (
	cacheLife    = 5 * time.Minute
	loadTimeout  = 2 * time.Minute
	entryPadding = 512 // an entry's own size, with a usual key or error
)

var errBusy = errors.New("too many look-ups are under way")

type cachePolicy struct {
	bytes       int
	loads       int           // how many may be under way
	keepFailure time.Duration // for errors other than ErrNotFound, which is an answer
}

// A cache loads each key once for all who ask, and keeps the answers for five
// minutes within a budget of bytes. A load outlives callers that stop waiting.
type cache[K ~string, V any] struct {
	policy cachePolicy
	load   func(context.Context, K) (V, error)
	size   func(V) int

	mu      sync.Mutex
	entries *lru.Cache[K, *entry[V]]
	loads   int
}

type entry[V any] struct {
	loaded  chan struct{}
	value   V
	err     error
	expires time.Time // zero while loading
}

func newCache[K ~string, V any](policy cachePolicy, load func(context.Context, K) (V, error), size func(V) int) *cache[K, V] {
	return &cache[K, V]{policy: policy, load: load, size: size, entries: lru.New[K, *entry[V]](policy.bytes)}
}

// get holds a client's request to the rate of look-ups. With a ctx that has ended, it gives only what is there.
func (c *cache[K, V]) get(ctx context.Context, key K) (value V, err error) {
	e, err := c.begin(key, ctx.Err(), false)
	if e == nil && err == nil {
		e, err = c.begin(key, fair.LookUp(ctx), true)
	}
	if err != nil {
		return value, err
	}
	select {
	case <-e.loaded:
	case <-ctx.Done():
	}
	select { // an answer that is there is given even when the time is up
	case <-e.loaded:
		return e.value, e.err
	default:
		return value, ctx.Err()
	}
}

// begin returns the entry of a key. If it has none, it gives the refusal, or else starts a load if it may.
func (c *cache[K, V]) begin(key K, refusal error, mayLoad bool) (*entry[V], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(key); ok && (e.expires.IsZero() || time.Now().Before(e.expires)) {
		return e, nil
	}
	if refusal != nil || !mayLoad {
		return nil, refusal
	}
	if c.loads >= c.policy.loads {
		return nil, errBusy
	}
	e := &entry[V]{loaded: make(chan struct{})}
	c.loads++
	c.entries.Add(key, e, 0)
	go func() {
		defer close(e.loaded)
		ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
		defer cancel()
		e.value, e.err = c.load(ctx, key)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.loads--
		if current, _ := c.entries.Peek(key); current == e { // else it was purged meanwhile
			c.keep(key, e)
		}
	}()
	return e, nil
}

func (c *cache[K, V]) keep(key K, e *entry[V]) {
	life := cacheLife
	if e.err != nil && !errors.Is(e.err, ErrNotFound) {
		life = c.policy.keepFailure
	}
	e.expires = time.Now().Add(life)
	c.entries.Add(key, e, entryPadding+2*len(key)+c.size(e.value))
}

// put replaces whatever is held or being loaded for key.
func (c *cache[K, V]) put(key K, value V) {
	e := &entry[V]{loaded: make(chan struct{}), value: value}
	close(e.loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keep(key, e)
}

func (c *cache[K, V]) purge(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

func textSize[T ~string](texts []T) int {
	const header = 16
	size := header * cap(texts)
	for _, text := range texts {
		size += len(text)
	}
	return size
}
