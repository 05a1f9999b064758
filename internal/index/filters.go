package index

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
	"endorsed/normalize"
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

// keys returns values as the index holds them, each once. It leaves out those that the filter refuses, and names the first.
func (f Filter) keys(values []string) (keys []string, refusal error) {
	for _, value := range values {
		key, err := value, error(nil)
		switch {
		case f.Key != nil:
			key, err = f.Key(value)
		case f.Type == ByDID:
			_, err = syntax.ParseDID(value)
		}
		if err == nil {
			keys = append(keys, key)
		} else if refusal == nil {
			refusal = fmt.Errorf("%s %.100q: %w", f.Name, value, err)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), refusal
}

// lookup returns nil for a comparison that needs a scan. With an error, the lookup is that of the other values.
func (r *run) lookup(c Condition) (lookup, error) {
	filter, exact := r.filter(c.Field), c.Op == In || c.Op == Equal
	switch {
	case c.Op == Equal && len(c.Values) == 1 && filter.Flags[c.Values[0]] != "":
		return func(found *bitset.BitSet) { found.InPlaceUnion(r.flag(filter.Flags[c.Values[0]])) }, nil
	case exact && (filter.Paths != nil || filter.Find != nil):
		keys, err := filter.keys(c.Values)
		return func(found *bitset.BitSet) { r.addPromoted(found, filter, keys) }, err
	case filter.Join != nil:
		return nil, nil
	case exact && c.Field == Author:
		return r.postedUnder(authors, c.Values), nil
	case exact && c.Field == "uri":
		return func(found *bitset.BitSet) {
			for _, uri := range c.Values {
				addEntry(found, r.find(uri))
			}
		}, nil
	case c.Field == "uri" || c.Field == Author:
		return nil, nil
	case c.Op == IsNull && r.isNested(c.Field):
		return r.presenceLookup(c), nil
	case c.Op == InFold || c.Op == EqualFold:
		return r.foldedLookup(c), nil
	}
	return r.tokenLookup(c), nil
}

func addEntry(set *bitset.BitSet, e Entry) {
	if e.Exists() {
		set.Set(uint(e.slot))
	}
}

func (t *Table) postedAt(key segment.Key) lookup {
	return func(found *bitset.BitSet) { t.addPosted(found, key) }
}

func (t *Table) postedUnder(in space, texts []string) lookup {
	return func(found *bitset.BitSet) { t.addUnder(found, in, texts) }
}

func (r *run) foldedLookup(c Condition) lookup {
	column := r.collection.Column(pathOfField(c.Field))
	isLong := func(text string) bool { return len(text) > record.ShortValue }
	if r.isNested(c.Field) || !slices.Contains(r.textColumns, column) || slices.ContainsFunc(c.Values, isLong) || c.Op == EqualFold && len(c.Values) != 1 {
		return nil
	}
	return r.postedUnder(foldedSpace(column), slices.Collect(maps.Keys(setOf(c.Values, lowerASCII))))
}

func (r *run) addPromoted(found *bitset.BitSet, f Filter, keys []string) {
	for _, path := range f.Paths {
		r.addUnder(found, r.snapshot.seed.space(string(path)), keys)
	}
	if f.Find == nil {
		return
	}
	for e := range f.Find(r.snapshot, keys) {
		addEntry(found, e)
	}
}

// isRange reports whether c is no more than a bound on a createdAt that is a datetime.
func (r *run) isRange(c Condition) bool {
	bounds := c.Op == Equal || c.Op != NotEqual && orderings[c.Op] != nil
	if !bounds || len(c.Values) != 1 || pathOfField(c.Field) != createdAtField || c.Not || c.All != nil || c.Any != nil {
		return false
	}
	return r.createdAt != nil && isTime(r.typeAt(createdAtField))
}

// compileRange walks the part of the lane by createdAt that lies within all of some bounds.
func (r *run) compileRange(bounds []Condition) (filter, error) {
	first, last := int64(math.MinInt64+1), int64(math.MaxInt64) // the lowest of all stands for an absent one
	for _, c := range bounds {
		at, ok := normalize.Time(c.Values[0])
		if !ok {
			return nil, fmt.Errorf("%s: %w", createdAtField, errIllTyped(c.Values[0]))
		}
		switch c.Op {
		case Greater:
			first = max(first, at+1)
		case AtLeast:
			first = max(first, at)
		case Less:
			last = min(last, at-1)
		case AtMost:
			last = min(last, at)
		default:
			first, last = max(first, at), min(last, at)
		}
	}
	test := func(e Entry) bool {
		at := r.createdAt.place(e).Number
		return first <= at && at <= last
	}
	within := func(p *part) segment.Lane { return p.Lane(byCreatedAt).Between(first, last) }
	rows := func() (rows int) {
		for i := range r.parts {
			rows += within(&r.parts[i]).Len() / slotsPerRow
		}
		return rows
	}
	walk := func(found *bitset.BitSet) {
		for i := range r.parts {
			if lane := within(&r.parts[i]); r.plan.afford(lane.Len() / slotsPerRow) {
				lane.AddTo(r.parts[i].within(found))
			}
		}
	}
	return r.either(test, walk, rows), nil
}
