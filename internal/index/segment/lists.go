package segment

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sort"
)

const (
	wordBytes = 8
	itemBytes = 12 // a time and a doc
	// A posting begins with a varint: its number of docs, shifted left to make room for the bit dense.
	// If that is set, a bitmap follows. Otherwise the size of the gaps between the docs follows, and those gaps.
	dense = 1
	// From one doc in denseFrom, a bitmap is at most twice the size of the gaps, and far quicker.
	denseFrom = 16
)

func bitmapBytes(docs int) int { return (docs + 63) / 64 * wordBytes }

// A Posting is a set of docs. The zero Posting is empty.
type Posting struct {
	count int
	// It has one of these forms: a lone doc, varint gaps, or a bit for each doc of the segment.
	only         uint32
	gaps, bitmap []byte
}

// Posting returns the docs that were posted under a key.
func (s *Segment) Posting(key Key) Posting {
	if _, reference, found := s.search(key.ofPosting()); found {
		return s.postingAt(reference)
	}
	return Posting{}
}

// AddPostings is AddTo for the postings under some keys. In a large segment, each step towards a posting misses
// the processor's cache. So it takes one step for many keys at a time, and their waits overlap. Among a million
// records, that saves a quarter of a page by 1,200 authors.
func (s *Segment) AddPostings(words []uint64, keys []Key) {
	const stride = 64
	for some := range slices.Chunk(keys, stride) {
		likely := make([]Key, 0, stride)
		for _, key := range some {
			if s.MayHave(key) {
				likely = append(likely, key)
			}
		}
		if len(likely) == 0 {
			continue
		}
		for _, key := range likely { // only to fetch where each search begins
			s.entryAt(number(s.directory, 2*int(key>>s.shift)))
		}
		references := make([]uint32, 0, stride)
		for _, key := range likely {
			if _, reference, found := s.search(key.ofPosting()); found {
				references = append(references, reference)
			}
		}
		postings := make([]Posting, 0, stride)
		for _, reference := range references {
			postings = append(postings, s.postingAt(reference))
		}
		for i := range postings {
			postings[i].AddTo(words)
		}
	}
}

// Postings yields the postings of the keys from low up to, but without, high.
func (s *Segment) Postings(low, high Key) iter.Seq[Posting] {
	return func(yield func(Posting) bool) {
		for i, _, _ := s.search(low); i < s.Keys(); i++ {
			key, reference := s.entryAt(i)
			if key >= high || !key.isSorted() && !yield(s.postingAt(reference)) {
				return
			}
		}
	}
}

// header reads one of the numbers that a list begins with. A dictionary follows the lists, so there is room to look ahead.
func (s *Segment) header(start int) (value, next int) {
	wide, width := binary.Uvarint(s.read(start, binary.MaxVarintLen32))
	return int(wide), start + width
}

func (s *Segment) postingAt(reference uint32) Posting {
	if reference&inline != 0 {
		return Posting{count: 1, only: reference &^ inline}
	}
	header, start := s.header(int(reference))
	p := Posting{count: header >> 1}
	if header&dense != 0 {
		p.bitmap = s.read(start, bitmapBytes(s.Len()))
	} else {
		size, start := s.header(start)
		p.gaps = s.read(start, size)
	}
	if len(p.bitmap)+len(p.gaps) == 0 {
		return Posting{}
	}
	return p
}

// Len counts the docs.
func (p Posting) Len() int { return p.count }

func (p Posting) word(i int) uint64 { return order.Uint64(p.bitmap[i*wordBytes:]) }

// All yields the docs in rising order.
func (p Posting) All(yield func(doc uint32) bool) {
	for i := range len(p.bitmap) / wordBytes {
		for word := p.word(i); word != 0; word &= word - 1 {
			if !yield(uint32(i*64 + bits.TrailingZeros64(word))) {
				return
			}
		}
	}
	doc, rest := p.only, p.gaps
	for left := p.count; left > 0 && p.bitmap == nil; left-- {
		if rest != nil {
			gap, width := nextGap(rest)
			doc, rest = doc+gap, rest[width:]
		}
		if !yield(doc) {
			return
		}
	}
}

func nextGap(gaps []byte) (gap uint32, width int) {
	if gaps[0] < 0x80 {
		return uint32(gaps[0]), 1
	}
	wide, width := binary.Uvarint(gaps)
	return uint32(wide), width
}

// AddTo sets the docs' bits in words, which must have one for each doc of the segment.
func (p Posting) AddTo(words []uint64) {
	if p.bitmap == nil {
		for doc := range p.All {
			words[doc/64] |= 1 << (doc % 64)
		}
	}
	for i := range len(p.bitmap) / wordBytes {
		words[i] |= p.word(i)
	}
}

// CountIn counts the docs whose bits are set in words.
func (p Posting) CountIn(words []uint64) (count int) {
	if p.bitmap == nil {
		for doc := range p.All {
			count += bitAt(words, doc)
		}
	}
	for i := range min(len(p.bitmap)/wordBytes, len(words)) {
		count += bits.OnesCount64(words[i] & p.word(i))
	}
	return count
}

// bitAt is zero past the end of words.
func bitAt(words []uint64, doc uint32) int {
	if int(doc/64) >= len(words) {
		return 0
	}
	return int(words[doc/64] >> (doc % 64) & 1)
}

// A Sorted is a sorted posting: docs in the order of a time, and then of their names. The zero Sorted is empty.
// Its blocks are checked as they are read, since a page needs only a few items of a long one.
type Sorted struct {
	segment      *Segment
	start, count uint32
}

// Sorted returns the docs that were given to PostSorted under a key.
func (s *Segment) Sorted(key Key) Sorted {
	if _, reference, found := s.search(key.ofSorted()); found {
		return s.sortedAt(reference)
	}
	return Sorted{}
}

// AppendSorted appends the sorted postings that there are under some keys. Like AddPostings, it takes one step
// for all of them at a time. Among a million records, that saves a sixth of a feed of 500 accounts.
func (s *Segment) AppendSorted(lists []Sorted, keys []Key) []Sorted {
	first := len(lists)
	for _, key := range keys {
		if !s.MayHave(key) {
			continue
		}
		if _, reference, found := s.search(key.ofSorted()); found {
			lists = append(lists, Sorted{start: reference})
		}
	}
	for i := first; i < len(lists); i++ {
		lists[i] = s.sortedAt(lists[i].start)
	}
	return lists
}

func (s *Segment) sortedAt(reference uint32) Sorted {
	count, start := s.header(int(reference))
	return Sorted{s, uint32(start), uint32(count)}
}

// Len counts the docs.
func (l Sorted) Len() int { return int(l.count) }

// items returns the items from low up to high, or zeros if they are damaged.
func (l Sorted) items(low, high int) []byte {
	if items := l.segment.read(int(l.start)+low*itemBytes, (high-low)*itemBytes); items != nil {
		return items
	}
	return make([]byte, (high-low)*itemBytes)
}

func itemAt(items []byte, i int) item {
	return item{int64(order.Uint64(items[i*itemBytes:])), order.Uint32(items[i*itemBytes+8:])}
}

// At returns the time and the doc at an index.
func (l Sorted) At(i int) (at int64, doc uint32) {
	s := itemAt(l.items(i, i+1), 0)
	return s.at, s.doc
}

// Find goes from an index by steps of +1 or -1 to the first doc whose bit is set in words. It ends outside the list if there is none.
func (l Sorted) Find(i, step int, words []uint64) int {
	const stride = 32 // items that are checked at once
	for 0 <= i && i < l.Len() {
		low := i &^ (stride - 1)
		high := min(low+stride, l.Len())
		for items := l.items(low, high); low <= i && i < high; i += step {
			if bitAt(words, itemAt(items, i-low).doc) == 1 {
				return i
			}
		}
	}
	return i
}

// Between returns the items whose times are from first to last.
func (l Sorted) Between(first, last int64) Sorted {
	timeAt := func(i int) int64 {
		at, _ := l.At(i)
		return at
	}
	low := sort.Search(l.Len(), func(i int) bool { return timeAt(i) >= first })
	return l.Slice(low, max(low, sort.Search(l.Len(), func(i int) bool { return timeAt(i) > last })))
}

// AddTo is as for a Posting.
func (l Sorted) AddTo(words []uint64) {
	if l.Len() == 0 {
		return
	}
	items := l.items(0, l.Len())
	for i := range l.Len() {
		doc := itemAt(items, i).doc
		words[doc/64] |= 1 << (doc % 64)
	}
}

// Slice returns the items from low up to, but without, high.
func (l Sorted) Slice(low, high int) Sorted {
	return Sorted{l.segment, l.start + uint32(low*itemBytes), uint32(high - low)}
}
