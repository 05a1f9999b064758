package index

import (
	"hash/maphash"
	"strings"
)

// A directory finds a table's slots by a hash of the URI, in a third of the
// memory that the URIs as keys would take. A hash that is taken passes to the next
// number. A removed entry's stays, pointing at its empty slot, until the table is compacted.
type directory map[uint32]uint32

var uriSeed = maphash.MakeSeed()

func hashURI(uri string) uint32 { return uint32(maphash.String(uriSeed, uri)) }

// seat gives the next slot to an entry that the table does not hold.
func (t *Table) seat(e *Entry) {
	e.slot, t.slots = uint32(len(t.slots)), append(t.slots, e)
	for hash := hashURI(e.URI()); ; hash++ {
		if slot, taken := t.directory[hash]; !taken || t.slots[slot] == nil {
			t.directory[hash] = e.slot
			return
		}
	}
}

// find returns the entry at a URI, hidden ones and tombstones included, or nil.
func (t *Table) find(uri string) *Entry {
	for hash := hashURI(uri); ; hash++ {
		slot, taken := t.directory[hash]
		if !taken {
			return nil
		}
		if e := t.slots[slot]; e != nil && e.isAt(uri) {
			return e
		}
	}
}

func (e *Entry) isAt(uri string) bool {
	rest, inRepo := strings.CutPrefix(uri, e.author.repo)
	rkey, inTable := strings.CutPrefix(rest, e.table.path)
	return inRepo && inTable && rkey == string(e.RKey())
}
