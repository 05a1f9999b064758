package certified

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"math"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/apps/hypercerts"
	"endorsed/internal/index"
)

// A Notification stands for the live records that share a reason and a subject.
type Notification struct {
	group
	ID     string
	SortAt int64 // the newest record's
	Latest index.Entry
}

// A group is what the records of one notification share.
type group struct {
	recipient string
	Reason    Reason
	Subject   string // a URI, or ""
}

func (g group) notification(at int64, latest index.Entry) Notification {
	id := sha256.Sum256([]byte(g.recipient + " " + string(g.Reason) + " " + g.Subject))
	return Notification{g, hex.EncodeToString(id[:12]), at, latest}
}

// Cursor is the notification's place in the list.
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
