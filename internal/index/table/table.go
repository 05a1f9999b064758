// Package table keeps rows in immutable segments, with flags beside them, and finds them by their postings.
// It does not know what a row means.
//
// A Table is a list of segments, oldest first. Each row has an ordinal, which is its number in its segment plus that
// segment's base. So a set of rows is a bitset, a filter is a union or an intersection, and a count is a count of bits.
// Ordinals change when segments are merged, and mean nothing in another version of the table.
//
// What changes about a row while its bytes do not is a Flag, which is a bitset too. Even a delete only clears the
// flag Current. Postings go on listing such a dead row, and its other flags may be stale, until a merge drops it.
//
// A Table is a small value, and a copy shares everything. Only a Txn changes one, and it copies what it changes
// first, so any number of goroutines may read the older copies meanwhile. Whoever has a table must hold its segments.
//
// The methods that yield rows take the function to yield to. An iterator that is returned through two layers is not inlined, and allocates.
package table

import (
	"cmp"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"sync"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// A Flag is a fact that a row has or lacks. A new row has none.
type Flag string

// Current is the flag of the rows that have been neither deleted nor replaced.
const Current Flag = "#current"

// A Table is one version of some rows. The zero Table is empty.
type Table struct {
	parts []part
	flags map[Flag]*bitset.BitSet
}

// A part is a segment in a table.
type part struct {
	segment *segment.Segment
	base    uint32 // a multiple of 64, so that a posting's bitmap can be laid over a set
	// weight is about the bytes of its rows, and dead about those of the rows that are no longer current.
	weight, dead int
}

// end is the base of the next part.
func (p *part) end() uint32 { return p.base + (uint32(p.segment.Len())+63)&^63 }

// within returns the words of a set from the part's base on.
func (p *part) within(set *bitset.BitSet) []uint64 {
	words := set.Words()
	return words[min(int(p.base/64), len(words)):]
}

// Restore returns the table that had these Segments and the words of these Flags.
func Restore(segments []*segment.Segment, flags map[Flag][]uint64) Table {
	t := Table{flags: map[Flag]*bitset.BitSet{}}
	for flag, words := range flags {
		t.flags[flag] = bitset.From(words)
	}
	for _, s := range segments {
		t.parts = append(t.parts, newPart(s, t.Size(), t.Flag(Current)))
	}
	return t
}

// newPart takes nil for current if no row is dead.
func newPart(s *segment.Segment, base uint32, current *bitset.BitSet) part {
	p := part{segment: s, base: base}
	for doc := range uint32(s.Len()) {
		weight := s.Weight(doc)
		p.weight += weight
		if current != nil && !current.Test(uint(base+doc)) {
			p.dead += weight
		}
	}
	return p
}

// Size is above every ordinal. It is zero just if there is no segment.
func (t *Table) Size() uint32 {
	if len(t.parts) == 0 {
		return 0
	}
	return t.parts[len(t.parts)-1].end()
}

// Segments yields each segment with the ordinal of its first row.
func (t *Table) Segments(yield func(base uint32, s *segment.Segment) bool) {
	for _, p := range t.parts {
		if !yield(p.base, p.segment) {
			return
		}
	}
}

func (t *Table) partOf(ord uint32) *part {
	i := len(t.parts) - 1
	for t.parts[i].base > ord {
		i--
	}
	return &t.parts[i]
}

// Locate returns the segment that has a row, and its number there.
func (t *Table) Locate(ord uint32) (s *segment.Segment, doc uint32) {
	p := t.partOf(ord)
	return p.segment, ord - p.base
}

// Doc reads a row.
func (t *Table) Doc(ord uint32) segment.Doc {
	s, doc := t.Locate(ord)
	return s.Doc(doc)
}

// Backward yields the rows of a set, the last first. A row may be taken out of the set as it is yielded.
func (t *Table) Backward(set *bitset.BitSet, yield func(uint32, segment.Doc) bool) {
	var p *part
	for i, word := range slices.Backward(set.Words()) {
		for word != 0 {
			last := bits.Len64(word) - 1
			word &^= 1 << last
			ord := uint32(i*64 + last)
			if p == nil || ord < p.base {
				p = t.partOf(ord)
			}
			if !yield(ord, p.segment.Doc(ord-p.base)) {
				return
			}
		}
	}
}

var noRows = bitset.New(0)

// Flag returns the rows that have a flag. The set must not be changed, and may be shorter than Size.
func (t *Table) Flag(flag Flag) *bitset.BitSet { return cmp.Or(t.flags[flag], noRows) }

// Uses reports false only if no row has a flag.
func (t *Table) Uses(flag Flag) bool { return t.flags[flag] != nil }

// Flags yields each flag that the table uses with its rows, in no order.
func (t *Table) Flags() iter.Seq2[Flag, *bitset.BitSet] { return maps.All(t.flags) }

// postings yields those under some keys that are not empty, the latest part's first.
func (t *Table) postings(keys ...segment.Key) iter.Seq2[*part, segment.Posting] {
	return func(yield func(*part, segment.Posting) bool) {
		for i := len(t.parts) - 1; i >= 0; i-- {
			p := &t.parts[i]
			for _, key := range keys {
				if !p.segment.MayHave(key) {
					continue
				}
				if posting := p.segment.Posting(key); posting.Len() > 0 && !yield(p, posting) {
					return
				}
			}
		}
	}
}

// Posted yields the rows under a key that have a flag, the latest segment's first.
func (t *Table) Posted(key segment.Key, flag Flag, yield func(uint32, segment.Doc) bool) {
	for p, posting := range t.postings(key) {
		among := t.Flag(flag)
		for doc := range posting.All {
			if among.Test(uint(p.base+doc)) && !yield(p.base+doc, p.segment.Doc(doc)) {
				return
			}
		}
	}
}

// Ordinals yields the rows under each of some keys, dead ones too, and reads none of them.
func (t *Table) Ordinals(keys []segment.Key, yield func(uint32) bool) {
	for p, posting := range t.postings(keys...) {
		for doc := range posting.All {
			if !yield(p.base + doc) {
				return
			}
		}
	}
}

// CountOrdinals counts what Ordinals would yield, from the postings' headers alone.
func (t *Table) CountOrdinals(keys []segment.Key) (count int) {
	for _, posting := range t.postings(keys...) {
		count += posting.Len()
	}
	return count
}

// Count counts the rows under a key that are in a set.
func (t *Table) Count(key segment.Key, among *bitset.BitSet) (count int) {
	for p, posting := range t.postings(key) {
		count += posting.CountIn(p.within(among))
	}
	return count
}

// spareSets has the sets that queries have released. Each query needs a few, of up to 125 KB for a million rows.
var spareSets = sync.Pool{New: func() any { return new(bitset.BitSet) }}

// NewSet returns an empty set with room for every row, which the methods that add to a set need.
func (t *Table) NewSet() *bitset.BitSet {
	set := spareSets.Get().(*bitset.BitSet)
	set.SetBitsetFrom(append(set.Words()[:0], make([]uint64, t.Size()/64)...))
	return set
}

// CloneSet returns a copy of a set.
func CloneSet(of *bitset.BitSet) *bitset.BitSet {
	set := spareSets.Get().(*bitset.BitSet)
	set.SetBitsetFrom(append(set.Words()[:0], of.Words()...))
	return set
}

// ReleaseSet ends the use of a set from NewSet or CloneSet. It is optional.
func ReleaseSet(set *bitset.BitSet) { spareSets.Put(set) }

// AddPosted adds to a set the rows under some keys, dead ones too.
func (t *Table) AddPosted(set *bitset.BitSet, keys ...segment.Key) {
	for i := range t.parts {
		p := &t.parts[i]
		p.segment.AddPostings(p.within(set), keys)
	}
}

// AddKeyRange is AddPosted for the keys from low up to, but without, high.
func (t *Table) AddKeyRange(set *bitset.BitSet, low, high segment.Key) {
	for _, p := range t.parts {
		for posting := range p.segment.Postings(low, high) {
			posting.AddTo(p.within(set))
		}
	}
}

// AddBetween is AddPosted for the rows of a sorted posting whose times are from first to last.
func (t *Table) AddBetween(set *bitset.BitSet, key segment.Key, first, last int64) {
	for _, p := range t.parts {
		p.segment.Sorted(key).Between(first, last).AddTo(p.within(set))
	}
}

// CountBetween counts what AddBetween would add.
func (t *Table) CountBetween(key segment.Key, first, last int64) (count int) {
	for _, p := range t.parts {
		count += p.segment.Sorted(key).Between(first, last).Len()
	}
	return count
}
