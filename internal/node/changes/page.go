package changes

import (
	"fmt"
	"iter"
	"weak"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// lookBytes is what anything that is looked at takes of a page, which thus also ends in time.
const lookBytes = 64

// perScan is how many bookmarks a walk takes from one scan of its candidates.
var perScan = 32 << 10

// A page is part of either feed, in the making. It is made from one snapshot.
type page struct {
	*Reader
	index   *index.Snapshot
	changes []Change
	room    int
}

// steps goes on in an entry until that ends or the page is full.
func (p *page) steps(c entry) {
	p.step(c)
	for p.Cursor.steps > 0 && p.room > 0 {
		p.step(c)
	}
}

// step takes the reader's next step in an entry, or goes on with the one under way.
func (p *page) step(c entry) {
	step := p.Cursor.steps
	if !p.Cursor.walk.begun {
		step++
	}
	p.room -= lookBytes
	now, given := c.moment(step), len(p.changes)
	p.Cursor.entry, p.Cursor.steps = c.at, step
	ended := true
	switch account := step - len(c.events) - 1; {
	case step > c.steps():
	case account >= len(c.reactivated):
		ended = p.hide(c.hidden[account-len(c.reactivated)], now)
	case account >= 0:
		ended = p.reactivate(string(c.reactivated[account]), now)
	case !p.Records || c.events[step-1].Op == record.Delete:
		p.tell(c.events[step-1])
	case isCreation(c.events[step-1]):
		ended = p.create(c.events[step-1].Ref, now)
	default:
		ended = p.update(c.events[step-1], now)
	}
	if !ended {
		return
	}
	p.Cursor, p.current = c.after(step), weak.Pointer[scan]{}
	if len(p.changes) > given {
		p.changes[len(p.changes)-1].Cursor = p.Cursor
	}
}

// tell hands on a logged event, as far as it may be told by now. The write of a hidden record is
// left to its account's reactivation. Every delete is sent, since a reader may have that record.
func (p *page) tell(event record.Event) {
	if !p.wanted[event.Collection()] {
		return
	}
	hidden := p.index.Hides(event.Ref)
	if hidden && event.Op != record.Delete {
		return
	}
	if (event.Subject != "" || event.Removed != "") && (hidden || p.index.Erased(event)) {
		event.Subject, event.Removed = "", ""
	}
	p.add(Change{Event: event})
}

// hide deletes each record that an account has now. One that has gone since has a delete of its own further on.
//
// Only an account's last hiding and its last reactivation are told. They leave a reader's copy as all of them would,
// and an account that keeps coming and going then costs a reader who is behind no more than two walks.
func (p *page) hide(h record.Hiding, now moment) (ended bool) {
	ahead := &p.feed.lookahead
	if ahead.of(hiding(h.DID)) != now {
		return true
	}
	reactivated := ahead.of(string(h.DID)) > now
	return p.walkRepo(string(h.DID), func(e index.Entry) {
		if e.CID() == "" || reactivated && ahead.of(e.URI()) > now { // it may never have been hidden, and a reader may not undo a delete
			return
		}
		p.add(Change{Event: record.Event{Op: record.Delete, Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), Cause: record.Hidden, Status: h.Status}})
	})
}

// reactivate creates the records of an account that is no longer hidden.
func (p *page) reactivate(did string, now moment) (ended bool) {
	if p.Records {
		return p.family(did, p.index.Authored(did), now)
	}
	if p.feed.lookahead.of(did) != now {
		return true
	}
	return p.walkRepo(did, func(e index.Entry) {
		if e.Live() {
			p.add(Change{Event: creation(e)})
		}
	})
}

// walkRepo walks through an account's rows in the wanted collections.
func (p *page) walkRepo(did string, visit func(index.Entry)) (ended bool) {
	wanted := func(yield func(index.Entry) bool) {
		for e := range p.index.Authored(did) {
			if p.wanted[e.Collection().NSID] && !yield(e) {
				return
			}
		}
	}
	return p.walk(func(int) iter.Seq[index.Entry] { return p.byKey(wanted) }, 0, visit)
}

// walk visits the entries at each depth until the page is full. The reader's cursor says how far
// it has come, and each list must go on from there, by key.
func (p *page) walk(lists func(depth int) iter.Seq[index.Entry], deepest int, visit func(index.Entry)) (ended bool) {
	w := &p.Cursor.walk
	w.begun = true
	for ; ; w.depth, w.after = w.depth+1, "" {
		for e := range lists(w.depth) {
			if p.room <= 0 {
				return false
			}
			w.after, p.room = e.URI(), p.room-lookBytes
			visit(e)
		}
		p.current = weak.Pointer[scan]{}
		if w.depth >= deepest {
			return true
		}
	}
}

// A scan has the next records of a walk, and says whether they are the last at its depth.
type scan struct {
	bookmarks []index.Bookmark
	last      bool
}

// A scanStart is the same for all who are at one point of one feed.
type scanStart struct {
	Cursor
	records bool
	wanted  string
}

// byKey makes a list for walk of candidates that come in no order. A scan reads them all, so the
// feed keeps the latest ones for all its readers, who then hold nothing between pages.
func (p *page) byKey(candidates iter.Seq[index.Entry]) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for ahead := p.current.Value(); p.index.Err() == nil; {
			if ahead == nil || p.taken == len(ahead.bookmarks) && !ahead.last {
				ahead = p.scan(candidates, ahead)
				p.current, p.taken = weak.Make(ahead), 0
			}
			for ; p.taken < len(ahead.bookmarks); p.taken++ {
				if e := p.index.At(ahead.bookmarks[p.taken]); e.Exists() && !yield(e) {
					return
				}
			}
			if ahead.last {
				return
			}
		}
	}
}

// scan never returns the one that is used up, as it might if all its rows have been dropped.
func (p *page) scan(candidates iter.Seq[index.Entry], usedUp *scan) *scan {
	const scanBytes, bookmarkBytes = 512, 8
	start := scanStart{p.Cursor, p.Records, fmt.Sprint(p.wanted)}
	s, kept := p.feed.scans.Get(start)
	if !kept || s == usedUp {
		s = new(scan)
		s.bookmarks, s.last = index.NextByKey(candidates, start.walk.after, perScan)
		if p.index.Err() == nil {
			p.feed.scans.Add(start, s, scanBytes+len(start.wanted)+bookmarkBytes*len(s.bookmarks))
		}
	}
	return s
}

func creation(e index.Entry) record.Event {
	return record.Event{Op: record.Create, Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), Subject: e.Link(record.Subject)}
}

// announce adds an event with its record, or the delete that stands for a withdrawn one.
func (p *page) announce(event record.Event, e index.Entry) {
	if !p.wanted[event.Collection()] {
		return
	}
	if e.Withdrawn() {
		p.withdraw(e)
		return
	}
	c := Change{Event: event}
	if e.Size() > 0 {
		c.Record = e.AsWritten()
	}
	p.add(c)
}

// withdraw deletes a record that the reader may have. An initial sync names no deletes.
func (p *page) withdraw(e index.Entry) {
	if !p.Cursor.InInitialSync() {
		p.add(Change{Event: record.Event{Op: record.Delete, Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), Cause: withdrawn}})
	}
}

func (p *page) add(c Change) {
	if p.wanted[c.Collection()] {
		c.Cursor = p.Cursor
		p.changes = append(p.changes, c)
		p.room -= c.size()
	}
}
