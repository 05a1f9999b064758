package index

import (
	"fmt"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// filter returns a promoted filter, or the zero Filter.
func (t *Table) filter(name string) Filter {
	for _, filter := range t.rules.Filters {
		if filter.Name == name {
			return filter
		}
	}
	return Filter{}
}

func (f Filter) canLookUp() bool { return f.Paths != nil || f.Find != nil }

// keys returns values as the index holds them, each once.
func (f Filter) keys(values []string) ([]string, error) {
	keys := slices.Clone(values)
	for i, value := range values {
		var err error
		switch {
		case f.Key != nil:
			keys[i], err = f.Key(value)
		case f.Type == ByDID:
			_, err = syntax.ParseDID(value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %.100q: %w", f.Name, value, err)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func (x *Index) lookUp(t *Table, f Filter, keys []string) *bitset.BitSet {
	bits := t.none()
	for _, path := range f.Paths {
		t.links[path].addTo(bits, keys)
	}
	if f.Find != nil {
		for e := range f.Find(Snapshot{x}, keys) {
			bits.Set(uint(e.slot))
		}
	}
	return bits
}
