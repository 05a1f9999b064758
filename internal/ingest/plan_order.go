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
	single bool // a listing does not show that it is gone
	news   bool // the stream has not passed this event before, so it is no replay
}

// A verdict says whether to apply a write, and whether the repo must be asked if that was right.
type verdict struct{ apply, ask bool }

// decide is the whole ordering rule: the higher rev wins, and a listing beats whatever
// was held before it began. Where revs cannot be trusted, the repo is asked.
func (c *contest) decide(now int64) verdict {
	held := c.held()
	switch {
	case c.Backfilled:
		return verdict{apply: c.old == nil || c.Rev > held || c.Overrules == held || c.Rev == held && c.differs()}
	case c.Rev > held && c.author.Rewind.Suspects(c.Rev, c.revives() || !c.news):
		return verdict{ask: c.differs() || c.news}
	case c.Rev > held:
		return verdict{apply: true}
	case !c.differs(): // but a listing that is under way may have found the version between
		return verdict{ask: c.news && c.inDoubt()}
	case c.old != nil && c.Rev == held && c.Rev > c.author.Sync.Rev:
		return verdict{apply: c.endsItsCommit(), ask: true}
	case c.mendsAClock(now):
		return verdict{apply: c.news && !c.revives(), ask: true}
	}
	return verdict{ask: c.news}
}

// held returns the rev to beat. A record without a row is known to be gone as of its account's
// erasure and the last listing, and a row that the listing found is known to be as it is.
func (c *contest) held() syntax.TID {
	switch {
	case c.old == nil && c.single:
		return c.author.Erased
	case c.old == nil:
		return max(c.author.Erased, c.author.Sync.Rev)
	case c.Backfilled || c.single && !c.old.Backfilled || c.author.Sync.Rev <= c.author.Rewind.Left: // the last may be of a history that was left
		return c.old.Rev
	}
	return max(c.old.Rev, c.author.Sync.Rev)
}

func (c *contest) differs() bool {
	if c.old == nil {
		return c.CID != ""
	}
	return c.CID != c.old.CID || c.Repairs
}

func (c *contest) revives() bool { return c.old != nil && c.old.Deleted() && c.CID != "" }

func (c *contest) inDoubt() bool { return c.author.Task.Repo == record.Desynced }

// endsItsCommit guesses whether the write is the later of two that share a rev. Once
// the repo is to be asked, the commit may have been seen whole, and this be its replay.
func (c *contest) endsItsCommit() bool {
	if c.inDoubt() {
		return c.news && !c.revives()
	}
	return c.news || c.CID == ""
}

// mendsAClock reports whether the write loses only to a rev that lies in the future.
func (c *contest) mendsAClock(now int64) bool {
	present := record.LastRevAt(now + record.ClockSkew.Microseconds())
	return c.held() > present && c.Rev <= present && c.Rev > c.author.Erased
}

// isNews reports whether an event that arrived at a time is one that the stream has not passed.
func (p *plan) isNews(arrived int64) bool { return arrived == 0 || arrived >= p.mark(record.Cursor) }
