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
func Closure(x *index.Index, viewer string, degree int) (accounts []Reached, truncated bool) {
	return closureWithin(x, viewer, degree, maxFanOut)
}

func closureWithin(x *index.Index, viewer string, degree, fanOut int) (accounts []Reached, truncated bool) {
	s := x.Snapshot()
	defer s.Release()
	w := walk{badges: badgesAt(s), seen: map[string]bool{viewer: true}, defined: map[string]*index.Entry{}}
	ring := []Reached{{DID: viewer}}
	for d := 1; d <= min(degree, MaxDegree) && !truncated; d++ {
		var candidates []candidate
		candidates, truncated = w.candidates(ring, fanOut)
		start := len(accounts)
		for _, c := range candidates {
			via := w.endorsers(c)
			if via == nil {
				continue
			}
			if len(accounts) == maxReached {
				return accounts, true
			}
			w.seen[c.subject] = true
			if d == 1 {
				via = nil
			}
			accounts = append(accounts, Reached{c.subject, d, via})
		}
		ring = accounts[start:]
	}
	return accounts, truncated
}

// A walk is one breadth-first search.
type walk struct {
	badges
	seen    map[string]bool
	defined map[string]*index.Entry // by badge; nil for one that is no endorsement
}

// A candidate is an account with the awards that may bring it into the next ring.
type candidate struct {
	subject string
	awards  []*index.Entry
}

// candidates returns the unseen accounts that ring has given an endorsement
// badge, by DID. The ring is sorted too, so the cap always falls in one place.
func (w *walk) candidates(ring []Reached, fanOut int) (found []candidate, truncated bool) {
	places, read := map[string]int{}, 0
	for _, issuer := range ring {
		truncated = read >= fanOut
		if truncated {
			break
		}
		for e := range w.awards.By(issuer.DID) {
			read++
			subject := e.Link(subjectDID)
			if subject == "" || w.seen[subject] || w.definitionOf(e) == nil {
				continue
			}
			place, ok := places[subject]
			if !ok {
				place, found = len(found), append(found, candidate{subject: subject})
				places[subject] = place
			}
			found[place].awards = append(found[place].awards, e)
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return strings.Compare(a.subject, b.subject) })
	return found, truncated
}

func (w *walk) definitionOf(e *index.Entry) *index.Entry {
	uri := e.Link(badge)
	defined, known := w.defined[uri]
	if !known {
		defined = w.endorsement(e)
		w.defined[uri] = defined
	}
	return defined
}

// endorsers returns who endorses a candidate, in the ring's order.
func (w *walk) endorsers(c candidate) (via []string) {
	if w.Hidden(c.subject) {
		return nil
	}
	for _, e := range c.awards {
		if len(via) > 0 && via[len(via)-1] == e.DID() || !w.stands(e, w.definitionOf(e)) {
			continue
		}
		via = append(via, e.DID())
		if len(via) == maxVia {
			break
		}
	}
	return via
}
