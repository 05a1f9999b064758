package index

import (
	"iter"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A row is a record as its table holds it, apart from its body:
//
//	bits, sortAt, indexedAt, createdAt   numbers, for scans
//	values, rev, packed CID, links       texts
//	the flaw of a record that has one
//
// The links are each path, in order, with a text of its targets. The name of
// its doc is the URI without the scheme and the collection, which sorts as the URI does.
type row string

const (
	conformsBit = iota
	listedBit
	deletedBit
)

const (
	sortAtPlace = 1 + 8*iota
	indexedAtPlace
	createdAtPlace
	textsPlace
)

func appendRow(data []byte, r record.Record, facts *record.Facts) []byte {
	data = appendBits(data, facts.Violation == nil && !r.Deleted(), r.Backfilled, r.Deleted())
	data = appendNumber(appendNumber(appendNumber(data, r.SortAt), r.IndexedAt), facts.CreatedAt)
	data = appendText(data, facts.Values)
	data = appendText(data, r.Rev)
	data = appendCID(data, r.CID)
	data = appendLinks(data, facts.Links)
	if facts.Violation != nil {
		return append(data, facts.Violation.Error()...)
	}
	return data
}

func appendLinks(data []byte, all []record.Link) []byte {
	start := len(data)
	for links := range byPath(all) {
		data = appendText(data, links[0].Path)
		targets := len(data)
		for _, link := range links {
			data = appendText(data, link.Target)
		}
		data = closeText(data, targets)
	}
	return closeText(data, start)
}

// byPath yields each run of links that share a path.
func byPath(links []record.Link) iter.Seq[[]record.Link] {
	return func(yield func([]record.Link) bool) {
		for start, end := 0, 0; start < len(links); start = end {
			for end < len(links) && links[end].Path == links[start].Path {
				end++
			}
			if !yield(links[start:end]) {
				return
			}
		}
	}
}

func (r row) from(place int) unread { return unread(r[min(place, len(r)):]) }

func (r row) is(bit int) bool { return unread(r).bit(bit) }

func (r row) number(place int) int64 {
	rest := r.from(place)
	return rest.number()
}

// version returns the rev and the packed CID, and the texts that follow them.
func (r row) version() (rev syntax.TID, cid string, rest unread) {
	rest = r.from(textsPlace)
	rest.text()
	rev = syntax.TID(rest.text())
	cid = rest.text()
	return rev, cid, rest
}

func (r row) values() record.Values {
	rest := r.from(textsPlace)
	return record.Values(rest.text())
}

func (r row) flaw() string {
	_, _, rest := r.version()
	rest.text()
	return string(rest)
}

func (r row) links(yield func(record.Path, texts) bool) {
	_, _, rest := r.version()
	for links := unread(rest.text()); links != ""; {
		path := record.Path(links.text())
		if !yield(path, texts(links.text())) {
			return
		}
	}
}

func (r row) targets(path record.Path) texts {
	for at, targets := range r.links {
		if at == path {
			return targets
		}
	}
	return ""
}

// link returns the first target at a path, or "".
func (r row) link(path record.Path) string {
	targets := unread(r.targets(path))
	return targets.text()
}
