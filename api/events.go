package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"endorsed/internal/base/budget"
	"endorsed/internal/record"
	"endorsed/internal/view/changes"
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
	if errors.Is(err, budget.ErrBusy) {
		return out.send(": the server is busy; reconnect to resume\n\n")
	}
	return out.send(": the store is unavailable; reconnect to resume\n\n")
}

// weigh counts a batch, and two copies of its largest event on the way out.
func weigh(batch []changes.Change) int {
	const eventBytes = 384
	total, largest := 0, 0
	for _, e := range batch {
		size := eventBytes + len(e.URI) + len(e.Subject) + len(e.Removed)
		total += size
		largest = max(largest, size)
	}
	return total + 2*largest
}

func (s *server) sendChanges(ctx context.Context, out eventStream, batch []changes.Change) error {
	for _, e := range batch {
		if ctx.Err() != nil {
			return ctx.Err()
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
