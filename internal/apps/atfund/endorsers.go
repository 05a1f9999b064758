package atfund

import (
	"net/http"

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
	count, among := newCircle(r.snapshot, r.follows()).tally(names)
	endorsers, more := endorsersOfAny(r.snapshot, names, r.cursor, limit)
	page = endorsersPage{
		Subject: asked.spelling, Aliases: names[1:], Count: count,
		Endorsers: endorsers, Cursor: nextCursor(endorsers, more && limit > 0),
	}
	if r.Viewer != "" {
		page.NetworkCount = &among
	}
	return page, nil
}
