package store

import (
	"context"

	"endorsed/internal/record"
)

// Get is GetEach for all the rows at once.
func (s *Store) Get(ctx context.Context, keys []record.Key) (rows []record.Row, err error) {
	err = s.GetEach(ctx, record.Position{}, keys, func(_ []record.Key, page []record.Row) error {
		rows = append(rows, page...)
		return nil
	})
	return rows, err
}
