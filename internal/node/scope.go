package node

import (
	"context"
	"log/slog"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// NoteScope must come before a stream or a labeler is followed, since their
// cursors pass over whatever is not indexed. It stores which collections are, and
// first asks for the repair of those that the last daemon left out. It also names
// the labelers whose takedowns count.
func (n *Node) NoteScope(ctx context.Context) error {
	var notes []record.Change
	if lapsed := n.Unfollowed(); lapsed != nil {
		slog.Warn("the last daemon left out some collections, which are behind until a backfill; without --auto-backfill, run endorsed backfill --discover",
			"collections", lapsed)
		notes = n.repairs(lapsed)
	}
	// The scope goes behind its repairs, so that a crash repeats them.
	scope := map[record.MarkName]int64{}
	for _, name := range n.MarkNames(record.Followed) {
		scope[name] = 0
	}
	scope[record.Followed] = int64(n.Catalog.Scope())
	if !n.Catalog.HasSets() {
		scope[record.SetsBehind] = 1
	}
	for _, collection := range n.Catalog.All {
		coverage := collection.Coverage()
		scope[coverage.Name] = coverage.Value
	}
	for _, labeler := range n.labelers {
		scope[record.Named(labeler)] = 1
	}
	for name, value := range scope {
		if n.Mark(name) != value {
			notes = append(notes, record.Reset(name, value))
		}
	}
	if notes == nil {
		return nil
	}
	return n.Commit(ctx, notes...)
}

// noteLoss has every repo read again after the store has gone back. What it holds
// then may say that it is complete, as it once was.
func (n *Node) noteLoss(ctx context.Context) error {
	if n.doubted.Load() && n.leads {
		if err := n.Commit(ctx, n.gap()); err != nil {
			return err
		}
	}
	n.doubted.Store(false)
	return nil
}

func (n *Node) gap() record.Change {
	return record.Reset(record.Gap, record.NextGap(n.Mark(record.Gap), n.Now().UnixMicro()))
}

// repairs notes a gap, sends each labeler back to its start, and owes the records that no listing reads.
func (n *Node) repairs(lapsed []syntax.NSID) []record.Change {
	repairs := []record.Change{n.gap()}
	for _, name := range n.MarkNames(record.LabelCursor("")) {
		repairs = append(repairs, record.Reset(name, 0))
	}
	if !slices.ContainsFunc(lapsed, func(nsid syntax.NSID) bool { return n.Catalog.Get(nsid).Single }) {
		return repairs
	}
	for _, actor := range n.Actors() {
		if !actor.Blocked {
			repairs = append(repairs, record.Owe{DID: actor.DID, Debts: record.OweRefetch})
		}
	}
	return repairs
}

// FollowedOtherwise reports whether the store's last daemon indexed anything else than this node does.
func (n *Node) FollowedOtherwise() bool {
	followed := n.Mark(record.Followed)
	return followed != 0 && followed != int64(n.Catalog.Scope())
}
