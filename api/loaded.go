package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

// needIndex keeps an index that is half loaded, or damaged, from giving answers that may be wrong.
//
// Damage shows only when a route reads it. So each reply is checked as its header is about to be
// written, which is after the reading, and the panic is the one way to stop a handler there.
func (s *server) needIndex(next echo.HandlerFunc) echo.HandlerFunc {
	type unsound struct{}
	return func(c echo.Context) (err error) {
		damaged := s.index.Damaged()
		if !s.Node.Ready() {
			return notLoaded(c)
		}
		handling := true
		c.Response().Before(func() {
			if handling && isClosed(damaged) {
				panic(unsound{})
			}
		})
		defer func() {
			handling = false
			if reason := recover(); reason != nil && reason != (unsound{}) {
				panic(reason)
			}
			if isClosed(damaged) && !c.Response().Committed {
				err = notLoaded(c)
			}
		}()
		return next(c)
	}
}

func notLoaded(c echo.Context) error {
	header := c.Response().Header()
	for _, ofAnswer := range []string{"ETag", echo.HeaderContentType, echo.HeaderContentLength} {
		header.Del(ofAnswer)
	}
	header.Set(echo.HeaderCacheControl, "no-store")
	header.Set(echo.HeaderRetryAfter, "1")
	return reply.Problem(http.StatusServiceUnavailable, "the index is not loaded yet; /health says why")
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
