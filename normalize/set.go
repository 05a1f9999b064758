package normalize

import "sync"

// A set gathers distinct items in the order of their first appearance.
type set[T comparable] struct {
	seen  map[T]struct{}
	items []T
}

func (s *set[T]) add(item T) {
	s.seen[item] = struct{}{}
	if len(s.seen) > len(s.items) {
		s.items = append(s.items, item)
	}
}

// A setPool lends sets, since every record needs one for a moment.
type setPool[T comparable] struct{ pool sync.Pool }

var (
	termSets setPool[Term]
	wordSets setPool[string]
)

func (p *setPool[T]) get() *set[T] {
	s, ok := p.pool.Get().(*set[T])
	if ok {
		return s
	}
	return &set[T]{seen: map[T]struct{}{}}
}

// finish returns the items, nil for none, and takes s back.
func (p *setPool[T]) finish(s *set[T]) []T {
	items := append([]T(nil), s.items...)
	// Clearing a map costs as much as its largest size, so a large one is not kept.
	if len(items) <= 512 {
		clear(s.seen)
		s.items = s.items[:0]
		p.pool.Put(s)
	}
	return items
}
