// Package status is the shape of what a daemon says about itself, for the
// routes that write it and the commands that read it.
package status

import (
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/base/memory"
	"endorsed/internal/base/skip"
	"endorsed/internal/node"
)

// Health is the short report.
type Health struct {
	// Status is "ok", or "degraded" while the store or the stream is not as it should be, a labeler's labels
	// are refused, a collection is unfollowed, or the daemon is on its way to Complete.
	Status string `json:"status"`
	Ready  bool   `json:"ready"`
	// Complete is true once a backfill with discovery has tried every repo, until a gap needs repair.
	Complete bool `json:"complete"`
	// Cursor is the time_us up to which the stream is dealt with, and zero before the first event.
	Cursor     int64            `json:"cursor"`
	LagSeconds *float64         `json:"lagSeconds"`
	Stream     collector.Status `json:"stream"`
	Store      node.StoreStatus `json:"store"`

	Labelers map[syntax.DID]collector.Status `json:"labelers,omitempty"`
	Skipped  map[skip.Cause]int64            `json:"skipped"`
	// Unfollowed has the collections that are served here, and that a writer of the store leaves out.
	Unfollowed []syntax.NSID `json:"unfollowed,omitempty"`
}

// Off is the stream's state in a process that follows none.
const Off collector.State = "off"

// Report is the full one.
type Report struct {
	Health
	Version  string              `json:"version"`
	Started  time.Time           `json:"started,omitzero"`
	StoreID  string              `json:"storeId"`
	ReadOnly bool                `json:"readOnly"`
	Apps     []string            `json:"apps"`
	Records  map[syntax.NSID]int `json:"records"`
	Backfill *backfill.Status    `json:"backfill,omitzero"`
	Memory   memory.Usage        `json:"memory"`
	FreeTier Allowance           `json:"freeTier,omitzero"`
}

// An Allowance is what a hosted Redis gives, under the names of the store's own figures.
type Allowance struct {
	Commands int64 `json:"commandsThisMonth"`
	Traffic  int64 `json:"bytesThisMonth"`
	Size     int64 `json:"sizeBytes"`
}

// FreeTier is Upstash's.
var FreeTier = Allowance{Commands: 500_000, Traffic: 10_000_000_000, Size: 256_000_000}

// A Source is a node, as a report sees it.
type Source interface{ Vitals() node.Vitals }

// Of reports on a node that is fed by a stream.
func Of(source Source, stream collector.Status) Health {
	v := source.Vitals()
	h := Health{
		Status: "ok", Ready: v.Ready, Complete: v.Complete, Cursor: v.Cursor, Stream: stream,
		Store: v.Store, Skipped: v.Skipped, Unfollowed: v.Unfollowed,
	}
	h.Store.Reason = WithoutAddresses(h.Store.Reason)
	if h.Cursor != 0 {
		lag := max(0, v.Lag).Round(time.Millisecond).Seconds()
		h.LagSeconds = &lag
	}
	lacking := h.Unfollowed != nil || v.Completing
	failing := stream.State == collector.Connecting || stream.State == collector.Stopped || stream.Fault != ""
	if h.Store.State != "ok" || lacking || failing {
		h.Status = "degraded"
	}
	return h
}

// AddLabeler reports on a labeler too. An outage only delays its labels, but a fault loses them.
func (h *Health) AddLabeler(did syntax.DID, labeler collector.Status) {
	if h.Labelers == nil {
		h.Labelers = map[syntax.DID]collector.Status{}
	}
	h.Labelers[did] = labeler
	if labeler.Fault != "" {
		h.Status = "degraded"
	}
}
