package segment

import (
	"encoding/binary"
	"math/bits"
)

// sound reports whether every offset, length and doc number is within its bounds.
func (s *Segment) sound() bool {
	if !rising(s.offsets, offsetBytes, len(s.body)) || !rising(s.directory, bucketBytes, s.Keys()) {
		return false
	}
	for doc := range uint32(s.Len()) {
		data := s.docBytes(doc)
		size, width := binary.Uvarint(data[:min(len(data), binary.MaxVarintLen32)])
		if width <= 0 || size > uint64(len(data)-width) {
			return false
		}
	}
	for i := range s.Keys() {
		if i > 0 && s.keyAt(i) <= s.keyAt(i-1) || !s.soundList(i) {
			return false
		}
	}
	return true
}

func rising(offsets []byte, stride, limit int) bool {
	last := 0
	for i := range len(offsets) / stride {
		next := int(order.Uint32(offsets[i*stride:]))
		if next < last || next > limit {
			return false
		}
		last = next
	}
	return true
}

func (s *Segment) soundList(i int) bool {
	reference, isLane := s.referenceAt(i), s.keyAt(i).isLane()
	if reference&inline != 0 {
		return !isLane && int(reference&^inline) < s.Len()
	}
	header, width := binary.Uvarint(s.body[min(int(reference), len(s.body)):])
	switch {
	case width <= 0 || header > 16*uint64(len(s.body)):
		return false
	case isLane:
		return int(reference)+width+int(header)*stopBytes <= len(s.body) && s.soundLane(s.laneAt(i))
	case header&dense != 0:
		return int(reference)+width+bitmapBytes(s.Len()) <= len(s.body) && s.soundBitmap(s.postingAt(i))
	}
	return s.soundGaps(s.postingAt(i))
}

func (s *Segment) soundLane(l Lane) bool {
	for i := range l.Len() {
		if int(l.Doc(i)) >= s.Len() {
			return false
		}
	}
	return true
}

func (s *Segment) soundBitmap(p Posting) bool {
	last := len(p.bitmap)/wordBytes - 1
	return last >= 0 && last*64+bits.Len64(p.word(last)) <= s.Len()
}

func (s *Segment) soundGaps(p Posting) bool {
	left, rest := uint64(s.Len()), p.gaps
	for range p.count {
		gap, width := binary.Uvarint(rest)
		if width <= 0 || gap >= left {
			return false
		}
		left, rest = left-gap, rest[width:]
	}
	return true
}
