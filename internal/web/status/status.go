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
	"endorsed/internal/record"
)

// Health is the short report.
type Health struct {
	// Status is "ok", or "degraded" while the store, the stream or a labeler is not as it should be,
	// or the index is incomplete for a reason that the daemon is set to repair.
	Status string `json:"status"`
	Ready  bool   `json:"ready"`
	// Complete is true unless Incomplete has a reason.
	Complete   bool     `json:"complete"`
	Incomplete []string `json:"incomplete,omitempty"`
	record.Repos
	// Cursor is the time_us up to which the stream is dealt with, and zero before the first event.
	Cursor     int64            `json:"cursor"`
	LagSeconds *float64         `json:"lagSeconds"`
	Stream     collector.Status `json:"stream"`
	Store      node.StoreStatus `json:"store"`

	Labelers map[syntax.DID]collector.Status `json:"labelers,omitempty"`
	Skipped  map[skip.Cause]int64            `json:"skipped"`
	Limited  record.Limited                  `json:"limitedAccounts"`
	// Unfollowed has the collections that are served here, and that the store's daemon leaves out.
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
type Source interface {
	Vitals() node.Vitals
	Status() node.StoreStatus
	Skipped() map[skip.Cause]int64
}

// Of reports on a node that is fed by a stream.
func Of(source Source, stream collector.Status, repairs Repairs) Health {
	v := source.Vitals()
	h := Health{
		Status: "ok", Ready: v.Ready, Repos: v.Repos, Cursor: v.Cursor, Stream: stream,
		Store: source.Status(), Skipped: source.Skipped(), Limited: v.Limited, Unfollowed: v.Unfollowed,
	}
	h.Store.Reason = WithoutAddresses(h.Store.Reason)
	if v.Superseded {
		h.Store.State, h.Store.Reason = "superseded", "a daemon with other apps or collections has taken over the store, so this one only answers"
	}
	if stream.State == collector.Done {
		h.LagSeconds = new(0.0)
	} else if h.Cursor != 0 {
		h.LagSeconds = new(max(0, v.Now.Sub(time.UnixMicro(h.Cursor))).Round(time.Millisecond).Seconds())
	}
	reasons, repairing := judge(v, stream.State, repairs)
	h.Complete, h.Incomplete = reasons == nil, reasons
	if repairing || h.Store.State != "ok" || stream.State == collector.Connecting || stream.State == collector.Stopped || stream.Fault != "" {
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
