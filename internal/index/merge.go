package index

import (
	"context"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// A Shelf keeps segments outside the heap.
type Shelf interface {
	// Usable reports whether Put is worth trying.
	Usable() bool
	// Put returns nil if it could not keep the merge's segment.
	Put(context.Context, *segment.Merge) *segment.Segment
}

const (
	// A segment that weighs less than smallestShelved will soon be merged again, and stays in memory.
	smallestShelved = 256 << 10
	// A merge in memory needs room for a second copy, so it is kept smaller than one to a shelf.
	largestInMemory, largestShelved = 12 << 20, 96 << 20
	// mostKeys bounds the dictionary, which a merge keeps in memory wherever it writes.
	mostKeys = 2 << 20
	// Past mostFresh, parts go to the shelf alone: those with too many keys to make a run would pile up on the heap.
	mostFresh = 24 << 20
	// overdueParts is how far merging may fall behind before Apply takes it up.
	overdueParts = 24
)

// An Effort trades the work of merging against the segments that each read looks in.
type Effort struct {
	// A run of at least fewest parts is merged, if its first weighs at most ratio times the rest.
	ratio  float64
	fewest int
}

var (
	// Lightly suits a flood: a row is written three or four times on its way to a million.
	Lightly = Effort{ratio: 0.25, fewest: 8}
	// Thoroughly suits a quiet moment: each segment ends up several times all the later ones.
	Thoroughly = Effort{ratio: 6, fewest: 2}
)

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

func (x *Index) largest() int {
	if x.Shelf != nil && x.Shelf.Usable() {
		return largestShelved
	}
	return largestInMemory
}

// crowded returns a run of parts that is worth merging, which is empty if none is.
func (t *Table) crowded(effort Effort, largest int) (from, to int) {
	for to = len(t.parts); to > 0; to-- {
		from = to
		later, keys := 0, 0
		for i := to - 1; i >= 0; i-- {
			weight := t.parts[i].weight - t.parts[i].waste
			keys += t.parts[i].Keys()
			if later+weight > largest || keys > mostKeys {
				break
			}
			if float64(weight) <= effort.ratio*float64(later) {
				from = i
			}
			later += weight
		}
		if to-from >= effort.fewest {
			return from, to
		}
	}
	piling := largest == largestShelved && t.freshBytes() > mostFresh
	for i, p := range t.parts {
		live := p.weight - p.waste
		stranded := piling && p.fresh && live >= smallestShelved
		if (3*p.waste > p.weight || stranded) && live <= largest {
			return i, i + 1
		}
	}
	return 0, 0
}

func (t *Table) freshBytes() (size int) {
	for _, p := range t.parts {
		if p.fresh {
			size += len(p.Bytes())
		}
	}
	return size
}

func (x *Index) overdue() bool {
	return slices.ContainsFunc(x.Snapshot().tables, func(t Table) bool {
		if len(t.parts) < overdueParts {
			return false
		}
		from, to := t.crowded(Effort{Lightly.ratio, overdueParts}, x.largest())
		return to-from >= overdueParts
	})
}

// Merge rewrites one run of segments in each table that has too many, or too many
// replaced rows, and reports whether any had. Changes go on meanwhile.
func (x *Index) Merge(ctx context.Context, effort Effort) (merged bool) {
	x.merging.Lock()
	defer x.merging.Unlock()
	for place := range x.Snapshot().tables {
		t := &x.Snapshot().tables[place]
		from, to := t.crowded(effort, x.largest())
		if from < to && ctx.Err() == nil {
			x.mergeRun(ctx, t, from, to)
			merged = true
		}
	}
	return merged
}

// BetweenMerges calls do while no merge holds its second copy.
func (x *Index) BetweenMerges(do func()) {
	x.merging.Lock()
	defer x.merging.Unlock()
	do()
}

func (x *Index) mergeRun(ctx context.Context, t *Table, from, to int) {
	run, kept := t.parts[from:to], t.flag(held)
	sources, weight := make([]*segment.Segment, len(run)), 0
	for i, p := range run {
		sources[i], weight = p.Segment, weight+p.weight-p.waste
	}
	plan := segment.NewMerge(sources, func(source int, doc uint32) bool { return kept.Test(uint(run[source].base + doc)) })
	var merged *segment.Segment
	if weight >= smallestShelved && x.largest() == largestShelved {
		merged = x.Shelf.Put(ctx, plan)
	} else {
		merged, _ = plan.InMemory(ctx)
	}
	if merged != nil { // or else the next try will be smaller, and in memory
		x.change(func(d *draft) { d.splice(&d.tables[t.place], from, merged, plan.Numbers) })
	}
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
