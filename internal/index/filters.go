package index

import (
	"fmt"
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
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

// A lookup adds the matches of a comparison to a set, without reading the other entries.
type lookup func(found *bitset.BitSet) error

// lookup returns nil for a comparison that needs a scan.
func (r *run) lookup(c Condition) lookup {
	filter, exact := r.filter(c.Field), c.Op == In || c.Op == Equal
	switch {
	case c.Label != nil:
		return func(found *bitset.BitSet) error { return r.addLabelled(found, *c.Label) }
	case c.Op == Equal && len(c.Values) == 1 && filter.Flags[c.Values[0]] != "":
		return func(found *bitset.BitSet) error {
			found.InPlaceUnion(r.flag(filter.Flags[c.Values[0]]))
			return nil
		}
	case exact && (filter.Paths != nil || filter.Find != nil):
		return func(found *bitset.BitSet) error { return r.addPromoted(found, filter, c.Values) }
	case filter.Join != nil:
		return nil
	case exact && c.Field == "did":
		return r.postedUnder(authors, c.Values)
	case exact && c.Field == "uri":
		return func(found *bitset.BitSet) error {
			for _, uri := range c.Values {
				addEntry(found, r.find(uri))
			}
			return nil
		}
	case c.Field == "uri" || c.Field == "did":
		return nil
	case c.Op == IsNull && r.isNested(c.Field):
		return r.presenceLookup(c)
	case c.Op == InFold || c.Op == EqualFold:
		return r.foldedLookup(c)
	}
	return r.tokenLookup(c)
}

func addEntry(set *bitset.BitSet, e Entry) {
	if e.Exists() {
		set.Set(uint(e.slot))
	}
}

func (r *run) postedUnder(in space, texts []string) lookup {
	return func(found *bitset.BitSet) error {
		r.addUnder(found, in, texts)
		return nil
	}
}

func (r *run) foldedLookup(c Condition) lookup {
	column := r.collection.Column(pathOfField(c.Field))
	isLong := func(text string) bool { return len(text) > record.ShortValue }
	if !slices.Contains(r.textColumns, column) || slices.ContainsFunc(c.Values, isLong) || c.Op == EqualFold && len(c.Values) != 1 {
		return nil
	}
	return r.postedUnder(foldedSpace(column), slices.Collect(maps.Keys(setOf(c.Values, lowerASCII))))
}

func (r *run) addPromoted(found *bitset.BitSet, f Filter, values []string) error {
	keys, err := f.keys(values)
	if err != nil {
		return err
	}
	for _, path := range f.Paths {
		r.addUnder(found, r.snapshot.seed.space(string(path)), keys)
	}
	if f.Find == nil {
		return nil
	}
	for e := range f.Find(r.snapshot, keys) {
		addEntry(found, e)
	}
	return r.afford(0)
}
