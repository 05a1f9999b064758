package index

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

const scheme = "at://"

// An Entry is one version of a record in one snapshot, and lasts as long as that does. The
// zero Entry stands for none. Two of one snapshot are equal if they are the same record.
//
// What its exported methods return are copies unless they say otherwise. All other strings here
// are views of a segment, and to read one after the snapshot's release may end the process.
type Entry struct {
	table *Table
	ord   uint32
	doc   segment.Doc
}

func nameOf(ref record.Ref) string { return string(ref.DID()) + "/" + string(ref.RKey()) }

// Exists reports whether e is a record.
func (e Entry) Exists() bool { return e.table != nil }

// Snapshot is the one that e came from, so that a join sees what its query saw.
func (e Entry) Snapshot() *Snapshot { return e.table.snapshot }

// Has reports whether there is a record, and it has a flag.
func (e Entry) Has(flag Flag) bool { return e.Exists() && e.table.rows.Flag(flag).Test(uint(e.ord)) }

// Visible reports whether there is a record that is live, fits its lexicon and is not hidden.
func (e Entry) Visible() bool { return e.Has(visible) }

func (e Entry) row() row { return row(e.doc.Value()) }

// copied returns e with a doc of its own, so that its views outlive the segment.
func (e Entry) copied() Entry {
	return Entry{e.table, e.ord, segment.Doc(strings.Clone(string(e.doc)))}
}

func (e Entry) locate() (s *segment.Segment, doc uint32) { return e.table.rows.Locate(e.ord) }

// split returns the author, with the slash that follows it in a URI, and the record key.
func (e Entry) split() (repo, rkey string) {
	name := e.doc.Name()
	end := strings.IndexByte(name, '/') + 1
	return name[:end], name[end:]
}

func (e Entry) did() string {
	repo, _ := e.split()
	return strings.TrimSuffix(repo, "/")
}

// id returns a record's URI, or another row's ID.
func (e Entry) id() string {
	if e.table.layout.path == "" {
		return e.doc.Name()
	}
	return e.URI()
}

// isAt compares the id without building it.
func (e Entry) isAt(id string) bool {
	if e.table.layout.path == "" {
		return e.doc.Name() == id
	}
	repo, rkey := e.split()
	rest, isURI := strings.CutPrefix(id, scheme)
	rest, inRepo := strings.CutPrefix(rest, repo)
	rest, inTable := strings.CutPrefix(rest, e.table.layout.path)
	return isURI && inRepo && inTable && rest == rkey
}

// URI builds the record's AT-URI.
func (e Entry) URI() string {
	repo, rkey := e.split()
	return scheme + repo + e.table.layout.path + rkey
}

// AppendURI is URI without an allocation.
func (e Entry) AppendURI(text []byte) []byte {
	repo, rkey := e.split()
	return append(append(append(append(text, scheme...), repo...), e.table.layout.path...), rkey...)
}

// Ref is URI, as a record's name.
func (e Entry) Ref() record.Ref { return record.Ref{URI: e.URI()} }

// Key names the record's row.
func (e Entry) Key() record.Key { return record.Key{Space: record.Records, ID: e.URI()} }

// DID is the record's author.
func (e Entry) DID() string { return strings.Clone(e.did()) }

// AppendDID is DID without an allocation.
func (e Entry) AppendDID(text []byte) []byte { return append(text, e.did()...) }

// RKey is the record's key within its collection.
func (e Entry) RKey() syntax.RecordKey {
	_, rkey := e.split()
	return syntax.RecordKey(strings.Clone(rkey))
}

// Rev is the revision that wrote this version.
func (e Entry) Rev() syntax.TID {
	rev, _, _ := e.row().version()
	return syntax.TID(strings.Clone(string(rev)))
}

// CID is empty for a tombstone.
func (e Entry) CID() syntax.CID {
	return syntax.CID(e.AppendCID(make([]byte, 0, len(cidStart)+cidDigits)))
}

// AppendCID is CID without an allocation.
func (e Entry) AppendCID(text []byte) []byte {
	_, cid, _ := e.row().version()
	return unpackCID(text, cid)
}

// Collection is the record's collection.
func (e Entry) Collection() *record.Collection { return e.table.collection }

// Is reports whether the record is in a collection.
func (e Entry) Is(nsid syntax.NSID) bool { return e.table.collection.NSID == nsid }

// SortAt is createdAt, capped at soon after the record was indexed.
func (e Entry) SortAt() int64 { return e.row().number(sortAtOffset) }

// CreatedAt is the record's own time, or SortAt if it has none.
func (e Entry) CreatedAt() int64 { return cmp.Or(e.row().number(createdAtOffset), e.SortAt()) }

// Dated reports whether the record has a time of its own.
func (e Entry) Dated() bool { return e.row().number(createdAtOffset) != 0 }

// IndexedAt is when this version was first stored.
func (e Entry) IndexedAt() int64 { return e.row().number(indexedAtOffset) }

// Backfilled reports whether a backfill found this version before the stream did.
func (e Entry) Backfilled() bool { return e.row().is(backfilledBit) }

// Size is the length of the stored body.
func (e Entry) Size() int {
	s, doc := e.locate()
	return s.BodySize(doc)
}

// Body returns a view of the stored body.
func (e Entry) Body() string { return e.bodyAt(0, e.Size()) }

func (e Entry) bodyAt(from, size int) string {
	if e.table.snapshot == nil {
		return e.table.lastBody[from:][:size]
	}
	s, doc := e.locate()
	return s.Body(doc, from, size)
}

// AsWritten returns the record's own JSON.
func (e Entry) AsWritten() string {
	e.table.snapshot.chargeText(e.Size())
	return e.table.collection.AsWritten(e.Body())
}

// Value returns a view of a column. See record.Collection.Value.
func (e Entry) Value(column int) (text string, present bool) {
	text, present = e.table.collection.Value(e.row().values(), column, e.bodyAt)
	e.table.snapshot.chargeText(len(text))
	return text, present
}

// Text implements record.Summary. The zero Entry has no text.
func (e Entry) Text(column string) string {
	if !e.Exists() {
		return ""
	}
	text, _ := e.Value(e.table.collection.Column(column))
	return strings.Clone(text)
}

// Link implements record.Summary.
func (e Entry) Link(path record.Path) string { return strings.Clone(e.row().link(path)) }

// Links yields the targets at a path, in the record's order.
func (e Entry) Links(path record.Path) iter.Seq[string] {
	return func(yield func(string) bool) {
		for target := range e.row().targets(path).all {
			if !e.table.snapshot.allows(1) || !yield(strings.Clone(target)) {
				return
			}
		}
	}
}

// LinksTo reports whether the record links a target at a path. It reads the
// shorter of the record's links and the target's, as either may be long.
func (e Entry) LinksTo(path record.Path, target string) bool {
	const few = 512 // bytes of targets
	targets := e.row().targets(path)
	if len(targets) > few {
		s, doc := e.locate()
		if posting := s.Posting(e.table.linkKey(path, target)); posting.Len() < len(targets)/(1+len(target)) {
			e.table.snapshot.allows(posting.Len() / ordinalsPerRow)
			return slices.Contains(slices.Collect(posting.All), doc)
		}
	}
	e.table.snapshot.chargeText(len(targets))
	for linked := range targets.all {
		if linked == target {
			return true
		}
	}
	return false
}

// Header is the stored row, less its body.
func (e Entry) Header() record.Record {
	return record.Record{Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), SortAt: e.SortAt(), IndexedAt: e.IndexedAt(), Backfilled: e.Backfilled()}
}

func (e Entry) deleted() bool { return e.row().is(deletedBit) }

func (e Entry) conforms() bool { return e.row().is(conformsBit) }

// violation says why a record that is neither deleted nor valid does not fit its lexicon.
func (e Entry) violation() string { return strings.Clone(e.row().violation()) }

// ByAge orders entries by sortAt, then URI.
func ByAge(a, b Entry) int {
	if order := cmp.Compare(a.SortAt(), b.SortAt()); order != 0 {
		return order
	}
	return ByURI(a, b)
}

// ByURI orders entries as their URIs do, without building them.
func ByURI(a, b Entry) int {
	if a.table.layout.path == b.table.layout.path {
		return strings.Compare(a.doc.Name(), b.doc.Name())
	}
	first, _ := a.split()
	second, _ := b.split()
	return cmp.Or(strings.Compare(first, second), strings.Compare(a.table.layout.path, b.table.layout.path))
}

// nameAt returns a text that is ordered among the names of a table's records as a URI is among their URIs.
// No record need be at the URI, which may be of another collection.
func (t *Table) nameAt(uri string) string {
	ref := record.Ref{URI: uri}
	switch order := strings.Compare(pathOf(ref.Collection()), t.layout.path); {
	case order < 0:
		return string(ref.DID()) + "/"
	case order > 0:
		return string(ref.DID()) + "/\xff"
	}
	return nameOf(ref)
}
