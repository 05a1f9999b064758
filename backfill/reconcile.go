package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	digest   uint64
	records  int
	unwanted bool
}

func (v *visit) reconcile(ctx context.Context) error {
	if v.unavailable() {
		return nil
	}
	l := listing{visit: v, collections: slices.Concat(v.Collections, v.KnownOnly), unseen: map[record.Ref]record.Held{}, digest: v.Scope}
	held, occupied := record.Sync{Rev: v.head.Rev, Digest: v.Scope}, map[syntax.NSID]bool{}
	for ref, row := range v.Index.Held(v.before.DID) {
		if !slices.Contains(l.collections, ref.Collection()) {
			continue
		}
		l.unseen[ref] = row
		if row.CID != "" {
			held.Digest += record.Fingerprint(ref, row.CID)
			occupied[ref.Collection()] = true
		}
	}
	if held == v.before.Sync && !v.moved() && !v.relist(v.before.DID) {
		return nil
	}
	if err := l.listAll(ctx, occupied); err != nil {
		// An account that goes inactive meanwhile shows only as a refused page.
		if _, refused := errors.AsType[*network.Refusal](err); !refused {
			return err
		}
		headErr := v.readHead(ctx)
		if headErr == nil && v.unavailable() {
			return nil
		}
		return err
	}
	l.removeUnseen()
	if !l.unwanted {
		v.sync = &record.Sync{Rev: v.head.Rev, Digest: l.digest}
	}
	return nil
}

// listAll lets describeRepo spare it the empty collections, but takes nobody's
// word for it that a collection with rows in the index is empty.
func (l *listing) listAll(ctx context.Context, occupied map[syntax.NSID]bool) error {
	repo := l.Network.Repo(l.account)
	described, describeErr := repo.Collections(ctx)
	var refused error
	for _, collection := range l.collections {
		if l.stranger() && slices.Contains(l.KnownOnly, collection) {
			break
		}
		if describeErr == nil && !occupied[collection] && !slices.Contains(described, string(collection)) {
			continue
		}
		for write, err := range repo.Records(ctx, collection) {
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
				l.compare(write)
			}
		}
	}
	return refused
}

func (l *listing) compare(write record.Write) {
	write.Rev = l.head.Rev
	l.digest += record.Fingerprint(write.Ref, write.CID)
	row := l.unseen[write.Ref]
	delete(l.unseen, write.Ref)
	if row.CID == write.CID || row.Rev > write.Rev {
		return
	}
	if l.Index.Unwanted(write) {
		l.unwanted = true
		return
	}
	kind := Stale
	if row.CID == "" {
		kind = Missing
	}
	l.note(Difference{Kind: kind, Subject: write.URI, Held: string(row.CID), Found: string(write.CID)})
	l.send(write)
	l.wrote = true
}

func (l *listing) removeUnseen() {
	for ref, row := range l.unseen {
		if row.CID != "" && row.Rev <= l.head.Rev {
			l.note(Difference{Kind: Gone, Subject: ref.URI, Held: string(row.CID)})
			l.send(record.Write{Ref: ref, Rev: l.head.Rev, Listed: true})
		}
	}
}
