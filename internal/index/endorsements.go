package index

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A subject has the supporting records of each endorser, so that a member
// leaves with their last one.
type subject struct {
	endorsers []endorser // by DID, hidden accounts included
	count     int        // of the visible ones
}

type endorser struct {
	*actor
	records int
}

func (s *subject) find(did syntax.DID) (int, bool) {
	return slices.BinarySearchFunc(s.endorsers, did, func(e endorser, did syntax.DID) int { return cmp.Compare(e.DID, did) })
}

var nobody = &subject{}

func (x *Index) subject(name string) *subject { return cmp.Or(x.subjects[name], nobody) }

func (x *Index) countEndorsement(e *Entry, sign int) {
	if e.table.Kind != record.Endorsement || len(e.links) == 0 {
		return
	}
	name := e.Link(record.Endorses)
	s := x.subjects[name]
	if s == nil {
		s = &subject{}
		x.subjects[name] = s
	}
	i, found := s.find(e.author.DID)
	if !found {
		s.endorsers = slices.Insert(s.endorsers, i, endorser{actor: e.author})
	}
	s.endorsers[i].records += sign
	gone := s.endorsers[i].records == 0
	if gone {
		s.endorsers = slices.Delete(s.endorsers, i, i+1)
	}
	if (gone || !found) && e.author.Visible() {
		s.count += sign
	}
	if len(s.endorsers) == 0 {
		delete(x.subjects, name)
	}
}

// recountEndorser follows an account that has just become visible or hidden.
func (x *Index) recountEndorser(a *actor) {
	sign := -1
	if a.Visible() {
		sign = +1
	}
	for _, name := range x.endorsedBy(a.DID) {
		x.subjects[name].count += sign
	}
}

func (x *Index) endorsedBy(did syntax.DID) []string {
	var names []string
	for e := range x.authored(did) {
		names = slices.AppendSeq(names, e.linked(record.Endorses))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// EndorsedBy returns the sorted subjects that an account endorses, and whether it is visible.
func (x *Index) EndorsedBy(did syntax.DID) (subjects []string, visible bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.endorsedBy(did), !x.hidden(string(did))
}

// Support counts an account's live endorsements of a subject, visible or not.
func (x *Index) Support(name string, did syntax.DID) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	s := x.subject(name)
	if i, found := s.find(did); found {
		return s.endorsers[i].records
	}
	return 0
}

// merged returns the subjects as one, with each endorser once.
func (x *Index) merged(names []string) *subject {
	if len(names) == 1 {
		return x.subject(names[0])
	}
	var all []endorser
	for _, name := range names {
		all = append(all, x.subject(name).endorsers...)
	}
	all = slices.DeleteFunc(all, func(e endorser) bool { return !e.Visible() })
	slices.SortFunc(all, func(a, b endorser) int { return cmp.Compare(a.DID, b.DID) })
	all = slices.CompactFunc(all, func(a, b endorser) bool { return a.actor == b.actor })
	return &subject{all, len(all)}
}

// A Tally is the endorsers of one subject, or of several names for one.
type Tally struct {
	Count int
	// Among counts those who are in the given set.
	Among int
	// Endorsers is a page of DIDs, in order. More says that others follow.
	Endorsers []string
	More      bool
}

// Tally counts the endorsers of any of names, and lists up to limit after a DID.
func (x *Index) Tally(names []string, among map[syntax.DID]bool, after syntax.DID, limit int) Tally {
	x.mu.RLock()
	defer x.mu.RUnlock()
	s := x.merged(names)
	tally := Tally{Count: s.count, Endorsers: make([]string, 0, min(limit, s.count))}
	start, found := s.find(after)
	if found {
		start++
	}
	for _, e := range s.endorsers[start:] {
		if !e.Visible() {
			continue
		}
		if tally.More = len(tally.Endorsers) == limit; tally.More {
			break
		}
		tally.Endorsers = append(tally.Endorsers, string(e.DID))
	}
	for i := 0; i < len(s.endorsers) && len(among) > 0; i++ {
		if e := s.endorsers[i]; among[e.DID] && e.Visible() {
			tally.Among++
		}
	}
	return tally
}

// A Ranked is a subject with its number of endorsers.
type Ranked struct {
	Subject string `json:"subject"`
	Count   int    `json:"count"`
}

// MostEndorsed returns the limit subjects with the most endorsers; ties go by name.
func (x *Index) MostEndorsed(limit int) []Ranked {
	x.mu.RLock()
	defer x.mu.RUnlock()
	best := newFirsts(limit, func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Subject, b.Subject))
	})
	for name, s := range x.subjects {
		if s.count > 0 {
			best.offer(Ranked{name, s.count})
		}
	}
	return best.items
}

// Sets returns what the public sets must hold.
func (x *Index) Sets() map[string][]string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	sets := make(map[string][]string, len(x.subjects))
	for name, s := range x.subjects {
		for _, e := range s.endorsers {
			if e.Visible() {
				sets[name] = append(sets[name], string(e.DID))
			}
		}
	}
	return sets
}
