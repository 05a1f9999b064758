package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/fair"
	"endorsed/internal/node/changes"
	"endorsed/internal/record"
	"endorsed/internal/web/reply"
)

// The change feed has no queue for a reader. Each one, be it an event stream or a WebSocket,
// pulls a page from the log in a turn, sends it after the turn, and waits for the next commit
// once it has caught up. So a slow reader can slow neither the writer nor other readers: it
// only falls behind, until the log no longer reaches back to it.

const (
	eventStreamType = "text/event-stream"
	initialSync     = "snapshot" // as the value of after
)

var (
	heartbeat = 15 * time.Second
	// A reader that takes nothing for this long is dropped.
	slowReader = 10 * time.Second
)

// atOnce is what a reader waits on while it is behind.
var atOnce = func() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// A stream is a reply that may go on for ever. The server's deadline is for a whole
// reply, so each piece gets its own, which a reader who is slow but steady can meet.
type stream struct {
	response    *echo.Response
	contentType string
	timeout     time.Duration
}

func (s stream) Write(p []byte) (int, error) {
	if header := s.response.Header(); !s.response.Committed {
		header.Set(echo.HeaderContentType, s.contentType)
		header.Set(echo.HeaderCacheControl, "no-store")
		header.Set("X-Accel-Buffering", "no") // or nginx keeps it back until its buffer is full
	}
	for piece := range slices.Chunk(p, 32<<10) {
		if err := http.NewResponseController(s.response.Writer).SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
			return 0, err
		}
		if _, err := s.response.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// send writes some text and flushes it.
func (s stream) send(format string, args ...any) error {
	_, err := fmt.Fprintf(s, format, args...)
	s.response.Flush() // not deferred, or it would send a status that needIndex has stopped
	return err
}

// admitReader counts a reader of the feed towards their limit. The context also ends with the server.
func (s *server) admitReader(c echo.Context) (context.Context, error) {
	ctx, cancel := context.WithCancel(c.Request().Context())
	detach := context.AfterFunc(s.lifetime, cancel)
	context.AfterFunc(ctx, func() { detach() })
	if err := fair.Hold(ctx, fair.Readers, false); err != nil {
		return nil, fmt.Errorf("the feed has no room for another reader: %w", err)
	}
	keepOpen(c.Request())
	return ctx, nil
}

// positionEvent gives the ID some data, without which npm's eventsource drops it. That is
// empty and has no space before it, so a reader that looks for "data: " sees nothing.
const positionEvent = "id: %s\nevent: place\ndata:\n\n"

var tooOld = changes.ErrTooOld.Error() + "; start again with after=" + initialSync

// changes streams the feed as server-sent events.
func (s *server) changes(c echo.Context) error {
	wanted, errWanted := s.collectionsParam(c)
	start, errStart := s.positionParam(c)
	records, errRecords := reply.BoolParam(c, "records")
	if err := cmp.Or(errWanted, errStart, errRecords); err != nil {
		return err
	}
	// An EventSource that reconnects keeps its URL, and must keep its kind of feed.
	records = records || c.QueryParam("after") == initialSync
	ctx, err := s.admitReader(c)
	if err != nil {
		return err
	}
	out, beats := stream{c.Response(), eventStreamType, slowReader}, time.Tick(heartbeat)
	for reader := s.Node.Changes().Reader(ctx, start, wanted, records); ctx.Err() == nil; {
		from := reader // for a turn that has to run again
		var wait <-chan struct{}
		err := fair.Answer(ctx, func(*fair.Turn) (text []byte, err error) {
			reader = from
			text, wait, err = encodeNext(&reader)
			return text, err
		}, func(text []byte) error { return writeEvents(out, from.Cursor, text) })
		switch {
		case errors.Is(err, fair.ErrBusy) && !c.Response().Committed:
			return err
		case errors.Is(err, changes.ErrTooOld) && !c.Response().Committed:
			return reply.Problem(http.StatusGone, "%s", tooOld)
		case err != nil: // any other failure goes into the stream, so that an EventSource tries again
			return writeEvents(out, from.Cursor, lastEvent(err))
		case wait != nil:
			c.Response().Flush()
		}
		select {
		case <-cmp.Or(wait, atOnce):
		case <-ctx.Done():
		case <-beats:
			// The position moves a filtered reader past the entries that had nothing for it.
			if err := out.send(positionEvent, reader.Cursor); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeEvents first opens the stream at a position, unless it is open.
func writeEvents(out stream, start changes.Cursor, text []byte) (err error) {
	if !out.response.Committed {
		err = out.send("retry: 1000\n"+positionEvent, start)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// lastEvent tells a reader why its stream ends.
func lastEvent(err error) []byte {
	switch {
	case errors.Is(err, changes.ErrTooOld):
		data, _ := json.Marshal(map[string]string{"message": tooOld})
		return fmt.Appendf(nil, "event: too-old\ndata: %s\n\n", data)
	case errors.Is(err, fair.ErrBusy):
		return []byte(": the server is busy; reconnect to resume\n\n")
	}
	return []byte(": the index is being loaded again; reconnect to resume\n\n")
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

func (s *server) positionParam(c echo.Context) (changes.Cursor, error) {
	id := cmp.Or(c.Request().Header.Get("Last-Event-ID"), c.QueryParam("lastEventId"), c.QueryParam("after"))
	switch id {
	case "":
		return s.Node.Changes().Now(), nil
	case initialSync:
		return s.Node.Changes().InitialSync(), nil
	}
	position, err := changes.ParseCursor(id)
	if err != nil {
		return position, reply.BadRequest("%v", err)
	}
	return position, nil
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

type eventData struct {
	Op         record.Op        `json:"op"`
	URI        string           `json:"uri"`
	DID        syntax.DID       `json:"did"`
	Collection syntax.NSID      `json:"collection"`
	RKey       syntax.RecordKey `json:"rkey"`
	Rev        syntax.TID       `json:"rev"`
	CID        syntax.CID       `json:"cid"`
	Subject    string           `json:"subject,omitzero"`
	Removed    jsontext.Value   `json:"removed,omitzero"`
	Cause      record.Cause     `json:"cause,omitzero"`
	Status     record.Status    `json:"status,omitzero"`
	Record     jsontext.Value   `json:"record,omitzero"`
}

// asWritten takes JSON as its author wrote it.
var asWritten = json.JoinOptions(reply.Encoding, jsontext.AllowDuplicateNames(true))

// encodeNext is Reader.Next, as events.
func encodeNext(reader *changes.Reader) (text []byte, wait <-chan struct{}, err error) {
	syncing := reader.Cursor.InInitialSync()
	batch, wait, err := reader.Next()
	if err != nil {
		return nil, nil, err
	}
	for _, e := range batch {
		event := eventData{
			Op: e.Op, URI: e.URI, DID: e.DID(), Collection: e.Collection(), RKey: e.RKey(), Rev: e.Rev, CID: e.CID,
			Subject: e.Subject, Cause: e.Cause, Status: e.Status,
		}
		if e.Removed != "" {
			event.Removed = jsontext.Value(e.Removed)
		}
		if strings.HasPrefix(e.Record, "{") {
			event.Record = jsontext.Value(e.Record)
		}
		// Marshalling takes out every line break, so a record cannot forge an event.
		data, err := json.Marshal(event, asWritten)
		if err != nil { // a body at the limit of nesting is past it here
			event.Record, event.Removed = nil, nil
			data, err = json.Marshal(event, asWritten)
		}
		if err != nil {
			return nil, nil, err
		}
		text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", e.Cursor, data)
	}
	if syncing && !reader.Cursor.InInitialSync() {
		text = fmt.Appendf(text, "id: %s\nevent: snapshot-end\ndata: {}\n\n", reader.Cursor)
	}
	return text, wait, nil
}
