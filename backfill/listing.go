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

// A listing is the state of comparing one repo with the index.
//
// listRecords gives no revision and is no snapshot. So its records are stamped with the revision that was read
// before it began, and whatever the stream has stored since outranks them. A complete listing leaves a record.Sync,
// which spares the next one while neither the repo's revision nor the index's records have changed.
type listing struct {
	collections []syntax.NSID // the signal collections, which make an author known, come first
	// unseen has the rows that the PDS has not listed yet.
	unseen   map[record.Ref]record.Version
	occupied []syntax.NSID // the collections with live rows
	digest   uint64
	records  int
	unwanted bool // it has left out a record on purpose
	rewound  bool // the repo's revs have gone back
	behind   bool // it contradicts a row that it may not overrule yet
	tied     bool // it contradicts a row that has the repo's own rev
}

// reconcile does the resync's work on an active repo.
func (r *resync) reconcile(ctx context.Context) error {
	collections := slices.Concat(r.runner.Collections, r.runner.KnownOnly)
	rows := read(r.runner, func(s Snapshot) map[record.Ref]record.Version { return s.Versions(r.before.DID) })
	maps.DeleteFunc(rows, func(ref record.Ref, _ record.Version) bool {
		return !slices.Contains(collections, ref.Collection()) && !slices.Contains(r.runner.Singles, ref.Collection())
	})
	r.listing = &listing{collections: collections, unseen: rows, digest: uint64(r.runner.Choice)}
	if err := r.checkRewind(ctx); err != nil || r.inactive() {
		return err
	}
	needed := r.work.Repo != record.Current && (r.survey() || r.overlooked(ctx))
	var err error
	if needed {
		err = r.list(ctx)
	}
	err = cmp.Or(err, r.fetchSingles(ctx, needed))
	switch {
	case err != nil:
		return err
	case r.lags(ctx):
		return errBehind
	case needed:
		r.sync = &record.Sync{Rev: r.head.Rev, Digest: r.listing.digest}
	}
	r.done.Repo, r.done.Profile = r.work.Repo, r.wantsSingles()
	return nil
}

// survey notes which collections have rows, and reports whether a listing could find anything.
func (r *resync) survey() bool {
	current := record.Sync{Rev: r.head.Rev, Digest: uint64(r.runner.Choice)}
	occupied, refused := map[syntax.NSID]bool{}, false
	for ref, row := range r.listing.unseen {
		if row.CID != "" && slices.Contains(r.listing.collections, ref.Collection()) {
			current.Digest += record.Fingerprint(ref, row.CID)
			occupied[ref.Collection()], refused = true, refused || row.Size == 0
		}
	}
	r.listing.occupied = slices.Collect(maps.Keys(occupied))
	return current != r.before.Sync || refused || r.moved() || r.listing.rewound || r.listing.behind || r.work.Repo == record.Desynced
}

// overlooked reports whether a collection that the relay hints at is not empty after all.
func (r *resync) overlooked(ctx context.Context) bool {
	for _, collection := range r.hinted {
		for range r.repo().Records(ctx, collection) { //nolint:errcheck // the listing reports it
			return true
		}
	}
	return false
}

// inUse returns the collections to list. describeRepo can spare us the empty ones, but some
// PDSes get it wrong, so it is not asked in a full read, nor believed against the index or the relay.
func (r *resync) inUse(ctx context.Context) []syntax.NSID {
	if r.work.Repo == record.Desynced {
		return r.listing.collections
	}
	described, err := r.repo().Collections(ctx)
	omitted := func(collection syntax.NSID) bool { return !slices.Contains(described, string(collection)) }
	if err != nil || slices.ContainsFunc(r.listing.occupied, omitted) {
		return r.listing.collections
	}
	return slices.DeleteFunc(slices.Clone(r.listing.collections), func(collection syntax.NSID) bool {
		return omitted(collection) && !slices.Contains(r.hinted, collection)
	})
}

// list goes on past a collection that fails, unless the PDS seems to be down. It returns the first failure,
// and removes what is gone only from the collections that it has listed whole.
func (r *resync) list(ctx context.Context) (failure error) {
	const mostOutages = 3
	outages, whole := 0, map[syntax.NSID]bool{}
	for _, collection := range r.inUse(ctx) {
		if r.unknown() && slices.Contains(r.runner.KnownOnly, collection) || outages == mostOutages || r.listing.records > maxRecords {
			break
		}
		err := r.listCollection(ctx, collection)
		failure, whole[collection] = cmp.Or(failure, err), err == nil
		if err != nil && !network.Permanent(err) {
			outages++
		}
	}
	for ref := range r.listing.unseen { // all at the end, so that a slow PDS cannot have a commit for each collection
		if whole[ref.Collection()] {
			r.compare(record.Write{Ref: ref, Backfilled: true})
		}
	}
	if r.listing.unwanted {
		r.listing.digest = 0 // so that it is listed again, when they may be wanted
	}
	return failure
}

func (r *resync) listCollection(ctx context.Context, collection syntax.NSID) (refused error) {
	for write, err := range r.repo().Records(ctx, collection) {
		r.listing.records++
		switch {
		case r.listing.records > maxRecords:
			return fmt.Errorf("the repo has over %d records", maxRecords)
		case errors.Is(err, network.ErrBadRecord):
			refused = cmp.Or(refused, err)
			if r.runner.Skips != nil {
				r.runner.Skips.Note("bad_listed_record", slog.Any("error", err))
			}
		case err != nil:
			return cmp.Or(refused, err)
		default:
			r.listing.digest += record.Fingerprint(write.Ref, write.CID)
			r.compare(write)
		}
	}
	return refused
}

func (r *resync) wantsSingles() bool {
	return !r.session.dryRun && (r.work.Profile || r.before.Task.Repo == record.UnreadSingles && r.work.Repo != record.Current)
}

// fetchSingles fetches those that are wanted and, after a listing, those that the index has.
func (r *resync) fetchSingles(ctx context.Context, listed bool) error {
	if r.unknown() {
		return nil
	}
	for _, collection := range r.runner.Singles {
		_, stored := r.listing.unseen[record.NewRef(r.before.DID, collection, record.Self)]
		if !r.wantsSingles() && (!listed || !stored) {
			continue
		}
		write, err := r.repo().Record(ctx, collection, record.Self)
		if err != nil {
			return fmt.Errorf("fetching the profile: %w", err)
		}
		if stored {
			r.compare(write)
			continue
		}
		write.Rev = r.head.Rev
		r.session.send(write)
	}
	return nil
}

// leavesOut reports whether the index lacks a record on purpose.
func (r *resync) leavesOut(write record.Write) bool {
	switch {
	case !r.runner.Node.Unwanted(write):
		return false
	case !slices.Contains(r.before.Cascaded, write.CascadeHash()):
		return !r.session.verifying // no backfill stores what is past its author's limit, but answers lack it
	}
	// Until the index is complete, what a cascaded record needs may be yet to come.
	return r.session.verifying || !r.runner.Network.HasRelay() ||
		read(r.runner, func(s Snapshot) bool { return s.Meta(record.Audited) > s.Meta(record.Gap) })
}

// compare takes what the repo has at one URI, which may be nothing.
func (r *resync) compare(write record.Write) {
	row := r.listing.unseen[write.Ref]
	delete(r.listing.unseen, write.Ref)
	stored := read(r.runner, func(s Snapshot) record.Record { return s.Stored(write.Ref) })
	if stored.Rev > max(row.Rev, r.head.Rev) {
		return // the stream has overtaken the listing
	}
	write.Repairs = write.CID != "" && write.CID == stored.CID && len(write.Body) <= record.MaxBody && !sameJSON(stored.Body, write.Body)
	if !r.overrule(&write, row) {
		return
	}
	if r.leavesOut(write) {
		r.listing.unwanted = true
		return
	}
	r.session.send(write)
	r.wrote = true
	difference := Difference{Kind: Stale, Subject: write.URI, Stored: string(row.CID), Found: string(write.CID)}
	switch {
	case row.CID == write.CID && !write.Repairs:
		return
	case row.CID == "":
		difference.Kind = Missing
	case write.CID == "":
		difference.Kind = Gone
	}
	r.found.addDifference(difference)
}

// sameJSON ignores the order of properties and the spelling of strings, in which Jetstream and a PDS differ.
func sameJSON(a, b string) bool {
	canonical := func(text string) string {
		value := jsontext.Value(text)
		// On an error, the text stays as it is.
		_ = value.Canonicalize(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.CanonicalizeRawInts(false))
		return string(value)
	}
	return a == b || canonical(a) == canonical(b)
}
