package network

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/fair"
	"endorsed/internal/record"
)

// A Repo is one account's repository on one PDS.
type Repo struct {
	client *Client
	did    syntax.DID
	pds    string
}

// Repo returns the repository of a resolved account.
func (c *Client) Repo(account Account) Repo { return Repo{c, account.DID, account.PDS} }

// A Head is what a PDS says of a repo as a whole.
type Head struct {
	Status record.Status
	Rev    syntax.TID // of an active repo
	// Absent means that the PDS does not host the repo, which may have been
	// deleted, moved or mislaid. Status is then Inactive.
	Absent bool
}

var headOfRefusal = map[string]Head{
	"RepoNotFound":    {Status: record.Inactive, Absent: true},
	"RepoDeactivated": {Status: record.Deactivated},
	"RepoTakendown":   {Status: record.Takendown},
	"RepoSuspended":   {Status: record.Suspended},
}

// A repoStatus is what both a PDS and a relay say in getRepoStatus.
type repoStatus struct {
	Active *bool  `json:"active"`
	Status string `json:"status"`
}

// Head asks for the repo's status and revision.
func (r Repo) Head(ctx context.Context) (Head, error) {
	var reply struct {
		repoStatus
		Rev string `json:"rev"`
	}
	// Not every PDS has the first method, or gives a revision in it.
	var err error
	for _, method := range []string{"com.atproto.sync.getRepoStatus", "com.atproto.sync.getLatestCommit"} {
		err = r.query(ctx, method, url.Values{"did": {string(r.did)}}, smallBody, &reply)
		if refusal := refusalIn(err); refusal.Status != 0 && Permanent(err) {
			if head, ok := headOfRefusal[refusal.Name]; ok {
				return head, nil
			}
			continue
		}
		if err != nil {
			break
		}
		if reply.Active != nil && !*reply.Active {
			return Head{Status: record.StatusOf(false, reply.Status)}, nil
		}
		if rev, err := syntax.ParseTID(reply.Rev); err == nil {
			return Head{Rev: rev}, nil
		}
		err = fmt.Errorf("%s gives no valid revision, but %.40q", r.pds, reply.Rev)
	}
	return Head{}, err
}

// Collections returns the collections that the PDS says have records.
func (r Repo) Collections(ctx context.Context) ([]string, error) {
	var reply struct {
		Collections []string `json:"collections"`
	}
	err := r.query(ctx, "com.atproto.repo.describeRepo", url.Values{"repo": {string(r.did)}}, pageBody, &reply)
	if err == nil && reply.Collections == nil {
		err = fmt.Errorf("%s describes a repo without its collections", r.pds)
	}
	return reply.Collections, err
}

func (r Repo) query(ctx context.Context, method string, params url.Values, maxBody int64, into any) error {
	if r.pds == "" {
		return errors.New("the DID document names no PDS")
	}
	if err := r.client.getJSON(ctx, request{url: xrpc(r.pds, method, params), maxBody: maxBody}, into); err != nil {
		return fmt.Errorf("%s on %s: %w", syntax.NSID(method).Name(), r.pds, err)
	}
	return nil
}

const maxPages = 5000

// ErrBadRecord marks an entry that is malformed, or of another repo or collection.
var ErrBadRecord = errors.New("refused a record")

// Records lists a collection, each record once and a page at a time, as backfilled
// writes that lack a revision. It goes on after ErrBadRecord and ends after any
// other error. Only a listing without an error is complete.
func (r Repo) Records(ctx context.Context, collection syntax.NSID) iter.Seq2[record.Write, error] {
	return func(yield func(record.Write, error) bool) {
		seed, seen := maphash.MakeSeed(), map[uint64]bool{} // URIs and cursors
		pages := pager{repo: r, collection: collection, limit: pageSize, maxBody: usualBody}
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
	if refusalIn(err).Name == "RecordNotFound" {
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

const (
	pageSize = 100
	// A page is read up to usualBody, or up to pageBody if that is too little. A lone record may take recordBody.
	usualBody, pageBody, recordBody = 128 << 10, 1 << 20, 5 << 20
	// largePagesBytes is shared by the listings that need more than usualBody, or together they would fill the memory.
	largePagesBytes = 6 << 20
)

type page struct {
	Records []jsontext.Value `json:"records"`
	Cursor  string           `json:"cursor"`
}

// A pager reads one collection of a repo, in pages that are bounded in bytes. listRecords counts only records,
// so a page that turns out too large is asked for again: first with more room, and then with fewer records.
type pager struct {
	repo       Repo
	collection syntax.NSID
	cursor     string
	limit      int
	maxBody    int64
	reserved   int64 // of largePagesBytes, until the page is done with
}

// next ends the use of the page before.
func (p *pager) next(ctx context.Context) (page, error) {
	for {
		found, err := p.fetch(ctx)
		switch {
		case !errors.Is(err, errTooLarge) || p.maxBody == recordBody:
			p.cursor, p.limit, p.maxBody = found.Cursor, min(2*p.limit, pageSize), min(p.maxBody, pageBody)
			return found, err
		case p.maxBody == usualBody:
			p.maxBody = pageBody
		case p.limit > 1:
			p.limit = max(1, p.limit/10)
		default:
			p.maxBody = recordBody
		}
	}
}

func (p *pager) fetch(ctx context.Context) (found page, err error) {
	p.release()
	if p.maxBody > usualBody {
		if err := p.repo.client.largePages.Acquire(ctx, p.maxBody); err != nil {
			return found, err
		}
		p.reserved = p.maxBody
	}
	params := url.Values{"repo": {string(p.repo.did)}, "collection": {string(p.collection)}, "limit": {strconv.Itoa(p.limit)}}
	if p.cursor != "" {
		params.Set("cursor", p.cursor)
	}
	err = p.repo.query(ctx, "com.atproto.repo.listRecords", params, p.maxBody, &found)
	if err == nil && found.Records == nil {
		err = fmt.Errorf("%s lists %s without a list of records", p.repo.pds, p.collection)
	}
	return found, err
}

func (p *pager) release() {
	p.repo.client.largePages.Release(p.reserved)
	p.reserved = 0
}

// blueskyFollow is read on demand, and not indexed.
const blueskyFollow syntax.NSID = "app.bsky.graph.follow"

// MaxFollows is how many of an account's follow records are read, newest first.
const MaxFollows = 20_000

// Follows returns the accounts that actor follows on Bluesky, from the actor's
// own PDS. The result is sorted, has no duplicates, and must not be changed.
func (c *Client) Follows(ctx context.Context, actor syntax.AtIdentifier) ([]syntax.DID, error) {
	account, err := c.Resolve(ctx, actor)
	if err != nil {
		return nil, err
	}
	return c.follows.get(ctx, account.DID)
}

func (c *Client) listFollows(ctx context.Context, did syntax.DID) ([]syntax.DID, error) {
	account, err := c.Resolve(ctx, did.AtIdentifier())
	if err != nil {
		return nil, err
	}
	follows, err := c.Repo(account).follows(ctx)
	if err != nil {
		resolving, cancel := context.WithTimeout(ctx, fair.LookupTime)
		defer cancel()
		fresh, freshErr := c.ResolveFresh(resolving, did)
		if freshErr == nil && fresh.PDS != account.PDS {
			return c.Repo(fresh).follows(ctx)
		}
	}
	return follows, err
}

func (r Repo) follows(ctx context.Context) ([]syntax.DID, error) {
	const longestResolvable = len("did:web:") + 253
	var follows []syntax.DID
	read := 0
	for follow, err := range r.Records(ctx, blueskyFollow) {
		if err != nil && !errors.Is(err, ErrBadRecord) {
			return nil, err
		}
		subject := gjson.Get(follow.Body, "subject").Str
		if did, err := syntax.ParseDID(strings.Clone(subject)); err == nil && len(did) <= longestResolvable {
			follows = append(follows, did)
		}
		read++
		if read == MaxFollows {
			break
		}
	}
	slices.Sort(follows)
	return slices.Compact(follows), nil
}
