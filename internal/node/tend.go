package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/view"
)

const sweepEvery = 6 * time.Hour

// Tend does a writer's housekeeping until ctx ends. It begins by checking the
// public sets, which a crash in the middle of a commit can leave ahead of the rows.
func (n *Node) Tend(ctx context.Context) error {
	n.checkEviction(ctx)
	chore, pauseAfter := n.mendSets, time.Duration(0)
	for {
		pause := time.Minute
		switch err := chore(ctx); {
		case errors.Is(err, view.ErrDiverged):
			return err
		case err != nil:
			slog.Debug("housekeeping will try again", "error", err)
		default:
			pause = pauseAfter
			chore, pauseAfter = n.Sweep, sweepEvery
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// checkEviction never fails: a server that hides its policy is no reason to wait.
func (n *Node) checkEviction(ctx context.Context) {
	policy, _ := n.Store.Eviction(ctx)
	n.eviction.Store(&policy)
	if policy != "" {
		slog.Warn("Redis eviction is on, and may drop keys of the index; turn it off", "maxmemory-policy", policy)
	}
}

func (n *Node) mendSets(ctx context.Context) error {
	drifts, err := n.AuditSets(ctx)
	if err != nil || len(drifts) == 0 {
		return err
	}
	slog.Warn("mending public sets that differ from the records", "sets", len(drifts), "first", drifts[0].Subject)
	rewrites := make([]record.Change, len(drifts))
	for i, drift := range drifts {
		rewrites[i] = record.Rewrite{Subject: drift.Subject}
	}
	return n.Commit(ctx, rewrites...)
}

// Sweep drops the rows and log entries that no replay can need any more.
func (n *Node) Sweep(ctx context.Context) error {
	old, err := n.lastOldEntry(ctx)
	if err != nil {
		return err
	}
	// Dropping one row can free another: a link its removal, a record its actor.
	const rounds = 4
	for range rounds {
		dropped, err := n.dropExpired(ctx, old)
		if err != nil || dropped == 0 {
			return err
		}
		old = 0
	}
	return nil
}

// dropExpired drops the expired rows, a page at a time, and the log up to an offset if that is not zero.
func (n *Node) dropExpired(ctx context.Context, old uint64) (dropped int, err error) {
	const page = 10_000
	var drops []record.Change
	for key := range n.Expired {
		drops = append(drops, record.Expire{Key: key})
		if len(drops) < page {
			continue
		}
		if err := n.Commit(ctx, drops...); err != nil {
			return dropped, err
		}
		dropped, drops = dropped+len(drops), nil
	}
	if old != 0 {
		drops = append(drops, record.TrimLog{Offset: old})
	}
	if len(drops) == 0 {
		return dropped, nil
	}
	return dropped + len(drops), n.Commit(ctx, drops...)
}

// lastOldEntry returns the offset of the last log entry past its retention, or zero.
func (n *Node) lastOldEntry(ctx context.Context) (offset uint64, err error) {
	horizon := n.Now().Add(-record.Retention).UnixMicro()
	for page := 1; ; page = 256 {
		entries, err := n.Store.Log(ctx, record.Position{Offset: offset + 1}, page)
		if err != nil || len(entries) == 0 {
			return offset, err
		}
		for _, entry := range entries {
			if summary, _ := entry.Summary(); summary.At > horizon {
				return offset, nil
			}
			offset = entry.Offset
		}
	}
}
