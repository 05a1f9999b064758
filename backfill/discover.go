package backfill

import (
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"
)

// hints has the collections that the relay lists each author under, though the index has nothing of theirs there.
type hints map[syntax.DID][]syntax.NSID

func (s *session) hinted(did syntax.DID) []syntax.NSID {
	if found := s.hints.Load(); found != nil {
		return (*found)[did]
	}
	return nil
}

// discover returns the authors of every collection, and keeps their hints. With an
// error it also returns those that it could find.
func (s *session) discover() ([]syntax.DID, error) {
	authors := make([][]syntax.DID, len(s.Collections))
	var group errgroup.Group
	group.SetLimit(8)
	for i, collection := range s.Collections {
		group.Go(func() (err error) {
			authors[i], err = s.Network.Authors(s.ctx, collection)
			return err
		})
	}
	err := group.Wait()
	found := hints{}
	for i, collection := range s.Collections {
		for _, did := range authors[i] {
			found[did] = append(found[did], collection)
		}
	}
	dids := slices.Collect(maps.Keys(found))
	for _, did := range dids {
		for ref, row := range s.Index.Held(did) {
			found[did] = slices.DeleteFunc(found[did], func(collection syntax.NSID) bool { return row.CID != "" && collection == ref.Collection() })
		}
	}
	s.hints.Store(&found)
	return dids, err
}
