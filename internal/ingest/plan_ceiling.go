package ingest

import (
	"endorsed/internal/base/memory"
	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

const memoryFull skip.Cause = "memory_ceiling"

// WritesPassedOver counts the records that there was no memory for.
func (w *Writer) WritesPassedOver() int64 { return w.config.Skips.Counts()[memoryFull] }

// hasRoom reports whether a write goes on at the plan's level of memory. What shrinks
// the index always does. The records of the public sets do until it is Full.
func (p *plan) hasRoom(w record.Write, old *version, collection *record.Collection) bool {
	switch {
	case p.level == memory.Roomy:
		return true
	case old != nil && w.CID == "":
		return true
	case p.level == memory.Full:
		return false
	}
	return w.CID == "" || collection.Set != nil || old.live() && len(w.Body) <= old.size
}

// passOver leaves a write to a later backfill. Repeated, it changes nothing, so a flood costs no commits.
func (p *plan) passOver(a *account, w record.Write, collection *record.Collection) {
	p.skip(memoryFull, w.URI, nil)
	if p.level == memory.Full && w.CID != "" && (!a.known || collection.Set != nil) {
		// There is no room even for the debt, or a count is now too low.
		p.noteGap()
	}
	if p.level == memory.Full && !a.known {
		return
	}
	if !a.known {
		p.introduce(a, w.Listed)
	}
	if collection.Single {
		a.Owed |= record.PassedSingle
	} else {
		a.Owed |= record.PassedRecord
	}
}

// noteGap has every repo read again. It rides with the next commit, unless the store says that it is complete.
func (p *plan) noteGap() {
	p.urgent = p.urgent || p.index.Catalog.Covered(p.mark)
	p.marks[record.Gap] = record.NextGap(p.mark(record.Gap), p.now)
}

// reopen turns what was passed over into work for a visit.
func (p *plan) reopen(a *account) {
	if a.Owed&record.PassedSingle != 0 {
		a.owe(record.OweRefetch, p.now)
	}
	if a.Owed&record.PassedRecord != 0 {
		a.owe(record.OweRepo, p.now)
	}
	a.Owed &^= record.PassedOver
}
