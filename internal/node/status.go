package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/skip"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// StoreStatus says how a node stands with its store.
type StoreStatus struct {
	// State is "ok", "loading", or "waiting" with Reason and Since.
	State  string    `json:"state"`
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Note says that the store lost data at NoteSince, and what follows from that.
	// It stays until that is repaired, and for a day at least.
	Note      string    `json:"note,omitzero"`
	NoteSince time.Time `json:"noteSince,omitzero"`
	// Head is the last commit that the index has.
	Head string `json:"head"`
	// Reloads counts the times that the index had to be loaded again.
	Reloads int64 `json:"reloads"`
	// Eviction is Redis's policy, if it may drop keys.
	Eviction string `json:"eviction,omitzero"`
	// Commands counts this process's Redis commands, and CommandsThisMonth those
	// that every writer had sent by its last commit.
	Commands          int64 `json:"commands"`
	CommandsThisMonth int64 `json:"commandsThisMonth"`
	// BytesSent and BytesReceived are this process's traffic with Redis, and
	// BytesThisMonth both together, counted as the month's commands are.
	BytesSent      int64 `json:"bytesSent"`
	BytesReceived  int64 `json:"bytesReceived"`
	BytesThisMonth int64 `json:"bytesThisMonth"`
	// SizeBytes is what the store takes, as of a few minutes ago at most. It is zero if Redis does not say.
	SizeBytes int64 `json:"sizeBytes"`
}

// Status costs no command.
func (n *Node) Status() StoreStatus {
	status := StoreStatus{
		State: "ok", Head: n.head().String(), Reloads: n.reloads.Load(),
		Commands: n.Store.Commands(), CommandsThisMonth: n.Meta(record.Spent(n.Now())),
		BytesThisMonth: n.Meta(record.Traffic(n.Now())), SizeBytes: n.size.Load(),
	}
	status.BytesSent, status.BytesReceived = n.Store.Traffic()
	status.Note, status.NoteSince = n.lossNote()
	if policy := n.eviction.Load(); policy != nil {
		status.Eviction = *policy
	}
	if fault := cmp.Or(n.pinging.Fault(), n.pausing.Load(), n.Writer.Fault(), n.loading.Fault(), n.reading.Fault()); fault != nil {
		status.State, status.Reason, status.Since = "waiting", fault.Err.Error(), fault.Since
	} else if !n.Ready() || n.reloading.Load() {
		status.State = "loading"
	}
	return status
}

// losses has the metadata that dates each way in which a store loses data.
var losses = map[record.MetaKey]string{record.Lost: "lost rows", record.Emptied: "came back empty", record.WentBack: "went back to older data"}

func (n *Node) describe(loss record.MetaKey) string {
	if n.Store.Billed() {
		return "Redis " + losses[loss]
	}
	return "The store " + losses[loss]
}

// lossNote tells of the latest loss. It goes by stored times, so it outlasts a restart and is the same on a replica.
func (n *Node) lossNote() (note string, since time.Time) {
	latest := slices.MaxFunc(slices.Sorted(maps.Keys(losses)), func(a, b record.MetaKey) int { return cmp.Compare(n.Meta(a), n.Meta(b)) })
	at := n.Meta(latest)
	since = time.UnixMicro(at).UTC()
	next := "Answers may lack records until a backfill has read every repo again"
	switch repaired := n.Meta(record.Audited) > at; {
	case at == 0, repaired && n.Now().Sub(since) > recoveryTime:
		return "", time.Time{}
	case repaired:
		next = "A backfill has since read the repos again"
	}
	return fmt.Sprintf("%s. %s. Blocks, and which notifications were read, come back only from a backup.", n.describe(latest), next), since
}

const (
	// A Redis that hangs is reported within pingEvery and pingPatience together.
	pingEvery, pingPatience = 5 * time.Second, 8 * time.Second
	measureEvery            = 5 * time.Minute
)

// monitor pings the store until ctx ends, since a blocking read cannot tell a Redis that hangs from a quiet log,
// and a write takes half a minute to give up. It also measures the store's size when that has changed: often
// at first, and then seldom, as each answer is traffic. Neither is billed as a command.
func (n *Node) monitor(ctx context.Context) {
	started, due, measured := time.Now(), time.Now(), n.head()
	for sleep(ctx, pingEvery) {
		_ = n.pinging.Do(ctx, func() error { // it fails only once ctx has ended
			ctx, cancel := context.WithTimeout(ctx, pingPatience)
			defer cancel()
			return n.Store.Ping(ctx)
		})
		if head := n.head(); head != measured && time.Now().After(due) {
			n.measure(ctx)
			measured, due = head, time.Now().Add(min(time.Since(started), measureEvery))
		}
	}
}

func (n *Node) measure(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	if size, err := n.Store.Size(ctx); err == nil {
		n.size.Store(size)
	}
}

// Vitals are what a node knows of whether its answers can be trusted. They are cheap enough for every request.
type Vitals struct {
	index.Coverage
	Ready bool
	// Desynced is true from when the store has lost something until that is stored as a gap.
	Desynced bool
	// Superseded is true of a daemon that has stopped writing, as another has changed the catalog.
	Superseded bool
	Now        time.Time
	// Own has the labelers whose labels this node serves.
	Own []syntax.DID
}

// Vitals costs no command.
func (n *Node) Vitals() Vitals {
	v := Vitals{Coverage: n.coverage(), Ready: n.Ready(), Desynced: n.desynced.Load(), Now: n.Now(), Own: n.config.Labelers}
	v.Limited.Delayed = n.Writer.DelayedAccounts()
	v.Cursor, v.Superseded = max(v.Cursor, n.Writer.Passed()), n.config.Role == Leader && n.Writer.Superseded()
	return v
}

// Skipped counts the input that was left out.
func (n *Node) Skipped() map[skip.Cause]int64 { return n.Skips.Counts() }

// SkippedExamples returns the latest skips of each cause, less the records that have since been hidden or erased.
func (n *Node) SkippedExamples() map[skip.Cause][]skip.Example {
	s := n.Index.Acquire()
	defer s.Release()
	examples := n.Skips.Examples()
	for cause, latest := range examples {
		examples[cause] = slices.DeleteFunc(slices.Clone(latest), func(e skip.Example) bool {
			ref := record.Ref{URI: e.URI}
			_, known := s.Actor(ref.DID())
			return s.Hides(ref) || !known && s.Catalog().Get(ref.Collection()) != nil
		})
	}
	return examples
}
