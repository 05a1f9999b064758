package node

import (
	"cmp"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/record"
)

// StoreStatus says how a node stands with its store.
type StoreStatus struct {
	// State is "ok", "loading", or "waiting" with Reason and Since.
	State  string    `json:"state"`
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Head is the last commit that the index holds.
	Head string `json:"head"`
	// Reloads counts the times that the index had to be loaded again.
	Reloads int64 `json:"reloads"`
	// Eviction is Redis's policy, if it may drop keys.
	Eviction string `json:"eviction,omitzero"`
	// Commands counts this process's Redis commands, and CommandsThisMonth those
	// that every writer had sent by its last commit.
	Commands          int64 `json:"commands"`
	CommandsThisMonth int64 `json:"commandsThisMonth"`
}

// Status costs no command.
func (n *Node) Status() StoreStatus {
	head, _ := n.Head()
	status := StoreStatus{
		State: "ok", Head: head.String(), Reloads: n.reloads.Load(),
		Commands: n.Store.Commands(), CommandsThisMonth: n.Mark(record.Spent(n.Now())),
	}
	if policy := n.eviction.Load(); policy != nil {
		status.Eviction = *policy
	}
	if trouble := cmp.Or(n.Trouble(), n.reading.Trouble()); trouble != nil {
		status.State, status.Reason, status.Since = "waiting", trouble.Err.Error(), trouble.Since
	} else if !n.Ready() {
		status.State = "loading"
	}
	return status
}

// Vitals are a node's part of a health report.
type Vitals struct {
	Ready bool
	// Cursor is the Position, and Lag how far it is behind the clock.
	Cursor     int64
	Lag        time.Duration
	Store      StoreStatus
	Skipped    map[skip.Cause]int64
	Unfollowed []syntax.NSID
}

// Vitals costs no command.
func (n *Node) Vitals() Vitals {
	cursor := n.Position()
	return Vitals{n.Ready(), cursor, n.Now().Sub(time.UnixMicro(cursor)), n.Status(), n.Skips.Counts(), n.Unfollowed()}
}
