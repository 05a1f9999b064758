package index

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"endorsed/internal/lexicon"
	"endorsed/normalize"
)

// What follows reads each record of a selection, and remembers the values that it meets. It keeps
// their digests and not their texts, and pays for each one that is new, so the meter bounds its memory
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

// A value is a leaf's, and the same in all of its spellings. An integer and a time have only a number.
type value struct {
	of     *lexicon.Type
	number int64
	text   string
}

func valueOf(leaf lexicon.Leaf) value {
	if parse := numberOf(leaf.Type); parse != nil {
		number, _ := parse(leaf.Text)
		return value{of: leaf.Type, number: number}
	}
	return value{of: leaf.Type, text: normalize.URL(leaf.Text)}
}

func (v value) digest() uint64 {
	if v.text != "" {
		return digest(v.text)
	}
	return combine(uint64(v.of.Kind), uint64(v.number))
}

func (v value) String() string {
	switch {
	case v.of.Kind == lexicon.Integer:
		return strconv.FormatInt(v.number, 10)
	case isTime(v.of):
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
		p.afford(set.count() * (len(p.LatestBy) - 1))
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
		s.afford(set.count()) // as much again, to find each author among the others
		s.scan(set, func(_ uint, e Entry) { seen[digest(e.did())] = struct{}{} })
	}
	return len(seen), s.failure()
}

// A Grouping asks for the largest groups of a selection.
type Grouping struct {
	// By is a path or Author. A record is in one group for each distinct value that it has there.
	By    string
	First int
	// CountAuthors asks for Group.Authors. ByAuthors also makes that a group's size.
	CountAuthors, ByAuthors bool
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

// A Group is the records that have one value.
type Group struct {
	Value          string
	Count, Authors int
}

// A tally is a group whose value is known only by its digest, and by the last record that had it.
type tally struct {
	count, authors int32
	last           spot
}

// A grouper counts in one pass, and then reads the values of just those groups that may be among the first.
type grouper struct {
	Grouping
	plan    *plan
	sets    []subset
	readers []reader // for each set
	tallies map[uint64]tally
}

// Groups returns the first groups. Those of one size go by their values.
func (s *Selection) Groups(by Grouping) ([]Group, error) {
	leaves, err := leavesIn(s.collections, by.By)
	if err != nil {
		return nil, err
	}
	if by.Interval != "" && !slices.ContainsFunc(leaves, func(leaf lexicon.Leaf) bool { return isTime(leaf.Type) }) {
		return nil, fmt.Errorf("interval needs a datetime, and the lexicon has none at path %.100q", by.By)
	}
	g := grouper{Grouping: by, plan: s.plan, sets: s.matches(), tallies: map[uint64]tally{}}
	for _, set := range g.sets {
		g.readers = append(g.readers, set.run.readerAt(by.By))
	}
	g.count()
	return g.first(), s.failure()
}

// values makes a reader's visit of one that takes the groups' values.
func (g *grouper) values(visit func(value)) func(lexicon.Leaf) {
	return func(leaf lexicon.Leaf) {
		switch v := valueOf(leaf); {
		case g.Interval == "":
			visit(v)
		case isTime(v.of):
			v.number = g.Interval.start(v.number)
			visit(v)
		}
	}
}

func (g *grouper) count() {
	var at spot
	var author uint64
	pairs := map[uint64]struct{}{} // of a group and an author
	add := g.values(func(v value) {
		key := v.digest()
		t, seen := g.tallies[key]
		if seen && t.last == at || !seen && !g.plan.afford(keyRows) {
			return
		}
		if author != 0 && isNew(pairs, combine(key, author)) && g.plan.afford(pairRows) {
			t.authors++
		}
		g.tallies[key] = tally{t.count + 1, t.authors, at}
	})
	for i, set := range g.sets {
		g.plan.scan(set, func(bit uint, e Entry) {
			at = spot{uint32(i), uint32(bit)}
			if g.CountAuthors || g.ByAuthors {
				author = digest(e.did()) | 1
			}
			g.readers[i](e, add)
		})
	}
}

func (g *grouper) size(t tally) int32 {
	switch {
	case g.Interval != "":
		return 0
	case g.ByAuthors:
		return t.authors
	}
	return t.count
}

// contenders drops the tallies that their size alone keeps out of the first. It returns a record for each of the rest.
func (g *grouper) contenders() []spot {
	sizes := make([]int32, 0, len(g.tallies))
	for _, t := range g.tallies {
		sizes = append(sizes, g.size(t))
	}
	slices.Sort(sizes)
	var spots []spot
	for key, t := range g.tallies {
		if g.size(t) < sizes[max(0, len(sizes)-g.First)] {
			delete(g.tallies, key)
		} else {
			spots = append(spots, t.last)
		}
	}
	slices.SortFunc(spots, func(a, b spot) int { return cmp.Or(cmp.Compare(a.set, b.set), cmp.Compare(a.bit, b.bit)) })
	return slices.Compact(spots)
}

func (g *grouper) first() []Group {
	type named struct {
		tally
		value
	}
	best := top[named]{most: g.First, compare: func(a, b named) int {
		return cmp.Or(cmp.Compare(g.size(b.tally), g.size(a.tally)), cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
	}}
	offer := g.values(func(v value) {
		key := v.digest()
		t, contends := g.tallies[key]
		delete(g.tallies, key)
		if contends && best.takes(named{t, v}) && g.plan.afford(len(v.text)/keptPerRow) {
			v.text = strings.Clone(v.text)
			best.add(named{t, v})
		}
	})
	for _, at := range g.contenders() {
		if !g.plan.afford(1) {
			return nil
		}
		g.readers[at.set](at.in(g.sets), offer)
	}
	groups := make([]Group, len(best.items))
	for i, group := range best.items {
		groups[i] = Group{group.String(), int(group.count), int(group.authors)}
	}
	return groups
}
