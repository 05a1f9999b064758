package changes

import (
	"iter"
	"slices"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// One rule gives the feed of records: a record is announced, as the index has it now, at the step at
// which it is due. That is the last birth of it or of an ancestor, or the last return of one of their
// authors. So a reader needs to keep nothing but its place.
//
// A record that its app calls withdrawn is announced as a delete, and its children are not announced. That
// verdict can change at two more steps, so those tell it again: a child's birth, and an update of a parent.

// withdrawn is the cause of such a delete. The log never has it, since the record is still stored.
const withdrawn record.Cause = "removed"

// maxDepth is the longest line of ancestors that a record may have. A circle of records has no end.
const maxDepth = 3

func (p *page) records() error {
	since := p.Cursor.commit
	if p.Cursor.steps > 0 {
		c, err := p.unfinished()
		if err != nil {
			return err
		}
		since = c.before
	}
	if err := p.feed.births.cover(p.feed, p.index, since); err != nil {
		return err
	}
	if p.Cursor.InSnapshot() {
		p.snapshot()
		return nil
	}
	for head, _ := p.index.Head(); p.room > 0 && p.Cursor != (Cursor{commit: head}); {
		c, err := p.unfinished()
		if err != nil {
			return err
		}
		p.step(c)
		for p.room > 0 && p.Cursor.steps > 0 {
			p.step(c)
		}
	}
	return nil
}

// snapshot walks through the records that were due by its commit.
func (p *page) snapshot() {
	all := func(depth int) iter.Seq[index.Entry] {
		collections := slices.DeleteFunc(slices.Clone(p.index.Catalog().All), func(c *record.Collection) bool {
			return !p.wanted[c.NSID] || depth > 0 && c.Parents == nil
		})
		return p.index.ByKey(collections, p.Cursor.walk.after)
	}
	ended := p.announceDue(all, 0, moment(p.Cursor.commit.Offset))
	if ended {
		p.Cursor.walk = walk{}
	}
}

// birth spares the walk for a record that nothing hangs from, as nearly all are when they are new.
func (p *page) birth(ref record.Ref, now moment) (ended bool) {
	if target := p.index.Target(ref); target.Withdrawn() {
		p.withdraw(target)
		return true
	}
	if p.Cursor.walk.begun || p.index.HasChildren(ref.URI) {
		born := p.index.Live(ref.URI)
		return !born.Exists() || p.family(ref.URI, slices.Values([]index.Entry{born}), now)
	}
	if !p.wanted[ref.Collection()] {
		return true
	}
	born := p.index.Live(ref.URI)
	due, _, ready := p.due(born, maxDepth)
	if ready && due == now {
		p.announce(creation(born), born)
	}
	return true
}

// family announces what is due with a record or an account, unless that is born or returns again later.
func (p *page) family(name string, founders iter.Seq[index.Entry], now moment) (ended bool) {
	if p.feed.births.of(name) != now {
		return true
	}
	return p.announceDue(p.generations(founders), now, now)
}

// generations lists some records and their descendants for a walk.
func (p *page) generations(founders iter.Seq[index.Entry]) func(depth int) iter.Seq[index.Entry] {
	return func(depth int) iter.Seq[index.Entry] { return p.byKey(p.index.Family(founders, depth)) }
}

// update hands on the one that made the present version of a record that was due before.
// It then announces again the children that this version may have withdrawn or brought back.
func (p *page) update(event record.Event, now moment) (ended bool) {
	e := p.index.Live(event.URI)
	due, _, ready := p.due(e, maxDepth)
	if !ready || due >= now || e.CID() != event.CID {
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
	at = max(p.feed.births.of(e.URI()), p.feed.births.of(e.DID()))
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
