package api

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"endorsed/internal/base/budget"
	"endorsed/internal/web/reply"
)

const maxReaders = 100

var (
	heartbeat = 15 * time.Second
	// A reader that takes nothing for this long is dropped.
	slowReader = 10 * time.Second
)

// A seat is what a reader of the feed holds, be it an event stream or a WebSocket.
type seat struct {
	// ctx ends with the request, the server or the lease.
	ctx   context.Context
	beats <-chan time.Time
	// lease keeps a reader from holding its part of the budget for ever.
	lease *time.Timer
	leave func()
}

func (s *server) takeSeat(c echo.Context) (*seat, error) {
	select {
	case s.readers <- struct{}{}:
	default:
		c.Response().Header().Set(echo.HeaderRetryAfter, "10")
		return nil, reply.Problem(http.StatusServiceUnavailable, "the feed already has %d readers", maxReaders)
	}
	ctx, cancel := context.WithCancel(c.Request().Context())
	detach := context.AfterFunc(s.lifetime, cancel)
	lease := time.AfterFunc(requestTimeout, cancel)
	leave := func() {
		lease.Stop()
		detach()
		cancel()
		<-s.readers
	}
	return &seat{ctx: ctx, beats: time.Tick(heartbeat), lease: lease, leave: leave}, nil
}

// rest gives back what the last commit took, and renews the lease if that was all.
func (s *seat) rest() {
	share := budget.Of(s.ctx)
	share.Shed()
	if !share.Counted() {
		s.lease.Reset(requestTimeout)
	}
}

// awaitReaders takes every seat as it comes free.
func (s *server) awaitReaders(ctx context.Context) {
	for range maxReaders {
		select {
		case s.readers <- struct{}{}:
		case <-ctx.Done():
		}
	}
}
