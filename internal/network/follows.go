package network

import (
	"context"
	"errors"
	"slices"
	"strings"

	"endorsed/internal/base/fair"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"
)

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
