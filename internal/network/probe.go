package network

import (
	"context"
	"errors"
	"net/http"
	"net/url"
)

// nobody is well formed and belongs to no one, so that a probe depends on no account.
const nobody = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"

// ProbeSlingshot checks that the Slingshot URL answers as Slingshot does.
func (c *Client) ProbeSlingshot(ctx context.Context) error {
	target := xrpc(c.config.SlingshotURL, "blue.microcosm.identity.resolveMiniDoc", url.Values{"identifier": {nobody}})
	return c.probe(ctx, target, http.StatusBadRequest)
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
	err := c.getJSON(ctx, request{url: target, maxBody: smallBody, service: true, hasty: true}, &struct{}{})
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status == expected && refusal.Name+refusal.Message != "" {
		return nil
	}
	return err
}
