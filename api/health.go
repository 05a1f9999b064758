package api

import (
	"strconv"

	"github.com/labstack/echo/v4"

	"endorsed/collector"
	"endorsed/internal/app"
	"endorsed/internal/base/fair"
	"endorsed/internal/base/memory"
	"endorsed/internal/index"
	"endorsed/internal/web/reply"
	"endorsed/internal/web/status"
)

// health is 200 whatever it says: a platform that saw a failure would stop
// routing to a daemon that can still answer.
func (s *server) health(c echo.Context) error { return reply.JSON(c, s.currentHealth()) }

func (s *server) ready(c echo.Context) error { return reply.JSON(c, map[string]bool{"ready": true}) }

func (s *server) status(c echo.Context) error {
	return reply.InTurn(c, echo.MIMEApplicationJSON, func(*fair.Turn) ([]byte, error) { return reply.Encode(s.currentReport(), nil) })
}

func (s *server) recentHistory(c echo.Context) error {
	return reply.InTurn(c, echo.MIMEApplicationJSON, func(*fair.Turn) ([]byte, error) {
		return reply.Encode(map[string][]status.Sample{"samples": s.history.Samples()}, nil)
	})
}

func (s *server) metrics(c echo.Context) error {
	return reply.InTurn(c, status.MetricsType, func(*fair.Turn) ([]byte, error) { return s.currentReport().Metrics() })
}

func (s *server) stream() collector.Status {
	if s.Stream == nil {
		return collector.Status{State: status.Off}
	}
	return s.Stream()
}

// sayComplete judges before the answer is read, since a repair may end meanwhile.
func (s *server) sayComplete(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set(reply.CompleteHeader, strconv.FormatBool(status.Complete(s.Node.Vitals(), s.stream().State)))
		return next(c)
	}
}

func (s *server) currentHealth() status.Health {
	health := status.Of(s.Node, s.stream(), s.Repairs)
	for _, labeler := range s.Labelers {
		health.AddLabeler(labeler.DID, labeler.Status())
	}
	return health
}

func (s *server) currentReport() status.Report {
	report := status.Report{
		Health: s.currentHealth(), Version: s.Version, Started: s.started, StoreID: s.StoreID,
		ReadOnly: s.readOnly(), Apps: app.Names(s.Apps), Records: index.Read(s.index, (*index.Snapshot).Counts), Memory: memory.Read(), FreeTier: status.FreeTier,
	}
	if s.Backfill != nil {
		progress := s.Backfill.Status()
		progress.LastError = status.WithoutAddresses(progress.LastError) // it may be the store's
		report.Backfill = &progress
	}
	return report
}
