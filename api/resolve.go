package api

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

const maxResolved = 1000

// A resolution has the record's ends as members of its own.
type resolution struct {
	index.Resolution
	Ends jsontext.Value `json:",embed"`
}

func resolveIn(s *index.Snapshot, uri, cid string) (resolution, error) {
	resolved, err := s.Resolve(uri, cid)
	if err != nil {
		return resolution{}, err
	}
	var ends []string // not a map, which would lose their order
	for _, end := range s.Catalog().Rules(record.Ref{URI: uri}.Collection()).Ends {
		target := resolved.Ends[end.Name]
		if target == "" {
			continue
		}
		quoted, err := json.Marshal(target, reply.Encoding)
		if err != nil {
			return resolution{}, err
		}
		ends = append(ends, fmt.Sprintf("%q:%s", end.Name, quoted))
	}
	return resolution{resolved, jsontext.Value("{" + strings.Join(ends, ",") + "}")}, nil
}

func (s *server) resolve(c echo.Context) error {
	return app.Read(c, s.index, echo.MIMEApplicationJSON, func(snapshot *index.Snapshot) ([]byte, error) {
		resolved, err := resolveIn(snapshot, c.QueryParam("uri"), c.QueryParam("cid"))
		if err != nil {
			return nil, reply.BadRequest("%v", err)
		}
		return reply.Encode(resolved, nil)
	})
}

func (s *server) resolveMany(c echo.Context) error {
	var request struct {
		Records []struct {
			URI string `json:"uri"`
			CID string `json:"cid"`
		} `json:"records"`
	}
	if err := reply.ReadJSON(c, &request, reply.ListLimits{"records": maxResolved}); err != nil {
		return err
	}
	if request.Records == nil {
		return reply.BadRequest("records must be a list")
	}
	return app.Read(c, s.index, echo.MIMEApplicationJSON, func(snapshot *index.Snapshot) (_ []byte, err error) {
		resolutions := make([]resolution, len(request.Records))
		for i, ref := range request.Records {
			resolutions[i], err = resolveIn(snapshot, ref.URI, ref.CID)
			if err != nil {
				return nil, reply.BadRequest("records[%d]: %v", i, err)
			}
		}
		return reply.Encode(map[string][]resolution{"records": resolutions}, nil)
	})
}
