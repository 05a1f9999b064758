package node

import (
	"context"
	"log/slog"
	"time"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// lapseEvery is the least time between commits for the expiry of labels that hide nothing.
const lapseEvery = 50 * time.Second

// ReviewLabels keeps the stored takedowns and the sets of labels true until ctx ends. It begins with
// the takedowns of a labeler that is newly named or no longer is, and then follows each label that expires.
func (n *Node) ReviewLabels(ctx context.Context) error {
	var lapsed time.Time
	for reviewed := int64(-1); ; {
		led := n.Meta(record.Led)
		err := n.review(ctx, led != reviewed)
		reviewed = led
		if now := n.Now(); err == nil && now.Sub(lapsed).Abs() >= lapseEvery && index.Read(n.Index, (*index.Snapshot).LabelsExpired) {
			lapsed, err = now, n.lapse(ctx)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
	}
}

// review hands the planner each label that it would now judge otherwise. It first names again the labelers
// that another daemon's start has dropped. Only a start drops any, so two daemons cannot take turns at it.
func (n *Node) review(ctx context.Context, all bool) error {
	for _, labeler := range n.labelers {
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
