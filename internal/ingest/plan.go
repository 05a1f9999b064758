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
)

// A plan works out what some changes do to the rows that the index holds. It
// does no I/O and leaves the index alone, so it can be thrown away and made again.
type plan struct {
	index    *index.Index
	snapshot *index.Snapshot
	now      int64
	limits   Limits
	batch    batchLimit
	// strangers has the latest status of accounts that are not known, in case a
	// record of theirs was overtaken by it.
	strangers *lru.Cache[syntax.DID, record.AccountEvent]
	budgets   *budgets

	records   map[string]*version // by URI; nil for a dropped row
	order     []string            // of records, as first changed
	accounts  map[syntax.DID]*account
	handles   map[syntax.Handle]syntax.DID // given in this plan
	labels    map[record.Key]record.Label
	takedowns map[string]int // by subject: the enforced labels gained
	metadata  map[record.MetaKey]int64
	withheld  map[record.MetaKey]int64 // progress that must not pass delayed events
	reset     []record.MetaKey         // metadata that may move back
	drops     []record.Key             // other than records
	repairs   []record.Drift
	cleans    string // the store's dirty flag
	rows      int64  // the records gained
	events    []record.Event
	trimLog   uint64

	payers      int // the accounts that the commit is made for
	grown       int // about the bytes that the records and their events add to the store
	skipped     []skipped
	reflagCosts index.Costs

	taken, weight int
	expired       int  // of the taken
	frees         bool // it has only changes that free room
	forced        bool // it must be stored, though it may have no row
	expiresLabels bool // it settles anew which labels have expired
	urgent        bool // metadata or the log must be stored now
	sawOurs       bool // the last event was a record of ours, so its cursor is saved even if it changed nothing
}

type skipped struct {
	cause skip.Cause
	attrs []slog.Attr
}

func (p *plan) skip(cause skip.Cause, uri string, more ...slog.Attr) {
	p.skipped = append(p.skipped, skipped{cause, append([]slog.Attr{slog.String("uri", uri)}, more...)})
}

func (p *plan) full() bool { return p.weight >= p.batch.bytes }

// take plans items from the first, until the commit is full.
func (p *plan) take(items []item) {
	p.events = make([]record.Event, 0, min(len(items), batchBytes/changeBytes))
	for i := range items {
		if weight := items[i].weight; weight > 0 && p.weight > 0 && p.weight+weight > p.batch.bytes {
			return
		}
		whole := p.apply(&items[i])
		did, _ := items[i].author()
		if a := p.accounts[did]; a != nil && a.known {
			a.bill.acted, a.bill.pays = true, a.bill.pays || !items[i].piggybacks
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
		p.write(c, it.facts, p.isNew(it.arrived))
	case record.AccountEvent:
		return p.accountEvent(c)
	case record.IdentityEvent:
		p.identityEvent(c)
	case record.Resync:
		p.recheck(p.account(c.DID), readInFull)
	case record.Resynced:
		return p.resynced(c)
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
		p.repairs = append(p.repairs, c.Drift)
	case record.Clean:
		p.cleans, p.forced = p.cleans+c.DirtyFlag, true
	case record.ExpireLabels:
		p.expiresLabels, p.forced = true, true
	case record.Expire:
		return p.expire(c.Key)
	case record.TrimLog:
		p.trimLog = c.Offset
	}
	return true
}

func (p *plan) meta(name record.MetaKey) int64 {
	if value, ok := p.metadata[name]; ok {
		return value
	}
	return p.snapshot.Meta(name)
}

// add adds to a stored count.
func (p *plan) add(name record.MetaKey, count int64) {
	if count > 0 {
		p.metadata[name] = p.meta(name) + count
	}
}

func (p *plan) progress(c record.Progress) {
	if current := p.meta(c.Name); c.Value > current || c.Reset && c.Value != current {
		p.metadata[c.Name], p.urgent = c.Value, p.urgent || p.sawOurs || !c.Lazy
		if c.Reset {
			p.reset = append(p.reset, c.Name)
		}
		if did, seen := strings.CutPrefix(string(c.Name), string(record.Seen(""))); seen {
			p.account(syntax.DID(did)).bill.prepay(1)
		}
	}
	p.sawOurs = false
}

// dropPassedProgress forgets the progress, waiting to be saved, that another writer has passed.
func (p *plan) dropPassedProgress() {
	maps.DeleteFunc(p.metadata, func(name record.MetaKey, value int64) bool {
		return value <= p.snapshot.Meta(name) && !slices.Contains(p.reset, name)
	})
}

// withhold takes out the metadata of a plan that is stored ahead of delayed events. Only a sweep's own is no progress of a source.
func (p *plan) withhold() {
	p.metadata, p.withheld = p.withheld, p.metadata
	p.add(record.Swept, p.withheld[record.Swept]-p.meta(record.Swept))
}

// noteGap has every repo read again.
func (p *plan) noteGap() {
	p.progress(record.Raise(record.Gap, record.NextGap(p.meta(record.Gap), p.now)))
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
		p.progress(record.Raise(record.Returned, p.meta(record.Gap)))
	}
}

func (p *plan) rereadLabels() {
	for _, did := range p.labelers() {
		p.progress(record.Reset(record.LabelCursor(did), 0))
		p.progress(record.Reset(record.Named(did), min(p.meta(record.Named(did)), 1)))
	}
}

// noteLoss takes the store as it now is, and has all that it should hold fetched again.
func (p *plan) noteLoss(loss record.Loss) {
	if p.meta(record.Lost) != loss.Since {
		return
	}
	p.rows -= loss.Rows
	p.noteGap()
	p.rereadLabels()
	p.progress(record.Raise(record.Lost, record.NextGap(loss.Since, p.now)))
	p.progress(record.Reset(record.Audited, 0))
	p.progress(record.Reset(record.Owned, 0))
}
