package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

func (p *plan) worthCommitting() bool {
	if len(p.records)+len(p.labels)+len(p.drops)+len(p.repairs) > 0 || p.trimLog != 0 || p.forced {
		return true
	}
	for _, a := range p.accounts {
		if a.changed() || p.urgent && a.bill.acted && p.spendingUnsaved(a) {
			return true
		}
	}
	return len(p.metadata) > 0 && p.urgent
}

// finish returns the commit, less its rows, and the rows for the index.
func (p *plan) finish() (*store.Commit, []index.Put) {
	if p.expiresLabels {
		p.metadata[record.LabelTime] = p.now
	}
	commit := &store.Commit{At: p.now, Drops: p.drops, Events: p.events, TrimLog: p.trimLog}
	commit.Complete, commit.Dirties, commit.Cleans = p.complete(), p.dirtiesKeys(), p.cleans
	commit.Frees = p.frees || p.grown+changeBytes*(len(p.accounts)+len(p.labels)) < 0
	p.bill()
	puts := make([]index.Put, 0, len(p.records)+len(p.accounts)+len(p.labels)+len(p.metadata))
	for _, a := range p.accounts {
		if a.changed() {
			puts = append(puts, index.Put{Row: a.Actor})
		}
		p.announceAccount(a, commit)
	}
	for _, uri := range p.order {
		if v := p.records[uri]; v != nil {
			puts = append(puts, index.Put{Row: v.Record, Facts: v.facts})
		} else {
			commit.Drops = append(commit.Drops, record.Key{Space: record.Records, ID: uri})
		}
	}
	for _, label := range p.labels {
		puts = append(puts, index.Put{Row: label})
	}
	for name, value := range p.metadata {
		switch name {
		case record.Cursor:
			commit.Cursor = value
		case record.CatalogID:
			puts = append(puts, index.Put{Row: p.index.Catalog.Choice.Meta()})
		default:
			puts = append(puts, index.Put{Row: record.Meta{Name: name, Value: value}})
		}
	}
	return commit, p.countRows(puts)
}

// hasOtherCatalog reports whether the store would still have another daemon's catalog, or its public keys, after the plan.
func (p *plan) hasOtherCatalog(hasKeys bool) bool {
	_, choosesKeys := p.metadata[record.Kept]
	id := p.meta(record.CatalogID)
	return id != 0 && id != p.index.Catalog.ID || hasKeys && !choosesKeys && p.snapshot.KeepsOtherKeys()
}

// keyChanges returns what the plan does to the public keys, and charges the accounts whose doing that is.
func (p *plan) keyChanges(delta *index.Delta) []record.KeyChange {
	diffs := delta.Diffs(p.repairs)
	changes := make([]record.KeyChange, len(diffs))
	for i, d := range diffs {
		changes[i] = d.KeyChange
		if a := p.accounts[syntax.DID(d.Cause)]; a != nil {
			cost := store.Cost(d.KeyChange)
			a.bill.cost.Commands, a.bill.cost.Bytes = a.bill.cost.Commands+cost.Commands, a.bill.cost.Bytes+cost.Bytes
		}
	}
	return changes
}

// dirtiesKeys reports whether the plan changes which kinds of key are kept, or which labelers are named, in a store
// that has rows. That may change more public keys than one commit should, so it is left to an audit.
func (p *plan) dirtiesKeys() bool {
	for name, value := range p.metadata {
		stored := p.snapshot.Meta(name)
		if name == record.Kept && stored != value || name == record.Named(name.Labeler()) && (stored == 0) != (value == 0) {
			return p.snapshot.Meta(record.Rows) != 0
		}
	}
	return false
}

// complete reports whether others may trust the public keys once the plan is stored.
func (p *plan) complete() bool {
	repos := p.snapshot.Repos()
	for _, a := range p.accounts {
		if a.wasKnown {
			repos.Count(&a.before, -1)
		}
		if a.known {
			repos.Count(&a.Actor, +1)
		}
	}
	coverage := record.NewCoverage(repos, p.labelers(), p.meta)
	return len(p.index.Catalog.Kept)+len(coverage.Labelers) > 0 && p.meta(record.Abandoned) == 0 && coverage.Complete(p.now)
}

func (p *plan) labelers() []syntax.DID {
	labelers := p.snapshot.Labelers()
	for name := range p.metadata {
		if did := name.Labeler(); did != "" {
			labelers = append(labelers, did)
		}
	}
	return labelers
}

// countRows adds the row that says how many rows the store should have, if that changes.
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
