package api

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/base/memory"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/internal/web/auth"
	"endorsed/internal/web/reply"
	"endorsed/internal/web/status"
)

func (s *server) health() status.Health {
	health := status.Of(s.Node, s.Stream(), s.Repairs)
	for _, labeler := range s.Labelers {
		health.AddLabeler(labeler.DID, labeler.Status())
	}
	return health
}

func (s *server) report() status.Report {
	report := status.Report{
		Health: s.health(), Version: s.Version, Started: s.started, StoreID: s.StoreID, ReadOnly: s.readOnly(),
		Apps: app.Names(s.Apps), Records: index.Read(s.index, (*index.Snapshot).Counts), Memory: memory.Read(), FreeTier: status.FreeTier,
	}
	if s.Backfill != nil {
		progress := s.Backfill.Status()
		progress.LastError = status.WithoutAddresses(progress.LastError) // it may be the store's
		report.Backfill = &progress
	}
	return report
}

func inTurn(contentType string, work func(*fair.Turn) ([]byte, error)) echo.HandlerFunc {
	return func(c echo.Context) error { return reply.InTurn(c, contentType, work) }
}

func (s *server) encodeStatus(*fair.Turn) ([]byte, error) { return reply.Encode(s.report(), nil) }

func (s *server) encodeMetrics(*fair.Turn) ([]byte, error) { return s.report().Metrics() }

func (s *server) encodeHistory(*fair.Turn) ([]byte, error) {
	return reply.Encode(map[string][]status.Sample{"samples": s.history.Samples()}, nil)
}

func (s *server) graphQL(c echo.Context) error {
	if c.IsWebSocket() { // GraphiQL subscribes where it queries
		return s.openSocket(c)
	}
	return echo.WrapHandler(s.queries)(c)
}

func (s *server) didDocument(c echo.Context) error {
	if s.ServiceDID == "" || s.ServiceDID.Method() != "web" {
		return reply.Problem(http.StatusNotFound, "--service-did is not a did:web")
	}
	host := strings.Replace(strings.ToLower(s.ServiceDID.Identifier()), "%3a", ":", 1)
	return reply.JSON(c, auth.Document(s.ServiceDID, "https://"+host))
}

const maxResolved = 1000

// A resolution has the links that the record's app names as members of its own, in the app's order.
type resolution struct {
	index.Resolution
	Ends jsontext.Value `json:",embed"`
}

func resolveIn(snapshot *index.Snapshot, uri, cid string) (resolution, error) {
	resolved, err := snapshot.Resolve(uri, cid)
	if err != nil || len(resolved.Ends) == 0 {
		return resolution{Resolution: resolved}, err
	}
	var ends bytes.Buffer
	out := jsontext.NewEncoder(&ends, reply.Encoding)
	err = out.WriteToken(jsontext.BeginObject)
	for _, end := range snapshot.Catalog().Rules(record.Ref{URI: uri}.Collection()).Ends {
		if target := resolved.Ends[end.Name]; target != "" {
			err = cmp.Or(err, out.WriteToken(jsontext.String(end.Name)), out.WriteToken(jsontext.String(target)))
		}
	}
	err = cmp.Or(err, out.WriteToken(jsontext.EndObject))
	return resolution{resolved, ends.Bytes()}, err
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
			if resolutions[i], err = resolveIn(snapshot, ref.URI, ref.CID); err != nil {
				return nil, reply.BadRequest("records[%d]: %v", i, err)
			}
		}
		return reply.Encode(map[string][]resolution{"records": resolutions}, nil)
	})
}
