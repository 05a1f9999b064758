package ingest

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// vouches reports whether others may trust the public keys once the plan is stored.
func (p *plan) vouches() bool {
	repos := p.snapshot.Repos()
	for _, a := range p.accounts {
		if a.wasKnown {
			repos.Count(&a.before, -1)
		}
		if a.known {
			repos.Count(&a.Actor, +1)
		}
	}
	standing := record.NewCoverage(repos, p.labelers(), p.mark)
	return len(p.index.Catalog.Kept)+len(standing.Labelers) > 0 && p.mark(record.Abandoned) == 0 && standing.Complete(p.now)
}

func (p *plan) labelers() []syntax.DID {
	labelers := p.snapshot.Labelers()
	for name := range p.marks {
		if did := name.Labeler(); did != "" {
			labelers = append(labelers, did)
		}
	}
	return labelers
}

// noteGap has every repo read again.
func (p *plan) noteGap() {
	p.progress(record.Raise(record.Gap, record.NextGap(p.mark(record.Gap), p.now)))
}

// choose records the catalog. A change of it is a gap, since the cursors have passed over whatever was not indexed.
func (p *plan) choose() {
	catalog, last := p.index.Catalog, p.snapshot.Choice()
	p.progress(record.Reset(record.CatalogID, catalog.ID))
	p.progress(record.Reset(record.Kept, catalog.KeptID))
	if last == nil || last.ID() == catalog.ID {
		return
	}
	p.noteGap()
	lacked := last.Lacks(catalog.Choice)
	if lacked != nil {
		p.rereadLabels()
	}
	if slices.ContainsFunc(lacked, func(nsid syntax.NSID) bool { return catalog.Get(nsid).Single }) {
		p.progress(record.Raise(record.Returned, p.mark(record.Gap)))
	}
}

func (p *plan) rereadLabels() {
	for _, did := range p.labelers() {
		p.progress(record.Reset(record.LabelCursor(did), 0))
		p.progress(record.Reset(record.Named(did), min(p.mark(record.Named(did)), 1)))
	}
}

// noteLoss takes the store as it now is, and has all that it should hold fetched again.
func (p *plan) noteLoss(loss record.Loss) {
	if p.mark(record.Lost) != loss.Since {
		return
	}
	p.rows -= loss.Rows
	p.noteGap()
	p.rereadLabels()
	p.progress(record.Raise(record.Lost, record.NextGap(loss.Since, p.now)))
	p.progress(record.Reset(record.Audited, 0))
	p.progress(record.Reset(record.Owned, 0))
}

// countRows adds the mark that says how many rows the store should have, if that changes.
func (p *plan) countRows(puts []index.Put) []index.Put {
	stays := map[record.Key]bool{record.Meta{Name: record.Rows}.Key(): true}
	for _, key := range p.drops {
		stays[key] = false
	}
	for _, put := range puts {
		if _, isRecord := put.Row.(record.Record); !isRecord {
			stays[put.Row.Key()] = true
		}
	}
	gained := p.rows
	for key, is := range stays {
		switch was := p.snapshot.Stores(key); {
		case is && !was:
			gained++
		case was && !is:
			gained--
		}
	}
	if gained == 0 {
		return puts
	}
	return append(puts, index.Put{Row: record.Meta{Name: record.Rows, Value: p.snapshot.Meta(record.Rows) + gained}})
}
