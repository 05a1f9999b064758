package atfund

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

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

// readParams fills in from the URL what a body left out.
func (r *request) readParams() error {
	merge, err := reply.BoolParam(r, "merge")
	r.Merge, r.Viewer = r.Merge || merge, cmp.Or(r.Viewer, r.QueryParam("viewer"))
	return err
}

// readPaging does the same for a list.
func (r *request) readPaging() (err error) {
	r.cursor = cmp.Or(r.cursor, r.QueryParam("cursor"))
	r.limit, err = reply.LimitParam(r)
	return err
}

// checkAccountCursor is for a list of accounts.
func (r *request) checkAccountCursor() error {
	if _, err := syntax.ParseDID(r.cursor); err != nil && r.cursor != "" {
		return foreignCursor(r.cursor)
	}
	return nil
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

func (r *request) subjectParam() (subject, error) {
	found, err := findSubject(r.snapshot, r.QueryParam("subject"))
	if err != nil {
		return found, reply.BadRequest("subject %.100q: %v", r.QueryParam("subject"), err)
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
func (r *request) readFollows() error {
	for i, did := range r.Follows {
		// A full check of 20,000 would cost more than the answer, and a bad DID matches nobody.
		if !isDID(did) {
			return reply.BadRequest("follows[%d] %.100q is not a DID", i, did)
		}
	}
	if r.Viewer == "" {
		return nil
	}
	viewer, err := parseAccount("viewer", r.Viewer)
	if err != nil {
		return err
	}
	r.followed, err = r.Network.Follows(ended, viewer)
	if err == nil {
		return nil
	}
	account, err := r.resolve("viewer", viewer)
	if err == nil && viewer.IsHandle() { // Follows would resolve the DID, with all of its time
		_, err = r.resolve("viewer", account.DID.AtIdentifier())
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Request().Context(), followsTimeout)
	defer cancel()
	r.followed, err = r.Network.Follows(ctx, viewer)
	if err != nil {
		return reply.Problem(http.StatusBadGateway, "could not read the follows of %s: %v", viewer, err)
	}
	return nil
}

// prepare reads the URL, makes a route's own checks, and only then asks the network.
func (r *request) prepare(checks ...func() error) error {
	for _, step := range slices.Concat([]func() error{r.readParams}, checks, []func() error{r.readFollows}) {
		if err := step(); err != nil {
			return err
		}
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
