package index

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A row is dormant if it is a record of a collection that is not in the catalog,
// or a label on one. It stays in the store for the day that its collection is back.
// The index remembers only which accounts have such records.

// IsDormant reports whether a row is one that the index leaves out.
func (c *Catalog) IsDormant(key record.Key) bool {
	ref, isAboutRecord := key.Record()
	return isAboutRecord && c.Get(ref.Collection()) == nil
}

// HasDormant reports whether an account may have dormant records.
func (x *Index) HasDormant(did syntax.DID) bool {
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	return x.ledger.dormant[did]
}

func (x *Index) mayBeDormant(uri string) bool {
	return x.Catalog.IsDormant(record.Key{Space: record.Records, ID: uri}) && x.HasDormant(record.Ref{URI: uri}.DID())
}

// NoteDormant is IsDormant for a key of the store, and remembers whose record it is.
func (x *Index) NoteDormant(key record.Key) bool {
	if !x.Catalog.IsDormant(key) {
		return false
	}
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	if did := (record.Ref{URI: key.ID}).DID(); key.Space == record.Records && !x.ledger.dormant[did] {
		x.ledger.dormant[syntax.DID(strings.Clone(string(did)))] = true
	}
	return true
}

// ForgetDormant notes that an account has no dormant record left.
func (x *Index) ForgetDormant(did syntax.DID) {
	x.ledger.mu.Lock()
	defer x.ledger.mu.Unlock()
	delete(x.ledger.dormant, did)
}
