package atfund

import (
	"cmp"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

type endorsersPage struct {
	Subject      string   `json:"subject"`
	Aliases      []string `json:"aliases,omitempty"`
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	Endorsers    []string `json:"endorsers"`
	Cursor       *string  `json:"cursor"`
}

func (s *server) endorsers(c echo.Context) error {
	p, errPaging := pagingParams(c)
	after, errCursor := p.afterDID()
	if err := cmp.Or(errPaging, errCursor); err != nil {
		return err
	}
	page, err := s.readEndorsers(c, after, p.limit)
	if err != nil {
		return err
	}
	return reply.JSON(c, page)
}

// readEndorsers answers a request about one subject. A limit of zero asks only for its counts.
func (s *server) readEndorsers(c echo.Context, after syntax.DID, limit int) (page endorsersPage, err error) {
	var o options
	errOptions := o.addParams(c)
	asked, errSubject := s.subjectParam(c)
	if err := cmp.Or(errSubject, errOptions); err != nil {
		return page, err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	err = s.readFollows(ctx, &o)
	if err != nil {
		return page, err
	}
	names, err := s.names(ctx, asked.key, o.Merge)
	if err != nil {
		return page, reply.Problem(http.StatusBadGateway, "%v", err)
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	tally := snapshot.Circle(o.follows()).Tally(names, after, limit)
	page = endorsersPage{
		Subject: asked.spelling, Aliases: names[1:], Count: tally.Count,
		Endorsers: tally.Members, Cursor: nextCursor(tally.Members, tally.More && limit > 0),
	}
	if o.Viewer != "" {
		page.NetworkCount = &tally.Among
	}
	return page, nil
}
