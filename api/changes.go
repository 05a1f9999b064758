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

const (
	eventStreamType = "text/event-stream"
	fromSnapshot    = "snapshot"
)

// changes streams server-sent events. Each reader pulls from the log at its own
// pace, so none can slow the writer.
func (s *server) changes(c echo.Context) error {
	wanted, errWanted := s.collectionsParam(c)
	place, errPlace := s.placeParam(c)
	records, errRecords := reply.BoolParam(c, "records")
	if err := cmp.Or(errWanted, errPlace, errRecords); err != nil {
		return err
	}
	// An EventSource that reconnects keeps its URL, and must keep its kind of feed.
	records = records || c.QueryParam("after") == fromSnapshot
	seat, err := s.takeSeat(c)
	if err != nil {
		return err
	}
	defer seat.leave()
	ctx, reader := seat.ctx, s.Node.Changes().Reader(place, wanted, records)
	for out := (eventStream{c.Response()}); ctx.Err() == nil; {
		from := reader.Place
		batch, wait, err := s.nextChanges(ctx, &reader)
		if errors.Is(err, budget.ErrBusy) && !out.Committed {
			return reply.Busy(c)
		}
		if errors.Is(err, changes.ErrTooOld) && !out.Committed {
			return reply.Problem(http.StatusGone, "%s", tooOld)
		}
		// Any other failure goes into the stream, so that an EventSource tries again.
		if errOpen := out.open(from); errOpen != nil || err != nil {
			return cmp.Or(errOpen, out.explain(err))
		}
		if err := out.sendChanges(ctx, batch); err != nil {
			return err
		}
		if from.InSnapshot() && !reader.Place.InSnapshot() {
			if err := out.endSnapshot(reader.Place); err != nil {
				return err
			}
		}
		seat.rest()
		if wait == nil {
			wait = atOnce // so that a reader who is behind has its heartbeats too
		} else {
			out.Flush()
		}
		select {
		case <-wait:
		case <-ctx.Done():
		case <-seat.beats:
			// The place moves a filtered reader past the commits that had nothing for it.
			if err := out.sendPlace(reader.Place); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextChanges is Reader.Next within the budget. After an error the reader is where it was.
func (s *server) nextChanges(ctx context.Context, reader *changes.Reader) ([]changes.Change, <-chan struct{}, error) {
	share := budget.Of(ctx)
	kept := share.Send(ctx, reader.Size())
	if !kept {
		reader.Shed()
	}
	for {
		next := *reader
		batch, wait, err := next.Next(ctx)
		if err != nil {
			return nil, nil, err
		}
		size := weigh(batch) + next.Size()
		held := share.Send(ctx, size)
		if !held {
			// Wait without the batch, and then fetch it again.
			held = share.Receive(ctx, size)
			if !held {
				return nil, nil, budget.ErrBusy
			}
			continue
		}
		*reader = next
		return batch, wait, nil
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
	id := cmp.Or(c.Request().Header.Get("Last-Event-ID"), c.QueryParam("lastEventId"), c.QueryParam("after"))
	switch id {
	case "":
		return s.Node.Changes().Now(), nil
	case fromSnapshot:
		return s.Node.Changes().Snapshot(), nil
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
