package index

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A set is a public set as it must be. It has the supporting records of each
// member, so that a member leaves with their last one.
type set struct {
	members []member // by DID, hidden accounts included
	count   int      // of the visible ones
}

type member struct {
	*actor
	records int
}

func (s *set) find(did syntax.DID) (int, bool) {
	return slices.BinarySearchFunc(s.members, did, func(e member, did syntax.DID) int { return cmp.Compare(e.DID, did) })
}

var nobody = &set{}

func (x *Index) set(name string) *set { return cmp.Or(x.sets[name], nobody) }

func (x *Index) countMember(e *Entry, sign int) {
	name := e.Link(record.Member)
	if name == "" {
		return
	}
	s := x.sets[name]
	if s == nil {
		s = &set{}
		x.sets[name] = s
	}
	i, found := s.find(e.author.DID)
	if !found {
		s.members = slices.Insert(s.members, i, member{actor: e.author})
	}
	s.members[i].records += sign
	gone := s.members[i].records == 0
	if gone {
		s.members = slices.Delete(s.members, i, i+1)
	}
	if (gone || !found) && e.author.Visible() {
		s.count += sign
	}
	if len(s.members) == 0 {
		delete(x.sets, name)
	}
}

// recountMember follows an account that has just become visible or hidden.
func (x *Index) recountMember(a *actor) {
	sign := -1
	if a.Visible() {
		sign = +1
	}
	for _, name := range x.setsOf(a.DID) {
		x.sets[name].count += sign
	}
}

func (x *Index) setsOf(did syntax.DID) []string {
	var names []string
	for e := range x.authored(did) {
		names = slices.AppendSeq(names, e.Links(record.Member))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SetsOf returns the sorted sets that an account has records for, and whether it is visible.
func (x *Index) SetsOf(did syntax.DID) (names []string, visible bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.setsOf(did), !x.hidden(string(did))
}

// Support counts an account's live records that put it in a set, visible or not.
func (x *Index) Support(name string, did syntax.DID) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	s := x.set(name)
	if i, found := s.find(did); found {
		return s.members[i].records
	}
	return 0
}

// merged returns the sets as one, with each member once.
func (x *Index) merged(names []string) *set {
	if len(names) == 1 {
		return x.set(names[0])
	}
	var all []member
	for _, name := range names {
		all = append(all, x.set(name).members...)
	}
	all = slices.DeleteFunc(all, func(e member) bool { return !e.Visible() })
	slices.SortFunc(all, func(a, b member) int { return cmp.Compare(a.DID, b.DID) })
	all = slices.CompactFunc(all, func(a, b member) bool { return a.actor == b.actor })
	return &set{all, len(all)}
}

// A Tally is the members of one set, or of several taken as one.
type Tally struct {
	Count int
	// Among counts those who are in the given set.
	Among int
	// Members is a page of DIDs, in order. More says that others follow.
	Members []string
	More    bool
}

// Tally counts the members of any of names, and lists up to limit after a DID.
func (x *Index) Tally(names []string, among map[syntax.DID]bool, after syntax.DID, limit int) Tally {
	x.mu.RLock()
	defer x.mu.RUnlock()
	s := x.merged(names)
	tally := Tally{Count: s.count, Members: make([]string, 0, min(limit, s.count))}
	start, found := s.find(after)
	if found {
		start++
	}
	for _, e := range s.members[start:] {
		if !e.Visible() {
			continue
		}
		tally.More = len(tally.Members) == limit
		if tally.More {
			break
		}
		tally.Members = append(tally.Members, string(e.DID))
	}
	for i := 0; i < len(s.members) && len(among) > 0; i++ {
		if e := s.members[i]; among[e.DID] && e.Visible() {
			tally.Among++
		}
	}
	return tally
}

// A Ranked is a set with its number of members.
type Ranked struct {
	Subject string `json:"subject"`
	Count   int    `json:"count"`
}

// LargestSets returns the limit sets with the most members; ties go by name.
func (x *Index) LargestSets(limit int) []Ranked {
	x.mu.RLock()
	defer x.mu.RUnlock()
	best := newFirsts(limit, func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Subject, b.Subject))
	})
	for name, s := range x.sets {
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
	sets := make(map[string][]string, len(x.sets))
	for name, s := range x.sets {
		for _, e := range s.members {
			if e.Visible() {
				sets[name] = append(sets[name], string(e.DID))
			}
		}
	}
	return sets
}
