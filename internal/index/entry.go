package index

import (
	"cmp"
	"errors"
	"iter"
	"sort"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const revLength = 13

// ErrStale means that a record changed between a query and the fetch of an entry's
// body. The index has been corrected, so the query should run again.
var ErrStale = errors.New("a record changed while it was being read")

// An Entry is one version of a record, without its body. What its exported
// methods return never changes, so it may be read without the index's lock.
type Entry struct {
	// data is the record key, rev, packed CID and values end to end: one allocation
	// a record. The author and the table hold the rest of the URI.
	data   string
	links  []*posting // in the order of record.Facts.Links
	author *actor
	table  *Table

	sortAt, indexedAt int64
	createdAt         int64 // zero if the record has none

	slot           uint32 // its place in the table, until the next compaction
	size           uint32
	keyEnd, cidEnd uint16
	coined         uint16 // the postings that it was the first to need
	conforms       bool
	listed         bool
}

func newEntry(r record.Record, facts record.Facts, t *Table, author *actor) *Entry {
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
	return &Entry{data: rkey, keyEnd: uint16(len(rkey)), author: newActor(ref.DID()), table: &Table{path: pathOf(ref.Collection())}}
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
func (e *Entry) Collection() *record.Collection { return e.table.collection }

// Is reports whether the record is in a collection.
func (e *Entry) Is(nsid syntax.NSID) bool { return e.table.collection.NSID == nsid }

// SortAt is createdAt, held back to soon after the record was indexed.
func (e *Entry) SortAt() int64 { return e.sortAt }

// CreatedAt is the record's own time, or SortAt if it has none.
func (e *Entry) CreatedAt() int64 { return cmp.Or(e.createdAt, e.sortAt) }

// Dated reports whether the record has a time of its own.
func (e *Entry) Dated() bool { return e.createdAt != 0 }

// IndexedAt is when this version was first stored.
func (e *Entry) IndexedAt() int64 { return e.indexedAt }

// Listed reports whether a backfill found this version before the stream did.
func (e *Entry) Listed() bool { return e.listed }

// Size is the length of the stored body.
func (e *Entry) Size() int { return int(e.size) }

// Value returns a cleaned top-level scalar, by its record.Collection.Column.
func (e *Entry) Value(column int) (text string, present bool) {
	return record.Values(e.data[e.cidEnd:]).Get(column)
}

// Text implements record.Summary. A nil entry has no text.
func (e *Entry) Text(column string) string {
	if e == nil {
		return ""
	}
	text, _ := e.Value(e.table.collection.Column(column))
	return text
}

// Link implements record.Summary.
func (e *Entry) Link(path record.Path) string {
	const few = 8 // up to here a scan beats a search
	links := e.links
	if len(links) > few {
		links = e.linksAt(path)
	}
	for _, p := range links {
		if p.within.path == path {
			return p.target
		}
	}
	return ""
}

// Links yields the targets at a path, in the record's order.
func (e *Entry) Links(path record.Path) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, p := range e.linksAt(path) {
			if !yield(p.target) {
				return
			}
		}
	}
}

// linksAt searches, so that a record with very many links slows no join that passes it.
func (e *Entry) linksAt(path record.Path) []*posting {
	start := sort.Search(len(e.links), func(i int) bool { return e.links[i].within.path >= path })
	rest := e.links[start:]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].within.path != path })]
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

// ByAge orders entries by sortAt, then URI.
func ByAge(a, b *Entry) int {
	if a.sortAt != b.sortAt {
		return cmp.Compare(a.sortAt, b.sortAt)
	}
	return ByURI(a, b)
}

// ByURI orders entries as their URIs do, without building them.
func ByURI(a, b *Entry) int {
	if order := strings.Compare(a.author.repo, b.author.repo); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.table.path, b.table.path), cmp.Compare(a.RKey(), b.RKey()))
}
