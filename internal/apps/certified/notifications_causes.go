package certified

import (
	"iter"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// A Reason says why an account is notified.
type Reason string

// The reasons, with what groups their records into one notification.
const (
	Endorsed    Reason = "endorsement"          // the endorsed record, if any
	Contributed Reason = "activity-contributor" // the activity
	Followed    Reason = "follow"               // nothing: one row
	Awarded     Reason = "badge-award"          // the awarded record, if any
	Answered    Reason = "badge-response"       // the award
	Replied     Reason = "reply"                // the record that they are about
)

// Reasons lists every reason.
var Reasons = []Reason{Endorsed, Contributed, Followed, Awarded, Answered, Replied}

// A cause is a kind of record that notifies.
type cause struct {
	collection syntax.NSID
	flag       index.Flag // that it needs, if any
	reason     Reason
	recipients []record.Path
	subject    record.Path
}

var (
	owner   = []record.Path{record.Owner}
	awardee = []record.Path{subjectDID, record.Owner}

	causes = []cause{
		{legacy, "", Endorsed, []record.Path{subjectDID}, legacyURI},
		{follow, "", Followed, []record.Path{followed}, ""},
		{award, ofEndorsement, Endorsed, awardee, subjectURI},
		{award, ofOtherBadge, Awarded, awardee, subjectURI},
		{response, "", Answered, owner, answered},
		{hypercerts.Attachment, "", Replied, owner, hypercerts.About[hypercerts.Attachment]},
		{hypercerts.Evaluation, "", Replied, owner, hypercerts.About[hypercerts.Evaluation]},
		{hypercerts.Measurement, "", Replied, owner, hypercerts.About[hypercerts.Measurement]},
		{hypercerts.Activity, "", Contributed, nil, ""},
	}
)

// causeOf returns the first cause of a record's collection, which is all that its flags leave alone.
func causeOf(e index.Entry) cause {
	return causes[slices.IndexFunc(causes, func(c cause) bool { return e.Is(c.collection) })]
}

// The records that are about an account come to three notifications at most. They
// have their own timeline, so that no reader of the others has to pass them.
var (
	aboutAccount = &index.Timeline{Name: "about an account", Of: []syntax.NSID{legacy, follow, award}, Post: notify(false)}
	aboutRecords = &index.Timeline{Name: "about its records", Post: notify(true), Of: []syntax.NSID{
		legacy, award, response, hypercerts.Attachment, hypercerts.Evaluation, hypercerts.Measurement, hypercerts.Activity,
	}}
)

func notify(withSubject bool) func(index.Entry, func(string, int64)) {
	return func(e index.Entry, on func(owner string, at int64)) {
		if c := causeOf(e); withSubject == (c.reason == Contributed || e.Link(c.subject) != "") {
			eachRecipient(e, on)
		}
	}
}

// A record that claims to be older than staleAfter is news as of when it was
// streamed, and no news at all if a backfill found it.
const staleAfter = 7 * 24 * time.Hour

func notifiedAt(e index.Entry) (at int64, news bool) {
	if e.Dated() && e.CreatedAt() >= e.IndexedAt()-staleAfter.Microseconds() {
		return min(e.CreatedAt(), e.IndexedAt()), true
	}
	return e.IndexedAt(), !e.Backfilled()
}

// eachRecipient visits those for whom a record is news. An activity may name them by a record.
func eachRecipient(e index.Entry, visit func(recipient string, at int64)) {
	at, news := notifiedAt(e)
	if !news {
		return
	}
	author, paths := e.DID(), causeOf(e).recipients
	if paths == nil {
		paths = hypercerts.ContributorPaths(e)
	}
	for _, path := range paths {
		for recipient := range e.Links(path) {
			if recipient != author {
				visit(recipient, at)
			}
		}
	}
}

func isFor(e index.Entry, did string) (is bool) {
	eachRecipient(e, func(recipient string, _ int64) { is = is || recipient == did })
	return is
}

// groupOf joins a record that is about one of a recipient's, and reports whether it notifies.
func groupOf(e index.Entry, recipient string) (g group, notifies bool) {
	c := causeOf(e)
	g = group{recipient, c.reason, e.Link(c.subject)}
	switch {
	case e.Has(ofOtherBadge):
		g.Reason = Awarded
	case c.reason == Replied:
		g.Subject = firstOwnedBy(recipient, e.Links(c.subject))
	case c.reason == Answered:
		given := e.Snapshot().Table(award).Get(g.Subject)
		return g, given.Exists() && subjectOf(given) == e.DID()
	case c.reason == Contributed:
		g.Subject = e.URI()
		return g, e.DID() != recipient && hypercerts.Leads(e, recipient)
	}
	return g, true
}

func firstOwnedBy(did string, uris iter.Seq[string]) string {
	for uri := range uris {
		if string(record.Ref{URI: uri}.DID()) == did {
			return uri
		}
	}
	return ""
}
