package record

import "github.com/bluesky-social/indigo/atproto/syntax"

// An Event is a write that had an effect. Each is logged once, with its commit.
type Event struct {
	Op Op `json:"op"`
	Ref
	Rev syntax.TID `json:"rev"`
	// CID and Subject describe the new version, or the one that a delete removed.
	CID     syntax.CID `json:"cid"`
	Subject string     `json:"subject,omitzero"` // the public set that it supports
	// Removed is the body that a delete removed. An erased account's is withheld.
	Removed string `json:"removed,omitzero"`
}

// An Op is what an event did.
type Op string

// The operations, named by their effect here: an update of an unknown record creates it.
const (
	Create Op = "create"
	Update Op = "update"
	Delete Op = "delete"
)
