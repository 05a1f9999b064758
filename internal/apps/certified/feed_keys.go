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

// feedKeys has a sorted set for each author, of its newest events. To read those would take many pages of a large
// index for each new one. So a change reads only its own events and those that it may move past the end of a key.
var feedKeys = &index.KeyKind{
	Word: "feed", Type: record.SortedSet, Checked: true,
	Names: (*index.Snapshot).Accounts, Holds: newestEvents, Finder: findEvents, Edge: edgeEvents, Touched: touchFeeds,
}

// eventsOf yields up to count of an author's events, newest first, after skipping some.
func eventsOf(s *index.Snapshot, did string, skip, count int) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for _, e := range s.Timeline(index.TimelineQuery{Timeline: BySortAt.timeline, Owners: []string{did}, Sources: feedSources, Skip: skip}) {
			count--
			if !yield(e) || count == 0 {
				return
			}
		}
	}
}

func memberOf(kind FeedKind, e index.Entry) string {
	return string(e.AppendURI(append(append(make([]byte, 0, 256), kind...), ' ')))
}

func scoreOf(e index.Entry) string { return strconv.FormatInt(e.SortAt(), 10) }

func newestEvents(s *index.Snapshot, did string) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		for e := range eventsOf(s, did, 0, keptEvents) {
			if !yield(record.Member{Name: memberOf(feedKind(e), e), Value: scoreOf(e)}) {
				return
			}
		}
	}
}

func findEvents(s *index.Snapshot, did string) index.Find {
	var newestLeftOut index.Entry
	if s.MayHaveOver(did, keptEvents) {
		for e := range eventsOf(s, did, keptEvents, 1) {
			newestLeftOut = e
		}
	}
	return func(member string) (score string, found bool) {
		kind, uri, _ := strings.Cut(member, " ")
		e := s.Entry(uri)
		if !isEvent(e) || string(feedKind(e)) != kind || e.DID() != did || newestLeftOut.Exists() && index.ByAge(e, newestLeftOut) <= 0 {
			return "", false
		}
		return scoreOf(e), true
	}
}

func isEvent(e index.Entry) bool {
	if !e.Visible() {
		return false
	}
	flag, listed := feedSources[e.Collection().NSID]
	return listed && mayBeEvent(e) && (flag == "" || e.Has(flag))
}

// edgeEvents relies on each change moving another event by one place at most.
func edgeEvents(s *index.Snapshot, did string, changes int) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !s.MayHaveOver(did, keptEvents) {
			return
		}
		skip := max(keptEvents-changes, 0)
		for e := range eventsOf(s, did, skip, keptEvents+changes-skip) {
			if !yield(memberOf(feedKind(e), e)) {
				return
			}
		}
	}
}

func touchFeeds(c *index.Delta, touch index.Touch) {
	for _, changed := range c.Records {
		for _, kind := range feedKinds[changed.Collection().NSID] {
			touch(changed.DID(), memberOf(kind, changed.Entry), changed.Cause)
		}
	}
}
