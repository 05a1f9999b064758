package atfund

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

// maxHandles bounds the look-ups that a list of follows can ask for.
const maxHandles = 100

// The options are what every route takes. A body's come before those of the URL.
type options struct {
	// Follows is nil unless a body has it.
	Follows []string `json:"follows"`
	Viewer  string   `json:"viewer"`
	Merge   bool     `json:"merge"`
}

// addParams fills in what a body left out.
func (o *options) addParams(c echo.Context) error {
	merge, err := reply.BoolParam(c, "merge")
	o.Merge = o.Merge || merge
	o.Viewer = cmp.Or(o.Viewer, c.QueryParam("viewer"))
	return err
}

// paging is what every list takes.
type paging struct {
	limit  int
	cursor string
}

func pagingParams(c echo.Context) (paging, error) {
	limit, err := reply.LimitParam(c)
	return paging{limit, c.QueryParam("cursor")}, err
}

// listParams reads the URL of a route that gives a list.
func listParams(c echo.Context) (o options, p paging, err error) {
	p, errPaging := pagingParams(c)
	errOptions := o.addParams(c)
	return o, p, cmp.Or(errPaging, errOptions)
}

// afterDID reads the cursor of a list of accounts.
func (p paging) afterDID() (syntax.DID, error) {
	after, err := syntax.ParseDID(p.cursor)
	if err != nil && p.cursor != "" {
		return "", foreignCursor(p.cursor)
	}
	return after, nil
}

func foreignCursor(cursor string) error {
	return reply.BadRequest("cursor %.100q did not come from this route", cursor)
}

// nextCursor is the last item of a page that others follow, and otherwise null.
func nextCursor(page []string, more bool) *string {
	if !more {
		return nil
	}
	return &page[len(page)-1]
}

func subjectParam(c echo.Context, snapshot *index.Snapshot) (subject, error) {
	found, err := findSubject(snapshot, c.QueryParam("subject"))
	if err != nil {
		return found, reply.BadRequest("subject %.100q: %v", c.QueryParam("subject"), err)
	}
	return found, nil
}

// parseAccount reads a DID or a handle, which a request has under a name.
func parseAccount(name, text string) (syntax.AtIdentifier, error) {
	id, err := syntax.ParseAtIdentifier(strings.TrimPrefix(strings.TrimSpace(text), "@"))
	if err != nil {
		return "", reply.BadRequest("%s %.100q is neither a DID nor a handle", name, text)
	}
	return id, nil
}

// account resolves what parseAccount reads. A handle that nobody has gets the status ifUnknown.
func (s *server) account(ctx context.Context, name, text string, ifUnknown int) (syntax.DID, error) {
	id, err := parseAccount(name, text)
	if err != nil || id.IsDID() {
		return id.DID(), err
	}
	account, err := s.Network.Resolve(ctx, id)
	switch {
	case errors.Is(err, network.ErrNotFound):
		return "", reply.Problem(ifUnknown, "%s %s: %v", name, id, err)
	case err != nil:
		return "", reply.Problem(http.StatusBadGateway, "could not resolve %s %s: %v", name, id, err)
	}
	return account.DID, nil
}

// follows returns the listed accounts together with those that the viewer, if any, follows.
func (s *server) follows(ctx context.Context, o options) ([]string, error) {
	dids := o.Follows
	err := s.resolveHandles(ctx, dids)
	if err != nil || o.Viewer == "" {
		return dids, err
	}
	viewer, err := parseAccount("viewer", o.Viewer)
	if err != nil {
		return nil, err
	}
	fetched, err := s.Network.Follows(ctx, viewer)
	if errors.Is(err, network.ErrNotFound) {
		return nil, reply.Problem(http.StatusNotFound, "viewer %s: %v", viewer, err)
	}
	if err != nil {
		return nil, reply.Problem(http.StatusBadGateway, "could not read the follows of %s: %v", viewer, err)
	}
	for _, did := range fetched {
		dids = append(dids, string(did))
	}
	return dids, nil
}

// resolveHandles puts a DID in the place of each handle among some follows.
func (s *server) resolveHandles(ctx context.Context, follows []string) error {
	var places []int
	for i, text := range follows {
		// A full check of 20,000 would cost more than the answer, and a bad DID matches nobody.
		if !strings.HasPrefix(text, "did:") {
			places = append(places, i)
		}
	}
	if len(places) > maxHandles {
		return reply.BadRequest("follows has %d items that are not DIDs, from follows[%d] on; the limit is %d handles", len(places), places[0], maxHandles)
	}
	failures := make([]error, len(places))
	lookUpEach(len(places), func(i int) {
		place := places[i]
		did, err := s.account(ctx, fmt.Sprintf("follows[%d]", place), follows[place], http.StatusBadRequest)
		follows[place], failures[i] = string(did), err
	})
	return cmp.Or(failures...)
}
