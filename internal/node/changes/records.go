package changes

import (
	"iter"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// One rule gives the feed of records: a record is announced, as the index has it now, at the step at which it is
// due. That is the last creation of it or of an ancestor, or the last reactivation of one of their authors. So a child
// that came before its parent is announced right after the parent, and nothing has to be held back for a reader.
//
// A record that its app calls withdrawn is announced as a delete, and its children are not announced. Whether it
// is withdrawn can change at two more steps, so those tell it again: a child's creation, and an update of a parent.

// withdrawn is the cause of such a delete. The log never has it, since the record is still stored.
const withdrawn record.Cause = "removed"

// maxDepth is the longest line of ancestors that a record may have. A circle of records has no end.
const maxDepth = 3

func (p *page) records() error {
	since := p.Cursor.entry
	if p.Cursor.steps > 0 {
		c, err := p.unfinished()
		if err != nil {
			return err
		}
		since = c.before
	}
	if err := p.feed.lookahead.cover(p.feed, p.index, since); err != nil {
		return err
	}
	if p.Cursor.InInitialSync() {
		p.initialSync()
		return nil
	}
	for head, _ := p.index.Head(); p.room > 0 && p.Cursor != (Cursor{entry: head}); {
		c, err := p.unfinished()
		if err != nil {
			return err
		}
		p.steps(c)
	}
	return nil
}

// initialSync walks through the records that were due by the cursor's entry.
func (p *page) initialSync() {
	all := func(depth int) iter.Seq[index.Entry] {
		collections := slices.DeleteFunc(slices.Clone(p.index.Catalog().All), func(c *record.Collection) bool {
			return !p.wanted[c.NSID] || depth > 0 && c.Parents == nil
		})
		return p.index.ByKey(collections, p.Cursor.walk.after)
	}
	if p.announceDue(all, 0, moment(p.Cursor.entry.Offset)) {
		p.Cursor.walk = walk{}
	}
}

// create spares the walk for a record that nothing hangs from, as nearly all are when they are new.
func (p *page) create(ref record.Ref, now moment) (ended bool) {
	if target := p.index.Target(ref); target.Withdrawn() {
		p.withdraw(target)
		return true
	}
	if p.Cursor.walk.begun || p.index.HasChildren(ref.URI) {
		e := p.index.Live(ref.URI)
		return !e.Exists() || p.family(ref.URI, slices.Values([]index.Entry{e}), now)
	}
	if !p.wanted[ref.Collection()] {
		return true
	}
	e := p.index.Live(ref.URI)
	if due, _, ready := p.due(e, maxDepth); ready && due == now {
		p.announce(creation(e), e)
	}
	return true
}

// family announces what is due with a record or an account, unless that is created or reactivated again later.
func (p *page) family(name string, roots iter.Seq[index.Entry], now moment) (ended bool) {
	if p.feed.lookahead.of(name) != now {
		return true
	}
	return p.announceDue(p.generations(roots), now, now)
}

// generations lists some records and their descendants for a walk.
func (p *page) generations(roots iter.Seq[index.Entry]) func(depth int) iter.Seq[index.Entry] {
	return func(depth int) iter.Seq[index.Entry] { return p.byKey(p.index.Family(roots, depth)) }
}

// update hands on the one that made the present version of a record that was due before.
// It then announces again the children that this version may have withdrawn or brought back.
func (p *page) update(event record.Event, now moment) (ended bool) {
	e := p.index.Live(event.URI)
	if due, _, ready := p.due(e, maxDepth); !ready || due >= now || e.CID() != event.CID {
		return true
	}
	if !p.Cursor.walk.begun {
		p.Cursor.walk.begun = true // first, so that the update's ID resumes with the walk
		p.announce(event, e)
	}
	return !p.index.HasChildren(event.URI) || p.announceDue(p.generations(p.index.Disputed(event.URI)), 0, now)
}

// announceDue announces, parents first, those of the candidates at each depth that are due between two moments.
func (p *page) announceDue(candidates func(depth int) iter.Seq[index.Entry], first, last moment) (ended bool) {
	return p.walk(candidates, maxDepth, func(e index.Entry) {
		due, depth, ready := p.due(e, maxDepth)
		if ready && depth == p.Cursor.walk.depth && first <= due && due <= last {
			p.announce(creation(e), e)
		}
	})
}

// due returns when a record is announced, and how long its line of ancestors is. It is not ready while one of them is missing or withdrawn.
func (p *page) due(e index.Entry, depthLeft int) (at moment, depth int, ready bool) {
	if !e.Live() || depthLeft < 0 {
		return 0, 0, false
	}
	at = max(p.feed.lookahead.of(e.URI()), p.feed.lookahead.of(e.DID()))
	for _, uri := range p.index.Catalog().Parents(e.Collection(), e) {
		parent := p.index.Entry(uri)
		parentAt, parentDepth, ready := p.due(parent, depthLeft-1)
		if !ready || parent.Withdrawn() {
			return 0, 0, false
		}
		at, depth = max(at, parentAt), max(depth, parentDepth+1)
	}
	return at, depth, true
}
