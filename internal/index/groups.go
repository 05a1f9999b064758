package index

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// What follows reads each record of a selection, and remembers the values that it meets. It keeps
// their digests and not their texts, and is charged for each one that is new, so the meter bounds its memory
// too. The digests have a secret seed: among a million, two collide once in 10^7 queries.

var digestSeed = maphash.MakeSeed()

func digest(text string) uint64 { return maphash.String(digestSeed, text) }

// combine makes a digest of two, in their order.
func combine(first, second uint64) uint64 {
	return maphash.Comparable(digestSeed, [...]uint64{first, second})
}

// isNew adds a digest to a set.
func isNew(seen map[uint64]struct{}, digest uint64) bool {
	before := len(seen)
	seen[digest] = struct{}{}
	return len(seen) > before
}

// A value is a leaf's, and the same in all of its spellings. An integer is ordered by its number, and a time has no more than that.
type value struct {
	isTime bool
	number int64
	text   string
}

func valueOf(leaf lexicon.Leaf) (v value) {
	if number := numberOf(leaf.Type); number != nil {
		v.number, _ = number.parse(leaf.Text)
	}
	v.isTime = isTime(leaf.Type)
	if !v.isTime {
		v.text = normalize.URL(leaf.Text)
	}
	return v
}

func (v value) digest() uint64 {
	if v.isTime {
		return maphash.Comparable(digestSeed, v.number)
	}
	return digest(v.text)
}

func (v value) String() string {
	if v.isTime {
		return normalize.Timestamp(v.number)
	}
	return v.text
}

// A spot is a record among some subsets.
type spot struct{ set, bit uint32 }

func (at spot) in(sets []subset) Entry { return sets[at.set].entryAt(uint(at.bit)) }

// keepLatest applies LatestBy. The records that lack a value agree on it.
func (p *plan) keepLatest(sets []subset) {
	newest := map[uint64]spot{}
	var key uint64
	add := func(leaf lexicon.Leaf) { key = combine(key, valueOf(leaf).digest()) }
	for i, set := range sets {
		p.afford(set.count() * (len(p.query.LatestBy) - 1))
		p.scan(set, func(bit uint, e Entry) {
			key = 0
			for _, read := range set.run.latestBy {
				read(e, add)
				key++
			}
			other, seen := newest[key]
			if !seen && p.afford(keyRows) || seen && isNewer(set, bit, sets[other.set], uint(other.bit)) {
				newest[key] = spot{uint32(i), uint32(bit)}
			}
		})
		set.bits.ClearAll()
	}
	for _, at := range newest {
		sets[at.set].bits.Set(uint(at.bit))
	}
}

func isNewer(set subset, bit uint, otherSet subset, other uint) bool {
	if order := cmp.Compare(set.sortAt(bit), otherSet.sortAt(other)); order != 0 {
		return order > 0
	}
	return ByURI(set.entryAt(bit), otherSet.entryAt(other)) > 0
}

// CountAuthors counts the accounts that wrote the records.
func (s *Selection) CountAuthors() (int, error) {
	seen := map[uint64]struct{}{}
	for _, set := range s.matches() {
		s.plan.afford(set.count() * (authorRows - 1))
		s.plan.scan(set, func(_ uint, e Entry) { seen[digest(e.did())] = struct{}{} })
	}
	return len(seen), s.plan.failure()
}

// A Grouping asks for the largest groups of a selection.
type Grouping struct {
	// By is a path or Author. A record is in one group for each distinct value that it has there.
	By    string
	First int
	// ByAuthors makes a group's size the number of its authors, and not of its records.
	ByAuthors bool
	// Interval, if set, puts the times within one together. The earliest then come first, whatever their size.
	Interval Interval
}

// An Interval is a span of the calendar in UTC, named as in GraphQL.
type Interval string

// The intervals. A week begins on Monday.
const (
	Hour  Interval = "HOUR"
	Day   Interval = "DAY"
	Week  Interval = "WEEK"
	Month Interval = "MONTH"
)

func (i Interval) start(micros int64) int64 {
	const day = 24 * time.Hour
	at := time.UnixMicro(micros).UTC()
	switch i {
	case Hour:
		at = at.Truncate(time.Hour)
	case Day:
		at = at.Truncate(day)
	case Week:
		at = at.Truncate(7 * day) // Go's time begins on a Monday
	case Month:
		at = at.Truncate(day).Add(-time.Duration(at.Day()-1) * day)
	}
	return at.UnixMicro()
}

// A Group is the records that have one value. It lasts as long as its selection.
type Group struct {
	Value string
	Count int
	of    *grouper
	tally tally
}

// CountAuthors counts the accounts that wrote the group's records.
func (g Group) CountAuthors() (int, error) {
	return int(g.of.countAuthors(g.tally)), g.of.plan.failure()
}

// A grouper counts in one pass. Afterwards it reads the values, and the authors, of just those groups that may be among the first.
type grouper struct {
	by      Grouping
	plan    *plan
	sets    []subset
	readers []reader // for each set

	numbers map[uint64]int32 // of the tallies, by their values' digests
	tallies []tally
	members []member
	authors map[uint64]struct{} // room to work in
}

// A tally is a group without its value. Its records are a chain of members, from the last back to the first.
type tally struct{ count, size, first, last int32 }

type member struct {
	spot     spot
	previous int32
}

// Groups returns the first groups. Those of one size go by their values.
func (s *Selection) Groups(by Grouping) ([]Group, error) {
	// The path is followed through each lexicon even if the selection is empty, and one query may have thousands of those.
	s.plan.afford(len(s.plan.collections) * min(len(by.By), lexicon.MaxPath))
	leaves, err := leavesIn(s.plan.collections, by.By)
	if err != nil {
		return nil, fmt.Errorf("by: %w", err)
	}
	if by.Interval != "" && !slices.ContainsFunc(leaves, func(leaf lexicon.Leaf) bool { return isTime(leaf.Type) }) {
		return nil, fmt.Errorf("interval: %w", errLacks(s.plan.collections, "datetime", by.By))
	}
	g := grouper{by: by, plan: s.plan, sets: s.matches(), numbers: map[uint64]int32{}, authors: map[uint64]struct{}{}}
	for _, set := range g.sets {
		g.readers = append(g.readers, set.table.readerAt(by.By))
	}
	g.count()
	return g.first(g.measure()), s.plan.failure()
}

// values makes a reader's visit of one that takes the groups' values.
func (g *grouper) values(visit func(value)) func(lexicon.Leaf) {
	return func(leaf lexicon.Leaf) {
		switch v := valueOf(leaf); {
		case g.by.Interval == "":
			visit(v)
		case v.isTime:
			v.number = g.by.Interval.start(v.number)
			visit(v)
		}
	}
}

// count puts each record in the group of each distinct value that it has.
func (g *grouper) count() {
	var at spot
	values := 0 // of that record
	add := g.values(func(v value) {
		if values++; values > 1 && !g.plan.afford(1) {
			return
		}
		key, next := v.digest(), int32(len(g.members))
		i, seen := g.numbers[key]
		if !seen {
			g.plan.afford(keyRows)
			i = int32(len(g.tallies))
			g.numbers[key], g.tallies = i, append(g.tallies, tally{first: next})
		}
		if t := &g.tallies[i]; !seen || g.members[t.last].spot != at {
			g.members = append(g.members, member{at, t.last})
			t.count, t.last = t.count+1, next
		}
	})
	for i, set := range g.sets {
		g.plan.scan(set, func(bit uint, e Entry) {
			if g.members == nil { // by now they are charged for
				g.members = make([]member, 0, set.count())
			}
			at, values = spot{uint32(i), uint32(bit)}, 0
			g.readers[i](e, add)
		})
	}
}

func (g *grouper) countAuthors(t tally) int32 {
	if t.count == 1 || g.by.By == Author || !g.plan.afford(authorRows*int(t.count)) {
		return 1
	}
	if len(g.authors) > 8*int(t.count) { // which would be slow to clear
		g.authors = map[uint64]struct{}{}
	}
	clear(g.authors)
	for at, left := t.last, t.count; left > 0; at, left = g.members[at].previous, left-1 {
		g.authors[digest(g.members[at].spot.in(g.sets).did())] = struct{}{}
	}
	return int32(len(g.authors))
}

// measure returns the size that a group needs to be among the first. It gives a size to those that may
// reach it: a group has no more authors than records, so few need their authors counted.
func (g *grouper) measure() (least int32) {
	if g.by.Interval != "" {
		return 0
	}
	largest := top[int32]{most: g.by.First, compare: func(a, b int32) int { return cmp.Compare(b, a) }}
	for i := range g.tallies {
		t := &g.tallies[i]
		if t.count < least {
			continue
		}
		t.size = t.count
		if g.by.ByAuthors {
			t.size = g.countAuthors(*t)
		}
		if largest.takes(t.size) {
			largest.add(t.size)
		}
		if len(largest.items) == g.by.First {
			least = largest.items[g.by.First-1]
		}
	}
	return least
}

// first reads the value of each group of at least a size from its first record, and each record once.
func (g *grouper) first(least int32) []Group {
	type named struct {
		tally tally
		value value
	}
	best := top[named]{most: g.by.First, compare: func(a, b named) int {
		return cmp.Or(cmp.Compare(b.tally.size, a.tally.size), cmp.Compare(a.value.number, b.value.number), strings.Compare(a.value.text, b.value.text))
	}}
	offer := g.values(func(v value) {
		i, seen := g.numbers[v.digest()]
		if !seen || g.tallies[i].size < least { // it is not seen if the meter has refused
			return
		}
		group := named{g.tallies[i], v}
		g.tallies[i].size = -1 // it has been offered
		if best.takes(group) && g.plan.afford(len(v.text)/keptPerRow) {
			group.value.text = strings.Clone(v.text)
			best.add(group)
		}
	})
	for i := range g.tallies {
		if t := g.tallies[i]; t.size >= least && g.plan.afford(1) {
			at := g.members[t.first].spot
			g.readers[at.set](at.in(g.sets), offer)
		}
	}
	groups := make([]Group, len(best.items))
	for i, group := range best.items {
		groups[i] = Group{group.value.String(), int(group.tally.count), g, group.tally}
	}
	return groups
}
