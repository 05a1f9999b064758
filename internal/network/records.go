package network

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/record"
)

const maxPages = 5000

// ErrBadRecord marks an entry that is malformed, or of another repo or collection.
var ErrBadRecord = errors.New("refused a record")

// Records lists a collection, each record once and a page at a time, as Listed
// writes that lack a revision. It goes on after ErrBadRecord and ends after any
// other error. Only a listing without an error is complete.
func (r Repo) Records(ctx context.Context, collection syntax.NSID) iter.Seq2[record.Write, error] {
	return func(yield func(record.Write, error) bool) {
		seed, seen := maphash.MakeSeed(), map[uint64]bool{} // URIs and cursors
		pages := pager{Repo: r, collection: collection, limit: pageSize, maxBody: usualBody}
		defer pages.release()
		for range maxPages {
			page, err := pages.next(ctx)
			if err != nil {
				yield(record.Write{}, err)
				return
			}
			for _, entry := range page.Records {
				write, err := r.parse(entry, collection)
				if err == nil {
					id := maphash.String(seed, write.URI)
					if seen[id] {
						continue
					}
					seen[id] = true
				}
				if !yield(write, err) {
					return
				}
			}
			if page.Cursor == "" { // a page may be empty and yet not the last
				return
			}
			id := maphash.String(seed, "cursor "+page.Cursor)
			if seen[id] {
				yield(record.Write{}, fmt.Errorf("%s lists %s without getting further", r.pds, collection))
				return
			}
			seen[id] = true
		}
		yield(record.Write{}, fmt.Errorf("%s lists %s in over %d pages", r.pds, collection, maxPages))
	}
}

// Record fetches one record, as Records would give it. Its CID is empty if the
// repo has no such record.
func (r Repo) Record(ctx context.Context, collection syntax.NSID, rkey syntax.RecordKey) (record.Write, error) {
	ref := record.NewRef(r.did, collection, rkey)
	params := url.Values{"repo": {string(r.did)}, "collection": {string(collection)}, "rkey": {string(rkey)}}
	var entry jsontext.Value
	err := r.query(ctx, "com.atproto.repo.getRecord", params, recordBody, &entry)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Name == "RecordNotFound" {
		return record.Write{Ref: ref, Backfilled: true}, nil
	}
	if err != nil {
		return record.Write{}, err
	}
	write, err := r.parse(entry, collection)
	if err == nil && write.Ref != ref {
		return record.Write{}, fmt.Errorf("%w from %s: %s is not the one asked for", ErrBadRecord, r.pds, write.URI)
	}
	return write, err
}

func (r Repo) parse(entry jsontext.Value, collection syntax.NSID) (record.Write, error) {
	uri, body := gjson.GetBytes(entry, "uri").Str, gjson.GetBytes(entry, "value").Raw
	ref, refErr := record.ParseRef(uri)
	cid, cidErr := syntax.ParseCID(gjson.GetBytes(entry, "cid").Str)
	switch {
	case refErr != nil || ref.DID() != r.did || ref.Collection() != collection:
		return record.Write{}, fmt.Errorf("%w from %s: %.200q is not in this repo's %s", ErrBadRecord, r.pds, uri, collection)
	case cidErr != nil || body == "":
		return record.Write{}, fmt.Errorf("%w from %s: %s lacks a valid CID or value", ErrBadRecord, r.pds, uri)
	}
	return record.Write{Ref: ref, CID: cid, Body: body, Backfilled: true}, nil
}
