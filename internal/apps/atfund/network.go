package atfund

import (
	"cmp"

	"github.com/labstack/echo/v4"

	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

type networkRequest struct {
	options
	Limit  *int   `json:"limit"`
	Cursor string `json:"cursor"`
}

type networkPage struct {
	Subjects []count `json:"subjects"`
	Unmerged bool    `json:"unmerged,omitzero"`
	Cursor   *string `json:"cursor"`
}

func (s *server) networkOfViewer(c echo.Context) error { return s.network(c, networkRequest{}) }

func (s *server) networkOfBody(c echo.Context) error {
	var request networkRequest
	err := reply.ReadJSON(c, &request, reply.ListLimits{"follows": network.MaxFollows})
	if err != nil {
		return err
	}
	return s.network(c, request)
}

// network lists what some accounts endorse.
func (s *server) network(c echo.Context, request networkRequest) error {
	p, err := request.complete(c)
	if err != nil {
		return err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	err = s.readFollows(ctx, &request.options)
	if err != nil {
		return err
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	ranked, err := s.rank(ctx, c, snapshot, among(request.follows), request.Merge, p)
	if err != nil {
		return err
	}
	counts := ranked.counts(options{}) // the rows have their endorsers among the follows already
	for i, r := range ranked.rows {
		counts[i].NetworkCount, counts[i].Endorsers = new(r.Score), r.endorsers
	}
	return reply.JSON(c, networkPage{counts, ranked.unmerged, ranked.cursor})
}

// complete adds the URL's parameters, and checks the whole.
func (r *networkRequest) complete(c echo.Context) (paging, error) {
	p, errPaging := pagingParams(c)
	errOptions := r.addParams(c)
	if err := cmp.Or(errPaging, errOptions); err != nil {
		return p, err
	}
	p.cursor = cmp.Or(r.Cursor, p.cursor)
	if r.Limit != nil {
		p.limit = *r.Limit
	}
	switch {
	case p.limit < 1 || p.limit > reply.MaxLimit:
		return p, reply.BadRequest("limit %d is not a number from 1 to %d", p.limit, reply.MaxLimit)
	case r.Viewer == "" && r.Follows == nil:
		return p, reply.BadRequest("give a viewer, or POST a list of follows")
	}
	return p, nil
}
