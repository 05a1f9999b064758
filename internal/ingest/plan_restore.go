package ingest

import (
	"cmp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

const perhapsDeleted skip.Cause = "perhaps_deleted_since_export"

// restore takes a row of an export as it would a replay. It returns false if some
// of the work is left for the next commit.
func (p *plan) restore(row record.Row, facts record.Facts) bool {
	switch row := row.(type) {
	case record.Record:
		p.restoreRecord(row, facts)
	case record.Actor:
		return p.restoreActor(row)
	case record.Label:
		p.label(row)
		p.restores = true
	case record.Mark:
		p.restoreMark(row)
	}
	return true
}

func (p *plan) restoreRecord(r record.Record, facts record.Facts) {
	a, old, collection := p.account(r.DID()), p.held(r.URI), p.index.Catalog.Get(r.Collection())
	if collection != nil && collection.KnownOnly && !a.known {
		return
	}
	admitted := p.admit(a, r.URI, old)
	if !admitted {
		return
	}
	c := newContest(record.Write{Ref: r.Ref, Rev: r.Rev, CID: r.CID}, p.know(a.DID), old, collection)
	wins, unsure := c.decide(p.now)
	if old == nil && !r.Deleted() && (!wins || a.Status == record.Deleted || p.mayHaveSwept(r.Rev)) {
		wins, unsure = false, a.Status != record.Deleted
		p.skip(perhapsDeleted, r.URI, nil)
	}
	// This store's stream will not go back for what has happened since the export.
	unsure = unsure || wins && !r.Deleted() && p.hasFollowed()
	if unsure && collection != nil && collection.Single {
		a.owe(record.OweRefetch, p.now)
	} else if unsure {
		a.owe(record.OweRepo|record.OweListing, p.now)
	}
	if wins {
		p.replace(a, old, p.newVersion(r, facts))
		p.restores = true
	}
}

func (p *plan) hasFollowed() bool { return p.mark(record.Cursor) != 0 || p.mark(record.Began) != 0 }

// mayHaveSwept reports whether a delete of a record at rev could have come and been
// forgotten. An earlier release kept no Swept, so the store's age counts too.
func (p *plan) mayHaveSwept(rev syntax.TID) bool {
	swept, began := p.mark(record.Swept), p.mark(record.Began)
	if horizon := p.now - record.Retention.Microseconds(); began != 0 && began < horizon {
		swept = max(swept, horizon)
	}
	return swept != 0 && rev.Time().UnixMicro() <= swept
}

// restoreActor adds to a known account only what is newer or lacking. It never lifts a block.
func (p *plan) restoreActor(row record.Actor) bool {
	a := p.account(row.DID)
	if !a.known {
		a.Actor, a.known = row, true
		a.Handle = ""
		if len(p.holders(row.Handle)) == 0 {
			p.giveHandle(a, row.Handle)
		} else {
			a.owe(record.OweIdentity, p.now)
		}
	}
	if row.StatusStamp.After(a.StatusStamp) {
		done := p.accountEvent(record.AccountEvent{DID: a.DID, Status: row.Status, Stamp: row.StatusStamp})
		if !done {
			return false
		}
		if a.Status == row.Status {
			a.HiddenBy = row.HiddenBy
		}
	}
	if row.Status != a.Status {
		row.Owed |= record.OweRepo // a visit's finding has no stamp
	}
	if row.Owed&^a.Owed != 0 {
		a.owe(row.Owed, p.now)
	}
	if row.Blocked {
		return p.block(record.Block{DID: a.DID, Blocked: true})
	}
	if !a.Blocked {
		a.Sync, a.Erased, a.Rewind = cmp.Or(a.Sync, row.Sync), cmp.Or(a.Erased, row.Erased), cmp.Or(a.Rewind, row.Rewind)
	}
	return true
}

// restoreMark keeps a store's own word on what its daemon follows. If the export's
// followed something else, its cursor may have passed over records of ours.
func (p *plan) restoreMark(mark record.Mark) {
	followed := p.index.Mark(record.Followed)
	reader, isSeen := strings.CutPrefix(string(mark.Name), string(record.Seen("")))
	switch {
	case mark.Name == record.Complete: // an export is as good as a store that has gone back
	case strings.HasPrefix(string(mark.Name), string(record.StreamSeq(""))): // it may be ahead of the export's rows
	case isSeen && p.account(syntax.DID(reader)).Status == record.Deleted:
	case followed == 0 || !strings.HasPrefix(string(mark.Name), string(record.Followed)):
		p.progress(record.Progress{Mark: mark, Reset: p.mark(mark.Name) == 0})
	case mark.Name == record.Followed && mark.Value != followed:
		p.progress(record.Progress{Mark: record.Mark{Name: record.Gap, Value: p.now}})
	}
}
