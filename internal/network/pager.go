package network

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
)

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

// A pager reads one collection of a repo, in pages that are bounded in bytes.
type pager struct {
	Repo
	collection syntax.NSID
	cursor     string
	limit      int
	maxBody    int64
	held       int64 // of largePagesBytes, until the page is done with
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
		if err := p.client.largePages.Acquire(ctx, p.maxBody); err != nil {
			return found, err
		}
		p.held = p.maxBody
	}
	params := url.Values{"repo": {string(p.did)}, "collection": {string(p.collection)}, "limit": {strconv.Itoa(p.limit)}}
	if p.cursor != "" {
		params.Set("cursor", p.cursor)
	}
	err = p.query(ctx, "com.atproto.repo.listRecords", params, p.maxBody, &found)
	if err == nil && found.Records == nil {
		err = fmt.Errorf("%s lists %s without a list of records", p.pds, p.collection)
	}
	return found, err
}

func (p *pager) release() {
	p.client.largePages.Release(p.held)
	p.held = 0
}
