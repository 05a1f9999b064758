package atfund

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

// The options are what every route takes, in its body or its URL.
type options struct {
	// Follows is nil unless a body has it.
	Follows []string `json:"follows"`
	Viewer  string   `json:"viewer"`
	Merge   bool     `json:"merge"`
	// followed is the network's own list of the viewer's follows. It is not copied until the waiting is over.
	followed []syntax.DID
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
	return reply.BadRequest("cursor %.100q did not come from this route with the same merge", cursor)
}

// nextCursor is the last item of a page that others follow, and otherwise null.
func nextCursor(page []string, more bool) *string {
	if !more {
		return nil
	}
	return &page[len(page)-1]
}

func (s *server) subjectParam(c echo.Context) (subject, error) {
	found, err := s.findSubject(c.QueryParam("subject"))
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

// readFollows checks the listed follows, and asks the network for the viewer's.
func (s *server) readFollows(ctx context.Context, o *options) error {
	for i, did := range o.Follows {
		// A full check of 20,000 would cost more than the answer, and a bad DID matches nobody.
		if !isDID(did) {
			return reply.BadRequest("follows[%d] %.100q is not a DID", i, did)
		}
	}
	if o.Viewer == "" {
		return nil
	}
	viewer, err := parseAccount("viewer", o.Viewer)
	if err != nil {
		return err
	}
	o.followed, err = s.Network.Follows(ctx, viewer)
	switch {
	case errors.Is(err, network.ErrNotFound):
		return reply.Problem(http.StatusNotFound, "viewer %s: %v", viewer, err)
	case err != nil:
		return reply.Problem(http.StatusBadGateway, "could not read the follows of %s: %v", viewer, err)
	}
	return nil
}

// follows returns a new list of the listed accounts and the viewer's follows.
func (o *options) follows() []string {
	dids := slices.Grow(slices.Clone(o.Follows), len(o.followed))
	for _, did := range o.followed {
		dids = append(dids, string(did))
	}
	return dids
}
