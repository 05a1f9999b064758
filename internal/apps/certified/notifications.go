package certified

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"slices"
	"time"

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

// A record that claims to be older than staleAfter is news as of when it was
// streamed, and no news at all if a backfill found it.
const staleAfter = 7 * 24 * time.Hour

// A Notification stands for the live records that share a reason and a subject.
type Notification struct {
	ID      string
	Reason  Reason
	Subject string // a URI, or ""
	SortAt  int64  // the newest record's
	Count   int
	Latest  *index.Entry
}

// Cursor is the notification's place in the list.
func (n Notification) Cursor() index.Cursor { return index.Cursor{Number: n.SortAt, URI: n.ID} }

// Notifications returns all of an account's notifications for some reasons, newest first.
func Notifications(x *index.Index, recipient string, reasons []Reason) []Notification {
	s := x.Snapshot()
	defer s.Release()
	type group struct {
		reason  Reason
		subject string
	}
	groups := map[group]Notification{}
	eachCause(s, recipient, func(e *index.Entry, reason Reason, subject string) {
		at, news := notifiedAt(e)
		if !news || e.DID() == recipient || !slices.Contains(reasons, reason) {
			return
		}
		n := groups[group{reason, subject}]
		n.Count++
		if n.Latest == nil || cmp.Or(cmp.Compare(at, n.SortAt), index.ByURI(e, n.Latest)) > 0 {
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

func notifiedAt(e *index.Entry) (at int64, news bool) {
	if e.Dated() && e.CreatedAt() >= e.IndexedAt()-staleAfter.Microseconds() {
		return min(e.CreatedAt(), e.IndexedAt()), true
	}
	return e.IndexedAt(), !e.Listed()
}

// eachCause visits each record that concerns an account, once.
func eachCause(s index.Snapshot, did string, visit func(e *index.Entry, reason Reason, subject string)) {
	for e := range s.Table(legacy).Linking(subjectDID, did) {
		visit(e, Endorsed, e.Link(legacyURI))
	}
	for e := range s.Table(follow).Linking(followed, did) {
		visit(e, Followed, "")
	}
	b := badgesAt(s)
	for _, path := range []record.Path{subjectDID, record.Owner} {
		for e := range b.awards.Linking(path, did) {
			reason := Awarded
			if b.endorsement(e) != nil {
				reason = Endorsed
			}
			visit(e, reason, e.Link(subjectURI))
		}
	}
	for e := range b.responses.Linking(record.Owner, did) {
		if given := b.awards.Get(e.Link(answered)); given != nil && subjectOf(given) == e.DID() {
			visit(e, Answered, given.URI())
		}
	}
	for nsid, path := range hypercerts.About {
		for e := range s.Table(nsid).Linking(record.Owner, did) {
			visit(e, Replied, firstOwnedBy(did, e.Links(path)))
		}
	}
	visited := map[*index.Entry]bool{}
	for e := range hypercerts.ContributedTo(s, []string{did}) {
		if !visited[e] && hypercerts.Leads(s, e, did) {
			visit(e, Contributed, e.URI())
		}
		visited[e] = true
	}
}

func firstOwnedBy(did string, uris iter.Seq[string]) string {
	for uri := range uris {
		if string(record.Ref{URI: uri}.DID()) == did {
			return uri
		}
	}
	return ""
}
