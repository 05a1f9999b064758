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
			slot, rest = slot+uint32(gap), rest[width:]
			if !yield(slot) {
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
	target string
	slots  slotList
	within *postings
}

// postings has the links at one path of a table. Nil has none.
type postings struct {
	path     record.Path
	byTarget map[string]*posting
}

func newPostings(path record.Path) *postings {
	return &postings{path, map[string]*posting{}}
}

func (ps *postings) all() map[string]*posting {
	if ps == nil {
		return nil
	}
	return ps.byTarget
}

func (ps *postings) slots(target string) slotList {
	if p := ps.all()[target]; p != nil {
		return p.slots
	}
	return nil
}

func (ps *postings) addTo(bits *bitset.BitSet, targets []string) {
	for _, target := range targets {
		ps.slots(target).addTo(bits)
	}
}

// add reports whether the posting is new.
func (ps *postings) add(target string, slot uint32) (p *posting, coined bool) {
	p, known := ps.byTarget[target]
	if !known {
		p = &posting{target: strings.Clone(target), within: ps} // target may be a slice of a whole body
		ps.byTarget[p.target] = p
	}
	p.slots = p.slots.with(slot)
	return p, !known
}

func (ps *postings) renumber(old []*Entry) {
	kept := map[string]*posting{}
	for target, p := range ps.byTarget {
		p.slots = p.slots.renumbered(old)
		if p.slots != nil {
			kept[target] = p
		}
	}
	ps.byTarget = kept
}

// termLists is the inverted index of a table's text.
type termLists map[normalize.Term]slotList

func (ls termLists) renumbered(old []*Entry) termLists {
	kept := termLists{}
	for term, list := range ls {
		list = list.renumbered(old)
		if list != nil {
			kept[term] = list
		}
	}
	return kept
}
