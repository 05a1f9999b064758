package node

import (
	"context"
	"time"
)

// ReviewTakedowns keeps the stored takedowns true until ctx ends. It must follow NoteScope. It begins
// with those of a labeler that is newly named or no longer is, and then lifts each one that expires.
func (n *Node) ReviewTakedowns(ctx context.Context) error {
	for all := true; ; all = false {
		err := n.review(ctx, all)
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

// review hands the planner each label that it would now judge otherwise.
func (n *Node) review(ctx context.Context, all bool) error {
	found := false
	for label := range n.Misjudged(all) {
		if err := n.Submit(ctx, label); err != nil {
			return err
		}
		found = true
	}
	if !found {
		return nil // a commit would save the cursor, at a price
	}
	return n.Commit(ctx)
}
