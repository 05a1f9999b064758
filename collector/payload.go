package collector

import (
	"fmt"
	"strings"

	"endorsed/internal/base/jsontree"
	"endorsed/normalize"
)

// subscribeEvents is the lexicon of the v2 wire.
const subscribeEvents = "network.bsky.jetstream.subscribeEvents"

// A payload is the inside of a v2 message.
type payload struct {
	Type string `json:"$type"`
	Seq  int64  `json:"seq"`
	DID  string `json:"did"`
	Time string `json:"time"`
	commit
	Account  *notice `json:"account"`
	Identity *notice `json:"identity"`
	Name     string  `json:"name"`
}

// unwrap moves a v2 event to where v1 has it. An error says what the frame is instead.
func (e *envelope) unwrap() error {
	p := &e.Payload
	kind := strings.TrimPrefix(p.Type, subscribeEvents)
	switch {
	case e.Type == "error":
		return complaint{e.Error, e.Message}
	case e.Type != "message":
		return fmt.Errorf("%w: a frame of the type %.80q", errMalformed, e.Type)
	case kind == "":
		return fmt.Errorf("%w: its payload has no type", errMalformed)
	case kind == "#commit" && p.Operation == "":
		return fmt.Errorf("%w: a commit has no operation", errMalformed)
	case kind == "#info" && p.Name == "OutdatedCursor":
		return errOutdated
	case kind != "#commit" && kind != "#account" && kind != "#identity" && kind != "#sync":
		return fmt.Errorf("%w: %.80q", errUnknownMessage, p.Type)
	}
	e.Kind, e.DID, e.Commit, e.Account, e.Identity = kind[1:], p.DID, p.commit, p.Account, p.Identity
	e.TimeUS, _ = normalize.Time(p.Time) // without one, the event still counts
	return nil
}

func (p *payload) readField(name string, v jsontree.Value) bool {
	switch name {
	case "$type":
		return readText(&p.Type, v)
	case "seq":
		return readInteger(&p.Seq, v)
	case "did":
		return readText(&p.DID, v)
	case "time":
		return readText(&p.Time, v)
	case "account", "identity", "name":
		return false
	}
	return p.commit.readField(name, v)
}
