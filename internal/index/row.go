package index

import (
	"encoding/binary"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A row is a record as its table holds it, without its body:
//
//	bits, sortAt, indexedAt, createdAt   at fixed places, for scans
//	size, rev, packed CID, values        texts
//	a path, then its targets             for each path, in order
//
// Its doc's name is the URI without the scheme and the collection, which sorts as the URI does.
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

func appendRow(data []byte, r record.Record, facts record.Facts) []byte {
	data = appendBits(data, facts.Flaw == nil && !r.Deleted(), r.Listed, r.Deleted())
	data = appendNumber(appendNumber(appendNumber(data, r.SortAt), r.IndexedAt), facts.CreatedAt)
	data = binary.AppendUvarint(data, uint64(len(r.Body)))
	data = appendText(data, r.Rev)
	data = appendCID(data, r.CID)
	data = appendText(data, facts.Values)
	for links := facts.Links; len(links) > 0; {
		count, size := 0, 0
		for ; count < len(links) && links[count].Path == links[0].Path; count++ {
			size += textBytes(links[count].Target)
		}
		data = binary.AppendUvarint(appendText(data, links[0].Path), uint64(size))
		for _, link := range links[:count] {
			data = appendText(data, link.Target)
		}
		links = links[count:]
	}
	return data
}

// textBytes is the size of a text with its length.
func textBytes(text string) int {
	var length [binary.MaxVarintLen64]byte
	return binary.PutUvarint(length[:], uint64(len(text))) + len(text)
}

func (r row) from(place int) unread { return unread(r[min(place, len(r)):]) }

func (r row) is(bit int) bool { return unread(r).bit(bit) }

func (r row) number(place int) int64 {
	rest := r.from(place)
	return rest.number()
}

// size returns the length of the body, and the texts that follow it.
func (r row) size() (int, unread) {
	rest := r.from(textsPlace)
	size, width := binary.Uvarint(bytesOf(string(rest)))
	rest.take(max(width, 0))
	return int(size), rest
}

// version returns the rev and the packed CID, and the texts that follow them.
func (r row) version() (rev syntax.TID, cid string, rest unread) {
	_, rest = r.size()
	rev = syntax.TID(rest.text())
	cid = rest.text()
	return rev, cid, rest
}

func (r row) values() record.Values {
	_, _, rest := r.version()
	return record.Values(rest.text())
}

func (r row) targets(path record.Path) texts {
	_, _, rest := r.version()
	rest.text()
	for rest != "" {
		at := rest.text()
		targets := rest.text()
		if at == string(path) {
			return texts(targets)
		}
	}
	return ""
}

// link returns the first target at a path, or "".
func (r row) link(path record.Path) string {
	targets := unread(r.targets(path))
	return targets.text()
}
