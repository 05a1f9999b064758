package index

import (
	"iter"
	"strings"

	"endorsed/internal/record"
)

// Live reports whether there is a record that is neither deleted nor hidden. It may be invalid, or not served.
func (e Entry) Live() bool { return e.Visible() || e.Exists() && !e.deleted() && !e.hidden() }

// Live returns the record at a URI, if that is live.
func (s *Snapshot) Live(uri string) Entry {
	if e := s.Entry(uri); e.Live() {
		return e
	}
	return Entry{}
}

// Undeleted is Live for a hidden record too.
func (s *Snapshot) Undeleted(uri string) Entry {
	if e := s.Entry(uri); e.Exists() && !e.deleted() {
		return e
	}
	return Entry{}
}

// Parents returns the URIs, in indexed collections, that a record hangs from. See record.Traits.Parents.
func (c *Catalog) Parents(of *record.Collection, summary record.Summary) (uris []string) {
	for _, path := range of.Parents {
		uri := summary.Link(path)
		if strings.HasPrefix(uri, scheme) && c.Get(record.Ref{URI: uri}.Collection()) != nil {
			uris = append(uris, uri)
		}
	}
	return uris
}

// Family yields some records and their descendants, down to a number of generations. It may yield one twice.
func (s *Snapshot) Family(founders iter.Seq[Entry], generations int) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for founder := range founders {
			more := s.descend(founder, generations, yield)
			if !more {
				return
			}
		}
	}
}

func (s *Snapshot) descend(e Entry, generations int, yield func(Entry) bool) (more bool) {
	more = yield(e)
	if !more || generations == 0 {
		return more
	}
	for child := range s.children(e.URI()) {
		more = s.descend(child, generations-1, yield)
		if !more {
			return false
		}
	}
	return true
}

// HasChildren reports whether any record hangs from a URI.
func (s *Snapshot) HasChildren(uri string) bool {
	for range s.children(uri) {
		return true
	}
	return false
}

// children is AllLinking over every path to a parent. It hashes the URI once, as each reader asks at each create.
func (s *Snapshot) children(uri string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		target := s.seed.hash(uri)
		for t := range s.collections {
			for _, path := range t.collection.Parents {
				for child := range t.posted(target.in(s.seed.space(string(path))), held) {
					if !yield(child) {
						return
					}
				}
			}
		}
	}
}

// Withdrawn applies Rules.Withdrawn.
func (e Entry) Withdrawn() bool {
	return e.Exists() && e.table.rules.Withdrawn != nil && e.table.rules.Withdrawn(e)
}

// Target returns the undeleted record that another, or its tombstone, names by Traits.Outlasts.
func (s *Snapshot) Target(ref record.Ref) Entry {
	if c := s.Catalog().Get(ref.Collection()); c != nil && c.Outlasts != "" {
		if e := s.Entry(ref.URI); e.Exists() {
			return s.Undeleted(e.Link(c.Outlasts))
		}
	}
	return Entry{}
}

// Disputed yields the children of a URI that a child of their own may have withdrawn.
func (s *Snapshot) Disputed(uri string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for child := range s.children(uri) {
			if child.table.rules.Withdrawn != nil && s.HasChildren(child.URI()) && !yield(child) {
				return
			}
		}
	}
}
