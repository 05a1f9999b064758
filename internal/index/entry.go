package index

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const revLength = 13

// An Entry is one version of a record, without its body. What its exported
// methods return never changes, so it may be read without the index's lock.
type Entry struct {
	// data is the record key, rev, packed CID and values end to end: one allocation
	// a record. The author and the table hold the rest of the URI.
	data   string
	links  []*posting
	author *actor
	table  *table

	sortAt, indexedAt int64
	createdAt         int64 // zero if the record has none

	slot           uint32 // its place in the table, until the next compaction
	size           uint32
	keyEnd, cidEnd uint16
	coined         uint16 // the postings that it was the first to need
	conforms       bool
	listed         bool
}

func newEntry(r record.Record, facts record.Facts, t *table, author *actor) *Entry {
	rkey, cid := string(r.RKey()), packCID(r.CID)
	return &Entry{
		data:   rkey + string(r.Rev) + cid + string(facts.Values),
		keyEnd: uint16(len(rkey)), cidEnd: uint16(len(rkey) + revLength + len(cid)),
		author: author, table: t, size: uint32(len(r.Body)),
		sortAt: r.SortAt, createdAt: facts.CreatedAt, indexedAt: r.IndexedAt,
		conforms: facts.Flaw == nil && !r.Deleted(), listed: r.Listed,
	}
}

// standIn takes the place of a record that may no longer be held, for byURI.
func standIn(uri string) *Entry {
	ref := record.Ref{URI: uri}
	rkey := string(ref.RKey())
	return &Entry{data: rkey, keyEnd: uint16(len(rkey)), author: newActor(ref.DID()), table: &table{path: pathOf(ref.Collection())}}
}

// URI builds the record's AT-URI.
func (e *Entry) URI() string { return e.author.repo + e.table.path + string(e.RKey()) }

// Ref is URI, as a record's name.
func (e *Entry) Ref() record.Ref { return record.Ref{URI: e.URI()} }

// Key names the record's row.
func (e *Entry) Key() record.Key { return record.Key{Space: record.Records, ID: e.URI()} }

// DID is the record's author.
func (e *Entry) DID() string { return e.author.did() }

// RKey is the record's key within its collection.
func (e *Entry) RKey() syntax.RecordKey { return syntax.RecordKey(e.data[:e.keyEnd]) }

// Rev is the revision that wrote this version.
func (e *Entry) Rev() syntax.TID { return syntax.TID(e.data[e.keyEnd : e.keyEnd+revLength]) }

// CID is empty for a tombstone.
func (e *Entry) CID() syntax.CID { return unpackCID(e.data[e.keyEnd+revLength : e.cidEnd]) }

// Collection is the record's collection.
func (e *Entry) Collection() *record.Collection { return e.table.Collection }

// SortAt is createdAt, held back to soon after the record was indexed.
func (e *Entry) SortAt() int64 { return e.sortAt }

// CreatedAt is the record's own time, or SortAt if it has none.
func (e *Entry) CreatedAt() int64 { return cmp.Or(e.createdAt, e.sortAt) }

// Size is the length of the stored body.
func (e *Entry) Size() int { return int(e.size) }

// Value returns a cleaned top-level scalar, by its record.Collection.Column.
func (e *Entry) Value(column int) (text string, present bool) {
	return record.Values(e.data[e.cidEnd:]).Get(column)
}

// Link returns the first value that the record links by a facet, or "".
func (e *Entry) Link(facet record.Facet) string {
	if p := e.posting(facet); p != nil {
		return p.value
	}
	return ""
}

func (e *Entry) posting(facet record.Facet) *posting {
	for _, p := range e.links {
		if p.facet == facet {
			return p
		}
	}
	return nil
}

// Header is the stored row, less its body.
func (e *Entry) Header() record.Record {
	return record.Record{Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), SortAt: e.sortAt, IndexedAt: e.indexedAt, Listed: e.listed}
}

// weight stands for the memory that e added to its table.
func (e *Entry) weight() int { return e.Size() + postingBytes*int(e.coined) }

func (e *Entry) deleted() bool { return e.cidEnd == e.keyEnd+revLength }

// shown reports whether e, which may be nil, is a sound record of an active account.
func (e *Entry) shown() bool { return e != nil && e.conforms && e.author.Visible() }

// text returns a value by name; e may be nil.
func (e *Entry) text(name string) string {
	if e == nil {
		return ""
	}
	text, _ := e.Value(e.table.Column(name))
	return text
}

func (e *Entry) linked(facet record.Facet) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, p := range e.links {
			if p.facet == facet && !yield(p.value) {
				return
			}
		}
	}
}

// permits reports whether a badge's definition or a Semble collection lists an account.
func (e *Entry) permits(did string) bool {
	_, found := slices.BinarySearchFunc(e.links, did, func(p *posting, did string) int { return strings.Compare(p.value, did) })
	return found
}

// byAge orders entries by sortAt, then URI.
func byAge(a, b *Entry) int {
	if a.sortAt != b.sortAt {
		return cmp.Compare(a.sortAt, b.sortAt)
	}
	return byURI(a, b)
}

// byURI orders entries as their URIs do, without building them.
func byURI(a, b *Entry) int {
	if order := strings.Compare(a.author.repo, b.author.repo); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.table.path, b.table.path), cmp.Compare(a.RKey(), b.RKey()))
}
