package atfund

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/app/seq"
	"endorsed/internal/index"
	"endorsed/internal/web/reply"
)

// A rank is a position in a list of subjects: the highest score first, and then by name.
// A score counts accounts. The zero rank is before all others.
type rank struct {
	Score   int    `json:"score"`
	Subject string `json:"subject"`
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(other.Score, r.Score), strings.Compare(r.Subject, other.Subject))
}

// A list offers a page every row that may belong on it, in any order. A merged account is one row.
type list func(to *page, m merger)

// everyone lists every subject, by all its endorsers.
func everyone(s *index.Snapshot) list {
	return func(to *page, m merger) {
		for did, parts := range m.parts {
			count, _ := newCircle(s, nil).tally(parts)
			to.offer(rank{count, did}, nil)
		}
		enough := to.total + to.limit + 1 // the rest come in order
		ranks := mostEndorsed(s, allSubjects, to.after)
		if to.onlyHandles {
			ranks = mostEndorsed(s, notDIDs, rank{})
		}
		for at := range ranks {
			if to.total == enough {
				return
			}
			if m.group(at.Subject) == "" {
				to.offer(at, nil)
			}
		}
	}
}

// among lists what some sorted accounts endorse, by its endorsers among them.
func among(s *index.Snapshot, dids []string) list {
	return func(to *page, m merger) {
		merged := map[string]*bitset.BitSet{} // of indexes in dids
		for did := range m.parts {
			merged[did] = bitset.New(uint(len(dids)))
		}
		for subject, endorsers := range endorsedAmong(s, dids) {
			set := merged[m.group(subject)]
			if set == nil {
				to.offer(rank{len(endorsers), subject}, func() []string { return slices.Clone(endorsers) })
				continue
			}
			for _, did := range endorsers {
				i, _ := slices.BinarySearch(dids, did)
				set.Set(uint(i))
			}
		}
		for did, set := range merged {
			to.offer(rank{int(set.Count()), did}, func() []string {
				return slices.Collect(seq.Map(set.EachSet(), func(i uint) string { return dids[i] }))
			})
		}
	}
}

// byOne is among for one account and no merging. It reads no more than its page.
func byOne(s *index.Snapshot, did string) list {
	return func(to *page, _ merger) {
		for subject := range endorsedBy(s, did, to.after.Subject) {
			to.offer(rank{1, subject}, nil)
			if to.total > to.limit {
				break
			}
		}
		to.total = s.Counted(endorsements).Len(ofAccount, did)
	}
}

// pageBytes bounds a page, which always has its first row whole.
const pageBytes = 1 << 20

// A page picks the best rows beyond a rank. However long the list, it keeps two pages' worth at most.
type page struct {
	after rank
	limit int
	// onlyHandles passes over each subject that cannot be a handle.
	onlyHandles bool

	rows  []row
	bytes int
	// next is the best row that has been left off, or zero.
	next rank
	// total counts the rows that were offered, whichever page they belong on.
	total int
}

type row struct {
	at        rank
	endorsers []string // views
	bytes     int
}

// offer calls endorsers, if that is not nil, only for a row that it keeps. The subject may be a view.
func (p *page) offer(at rank, endorsers func() []string) {
	if p.onlyHandles && handleOf(at.Subject) == "" {
		return
	}
	p.total++
	if p.after != (rank{}) && at.compare(p.after) <= 0 || p.more() && at.compare(p.next) >= 0 {
		return
	}
	const otherBytes = 512 // the names of a row's members, its numbers, and a usual alias or error
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, 64), at.Subject)
	r := row{at: rank{at.Score, strings.Clone(at.Subject)}, bytes: otherBytes + len(quoted)}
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

func (p *page) more() bool { return p.next != rank{} }

// trim leaves the rows that fit, in order.
func (p *page) trim() {
	slices.SortFunc(p.rows, func(a, b row) int { return a.at.compare(b.at) })
	p.bytes = 0
	for i, r := range p.rows {
		if i == p.limit || i > 0 && p.bytes+r.bytes > pageBytes {
			p.next = r.at
			p.rows = slices.Delete(p.rows, i, len(p.rows))
			return
		}
		p.bytes += r.bytes
	}
}

// A ranking is a page of a list as a reply has it. Each Count is the row's score until the row is counted.
type ranking struct {
	Subjects []subjectCount `json:"subjects"`
	Unmerged bool           `json:"unmerged,omitzero"`
	Cursor   *string        `json:"cursor"`
	total    int
}

// rank reads the page of a list that a request asks for.
func (r *request) rank(d *directory, l list) (ranking, error) {
	route := path.Base(r.http.Path())
	after, err := parseCursor(r.cursor, route, r.merge)
	if err != nil {
		return ranking{}, err
	}
	var m merger
	if r.merge {
		m = newMerger(d, l)
	}
	switch {
	case d.lacking != nil:
		return ranking{}, errLacking
	case r.cursor != "" && after.Merged != m.digest: // a row could be missed or repeated
		return ranking{}, reply.Problem(http.StatusConflict, "other hostnames are merged now than on the page before; start again without a cursor")
	}
	picked := &page{after: after.rank, limit: r.limit, rows: make([]row, 0, r.limit+1)}
	l(picked, m)
	picked.trim()

	ranked := ranking{Subjects: make([]subjectCount, len(picked.rows)), Unmerged: m.cut || m.failed, total: picked.total}
	for i, row := range picked.rows {
		counted := subjectCount{key: row.at.Subject, Subject: row.at.Subject, Count: row.at.Score, Endorsers: row.endorsers}
		if r.merge {
			if counted.Aliases, err = m.aliases(d, counted.key); err != nil {
				counted.Error = err.Error()
			}
		}
		ranked.Subjects[i] = counted
	}
	if picked.more() {
		ranked.Cursor = new(cursor{picked.rows[len(picked.rows)-1].at, route, m.digest}.encode())
	}
	return ranked, nil
}

// A cursor is the rank of a page's last row. It has nothing of the process that made it, so any replica can go on from it.
type cursor struct {
	rank
	// Route is the last part of the route's path.
	Route string `json:"list"`
	// Merged is the digest of a merger, or empty without one.
	Merged string `json:"merged,omitzero"`
}

func (c cursor) encode() string {
	text, _ := json.Marshal(c, reply.Encoding) // strings and a number cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

// parseCursor gives the zero cursor for the first page.
func parseCursor(text, route string, merge bool) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		err = json.Unmarshal(decoded, &c, json.RejectUnknownMembers(true))
	}
	if err != nil || c.Score <= 0 || c.Subject == "" || c.Route != route || merge != (c.Merged != "") {
		return c, foreignCursor(text)
	}
	return c, nil
}

func foreignCursor(text string) error {
	return reply.BadRequest("cursor %.100q did not come from this route with the same merge", text)
}
