package certified

import (
	"iter"
	"strconv"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// keptEvents is how many of an author's events its key holds.
const keptEvents = 100

// feedKeys has a sorted set for each author, of its newest events.
var feedKeys = &index.KeyKind{Word: "feed", Type: record.SortedSet, Names: (*index.Snapshot).Accounts, Holds: newestEvents, Touched: touchFeeds}

func newestEvents(s *index.Snapshot, did string) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		events, _ := Feed(s, FeedQuery{Authors: []string{did}, Order: BySortAt, First: keptEvents})
		for _, event := range events {
			if !yield(record.Member{Name: string(event.Kind) + " " + event.Entry.URI(), Value: strconv.FormatInt(event.Entry.SortAt(), 10)}) {
				return
			}
		}
	}
}

// touchFeeds need not look for the other half of a fold, which has the same author.
func touchFeeds(c *index.Change, touch index.Touch) {
	for _, changed := range c.Records {
		if feedKinds[changed.Collection().NSID] != nil {
			touch(changed.DID(), "", changed.Cause)
		}
	}
	for _, did := range c.Accounts {
		if c.Before.Hidden(did) == c.After.Hidden(did) {
			continue
		}
		for given := range c.After.Table(award).Linking(subjectDID, did) {
			touch(given.DID(), "", did)
		}
	}
}
