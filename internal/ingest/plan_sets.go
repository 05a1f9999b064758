package ingest

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/store"
)

// A membership is an account's place in a subject's public set. It holds while
// the account is visible and a live record that is not taken down supports it.
type membership struct {
	subject string
	did     syntax.DID
}

// setChanges returns the memberships that the plan begins or ends.
func (p *plan) setChanges() []store.SetChange {
	for did, a := range p.accounts {
		if was, is := p.visibility(a); was != is {
			for _, subject := range p.snapshot.SetsOf(did) {
				p.support[membership{subject, did}] += 0 // present, so that it is judged below
			}
		}
	}
	sets := map[string]*store.SetChange{}
	for subject, clears := range p.rewrites {
		sets[subject] = &store.SetChange{Subject: subject, Clear: clears, Add: p.index.Members(subject)}
	}
	for m, change := range p.support {
		held := p.snapshot.Support(m.subject, m.did)
		wasVisible, visible := p.visibility(p.accounts[m.did])
		was, is := wasVisible && held > 0, visible && held+change > 0
		if was == is {
			continue
		}
		set := sets[m.subject]
		if set == nil {
			set = &store.SetChange{Subject: m.subject}
			sets[m.subject] = set
		}
		if is {
			set.Add = append(set.Add, string(m.did))
		} else {
			set.Remove = append(set.Remove, string(m.did))
		}
		if _, rewritten := p.rewrites[m.subject]; rewritten && !is {
			set.Add = slices.DeleteFunc(set.Add, func(did string) bool { return did == string(m.did) })
		}
		cost := &p.accounts[m.did].cost
		cost.Commands, cost.Bytes = cost.Commands+1, cost.Bytes+len(m.subject)+len(m.did)+changeBytes
	}
	changes := make([]store.SetChange, 0, len(sets))
	for _, set := range sets {
		changes = append(changes, *set)
	}
	return changes
}
