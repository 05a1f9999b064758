package index

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// An Absence says why no live entity stands behind a URI.
type Absence string

// The absences.
const (
	NeverSeen    Absence = "never_seen" // or deleted so long ago that its tombstone is gone
	Deleted      Absence = "deleted"
	Cascade      Absence = "cascade" // its card or collection is gone
	Waiting      Absence = "waiting" // its card or collection has not been seen
	Removed      Absence = "removed" // by a removal record
	NotPermitted Absence = "not_permitted"
	Superseded   Absence = "superseded" // an older link joins the same card and collection
	Inactive     Absence = "inactive"
	Invalid      Absence = "invalid"
)

// A Resolution is what stands behind a URI.
type Resolution struct {
	URI  string `json:"uri"`
	Type string `json:"type"`
	// CID is that of the version held, served or not; nil if there is none.
	CID     *syntax.CID `json:"cid"`
	Deleted bool        `json:"deleted"`
	Reason  Absence     `json:"reason,omitempty"`
	// Duplicate says that the CID asked about is the one held.
	Duplicate     bool   `json:"duplicate"`
	CollectionURI string `json:"collectionUri,omitempty"`
	CardURI       string `json:"cardUri,omitempty"`
}

// Resolve fails only for a malformed URI or a collection that is not indexed. cid may be empty.
func (x *Index) Resolve(uri, cid string) (Resolution, error) {
	ref, err := record.ParseRef(uri)
	if err != nil {
		return Resolution{}, fmt.Errorf("uri %.200q: %w", uri, err)
	}
	t := x.tables[ref.Collection()]
	if t == nil {
		return Resolution{}, fmt.Errorf("collection %s is not indexed", ref.Collection())
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	r := Resolution{URI: uri, Type: t.EntityType(), Deleted: true, Reason: NeverSeen}
	e := t.find(uri)
	if e == nil {
		if a := x.actors[ref.DID()]; a != nil && a.Status == record.Deleted {
			r.Reason = Deleted
		} else if a != nil && slices.Contains(a.Shed, ref.ShedMark()) {
			r.Reason = Cascade
		}
		return r, nil
	}
	r.Reason = x.absence(e)
	r.Deleted = r.Reason != ""
	if held := e.CID(); held != "" && e.author.Visible() {
		r.CID, r.Duplicate = &held, string(held) == cid
		if t.Kind == record.CardLink {
			r.CollectionURI, r.CardURI = e.Link(record.InCollection), e.Link(record.OfCard)
		}
	}
	return r, nil
}

// absence is "" for an entry that is served.
func (x *Index) absence(e *Entry) Absence {
	switch {
	case e.deleted():
		return Deleted
	case !e.author.Visible():
		return Inactive
	case !e.conforms:
		return Invalid
	case e.table.Kind == record.Card:
		return x.noteAbsence(e)
	case e.table.Kind == record.CardLink:
		return x.linkAbsence(e)
	}
	return ""
}
