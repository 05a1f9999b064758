package atfund

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/web/reply"
	"endorsed/normalize"
)

func subjectParam(c echo.Context) (string, error) {
	subject, err := normalize.Subject(c.QueryParam("subject"))
	if err != nil {
		return "", reply.BadRequest("subject %.100q: %v", c.QueryParam("subject"), err)
	}
	return subject, nil
}

// nextCursor is the last item of a page that others follow, and otherwise null.
func nextCursor(page []string, more bool) *string {
	if !more {
		return nil
	}
	return &page[len(page)-1]
}

type endorsersPage struct {
	Subject      string   `json:"subject"`
	Aliases      []string `json:"aliases,omitempty"`
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	Endorsers    []string `json:"endorsers"`
	Cursor       *string  `json:"cursor"`
}

func (s *server) endorsers(c echo.Context) error {
	subject, errSubject := subjectParam(c)
	limit, errLimit := reply.LimitParam(c)
	merge, errMerge := reply.BoolParam(c, "merge")
	if err := cmp.Or(errSubject, errLimit, errMerge); err != nil {
		return err
	}
	after, err := syntax.ParseDID(c.QueryParam("cursor"))
	if err != nil && c.QueryParam("cursor") != "" {
		return reply.BadRequest("cursor %.100q did not come from this route", c.QueryParam("cursor"))
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), lookupTimeout)
	defer cancel()
	follows, err := s.follows(ctx, c.QueryParam("viewer"), nil)
	if err != nil {
		return err
	}
	names, err := s.names(ctx, subject, merge)
	if err != nil {
		return reply.Problem(http.StatusBadGateway, "%v", err)
	}
	tally := follows.Tally(names, after, limit)
	page := endorsersPage{
		Subject: subject, Aliases: names[1:], Count: tally.Count,
		Endorsers: tally.Members, Cursor: nextCursor(tally.Members, tally.More),
	}
	if c.QueryParam("viewer") != "" {
		page.NetworkCount = &tally.Among
	}
	return reply.JSON(c, page)
}

type subjectsPage struct {
	DID      syntax.DID `json:"did"`
	Count    int        `json:"count"`
	Subjects []string   `json:"subjects"`
	Cursor   *string    `json:"cursor"`
}

func (s *server) endorsedBy(c echo.Context) error {
	did, err := syntax.ParseDID(strings.TrimSpace(c.QueryParam("did")))
	if err != nil {
		return reply.BadRequest("did %.100q: %v", c.QueryParam("did"), err)
	}
	limit, err := reply.LimitParam(c)
	if err != nil {
		return err
	}
	count, page, more := s.Index.Memberships(did, c.QueryParam("cursor"), limit)
	return reply.JSON(c, subjectsPage{did, count, page, nextCursor(page, more)})
}

func (s *server) mostEndorsed(c echo.Context) error {
	limit, err := reply.LimitParam(c)
	if err != nil {
		return err
	}
	var largest []index.Ranked
	for set := range s.Index.LargestSets {
		if len(largest) == limit {
			break
		}
		largest = append(largest, set)
	}
	return reply.JSON(c, map[string][]index.Ranked{"subjects": largest})
}
