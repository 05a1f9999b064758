package index

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
)

// A posting lists the slots of the entries that have one link or search term.
// Slots only grow, so a list is only appended to, as varint gaps. A removed
// entry's slot stays behind, empty, until its table is compacted.
type posting struct {
	value string
	gaps  []byte
	last  uint32
	facet record.Facet
}

func (p *posting) add(slot uint32) {
	p.gaps, p.last = binary.AppendUvarint(p.gaps, uint64(slot-p.last)), slot
}

// slots yields the slots in rising order; p may be nil.
func (p *posting) slots() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if p == nil {
			return
		}
		for slot, rest := uint32(0), p.gaps; len(rest) > 0; {
			gap, width := uint64(rest[0]), 1
			if gap >= 0x80 {
				gap, width = binary.Uvarint(rest)
			}
			if slot, rest = slot+uint32(gap), rest[width:]; !yield(slot) {
				return
			}
		}
	}
}

func (p *posting) addTo(bits *bitset.BitSet) {
	for slot := range p.slots() {
		bits.Set(uint(slot))
	}
}

// postings finds a posting by its value.
type postings map[string]*posting

func (ps postings) add(facet record.Facet, value string, slot uint32) *posting {
	p := ps[value]
	if p == nil {
		p = &posting{value: strings.Clone(value), facet: facet} // value may be a slice of a whole body
		ps[p.value] = p
	}
	p.add(slot)
	return p
}

// renumbered returns the postings that still have an entry in the old slots,
// with each entry's new slot.
func (ps postings) renumbered(old []*Entry) postings {
	kept := postings{}
	for value, p := range ps {
		before := *p
		p.gaps, p.last = nil, 0
		for slot := range before.slots() {
			if e := old[slot]; e != nil {
				p.add(e.slot)
				kept[value] = p
			}
		}
	}
	return kept
}
