// Package status is what a daemon says about itself at /health, /status, /status/history and /metrics. The routes
// write these types, and the commands and the status page read them. Anyone may ask for a report, so making one
// costs no Redis command, and it says neither where the store is nor who is blocked.
package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/backfill"
	"endorsed/collector"
	"endorsed/internal/base/memory"
	"endorsed/internal/base/skip"
	"endorsed/internal/node"
	"endorsed/internal/record"
)

// Health is the short report, that of /health.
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

	Labelers        map[syntax.DID]collector.Status `json:"labelers,omitempty"`
	Skipped         map[skip.Cause]int64            `json:"skipped"`
	SkippedExamples map[skip.Cause][]skip.Example   `json:"skippedExamples,omitempty"`
	Limited         record.Limited                  `json:"limitedAccounts"`
	// Unfollowed has the collections that are served here, and that the store's daemon leaves out.
	Unfollowed []syntax.NSID `json:"unfollowed,omitempty"`
}

// Off is the stream's state in a process that follows none.
const Off collector.State = "off"

// A Report is the full one, that of /status.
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
	FreeTier Quota               `json:"freeTier,omitzero"`
}

// A Quota is what a hosted Redis gives, under the names of the store's own figures.
type Quota struct {
	Commands int64 `json:"commandsThisMonth"`
	Traffic  int64 `json:"bytesThisMonth"`
	Size     int64 `json:"sizeBytes"`
}

// FreeTier is Upstash's.
var FreeTier = Quota{Commands: 500_000, Traffic: 10_000_000_000, Size: 256_000_000}

// A Source is a node, as a report sees it.
type Source interface {
	Vitals() node.Vitals
	Status() node.StoreStatus
	Skipped() map[skip.Cause]int64
	SkippedExamples() map[skip.Cause][]skip.Example
}

// Of reports on a node that is fed by a stream.
func Of(source Source, stream collector.Status, repairs Repairs) Health {
	v := source.Vitals()
	h := Health{
		Status: "ok", Ready: v.Ready, Repos: v.Repos, Cursor: v.Cursor, Stream: stream,
		Store: source.Status(), Limited: v.Limited, Unfollowed: v.Unfollowed,
		Skipped: source.Skipped(), SkippedExamples: source.SkippedExamples(),
	}
	delete(h.SkippedExamples, "blocked_author") // only the admin may learn who is blocked
	h.Store.Reason = WithoutAddresses(h.Store.Reason)
	if v.Superseded {
		h.Store.State, h.Store.Reason = "superseded", "a daemon with other apps or collections has taken over the store, so this one only answers"
	}
	if stream.State == collector.Done {
		h.LagSeconds = new(0.0)
	} else if h.Cursor != 0 {
		h.LagSeconds = new(max(0, v.Now.Sub(time.UnixMicro(h.Cursor))).Round(time.Millisecond).Seconds())
	}
	reasons, repairing := whyIncomplete(v, stream.State, repairs)
	h.Complete, h.Incomplete = reasons == nil, reasons
	lost := h.Store.Note != "" && !h.Complete // something has gone wrong, even if its repair is off
	if repairing || lost || h.Store.State != "ok" || stream.State == collector.Connecting || stream.State == collector.Stopped || stream.Fault != "" {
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

// Repairs says what the operator has left on: following the stream, reading repos, and discovering them.
// An index that is incomplete only for want of one that is off is not degraded, since nothing has gone wrong.
type Repairs struct{ Stream, Repos, Discovery bool }

// Complete reports whether counts and lists can be trusted to miss nothing. It is Health.Complete without the
// rest of the report, and is cheap enough for every request.
func Complete(v node.Vitals, stream collector.State) bool {
	reasons, _ := whyIncomplete(v, stream, Repairs{})
	return reasons == nil
}

// whyIncomplete returns each reason why an index is not complete, and whether any of them is being repaired.
//
// After a gap the repairs go in order: discovery finds the repos, they are read, and the public keys are then
// checked against the records. Apart from that, the stream and each labeler have to be recent.
func whyIncomplete(v node.Vitals, stream collector.State, repairs Repairs) (reasons []string, repairing bool) {
	lack := func(repaired bool, reason string) {
		reasons, repairing = append(reasons, reason), repairing || repaired
	}
	if !v.Ready || v.Desynced {
		lack(true, "the index is being loaded, or its store has lost rows")
	}
	if v.Unfollowed != nil {
		lack(true, "some collections are unfollowed")
	}
	labelers := append(slices.Collect(maps.Keys(v.Labelers)), v.Own...)
	slices.Sort(labelers)
	for _, did := range slices.Compact(labelers) {
		if !v.Heard(did, v.Now.UnixMicro()) {
			lack(true, fmt.Sprintf("the labeler %s is away or has not caught up", did))
		}
	}
	if stream == collector.Replaying {
		lack(true, "the replay's file is not read yet")
	}
	if stream == collector.Replaying || stream == collector.Done { // a file is its own whole network
		return reasons, repairing
	}
	if !v.Discovered {
		lack(repairs.Discovery, "discovery has had no answer since the last gap")
	}
	if !v.FewUnread() {
		lack(repairs.Repos, fmt.Sprintf("%d of %d repos are unread", v.Unread, v.Total))
	}
	if v.Read() && !v.Audited {
		lack(true, "the public keys are being checked")
	}
	since := cmp.Or(v.Cursor, v.Began)
	if lag := v.Now.Sub(time.UnixMicro(since)) + v.HostLag; since != 0 && lag >= record.Late {
		lack(repairs.Stream, fmt.Sprintf("the stream has a lag of %s", lag.Round(time.Second)))
	}
	return reasons, repairing
}

// The ways in which Go's network errors, and Redis's own, name a machine.
var addresses = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`\b(dial|read|write) (tcp|udp|unix)[46]?( \S+)?: `), ""},
	{regexp.MustCompile(`\blookup \S+( on \S+)?: `), ""},
	{regexp.MustCompile(`x509: (certificate is (not )?valid for|cannot validate certificate for) .*`), "the certificate is for another host"},
	{regexp.MustCompile(`(\[\S+\]|[\w.:-]+):\d{1,5}\b`), "[address]"},
}

// WithoutAddresses keeps the cause in an error's text, and drops where the
// store is. Anyone may read a report; the log has the whole error.
func WithoutAddresses(text string) string {
	for _, a := range addresses {
		text = a.pattern.ReplaceAllLiteralString(text, a.instead)
	}
	return text
}
