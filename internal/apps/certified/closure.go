package certified

import (
	"slices"
	"strings"

	"endorsed/internal/index"
)

// The limits of a closure.
const (
	MaxDegree = 3
	// maxFanOut caps the awards followed out of one ring.
	maxFanOut  = 100_000
	maxReached = 3000
	maxVia     = 64
)

// A Reached is an account in a closure.
type Reached struct {
	DID    string
	Degree int
	// Via has its endorsers in the ring before, sorted; none at degree 1.
	Via []string
}

// Closure returns the accounts within degree endorsements of viewer, by degree
// and then DID, and whether a limit cut it short.
func Closure(s *index.Snapshot, viewer string, degree int) (accounts []Reached, truncated bool) {
	return closureWithin(s, viewer, degree, maxFanOut)
}

func closureWithin(s *index.Snapshot, viewer string, degree, fanOut int) (accounts []Reached, truncated bool) {
	w := walk{s.Table(award), make(map[string]*Reached, maxReached), fanOut}
	w.seen[viewer] = &Reached{}
	ring := []Reached{{DID: viewer}}
	for d := 1; d <= min(degree, MaxDegree) && !truncated; d++ {
		var next []*Reached
		next, truncated = w.beyond(ring, d)
		start := len(accounts)
		for _, account := range next {
			if s.Hidden(account.DID) {
				continue
			}
			if len(accounts) == maxReached {
				return accounts, true
			}
			accounts = append(accounts, *account)
		}
		ring = accounts[start:]
	}
	return accounts, truncated
}

// A walk is one breadth-first search.
type walk struct {
	awards *index.Table
	seen   map[string]*Reached
	fanOut int
}

// beyond returns the unseen accounts that a ring endorses, by DID. The ring is
// sorted too, so the cap always falls in one place.
func (w *walk) beyond(ring []Reached, degree int) (found []*Reached, truncated bool) {
	read := 0
	for _, issuer := range ring {
		truncated = read >= w.fanOut
		if truncated {
			break
		}
		for e := range w.awards.By(issuer.DID) {
			read++
			if e.Has(stands) {
				found = w.reach(found, e.Link(subjectDID), issuer.DID, degree)
			}
		}
	}
	slices.SortFunc(found, func(a, b *Reached) int { return strings.Compare(a.DID, b.DID) })
	return found, truncated
}

// reach follows one endorsement, and appends its subject to found if that is new.
func (w *walk) reach(found []*Reached, subject, issuer string, degree int) []*Reached {
	account := w.seen[subject]
	if account == nil {
		account = &Reached{DID: subject, Degree: degree}
		w.seen[subject], found = account, append(found, account)
	}
	count := len(account.Via)
	if degree > 1 && account.Degree == degree && (count == 0 || count < maxVia && account.Via[count-1] != issuer) {
		account.Via = append(account.Via, issuer)
	}
	return found
}
