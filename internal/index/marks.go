package index

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

var ofLabelers = numbered(0)

func (s *stager) addMark(mark record.Meta) {
	s.add(string(mark.Name), string(mark.Name), appendNumber(s.value, mark.Value), mark.Text)
	if mark.Name.Labeler() != "" {
		s.Post(ofLabelers)
	}
}

// number reads a row that is one number. The zero Entry has zero.
func (e Entry) number() int64 {
	if !e.Exists() {
		return 0
	}
	value := unread(e.doc.Value())
	return value.number()
}

// Meta returns a stored mark, or zero.
func (s *Snapshot) Meta(name record.MetaKey) int64 {
	return s.tables[markTable].find(string(name)).number()
}

// Labelers lists those that have any mark, some twice.
func (s *Snapshot) Labelers() (labelers []syntax.DID) {
	for e := range s.tables[markTable].posted(ofLabelers, held) {
		labelers = append(labelers, record.MetaKey(strings.Clone(e.doc.Name())).Labeler())
	}
	return labelers
}

// Choice returns the store's, or nil if it has recorded none.
func (s *Snapshot) Choice() *record.Choice {
	if e := s.tables[markTable].find(string(record.CatalogID)); e.Exists() {
		return record.ChoiceIn(record.Meta{Text: e.Body()})
	}
	return nil
}

// KeepsOtherKeys reports whether the store's writers keep other public keys than this index would.
func (s *Snapshot) KeepsOtherKeys() bool {
	kept := s.Meta(record.Kept)
	return kept != 0 && kept != s.Catalog().KeptID
}
