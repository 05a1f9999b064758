package api

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
)

const maxResolved = 1000

func (s *server) resolve(c echo.Context) error {
	resolution, err := s.Node.Resolve(c.QueryParam("uri"), c.QueryParam("cid"))
	if err != nil {
		return badRequest("%v", err)
	}
	return reply(c, resolution)
}

func (s *server) resolveMany(c echo.Context) error {
	var request struct {
		Records []struct {
			URI string `json:"uri"`
			CID string `json:"cid"`
		} `json:"records"`
	}
	if err := readJSON(c, &request, listLimits{"records": maxResolved}); err != nil {
		return err
	}
	if request.Records == nil {
		return badRequest("records must be a list")
	}
	resolutions := make([]index.Resolution, len(request.Records))
	for i, ref := range request.Records {
		var err error
		if resolutions[i], err = s.Node.Resolve(ref.URI, ref.CID); err != nil {
			return badRequest("records[%d]: %v", i, err)
		}
	}
	return reply(c, map[string][]index.Resolution{"records": resolutions})
}
