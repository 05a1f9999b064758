package index

// A Footprint counts what an index holds, to show that memory returns.
type Footprint struct{ Rows, Slots, Ordered, Postings, LabelSets, Actors, Timelines, Subjects int }

func (x *Index) Footprint() Footprint {
	x.mu.RLock()
	defer x.mu.RUnlock()
	f := Footprint{Actors: len(x.actors) + len(x.byHandle) + len(x.debtors), Subjects: len(x.sets)}
	for _, t := range x.tables {
		for _, e := range t.slots {
			if e != nil {
				f.Rows++
			}
		}
		f.Slots += max(len(t.slots), len(t.directory))
		f.Ordered += t.order.Len()
		f.Postings += len(t.terms) + len(t.authors.byTarget) + len(t.links)
		for _, atPath := range t.links {
			f.Postings += len(atPath.byTarget)
		}
		f.LabelSets += len(t.labelled) + len(t.authorLabelled)
	}
	for _, a := range x.actors {
		f.Timelines += len(a.timelines)
	}
	return f
}
