package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// A contest sets a write against what is known of its record.
type contest struct {
	record.Write
	author *account
	old    *version
	// listed is the rev at which the record's repo was last listed whole, if listings cover it.
	listed syntax.TID
	// news is true if the stream has not passed this event before, so that it is no replay.
	news bool
}

func newContest(w record.Write, a *account, old *version, collection *record.Collection) contest {
	c := contest{Write: w, author: a, old: old}
	if collection == nil || !collection.Single {
		c.listed = a.Sync.Rev
	}
	return c
}

// held returns the rev to beat. A record without a row is known to be gone as of
// its account's erasure and the last listing.
func (c *contest) held() syntax.TID {
	if c.old != nil {
		return c.old.Rev
	}
	return max(c.author.Erased, c.listed)
}

func (c *contest) differs() bool {
	return c.old == nil && c.CID != "" || c.old != nil && c.CID != c.old.CID
}

// decide is the whole ordering rule: the higher rev wins, and a listing beats whatever
// was held before it began. Where revs cannot be trusted it is unsure, and the repo must be asked.
func (c *contest) decide(now int64) (wins, unsure bool) {
	held, revives := c.held(), c.old != nil && c.old.Deleted()
	switch {
	case c.Listed:
		return c.old == nil || c.Rev > held || c.Overrules == held || c.Rev == held && c.differs(), false
	case c.Rev > held && c.author.Rewind.Suspects(c.Rev, revives || !c.news):
		return false, c.differs()
	case c.Rev > held:
		return true, false
	case !c.differs():
		return false, false
	case c.old != nil && c.Rev == held && c.Rev > c.listed:
		// One commit has written the record again. If that was seen before, this may be its replay.
		first := c.author.Owed&record.OweListing == 0
		return c.news && (first || !revives) || first && c.CID == "", true
	}
	future := record.LastRevAt(now + record.ClockSkew.Microseconds())
	clockMended := held > future && c.Rev <= future && c.Rev > c.author.Erased
	return c.news && clockMended && !revives, c.news
}

// isNews reports whether an event that arrived at a time is one that the stream has not passed.
func (p *plan) isNews(arrived int64) bool { return arrived == 0 || arrived >= p.mark(record.Cursor) }
