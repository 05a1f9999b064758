package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/backfill"
	"endorsed/internal/index"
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
		keepOpen(c.Request())
		return next(c)
	}
}

// A BackfillRequest is the body of POST /admin/backfill.
type BackfillRequest struct {
	DIDs      []string `json:"dids"`
	Roster    []string `json:"roster"`
	FollowsOf []string `json:"followsOf"`
	Discover  bool     `json:"discover"`
	DryRun    bool     `json:"dryRun"`
	Verify    bool     `json:"verify"`
}

func readJob(c echo.Context) (backfill.Job, error) {
	var request BackfillRequest
	if c.Request().ContentLength != 0 {
		if err := reply.ReadJSON(c, &request, nil); err != nil {
			return backfill.Job{}, err
		}
	}
	actors, errActors := backfill.ParseActors(request.DIDs)
	roster, errRoster := backfill.ParseActors(request.Roster)
	followsOf, errFollows := backfill.ParseActors(request.FollowsOf)
	if err := cmp.Or(errActors, errRoster, errFollows); err != nil {
		return backfill.Job{}, reply.BadRequest("%v", err)
	}
	return backfill.Job{
		Actors: actors, Roster: roster, FollowsOf: followsOf,
		Discover: request.Discover, DryRun: request.DryRun, Verify: request.Verify,
	}, nil
}

// backfill answers with the report. The job goes on if the caller hangs up, as a hosted cron may.
func (s *server) backfill(c echo.Context) error {
	job, err := readJob(c)
	if err != nil {
		return err
	}
	if job.Discover && !s.Backfill.Network.HasRelay() {
		return reply.BadRequest("discovery needs a relay, and the daemon's --relay-url is empty")
	}
	// An app may name an account after each of its user's writes, which must not wait for a long job.
	if !job.OnlyNamed() {
		select {
		case s.job <- struct{}{}:
		default:
			return reply.Problem(http.StatusConflict, "a backfill is already running")
		}
	}
	if strings.Contains(c.Request().Header.Get(echo.HeaderAccept), LinesType) {
		return s.streamJob(c.Response(), job)
	}
	report, err := s.runJob(job)
	_ = http.NewResponseController(c.Response().Writer).SetWriteDeadline(time.Now().Add(requestTimeout))
	if err != nil {
		return reply.Problem(http.StatusServiceUnavailable, "the backfill ended early: %v", err)
	}
	return reply.JSON(c, report)
}

// runJob frees the slot before the report is sent, so that a slow reader does not keep it.
// A job outlasts the guard of its request, so it has its own against an index that turns out to be damaged.
func (s *server) runJob(job backfill.Job) (backfill.Report, error) {
	if !job.OnlyNamed() {
		defer func() { <-s.job }()
	}
	ctx, cancel := context.WithCancel(s.lifetime)
	defer cancel()
	damaged := s.index.Damaged()
	go func() {
		select {
		case <-damaged:
			cancel()
		case <-ctx.Done():
		}
	}()
	report, err := s.Backfill.Run(ctx, job)
	if isClosed(damaged) {
		return backfill.Report{}, index.ErrDamaged
	}
	return report, err
}

// Blocks is the answer of GET /admin/blocks.
type Blocks struct {
	DIDs []syntax.DID `json:"dids"`
}

// ListBlocks returns the accounts that are blocked, in order.
func ListBlocks(x *index.Index) (list Blocks) {
	for _, actor := range index.Read(x, (*index.Snapshot).Actors) {
		if actor.Blocked {
			list.DIDs = append(list.DIDs, actor.DID)
		}
	}
	slices.Sort(list.DIDs)
	return list
}

func (s *server) blocks(c echo.Context) error {
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return reply.JSON(c, ListBlocks(s.index))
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
