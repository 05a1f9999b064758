package atfund

import (
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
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

func (r *request) endorsers() error {
	if err := r.prepare(r.readPaging, r.checkAccountCursor); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(*index.Snapshot) ([]byte, error) { return reply.Encode(r.readEndorsers(r.limit)) })
}

// readEndorsers answers a request about one subject. A limit of zero asks only for its counts.
func (r *request) readEndorsers(limit int) (page endorsersPage, err error) {
	asked, err := r.subjectParam()
	if err != nil {
		return page, err
	}
	names, err := r.names(asked.key, r.Merge)
	if err != nil {
		return page, reply.Problem(http.StatusBadGateway, "%v", err)
	}
	tally := r.snapshot.Circle(r.follows()).Tally(names, syntax.DID(r.cursor), limit)
	page = endorsersPage{
		Subject: asked.spelling, Aliases: names[1:], Count: tally.Count,
		Endorsers: tally.Members, Cursor: nextCursor(tally.Members, tally.More && limit > 0),
	}
	if r.Viewer != "" {
		page.NetworkCount = &tally.Among
	}
	return page, nil
}
