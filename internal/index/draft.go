package index

import (
	"maps"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A draft is the next snapshot, while it is being made. It copies what it changes.
type draft struct {
	*Snapshot
	// What has been copied already.
	ownTables []bool
	ownFlags  map[*bitset.BitSet]bool

	usage  map[hash]Usage // what each author has gained
	strain Costs

	// What finish has left to do.
	changed [][]Entry       // by table: the entries for Rules.Judge
	unsure  map[string]bool // the DIDs that may need a row in the actors' table, or no longer
	gains   map[*Counter]map[string]int

	// change notes what the public keys may depend on. It is nil unless the draft is of this process's own commit.
	change *Delta
}

func newDraft(base *Snapshot) *draft {
	next := base.copyTo(new(Snapshot))
	return &draft{
		Snapshot: next, ownTables: make([]bool, len(next.tables)), ownFlags: map[*bitset.BitSet]bool{},
		usage: map[hash]Usage{}, strain: Costs{}, changed: make([][]Entry, len(next.tables)), unsure: map[string]bool{}, gains: map[*Counter]map[string]int{},
	}
}

// change makes the next snapshot.
func (x *Index) change(edit func(*draft)) { x.changeIf(edit, func(*draft) bool { return true }) }

// changeIf drafts the next snapshot, and then asks whether to keep it.
func (x *Index) changeIf(edit func(*draft), keep func(*draft) bool) {
	x.writing.Lock()
	defer x.writing.Unlock()
	d := newDraft(x.current.Load())
	edit(d)
	d.finish()
	kept := keep(d)
	if kept {
		x.publish(d.Snapshot, func() { x.ledger.add(d.usage) })
	}
}

// finish works out what follows from the rows, now that they are all in place.
func (d *draft) finish() {
	d.settleActors()
	for _, counter := range d.index.Catalog.counters {
		d.settleCounter(counter)
	}
	for place, changed := range d.changed {
		if changed != nil {
			d.judge(d.tables[place].rules, changed)
		}
	}
}

// Costs has the rows that the judges read for each author's records in one change, beyond the usual.
type Costs map[syntax.DID]int

// judge charges and never refuses, since the flags must follow from the rows. It is for the writer to slow an author down.
func (d *draft) judge(rules Rules, changed []Entry) {
	const usualRows = 32
	excess := -usualRows * len(changed)
	d.meter = func(rows int) bool {
		excess += rows
		return true
	}
	swayed := 0
	rules.Reflag(d.Snapshot, changed, func(e Entry, flag Flag, on bool) {
		if e.Exists() && e.Has(flag) != on {
			d.set(e, flag, on)
			d.change.noteRecord(e, changed[swayed%len(changed)].did()) // they share what it costs
			swayed++
		}
	})
	d.meter = nil
	if excess < len(changed) {
		return
	}
	for _, e := range changed {
		d.strain[syntax.DID(e.DID())] += excess / len(changed)
	}
}

func (d *draft) own(t *Table) {
	if d.ownTables[t.place] {
		return
	}
	d.ownTables[t.place] = true
	flags := make(map[Flag]*bitset.BitSet, len(t.flags))
	maps.Copy(flags, t.flags)
	t.parts = slices.Clone(t.parts)
	t.setFlags(flags)
}

func (d *draft) set(e Entry, flag Flag, on bool) {
	if !e.Exists() {
		return
	}
	t := e.table
	bits := t.flag(flag)
	if bits.Test(uint(e.slot)) == on {
		return
	}
	if !d.ownFlags[bits] {
		d.own(t)
		words := make([]uint64, t.size()/64)
		copy(words, bits.Words())
		bits = bitset.From(words)
		t.flags[flag], d.ownFlags[bits] = bits, true
	}
	bits.SetTo(uint(e.slot), on)
}

// seat adds a segment to a table, and puts each doc in the place of its row's last version.
func (d *draft) seat(place int, s staged) {
	if s.Segment == nil {
		return
	}
	t := &d.tables[place]
	d.own(t)
	t.parts = append(t.parts, newPart(s.Segment, t.size(), nil))
	p := &t.parts[len(t.parts)-1]
	for doc, h := range s.hashes {
		next := t.entry(p, uint32(doc))
		var old Entry
		for e := range t.posted(h.in(names), held) {
			if e.doc.Name() == next.doc.Name() {
				old = e
			}
		}
		d.replace(t, old, next, h)
	}
}

// replace puts next in the place of old. Either may be the zero Entry. id is the hash of next's.
func (d *draft) replace(t *Table, old, next Entry, id hash) {
	wasShown := old.Visible()
	if old.Exists() {
		d.set(old, held, false)
		d.set(old, shown, false)
		p := t.partOf(old.slot)
		p.waste += p.Weight(old.slot - p.base)
	}
	d.set(next, held, true)
	switch t.place {
	case actorTable:
		d.replaceActor(old, next, wasShown)
	case labelTable:
		d.replaceLabel(old, next)
	default:
		if t.collection != nil {
			d.replaceRecord(old, next, id)
		}
	}
}
