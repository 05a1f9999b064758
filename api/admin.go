package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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

// LinesType is the media type of JSON lines. As the Accept of POST /admin/backfill, it asks for BackfillLines.
const LinesType = "application/x-ndjson"

// A BackfillLine is the state of a job. One is sent every second, changed or not,
// which keeps a proxy from cutting the stream. Only the last has Report or Error.
type BackfillLine struct {
	// Progress is nil while the repos are being found.
	Progress *jobProgress `json:"progress,omitzero"`
	// Waiting lets a caller give up on a store that the daemon waits for without end.
	Waiting struct {
		Reason  string `json:"reason"`
		Seconds int    `json:"seconds"`
	} `json:"waiting,omitzero"`
	Report *backfill.Report `json:"report,omitzero"`
	Error  string           `json:"error,omitzero"`
}

type jobProgress struct {
	Done  int `json:"done"`
	Total int `json:"total"`
}

// backfill answers with the report. The job goes on if the caller hangs up, as a hosted cron may.
func (s *server) backfill(c echo.Context) error {
	var request BackfillRequest
	if c.Request().ContentLength != 0 {
		if err := reply.ReadJSON(c, &request, nil); err != nil {
			return err
		}
	}
	actors, errActors := backfill.ParseActors(request.DIDs)
	roster, errRoster := backfill.ParseActors(request.Roster)
	followsOf, errFollows := backfill.ParseActors(request.FollowsOf)
	job := backfill.Job{
		Actors: actors, Roster: roster, FollowsOf: followsOf,
		Discover: request.Discover, DryRun: request.DryRun, Verify: request.Verify,
	}
	switch err := cmp.Or(errActors, errRoster, errFollows); {
	case err != nil:
		return reply.BadRequest("%v", err)
	case job.Discover && !s.Network.HasRelay():
		return reply.BadRequest("discovery needs a relay, and the daemon's --relay-url is empty")
	// An app may name an account after each of its user's writes, which must not wait for a long job.
	case !job.OnlyNamed() && !s.jobRunning.CompareAndSwap(false, true):
		return reply.Problem(http.StatusConflict, "a backfill is already running")
	case strings.Contains(c.Request().Header.Get(echo.HeaderAccept), LinesType):
		return s.streamJob(stream{c.Response(), LinesType, requestTimeout}, job)
	}
	report, err := s.runJob(job)
	_ = http.NewResponseController(c.Response().Writer).SetWriteDeadline(time.Now().Add(requestTimeout))
	if err != nil {
		return reply.Problem(http.StatusServiceUnavailable, "the backfill ended early: %v", err)
	}
	return reply.JSON(c, report)
}

// runJob lets the next job in before the report is sent, so that a slow reader does not keep it out.
// A job outlasts the guard of its request, so it has its own against an index that turns out to be damaged.
func (s *server) runJob(job backfill.Job) (backfill.Report, error) {
	if !job.OnlyNamed() {
		defer s.jobRunning.Store(false)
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

// streamJob shares only a pointer between the job and the caller, who thus cannot slow it.
func (s *server) streamJob(out stream, job backfill.Job) error {
	var progress atomic.Pointer[jobProgress]
	job.Progress = func(done, total int) { progress.Store(&jobProgress{done, total}) }
	send := func(line BackfillLine) error {
		line.Progress = progress.Load()
		return json.MarshalEncode(jsontext.NewEncoder(out, reply.Encoding), line)
	}
	ended := make(chan BackfillLine, 1)
	go func() {
		switch report, err := s.runJob(job); {
		case err == nil:
			ended <- BackfillLine{Report: &report}
		case s.lifetime.Err() != nil:
			ended <- BackfillLine{Error: "the daemon is stopping"}
		default:
			ended <- BackfillLine{Error: err.Error()}
		}
	}()
	for {
		var line BackfillLine
		if store := s.health().Store; store.Reason != "" {
			line.Waiting.Reason, line.Waiting.Seconds = store.Reason, int(time.Since(store.Since).Seconds())
		}
		_ = send(line) // the job goes on if the caller is gone
		out.response.Flush()
		select {
		case last := <-ended:
			return send(last)
		case <-time.After(time.Second):
		}
	}
}

// export has one page of the store in memory at a time.
func (s *server) export(c echo.Context) error {
	// Its reader has longer than one of the feed, as an import behind a pipe first loads its index.
	empty, err := s.Node.Export(c.Request().Context(), stream{c.Response(), LinesType, 6 * slowReader})
	switch {
	case err == nil && !empty:
		return nil
	case c.Response().Committed:
		slog.Warn("an export ended early", "reason", err)
		panic(http.ErrAbortHandler) // a reply that ended in good order would pass for a backup with curl
	case empty:
		return reply.Problem(http.StatusUnprocessableEntity, "%v", backfill.ErrNoStore)
	}
	return reply.Problem(http.StatusServiceUnavailable, "%v", err)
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
