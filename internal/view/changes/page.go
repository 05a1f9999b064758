package changes

import (
	"cmp"
	"context"
	"iter"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// pageBytes bounds a page, but for its last change. Whatever is looked at takes lookBytes of it, so a page also ends in time.
const (
	pageBytes = 256 << 10
	lookBytes = 64
)

// perScan is how many bookmarks a walk takes from one scan of its candidates.
var perScan = 32 << 10

// A page is part of either feed, in the making. Its index has at least the commits that it goes through.
type page struct {
	*Reader
	index   *index.Snapshot
	changes []Change
	room    int
}

// nextEvents makes a page of the plain feed. A commit's own events are bounded, and all go into one.
func (r *Reader) nextEvents(ctx context.Context) ([]Change, error) {
	c, err := r.unfinished(ctx)
	if err != nil {
		return nil, err
	}
	if c.steps() > len(c.events) { // only the step of an account looks ahead
		r.feed.births.Lock()
		defer r.feed.births.Unlock()
		head, _ := r.feed.view.Head()
		if err := r.feed.births.cover(ctx, r.feed, c.before, head); err != nil {
			return nil, err
		}
	}
	p := &page{Reader: r, index: r.feed.view.Snapshot(), room: pageBytes}
	p.step(c)
	for r.Place.steps > 0 && (p.room > 0 || r.Place.steps < len(c.events)) {
		p.step(c)
	}
	return p.changes, nil
}

// step takes the reader's next step in a commit, or goes on with the one under way.
func (p *page) step(c commit) {
	step := p.Place.steps
	if !p.Place.walk.begun {
		step++
	}
	p.room -= lookBytes
	now, given := c.moment(step), len(p.changes)
	p.Place.commit, p.Place.steps = c.at, step
	ended := true
	switch account := step - len(c.events) - 1; {
	case step > c.steps():
	case account >= len(c.returned):
		ended = p.hide(c.hidden[account-len(c.returned)], now)
	case account >= 0:
		ended = p.show(string(c.returned[account]), now)
	case !p.Records:
		p.tell(c.events[step-1])
	case isBirth(c.events[step-1]):
		ended = p.birth(c.events[step-1].Ref, now)
	default:
		p.pass(c.events[step-1], now)
	}
	if !ended {
		return
	}
	p.Place = c.after(step)
	p.Shed()
	if len(p.changes) > given {
		p.changes[len(p.changes)-1].Place = p.Place
	}
}

// tell hands on a logged event, as far as it may be told by now. The write of a hidden record is
// left to the record's return. Every delete is sent, since a reader may hold that record.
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
// Only an account's last hiding and its last return are told. They leave a reader's copy as all of them would,
// and an account that keeps coming and going then costs a reader who is behind no more than two walks.
func (p *page) hide(h record.Hiding, now moment) (ended bool) {
	births := &p.feed.births
	if births.of(hiding(h.DID)) != now {
		return true
	}
	returned := births.of(string(h.DID)) > now
	return p.walkRepo(string(h.DID), func(uri string) {
		e := p.index.Undeleted(uri)
		if !e.Exists() || returned && births.of(uri) > now { // it may never have been hidden, and a reader may not undo a delete
			return
		}
		p.add(Change{Event: record.Event{Op: record.Delete, Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), Cause: record.Hidden, Status: h.Status}})
	})
}

// show creates the records of an account that has returned.
func (p *page) show(did string, now moment) (ended bool) {
	if p.Records {
		return p.family(did, p.index.Authored(did), now)
	}
	if p.feed.births.of(did) != now {
		return true
	}
	return p.walkRepo(did, func(uri string) {
		if e := p.index.Live(uri); e.Exists() {
			p.add(Change{Event: creation(e).Event})
		}
	})
}

// walkRepo walks through an account's rows in the wanted collections.
func (p *page) walkRepo(did string, visit func(uri string)) (ended bool) {
	wanted := func(yield func(index.Entry) bool) {
		for e := range p.index.Authored(did) {
			if p.wanted[e.Collection().NSID] && !yield(e) {
				return
			}
		}
	}
	return p.walk(func(int) iter.Seq[index.Entry] { return wanted }, 0, visit)
}

// walk visits the candidates at each depth, by key, until the page is full. The reader's place says how far it has come.
func (p *page) walk(candidates func(depth int) iter.Seq[index.Entry], deepest int, visit func(uri string)) (ended bool) {
	w := &p.Place.walk
	w.begun = true
	for p.room > 0 {
		switch {
		case p.taken < len(p.ahead):
			uri := p.index.URIAt(p.ahead[p.taken])
			p.taken++
			p.room -= lookBytes
			w.after = cmp.Or(uri, w.after)
			visit(uri)
		case !p.drained:
			p.ahead, p.drained = index.NextByKey(candidates(w.depth), w.after, perScan)
			p.taken = 0
		case w.depth < deepest:
			w.depth, w.after, p.drained = w.depth+1, "", false
		default:
			p.Shed()
			return true
		}
	}
	return false
}

func creation(e index.Entry) Change {
	event := record.Event{Op: record.Create, Ref: e.Ref(), Rev: e.Rev(), CID: e.CID(), Subject: e.Link(record.Member)}
	return Change{Event: event, version: e}
}

func (p *page) add(c Change) {
	if p.wanted[c.Collection()] {
		c.Place = p.Place
		p.changes = append(p.changes, c)
		p.room -= c.Size()
	}
}
