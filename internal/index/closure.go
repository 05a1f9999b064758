package index

import (
	"slices"
	"strings"

	"endorsed/internal/record"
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
func (x *Index) Closure(viewer string, degree int) (accounts []Reached, truncated bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.closure(viewer, degree, maxFanOut)
}

func (x *Index) closure(viewer string, degree, fanOut int) (accounts []Reached, truncated bool) {
	w := walk{Index: x, awards: x.ofKind[record.Award], seen: map[*posting]bool{}, badges: map[*posting]*Entry{}}
	w.seen[w.awards.links[record.Subject][viewer]] = true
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
			if w.seen[c.subject] = true; d == 1 {
				via = nil
			}
			accounts = append(accounts, Reached{c.subject.value, d, via})
		}
		ring = accounts[start:]
	}
	return accounts, truncated
}

// A walk is one breadth-first search. It knows accounts and badges by their
// postings, which saves hashing a DID or a URI for every award.
type walk struct {
	*Index
	awards *table
	seen   map[*posting]bool
	badges map[*posting]*Entry // nil for a badge that is no endorsement
}

// A candidate is an account with the awards that may bring it into the next ring.
type candidate struct {
	subject *posting
	awards  []*Entry
}

// candidates returns the unseen accounts that ring has given an endorsement
// badge, by DID. The ring is sorted too, so the cap always falls in one place.
func (w *walk) candidates(ring []Reached, fanOut int) (found []candidate, truncated bool) {
	places, followed := map[*posting]int{}, 0
	for _, issuer := range ring {
		if truncated = followed >= fanOut; truncated {
			break
		}
		for award := range w.awards.showing(record.Author, issuer.DID) {
			followed++
			subject := award.posting(record.Subject)
			if subject == nil || w.seen[subject] || w.badge(award) == nil {
				continue
			}
			place, ok := places[subject]
			if !ok {
				place, found = len(found), append(found, candidate{subject: subject})
				places[subject] = place
			}
			found[place].awards = append(found[place].awards, award)
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return strings.Compare(a.subject.value, b.subject.value) })
	return found, truncated
}

func (w *walk) badge(award *Entry) *Entry {
	key := award.posting(record.Badge)
	definition, known := w.badges[key]
	if !known {
		if definition = w.definition(award); definition.text("badgeType") != endorsementBadge {
			definition = nil
		}
		w.badges[key] = definition
	}
	return definition
}

// endorsers returns who endorses a candidate, in the ring's order.
func (w *walk) endorsers(c candidate) (via []string) {
	if w.hidden(c.subject.value) {
		return nil
	}
	for _, award := range c.awards {
		if len(via) > 0 && via[len(via)-1] == award.DID() || !w.stands(award, w.badge(award)) {
			continue
		}
		if via = append(via, award.DID()); len(via) == maxVia {
			break
		}
	}
	return via
}
