package atfund

import (
	"cmp"
	"slices"
	"strings"
)

// pageBytes bounds a page of subjects, which always has its first row whole.
const pageBytes = 1 << 20

// A rank is a place in a list of subjects: the highest score first, and then by name.
// The zero rank is before them all.
type rank struct {
	Score   int    `json:"score"`
	Subject string `json:"subject"`
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(other.Score, r.Score), strings.Compare(r.Subject, other.Subject))
}

// A row is a subject that may come on a page.
type row struct {
	rank
	endorsers []string
	bytes     int
	// aliases are the names that are merged into it, and doubt says why it may lack one.
	aliases []string
	doubt   error
}

// A page picks its rows from a list that comes in any order, and holds two pages' worth at most.
type page struct {
	after rank
	limit int
	// onlyHandles passes over each subject that cannot be a handle.
	onlyHandles bool

	rows  []row
	bytes int
	// next is the best row that has been left off, or zero.
	next rank
	// offered counts the rows of every page.
	offered int
}

// offer calls endorsers, if that is not nil, only for a row that it keeps.
func (p *page) offer(at rank, endorsers func() []string) {
	if p.onlyHandles && handleOf(at.Subject) == "" {
		return
	}
	p.offered++
	if p.after != (rank{}) && at.compare(p.after) <= 0 || p.excludes(at) {
		return
	}
	const otherBytes = 512 // the names of a row's members, its numbers, and a usual alias or error
	r := row{rank: at, bytes: otherBytes + quotedBytes(at.Subject)}
	if endorsers != nil {
		r.endorsers = endorsers()
	}
	for _, did := range r.endorsers {
		r.bytes += len(did) + len(`"",`)
	}
	p.rows = append(p.rows, r)
	p.bytes += r.bytes
	if len(p.rows) > 2*p.limit || p.bytes > 2*pageBytes {
		p.trim()
	}
}

// excludes reports whether a rank is known to be beyond the page.
func (p *page) excludes(at rank) bool { return p.more() && at.compare(p.next) >= 0 }

func (p *page) more() bool { return p.next != rank{} }

// trim leaves the rows that fit, in order.
func (p *page) trim() {
	slices.SortFunc(p.rows, func(a, b row) int { return a.compare(b.rank) })
	p.bytes = 0
	for i, r := range p.rows {
		if i == p.limit || i > 0 && p.bytes+r.bytes > pageBytes {
			p.next = r.rank
			p.rows = slices.Delete(p.rows, i, len(p.rows))
			return
		}
		p.bytes += r.bytes
	}
}

// quotedBytes is no less than the length of a text as JSON.
func quotedBytes(text string) int {
	size := len(text) + len(`""`)
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			size += len(`u0000`)
		}
	}
	return size
}
