package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/record"
	"endorsed/store"
)

const (
	sweepEvery = 6 * time.Hour
	// recoveryTime is how long after a loss no sweep is made. It would take what is not back yet for deleted.
	recoveryTime = 24 * time.Hour
	// expireEvery is the least time between commits for the expiry of labels that hide nothing.
	expireEvery = 50 * time.Second
)

// Housekeep does a writer's housekeeping until ctx ends: it looks for lost rows, sweeps, and keeps the public keys
// right. It begins with a sample of those, and repairs them all if that differs, if the store is dirty, and to end a gap.
func (n *Node) Housekeep(ctx context.Context) error {
	policy, _ := n.Store.Eviction(ctx) // a server that hides its policy is no reason to wait
	n.eviction.Store(&policy)
	if policy != "" {
		slog.Warn("Redis eviction is on, and may drop keys of the index; turn it off", "maxmemory-policy", policy)
	}
	h := &housekeeper{node: n, counted: time.Now(), counts: rate.NewLimiter(0, 3), audits: rate.NewLimiter(rate.Every(sweepEvery), 3)}
	for ticks := time.Tick(n.config.IdleSave / 5); ; time.Sleep(100 * time.Millisecond) {
		_, moved := n.watchHead()
		err := h.step(ctx)
		if errors.Is(err, store.ErrDiverged) || errors.Is(err, ingest.ErrSuperseded) {
			return err
		}
		if err != nil {
			slog.Debug("housekeeping will try again", "error", err)
			moved = nil
		}
		select {
		case <-moved:
		case <-ticks:
			h.lookDue = true
		case <-ctx.Done():
			return nil
		}
	}
}

type housekeeper struct {
	node *Node
	// sampled says that the public keys need no sample, and auditDue that they need a whole audit.
	lookDue, sampled, auditDue bool
	swept, counted             time.Time
	// counts paces the counts of rows, and audits those whole audits that a fault could repeat without end.
	counts, audits *rate.Limiter
}

func (h *housekeeper) step(ctx context.Context) error {
	n, coverage := h.node, h.node.coverage()
	if coverage.CatalogID != 0 && coverage.CatalogID != n.Index.Catalog.ID || n.keepsOtherKeys() {
		return n.Writer.Supersede()
	}
	if h.lookDue {
		h.lookDue = false
		if err := h.lookForLoss(ctx); err != nil {
			return err
		}
	}
	if err := h.checkKeys(ctx, coverage.Read() && !coverage.Audited || n.Store.Dirty()); err != nil {
		return err
	}
	if time.Since(h.swept) < sweepEvery || time.Since(time.UnixMicro(n.Meta(record.Lost))) < recoveryTime {
		return nil
	}
	err := n.Sweep(ctx)
	if err == nil {
		h.swept = time.Now()
	}
	return err
}

// lookForLoss counts the store's rows at a sign of loss, and now and then without one. Other apps'
// keys come and go too, so their false alarms may cost only about two commands in ten minutes.
func (h *housekeeper) lookForLoss(ctx context.Context) error {
	rows := h.node.Meta(record.Rows)
	h.counts.SetLimit(rate.Every(10 * time.Minute * time.Duration(3+rows/10_000)))
	evicted, fewer := h.node.Store.SignsOfLoss(ctx, rows)
	if due := evicted && fewer || time.Since(h.counted) > sweepEvery || (evicted || fewer) && h.counts.Allow(); !due {
		return nil
	}
	if fewer { // a store that was emptied lacks none of the rows that it counts, and wakes nobody who waits on its log
		if err := h.node.CatchUp(ctx); err != nil {
			return err
		}
	}
	loss, evictedByNow, err := h.node.Store.FindLoss(ctx)
	if loss != (record.Loss{}) {
		return errLoss
	}
	h.counted = time.Now()
	if evicted || evictedByNow { // a public key is no row, and may be what went. A commit may have given it some members again.
		h.sampled = false
		h.auditDue = h.auditDue || h.audits.Tokens() >= 2 && h.audits.Allow()
	}
	return err
}

// checkKeys reads every public key only for a reason, as each may cost a command.
func (h *housekeeper) checkKeys(ctx context.Context, due bool) (err error) {
	const costly = 500
	if h.auditDue && h.audits.Tokens() < 1 {
		return nil
	}
	commands := h.node.Store.Commands()
	due = due || h.auditDue
	if !due && !h.sampled {
		due, err = h.node.keysNeedRepair(ctx)
	}
	if due && err == nil {
		count, first := 0, ""
		err = h.node.RepairKeys(ctx, func(drift record.Drift) { count, first = count+1, cmp.Or(first, drift.String()) })
		if count > 0 {
			slog.Warn("repairing public keys that differ from the records", "keys", count, "first", first)
		}
	}
	h.sampled, h.auditDue = err == nil, due && err != nil
	if h.auditDue && ctx.Err() == nil && h.node.Store.Commands()-commands > costly {
		slog.Warn("the public keys could not all be checked", "error", err)
		h.audits.Allow()
	}
	return err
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
		if dropped, err := n.dropExpired(ctx, old); err != nil || !dropped {
			return err
		}
		old = 0
	}
	return nil
}

// dropExpired drops the expired rows, a page at a time, and the log up to an offset if that is not zero.
func (n *Node) dropExpired(ctx context.Context, old uint64) (dropped bool, err error) {
	const page = 10_000
	var drops []record.Change
	s := n.Index.Acquire()
	defer s.Release()
	for key := range s.Expired {
		if len(drops) == page {
			if err := n.Commit(ctx, drops...); err != nil {
				return false, err
			}
			drops = nil
		}
		drops = append(drops, record.Expire{Key: key})
	}
	if old != 0 {
		drops = append(drops, record.TrimLog{Offset: old})
	}
	if drops == nil {
		return false, nil
	}
	return true, n.Commit(ctx, drops...)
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

// ReviewLabels keeps the stored takedowns and the sets of labels true until ctx ends. It begins with
// the takedowns of a labeler that is newly named or no longer is, and then follows each label that expires.
func (n *Node) ReviewLabels(ctx context.Context) error {
	var lastExpiry time.Time
	for reviewed := int64(-1); ; {
		led := n.Meta(record.Led)
		err := n.reviewTakedowns(ctx, led != reviewed)
		reviewed = led
		if now := n.Now(); err == nil && now.Sub(lastExpiry).Abs() >= expireEvery {
			var expired bool
			if expired, err = n.expireLabels(ctx); expired {
				lastExpiry = now
			}
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		if !sleep(ctx, time.Second) {
			return nil
		}
	}
}

// expireLabels takes the labels that have expired out of their sets, and reports whether there were any.
func (n *Node) expireLabels(ctx context.Context) (bool, error) {
	if !index.Read(n.Index, (*index.Snapshot).LabelsExpired) {
		return false, nil
	}
	return true, n.Commit(ctx, record.ExpireLabels{})
}

// reviewTakedowns hands the writer each label that it would now store otherwise. It first names again the labelers
// that another daemon's start has dropped. Only a start drops any, so two daemons cannot take turns at it.
func (n *Node) reviewTakedowns(ctx context.Context, all bool) error {
	for _, labeler := range n.config.Labelers {
		if n.Meta(record.Named(labeler)) != 0 {
			continue
		}
		if err := n.Commit(ctx, record.Raise(record.Named(labeler), 1)); err != nil {
			return err
		}
		all = true
	}
	found, unnamed := 0, 0
	s := n.Index.Acquire()
	defer s.Release()
	for label := range s.StaleTakedowns(all) {
		if err := n.Submit(ctx, label); err != nil {
			return err
		}
		found++
		if n.Meta(record.Named(label.Src)) == 0 {
			unnamed++
		}
	}
	if unnamed > 0 {
		slog.Warn("lifting the takedowns of a labeler that --labeler no longer names", "takedowns", unnamed)
	}
	if found == 0 {
		return nil // a commit would save the cursor, at a price
	}
	return n.Commit(ctx)
}
