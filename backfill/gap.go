package backfill

import (
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// These are the first two steps of a gap's repair; see record.Standing. An empty store is one gap.
// Each mark moves behind the tasks that it stands for, so a crash repeats its step and loses nothing.

// queueKnown gives every known repo a task, unless that is done, and returns the gap that it was for.
func (c *caller) queueKnown() (gap int64) {
	gap = c.meta(record.Gap)
	queued := c.meta(record.Queued)
	if queued > gap {
		return gap
	}
	work := record.FirstWork
	if c.meta(record.Returned) >= max(queued, 1) {
		work.Repo = record.UnreadSingles
	}
	for _, actor := range read(c.Runner, Snapshot.Actors) {
		if !actor.Blocked {
			c.send(record.Enqueue{DID: actor.DID, Work: work})
		}
	}
	c.send(record.Raise(record.Queued, gap+1))
	_ = c.batch.flush() // an error ends the caller
	return gap
}

// discover returns the authors of every collection, and with an error those that it could find.
// If that is the first answer since a gap, those who have something new to show get a task.
func (c *caller) discover(gap int64) ([]syntax.DID, error) {
	hints, err := c.askRelay()
	authors, first := slices.Collect(maps.Keys(hints)), c.meta(record.Discovered) <= gap
	var news []syntax.DID
	for _, did := range authors {
		for ref, row := range c.versions(did) {
			hints[did] = slices.DeleteFunc(hints[did], func(collection syntax.NSID) bool { return row.CID != "" && collection == ref.Collection() })
		}
		actor, known := c.actor(did)
		if len(hints[did]) == 0 || actor.Blocked {
			delete(hints, did)
		} else if first && (!known || err == nil) { // a known one's visit may have begun without the hint
			news = append(news, did)
		}
	}
	c.locked(func() { c.hints = hints })
	for _, did := range news {
		c.send(record.Enqueue{DID: did, Work: record.Work{Repo: record.Unread}})
	}
	if err == nil && first {
		c.send(record.Raise(record.Discovered, gap+1))
	}
	_ = c.batch.flush() // an error ends the caller
	return authors, err
}

func (c *caller) askRelay() (map[syntax.DID][]syntax.NSID, error) {
	authors := make([][]syntax.DID, len(c.Collections))
	var group errgroup.Group
	group.SetLimit(8)
	for i, collection := range c.Collections {
		group.Go(func() (err error) {
			authors[i], err = c.Network.Authors(c.ctx, collection)
			return err
		})
	}
	err := group.Wait()
	found := map[syntax.DID][]syntax.NSID{}
	for i, collection := range c.Collections {
		for _, did := range authors[i] {
			found[did] = append(found[did], collection)
		}
	}
	return found, err
}
