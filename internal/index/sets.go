package index

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
)

// SetsOf returns the sorted sets that an account has records for, visible or not.
func (s *Snapshot) SetsOf(did syntax.DID) (sets []string) {
	t := &s.tables[memberTable]
	for _, e := range t.rising(held, nil, t.key(authors, string(did))) {
		_, set := e.member()
		sets = append(sets, strings.Clone(set))
	}
	return sets
}

// Memberships counts the sets that an account is in, and lists up to limit after one.
func (s *Snapshot) Memberships(did syntax.DID, after string, limit int) (count int, sets []string, more bool) {
	t, key := &s.tables[memberTable], s.seed.hash(string(did)).in(authors)
	visible := t.all()
	defer release(visible)
	count = t.count(key, visible)
	for _, e := range t.rising(shown, t.momentOf(0, memberID(string(did), after)), key) {
		if len(sets) == limit || !s.allows(1) {
			return count, sets, true
		}
		_, set := e.member()
		sets = append(sets, strings.Clone(set))
	}
	return count, sets, false
}

// Support counts an account's live records that put it in a set, whether or not the account is visible.
func (s *Snapshot) Support(set string, did syntax.DID) int {
	return int(s.tables[memberTable].find(memberID(string(did), set)).number())
}

// A Tally is the members of one set, or of several taken as one.
type Tally struct {
	Count int
	// Among counts those who are in the circle.
	Among int
	// Members is a page of DIDs, in order. More says that others follow.
	Members []string
	More    bool
}

// A Circle is some accounts, made ready to be counted in any number of sets. It is safe for concurrent use.
type Circle struct {
	snapshot *Snapshot
	members  *bitset.BitSet // nil for no accounts
}

// Circle reads the memberships of some accounts.
func (s *Snapshot) Circle(dids []string) Circle {
	c := Circle{snapshot: s}
	if t := &s.tables[memberTable]; len(dids) > 0 && s.allows(len(dids)) {
		c.members = t.writtenBy(dids)
		c.members.InPlaceIntersection(t.flag(shown))
	}
	return c
}

// Count is the SetSize of the current snapshot.
func (x *Index) Count(set string) int {
	s := x.acquire()
	defer s.Release()
	return s.SetSize(set)
}

// SetSize returns the number of a set's members.
func (s *Snapshot) SetSize(set string) int {
	s.allows(1)
	return int(s.tables[tallyTable].find(set).number())
}

// Tally counts the members of any of sets, and lists up to limit after a DID.
func (c Circle) Tally(sets []string, after syntax.DID, limit int) Tally {
	sets = slices.Clone(sets)
	slices.SortFunc(sets, func(a, b string) int { return c.snapshot.SetSize(b) - c.snapshot.SetSize(a) })
	t := &c.snapshot.tables[memberTable]
	keys := make([]segment.Key, len(sets))
	for i, set := range sets {
		keys[i] = t.key(subjects, set)
	}
	tally := Tally{Count: c.snapshot.SetSize(sets[0]), Members: []string{}}
	if c.members != nil {
		tally.Among = t.count(keys[0], c.members)
		c.snapshot.allows(tally.Count / slotsPerRow)
	}
	// Only the smaller sets are read, for those who are not in the largest.
	for did, e := range c.distinct(keys[1:], nil) {
		if !t.find(memberID(did, sets[0])).Exists() {
			tally.Count++
			if c.members != nil && c.members.Test(uint(e.slot)) {
				tally.Among++
			}
		}
	}
	if limit == 0 {
		tally.More = tally.Count > 0
		return tally
	}
	for did := range c.distinct(keys, t.momentOf(0, string(after)+"!")) { // past the space that follows it
		tally.More = len(tally.Members) == limit
		if tally.More {
			break
		}
		tally.Members = append(tally.Members, strings.Clone(did))
	}
	return tally
}

// distinct yields each visible account that is in any of some sets, with one of its memberships.
func (c Circle) distinct(keys []segment.Key, after *moment) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		last := ""
		for _, e := range c.snapshot.tables[memberTable].rising(shown, after, keys...) {
			did, _ := e.member()
			if !c.snapshot.allows(1) || did != last && !yield(did, e) {
				return
			}
			last = did
		}
	}
}

// Members returns what a public set must hold, in order.
func (x *Index) Members(set string) []string {
	s := x.acquire()
	defer s.Release()
	return s.Circle(nil).Tally([]string{set}, "", math.MaxInt).Members
}

// A Ranked is a set with its number of members.
type Ranked struct {
	Subject string `json:"subject"`
	Count   int    `json:"count"`
}

// Subjects yields the name of each set that has members.
func (x *Index) Subjects(yield func(string) bool) {
	s := x.acquire()
	defer s.Release()
	for set := range s.SetsBelow(Ranked{}) {
		if !yield(set.Subject) {
			return
		}
	}
}

// SetsBelow yields the sets that have members, the largest first; ties go by name.
// It begins after a place in that order, unless that is zero.
func (s *Snapshot) SetsBelow(place Ranked) iter.Seq[Ranked] { return s.setsBelow(place, bySize) }

// SetsOfNames is SetsBelow for all the sets whose subjects are not DIDs.
func (s *Snapshot) SetsOfNames() iter.Seq[Ranked] { return s.setsBelow(Ranked{}, namesBySize) }

func (s *Snapshot) setsBelow(place Ranked, lane segment.Key) iter.Seq[Ranked] {
	return func(yield func(Ranked) bool) {
		t := &s.tables[tallyTable]
		var after *moment
		if place != (Ranked{}) {
			after = t.momentOf(-int64(place.Count), place.Subject)
		}
		for _, e := range t.rising(held, after, lane) {
			if !s.allows(1) || !yield(Ranked{strings.Clone(e.doc.Name()), int(e.number())}) {
				return
			}
		}
	}
}
