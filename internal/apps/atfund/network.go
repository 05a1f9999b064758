package atfund

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

type networkPage struct {
	Subjects []count `json:"subjects"`
	Unmerged bool    `json:"unmerged,omitzero"`
	Cursor   *string `json:"cursor"`
}

// network lists what some accounts endorse.
func (r *request) network() error {
	var body struct {
		options
		Limit  *int   `json:"limit"`
		Cursor string `json:"cursor"`
	}
	if r.Request().Method == http.MethodPost {
		if err := reply.ReadJSON(r, &body, reply.ListLimits{"follows": network.MaxFollows}); err != nil {
			return err
		}
	}
	r.options, r.cursor = body.options, body.Cursor
	err := r.prepare(r.readPaging, func() error {
		r.limit = *cmp.Or(body.Limit, &r.limit)
		switch {
		case r.limit < 1 || r.limit > reply.MaxLimit:
			return reply.BadRequest("limit %d is not a number from 1 to %d", r.limit, reply.MaxLimit)
		case r.Viewer == "" && r.Follows == nil:
			return reply.BadRequest("give a viewer, or POST a list of follows")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) {
		ranked, err := r.rank(among(r.follows))
		counts := ranked.counts(s, options{}) // the rows have their endorsers among the follows already
		for i, row := range ranked.rows {
			counts[i].NetworkCount, counts[i].Endorsers = new(row.Score), row.endorsers
		}
		return reply.Encode(networkPage{counts, ranked.unmerged, ranked.cursor}, err)
	})
}
