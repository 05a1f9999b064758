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
	stopBytes = 12 // a time and a doc
	// dense is the bit of a posting's header that says it is a bitmap. The rest counts its docs.
	// Gaps follow their size in bytes.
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

// AddPostings is AddTo for the postings under some keys. Each step to one is a miss of the
// processor's cache, so it takes one step for many at a time, and their waits overlap.
func (s *Segment) AddPostings(words []uint64, keys []Key) {
	const stride = 64
	var room [stride]Key
	var references [stride]uint32
	var postings [stride]Posting
	for some := range slices.Chunk(keys, stride) {
		likely, found := room[:0], references[:0]
		for _, key := range some {
			if s.MayHave(key) {
				likely = append(likely, key.ofPosting())
			}
		}
		for _, key := range likely { // only to fetch where each search begins
			s.entryAt(number(s.directory, 2*int(key>>s.shift)))
		}
		for _, key := range likely {
			if _, reference, has := s.search(key); has {
				found = append(found, reference)
			}
		}
		for i, reference := range found {
			postings[i] = s.postingAt(reference)
		}
		for i := range found {
			postings[i].AddTo(words)
		}
	}
}

// Postings yields the postings of the keys from low up to, but without, high.
func (s *Segment) Postings(low, high Key) iter.Seq[Posting] {
	return func(yield func(Posting) bool) {
		for i, _, _ := s.search(low); i < s.Keys(); i++ {
			key, reference := s.entryAt(i)
			if key >= high || !key.isLane() && !yield(s.postingAt(reference)) {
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

// CountIn counts the docs whose bits are set in words, which are as for AddTo.
func (p Posting) CountIn(words []uint64) (count int) {
	if p.bitmap == nil {
		for doc := range p.All {
			count += int(words[doc/64] >> (doc % 64) & 1)
		}
	}
	for i := range len(p.bitmap) / wordBytes {
		count += bits.OnesCount64(words[i] & p.word(i))
	}
	return count
}

// A Lane is a list of docs in the order of a time, and then of their names. The zero Lane is empty.
// It is checked as it is read, since a page needs only a few stops of a long one.
type Lane struct {
	segment      *Segment
	start, count uint32
}

// Lane returns the docs that were placed under a key.
func (s *Segment) Lane(key Key) Lane {
	if _, reference, found := s.search(key.ofLane()); found {
		return s.laneAt(reference)
	}
	return Lane{}
}

// AppendLanes appends the lanes that there are under some keys. Each step is a miss of the
// processor's cache, so it takes one step for all of them at a time, and their waits overlap.
func (s *Segment) AppendLanes(lanes []Lane, keys []Key) []Lane {
	first := len(lanes)
	for _, key := range keys {
		if !s.MayHave(key) {
			continue
		}
		if _, reference, found := s.search(key.ofLane()); found {
			lanes = append(lanes, Lane{start: reference})
		}
	}
	for i := first; i < len(lanes); i++ {
		lanes[i] = s.laneAt(lanes[i].start)
	}
	return lanes
}

func (s *Segment) laneAt(reference uint32) Lane {
	count, start := s.header(int(reference))
	return Lane{s, uint32(start), uint32(count)}
}

// Len counts the docs.
func (l Lane) Len() int { return int(l.count) }

// stops returns the places from low up to high, or zeros if they are damaged.
func (l Lane) stops(low, high int) []byte {
	if stops := l.segment.read(int(l.start)+low*stopBytes, (high-low)*stopBytes); stops != nil {
		return stops
	}
	return make([]byte, (high-low)*stopBytes)
}

func stopAt(stops []byte, i int) stop {
	return stop{int64(order.Uint64(stops[i*stopBytes:])), order.Uint32(stops[i*stopBytes+8:])}
}

// At returns the time and the doc in a place.
func (l Lane) At(i int) (at int64, doc uint32) {
	s := stopAt(l.stops(i, i+1), 0)
	return s.at, s.doc
}

// Find goes from a place by steps of +1 or -1 to the first doc whose bit is set in words. It ends outside the lane if there is none.
func (l Lane) Find(i, step int, words []uint64) int {
	const stride = 32 // stops that are checked at once
	for 0 <= i && i < l.Len() {
		low := i &^ (stride - 1)
		high := min(low+stride, l.Len())
		for stops := l.stops(low, high); low <= i && i < high; i += step {
			if doc := stopAt(stops, i-low).doc; int(doc/64) < len(words) && words[doc/64]>>(doc%64)&1 == 1 {
				return i
			}
		}
	}
	return i
}

// Between returns the places whose times are from first to last.
func (l Lane) Between(first, last int64) Lane {
	timeAt := func(i int) int64 {
		at, _ := l.At(i)
		return at
	}
	low := sort.Search(l.Len(), func(i int) bool { return timeAt(i) >= first })
	return l.Slice(low, max(low, sort.Search(l.Len(), func(i int) bool { return timeAt(i) > last })))
}

// AddTo is as for a Posting.
func (l Lane) AddTo(words []uint64) {
	if l.Len() == 0 {
		return
	}
	stops := l.stops(0, l.Len())
	for i := range l.Len() {
		doc := stopAt(stops, i).doc
		words[doc/64] |= 1 << (doc % 64)
	}
}

// Slice returns the places from low up to, but without, high.
func (l Lane) Slice(low, high int) Lane {
	return Lane{l.segment, l.start + uint32(low*stopBytes), uint32(high - low)}
}
