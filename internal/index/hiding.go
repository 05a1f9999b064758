package index

import (
	"iter"

	"endorsed/internal/record"
)

// A record is hidden while its account is inactive or blocked, or while a labeler has taken down
// either of them. It is kept, and shown again if that ends.
//
// Whether a takedown counts depends on the clock and on the labelers that the daemon names. The
// index asks neither. Public keys and readers' copies must change with it, and only a commit can
// change those. So the planner writes its verdict into the label's row, as record.Label.Enforced,
// and every process goes by that. Misjudged finds the verdicts that need a new commit.

// Few rows have these flags, so asking for one seldom reads a row.
const (
	hidden    Flag = "#hidden"    // of an account, for any reason
	takenDown Flag = "#takenDown" // of a record, by a label on the record itself
	enforced  Flag = "#enforced"  // of a label
)

// takedowns has the takedown labels that are no negation, by when they expire.
var takedowns = numbered(1)

// Takedowns counts the labels that hide a URI or a DID.
func (s *Snapshot) Takedowns(subject string) (count int) {
	t := &s.tables[labelTable]
	if t.flags[enforced] == nil {
		return 0
	}
	for range t.posted(t.key(subjects, subject), enforced) {
		count++
	}
	return count
}

// Hidden reports whether a DID is known to be inactive, blocked or taken down.
func (s *Snapshot) Hidden(did string) bool {
	if t := &s.tables[actorTable]; t.flags[hidden] != nil {
		for e := range t.posted(t.key(names, did), hidden) {
			if e.isAt(did) {
				return true
			}
		}
	}
	return s.Takedowns(did) > 0 // it may have no row
}

// Hides reports whether a record is hidden, or would be if it were held.
func (s *Snapshot) Hides(ref record.Ref) bool {
	return s.Hidden(string(ref.DID())) || s.Takedowns(ref.URI) > 0
}

func (e Entry) hidden() bool { return e.Has(takenDown) || e.Snapshot().Hidden(e.did()) }

// Erased reports whether an account's deletion has removed all that it wrote up to an event. One that is forgotten counts too.
func (s *Snapshot) Erased(event record.Event) bool {
	author := s.actor(string(event.DID()))
	return !author.Exists() || event.Rev <= author.actor().Erased
}

// StaleTakedowns yields the takedown labels whose Enforced is wrong by now. With all false it looks only
// at those that are enforced and have expired, which costs nothing while there are none.
func (s *Snapshot) StaleTakedowns(all bool) iter.Seq[record.Label] {
	return func(yield func(record.Label) bool) {
		now, among := s.index.now().UnixMicro(), enforced
		if all {
			among = held
		}
		for expiry, e := range s.tables[labelTable].rising(among, nil, takedowns) {
			if !all && expiry > now {
				return
			}
			if l := e.label(); l.Enforced != l.Hides(now, s.Meta) && !yield(e.copied().label()) {
				return
			}
		}
	}
}

func (d *draft) replaceTakedown(old, next Entry, l record.Label) {
	d.set(old, enforced, false)
	d.set(next, enforced, l.Enforced)
	if l.OnAccount() {
		d.change.noteAccount(l.URI)
		if actor := d.actor(l.URI); actor.Exists() {
			d.showActor(actor, l.URI, actor.Visible())
		} else {
			d.noteWatchers(l.URI)
		}
		return
	}
	e, down := d.Entry(l.URI), d.Takedowns(l.URI) > 0
	if !e.Exists() || e.Has(takenDown) == down {
		return
	}
	d.set(e, takenDown, down)
	d.showRecord(e, !d.Hidden(e.did()))
	d.noteChange(e)
}

// showActor shows or hides an account with all that it has. The zero Entry stands for one without a row.
func (d *draft) showActor(actor Entry, did string, wasVisible bool) {
	standing := actor.standing()
	visible := standing.Visible() && d.Takedowns(did) == 0
	d.set(actor, shown, visible)
	d.set(actor, hidden, !visible)
	if visible == wasVisible {
		return
	}
	d.noteWatchers(did)
	for e := range d.Authored(did) {
		d.showRecord(e, visible)
		d.noteChange(e)
	}
}

func (d *draft) noteWatchers(did string) {
	for t := range d.collections {
		if t.rules.Watches == "" {
			continue
		}
		for e := range t.Linking(t.rules.Watches, did) {
			d.change.noteRecord(e, did) // first, so that it is not its author's doing
			d.noteChange(e)
		}
	}
}

func (d *draft) showRecord(e Entry, authorVisible bool) {
	d.set(e, shown, authorVisible && e.conforms() && !e.Has(takenDown))
	d.count(e, authorVisible && !e.Has(takenDown))
}
