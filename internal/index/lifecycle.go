package index

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// An Absence says why no live entity stands behind a URI.
type Absence string

// The absences of any collection. Rules.Absence may add others.
const (
	NeverSeen Absence = "never_seen" // or deleted so long ago that its tombstone is gone
	Deleted   Absence = "deleted"
	Cascade   Absence = "cascade" // a record that it needs is gone
	Inactive  Absence = "inactive"
	Invalid   Absence = "invalid"
	Delayed   Absence = "delayed"    // its author is busy, and it will be stored with a later commit
	OverLimit Absence = "over_limit" // its author is past a limit, which has kept some records out
)

var limitDetails = map[record.Limit]string{
	record.OverSize:      "its author's records have reached --author-max-records or --author-max-bytes",
	record.OverAllowance: "its author has used the month's --author-max-commands, or the traffic that goes with them",
}

const detailSeparator = ": "

// InvalidBecause is how Rules.Absence says Invalid, with the Resolution's Detail.
func InvalidBecause(detail string) Absence { return Invalid + detailSeparator + Absence(detail) }

// A Resolution is what stands behind a URI.
type Resolution struct {
	URI  string `json:"uri"`
	Type string `json:"type"`
	// CID is that of the current version, served or not; nil if there is none.
	CID     *syntax.CID `json:"cid"`
	Deleted bool        `json:"deleted"`
	Reason  Absence     `json:"reason,omitempty"`
	// Detail names each invalid property and the rule that it breaks, even if the record is served.
	Detail string `json:"detail,omitempty"`
	// Duplicate says that the CID asked about is the current one.
	Duplicate bool `json:"duplicate"`
	// Ends has the target of each of Rules.Ends, by its name, while CID is set.
	Ends map[string]string `json:"-"`
}

// Resolve fails only for a malformed URI or a collection that is not indexed. cid may be empty.
func (s *Snapshot) Resolve(uri, cid string) (Resolution, error) {
	ref, err := record.ParseRef(uri)
	if err != nil {
		return Resolution{}, fmt.Errorf("uri %.200q: %w", uri, err)
	}
	t := s.Table(ref.Collection())
	if t.collection == nil {
		return Resolution{}, fmt.Errorf("collection %s is not indexed", ref.Collection())
	}
	r := Resolution{URI: uri, Type: cmp.Or(t.rules.Type, string(t.collection.NSID)), Deleted: true, Reason: NeverSeen}
	e, author := t.find(uri), s.actor(string(ref.DID()))
	switch over := author.status().Over; {
	case !e.Live() && author.Visible() && s.index.Delayed != nil && s.index.Delayed(uri):
		r.Reason = Delayed
	case e.Exists() && (over == "" || !e.Live() || e.Size() > 0):
		e.describe(&r, cid)
	case author.status().Status == record.Deleted:
		r.Reason = Deleted
	case author.Exists() && slices.Contains(author.actor().Cascaded, ref.CascadeHash()):
		r.Reason = Cascade
	case over != "":
		r.Reason, r.Detail = OverLimit, limitDetails[over]
	}
	return r, nil
}

func (e Entry) describe(r *Resolution, cid string) {
	t := e.table
	reason, detail, _ := strings.Cut(string(e.absence()), detailSeparator)
	r.Reason, r.Deleted = Absence(reason), reason != ""
	if version := e.CID(); version != "" && !e.hidden() {
		r.CID, r.Duplicate = &version, string(version) == cid
		r.Detail = record.JoinViolations(detail, strings.Clone(t.collection.Violations(e.row().values())))
		if t.rules.Ends != nil {
			r.Ends = map[string]string{}
		}
		for _, end := range t.rules.Ends {
			r.Ends[end.Name] = e.Link(end.Path)
		}
	}
}

// absence is "" for an entry that is served.
func (e Entry) absence() Absence {
	switch {
	case e.deleted():
		return Deleted
	case e.hidden():
		return Inactive
	case !e.conforms():
		return InvalidBecause(e.violation())
	case e.table.rules.Absence != nil:
		return e.table.rules.Absence(e)
	}
	return ""
}

// Served returns the record that is served at a URI, if any. The URI may name its author by a verified handle.
func (s *Snapshot) Served(uri string) Entry {
	if e := s.Entry(s.WithDID(uri)); e.Exists() && e.absence() == "" {
		return e
	}
	return Entry{}
}

// WithDID rewrites an AT-URI whose authority is a verified handle. It returns any other text as it is.
func (s *Snapshot) WithDID(uri string) string {
	rest, isURI := strings.CutPrefix(uri, scheme)
	if !isURI || strings.HasPrefix(rest, "did:") {
		return uri
	}
	handle, _, _ := strings.Cut(rest, "/")
	if did, _ := s.Identify(handle); did != "" {
		return scheme + did + rest[len(handle):]
	}
	return uri
}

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
		founders(func(founder Entry) bool { return s.descend(founder, generations, yield) })
	}
}

func (s *Snapshot) descend(e Entry, generations int, yield func(Entry) bool) (more bool) {
	if more = yield(e); !more || generations == 0 {
		return more
	}
	for child := range s.children(e.URI()) {
		if !s.descend(child, generations-1, yield) {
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
				for child := range t.posted(target.in(s.seed.space(string(path))), current) {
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

// perishable has the tombstones and the records that need others, by when they were indexed. A sweep reads no other row.
var perishable = numbered(2)

// horizon is the time before which no replay reaches.
func (s *Snapshot) horizon() int64 { return s.index.now().Add(-record.Retention).UnixMicro() }

// Expired yields the rows that no replay can need any more: old tombstones,
// records long without their targets, and accounts with nothing left.
func (s *Snapshot) Expired(yield func(record.Key) bool) {
	horizon := s.horizon()
	offer := func(e Entry) (more bool) { return !s.recordExpired(e, horizon) || yield(e.Key()) }
	for t := range s.collections {
		unserved := t.rows.Flag(current).Difference(t.rows.Flag(visible).Intersection(t.rows.Flag(t.rules.Served)))
		for at, e := range t.sorted(unserved, table.OldestFirst, nil, perishable) {
			if at > horizon {
				break
			}
			if !offer(e) {
				return
			}
		}
	}
	actors := &s.tables[actorTable]
	for actor := range actors.each(actors.rows.Flag(hidden)) {
		if actor.status().Status != record.Deleted {
			continue
		}
		for e := range s.Authored(actor.doc.Name()) { // some have been offered already
			if !offer(e) {
				return
			}
		}
	}
	for e := range actors.Current {
		if a := e.actor(); s.actorExpired(a, horizon) && !yield(a.Key()) {
			return
		}
	}
}

// IsExpired reports whether Expired would still list a key.
func (s *Snapshot) IsExpired(key record.Key) bool {
	switch e := s.row(key); {
	case !e.Exists():
		return false
	case key.Space == record.Actors:
		return s.actorExpired(e.actor(), s.horizon())
	default:
		return e.Collection() != nil && s.recordExpired(e, s.horizon())
	}
}

func (s *Snapshot) recordExpired(e Entry, horizon int64) bool {
	switch {
	case e.IndexedAt() > horizon:
		return false
	case !e.Visible() && s.actor(e.did()).status().Status == record.Deleted:
		return true
	case e.deleted():
		target := e.Link(e.Collection().Outlasts)
		return !s.Undeleted(target).Exists() && !s.tables[unindexedTable].Contains(target)
	}
	return slices.ContainsFunc(needed(e.Collection(), e), func(uri string) bool {
		target := s.Entry(uri)
		return !target.Exists() || target.deleted() && target.IndexedAt() <= horizon
	})
}

// needed returns the URIs that a record is of no use without.
func needed(c *record.Collection, summary record.Summary) []string {
	if c.Needs == nil {
		return nil
	}
	var uris []string
	for _, path := range c.Needs(summary) {
		if uri := summary.Link(path); uri != "" {
			uris = append(uris, uri)
		}
	}
	return uris
}

// actorExpired is true once all that an account has left is kept for known authors only.
// An operator's decision is kept for good, since an export of any age may be imported.
func (s *Snapshot) actorExpired(a record.Actor, horizon int64) bool {
	if a.Blocked || a.BlockDecided != 0 || len(a.Cascaded) > 0 || a.Since > horizon {
		return false
	}
	if a.Task.Repo != record.Current && a.Status == record.Active && (a.Task.Tried || a.Task.Due > horizon) {
		return false // the listing may yet find records
	}
	// Counting these reads a few small tables, where finding another record would read a page of a large one.
	knownOnly, author := 0, s.seed.hash(string(a.DID))
	for t := range s.collections {
		if t.collection.KnownOnly {
			knownOnly += len(slices.Collect(t.posted(author.in(authors), current)))
		}
	}
	return knownOnly == s.index.usageOf(author).Rows && s.UnindexedOf(a.DID) == nil
}

// Orphaned reports whether a record with these facts lacks something that it needs.
func (s *Snapshot) Orphaned(c *record.Collection, facts record.Facts) bool {
	return slices.ContainsFunc(needed(c, facts), func(uri string) bool { return !s.Undeleted(uri).Exists() })
}

// A record is unindexed while its collection is not in the catalog. It stays in the store for
// the day that the collection is back. All such records share a table that no query reads,
// and it has only their versions: an erasure must reach them, and an import must not undo them.

// IsUnindexed reports whether a row is such a record.
func (c *Catalog) IsUnindexed(key record.Key) bool {
	return key.Space == record.Records && c.Get(record.Ref{URI: key.ID}.Collection()) == nil
}

// Unindexed returns the version of such a record.
func (s *Snapshot) Unindexed(uri string) (r record.Record, found bool) {
	if e := s.tables[unindexedTable].find(uri); e.Exists() {
		return record.Record{Ref: record.Ref{URI: uri}, Rev: e.Rev(), CID: e.CID()}, true
	}
	return r, false
}

// UnindexedOf returns the URIs of an account's unindexed records.
func (s *Snapshot) UnindexedOf(did syntax.DID) (uris []string) {
	t := &s.tables[unindexedTable]
	for e := range t.posted(t.key(authors, string(did)), current) {
		uris = append(uris, strings.Clone(e.doc.Name()))
	}
	return uris
}
