package graphql

import (
	"errors"
	"sync"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

const (
	// pieceBytes is how much of the bodies is read, and held, at a time.
	pieceBytes = 2 << 20
	// maxRead bounds the traffic that a query is billed for. A full page of the largest records fits.
	maxRead = 128 << 20
)

// nested names a property that only its record's body has.
type nested struct {
	entry    index.Entry
	property string
}

var scanners = sync.Pool{New: func() any { return new(jsontree.Scanner) }}

// loadNested returns the JSON of each nested in the first piece, or "" if it is absent.
func (s *Server) loadNested(c *engine.Call, keys []any) ([]string, error) {
	entries, size, total := firstPiece(keys)
	if total > maxRead {
		return nil, engine.Errorf(engine.TooComplex, "the nested values are in more than %d MiB of records; ask for fewer records", maxRead>>20)
	}
	bodies, err := s.loadBodies(c, entries, size)
	if err != nil {
		return nil, err
	}
	scanner := scanners.Get().(*jsontree.Scanner)
	defer scanners.Put(scanner)
	values := make([]string, 0, len(keys))
	for i, e := range entries {
		body, _ := scanner.Scan(bodies[i])
		for len(values) < len(keys) && keys[len(values)].(nested).entry == e.Entry {
			values = append(values, body.Get(keys[len(values)].(nested).property).Raw)
		}
	}
	return values, nil
}

// firstPiece returns the records to read next, with their size and that of all the keys' records.
func firstPiece(keys []any) (entries []index.Body, size, total int) {
	entries = make([]index.Body, 0, len(keys))
	var previous index.Entry
	for _, key := range keys {
		e := key.(nested).entry
		if e == previous { // one record's fields come together
			continue
		}
		previous = e
		total += e.Size()
		if total <= pieceBytes || len(entries) == 0 {
			entries, size = append(entries, index.Body{Entry: e}), total
		}
	}
	return entries, size, total
}

func (s *Server) loadBodies(c *engine.Call, entries []index.Body, size int) ([]string, error) {
	held := c.Hold(2 * size) // as stored, and cleaned
	if !held {
		return nil, errors.New("no room for the bodies")
	}
	bodies, err := s.config.Bodies(c.Context, entries)
	if errors.Is(err, index.ErrStale) {
		stale := engine.Errorf(storeUnavailable, "records kept changing while they were read; try again")
		stale.Retry = true
		return nil, stale
	}
	if err != nil {
		return nil, Outage(c.Context, err)
	}
	return bodies, nil
}
