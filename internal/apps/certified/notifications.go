package certified

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"math"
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

// causeOf returns the first cause of a record's collection. A second differs only in its flag and its reason.
func causeOf(e index.Entry) cause {
	return causes[slices.IndexFunc(causes, func(c cause) bool { return e.Is(c.collection) })]
}

// A record that notifies is on a timeline of each recipient, and notifications are made by grouping
// those records as they are read. The records that are about the account itself come to three
// notifications at most, however many they are. They have their own timeline, so that no reader
// of the others has to pass them.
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

// A Notification stands for the served records that share a recipient, a reason and a subject.
type Notification struct {
	group
	ID     string
	SortAt int64 // the newest record's
	Latest index.Entry
	read   bool
}

// A group is what the records of one notification share.
type group struct {
	recipient string
	Reason    Reason
	Subject   string // a URI, or ""
}

func (g group) notification(at int64, latest index.Entry) Notification {
	id := sha256.Sum256([]byte(g.recipient + " " + string(g.Reason) + " " + g.Subject))
	return Notification{group: g, ID: hex.EncodeToString(id[:12]), SortAt: at, Latest: latest}
}

// Cursor is the notification's position in the list.
func (n Notification) Cursor() index.Cursor { return index.Cursor{Number: n.SortAt, URI: n.ID} }

// ofAccount asks for the records of a group that has no subject.
func (g group) ofAccount() index.TimelineQuery {
	return index.TimelineQuery{Timeline: aboutAccount, Owners: []string{g.recipient}, Sources: sourcesOf(g.Reason)}
}

// Notifications yields an account's notifications for some reasons, newest first.
// It reads only as far as it is asked to.
func Notifications(s *index.Snapshot, recipient string, reasons []Reason) iter.Seq[Notification] {
	return func(yield func(Notification) bool) {
		found := accountNotifications(s, recipient, reasons)
		// Those of one time go by their IDs, so each waits until the reading has passed its time.
		yieldAfter := func(at int64) bool {
			slices.SortFunc(found, func(a, b Notification) int { return b.Cursor().Compare(a.Cursor()) })
			for ; len(found) > 0 && found[0].SortAt > at; found = found[1:] {
				if !yield(found[0]) {
					return false
				}
			}
			return true
		}
		seen, last := map[group]bool{}, int64(math.MaxInt64)
		q := index.TimelineQuery{Timeline: aboutRecords, Owners: hypercerts.NamesFor(s, recipient), Sources: sourcesOf(reasons...)}
		for at, e := range s.Timeline(q) {
			if at != last && !yieldAfter(at) {
				return
			}
			last = at
			if g, notifies := groupOf(e, recipient); notifies && !seen[g] {
				seen[g] = true
				found = append(found, g.notification(at, e))
			}
		}
		yieldAfter(math.MinInt64)
	}
}

func accountNotifications(s *index.Snapshot, recipient string, reasons []Reason) (found []Notification) {
	for _, reason := range Reasons {
		if !slices.Contains(reasons, reason) {
			continue
		}
		g := group{recipient, reason, ""}
		for at, e := range s.Timeline(g.ofAccount()) {
			found = append(found, g.notification(at, e))
			break
		}
	}
	return found
}

// sourcesOf returns the records that can give any of some reasons.
func sourcesOf(reasons ...Reason) map[syntax.NSID]index.Flag {
	sources := map[syntax.NSID]index.Flag{}
	for _, c := range causes {
		if !slices.Contains(reasons, c.reason) {
			continue
		}
		if _, either := sources[c.collection]; either {
			sources[c.collection] = ""
		} else {
			sources[c.collection] = c.flag
		}
	}
	return sources
}

// Count counts the notification's records.
func (n Notification) Count() (count int) {
	s := n.Latest.Snapshot()
	switch {
	case n.Subject == "":
		return s.CountTimeline(n.ofAccount())
	case n.Reason == Contributed:
		return 1
	}
	for _, c := range causes {
		if c.reason != n.Reason || c.subject == "" {
			continue
		}
		for e := range s.Table(c.collection).Linking(c.subject, n.Subject) {
			if g, notifies := groupOf(e, n.recipient); notifies && g == n.group && isFor(e, n.recipient) {
				count++
			}
		}
	}
	return count
}

func firstOwnedBy(did string, uris iter.Seq[string]) string {
	for uri := range uris {
		if string(record.Ref{URI: uri}.DID()) == did {
			return uri
		}
	}
	return ""
}
