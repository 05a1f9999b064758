package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/budget"
	"endorsed/internal/record"
	"endorsed/internal/view/changes"
	"endorsed/internal/web/reply"
)

const eventStreamType = "text/event-stream"

// changes streams server-sent events. Each reader pulls from the log at its own
// pace, so none can slow the writer.
func (s *server) changes(c echo.Context) error {
	wanted, errWanted := s.collectionsParam(c)
	place, errPlace := s.placeParam(c)
	if err := cmp.Or(errWanted, errPlace); err != nil {
		return err
	}
	seat, err := s.takeSeat(c)
	if err != nil {
		return err
	}
	defer seat.leave()
	ctx := seat.ctx
	for out := (eventStream{c.Response()}); ctx.Err() == nil; {
		batch, next, wait, err := s.nextChanges(ctx, place, wanted)
		if errors.Is(err, budget.ErrBusy) && !out.Committed {
			return reply.Busy(c)
		}
		if errors.Is(err, changes.ErrTooOld) && !out.Committed {
			return reply.Problem(http.StatusGone, "%v", err)
		}
		// Any other failure goes into the stream, so that an EventSource tries again.
		if errOpen := out.open(place); errOpen != nil || err != nil {
			return cmp.Or(errOpen, out.explain(err))
		}
		if err := s.sendChanges(ctx, out, batch); err != nil {
			return err
		}
		place = next
		seat.rest()
		if wait == nil {
			continue
		}
		out.Flush()
		select {
		case <-wait:
		case <-ctx.Done():
		case <-seat.beats:
			// The ID moves a filtered reader past the commits that had nothing for it.
			if err := out.send("id: %s\n\n", place); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextChanges is Feed.Next for the wanted collections, within the budget.
func (s *server) nextChanges(ctx context.Context, after changes.Place, wanted map[syntax.NSID]bool) ([]changes.Change, changes.Place, <-chan struct{}, error) {
	share := budget.Of(ctx)
	for {
		all, next, wait, err := s.Node.Changes().Next(ctx, after)
		var batch []changes.Change
		for _, e := range all {
			if wanted[e.Collection()] {
				batch = append(batch, e)
			}
		}
		size := weigh(batch)
		held := share.Send(ctx, size)
		if held {
			return batch, next, wait, err
		}
		// Wait without the batch, and then fetch it again.
		held = share.Receive(ctx, size)
		if !held {
			return nil, after, nil, budget.ErrBusy
		}
	}
}

// keepTrying turns a passing refusal into an empty stream. An EventSource gives
// up for good on any status but 200, and reconnects when a stream ends.
func keepTrying(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		var refusal *echo.HTTPError
		wait, passing := c.Response().Header()[echo.HeaderRetryAfter]
		if !passing || !errors.As(err, &refusal) || c.Request().Header.Get(echo.HeaderAccept) != eventStreamType {
			return err
		}
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
		return c.Blob(http.StatusOK, eventStreamType, fmt.Appendf(nil, "retry: %s000\n: %s\n\n", wait[0], refusal.Message))
	}
}

func (s *server) placeParam(c echo.Context) (changes.Place, error) {
	id := cmp.Or(c.Request().Header.Get("Last-Event-ID"), c.QueryParam("after"))
	if id == "" {
		return s.Node.Changes().Now(), nil
	}
	place, err := changes.ParsePlace(id)
	if err != nil {
		return place, reply.BadRequest("%v", err)
	}
	return place, nil
}

// collectionsParam takes NSIDs and prefixes such as com.example.*. None means all.
func (s *server) collectionsParam(c echo.Context) (map[syntax.NSID]bool, error) {
	wanted := map[syntax.NSID]bool{}
	for pattern := range strings.SplitSeq(cmp.Or(strings.Join(c.QueryParams()["collection"], ","), "*"), ",") {
		matched := record.Matching(pattern, s.index.Catalog.Streamed())
		if matched == nil && pattern != "*" {
			return nil, reply.BadRequest("collection %.100q is not indexed", pattern)
		}
		for _, nsid := range matched {
			wanted[nsid] = true
		}
	}
	return wanted, nil
}
