package index

import (
	"maps"
	"slices"

	"endorsed/internal/record"
)

const endorsementBadge = "endorsement"

func (x *Index) definition(award *Entry) *Entry {
	return x.ofKind[record.Definition].get(award.Link(record.Badge))
}

func (x *Index) badgeType(award *Entry) (string, bool) {
	definition := x.definition(award)
	return definition.text("badgeType"), definition != nil
}

func (x *Index) isEndorsement(badge string) bool {
	return x.ofKind[record.Definition].get(badge).text("badgeType") == endorsementBadge
}

// Response returns the newest response to an award by the award's subject, or nil.
func (x *Index) Response(award *Entry) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.response(award)
}

func (x *Index) response(award *Entry) (newest *Entry) {
	subject := award.Link(record.Subject)
	for e := range x.ofKind[record.Response].showing(record.About, award.URI()) {
		if e.did() == subject && (newest == nil || byAge(e, newest) > 0) {
			newest = e
		}
	}
	return newest
}

// endorses reports whether an award is an edge of the endorsement graph: an
// endorsement of another active account, by an allowed issuer, not rejected.
func (x *Index) endorses(award *Entry) bool {
	definition := x.definition(award)
	if definition.text("badgeType") != endorsementBadge || award.Link(record.About) != "" {
		return false
	}
	subject := award.Link(record.Subject)
	allowed := definition.Link(record.Permits) == "" || definition.permits(award.did())
	return allowed && subject != "" && subject != award.did() && !x.hidden(subject) &&
		x.response(award).text("response") != "rejected"
}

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
	seen := map[string]bool{viewer: true}
	ring := []string{viewer}
	for d := 1; d <= min(degree, MaxDegree) && !truncated; d++ {
		var via map[string][]string
		via, truncated = x.nextRing(ring, seen, fanOut)
		ring = slices.Sorted(maps.Keys(via))
		if room := maxReached - len(accounts); len(ring) > room {
			ring, truncated = ring[:room], true
		}
		for _, did := range ring {
			reached := Reached{DID: did, Degree: d}
			if seen[did] = true; d > 1 {
				reached.Via = via[did]
			}
			accounts = append(accounts, reached)
		}
	}
	return accounts, truncated
}

// nextRing maps each unseen account that ring endorses to its endorsers. The
// ring is sorted, so they come out sorted and the cap always falls in one place.
func (x *Index) nextRing(ring []string, seen map[string]bool, fanOut int) (via map[string][]string, truncated bool) {
	via = map[string][]string{}
	followed := 0
	for _, issuer := range ring {
		if followed >= fanOut {
			return via, true
		}
		for award := range x.ofKind[record.Award].showing(record.Author, issuer) {
			followed++
			subject := award.Link(record.Subject)
			if seen[subject] {
				continue
			}
			endorsers := via[subject]
			if len(endorsers) < maxVia && !slices.Contains(endorsers, issuer) && x.endorses(award) {
				via[subject] = append(endorsers, issuer)
			}
		}
	}
	return via, false
}
