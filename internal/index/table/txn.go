package table

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"

	"endorsed/internal/index/segment"
)

// A Txn changes copies of some tables, and leaves the tables that they were copied from as they are. It remembers
// what it has copied, so that a thousand changes of one flag copy that once. Nobody else may read those tables
// until it is done. There is nothing to commit or to roll back: the caller publishes the copies, or drops them.
type Txn struct {
	ownTables map[*Table]bool
	ownFlags  map[*bitset.BitSet]bool
}

// Begin returns a transaction.
func Begin() *Txn { return &Txn{map[*Table]bool{}, map[*bitset.BitSet]bool{}} }

func (tx *Txn) own(t *Table) {
	if tx.ownTables[t] {
		return
	}
	flags := make(map[Flag]*bitset.BitSet, len(t.flags))
	maps.Copy(flags, t.flags)
	t.parts, t.flags, tx.ownTables[t] = slices.Clone(t.parts), flags, true
}

// Append adds a segment, and returns the ordinal of its first row. The caller must then make each row Current.
func (tx *Txn) Append(t *Table, s *segment.Segment) (base uint32) {
	tx.own(t)
	base = t.Size()
	t.parts = append(t.parts, newPart(s, base, nil))
	return base
}

// Set gives a flag to a row, or takes it.
func (tx *Txn) Set(t *Table, ord uint32, flag Flag, on bool) {
	set := t.Flag(flag)
	if set.Test(uint(ord)) == on {
		return
	}
	if !tx.ownFlags[set] {
		tx.own(t)
		words := make([]uint64, t.Size()/64)
		copy(words, set.Words())
		set = bitset.From(words)
		t.flags[flag], tx.ownFlags[set] = set, true
	}
	set.SetTo(uint(ord), on)
}

// Delete makes a current row dead. It can still be read by its ordinal.
func (tx *Txn) Delete(t *Table, ord uint32) {
	tx.Set(t, ord, Current, false)
	p := t.partOf(ord)
	p.dead += p.segment.Weight(ord - p.base)
}

// Swap replaces some segments with others that have the same bytes.
func (tx *Txn) Swap(t *Table, copies map[*segment.Segment]*segment.Segment) {
	tx.own(t)
	for i, p := range t.parts {
		t.parts[i].segment = cmp.Or(copies[p.segment], p.segment)
	}
}

// Each write adds a segment and each read looks in them all, so runs of neighbours are merged into one, without their
// dead rows. A merge is planned on one version of a table, written with no lock, and spliced into a later version.
// Meanwhile the table may gain segments and change flags, but no other merge may be spliced into it.

const (
	// mostKeys bounds a merge's dictionary, which is kept in memory wherever the rest is written.
	mostKeys = 2 << 20
	// overdueSegments is the length of a run that should wait no longer.
	overdueSegments = 24
)

// An Effort trades the work of merging against the segments that each read looks in.
type Effort struct {
	// A run of at least fewest segments is merged, if its first weighs at most ratio times the
	// rest. A first one of up to small bytes is cheap to rewrite, and has smallRatio instead.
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

// A Merge is the plan to make one segment of a run.
type Merge struct {
	// Segments writes it. The caller may give that an order first.
	Segments segment.Merge
	// Weight is about the bytes that it will have.
	Weight int
	from   int // the run's first part
}

// PlanMerge returns a merge of up to largest bytes that is worth an effort, or nil. Failing a longer run,
// it takes one segment of which a third is dead.
func (t *Table) PlanMerge(effort Effort, largest int) *Merge {
	from, to := t.mergeable(effort, largest)
	if from == to {
		from = slices.IndexFunc(t.parts, func(p part) bool { return 3*p.dead > p.weight && p.weight-p.dead <= largest })
		to = from + 1
	}
	if from < 0 {
		return nil
	}
	m, run, current := &Merge{from: from}, slices.Clone(t.parts[from:to]), t.Flag(Current)
	m.Segments.Keep = func(source int, doc uint32) bool { return current.Test(uint(run[source].base + doc)) }
	for _, p := range run {
		m.Segments.Sources, m.Weight = append(m.Segments.Sources, p.segment), m.Weight+p.weight-p.dead
	}
	return m
}

// Overdue reports whether merging has fallen so far behind that a writer should stop to do it.
func (t *Table) Overdue(largest int) bool {
	effort := Lightly
	effort.fewest = overdueSegments
	from, to := t.mergeable(effort, largest)
	return from < to
}

// mergeable returns the latest run of parts that an effort takes, which is empty if there is none.
func (t *Table) mergeable(effort Effort, largest int) (from, to int) {
	for to = len(t.parts); to >= effort.fewest; to-- {
		from = to
		later, keys := 0, 0
		for i, p := range slices.Backward(t.parts[:to]) {
			weight := p.weight - p.dead
			keys += p.segment.Keys()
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
	return 0, 0
}

// Splice replaces a merge's run with the segment that it has written. The rows keep the flags that they have by now.
func (tx *Txn) Splice(t *Table, m *Merge, merged *segment.Segment) {
	tx.own(t)
	to := m.from + len(m.Segments.Sources)
	run, later := t.parts[m.from:to], t.parts[to:]
	start, oldEnd := run[0].base, run[len(run)-1].end()
	newEnd := (&part{segment: merged, base: start}).end()
	for flag, old := range t.flags {
		words := make([]uint64, (t.Size()-oldEnd+newEnd)/64)
		copy(words[:start/64], old.Words())
		copy(words[newEnd/64:], old.Words()[min(int(oldEnd/64), len(old.Words())):])
		moved := bitset.From(words)
		for i, p := range run {
			for doc, number := range m.Segments.Numbers[i] {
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
		replacement = append(replacement, newPart(merged, start, t.Flag(Current)))
	}
	t.parts = slices.Concat(t.parts[:m.from], replacement, later)
}
