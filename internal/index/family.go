package index

import (
	"iter"
	"slices"
	"strings"

	"endorsed/internal/record"
)

// Live returns the record at a URI unless it is deleted or its account is hidden. It may be invalid, or not served.
func (s *Snapshot) Live(uri string) Entry {
	if e := s.entry(uri); e.Exists() && !e.deleted() && !s.Hidden(e.did()) {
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
func (e Entry) Withdrawn() bool { return e.table.rules.Withdrawn != nil && e.table.rules.Withdrawn(e) }

// Held yields every entry of a table, hidden ones and tombstones too. The
// earliest come first, so that FirstURIs can refuse most of the rest at a glance.
func (t *Table) Held() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for slot := range t.flag(held).EachSet() {
			p := t.partOf(uint32(slot))
			if !yield(t.entry(p, uint32(slot)-p.base)) {
				return
			}
		}
	}
}

// byKey orders entries by record key, then URI. Most keys are times of creation, and unlike sortAt no edit moves them.
func byKey(a, b Entry) int {
	_, first := a.split()
	_, second := b.split()
	if order := strings.Compare(first, second); order != 0 {
		return order
	}
	return ByURI(a, b)
}

// FirstURIs returns the distinct URIs of those entries that come next after one, by key, up to a size.
func FirstURIs(entries iter.Seq[Entry], after string, bytes int) (uris []string, all bool) {
	const shortURI = 96 // with its header
	most, floor := max(bytes/shortURI, 1), standIn(after)
	var lowest []Entry
	var ceiling Entry
	trim := func() {
		slices.SortFunc(lowest, byKey)
		lowest = slices.Compact(lowest)
		if len(lowest) > most {
			lowest, ceiling = lowest[:most], lowest[most]
		}
	}
	for e := range entries {
		if after != "" && byKey(e, floor) <= 0 || ceiling.Exists() && byKey(e, ceiling) >= 0 {
			continue
		}
		lowest = append(lowest, e)
		if len(lowest) == 2*most {
			trim()
		}
	}
	trim()
	for _, e := range lowest {
		if bytes <= 0 {
			return uris, false
		}
		uris = append(uris, e.URI())
		bytes -= len(uris[len(uris)-1])
	}
	return uris, !ceiling.Exists()
}
