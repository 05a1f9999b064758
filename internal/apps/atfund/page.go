package atfund

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"endorsed/internal/web/reply"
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
}

// A page picks its rows from a list that comes in any order, and holds two pages' worth at most.
type page struct {
	after rank
	limit int

	rows  []row
	bytes int
	// next is the best row that has been left off, or zero.
	next rank
	// offered counts the rows of every page.
	offered int
}

// offer calls endorsers, if that is not nil, only for a row that it keeps.
func (p *page) offer(at rank, endorsers func() []string) {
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

// A cursor is the rank of a page's last row. It holds nothing of the process that made it.
type cursor struct {
	rank
	// List is the last part of the route's path.
	List string `json:"list"`
	// Merged is the digest of a merger, or empty without one.
	Merged string `json:"merged,omitzero"`
}

func (c cursor) String() string {
	text, _ := json.Marshal(c, reply.Encoding) // strings and a number cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

// parseCursor gives the zero cursor for the first page.
func parseCursor(text, list string, merge bool) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	decoded, errBase64 := base64.RawURLEncoding.DecodeString(text)
	errJSON := json.Unmarshal(decoded, &c, json.RejectUnknownMembers(true))
	switch {
	case errBase64 != nil || errJSON != nil || c.List != list || c.Score < 1 || c.Subject == "":
		return c, foreignCursor(text)
	case merge != (c.Merged != ""):
		return c, reply.BadRequest("cursor %.100q came from a request with merge=%t", text, !merge)
	}
	return c, nil
}

// errRegrouped refuses a later page on which a row could be missed or repeated.
var errRegrouped = reply.Problem(http.StatusConflict, "other hostnames are merged now than on the page before; start again without a cursor")
