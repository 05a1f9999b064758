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
	// Cause is why a record was deleted. An earlier release logged none.
	Cause Cause `json:"cause,omitzero"`
	// Moved says that an update gave the record other parents.
	Moved bool `json:"moved,omitzero"`
}

// A Cause is why a record left the index.
type Cause string

// The causes.
const (
	AuthorDeleted Cause = "author"
	AccountErased Cause = "account"
	AuthorBlocked Cause = "block"
	CleanedUp     Cause = "cleanup"
)

// An Op is what an event did.
type Op string

// The operations, named by their effect here: an update of an unknown record creates it.
const (
	Create Op = "create"
	Update Op = "update"
	Delete Op = "delete"
)
