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
	uri := e.URI()
	for t := range s.collections {
		for _, path := range t.collection.Parents {
			for child := range t.AllLinking(path, uri) {
				more = s.descend(child, generations-1, yield)
				if !more {
					return false
				}
			}
		}
	}
	return true
}

// Outlasted reports whether a record is not served, and a deleted one still points at it. See record.Traits.Outlasts.
func (e Entry) Outlasted() bool {
	if e.table.rules.Absence == nil || e.absence() == "" {
		return false
	}
	for t := range e.Snapshot().collections {
		if t.collection.Outlasts == "" {
			continue
		}
		if slices.ContainsFunc(slices.Collect(t.AllLinking(t.collection.Outlasts, e.URI())), Entry.deleted) {
			return true
		}
	}
	return false
}

// Held yields every entry of a table, hidden ones and tombstones too, in no order.
func (t *Table) Held() iter.Seq[Entry] { return t.each(t.flag(held)) }

// FirstURIs returns, in order and within a size, the lowest distinct URIs of some entries that come
// after one. Unlike an order by time, no edit can move a record in this one.
func FirstURIs(entries iter.Seq[Entry], after string, bytes int) (uris []string, all bool) {
	const shortURI = 96 // with its header
	most, floor := max(bytes/shortURI, 1), standIn(after)
	var lowest []Entry
	var ceiling Entry
	trim := func() {
		slices.SortFunc(lowest, ByURI)
		lowest = slices.Compact(lowest)
		if len(lowest) > most {
			lowest, ceiling = lowest[:most], lowest[most]
		}
	}
	for e := range entries {
		if after != "" && ByURI(e, floor) <= 0 || ceiling.Exists() && ByURI(e, ceiling) >= 0 {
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
