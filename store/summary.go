package store

import (
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/record"
)

// A wireSummary is a log entry as it is stored.
type wireSummary struct {
	Previous string          `json:"previous"`
	At       int64           `json:"at"`
	Cursor   int64           `json:"cursor,omitzero"`
	Keys     []string        `json:"keys,omitempty"` // those that no event names
	Events   []record.Event  `json:"events,omitempty"`
	Returned []syntax.DID    `json:"returned,omitempty"`
	Hidden   []record.Hiding `json:"hidden,omitempty"`
}

// encode gives what json.Marshal would. Reflection took most of a commit's encoding.
func (w wireSummary) encode() []byte {
	const keyBytes, eventBytes = 64, 232 // about; it saves growing the buffer
	size := keyBytes*(len(w.Keys)+2) + eventBytes*len(w.Events)
	for i := range w.Events {
		size += len(w.Events[i].Removed) * 5 / 4
	}
	b := appendText(make([]byte, 0, size), `{"previous":`, w.Previous)
	b = strconv.AppendInt(append(b, `,"at":`...), w.At, 10)
	if w.Cursor != 0 {
		b = strconv.AppendInt(append(b, `,"cursor":`...), w.Cursor, 10)
	}
	b = appendList(b, `,"keys":[`, w.Keys, appendName)
	b = appendList(b, `,"events":[`, w.Events, appendEvent)
	b = appendList(b, `,"returned":[`, w.Returned, appendName)
	b = appendList(b, `,"hidden":[`, w.Hidden, appendHiding)
	return append(b, '}')
}

func appendEvent(b []byte, e record.Event) []byte {
	b = appendText(b, `{"op":`, string(e.Op))
	b = appendText(b, `,"uri":`, e.URI)
	b = appendText(b, `,"rev":`, string(e.Rev))
	b = appendText(b, `,"cid":`, string(e.CID))
	if e.Subject != "" {
		b = appendText(b, `,"subject":`, e.Subject)
	}
	if e.Removed != "" {
		b = appendText(b, `,"removed":`, e.Removed)
	}
	if e.Cause != "" {
		b = appendText(b, `,"cause":`, string(e.Cause))
	}
	if e.Status != "" {
		b = appendText(b, `,"status":`, string(e.Status))
	}
	if e.Moved {
		b = append(b, `,"moved":true`...)
	}
	return append(b, '}')
}

func appendHiding(b []byte, h record.Hiding) []byte {
	b = appendText(b, `{"did":`, string(h.DID))
	b = appendText(b, `,"status":`, string(h.Status))
	return append(b, '}')
}

// appendList leaves out an empty list.
func appendList[T any](b []byte, opening string, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return b
	}
	b = appendItem(append(b, opening...), items[0])
	for _, item := range items[1:] {
		b = appendItem(append(b, ','), item)
	}
	return append(b, ']')
}

func appendName[T ~string](b []byte, name T) []byte { return appendText(b, "", string(name)) }

func appendText(b []byte, before, text string) []byte {
	b, _ = jsontext.AppendQuote(append(b, before...), text) // the error only reports a replacement
	return b
}
