package index

import (
	"iter"
	"sync"
	"sync/atomic"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// A Table is one kind of row in one snapshot. Each entry has a slot, and a set of
// entries is a bitset of slots: filters are set algebra, and a count is a popcount.
type Table struct {
	*layout
	snapshot *Snapshot
	parts    []part // oldest first
	flags    map[Flag]*bitset.BitSet
	// labellings has the flags that are labels. It is worked out when a reader first asks.
	labellings func() []labelling
	// stagedBody is that of the last entry of a stager, whose table has no snapshot.
	stagedBody string
}

// A layout is what a table has in every snapshot. Only a collection's has more than a place.
type layout struct {
	place      int
	collection *record.Collection
	rules      Rules
	path       string // its part of a URI
	// textColumns has the columns that are compared as text.
	textColumns []int
	// createdAt reads that column, if it is a time.
	createdAt *scalar
	// spare is the room in which the last segment was made.
	spare atomic.Pointer[stager]
}

func pathOf(collection syntax.NSID) string { return string(collection) + "/" }

func newLayout(place int, collection *record.Collection, rules Rules) *layout {
	l := &layout{place: place, collection: collection, rules: rules, path: pathOf(collection.NSID)}
	for _, field := range collection.Schema.Fields {
		switch s, isScalar := l.column(field.Name); {
		case isScalar && s.number == nil:
			l.textColumns = append(l.textColumns, collection.Column(field.Name))
		case isScalar && field.Name == createdAtField:
			l.createdAt = &s
		}
	}
	return l
}

// A part is a segment, whose docs have the slots from base on.
type part struct {
	*segment.Segment
	base uint32 // at the start of a word, so that a bitmap can be laid over a set
	// weight adds up that of its docs, and waste that of those which are no longer held.
	weight, waste int
}

// end is the base of the next part.
func (p *part) end() uint32 { return p.base + (uint32(p.Len())+63)&^63 }

// within returns the words of a set that begin with the part's.
func (p *part) within(bits *bitset.BitSet) []uint64 {
	words := bits.Words()
	return words[min(int(p.base/64), len(words)):]
}

// size is past the highest slot.
func (t *Table) size() uint32 {
	if len(t.parts) == 0 {
		return 0
	}
	return t.parts[len(t.parts)-1].end()
}

func (t *Table) partOf(slot uint32) *part {
	i := len(t.parts) - 1
	for t.parts[i].base > slot {
		i--
	}
	return &t.parts[i]
}

func (t *Table) entry(p *part, doc uint32) Entry { return Entry{t, p.base + doc, p.Doc(doc)} }

// The engine's own flags. Any other is stale on a slot that is not held.
const (
	held  Flag = "#held"  // the current version of a row, even a hidden one or a tombstone
	shown Flag = "#shown" // live, sound and not hidden
)

var noSlots = bitset.New(0)

// setFlags gives t a map of flags, which may change until its snapshot is finished.
func (t *Table) setFlags(flags map[Flag]*bitset.BitSet) {
	t.flags, t.labellings = flags, sync.OnceValue(func() []labelling { return labellingsIn(flags) })
}

// flag returns the slots that have a flag. They must not be changed.
func (t *Table) flag(flag Flag) *bitset.BitSet {
	if bits := t.flags[flag]; bits != nil {
		return bits
	}
	return noSlots
}

// posted yields the entries under a key that have a flag, the latest part first.
func (t *Table) posted(key segment.Key, flag Flag) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for i := len(t.parts) - 1; i >= 0; i-- {
			p := &t.parts[i]
			if !p.MayHave(key) {
				continue
			}
			among := t.flag(flag)
			for doc := range p.Posting(key).All {
				if among.Test(uint(p.base+doc)) && !yield(t.entry(p, doc)) {
					return
				}
			}
		}
	}
}

func (t *Table) key(in space, text string) segment.Key { return t.snapshot.seed.hash(text).in(in) }

func (t *Table) linkKey(path record.Path, target string) segment.Key {
	return t.key(t.snapshot.seed.space(string(path)), target)
}

// find returns the held entry of a record's URI, or of another row's ID.
func (t *Table) find(id string) Entry { return t.findHashed(t.snapshot.seed.hash(id), id) }

func (t *Table) findHashed(h hash, id string) Entry {
	for e := range t.posted(h.in(names), held) {
		if e.isAt(id) {
			return e
		}
	}
	return Entry{}
}

// Current yields every entry, hidden ones and tombstones too.
func (t *Table) Current(yield func(Entry) bool) {
	for slot := range t.flag(held).EachSet() {
		p := t.partOf(uint32(slot))
		if !yield(t.entry(p, uint32(slot)-p.base)) {
			return
		}
	}
}

// Get returns the shown entry at a URI, if any.
func (t *Table) Get(uri string) Entry {
	if e := t.find(uri); t.snapshot.allows(1) && e.Visible() {
		return e
	}
	return Entry{}
}

// Contains reports whether there is a row at a URI, even a hidden one or a tombstone.
func (t *Table) Contains(uri string) bool { return t.snapshot.allows(1) && t.find(uri).Exists() }

// By yields an account's shown entries, in no order.
func (t *Table) By(did string) iter.Seq[Entry] {
	return t.snapshot.charged(t.posted(t.key(authors, did), shown))
}

// Self returns an account's shown record under record.Self, if any.
func (t *Table) Self(did string) Entry { return t.self(t.snapshot.seed.hash(did)) }

func (t *Table) self(did hash) Entry {
	for e := range t.posted(did.in(selves), shown) {
		return e
	}
	return Entry{}
}

// Linking yields the shown entries that link a target at a path, in no order.
func (t *Table) Linking(path record.Path, target string) iter.Seq[Entry] {
	return t.snapshot.charged(t.posted(t.linkKey(path, target), shown))
}

// AllLinking is Linking with the hidden entries and the tombstones too.
func (t *Table) AllLinking(path record.Path, target string) iter.Seq[Entry] {
	return t.snapshot.charged(t.posted(t.linkKey(path, target), held))
}

// CountLinking counts those of Linking that have a flag, and reads none of them.
func (t *Table) CountLinking(path record.Path, target string, flag Flag) int {
	among := t.all()
	defer release(among)
	among.InPlaceIntersection(t.flag(flag))
	return t.count(t.linkKey(path, target), among)
}

// count counts the entries under a key that are in a set from all or none.
func (t *Table) count(key segment.Key, among *bitset.BitSet) (count int) {
	for i := range t.parts {
		count += t.parts[i].Posting(key).CountIn(t.parts[i].within(among))
	}
	return count
}
