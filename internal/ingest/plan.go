package ingest

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/lru"
	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/store"
)

// A plan works out what some changes do to the rows that the index holds. It
// does no I/O and leaves the index alone, so it can be thrown away and made again.
type plan struct {
	index    *index.Index
	snapshot *index.Snapshot
	now      int64
	limits   Limits
	portion  portion
	// strangers has the latest status of accounts that are not known, in case a
	// record of theirs was overtaken by it.
	strangers *lru.Cache[syntax.DID, record.AccountEvent]
	tabs      *tabs

	records   map[string]*version // by URI; nil for a dropped row
	order     []string            // of records, as first changed
	accounts  map[syntax.DID]*account
	handles   map[syntax.Handle]syntax.DID // given in this plan
	labels    map[record.Key]record.Label
	takedowns map[string]int // by subject: the enforced labels gained
	marks     map[record.MetaKey]int64
	withheld  map[record.MetaKey]int64 // marks that must not pass delayed events
	reset     []record.MetaKey         // marks that may move back
	drops     []record.Key             // other than records
	mends     []record.Drift
	cleans    string // the store's dirt
	rows      int64  // the records gained
	events    []record.Event
	trimLog   uint64

	payers  int // the accounts that the commit is made for
	grown   int // about the bytes that the records and their events add to the store
	skipped []skipped
	strain  index.Costs

	taken, weight int
	expired       int  // of the taken
	frees         bool // it has only changes that free room
	forced        bool // it must be stored, though it may have no row
	lapses        bool // it judges anew which labels have expired
	urgent        bool // a mark or the log must be stored now
	sawOurs       bool // the last event was a record of ours, so its cursor is saved even if it changed nothing
}

type skipped struct {
	cause skip.Cause
	uri   string
	err   error
}

func (s skipped) attrs() []slog.Attr {
	if s.err == nil {
		return []slog.Attr{slog.String("uri", s.uri)}
	}
	return []slog.Attr{slog.String("uri", s.uri), slog.Any("error", s.err)}
}

func (p *plan) full() bool { return p.weight >= p.portion.bytes }

// take plans items from the first, until the commit is full.
func (p *plan) take(items []item) {
	writes := 0
	for i := range items {
		if _, ok := items[i].change.(record.Write); ok {
			writes++
		}
	}
	writes = min(writes, batchBytes/changeBytes)
	p.records, p.order, p.events = make(map[string]*version, writes), make([]string, 0, writes), make([]record.Event, 0, writes)
	for i := range items {
		if weight := items[i].weight; weight > 0 && p.weight > 0 && p.weight+weight > p.portion.bytes {
			return
		}
		whole := p.apply(&items[i])
		did, _ := items[i].author()
		if a := p.accounts[did]; a != nil && a.known {
			a.acted, a.pays = true, a.pays || !items[i].rides
		}
		if !whole {
			return
		}
		p.taken, p.weight = p.taken+1, p.weight+items[i].weight
	}
}

// apply returns false if some of the change is left for the next commit.
func (p *plan) apply(it *item) bool {
	switch c := it.change.(type) {
	case nil:
		p.urgent = true
	case record.Write:
		p.write(c, it.facts, p.isNews(it.arrived))
	case record.AccountEvent:
		return p.accountEvent(c)
	case record.IdentityEvent:
		p.identityEvent(c)
	case record.Resync:
		p.recheck(p.account(c.DID), readInFull)
	case record.Resynced:
		return p.visit(c)
	case record.Enqueue:
		p.know(c.DID).enqueue(c.Work, p.now)
	case record.Choose:
		p.choose()
	case record.Loss:
		p.noteLoss(c)
	case record.Block:
		return p.block(c)
	case record.Label:
		p.label(c)
	case record.Progress:
		p.progress(c)
	case record.Restore:
		return p.restore(c.Row, it.facts)
	case record.Repair:
		p.mends = append(p.mends, c.Drift)
	case record.Clean:
		p.cleans, p.forced = p.cleans+c.Dirt, true
	case record.ExpireLabels:
		p.lapses, p.forced = true, true
	case record.Expire:
		return p.expire(c.Key)
	case record.TrimLog:
		p.trimLog = c.Offset
	}
	return true
}

func (p *plan) mark(name record.MetaKey) int64 {
	if value, ok := p.marks[name]; ok {
		return value
	}
	return p.snapshot.Meta(name)
}

// add counts towards a mark.
func (p *plan) add(name record.MetaKey, count int64) {
	if count > 0 {
		p.marks[name] = p.mark(name) + count
	}
}

func (p *plan) progress(c record.Progress) {
	if current := p.mark(c.Name); c.Value > current || c.Reset && c.Value != current {
		p.marks[c.Name], p.urgent = c.Value, p.urgent || p.sawOurs || !c.Lazy
		if c.Reset {
			p.reset = append(p.reset, c.Name)
		}
		if did, seen := strings.CutPrefix(string(c.Name), string(record.Seen(""))); seen {
			p.account(syntax.DID(did)).prepay(1)
		}
	}
	p.sawOurs = false
}

// dropPassedMarks forgets the marks, waiting to be saved, that another writer has passed.
func (p *plan) dropPassedMarks() {
	maps.DeleteFunc(p.marks, func(name record.MetaKey, value int64) bool {
		return value <= p.snapshot.Meta(name) && !slices.Contains(p.reset, name)
	})
}

// withhold takes out the marks of a plan that is stored ahead of delayed events. Only a sweep's own is no progress of a source.
func (p *plan) withhold() {
	p.marks, p.withheld = p.withheld, p.marks
	p.add(record.Swept, p.withheld[record.Swept]-p.mark(record.Swept))
}

func (p *plan) worthCommitting() bool {
	if len(p.records)+len(p.labels)+len(p.drops)+len(p.mends) > 0 || p.trimLog != 0 || p.forced {
		return true
	}
	for _, a := range p.accounts {
		if a.changed() || p.urgent && a.acted && p.unnoted(a) {
			return true
		}
	}
	return len(p.marks) > 0 && p.urgent
}

// finish returns the commit, less its rows, and the rows for the index.
func (p *plan) finish() (*store.Commit, []index.Put) {
	if p.lapses {
		p.marks[record.LabelTime] = p.now
	}
	commit := &store.Commit{At: p.now, Drops: p.drops, Events: p.events, TrimLog: p.trimLog}
	commit.Complete, commit.Soils, commit.Cleans = p.vouches(), p.soils(), p.cleans
	commit.Frees = p.frees || p.grown+changeBytes*(len(p.accounts)+len(p.labels)) < 0
	p.bill()
	puts := make([]index.Put, 0, len(p.records)+len(p.accounts)+len(p.labels)+len(p.marks))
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
	for name, value := range p.marks {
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
