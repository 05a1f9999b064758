package backfill

import (
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/memory"
	"endorsed/internal/record"
)

var errPassedOver = errors.New("records were passed over")

// reopen puts in debt up to limit accounts whose records were passed over, if there is room
// by now. That is stored before any is listed, so what is passed over meanwhile stays owed.
func (s *session) reopen(limit int) error {
	if s.Index.PassedOver() == 0 || s.Index.Memory() != memory.Roomy {
		return nil
	}
	for _, actor := range s.Index.Debtors(record.PassedOver, limit, nil) {
		s.send(record.Reopen{DID: actor.DID})
	}
	return s.batch.flush()
}

// checkStored fails if the writer had no room for some of what a job found in these repos.
func (s *session) checkStored(dids []syntax.DID) error {
	lacking := 0
	for _, did := range dids {
		actor, known := s.Index.Actor(did)
		if !known || actor.Owes(record.PassedOver) {
			lacking++
		}
	}
	if lacking == 0 {
		return nil
	}
	return fmt.Errorf("%w in %d repos: %w", errPassedOver, lacking, memory.Lack())
}
