package ingest

import (
	"cmp"
	"slices"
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
	case record.Meta:
		p.restoreMeta(row)
	}
	return true
}

// restoreRecord applies no limit on the author, since the row was within those of the store that had it.
func (p *plan) restoreRecord(r record.Record, facts record.Facts) {
	a, old, collection := p.account(r.DID()), p.current(r.URI), p.index.Catalog.Get(r.Collection())
	if collection != nil && collection.KnownOnly && !a.known {
		return
	}
	if a.Blocked {
		p.skip(blockedAuthor, r.URI)
		return
	}
	single := collection != nil && collection.Single
	c := conflict{Write: record.Write{Ref: r.Ref, Rev: r.Rev, CID: r.CID}, author: p.know(a.DID), old: old, single: single}
	v := c.decide(p.now)
	if old == nil && !r.Deleted() && (!v.apply || a.Status == record.Deleted || p.mayHaveSwept(r.Rev)) {
		v = verdict{ask: a.Status != record.Deleted}
		p.skip(perhapsDeleted, r.URI)
	}
	// This store's stream will not go back for what has happened since the export.
	v.ask = v.ask || v.apply && c.differs() && p.hasFollowed()
	if v.ask && single {
		a.enqueue(record.Work{Repo: record.UnreadSingles}, p.now)
	} else if v.ask {
		a.enqueue(readInFull, p.now)
	}
	if v.apply {
		p.replace(a, old, p.newVersion(r, facts))
	}
}

func (p *plan) horizon() int64 { return p.now - record.Retention.Microseconds() }

func (p *plan) hasFollowed() bool { return p.meta(record.Cursor) != 0 || p.meta(record.Began) != 0 }

// mayHaveSwept reports whether a delete of a record at rev could have come and been forgotten.
func (p *plan) mayHaveSwept(rev syntax.TID) bool {
	swept := p.meta(record.Swept)
	at := rev.Time().UnixMicro()
	return swept != 0 && (at <= swept || at > p.now)
}

// restoreActor adds to a known account only what is newer or lacking.
func (p *plan) restoreActor(row record.Actor) bool {
	a := p.account(row.DID)
	if !a.known {
		a.Actor, a.known = row, true
		a.Handle = ""
		if p.withHandle(row.Handle) == nil {
			p.giveHandle(a, row.Handle)
		} else {
			a.enqueue(resolveDID, p.now)
		}
	}
	if row.StatusStamp.After(a.StatusStamp) {
		if !p.accountEvent(record.AccountEvent{DID: a.DID, Status: row.Status, Stamp: row.StatusStamp}) {
			return false
		}
		if a.Status == row.Status {
			a.HiddenBy = row.HiddenBy
		}
	}
	if row.Status != a.Status {
		row.Task.Work = row.Task.With(readRepo) // a resync's finding has no stamp
	}
	if a.Task.With(row.Task.Work) != a.Task.Work {
		a.enqueue(row.Task.Work, p.now)
	}
	// Of two decisions that have no time, the block wins.
	if row.BlockDecided > a.BlockDecided || row.BlockDecided == a.BlockDecided && row.Blocked {
		if !p.decideBlock(a, row.Blocked, row.BlockDecided) {
			return false
		}
	}
	if !a.Blocked {
		a.Sync, a.Erased, a.Rewind = cmp.Or(a.Sync, row.Sync), cmp.Or(a.Erased, row.Erased), cmp.Or(a.Rewind, row.Rewind)
	}
	return true
}

// restoreMeta keeps a store's own word on itself and on what its daemon follows. If the
// export's followed something else, its cursor may have passed over records of ours.
func (p *plan) restoreMeta(meta record.Meta) {
	reader, isSeen := strings.CutPrefix(string(meta.Name), string(record.Seen("")))
	ofDaemon := meta.Name == record.Led || meta.Name == record.Named(meta.Name.Labeler())
	switch {
	case slices.Contains(ownMetadata, meta.Name):
	case strings.HasPrefix(string(meta.Name), string(record.StreamSeq(""))): // it may be ahead of the export's rows
	case meta.Name == record.CursorHost && p.meta(meta.Name) != 0:
	case meta.Name == record.Cursor && p.hasFollowed():
		p.skipAhead(meta)
	case isSeen && p.account(syntax.DID(reader)).Status == record.Deleted:
	case ofDaemon && p.snapshot.Meta(record.Led) != 0:
	case meta.Name != record.CatalogID:
		p.progress(record.Progress{Meta: meta, Reset: p.meta(meta.Name) == 0})
	case meta.Value != p.meta(record.CatalogID) && p.meta(record.Queued) != 0:
		p.noteGap()
	}
}

// ownMetadata are never imported: an export is as good as a store that has gone back.
var ownMetadata = []record.MetaKey{
	record.Queued, record.Discovered, record.Audited, record.Rows, record.Lost, record.Emptied, record.WentBack,
	record.Kept, record.LabelTime, record.Owned, record.Abandoned,
}

// skipAhead takes a later cursor than the store's own. The export may have forgotten deletes in between.
func (p *plan) skipAhead(cursor record.Meta) {
	own := cmp.Or(p.meta(record.Cursor), p.meta(record.Began))
	if cursor.Value <= own {
		return
	}
	if own < p.horizon() {
		p.noteGap()
	}
	const anotherHost = -1
	p.progress(record.Reset(record.CursorHost, anotherHost))
	p.progress(record.Progress{Meta: cursor})
}
