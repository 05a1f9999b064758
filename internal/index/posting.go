package index

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/record"
	"endorsed/normalize"
)

// A slotList has the slots of the entries with one link or search term. Slots
// only grow, so a list is only appended to, as varint gaps after the last slot in
// four bytes. A removed entry's slot stays behind, empty, until its table is compacted.
type slotList []byte

const lastSlotBytes = 4

func (l slotList) with(slot uint32) slotList {
	if l == nil {
		l = make(slotList, lastSlotBytes, 2*lastSlotBytes)
	}
	last := binary.LittleEndian.Uint32(l)
	binary.LittleEndian.PutUint32(l, slot)
	return binary.AppendUvarint(l, uint64(slot-last))
}

// all yields the slots in rising order.
func (l slotList) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for slot, rest := uint32(0), l[min(len(l), lastSlotBytes):]; len(rest) > 0; {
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

func (l slotList) addTo(bits *bitset.BitSet) {
	for slot := range l.all() {
		bits.Set(uint(slot))
	}
}

// renumbered returns the new slots of the entries that are still in the old ones.
func (l slotList) renumbered(old []*Entry) (moved slotList) {
	for slot := range l.all() {
		if e := old[slot]; e != nil {
			moved = moved.with(e.slot)
		}
	}
	return moved
}

// A posting is a link, held once for all the entries that have it.
type posting struct {
	value string
	slots slotList
	facet record.Facet
}

// postings finds a posting by its value.
type postings map[string]*posting

func (ps postings) slots(value string) slotList {
	if p := ps[value]; p != nil {
		return p.slots
	}
	return nil
}

func (ps postings) add(facet record.Facet, value string, slot uint32) *posting {
	p := ps[value]
	if p == nil {
		p = &posting{value: strings.Clone(value), facet: facet} // value may be a slice of a whole body
		ps[p.value] = p
	}
	p.slots = p.slots.with(slot)
	return p
}

func (ps postings) renumbered(old []*Entry) postings {
	kept := postings{}
	for value, p := range ps {
		if p.slots = p.slots.renumbered(old); p.slots != nil {
			kept[value] = p
		}
	}
	return kept
}

// termLists is the inverted index of a table's text.
type termLists map[normalize.Term]slotList

func (ls termLists) renumbered(old []*Entry) termLists {
	kept := termLists{}
	for term, list := range ls {
		if list = list.renumbered(old); list != nil {
			kept[term] = list
		}
	}
	return kept
}
