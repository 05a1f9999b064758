package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// HasRelay reports whether Authors can be asked.
func (c *Client) HasRelay() bool { return c.config.RelayURL != "" }

// RelayStatus asks whether the relay passes an account on. It gives ErrNotFound if there is no
// relay, or for its 404. Any other refusal may be a proxy's, with a takedown behind it.
func (c *Client) RelayStatus(ctx context.Context, did syntax.DID) (record.Status, error) {
	if !c.HasRelay() {
		return "", ErrNotFound
	}
	var reply repoStatus
	is404 := func(err error) bool { return refusalIn(err).Status == http.StatusNotFound }
	target := xrpc(c.config.RelayURL, "com.atproto.sync.getRepoStatus", url.Values{"did": {string(did)}})
	err := c.getJSON(ctx, request{url: target, maxBody: smallBody, service: true, final: is404}, &reply)
	switch {
	case is404(err):
		return "", ErrNotFound
	case err != nil || reply.Active == nil:
		return "", fmt.Errorf("getRepoStatus on the relay: %w", cmp.Or(err, errors.New("an answer without a status")))
	}
	return record.StatusOf(*reply.Active, reply.Status), nil
}

// Authors asks the relay who has written in a collection. With an error it
// also returns those found before it. A PDS in a relay's place gives all its accounts.
func (c *Client) Authors(ctx context.Context, collection syntax.NSID) ([]syntax.DID, error) {
	const most = 500_000
	var authors []syntax.DID
	cursors := map[string]bool{}
	params := url.Values{"collection": {string(collection)}, "limit": {"2000"}}
	for len(authors) < most && len(cursors) < maxPages {
		page, err := c.listRepos(ctx, params, false)
		if err != nil {
			return authors, fmt.Errorf("listReposByCollection on the relay: %w", err)
		}
		for _, repo := range page.Repos {
			if did, err := syntax.ParseDID(repo.DID); err == nil {
				authors = append(authors, did)
			}
		}
		if page.Cursor == "" {
			return authors, nil
		}
		if cursors[page.Cursor] {
			return authors, errors.New("the relay repeats a cursor")
		}
		cursors[page.Cursor] = true
		params.Set("cursor", page.Cursor)
	}
	return authors, fmt.Errorf("the relay lists over %d authors or %d pages", most, maxPages)
}

type reposPage struct {
	Repos []struct {
		DID string `json:"did"`
	} `json:"repos"`
	Cursor string `json:"cursor"`
}

func (c *Client) listRepos(ctx context.Context, params url.Values, hasty bool) (page reposPage, err error) {
	ask := func(method string, params url.Values, into any) error {
		return c.getJSON(ctx, request{url: xrpc(c.config.RelayURL, method, params), maxBody: pageBody, service: true, hasty: hasty}, into)
	}
	err = ask("com.atproto.sync.listReposByCollection", params, &page)
	// A relay that lacks the method must fail: its listRepos would give the whole network.
	var pds struct {
		Domains []string `json:"availableUserDomains"`
	}
	if Permanent(err) && ask("com.atproto.server.describeServer", nil, &pds) == nil && pds.Domains != nil {
		params = url.Values{"cursor": params["cursor"], "limit": {"1000"}}
		err = ask("com.atproto.sync.listRepos", params, &page)
	}
	if err == nil && page.Repos == nil { // taken for an empty list, it would make the index complete
		err = errors.New("an answer without a list of repos")
	}
	return page, err
}

// nobody is well formed and belongs to no one, so that a probe depends on no account.
const nobody = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"

// ProbeSlingshot checks that the Slingshot URL answers as Slingshot does.
func (c *Client) ProbeSlingshot(ctx context.Context) error {
	return c.probe(ctx, c.miniDocURL(nobody), http.StatusBadRequest)
}

// ProbePLC checks that the PLC URL answers as a directory does.
func (c *Client) ProbePLC(ctx context.Context) error {
	return c.probe(ctx, c.config.PLCURL+"/"+nobody, http.StatusNotFound)
}

// ProbeRelay checks that the relay can list a collection's authors.
func (c *Client) ProbeRelay(ctx context.Context) error {
	_, err := c.listRepos(ctx, url.Values{"collection": {"com.example.nothing"}, "limit": {"1"}}, true)
	return err
}

// probe takes a JSON reply of the expected status as a sign of the right service.
func (c *Client) probe(ctx context.Context, target string, expected int) error {
	err := c.askOnce(ctx, target, &struct{}{})
	if refusal := refusalIn(err); refusal.Status == expected && refusal.Name+refusal.Message != "" {
		return nil
	}
	return err
}
