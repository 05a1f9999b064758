package index

import (
	"cmp"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// The queue of repos is some flags on the actors, so that it is counted without reading a row.
const (
	needsRepo     Flag = "#needsRepo"
	needsIdentity Flag = "#needsIdentity"
	needsProfile  Flag = "#needsProfile"
	tried         Flag = "#tried"

	// These are the counts of record.Repos.
	counted     Flag = "#counted"
	unreadRepo  Flag = "#unread"
	unavailable Flag = "#unavailable"
	// And these those of record.Limited.
	overSize      Flag = "#overSize"
	overAllowance Flag = "#overAllowance"
)

func (d *draft) flagTask(e Entry) {
	a, share := e.standing(), record.Repos{}
	share.Count(&a, 1)
	pending := a.Pending()
	d.set(e, needsRepo, pending.Repo != record.Current)
	d.set(e, needsIdentity, pending.Identity)
	d.set(e, needsProfile, pending.Profile)
	d.set(e, tried, a.Task.Tried)
	d.set(e, counted, share.Total > 0)
	d.set(e, unreadRepo, share.Unread > 0)
	d.set(e, unavailable, share.Unavailable > 0)
	d.set(e, overSize, a.Over == record.OverSize)
	d.set(e, overAllowance, a.Over == record.OverAllowance)
}

func (s *Snapshot) queued(can record.Work) *bitset.BitSet {
	t, queued := &s.tables[actorTable], bitset.New(0)
	for flag, wanted := range map[Flag]bool{needsRepo: can.Repo != record.Current, needsIdentity: can.Identity, needsProfile: can.Profile} {
		if wanted {
			queued.InPlaceUnion(t.flag(flag))
		}
	}
	return queued.Intersection(t.flag(held))
}

// CountQueued counts the accounts that wait for any of some work.
func (s *Snapshot) CountQueued(can record.Work) int {
	return int(s.queued(can).Count())
}

// Queued visits those accounts: the ones that have been tried, or the others. skip must not keep its DID.
func (s *Snapshot) Queued(can record.Work, wasTried bool, skip func(syntax.DID) bool, visit func(record.Actor)) {
	t, queued := &s.tables[actorTable], s.queued(can)
	if wasTried {
		queued.InPlaceIntersection(t.flag(tried))
	} else {
		queued.InPlaceDifference(t.flag(tried))
	}
	for e := range t.each(queued) {
		if !skip(syntax.DID(e.doc.Name())) {
			visit(e.actor())
		}
	}
}

// Repos returns the counts of the queue.
func (s *Snapshot) Repos() record.Repos {
	return record.Repos{Total: s.countActors(counted), Unread: s.countActors(unreadRepo), Unavailable: s.countActors(unavailable)}
}

func (s *Snapshot) countActors(flag Flag) int {
	t := &s.tables[actorTable]
	return int(t.flag(flag).IntersectionCardinality(t.flag(held)))
}

// A Coverage is the store's, as a process with this catalog sees it.
type Coverage struct {
	record.Coverage
	// Chosen is the ID of the store's choice, and Unfollowed has the collections of the catalog that it lacks.
	Chosen     int64
	Unfollowed []syntax.NSID
	// Cursor and Began are those marks.
	Cursor, Began int64
	Limited       record.Limited
}

// Coverage is worked out once for each snapshot, since every answer needs it.
func (s *Snapshot) Coverage() Coverage {
	return s.standing()
}

func (s *Snapshot) judge() Coverage {
	standing := Coverage{Coverage: record.NewCoverage(s.Repos(), s.Labelers(), s.Meta), Chosen: s.Meta(record.CatalogID)}
	standing.Cursor, standing.Began = s.Meta(record.Cursor), s.Meta(record.Began)
	standing.Limited = record.Limited{OverSize: s.countActors(overSize), OverAllowance: s.countActors(overAllowance)}
	if own := s.index.Catalog.Choice; standing.Chosen != s.index.Catalog.ID {
		standing.Unfollowed = cmp.Or(s.Choice(), &own).Lacks(own)
	}
	return standing
}
