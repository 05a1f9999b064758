package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// keyChanges returns what the plan does to the public keys, and charges the accounts whose doing that is.
//
// A key that gains and loses members takes two commands. But one command deletes any number of keys, so
// where that saves some, small keys are written anew.
func (p *plan) keyChanges(change *index.Delta) []record.KeyChange {
	diffs := change.Diffs(p.mends)
	saved := -2 // for that delete, and for a write ahead of it
	for _, d := range diffs {
		if d.Whole != nil {
			saved++
		}
	}
	changes := make([]record.KeyChange, len(diffs))
	for i, d := range diffs {
		if saved > 0 && d.Whole != nil {
			d.Clear, d.Put, d.Remove = true, d.Whole, nil
		}
		changes[i] = d.KeyChange
		if a := p.accounts[syntax.DID(d.Cause)]; a != nil {
			cost := store.Cost(d.KeyChange)
			a.cost.Commands, a.cost.Bytes = a.cost.Commands+cost.Commands, a.cost.Bytes+cost.Bytes
		}
	}
	return changes
}

// soils reports whether the plan changes which kinds of key are kept, or which labelers are named, in a store
// that has rows. That may change more public keys than one commit should, so it is left to an audit.
func (p *plan) soils() bool {
	for name, value := range p.marks {
		stored := p.snapshot.Meta(name)
		if name == record.Kept && stored != value || name == record.Named(name.Labeler()) && (stored == 0) != (value == 0) {
			return p.snapshot.Meta(record.Rows) != 0
		}
	}
	return false
}
