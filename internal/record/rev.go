package record

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// LastRevAt returns the highest rev that a right clock has given by a time.
func LastRevAt(at int64) syntax.TID {
	const maxClockID = 1<<10 - 1
	return syntax.NewTID(at, maxClockID)
}

// A Rewind notes that a repo's revs have gone back, from Left to Resumed. Between
// the two, a write may be new or a replay of the history that the repo has left.
type Rewind struct {
	Left    syntax.TID `json:"left,omitzero"`
	Resumed syntax.TID `json:"resumed,omitzero"`
}

// To returns the rewind once the repo, which has been at left, is found at now.
func (r Rewind) To(now, left syntax.TID) Rewind {
	left = max(left, r.Left)
	if now >= left {
		return Rewind{}
	}
	return Rewind{Left: left, Resumed: now}
}

// Suspects reports whether a rev is likely to be of the old history. A wary
// caller also hears of every rev that a replay of that history could have.
func (r Rewind) Suspects(rev syntax.TID, wary bool) bool {
	if rev <= r.Resumed || rev > r.Left {
		return false
	}
	nearer := r.Left.Integer()-rev.Integer() < rev.Integer()-r.Resumed.Integer()
	return nearer || wary && r.Left.Time().Sub(rev.Time()) < Retention
}

// ClockSkew is how far ahead a stranger's clock may be and still count as right.
const ClockSkew = 5 * time.Minute
