package ingest

import (
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/store"
)

// A membership is an account's place in a subject's public set. It holds while
// the account is visible and a live record that is not taken down supports it.
type membership struct {
	subject string
	did     syntax.DID
}

// leavesSetsBehind reports whether a process without public sets is the first to change
// what those of another may rest on: an account's visibility, or a record of none of its apps.
func (p *plan) leavesSetsBehind() bool {
	if p.index.Catalog.HasSets() || p.snapshot.Mark(record.SetsBehind) != 0 {
		return false
	}
	for _, a := range p.accounts {
		if was, is := p.visibility(a); was != is {
			return true
		}
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Clip(p.order), maps.Keys(p.takedowns)), func(uri string) bool {
		collection := p.index.Catalog.Get(record.Ref{URI: uri}.Collection())
		return collection == nil || !collection.BuiltIn
	})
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
	for subject := range p.rewrites {
		sets[subject] = &store.SetChange{Subject: subject, Clear: true, Add: p.index.Members(subject)}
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
		switch {
		case is:
			set.Add = append(set.Add, string(m.did))
		case set.Clear:
			set.Add = slices.DeleteFunc(set.Add, func(did string) bool { return did == string(m.did) })
		default:
			set.Remove = append(set.Remove, string(m.did))
		}
		if _, live := p.charges[m.did]; live {
			p.charges[m.did]++
		}
	}
	changes := make([]store.SetChange, 0, len(sets))
	for _, set := range sets {
		changes = append(changes, *set)
	}
	return changes
}
