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

	"github.com/go-json-experiment/json/jsontext"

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
	unseen   map[record.Ref]record.Version
	occupied []syntax.NSID // the collections with live rows
	digest   uint64
	records  int
	unwanted bool
	rewound  bool // the repo's revs have gone back
	behind   bool // it contradicts a row that it may not overrule yet
	tied     bool // it contradicts a row that has the repo's own rev
}

// reconcile does the visit's work on an active repo.
func (v *visit) reconcile(ctx context.Context) error {
	l := &listing{visit: v, collections: slices.Concat(v.Collections, v.KnownOnly), unseen: v.versions(v.before.DID), digest: uint64(v.Choice)}
	maps.DeleteFunc(l.unseen, func(ref record.Ref, _ record.Version) bool {
		return !slices.Contains(l.collections, ref.Collection()) && !slices.Contains(v.Singles, ref.Collection())
	})
	if err := l.checkRewind(ctx); err != nil || v.unavailable() {
		return err
	}
	needed := v.work.Repo != record.Current && (l.survey() || l.overlooked(ctx))
	var err error
	if needed {
		err = l.list(ctx)
	}
	err = cmp.Or(err, l.fetchSingles(ctx, needed))
	switch {
	case err != nil:
		return err
	case l.lags(ctx):
		return errBehind
	case needed:
		v.sync = &record.Sync{Rev: l.head.Rev, Digest: l.digest}
	}
	v.done.Repo, v.done.Profile = v.work.Repo, l.wantsSingles()
	return nil
}

// survey notes which collections have rows, and reports whether a listing could find anything.
func (l *listing) survey() bool {
	held := record.Sync{Rev: l.head.Rev, Digest: uint64(l.Choice)}
	occupied, refused := map[syntax.NSID]bool{}, false
	for ref, row := range l.unseen {
		if row.CID != "" && slices.Contains(l.collections, ref.Collection()) {
			held.Digest += record.Fingerprint(ref, row.CID)
			occupied[ref.Collection()], refused = true, refused || row.Size == 0
		}
	}
	l.occupied = slices.Collect(maps.Keys(occupied))
	return held != l.before.Sync || refused || l.moved() || l.rewound || l.behind || l.work.Repo == record.Desynced
}

// overlooked reports whether a collection that the relay hints at is not empty after all.
func (l *listing) overlooked(ctx context.Context) bool {
	for _, collection := range l.hinted {
		for range l.Network.Repo(l.account).Records(ctx, collection) { //nolint:errcheck // the listing reports it
			return true
		}
	}
	return false
}

// inUse returns the collections to list. describeRepo can spare us the empty ones, but some
// PDSes get it wrong, so it is not asked in a full read, nor believed against the index or the relay.
func (l *listing) inUse(ctx context.Context) []syntax.NSID {
	if l.work.Repo == record.Desynced {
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

// list goes on past a collection that fails, unless the PDS seems to be down. It returns the first failure,
// and removes what is gone only from the collections that it has listed whole.
func (l *listing) list(ctx context.Context) (failure error) {
	const mostOutages = 3
	outages, whole := 0, map[syntax.NSID]bool{}
	for _, collection := range l.inUse(ctx) {
		if l.stranger() && slices.Contains(l.KnownOnly, collection) || outages == mostOutages || l.records > maxRecords {
			break
		}
		err := l.listCollection(ctx, collection)
		failure, whole[collection] = cmp.Or(failure, err), err == nil
		if err != nil && !network.Lasting(err) {
			outages++
		}
	}
	for ref := range l.unseen { // all at the end, so that a slow PDS cannot have a commit for each collection
		if whole[ref.Collection()] {
			l.compare(record.Write{Ref: ref, Backfilled: true})
		}
	}
	if l.unwanted {
		l.digest = 0 // so that it is listed again, when they may be wanted
	}
	return failure
}

func (l *listing) listCollection(ctx context.Context, collection syntax.NSID) (refused error) {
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
	return refused
}

func (l *listing) wantsSingles() bool {
	return !l.dryRun && (l.work.Profile || l.before.Task.Repo == record.UnreadSingles && l.work.Repo != record.Current)
}

// fetchSingles fetches those that are wanted and, after a listing, those that the index holds.
func (l *listing) fetchSingles(ctx context.Context, listed bool) error {
	if l.stranger() {
		return nil
	}
	for _, collection := range l.Singles {
		_, held := l.unseen[record.NewRef(l.before.DID, collection, record.Self)]
		if !l.wantsSingles() && (!listed || !held) {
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
	case !l.Node.Unwanted(write):
		return false
	case !slices.Contains(l.before.Cascaded, write.CascadeHash()):
		return !l.verifying // no backfill stores what is past its author's limit, but answers lack it
	}
	// Until the index is complete, what a shed record needs may be yet to come.
	return l.verifying || !l.Network.HasRelay() || l.meta(record.Audited) > l.meta(record.Gap)
}

// compare takes what the repo has at one URI, which may be nothing.
func (l *listing) compare(write record.Write) {
	row := l.unseen[write.Ref]
	delete(l.unseen, write.Ref)
	stored := read(l.Runner, func(s Snapshot) record.Record { return s.Stored(write.Ref) })
	if stored.Rev > max(row.Rev, l.head.Rev) {
		return // the stream has overtaken the listing
	}
	write.Repairs = write.CID != "" && write.CID == stored.CID && len(write.Body) <= record.MaxBody && !sameJSON(stored.Body, write.Body)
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
	difference := Difference{Kind: Stale, Subject: write.URI, Stored: string(row.CID), Found: string(write.CID)}
	switch {
	case row.CID == write.CID && !write.Repairs:
		return
	case row.CID == "":
		difference.Kind = Missing
	case write.CID == "":
		difference.Kind = Gone
	}
	l.found.addDifference(difference)
}

// sameJSON ignores the order of properties and the spelling of strings, in which Jetstream and a PDS differ.
func sameJSON(a, b string) bool {
	canonical := func(text string) string {
		value := jsontext.Value(text)
		_ = value.Canonicalize(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.CanonicalizeRawInts(false)) // or it stays as it is
		return string(value)
	}
	return a == b || canonical(a) == canonical(b)
}
