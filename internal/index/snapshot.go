package index

import (
	"iter"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A Snapshot is the index at one moment, and all that an app's joins see of it.
// It holds the writer back, so release it soon, and call no method of the Index
// meanwhile. Entries stay valid afterwards; tables and iterators do not.
type Snapshot struct{ x *Index }

// Snapshot must be followed by Release.
func (x *Index) Snapshot() Snapshot {
	x.mu.RLock()
	return Snapshot{x}
}

// Release ends the use of s.
func (s Snapshot) Release() { s.x.mu.RUnlock() }

var noTable = newTable(&record.Collection{}, Rules{})

// Table returns a collection's records. One that is not indexed has none.
func (s Snapshot) Table(nsid syntax.NSID) *Table {
	if t := s.x.tables[nsid]; t != nil {
		return t
	}
	return noTable
}

// Hidden reports whether a DID is known to be inactive or blocked.
func (s Snapshot) Hidden(did string) bool { return s.x.hidden(did) }

// Self returns an account's shown record under record.Self in a collection, or nil.
func (s Snapshot) Self(did string, nsid syntax.NSID) *Entry {
	a := s.x.actors[syntax.DID(did)]
	if a == nil || !a.Visible() {
		return nil
	}
	for _, e := range a.selves {
		if e.Is(nsid) {
			return e
		}
	}
	return nil
}

// Get returns the shown entry at a URI, or nil. An entry is shown if it is live,
// fits its lexicon and is an active account's.
func (t *Table) Get(uri string) *Entry {
	if e := t.find(uri); e.shown() {
		return e
	}
	return nil
}

// Holds reports whether there is a row at a URI, even a hidden one or a tombstone.
func (t *Table) Holds(uri string) bool { return t.find(uri) != nil }

// By yields an account's shown entries.
func (t *Table) By(did string) iter.Seq[*Entry] { return t.showing(t.authors.slots(did)) }

// Linking yields the shown entries that link a target at a path.
func (t *Table) Linking(path record.Path, target string) iter.Seq[*Entry] {
	return t.showing(t.links[path].slots(target))
}

// AllLinking is Linking with the hidden entries and the tombstones too.
func (t *Table) AllLinking(path record.Path, target string) iter.Seq[*Entry] {
	return t.holding(t.links[path].slots(target))
}

// Links reports whether one of the table's entries links a target at a path. It
// reads the shorter of the entry's links and the target's, as either may be long.
func (t *Table) Links(e *Entry, path record.Path, target string) bool {
	p, links := t.links[path].all()[target], e.linksAt(path)
	switch {
	case p == nil:
		return false
	case len(links) <= len(p.slots):
		return slices.Contains(links, p)
	}
	for slot := range p.slots.all() {
		if t.slots[slot] == e {
			return true
		}
	}
	return false
}
