package api

import (
	"cmp"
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
	Cause      record.Cause     `json:"cause,omitzero"`
	Status     record.Status    `json:"status,omitzero"`
	Record     jsontext.Value   `json:"record,omitzero"`
}

var tooOld = changes.ErrTooOld.Error() + "; start again with after=snapshot"

type eventStream struct{ *echo.Response }

func (out eventStream) open(at changes.Cursor) error {
	if out.Committed {
		return nil
	}
	out.Header().Set(echo.HeaderContentType, eventStreamType)
	out.Header().Set(echo.HeaderCacheControl, "no-store")
	out.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back until its buffer is full
	return cmp.Or(out.send("retry: 1000\n"), out.sendPlace(at))
}

// sendPlace gives the ID some data, without which npm's eventsource drops it. That is
// empty and has no space before it, so a reader that looks for "data: " sees nothing.
func (out eventStream) sendPlace(at changes.Cursor) error {
	defer out.Flush()
	return out.send("id: %s\nevent: place\ndata:\n\n", at)
}

// write sends a piece at a time, so that a reader who is slow but steady keeps to the deadline.
func (out eventStream) write(text []byte) error {
	for piece := range slices.Chunk(text, 32<<10) {
		if err := out.send("%s", piece); err != nil {
			return err
		}
	}
	return nil
}

func (out eventStream) send(format string, args ...any) error {
	return sendWithin(slowReader, out.Response, format, args...)
}

// sendWithin gives a part of a stream a deadline of its own, as the server's is for the whole reply.
func sendWithin(limit time.Duration, out *echo.Response, format string, args ...any) error {
	if err := http.NewResponseController(out.Writer).SetWriteDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, format, args...)
	return err
}

func (out eventStream) explain(err error) error {
	if errors.Is(err, changes.ErrTooOld) {
		return out.send("event: too-old\ndata: {\"message\":%q}\n\n", tooOld)
	}
	if errors.Is(err, fair.ErrBusy) {
		return out.send(": the server is busy; reconnect to resume\n\n")
	}
	return out.send(": the index is being loaded again; reconnect to resume\n\n")
}

// encodeNext is Reader.Next, as events.
func encodeNext(reader *changes.Reader) (text []byte, wait <-chan struct{}, err error) {
	inSnapshot := reader.Cursor.InSnapshot()
	batch, wait, err := reader.Next()
	if err != nil {
		return nil, nil, err
	}
	for _, e := range batch {
		c := change{
			Op: e.Op, URI: e.URI, DID: e.DID(), Collection: e.Collection(), RKey: e.RKey(), Rev: e.Rev, CID: e.CID,
			Subject: e.Subject, Cause: e.Cause, Status: e.Status,
		}
		if e.Removed != "" {
			c.Removed = jsontext.Value(e.Removed)
		}
		if strings.HasPrefix(e.Record, "{") {
			c.Record = jsontext.Value(e.Record)
		}
		// Marshalling takes out every line break, so a record cannot forge an event.
		data, err := json.Marshal(c, asWritten)
		if err != nil { // a body at the limit of nesting is past it here
			c.Record, c.Removed = nil, nil
			data, err = json.Marshal(c, asWritten)
		}
		if err != nil {
			return nil, nil, err
		}
		text = fmt.Appendf(text, "id: %s\ndata: %s\n\n", e.Cursor, data)
	}
	if inSnapshot && !reader.Cursor.InSnapshot() {
		text = fmt.Appendf(text, "id: %s\nevent: snapshot-end\ndata: {}\n\n", reader.Cursor)
	}
	return text, wait, nil
}

var asWritten = json.JoinOptions(reply.Encoding, jsontext.AllowDuplicateNames(true))
