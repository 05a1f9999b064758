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
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"endorsed/internal/record"
	"endorsed/internal/view/changes"
	"endorsed/internal/web/reply"
)

const (
	eventStreamType = "text/event-stream"
	maxReaders      = 100
	// A reader that takes nothing for this long is dropped. It can resume.
	slowReader = 10 * time.Second
)

var heartbeat = 15 * time.Second

type change struct {
	Op         record.Op        `json:"op"`
	URI        string           `json:"uri"`
	DID        syntax.DID       `json:"did"`
	Collection syntax.NSID      `json:"collection"`
	RKey       syntax.RecordKey `json:"rkey"`
	Rev        syntax.TID       `json:"rev"`
	CID        syntax.CID       `json:"cid"`
	Subject    string           `json:"subject,omitzero"`
	Removed    jsontext.Value   `json:"removed,omitzero"`
}

// changes streams server-sent events. Each reader pulls from the log at its own
// pace, so none can slow the writer.
func (s *server) changes(c echo.Context) error {
	wanted, errWanted := s.collectionsParam(c)
	place, errPlace := s.placeParam(c)
	if err := cmp.Or(errWanted, errPlace); err != nil {
		return err
	}
	select {
	case s.readers <- struct{}{}:
		defer func() { <-s.readers }()
	default:
		c.Response().Header().Set(echo.HeaderRetryAfter, "10")
		return reply.Problem(http.StatusServiceUnavailable, "the feed already has %d readers", maxReaders)
	}
	ctx, cancel := context.WithCancel(c.Request().Context())
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()
	beats := time.Tick(heartbeat)
	for out := (eventStream{c.Response()}); ctx.Err() == nil; {
		batch, next, wait, err := s.Node.Changes().Next(ctx, place)
		if errors.Is(err, changes.ErrTooOld) && !out.Committed {
			return reply.Problem(http.StatusGone, "%v", err)
		}
		// Any other failure goes into the stream, so that an EventSource tries again.
		if errOpen := out.open(place); errOpen != nil || err != nil {
			return cmp.Or(errOpen, out.explain(err))
		}
		if err := s.sendChanges(out, batch, wanted); err != nil {
			return err
		}
		place = next
		if wait == nil {
			continue
		}
		out.Flush()
		select {
		case <-wait:
		case <-ctx.Done():
		case <-beats:
			// The ID moves a filtered reader past the commits that had nothing for it.
			if err := out.send("id: %s\n\n", place); err != nil {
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

type eventStream struct{ *echo.Response }

func (out eventStream) open(at changes.Place) error {
	if out.Committed {
		return nil
	}
	out.Header().Set(echo.HeaderContentType, eventStreamType)
	out.Header().Set(echo.HeaderCacheControl, "no-store")
	return out.send("retry: 1000\nid: %s\n\n", at)
}

func (out eventStream) send(format string, args ...any) error {
	if err := http.NewResponseController(out.Writer).SetWriteDeadline(time.Now().Add(slowReader)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, format, args...)
	return err
}

func (out eventStream) explain(err error) error {
	if errors.Is(err, changes.ErrTooOld) {
		return out.send("event: too-old\ndata: {\"message\":%q}\n\n", err)
	}
	return out.send(": the store is unavailable; reconnect to resume\n\n")
}

func (s *server) sendChanges(out eventStream, batch []changes.Change, wanted map[syntax.NSID]bool) error {
	for _, e := range batch {
		if !wanted[e.Collection()] {
			continue
		}
		c := change{Op: e.Op, URI: e.URI, DID: e.DID(), Collection: e.Collection(), RKey: e.RKey(), Rev: e.Rev, CID: e.CID, Subject: e.Subject}
		if removed := jsontext.Value(e.Removed); removed.IsValid(asWritten) {
			// The log may hold a body from before its account was erased.
			if author, _ := s.index.Actor(e.DID()); author.Status != record.Deleted {
				c.Removed = removed
			}
		}
		// Marshalling takes out every line break, so a record cannot forge an event.
		data, err := json.Marshal(c, asWritten)
		if err != nil {
			return err
		}
		if err := out.send("id: %s\ndata: %s\n\n", e.Place, data); err != nil {
			return err
		}
	}
	return nil
}

var asWritten = json.JoinOptions(reply.Encoding, jsontext.AllowDuplicateNames(true))
