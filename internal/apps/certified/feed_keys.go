package certified

import (
	"iter"
	"strconv"
	"strings"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// keptEvents is how many of an author's events its key holds.
const keptEvents = 100

// feedKeys has a sorted set for each author, of its newest events.
var feedKeys = &index.KeyKind{
	Word: "feed", Type: record.SortedSet, Checked: true,
	Names: (*index.Snapshot).Accounts, Holds: newestEvents, Value: scoreOf, Touched: touchFeeds,
}

func memberOf(kind FeedKind, e index.Entry) string {
	return string(e.AppendURI(append(append(make([]byte, 0, 256), kind...), ' ')))
}

func newestEvents(s *index.Snapshot, did string) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		left := keptEvents
		for at, e := range s.Timeline(index.TimelineQuery{Timeline: BySortAt.timeline, Owners: []string{did}, Sources: feedSources}) {
			kind := feedKind(e)
			if kind == "" {
				continue
			}
			left--
			if !yield(record.Member{Name: memberOf(kind, e), Value: strconv.FormatInt(at, 10)}) || left == 0 {
				return
			}
		}
	}
}

// scoreOf is right only for an author whose key has room for all its events.
func scoreOf(s *index.Snapshot, _, member string) (score string, found bool) {
	kind, uri, _ := strings.Cut(member, " ")
	e := s.Entry(uri)
	if !e.Shown() || !mayBeEvent(e) || string(feedKind(e)) != kind {
		return "", false
	}
	flag := feedSources[e.Collection().NSID]
	return strconv.FormatInt(e.SortAt(), 10), flag == "" || e.Has(flag)
}

// touchFeeds also follows the subjects of awards, which are events only while those are not hidden.
func touchFeeds(c *index.Change, touch index.Touch) {
	touchEvent := func(e index.Entry, cause string) {
		for _, kind := range feedKinds[e.Collection().NSID] {
			if did := e.DID(); c.Rows(did) > keptEvents { // one event may push another out, or let it in
				touch(did, "", cause)
			} else {
				touch(did, memberOf(kind, e), cause)
			}
		}
	}
	for _, changed := range c.Records {
		touchEvent(changed.Entry, changed.Cause)
	}
	for _, did := range c.Accounts {
		if c.Before.Hidden(did) == c.After.Hidden(did) {
			continue
		}
		for given := range c.After.Table(award).Linking(subjectDID, did) {
			touchEvent(given, did)
		}
	}
}
