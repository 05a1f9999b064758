package ingest

import (
	"cmp"
	"log/slog"
	"slices"

	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// The causes for which the planner skips or hides a record.
const (
	invalidRecord skip.Cause = "invalid_record"
	notIndexed    skip.Cause = "collection_not_indexed"
	blockedAuthor skip.Cause = "blocked_author"
)

// A version is a record's row as the plan sees it.
type version struct {
	record.Record
	facts   record.Facts
	subject string // see record.Traits.Subject
	lasting string // the target of record.Traits.Outlasts
	parents []string
	size    int
	// entry is set for one that was stored before this plan, whose Body and facts are empty.
	entry index.Entry
}

func (p *plan) newVersion(r record.Record, facts record.Facts) *version {
	v := &version{Record: r, facts: facts, size: len(r.Body)}
	if collection := p.index.Catalog.Get(r.Collection()); collection != nil {
		v.subject, v.lasting = facts.Link(record.Subject), facts.Link(collection.Outlasts)
		v.parents = p.index.Catalog.Parents(collection, &v.facts)
	}
	return v
}

// withBody is newVersion for a body that is not the one that came: none, or a tombstone's lasting link.
func (p *plan) withBody(r record.Record, body string) *version {
	r.Body = body
	return p.newVersion(r, p.index.Prepare(r).Facts)
}

// body may be a view.
func (v *version) body() string {
	if v.entry.Exists() {
		return v.entry.Body()
	}
	return v.Body
}

func (v *version) live() bool { return v != nil && !v.Deleted() }

// current returns the row at a URI after the changes so far, or nil.
func (p *plan) current(uri string) *version {
	if v, changed := p.records[uri]; changed {
		return v
	}
	if e := p.snapshot.Entry(uri); e.Exists() {
		return &version{
			Record: e.Header(), subject: e.Link(record.Subject), lasting: e.Link(e.Collection().Outlasts),
			parents: p.index.Catalog.Parents(e.Collection(), e), size: e.Size(), entry: e,
		}
	}
	if p.index.Catalog.IsUnindexed(record.Key{Space: record.Records, ID: uri}) {
		if r, found := p.snapshot.Unindexed(uri); found {
			return &version{Record: r}
		}
	}
	return nil
}

func (p *plan) write(w record.Write, facts record.Facts, isNew bool) {
	collection := p.index.Catalog.Get(w.Collection())
	if collection == nil {
		p.skip(notIndexed, w.URI)
		return
	}
	a := p.account(w.DID())
	if collection.KnownOnly && !a.known {
		return
	}
	old := p.current(w.URI)
	if w.Backfilled && w.CID == "" && !old.live() && (old == nil || w.Overrules == "") {
		return // a repo lacks what we lack too
	}
	if a.Blocked {
		p.skip(blockedAuthor, w.URI)
		return
	}
	if !a.known {
		p.introduce(a, w.Backfilled) // first, since it may turn out to have been deleted
	}
	c := conflict{Write: w, author: a, old: old, single: collection.Single, isNew: isNew && !w.Backfilled}
	verdict := c.decide(p.now)
	if verdict.ask {
		p.recheck(a, readInFull)
	} else if verdict.apply && !w.Backfilled && a.Status != record.Active {
		p.recheck(a, readRepo) // its reactivation may have been missed
	}
	removes := old.live() && w.CID == ""
	if limit := p.limitOn(a, old, len(w.Body), facts.Link(record.Subject)); verdict.apply && limit != "" && !removes {
		p.refuse(a, w, old, limit)
		return
	}
	p.sawOurs = !w.Backfilled && p.affords(a, forCommits)
	if verdict.apply && w.Rev < c.revToBeat() && (old != nil || !w.Backfilled) {
		a.Rewind = a.Rewind.To(w.Rev, c.revToBeat())
	}
	if collection.Outlasts != "" && p.outlast(a, w, old, verdict.apply, facts.Link(collection.Outlasts)) {
		return
	}
	if verdict.apply {
		p.replace(a, old, p.version(w, old, facts))
	}
}

func (p *plan) version(w record.Write, old *version, facts record.Facts) *version {
	r := record.Record{Ref: w.Ref, Rev: w.Rev, CID: w.CID, IndexedAt: p.now, Backfilled: w.Backfilled, Body: w.Body}
	switch {
	case r.Deleted():
	case old.live() && old.CID == r.CID && !w.Repairs: // the same content, known to hold at a later rev
		r.SortAt, r.IndexedAt, r.Backfilled = old.SortAt, old.IndexedAt, old.Backfilled
	default:
		r.SortAt = min(cmp.Or(facts.CreatedAt, p.now), p.now+record.ClockSkew.Microseconds())
		if facts.Violation != nil {
			p.skip(invalidRecord, r.URI, slog.Any("error", facts.Violation))
		}
	}
	if r.Body != "" && r.URI == p.batch.bodiless { // without its body it is hidden, and still replaces the old version
		p.skip(tooLargeToStore, r.URI)
		return p.withBody(r, "")
	}
	return p.newVersion(r, facts)
}

// put puts next in the place of old, and announces nothing. Either may be nil.
func (p *plan) put(a *account, old, next *version) {
	uri := cmp.Or(old, next).URI
	if _, changed := p.records[uri]; !changed {
		p.order = append(p.order, uri)
	}
	p.records[uri] = next
	p.count(a, old, -1)
	p.count(a, next, +1)
	if next != nil && next.subject != "" && (old == nil || old.subject != next.subject) {
		a.bill.promised += 2
	}
}

// drop leaves no tombstone, and withholds the body.
func (p *plan) drop(a *account, old *version, cause record.Cause) {
	p.put(a, old, nil)
	if old.live() {
		p.announceGone(old, cause)
	}
}

// replace applies an author's write. old may be nil.
func (p *plan) replace(a *account, old, next *version) {
	p.put(a, old, next)
	a.bill.cost.Bytes += trafficOf(next.URI, cmp.Or(next.subject, cmp.Or(old, next).subject), next.size)
	if len(a.Cascaded) > 0 {
		a.uncascade(next.Ref)
	}
	switch {
	case next.live() && !old.live():
		p.announce(record.Create, next)
	case next.live() && (next.CID != old.CID || next.IndexedAt != old.IndexedAt && next.Body != old.body()):
		p.announce(record.Update, next).Moved = !slices.Equal(old.parents, next.parents)
	case old.live() && !next.live():
		event := p.announce(record.Delete, old)
		event.Rev, event.Cause = next.Rev, record.AuthorDeleted
		event.Removed = p.index.Catalog.Redact(old.Ref, old.body())
		p.weight, p.grown = p.weight+len(event.Removed), p.grown+len(event.Removed)
		a.bill.cost.Bytes += 6 * len(event.Removed) // it is escaped, and read back twice
	}
}

func (p *plan) count(a *account, v *version, sign int) {
	if v == nil {
		return
	}
	p.rows += int64(sign)
	a.usage.Rows += sign
	a.usage.Bytes += sign * v.size
	p.grown += sign * (v.size + changeBytes)
}

func (p *plan) announce(op record.Op, v *version) *record.Event {
	p.grown += changeBytes
	p.events = append(p.events, record.Event{Op: op, Ref: v.Ref, Rev: v.Rev, CID: v.CID, Subject: v.subject})
	return &p.events[len(p.events)-1]
}

// announceGone announces a delete that is not the author's. Only a cleanup may tell the subject.
func (p *plan) announceGone(v *version, cause record.Cause) *record.Event {
	event := p.announce(record.Delete, v)
	event.Cause = cause
	if cause != record.CleanedUp {
		event.Subject = ""
	}
	return event
}

// outlast keeps a record's lasting link in its tombstone. target is w's own. It
// reports whether it has dealt with w.
func (p *plan) outlast(a *account, w record.Write, old *version, wins bool, target string) bool {
	switch {
	case old == nil:
		return false
	case w.CID == "" && wins:
		p.replace(a, old, p.withBody(record.Record{Ref: w.Ref, Rev: w.Rev, IndexedAt: p.now}, old.lasting))
		return true
	case old.Deleted() && old.lasting == "" && target != "" && !wins && p.limitOn(a, old, len(target), "") == "":
		p.replace(a, old, p.withBody(old.Record, target)) // the delete overtook it
		return true
	}
	return false
}
