package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/network"
	"endorsed/internal/record"
)

// maxRecords is the most that is read of one repo.
const maxRecords = 250_000

// A listing compares one repo with the index. It is stamped with the revision
// read before it began, so whatever the stream has stored since outranks it.
type listing struct {
	*visit
	collections []syntax.NSID // those that make an author known come first
	// unseen holds the rows that the PDS has not listed yet.
	unseen   map[record.Ref]record.Held
	occupied []syntax.NSID // the collections with live rows
	digest   uint64
	records  int
	unwanted bool
	rewound  bool // the repo's revs have gone back
	behind   bool // it contradicts a row that it may not overrule yet
}

// reconcile does the visit's work on an active repo.
func (v *visit) reconcile(ctx context.Context) error {
	l := &listing{visit: v, collections: slices.Concat(v.Collections, v.KnownOnly), unseen: v.Index.Held(v.before.DID), digest: v.Scope}
	maps.DeleteFunc(l.unseen, func(ref record.Ref, _ record.Held) bool {
		return !slices.Contains(l.collections, ref.Collection()) && !slices.Contains(v.Singles, ref.Collection())
	})
	if err := l.checkRewind(ctx); err != nil || v.unavailable() {
		return err
	}
	needed := l.survey() || l.overlooked(ctx)
	if needed {
		if err := l.list(ctx); err != nil {
			return err
		}
	}
	if err := l.fetchSingles(ctx, needed); err != nil {
		return err
	}
	if l.behind {
		return errBehind
	}
	if needed {
		v.sync = &record.Sync{Rev: l.head.Rev, Digest: l.digest}
	}
	v.paid |= v.work & (record.OweAfresh | oweSingles)
	return nil
}

// survey notes which collections have rows, and reports whether a listing could find anything.
func (l *listing) survey() bool {
	held := record.Sync{Rev: l.head.Rev, Digest: l.Scope}
	occupied := map[syntax.NSID]bool{}
	for ref, row := range l.unseen {
		if row.CID != "" && slices.Contains(l.collections, ref.Collection()) {
			held.Digest += record.Fingerprint(ref, row.CID)
			occupied[ref.Collection()] = true
		}
	}
	l.occupied = slices.Collect(maps.Keys(occupied))
	changed := held != l.before.Sync || l.moved() || l.rewound
	return l.work&record.OweAfresh != 0 && (changed || l.thorough())
}

func (l *listing) thorough() bool { return l.work&record.OweListing != 0 || l.relist(l.before.DID) }

// overlooked reports whether a collection that the relay hints at is not empty after all.
func (l *listing) overlooked(ctx context.Context) bool {
	for _, collection := range l.hinted {
		for range l.Network.Repo(l.account).Records(ctx, collection) { //nolint:errcheck // the listing reports it
			return true
		}
	}
	return false
}

func (l *listing) list(ctx context.Context) error {
	if err := l.listAll(ctx); err != nil {
		return err
	}
	for ref := range l.unseen {
		if slices.Contains(l.collections, ref.Collection()) {
			l.compare(record.Write{Ref: ref, Listed: true})
		}
	}
	if l.unwanted {
		l.digest = 0 // so that it is listed again, when they may be wanted
	}
	return nil
}

// inUse returns the collections to list. describeRepo can spare us the empty ones, but some
// PDSes get it wrong, so it is not asked in a thorough visit, nor believed against the index or the relay.
func (l *listing) inUse(ctx context.Context) []syntax.NSID {
	if l.thorough() {
		return l.collections
	}
	described, err := l.Network.Repo(l.account).Collections(ctx)
	omitted := func(collection syntax.NSID) bool { return !slices.Contains(described, string(collection)) }
	if err != nil || slices.ContainsFunc(l.occupied, omitted) {
		return l.collections
	}
	return slices.DeleteFunc(slices.Clone(l.collections), func(collection syntax.NSID) bool {
		return omitted(collection) && !slices.Contains(l.hinted, collection)
	})
}

func (l *listing) listAll(ctx context.Context) error {
	var refused error
	for _, collection := range l.inUse(ctx) {
		if l.stranger() && slices.Contains(l.KnownOnly, collection) {
			break
		}
		for write, err := range l.Network.Repo(l.account).Records(ctx, collection) {
			l.records++
			switch {
			case l.records > maxRecords:
				return fmt.Errorf("the repo has over %d records", maxRecords)
			case errors.Is(err, network.ErrBadRecord):
				refused = cmp.Or(refused, err)
				if l.Skips != nil {
					l.Skips.Note("bad_listed_record", slog.Any("error", err))
				}
			case err != nil:
				return cmp.Or(refused, err)
			default:
				l.digest += record.Fingerprint(write.Ref, write.CID)
				l.compare(write)
			}
		}
	}
	return refused
}

// fetchSingles fetches those that are owed and, after a listing, those that the index holds.
func (l *listing) fetchSingles(ctx context.Context, listed bool) error {
	if l.stranger() {
		return nil
	}
	owed := l.work&oweSingles != 0 && !l.dryRun
	for _, collection := range l.Singles {
		_, held := l.unseen[record.NewRef(l.before.DID, collection, record.Self)]
		if !owed && (!listed || !held) {
			continue
		}
		write, err := l.Network.Repo(l.account).Record(ctx, collection, record.Self)
		if err != nil {
			return fmt.Errorf("fetching the profile: %w", err)
		}
		if held {
			l.compare(write)
			continue
		}
		write.Rev = l.head.Rev
		l.send(write)
	}
	return nil
}

// leavesOut reports whether the index lacks a record on purpose.
func (l *listing) leavesOut(write record.Write) bool {
	switch {
	case !l.Index.Unwanted(write):
		return false
	case !slices.Contains(l.before.Shed, write.ShedMark()):
		return !l.verifying // no backfill stores what is past its author's limit, but answers lack it
	}
	// Until the index is complete, what a shed record needs may be yet to come.
	return l.verifying || !l.wanted(l.newTrial())
}

// compare takes what the repo has at one URI, which may be nothing.
func (l *listing) compare(write record.Write) {
	row := l.unseen[write.Ref]
	delete(l.unseen, write.Ref)
	needed := l.overrule(&write, row)
	if !needed {
		return
	}
	if l.leavesOut(write) {
		l.unwanted = true
		return
	}
	l.send(write)
	l.wrote = true
	difference := Difference{Kind: Stale, Subject: write.URI, Held: string(row.CID), Found: string(write.CID)}
	switch {
	case row.CID == write.CID:
		return
	case row.CID == "":
		difference.Kind = Missing
	case write.CID == "":
		difference.Kind = Gone
	}
	l.note(difference)
}
