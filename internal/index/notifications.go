package index

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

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

const (
	// A record that claims to be older than this is news as of when it was
	// streamed, and no news at all if a backfill found it.
	staleAfter = 7 * 24 * time.Hour
	// Only so many of an activity's contributors are notified.
	maxNotified = 100
)

// A Notification stands for the live records that share a reason and a subject.
type Notification struct {
	ID      string
	Reason  Reason
	Subject string // a URI, or ""
	SortAt  int64  // the newest record's
	Count   int
	Latest  *Entry
}

// Cursor is the notification's place in the list.
func (n Notification) Cursor() Cursor { return Cursor{Number: n.SortAt, URI: n.ID} }

// Notifications returns all of an account's notifications for some reasons, newest first.
func (x *Index) Notifications(recipient string, reasons []Reason) []Notification {
	x.mu.RLock()
	defer x.mu.RUnlock()
	type group struct {
		reason  Reason
		subject string
	}
	groups := map[group]Notification{}
	x.eachCause(recipient, func(e *Entry, reason Reason, subject string) {
		at, news := e.notifiedAt()
		if !news || e.DID() == recipient || !slices.Contains(reasons, reason) {
			return
		}
		n := groups[group{reason, subject}]
		if n.Count++; n.Latest == nil || (moment{n.SortAt, n.Latest}).before(moment{at, e}) {
			n.SortAt, n.Latest = at, e
		}
		groups[group{reason, subject}] = n
	})
	list := make([]Notification, 0, len(groups))
	for g, n := range groups {
		id := sha256.Sum256([]byte(recipient + " " + string(g.reason) + " " + g.subject))
		n.ID, n.Reason, n.Subject = hex.EncodeToString(id[:12]), g.reason, g.subject
		list = append(list, n)
	}
	slices.SortFunc(list, func(a, b Notification) int { return b.Cursor().Compare(a.Cursor()) })
	return list
}

func (e *Entry) notifiedAt() (at int64, news bool) {
	if e.createdAt >= e.indexedAt-staleAfter.Microseconds() {
		return min(e.createdAt, e.indexedAt), true
	}
	return e.indexedAt, !e.listed
}

// eachCause visits each record that concerns an account, once.
func (x *Index) eachCause(did string, visit func(e *Entry, reason Reason, subject string)) {
	for e := range x.ofKind[record.LegacyEndorsement].showing(record.Subject, did) {
		visit(e, Endorsed, e.Link(record.About))
	}
	for e := range x.ofKind[record.Follow].showing(record.Subject, did) {
		visit(e, Followed, "")
	}
	awards := x.ofKind[record.Award]
	for e := range awards.showing(record.Subject, did) {
		reason := Awarded
		if x.isEndorsement(e.Link(record.Badge)) {
			reason = Endorsed
		}
		visit(e, reason, e.Link(record.About))
	}
	for e := range x.ofKind[record.Response].showing(record.Subject, did) {
		if award := awards.get(e.Link(record.About)); award != nil && award.Link(record.Subject) == e.DID() {
			visit(e, Answered, award.URI())
		}
	}
	for _, kind := range []record.Kind{record.Evaluation, record.Measurement, record.Attachment} {
		for e := range x.ofKind[kind].showing(record.Subject, did) {
			for uri := range e.linked(record.About) {
				if string(record.Ref{URI: uri}.DID()) == did {
					visit(e, Replied, uri)
					break
				}
			}
		}
	}
	activities := x.ofKind[record.Activity]
	for slot := range x.contributedTo(activities, []string{did}).Intersection(activities.shown).EachSet() {
		if e := activities.slots[slot]; x.notifiesContributor(e, did) {
			visit(e, Contributed, e.URI())
		}
	}
}

// notifiesContributor reports whether one of an activity's contributors is among the first.
func (x *Index) notifiesContributor(activity *Entry, did string) bool {
	if len(activity.links) <= maxNotified {
		return true
	}
	ahead := map[string]bool{}
	for _, link := range activity.links {
		named := link.value
		if info := x.ofKind[record.ContributorInfo].get(named); info != nil {
			named = info.Link(record.Contributor)
		}
		if named == did {
			break
		}
		if strings.HasPrefix(named, "did:") {
			ahead[named] = true
		}
	}
	return len(ahead) < maxNotified
}
