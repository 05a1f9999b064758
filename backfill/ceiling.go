package backfill

import (
	"errors"
	"fmt"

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

// checkStored fails if the writer has passed over any record since it had passed over so many.
func (s *session) checkStored(before int64) error {
	count := s.Index.WritesPassedOver() - before
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%w (%d): %w", errPassedOver, count, memory.Lack())
}
