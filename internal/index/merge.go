package index

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

const (
	// A merged segment that weighs less than smallestShelved will soon be merged again, and stays on the heap until Shelve.
	smallestShelved = 256 << 10
	// largestMerged bounds the spare disk that a merge needs, and the time for which it holds up the next.
	largestMerged = 96 << 20
	// mostKeys bounds the dictionary, which a merge keeps in memory wherever it writes.
	mostKeys = 2 << 20
	// overdueParts is how far merging may fall behind before Apply takes it up.
	overdueParts = 24
)

// An Effort trades the work of merging against the segments that each read looks in.
type Effort struct {
	// A run of at least fewest parts is merged, if its first weighs at most ratio times the
	// rest. A first part of up to small bytes is cheap to rewrite, and has smallRatio instead.
	ratio, smallRatio float64
	small, fewest     int
}

var (
	// Lightly suits a flood: a row is written two or three times on its way to a million.
	Lightly = Effort{ratio: 1.0 / 12, smallRatio: 0.25, small: 1 << 20, fewest: 8}
	// Thoroughly suits a quiet moment. It leaves few small segments, and rewrites a large one only to triple it.
	Thoroughly = Effort{ratio: 0.5, smallRatio: 6, small: 4 << 20, fewest: 2}
)

func (e Effort) takes(first, rest int) bool {
	if first <= e.small {
		return float64(first) <= e.smallRatio*float64(rest)
	}
	return float64(first) <= e.ratio*float64(rest)
}

func newPart(s *segment.Segment, base uint32, held *bitset.BitSet) part {
	p := part{Segment: s, base: base}
	for doc := range uint32(s.Len()) {
		weight := s.Weight(doc)
		p.weight += weight
		if held != nil && !held.Test(uint(base+doc)) {
			p.waste += weight
		}
	}
	return p
}

// A cramp keeps merges small for a while after the shelf has had no room for one.
type cramp struct {
	largest int
	until   time.Time
}

func (x *Index) largest() int {
	if c := x.cramped.Load(); c != nil && time.Now().Before(c.until) {
		return c.largest
	}
	return largestMerged
}

// crowded returns a run of parts that is worth merging, which is empty if none is.
func (t *Table) crowded(effort Effort, largest int) (from, to int) {
	if t.place == logTable {
		largest = min(largest, smallestShelved) // it is seldom read and soon dropped, so it is written only once
	}
	for to = len(t.parts); to > 0; to-- {
		from = to
		later, keys := 0, 0
		for i := to - 1; i >= 0; i-- {
			weight := t.parts[i].weight - t.parts[i].waste
			keys += t.parts[i].Keys()
			if later+weight > largest || keys > mostKeys {
				break
			}
			if effort.takes(weight, later) {
				from = i
			}
			later += weight
		}
		if to-from >= effort.fewest {
			return from, to
		}
	}
	for i, p := range t.parts {
		if 3*p.waste > p.weight && p.weight-p.waste <= largest {
			return i, i + 1
		}
	}
	return 0, 0
}

func (x *Index) overdue() bool {
	return slices.ContainsFunc(x.current.Load().tables, func(t Table) bool {
		if len(t.parts) < overdueParts {
			return false
		}
		effort := Lightly
		effort.fewest = overdueParts
		from, to := t.crowded(effort, x.largest())
		return to-from >= overdueParts
	})
}

// Merge rewrites one run of segments in each table that has too many, or too many
// replaced rows, and reports whether any had. Changes go on meanwhile.
func (x *Index) Merge(ctx context.Context, effort Effort) (merged bool) {
	x.merging.Lock()
	defer x.merging.Unlock()
	for place := range x.current.Load().tables {
		t := &x.current.Load().tables[place] // its segments stay current while merging is held
		from, to := t.crowded(effort, x.largest())
		if from < to && ctx.Err() == nil && t.snapshot.Err() == nil {
			x.mergeRun(ctx, t, from, to)
			merged = true
		}
	}
	return merged
}

func (x *Index) mergeRun(ctx context.Context, t *Table, from, to int) {
	run, kept := slices.Clone(t.parts[from:to]), t.flag(held)
	plan, weight := &segment.Merge{}, 0
	plan.Keep = func(source int, doc uint32) bool { return kept.Test(uint(run[source].base + doc)) }
	if t.collection != nil {
		plan.Compare = compareDocs
	}
	for _, p := range run {
		plan.Sources, weight = append(plan.Sources, p.Segment), weight+p.weight-p.waste
	}
	place := t.place // t is not used again, so that its snapshot can go
	merged, err := x.write(ctx, plan, weight)
	if err != nil {
		x.cramped.Store(&cramp{weight / 2, time.Now().Add(time.Minute)})
		return
	}
	x.change(func(d *draft) { d.splice(&d.tables[place], from, merged, plan.Numbers) })
	if merged.File() != nil {
		merged.Release()
	}
}

func (x *Index) write(ctx context.Context, plan *segment.Merge, weight int) (*segment.Segment, error) {
	if weight < smallestShelved {
		return plan.InMemory(ctx)
	}
	return x.shelve(func(w io.Writer) error { return plan.Write(ctx, w) })
}

// splice puts a merged segment in the place of its sources, with the flags that they have by now.
func (d *draft) splice(t *Table, from int, merged *segment.Segment, numbers [][]uint32) {
	d.own(t)
	run, later := t.parts[from:from+len(numbers)], t.parts[from+len(numbers):]
	start, oldEnd := run[0].base, run[len(run)-1].end()
	newEnd := (&part{Segment: merged, base: start}).end()
	for flag, old := range t.flags {
		words := make([]uint64, (t.size()-oldEnd+newEnd)/64)
		copy(words[:start/64], old.Words())
		copy(words[newEnd/64:], old.Words()[min(int(oldEnd/64), len(old.Words())):])
		moved := bitset.From(words)
		for i, p := range run {
			for doc, number := range numbers[i] {
				if number != segment.Dropped && old.Test(uint(p.base)+uint(doc)) {
					moved.Set(uint(start + number))
				}
			}
		}
		t.flags[flag] = moved
		if moved.None() {
			delete(t.flags, flag)
		}
	}
	for i := range later {
		later[i].base = later[i].base - oldEnd + newEnd
	}
	var replacement []part
	if merged.Len() > 0 {
		replacement = append(replacement, newPart(merged, start, t.flag(held)))
	}
	t.parts = slices.Concat(t.parts[:from], replacement, later)
}
