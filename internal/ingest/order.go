package ingest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// Events come late, twice and out of order, and race with backfills. A repo's revs put its writes in
// order, so each row keeps the rev that wrote it, a delete leaves a tombstone, and the higher rev
// wins. Revs fail in three ways: a commit may write one record twice, a PDS's clock may run ahead, and
// a repo that is restored from a backup goes back. The planner then makes its best guess, and queues
// the repo to be read from its PDS, which has the last word.

// A conflict sets a write against what is known of its record.
type conflict struct {
	record.Write
	author *account
	old    *version
	single bool // a listing does not show that it is gone
	isNew  bool // the stream has not passed this event before, so it is no replay
}

// A verdict says whether to apply a write, and whether the repo must be asked if that was right.
type verdict struct{ apply, ask bool }

// decide is the whole ordering rule: the higher rev wins, and a listing's write beats whatever
// was stored before it began. Where revs cannot be trusted, the repo is asked.
func (c *conflict) decide(now int64) verdict {
	toBeat := c.revToBeat()
	switch {
	case c.Backfilled:
		return verdict{apply: c.old == nil || c.Rev > toBeat || c.Overrules == toBeat || c.Rev == toBeat && c.differs()}
	case c.Rev > toBeat && c.author.Rewind.Suspects(c.Rev, c.revives() || !c.isNew):
		return verdict{ask: c.differs() || c.isNew}
	case c.Rev > toBeat:
		return verdict{apply: true, ask: c.trailsAListing()}
	case !c.differs(): // but a listing that is under way may have found the version between
		return verdict{ask: c.isNew && c.desynced()}
	case c.old != nil && c.Rev == toBeat && c.Rev > c.author.Sync.Rev:
		return verdict{apply: c.endsItsCommit(), ask: true}
	case c.correctsAClock(now):
		return verdict{apply: c.isNew && !c.revives(), ask: true}
	}
	return verdict{ask: c.isNew}
}

// revToBeat returns the rev to beat. A record without a row is known to be gone as of its account's
// erasure and the last listing. A row is taken to be what that listing found, unless the stream trails it.
func (c *conflict) revToBeat() syntax.TID {
	switch {
	case c.old == nil && c.single:
		return c.author.Erased
	case c.old == nil:
		return max(c.author.Erased, c.author.Sync.Rev)
	case c.Backfilled || c.single && !c.old.Backfilled || c.trailsAListing(),
		c.author.Sync.Rev <= c.author.Rewind.Left: // the listing may be of a history that was left
		return c.old.Rev
	}
	return max(c.old.Rev, c.author.Sync.Rev)
}

// trailsAListing reports whether an event is later than a row that the stream stored, and no later than the last listing. That
// row may have come while the listing was under way, and not be what it found. So such events are applied, since the last of
// them leads to what was listed, and the repo is asked. Until it has answered, that holds for what seems to be a replay too.
func (c *conflict) trailsAListing() bool {
	streamed := c.old != nil && !c.old.Backfilled && !c.single && !c.Backfilled
	return streamed && (c.isNew || c.desynced()) && c.old.Rev < c.Rev && c.Rev <= c.author.Sync.Rev
}

func (c *conflict) differs() bool {
	if c.old == nil {
		return c.CID != ""
	}
	return c.CID != c.old.CID || c.Repairs
}

func (c *conflict) revives() bool { return c.old != nil && c.old.Deleted() && c.CID != "" }

func (c *conflict) desynced() bool { return c.author.Task.Repo == record.Desynced }

// endsItsCommit guesses whether the write is the later of two that share a rev. Once
// the repo is to be asked, the commit may have been seen whole, and this be its replay.
func (c *conflict) endsItsCommit() bool {
	if c.desynced() {
		return c.isNew && !c.revives()
	}
	return c.isNew || c.CID == ""
}

// correctsAClock reports whether the write loses only to a rev that lies in the future.
func (c *conflict) correctsAClock(now int64) bool {
	present := record.LastRevAt(now + record.ClockSkew.Microseconds())
	return c.revToBeat() > present && c.Rev <= present && c.Rev > c.author.Erased
}

// isNew reports whether an event that arrived at a time is one that the stream has not passed.
func (p *plan) isNew(arrived int64) bool { return arrived == 0 || arrived >= p.meta(record.Cursor) }
