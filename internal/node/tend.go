package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"endorsed/internal/index"
	"endorsed/internal/ingest"
	"endorsed/internal/record"
	"endorsed/internal/view"
	"endorsed/store"
)

const (
	sweepEvery = 6 * time.Hour
	// mourning is how long after a loss no sweep is made. It would take what is not back yet for deleted.
	mourning = 24 * time.Hour
)

// Housekeep does a writer's housekeeping until ctx ends. It begins with a check of the
// public keys, and mends them all when that fails, when the store has dirt, and to end each repair.
func (n *Node) Housekeep(ctx context.Context) error {
	n.checkEviction(ctx)
	t := &tender{Node: n, counted: time.Now(), counts: rate.NewLimiter(0, 3), audits: rate.NewLimiter(rate.Every(sweepEvery), 3)}
	for ticks := time.Tick(n.lookEvery); ; time.Sleep(100 * time.Millisecond) {
		_, moved := n.view.Head()
		err := t.step(ctx)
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
			t.look = true
		case <-ctx.Done():
			return nil
		}
	}
}

type tender struct {
	*Node
	look bool
	// checked says that the public keys need no check, and owed that they need a whole audit.
	checked, owed  bool
	swept, counted time.Time
	// counts paces the counts of rows, and audits those whole audits that a fault could repeat without end.
	counts, audits *rate.Limiter
}

func (t *tender) step(ctx context.Context) error {
	standing := index.Read(t.Index, (*index.Snapshot).Coverage)
	if standing.Chosen != 0 && standing.Chosen != t.Index.Catalog.ID || t.view.KeepsOtherKeys() {
		return t.Writer.Supersede()
	}
	if t.look {
		t.look = false
		if err := t.lookForLoss(ctx); err != nil {
			return err
		}
	}
	if err := t.tendKeys(ctx, standing.Read() && !standing.Audited || t.Store.Dirty()); err != nil {
		return err
	}
	if time.Since(t.swept) < sweepEvery || time.Since(time.UnixMicro(t.Meta(record.Lost))) < mourning {
		return nil
	}
	err := t.Sweep(ctx)
	if err == nil {
		t.swept = time.Now()
	}
	return err
}

// lookForLoss counts the store's rows at a sign of loss, and now and then without one. Other apps'
// keys come and go too, so their false alarms may cost only about two commands in ten minutes.
func (t *tender) lookForLoss(ctx context.Context) error {
	rows := t.Meta(record.Rows)
	t.counts.SetLimit(rate.Every(10 * time.Minute * time.Duration(3+rows/10_000)))
	evicted, fewer := t.Store.SignsOfLoss(ctx, rows)
	if due := evicted && fewer || time.Since(t.counted) > sweepEvery || (evicted || fewer) && t.counts.Allow(); !due {
		return nil
	}
	if fewer { // a store that was emptied has all the rows that it counts, and wakes nobody who waits on its log
		if err := t.CatchUp(ctx); err != nil {
			return err
		}
	}
	loss, err := t.Store.FindLoss(ctx)
	if loss != (record.Loss{}) {
		return view.ErrLoss
	}
	t.counted = time.Now()
	if evicted { // a public key is no row, and may be what went. A commit may have given it some members again.
		t.checked = false
		t.owed = t.owed || t.audits.Tokens() >= 2 && t.audits.Allow()
	}
	return err
}

// checkEviction never fails: a server that hides its policy is no reason to wait.
func (n *Node) checkEviction(ctx context.Context) {
	policy, _ := n.Store.Eviction(ctx)
	n.eviction.Store(&policy)
	if policy != "" {
		slog.Warn("Redis eviction is on, and may drop keys of the index; turn it off", "maxmemory-policy", policy)
	}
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
	s := n.Index.Acquire()
	defer s.Release()
	for key := range s.Expired {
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
