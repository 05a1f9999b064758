package ingest

import "endorsed/internal/base/skip"

const tooLargeToStore skip.Cause = "too_large_for_store"

// smallBody cannot be why a commit was too large.
const smallBody = 64 << 10

// A portion is how much one commit may take. It is less for a while after the store has refused one for its size.
type portion struct {
	bytes int
	// bodiless is the URI of a record that was refused even alone. Its body is left out.
	bodiless string
}

// shrink reports whether there is a smaller commit to try in the place of p's.
func (n *portion) shrink(p *plan) bool {
	switch {
	case n.bytes > 1:
		n.bytes = max(min(n.bytes, p.weight)/4, 1)
	case len(p.order) > 0 && p.weight > smallBody && n.bodiless != p.order[0]:
		n.bodiless = p.order[0]
	default:
		n.bodiless = ""
		return false
	}
	return true
}

// grow follows a commit that was stored.
func (n *portion) grow() { *n = portion{bytes: min(batchBytes, n.bytes+n.bytes/8+changeBytes)} }
