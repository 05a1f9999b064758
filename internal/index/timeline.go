package index

import (
	"iter"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Timeline lists records by time for each of many owners, such as their authors.
type Timeline struct {
	Name string
	// Of has the collections whose records it lists.
	Of []syntax.NSID
	// Post puts a sound record on any owners' timelines, at one time. It is called
	// on writing, and may look at the record alone: not at its flags or its snapshot.
	Post func(e Entry, on func(owner string, at int64))
}

// A TimelineQuery asks for the shown records on some owners' timelines.
type TimelineQuery struct {
	*Timeline
	Owners []string
	// Sources has the collections to read, each with the flag that its records need, or "".
	Sources map[syntax.NSID]Flag
	After   *Cursor
	// Skip passes over so many records of one owner, and reads none of them.
	Skip int
}

// Timeline yields records with their times, newest first. It reads only as far as it is asked to.
func (s *Snapshot) Timeline(q TimelineQuery) iter.Seq2[int64, Entry] {
	return func(yield func(int64, Entry) bool) {
		s.openTimeline(q).from(q.Skip, func(at int64, e Entry) bool { return s.allows(1) && yield(at, e) })
	}
}

// CountTimeline counts the records on one owner's timeline, and reads none of them.
func (s *Snapshot) CountTimeline(q TimelineQuery) int {
	count := s.openTimeline(q).count()
	s.allows(count / slotsPerRow)
	return count
}

func (s *Snapshot) openTimeline(q TimelineQuery) *lanes {
	lanes, after := newLanes(newestFirst), q.After.moment()
	owners := s.seed.keys(s.seed.space(q.Name), q.Owners)
	for nsid, flag := range q.Sources {
		t := s.Table(nsid)
		if len(t.parts) == 0 {
			continue
		}
		from := &source{table: t, among: t.flag(shown)}
		if flag != "" {
			from.also = t.flag(flag)
		}
		lanes.open(from, after, owners...)
	}
	return lanes
}
