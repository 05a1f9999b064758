package index

import (
	"cmp"
	"strings"

	"endorsed/internal/index/segment"
	"endorsed/internal/record"
)

// Two tables follow from the records that make public sets. A member is an account in
// a set, with the number of its records that put it there; it is shown while the
// account is. A tally is a set with shown members, and their number.

// memberID sorts by DID, as a space is below any of a DID's characters.
func memberID(did, set string) string { return did + " " + set }

func (e Entry) member() (did, set string) {
	did, set, _ = strings.Cut(e.doc.Name(), " ")
	return did, set
}

// bySize has the tallies, the largest first, and namesBySize those whose subjects are not DIDs.
var bySize, namesBySize = numbered(0), numbered(1)

func (d *draft) countSupport(e Entry, sign int) {
	if set := e.row().link(record.Member); set != "" && !e.Has(takenDown) {
		d.support[memberID(e.did(), set)] += sign
	}
}

func (d *draft) settleMembers() {
	d.settleNumbers(memberTable, d.support, func(s *stager, e Entry) {
		did, set := e.member()
		for _, key := range [...]segment.Key{s.seed.hash(did).in(authors), s.seed.hash(set).in(subjects)} {
			s.Post(key)
			s.Place(key, 0)
		}
	})
}

func (d *draft) settleTallies() {
	d.settleNumbers(tallyTable, d.members, func(s *stager, e Entry) {
		s.Place(bySize, -e.number())
		if !strings.HasPrefix(e.doc.Name(), "did:") {
			s.Place(namesBySize, -e.number())
		}
	})
}

// settleNumbers adds to the rows of a table of numbers, which keeps no zero.
func (d *draft) settleNumbers(place int, gains map[string]int, list func(*stager, Entry)) {
	t := &d.tables[place]
	s := newStager(t)
	for id, gain := range gains {
		if gain == 0 {
			continue
		}
		old := t.find(id)
		if number := old.number() + int64(gain); number > 0 {
			list(s, s.add(id, id, appendNumber(s.value, number), ""))
		} else {
			d.drop(old)
		}
	}
	d.seat(place, s.finish())
}

func (d *draft) replaceMember(old, next Entry, wasShown bool) {
	if wasShown {
		_, set := old.member()
		d.members[set]--
	}
	did, _ := cmp.Or(next, old).member()
	if next.Exists() {
		d.showMember(next, !d.Hidden(did))
	}
	author := d.seed.hash(did)
	switch {
	case !old.Exists():
		d.usage[author] = d.usage[author].plus(Usage{Sets: 1})
	case !next.Exists():
		d.usage[author] = d.usage[author].plus(Usage{Sets: -1})
	}
}

func (d *draft) showMember(e Entry, visible bool) {
	if e.Shown() == visible {
		return
	}
	d.set(e, shown, visible)
	if _, set := e.member(); visible {
		d.members[set]++
	} else {
		d.members[set]--
	}
}
