package atfund

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

// These bound the memory that lists are worked on in, which the budget of requests does not count.
const (
	scansAtOnce = 4
	// Each merge keeps a snapshot, and up to a megabyte of rows, while it waits for the network.
	mergesAtOnce  = 16
	mergePatience = 3 * time.Second
)

// inTurn runs a scan, which must not wait for the network or a client.
func (s *server) inTurn(c echo.Context, scan func()) error {
	err := s.scans.Acquire(c.Request().Context(), 1)
	if err == nil {
		defer s.scans.Release(1)
		scan()
	}
	return ended(c)
}

// admitMerge takes one of s.merges, which the caller must release.
func (s *server) admitMerge(c echo.Context) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), mergePatience)
	defer cancel()
	err := s.merges.Acquire(ctx, 1)
	if err != nil {
		return reply.Busy(c)
	}
	return nil
}

// ended refuses a request whose client has gone or whose time is up. Neither is a fault to log.
func ended(c echo.Context) error {
	if err := c.Request().Context().Err(); err != nil {
		return reply.Problem(http.StatusServiceUnavailable, "the request ended before its answer: %v", err)
	}
	return nil
}
