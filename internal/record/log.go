package record

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Position identifies a commit. The zero Position is an empty store's head.
type Position struct {
	// Offset counts the bytes ever logged, so that the log is capped by size.
	Offset uint64
	// Nonce tells apart two histories that grew from one restored snapshot.
	Nonce uint64
}

// String gives the form of a Redis stream ID.
func (p Position) String() string {
	return strconv.FormatUint(p.Offset, 10) + "-" + strconv.FormatUint(p.Nonce, 10)
}

// LostAt reports whether a store that is at head can no longer have the commit at p.
func (p Position) LostAt(head Position) bool { return p != head && p.Offset >= head.Offset }

// Next is the least position after p.
func (p Position) Next() Position { return Position{p.Offset, p.Nonce + 1} }

// ParsePosition reverses String.
func ParsePosition(text string) (Position, error) {
	first, second, _ := strings.Cut(text, "-")
	offset, errOffset := strconv.ParseUint(first, 10, 63)
	nonce, errNonce := strconv.ParseUint(second, 10, 63)
	if errOffset != nil || errNonce != nil {
		return Position{}, fmt.Errorf("%.50q is not a position in the change log", text)
	}
	return Position{offset, nonce}, nil
}

// An Event is a write or a takedown that had an effect on a record. Each is logged once, with its commit.
type Event struct {
	Op Op `json:"op"`
	Ref
	Rev syntax.TID `json:"rev"`
	// CID and Subject describe the new version, or the one that a delete removed.
	CID     syntax.CID `json:"cid"`
	Subject string     `json:"subject,omitzero"` // see Traits.Subject
	// Removed is the Collection.Redact of a record that its author deleted.
	Removed string `json:"removed,omitzero"`
	// Cause is why a record was deleted, and Status why it is hidden if that is the cause.
	Cause  Cause  `json:"cause,omitzero"`
	Status Status `json:"status,omitzero"`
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
	// Hidden alone can be undone: the record is kept, and is created again if it returns.
	Hidden Cause = "inactive"
)

// A Hiding says that an account's records are hidden, or are now hidden for another reason. It is
// logged in place of a delete for each, so that its cost does not grow with the account.
type Hiding struct {
	DID    syntax.DID `json:"did"`
	Status Status     `json:"status"`
}

// An Op is what an event did.
type Op string

// The operations, named by their effect here: an update of an unknown record creates it.
const (
	Create Op = "create"
	Update Op = "update"
	Delete Op = "delete"
)
