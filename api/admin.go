package api

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/backfill"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

func (s *server) needAdmin(next echo.HandlerFunc) echo.HandlerFunc {
	want := sha256.Sum256([]byte(s.AdminToken))
	return func(c echo.Context) error {
		if s.AdminToken == "" || s.readOnly() {
			return reply.Problem(http.StatusNotFound, "the admin routes are off: they need --admin-token, on a daemon that is not read-only")
		}
		scheme, token, _ := strings.Cut(c.Request().Header.Get(echo.HeaderAuthorization), " ")
		if got := sha256.Sum256([]byte(token)); !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) == 0 {
			c.Response().Header().Set(echo.HeaderWWWAuthenticate, "Bearer")
			return reply.Problem(http.StatusUnauthorized, "this route needs the admin token as a bearer token")
		}
		return next(c)
	}
}

type backfillRequest struct {
	DIDs      []string `json:"dids"`
	FollowsOf []string `json:"followsOf"`
	Discover  bool     `json:"discover"`
	DryRun    bool     `json:"dryRun"`
	Verify    bool     `json:"verify"`
}

// backfill answers with the report. The job goes on if the caller hangs up, as a hosted cron may.
func (s *server) backfill(c echo.Context) error {
	var request backfillRequest
	if c.Request().ContentLength != 0 {
		if err := reply.ReadJSON(c, &request, nil); err != nil {
			return err
		}
	}
	actors, errActors := backfill.ParseActors(request.DIDs)
	followsOf, errFollows := backfill.ParseActors(request.FollowsOf)
	if err := cmp.Or(errActors, errFollows); err != nil {
		return reply.BadRequest("%v", err)
	}
	select {
	case s.job <- struct{}{}:
		defer func() { <-s.job }()
	default:
		return reply.Problem(http.StatusConflict, "a backfill is already running")
	}
	report, err := s.Backfill.Run(s.lifetime, backfill.Job{
		Actors: actors, FollowsOf: followsOf, Discover: request.Discover, DryRun: request.DryRun, Verify: request.Verify,
	})
	_ = http.NewResponseController(c.Response().Writer).SetWriteDeadline(time.Now().Add(requestTimeout))
	if err != nil {
		return reply.Problem(http.StatusServiceUnavailable, "the backfill ended early: %v", err)
	}
	return reply.JSON(c, report)
}

func (s *server) block(c echo.Context) error {
	did, err := syntax.ParseDID(c.Param("did"))
	if unescaped, _ := url.PathUnescape(c.Param("did")); err != nil {
		did, err = syntax.ParseDID(unescaped)
	}
	if err != nil {
		return reply.BadRequest("did %.100q: %v", c.Param("did"), err)
	}
	if err := s.Node.Commit(c.Request().Context(), record.Block{DID: did, Blocked: c.Request().Method == http.MethodPut}); err != nil {
		return reply.Problem(http.StatusServiceUnavailable, "%v", err)
	}
	return c.NoContent(http.StatusNoContent)
}
