package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/fair"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

const (
	eventStreamType = "text/event-stream"
	fromSnapshot    = "snapshot"
)

var (
	heartbeat = 15 * time.Second
	// A reader that takes nothing for this long is dropped.
	slowReader = 10 * time.Second
)

// seat admits a reader of the feed, be it an event stream or a WebSocket. Its context also ends with the server.
func (s *server) seat(c echo.Context) (context.Context, error) {
	ctx, cancel := context.WithCancel(c.Request().Context())
	detach := context.AfterFunc(s.lifetime, cancel)
	context.AfterFunc(ctx, func() { detach() })
	if err := fair.Hold(ctx, fair.Readers, false); err != nil {
		return nil, fmt.Errorf("the feed has no room for another reader: %w", err)
	}
	keepOpen(c.Request())
	return ctx, nil
}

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
	ctx, err := s.seat(c)
	if err != nil {
		return err
	}
	out, beats := eventStream{c.Response()}, time.Tick(heartbeat)
	for reader := s.Node.Changes().Reader(ctx, place, wanted, records); ctx.Err() == nil; {
		from := reader
		var wait <-chan struct{}
		err := fair.Answer(ctx, func(*fair.Turn) (text []byte, err error) {
			reader = from
			text, wait, err = encodeNext(&reader)
			return text, err
		}, func(text []byte) error { return cmp.Or(out.open(from.Cursor), out.write(text)) })
		switch {
		case errors.Is(err, fair.ErrBusy) && !out.Committed:
			return err
		case errors.Is(err, changes.ErrTooOld) && !out.Committed:
			return reply.Problem(http.StatusGone, "%s", tooOld)
		case err != nil: // any other failure goes into the stream, so that an EventSource tries again
			return cmp.Or(out.open(from.Cursor), out.explain(err))
		case wait == nil:
			wait = atOnce // so that a reader who is behind has its heartbeats too
		default:
			out.Flush()
		}
		select {
		case <-wait:
		case <-ctx.Done():
		case <-beats:
			// The place moves a filtered reader past the commits that had nothing for it.
			if err := out.sendPlace(reader.Cursor); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepTrying turns a passing refusal into an empty stream. An EventSource gives
// up for good on any status but 200, and reconnects when a stream ends.
func keepTrying(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := next(c)
		refusal := reply.Refusal(c, err)
		wait := c.Response().Header().Get(echo.HeaderRetryAfter)
		if refusal == nil || wait == "" || c.Request().Header.Get(echo.HeaderAccept) != eventStreamType {
			return err
		}
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
		return c.Blob(http.StatusOK, eventStreamType, fmt.Appendf(nil, "retry: %s000\n: %v\n\n", wait, refusal.Message))
	}
}

func (s *server) placeParam(c echo.Context) (changes.Cursor, error) {
	id := cmp.Or(c.Request().Header.Get("Last-Event-ID"), c.QueryParam("lastEventId"), c.QueryParam("after"))
	switch id {
	case "":
		return s.Node.Changes().Now(), nil
	case fromSnapshot:
		return s.Node.Changes().Snapshot(), nil
	}
	place, err := changes.ParseCursor(id)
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
