package segment

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

const (
	wordBytes = 8
	stopBytes = 12 // a time and a doc
	// dense is the bit of a posting's header that says it is a bitmap. The rest is its length.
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
	if i, found := s.search(key.ofPosting()); found {
		return s.postingAt(i)
	}
	return Posting{}
}

// Postings yields the postings of the keys from low up to, but without, high.
func (s *Segment) Postings(low, high Key) iter.Seq[Posting] {
	return func(yield func(Posting) bool) {
		for i, _ := s.search(low); i < s.Keys() && s.keyAt(i) < high; i++ {
			if !s.keyAt(i).isLane() && !yield(s.postingAt(i)) {
				return
			}
		}
	}
}

func (s *Segment) postingAt(i int) Posting {
	reference := s.referenceAt(i)
	if reference&inline != 0 {
		return Posting{count: 1, only: reference &^ inline}
	}
	header, width := binary.Uvarint(s.body[reference:])
	rest := s.body[int(reference)+width:]
	if header&dense != 0 {
		return Posting{count: int(header >> 1), bitmap: rest[:bitmapBytes(s.Len())]}
	}
	return Posting{count: int(header >> 1), gaps: rest}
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
type Lane []byte

// Lane returns the docs that were placed under a key.
func (s *Segment) Lane(key Key) Lane {
	if i, found := s.search(key.ofLane()); found {
		return s.laneAt(i)
	}
	return nil
}

func (s *Segment) laneAt(i int) Lane {
	list := s.body[s.referenceAt(i):]
	count, width := binary.Uvarint(list)
	return Lane(list[width:][:count*stopBytes])
}

// Len counts the docs.
func (l Lane) Len() int { return len(l) / stopBytes }

// At returns the time of the doc in a place.
func (l Lane) At(i int) int64 { return int64(order.Uint64(l[i*stopBytes:])) }

// Doc returns the doc in a place.
func (l Lane) Doc(i int) uint32 { return order.Uint32(l[i*stopBytes+8:]) }

// Slice returns the places from low up to, but without, high.
func (l Lane) Slice(low, high int) Lane { return l[low*stopBytes : high*stopBytes] }
