package record

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// Late is how far a source may be behind while the index counts as complete.
const Late = 10 * time.Minute

// Repos counts the accounts that are not blocked, and those of them whose repos the index may lack.
type Repos struct {
	Total       int `json:"repos"`
	Unread      int `json:"unread"`
	Unavailable int `json:"unavailable"`
}

// Count adds an account, or takes it off.
func (r *Repos) Count(a *Actor, sign int) {
	switch {
	case a.Blocked:
		return
	case a.Task.Unavailable:
		r.Unavailable += sign
	case a.Task.Repo >= Unread:
		r.Unread += sign
	}
	r.Total += sign
}

// FewUnread reports whether at most 5% are unread.
func (r Repos) FewUnread() bool { return 20*r.Unread <= r.Total }

// A Coverage is how much of the network a store holds, by its rows alone.
//
// A gap is repaired in steps: every known repo is queued, discovery queues the others, the
// queue drains, and the public keys are audited. Each step's number is set to one past the Gap that it
// answers. A new gap thus undoes them all, and a step that was under way cannot answer it.
type Coverage struct {
	Repos
	Gap                 int64
	Discovered, Audited bool
	// HostLag is how far the cursor's host was itself behind the network.
	HostLag time.Duration
	// Labelers has the Named time of each that the store's daemon follows.
	Labelers map[syntax.DID]int64
}

// NewCoverage reads a store's counts and metadata.
func NewCoverage(repos Repos, labelers []syntax.DID, meta func(MetaKey) int64) Coverage {
	s := Coverage{Repos: repos, Gap: meta(Gap), HostLag: time.Duration(meta(CursorLag)) * time.Microsecond, Labelers: map[syntax.DID]int64{}}
	s.Discovered, s.Audited = meta(Discovered) > s.Gap, meta(Audited) > s.Gap
	if meta(Queued) <= s.Gap {
		s.Unread = s.Total - s.Unavailable
	}
	for _, did := range labelers {
		if named := meta(Named(did)); named != 0 {
			s.Labelers[did] = named
		}
	}
	return s
}

// Read reports whether the repos have been found and read since the last gap.
func (s Coverage) Read() bool { return s.Discovered && s.FewUnread() }

// Heard reports whether all of a labeler's labels were stored a short while ago.
func (s Coverage) Heard(labeler syntax.DID, now int64) bool {
	return now-s.Labelers[labeler] < Late.Microseconds()
}

// Complete leaves out only the age of the cursor, which a reader must check: a daemon that is down cannot.
func (s Coverage) Complete(now int64) bool {
	complete := s.Read() && s.Audited && s.HostLag < Late
	for labeler := range s.Labelers {
		complete = complete && s.Heard(labeler, now)
	}
	return complete
}
